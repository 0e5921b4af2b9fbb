"""A detector's feature store: the features and frame labels of mixtures, read in slices."""

from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import numpy as np

from sed.annotations.events import Event
from sed.audio.activity import find_runs
from sed.errors import SedError
from sed.features.config import FrontEnd
from sed.features.store import FeatureStore, StoreMetadata, check_shape
from sed.synthesis.labels import is_positive
from sed.synthesis.mixtures import MAX_MIXTURE_COUNT
from sed.synthesis.scenes import OVERLAID, UNMIXED

LABEL_TYPES = ("instant", "block")
INSTANCE_DTYPE = np.dtype(
    [
        ("start", "i8"),
        ("frames", "i4"),
        ("fold", "i4"),
        ("scene", "i4"),
        ("sources", "i4"),
        ("snr", "f4"),
        ("recording", "i4"),
    ]
)
EVENT_DTYPE = np.dtype([("start", "i8"), ("label", "i4"), ("onset", "f8"), ("offset", "f8")])


class MixtureStoreMetadata(StoreMetadata):
    """The metadata of one split.

    Attributes:
        clips: The digests that identify each fold's recordings.
        settings: The mixing settings.
        background_digest: Identifies the background model that the store holds, if any.
        few_negatives: Whether synthetic negatives were added.
    """

    front_end: FrontEnd
    clips: dict[int, list[str]]
    settings: dict[str, str | float | bool | None]
    background_digest: str = ""
    few_negatives: bool = False


class MixtureFeatureStore(FeatureStore):
    """The `train` or `test` split of a store.

    Attributes:
        instances: One `INSTANCE_DTYPE` row for each mixture.
        features: Float16 (frames, features), with the mixtures end to end.
        labels: For each label type, int8 codes (frames, classes).
    """

    FORMAT = "sedlab-set"

    def __init__(self, path: Path, split: str) -> None:
        self._split = split
        super().__init__(path)
        self._raw_file = path.open("rb", buffering=0)

    def _read_index(self, file: h5py.File) -> None:
        if self._split not in file:
            raise SedError(f"{self.path}: holds no {self._split} split")
        self._group = group = file[self._split]
        self.info = MixtureStoreMetadata.model_validate_json(group["info"][()])
        self.instances = check_shape(group["instances"], range(1, MAX_MIXTURE_COUNT + 1))[()].astype(INSTANCE_DTYPE)
        frame_counts, size, class_count = self.instances["frames"], self.info.front_end.size, len(self.info.classes)
        ends = frame_counts.cumsum(dtype=int)
        if frame_counts.min() < 1 or not np.array_equal(self.instances["start"] + frame_counts, ends):
            raise ValueError("the instances are not consecutive")
        self.features = check_shape(group["features"], ends[-1], size)
        self.labels = {name: check_shape(group[name], ends[-1], class_count) for name in LABEL_TYPES}
        self._events = group["events"][()].astype(EVENT_DTYPE) if "events" in group else None
        for statistics in group["statistics"].values():
            for name, column_count in {"moments": size, **dict.fromkeys(LABEL_TYPES, class_count)}.items():
                check_shape(statistics[name], 2, column_count)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._raw_file.close()

    def create_reader(self, array: h5py.Dataset) -> Callable[[int, np.ndarray], None]:
        """Return a function that fills a buffer with the rows of `array` from a start row on.

        It bypasses h5py for contiguous arrays, because an h5py slice costs more than the read itself.
        """
        offset, row_bytes = array.id.get_offset(), array.shape[1] * array.dtype.itemsize

        def read(start: int, buffer: np.ndarray) -> None:
            if offset is None:  # stored in chunks
                buffer[:] = array[start : start + len(buffer)]
                return
            self._raw_file.seek(offset + start * row_bytes)
            if self._raw_file.readinto(buffer.data) != buffer.nbytes:
                raise SedError(f"{self.path}: the set is damaged; prepare it again")

        return read

    def read_events(self, instance: np.void) -> list[Event]:
        """Return the events of every source of an instance: exact for a recording, and otherwise from frame labels."""
        classes, frame_rate = self.info.classes, self.info.front_end.frame_rate
        if self._events is not None and instance["scene"] == UNMIXED:
            rows = self._events[slice(*np.searchsorted(self._events["start"], instance["start"] + np.arange(2)))]
            return [Event(onset, offset, classes[label]) for _, label, onset, offset in rows.tolist()]
        is_active = is_positive(self.labels["instant"][get_frame_slice(instance)])
        return [
            Event((first + bool(first)) / frame_rate, (stop + (stop == len(is_active))) / frame_rate, classes[column])
            for column in np.flatnonzero(is_active.any(axis=0))
            for first, stop in find_runs(is_active[:, column]).tolist()
        ]

    def select_instances(self, folds: Sequence[int]) -> np.ndarray:
        """Return the rows of `instances` in some folds."""
        return self.instances[np.isin(self.instances["fold"], folds)]

    def select_validation_instances(self, fold: int) -> np.ndarray:
        """Return a fold's unmixed recordings and overlaid clips if it has any, and otherwise its scenes."""
        instances = self.select_instances([fold])
        preferred = instances[np.isin(instances["scene"], (UNMIXED, OVERLAID))]
        return preferred if len(preferred) else instances

    def compute_standardization(self, folds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of each feature in some folds."""
        frame_count = self.select_instances(folds)["frames"].sum(dtype=np.int64)
        mean, mean_square = self._sum_statistic("moments", folds) / frame_count
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 1e-6))

    def count_class_frames(self, labels: str, folds: Sequence[int]) -> np.ndarray:
        """Return the negative and the positive frames of each class in some folds, as (2, classes)."""
        return self._sum_statistic(labels, folds)

    def _sum_statistic(self, name: str, folds: Sequence[int]) -> np.ndarray:
        return np.sum([self._group[f"statistics/{fold}/{name}"][()] for fold in folds], axis=0)


def get_frame_slice(instance: np.void) -> slice:
    """Return the rows of `features` and `labels` that belong to a row of `instances`."""
    return slice(int(instance["start"]), int(instance["start"]) + int(instance["frames"]))
