"""What all feature stores share: a versioned HDF5 file, an optional encoder, and the cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import ClassVar, Self

import h5py
import numpy as np
from filelock import FileLock

from sed.config import Config
from sed.errors import SedError
from sed.features.config import FEATURE_VERSION
from sed.files import compute_digest, get_cache_directory
from sed.synthesis.rendering import SYNTHESIS_VERSION

STORE_VERSION = 2


class StoreMetadata(Config):
    """The data set behind a store.

    Attributes:
        bank: The name of the data set's directory.
        synthetic: Whether its sounds were synthesized by `sedlab demo`.
        folds: A fingerprint of each fold's audio and labels.
    """

    classes: list[str]
    bank: str
    synthetic: bool
    folds: dict[int, str]

    def fingerprint(self, folds: Iterable[int]) -> str:
        """Return a digest of the classes and of some folds."""
        return compute_digest(self.classes, [(fold, self.folds[fold]) for fold in sorted(folds)])


class FeatureStore(ABC):
    """An open store. Use it as a context manager.

    Raises:
        SedError: If the file is no store of this class's `FORMAT`, is damaged, or is from a newer release.
    """

    FORMAT: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = file = h5py.File(path, "r", locking=False)
        except OSError:
            raise SedError(f"{path}: not a directory of sounds, nor a whole set made by `sedlab prepare`") from None
        try:
            if not (found := str(file.attrs.get("format"))).startswith("sedlab"):
                raise SedError(f"{path}: not a set made by `sedlab prepare`")
            if found != self.FORMAT:
                raise SedError(
                    f"{path}: a set for the other task; the recipe decides between detecting and classifying"
                )
            if file.attrs["version"] > STORE_VERSION:
                raise SedError(f"{path}: its format version {file.attrs['version']} needs a newer sedlab")
            self._read_index(file)
        except KeyError, OSError, TypeError, ValueError:
            raise SedError(f"{path}: the set is damaged; prepare it again") from None

    @abstractmethod
    def _read_index(self, file: h5py.File) -> None:
        """Read the metadata, and check the shapes of all arrays."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def read_asset(self, name: str) -> bytes:
        """Return the `encoder`'s ONNX graph or the serialized `background` model, or nothing if the store has none."""
        return self._file[name][()].tobytes() if name in self._file else b""

    @classmethod
    def write_header(cls, file: h5py.File, assets: Mapping[str, bytes]) -> None:
        """Write the format and the non-empty `assets` to a new store."""
        file.attrs.update(format=cls.FORMAT, version=STORE_VERSION)
        file.update({name: np.frombuffer(content, np.uint8) for name, content in assets.items() if content})


def check_shape(array: h5py.Dataset, rows: int | range, *columns: int) -> h5py.Dataset:
    """Return `array` without reading it, or raise `ValueError` if it has another shape."""
    if array.shape[1:] != columns or len(array) not in (rows if isinstance(rows, range) else [rows]):
        raise ValueError(f"{array.name} has the shape {array.shape}")
    return array


def get_cached_store(prefix: str, metadata: StoreMetadata, write: Callable[[Path], None]) -> Path:
    """Return a store in the cache. `write` is called only if none has this content and these code versions."""
    key = compute_digest(STORE_VERSION, FEATURE_VERSION, SYNTHESIS_VERSION, metadata.model_dump_json())
    path = get_cache_directory() / f"{prefix}-{key}.h5"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write(path)
    return path
