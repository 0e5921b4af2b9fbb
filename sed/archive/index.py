"""The embedding index: one entry file per recording, with one int8 vector per window of a second."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sed.audio.reading import open_audio
from sed.audio.resampling import Resampler
from sed.errors import SedError
from sed.features.background import BackgroundModel, read_background
from sed.features.config import FEATURE_VERSION, FrontEnd
from sed.features.extractors import create_extractor
from sed.files import compute_digest, get_cache_directory, write_atomically

WINDOW_SECONDS, HOP_SECONDS = 1.0, 0.5
_INDEX_VERSION = 1  # increment it when an entry's format or values change
_HEADER = struct.Struct("<16sdq")  # the recording's version, its duration, and the window count
_READ_ROWS = 64  # as float32, these fit in the processor's cache


class Entry(NamedTuple):
    """An indexed recording. Its window `i` starts at `i * HOP_SECONDS`."""

    recording: Path
    path: Path
    duration: float
    window_count: int

    def select_windows(self, onset: float, offset: float) -> range:
        """Return the windows that lie within a span, to the nearest hop, or else the one nearest to its center."""
        first, last = round(onset / HOP_SECONDS), round((offset - WINDOW_SECONDS) / HOP_SECONDS)
        if last < first:
            first = last = max(0, round((onset + offset - WINDOW_SECONDS) / 2 / HOP_SECONDS))
        return range(min(first, self.window_count - 1), min(last + 1, self.window_count))


def _get_version(recording: Path) -> bytes:
    status = recording.stat()
    return compute_digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns).encode()


@dataclass(frozen=True)
class Embedder:
    """A front end with the graph of its encoder. It is picklable, and a call returns the content of an entry file."""

    front_end: FrontEnd
    graph: bytes

    @property
    def row_dtype(self) -> np.dtype:
        """A window's vector is `codes * factor`."""
        return np.dtype([("factor", "<f4"), ("codes", "i1", self.front_end.size)])

    @cached_property
    def standardization(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the encoder's bundled background model, or 0 and 1 if it has none."""
        assert self.front_end.encoder is not None
        if content := read_background("auto", self.front_end.encoder):
            means = BackgroundModel.deserialize(content).means
            return means.mean(axis=0), means.std(axis=0) + 1e-6
        return np.zeros(self.front_end.size, np.float32), np.ones(self.front_end.size, np.float32)

    def normalize(self, means: np.ndarray) -> np.ndarray:
        """Return mean embeddings (windows, size) as standardized vectors of unit length."""
        center, scale = self.standardization
        vectors = (means - center) / scale
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)

    def __call__(self, recording: Path) -> bytes | SedError:
        try:
            return self._embed_recording(recording)
        except SedError as error:
            return error
        except OSError as error:
            return SedError(f"{recording}: {error.strerror}")

    def _embed_recording(self, recording: Path) -> bytes:
        version, sample_count = _get_version(recording), 0
        hop_frames = round(HOP_SECONDS * self.front_end.frame_rate)
        pending, parts = np.zeros((0, self.front_end.size), np.float32), list[bytes]()
        with open_audio(recording) as audio:
            extractor = create_extractor(self.front_end, audio.channels, self.graph)
            resampler = Resampler(audio.rate, audio.channels, self.front_end.sample_rate)
            for block in audio.blocks:
                sample_count += len(block)
                pending = np.concatenate([pending, extractor.push(resampler.push(block))])
                starts = range(0, len(pending) - 2 * hop_frames + 1, hop_frames)
                parts += [self._encode_window(pending[start : start + 2 * hop_frames]) for start in starts]
                pending = pending[len(starts) * hop_frames :]
            pending = np.concatenate([pending, extractor.push(resampler.flush()), extractor.flush()])
            if not len(pending):
                raise SedError(f"too short to embed: it lasts {sample_count / audio.rate:.3f} s")
        starts = range(0, max(not parts, len(pending) - hop_frames - hop_frames // 5), hop_frames)
        parts += [self._encode_window(pending[start : start + 2 * hop_frames]) for start in starts]
        return b"".join([_HEADER.pack(version, sample_count / audio.rate, len(parts)), *parts])

    def _encode_window(self, frames: np.ndarray) -> bytes:
        (vector,) = self.normalize(frames.mean(axis=0, keepdims=True))
        factor = np.abs(vector).max() / 127 + 1e-20
        return np.array((factor, np.round(vector / factor)), self.row_dtype).tobytes()


class EmbeddingIndex:
    """The entries of one front end, in the cache directory. Each is written atomically, so none is ever partial."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder, self._dtype = embedder, embedder.row_dtype
        center = np.round(embedder.standardization[0], 3).tolist()
        key = compute_digest(_INDEX_VERSION, FEATURE_VERSION, embedder.front_end.model_dump(), center)
        self.directory = get_cache_directory() / "index" / key

    def _get_entry_path(self, recording: Path) -> Path:
        return self.directory / f"{compute_digest(recording.resolve())}.bin"

    def find_entry(self, recording: Path) -> Entry | None:
        """Return the entry of `recording`, or None if it has none or has changed since it was embedded."""
        path = self._get_entry_path(recording)
        with suppress(OSError, struct.error), path.open("rb") as file:
            version, duration, window_count = _HEADER.unpack(file.read(_HEADER.size))
            is_complete = path.stat().st_size == _HEADER.size + window_count * self._dtype.itemsize
            if is_complete and version == _get_version(recording):
                return Entry(recording, path, duration, window_count)
        return None

    def write_entry(self, recording: Path, content: bytes) -> None:
        """Store the result of calling `embedder` on `recording`."""
        with write_atomically(self._get_entry_path(recording)) as temporary_path:
            temporary_path.write_bytes(content)

    def _iterate_rows(self, entry: Entry, windows: range) -> Iterator[np.ndarray]:
        with entry.path.open("rb") as file:
            file.seek(_HEADER.size + windows.start * self._dtype.itemsize)
            for start in windows[::_READ_ROWS]:
                row_count = min(_READ_ROWS, windows.stop - start)
                yield np.frombuffer(file.read(row_count * self._dtype.itemsize), self._dtype)

    def read_vectors(self, entry: Entry, windows: range) -> np.ndarray:
        """Return float32 (windows, size) of a non-empty range of consecutive windows."""
        return np.vstack([rows["codes"] * rows["factor"][:, None] for rows in self._iterate_rows(entry, windows)])

    def project_vectors(self, entry: Entry, weights: np.ndarray) -> np.ndarray:
        """Return (windows, columns): the product of each vector with float32 `weights` of (size, columns)."""
        blocks = self._iterate_rows(entry, range(entry.window_count))
        return np.vstack([rows["codes"].astype(np.float32) @ weights * rows["factor"][:, None] for rows in blocks])


def sample_windows(entries: Sequence[Entry], count: int, rng: np.random.Generator) -> list[tuple[Entry, int]]:
    """Return up to `count` distinct windows, drawn uniformly from all of `entries`, in the archive's order."""
    starts = np.cumsum([0, *(entry.window_count for entry in entries)])
    positions = np.sort(rng.choice(starts[-1], min(count, starts[-1]), replace=False))
    indices = np.searchsorted(starts, positions, "right") - 1
    return [(entries[index], int(position - starts[index])) for index, position in zip(indices, positions, strict=True)]
