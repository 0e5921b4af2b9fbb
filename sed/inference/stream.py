"""The one path from samples to events. A file is a stream that has ended."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import ArrayLike

from sed.annotations.events import Event
from sed.audio.resampling import Resampler
from sed.audio.samples import BLOCK_VALUES, as_columns, as_float, check_finite, check_layout
from sed.errors import SedError
from sed.features.extractors import create_extractor
from sed.inference.decoder import EventDecoder, Onset
from sed.inference.model_file import DetectorModel, EventRule
from sed.inference.runtime import OnnxNetwork
from sed.parallel import prefetch_items

_MAX_STEPS_PER_CALL = 512
_MAX_BLOCK_SECONDS = 10


class Stream:
    """One recording in progress. Use it from one thread at a time.

    Attributes:
        onsets: The events that began in the last `push` or `flush`.
        scores: The (steps, classes) that the last call computed.
    """

    def __init__(
        self,
        model: DetectorModel,
        network: OnnxNetwork,
        rules: Sequence[EventRule],
        rate: int,
        channels: int,
        channel: int | None,
    ) -> None:
        check_layout(rate, channels)
        if channel is not None and not 1 <= channel <= channels:
            raise SedError(f"there is no channel {channel}: the audio has {channels}, counted from 1")
        self.rate, self.channels, self.channel = int(rate), channels, channel
        self._columns = slice(None) if channel is None else slice(channel - 1, channel)
        info, used_count = model.info, channels if channel is None else 1
        self._stride, self._hop_length, self._network = info.architecture.stride, info.front_end.hop_length, network
        self._resampler = Resampler(self.rate, used_count, info.front_end.sample_rate)
        self._extractor = create_extractor(info.front_end, used_count, model.encoder_graph)
        self._decoder = EventDecoder(info.classes, rules, info.clock)
        self._network_state = network.create_state()
        self._buffers: dict[str, np.ndarray] = {
            "counts": np.zeros(2, np.int64),  # the samples before and after resampling
            "frames": np.zeros((0, info.front_end.size), np.float32),
            "last": np.zeros((1, used_count), np.float32),
        }
        self._has_ended = False
        self.onsets: list[Onset] = []
        self.scores = self._empty_scores = np.zeros((0, len(info.classes)), np.float32)

    @property
    def seconds(self) -> float:
        """The duration of the audio so far."""
        return int(self._buffers["counts"][0]) / self.rate

    @property
    def state(self) -> dict[str, dict[str, np.ndarray]]:
        """The mutable arrays of each stage. The keys are part of the token that a server's clients hold."""
        return {
            "stream": self._buffers,
            "resampler": self._resampler.state,
            "features": self._extractor.state,
            "network": self._network_state,
            "decoder": self._decoder.state,
        }

    def push(self, chunk: ArrayLike) -> list[Event]:
        """Take (samples,) or (samples, channels), and return the events that ended.

        Raises:
            SedError: If the chunk has another shape or holds NaN, in which case the stream is unchanged.
        """
        return self._decode([scores for frames in self._iterate_frames(chunk) for scores in self._score(frames)], None)

    def push_all(self, chunks: Iterable[ArrayLike]) -> Generator[list[Event]]:
        """Push a whole recording and flush, yielding events as they end. A thread computes features ahead."""
        with closing(prefetch_items(frames for chunk in chunks for frames in self._iterate_frames(chunk))) as blocks:
            for frames in blocks:
                yield self._decode(self._score(frames), None)
        yield self.flush()

    def flush(self) -> list[Event]:
        """End the stream, and return the remaining events."""
        self._check_open()
        self._has_ended = True
        scores = self._score(self._extract(self._resampler.flush()))
        if sample_count := int(self._buffers["counts"][1]):
            # Repeat the last sample until the step that covers it is complete.
            step_length = self._stride * self._hop_length
            step_count = max(1, -(-(sample_count - self._hop_length) // step_length))
            padding = step_count * step_length + self._hop_length - sample_count
            scores += self._score(self._extractor.push(np.repeat(self._buffers["last"], padding, axis=0)))
            scores += [*self._score(self._extractor.flush()), self._network.flush(self._network_state)]
        return self._decode(scores, self.seconds)

    def _check_open(self) -> None:
        if self._has_ended:
            raise SedError("this stream has ended; start another with `detector.stream`")

    def _iterate_frames(self, chunk: ArrayLike) -> Iterator[np.ndarray]:
        self._check_open()
        samples = as_columns(chunk)
        if len(samples) and samples.shape[1] != self.channels:
            raise SedError(f"this stream takes (samples, {self.channels}), not {np.shape(chunk)}")
        samples = samples[:, self._columns]
        if samples.dtype.kind == "f":
            check_finite(samples, self.rate, int(self._buffers["counts"][0]))
        self._buffers["counts"][0] += len(samples)
        block_length = min(BLOCK_VALUES // self.channels, _MAX_BLOCK_SECONDS * self.rate)
        for start in range(0, len(samples), block_length):
            yield self._extract(self._resampler.push(as_float(samples[start : start + block_length])))

    def _extract(self, samples: np.ndarray) -> np.ndarray:
        if len(samples):
            self._buffers["counts"][1] += len(samples)
            self._buffers["last"] = samples[-1:].copy()
        return self._extractor.push(samples)

    def _score(self, frames: np.ndarray) -> list[np.ndarray]:
        """Run the network on the complete steps, and buffer the remaining frames."""
        if len(self._buffers["frames"]):
            frames = np.concatenate([self._buffers["frames"], frames])
        stop, size = len(frames) // self._stride * self._stride, _MAX_STEPS_PER_CALL * self._stride
        self._buffers["frames"] = frames[stop:]
        blocks = (frames[start : min(stop, start + size)] for start in range(0, stop, size))
        return [self._network.run(block, self._network_state) for block in blocks]

    def _decode(self, scores: list[np.ndarray], end: float | None) -> list[Event]:
        self.scores = np.concatenate(scores) if scores else self._empty_scores
        self.onsets, events = self._decoder.push(self.scores, end=end) if scores or end else ([], [])
        return events
