"""Standard directories, atomic writes and digests."""

import glob
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sed.errors import SedError

_PACKAGE = Path(__file__).parent
# The wheel carries registry/ inside the package; a checkout has it beside the package.
REGISTRY_DIRECTORY = _PACKAGE / "registry" if (_PACKAGE / "registry").is_dir() else _PACKAGE.parent / "registry"


def get_cache_directory() -> Path:
    """Create and return `SEDLAB_CACHE`, or the user's cache directory for sedlab."""
    from platformdirs import user_cache_path

    directory = Path(os.environ.get("SEDLAB_CACHE") or user_cache_path("sedlab")).absolute()
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    return directory


def check_writable(path: Path) -> None:
    """Raise `SedError` if no file can be created at `path`. For a path that the user names, call `check_output`."""
    if path.is_dir():
        raise SedError(f"{path}: is a directory; name the file to write")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise SedError(f"{path}: cannot write in {directory}")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds."""
    if path.is_char_device() or path.is_fifo():  # such as /dev/stdout, which must not be replaced
        yield path
        return
    check_writable(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:48]}.{os.getpid()}-{os.urandom(4).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)


def remove_partial_files(path: Path) -> None:
    """Remove the temporary files of `write_atomically(path)` whose process no longer exists."""
    path = path.resolve()
    for partial in path.parent.glob(f".{glob.escape(path.name[:48])}.[0-9]*-????????.partial"):
        process_id = partial.name.split(".")[-2].partition("-")[0]
        if process_id.isdecimal() and partial.is_file() and not _is_running(int(process_id)):
            partial.unlink(missing_ok=True)


def _is_running(process_id: int) -> bool:
    import psutil

    return psutil.pid_exists(process_id)


def compute_digest(*values: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


@cache
def compute_code_version() -> str:
    """Return a digest of this package's source, which distinguishes builds with the same release number."""
    return compute_digest([path.read_text(encoding="utf-8") for path in sorted(_PACKAGE.rglob("*.py"))])
