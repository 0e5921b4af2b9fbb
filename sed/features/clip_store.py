"""A classifier's feature store: the features of whole clips, computed once."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from sed.audio.reading import open_audio
from sed.audio.trimming import CLIP_LIMIT, load_trimmed_clip
from sed.datasets.groups import get_training_digests
from sed.datasets.manifest import Dataset
from sed.errors import SedError, combine_problems
from sed.features.clips import ClipFrontEnd
from sed.features.store import FeatureStore, StoreMetadata, check_shape
from sed.files import compute_digest, remove_partial_files, write_atomically
from sed.parallel import get_cpu_count, map_in_workers
from sed.progress import track_progress

_CLIPS_PER_PROCESS = 300  # from which processes are faster than threads
_RESERVED_DISK_BYTES = 64 << 20


class ClipDatasetMetadata(StoreMetadata):
    """A data set of clips, in the order of the store.

    Attributes:
        clips: The digest of each clip's file.
        labels: The index of each clip's class.
        audio_digests: For each clip, the digests that also recognize its copies and the other pieces of its source.
    """

    clips: list[str]
    labels: list[int]
    audio_digests: list[list[str]] = []  # noqa: RUF012 (pydantic copies defaults)


class ClipStoreMetadata(ClipDatasetMetadata):
    front_end: ClipFrontEnd


class ClipFeatureStore(FeatureStore):
    """The features of all clips, end to end.

    Attributes:
        frames, labels: (clips,) frame counts and class indices.
        splits: For each fold, the `Split` of each clip.
    """

    FORMAT = "sedlab-clips"

    def _read_index(self, file: h5py.File) -> None:
        self.info = ClipStoreMetadata.model_validate_json(file["info"][()])
        clip_count = len(self.info.labels)
        self.frames: np.ndarray = check_shape(file["frames"], clip_count)[()]
        self.splits = {fold: check_shape(file[f"roles/{fold}"], clip_count)[()] for fold in self.info.folds}
        self._features = check_shape(file["features"], self.frames.sum(), self.info.front_end.size)
        self._starts, self.labels = np.cumsum(self.frames) - self.frames, np.array(self.info.labels)

    def read(self, clip: int | np.integer, first: int = 0, count: int | None = None) -> np.ndarray:
        """Return float16 (frames, features) of a clip, or up to `count` frames from `first` on."""
        start, remaining = self._starts[clip] + first, self.frames[clip] - first
        return self._features[start : start + min(count or remaining, remaining)]


def is_clip_store(path: Path) -> bool:
    """Return whether `path` is a classifier's feature store."""
    with suppress(OSError), h5py.File(path, "r", locking=False) as file:
        return str(file.attrs.get("format")) == ClipFeatureStore.FORMAT
    return False


def describe_clip_dataset(dataset: Dataset) -> ClipDatasetMetadata:
    """Return the metadata of a data set that was loaded for classification."""
    class_indices = {label: index for index, label in enumerate(dataset.classes)}
    clips = [recording.file_digest for recording in dataset.recordings]
    labels = [class_indices[str(recording.label)] for recording in dataset.recordings]
    return ClipDatasetMetadata(
        classes=dataset.classes,
        bank=dataset.root.resolve().name,
        synthetic=dataset.is_synthetic,
        clips=clips,
        labels=labels,
        audio_digests=[sorted(get_training_digests(recording)) for recording in dataset.recordings],
        folds={fold: compute_digest(clips, labels, split.tolist()) for fold, split in dataset.splits.items()},
    )


def extract_clip_features(front_end: ClipFrontEnd, path: Path, encoder_graph: bytes = b"") -> np.ndarray | SedError:
    """Return a file's (frames, features), or the error, so that a caller can report all bad files together."""
    try:
        with open_audio(path, CLIP_LIMIT) as audio:
            samples = load_trimmed_clip(audio.blocks, audio.rate, audio.channels, front_end.rate)
            return front_end.extract(samples, encoder_graph)
    except SedError as error:
        return error


def write_clip_store(path: Path, dataset: Dataset, metadata: ClipStoreMetadata, assets: Mapping[str, bytes]) -> None:
    """Compute all features and write the store atomically.

    Raises:
        SedError: If the disk is too full, or listing every clip whose features cannot be computed.
    """
    front_end, paths = metadata.front_end, [recording.path for recording in dataset.recordings]
    extract = partial(extract_clip_features, front_end, encoder_graph=assets.get("encoder", b""))
    min_items = 0 if front_end.name == "smile6k" else _CLIPS_PER_PROCESS  # openSMILE runs under a lock
    remove_partial_files(path)
    with (
        write_atomically(path) as partial_path,
        map_in_workers(extract, paths, workers=get_cpu_count(), min_items_per_process=min_items) as results,
        h5py.File(partial_path, "w") as file,
    ):
        size, frame_counts, problems = front_end.size, [], []
        chunks = (max(1, 16_384 // size), size)
        features = file.create_dataset("features", (0, size), np.float16, maxshape=(None, size), chunks=chunks)
        for values in track_progress(results, "Computing features", len(paths)):
            if isinstance(values, SedError):
                problems.append(str(values))
            elif not problems:
                if shutil.disk_usage(partial_path.parent).free < values.nbytes + _RESERVED_DISK_BYTES:
                    raise SedError(f"{path}: the disk is too full for the features")
                features.resize(len(features) + len(values), axis=0)
                features[-len(values) :] = values.astype(np.float16)
                frame_counts.append(len(values))
        if problems:
            raise combine_problems(problems)
        ClipFeatureStore.write_header(file, assets)
        file.update({"info": metadata.model_dump_json(), "frames": frame_counts})
        file.update({f"roles/{fold}": split.astype(np.int8) for fold, split in dataset.splits.items()})
