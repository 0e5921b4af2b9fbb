"""Packed batches (Algorithm 1 of the thesis): instances end to end in rows, cut into slices, without padding."""

import heapq
from collections import deque
from collections.abc import Iterator

import numpy as np

from sed.features.mixture_store import MixtureFeatureStore
from sed.parallel import prefetch_items

Batch = tuple[np.ndarray, np.ndarray]


class PackedSequenceSampler:
    """One epoch of batches of `length` frames. Each instance goes to the row that is shortest so far.

    Attributes:
        rows: The (first frame, frame count) of each row's instances, cut to whole steps of `stride` frames.
    """

    def __init__(
        self, instances: np.ndarray, rng: np.random.Generator, *, batch_size: int, length: int, stride: int
    ) -> None:
        self.rows: list[list[tuple[int, int]]] = [[] for _ in range(min(batch_size, len(instances)))]
        ends = [(0, row) for row in range(len(self.rows))]
        for start, frame_count in rng.permutation(instances)[["start", "frames"]].tolist():
            (end, row), frame_count = ends[0], frame_count // stride * stride
            self.rows[row].append((start, frame_count))
            heapq.heapreplace(ends, (end + frame_count, row))
        self._row_length, self._batch_length = ends[0][0], max(1, length // stride) * stride

    def __len__(self) -> int:
        return -(-self._row_length // self._batch_length)

    def read_batches(self, store: MixtureFeatureStore, labels: str) -> Iterator[Batch]:
        """Yield float16 (rows, frames, features) and label codes (rows, frames, classes), prefetched by a thread."""
        return prefetch_items(self._read(store, labels), after=0)

    def _read(self, store: MixtureFeatureStore, labels: str) -> Iterator[Batch]:
        queues = [deque(row) for row in self.rows]
        read_features, read_codes = store.create_reader(store.features), store.create_reader(store.labels[labels])
        for position in range(0, self._row_length, self._batch_length):
            length = min(self._batch_length, self._row_length - position)
            features = np.empty((len(queues), length, store.info.front_end.size), np.float16)
            codes = np.empty((len(queues), length, len(store.info.classes)), np.int8)
            for row, queue in enumerate(queues):
                filled = 0
                while filled < length:
                    start, frame_count = queue.popleft()
                    count = min(frame_count, length - filled)
                    if count < frame_count:
                        queue.appendleft((start + count, frame_count - count))
                    read_features(start, features[row, filled : filled + count])
                    read_codes(start, codes[row, filled : filled + count])
                    filled += count
            yield features, codes
