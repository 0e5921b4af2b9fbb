"""Overwrite protection for the files that commands write.

Model files and feature stores identify themselves by their content. For every other output, a digest of its file name
and bytes is recorded in an SQLite database in the cache directory, so nothing is added to the file or beside it. If
the record is lost, the file counts as the user's and is not replaced.

The database also lists the recordings behind each event table, because a table omits those without events.
"""

import hashlib
import json
import os
import re
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

from sed.audio.discovery import AUDIO_SUFFIXES
from sed.errors import SedError
from sed.files import check_writable, get_cache_directory, write_atomically


class OutputKind(StrEnum):
    """What an output file contains. The values appear in messages and in the record."""

    MODEL = "model"
    FEATURE_STORE = "feature store"
    ONNX_GRAPH = "ONNX graph"
    REPORT = "report"
    PLOT = "plot"
    SCORES = "scores"
    EVENT_TABLE = "event table"
    TABLE = "table"
    CLIP = "clip"


# Suffixes that only one kind of output may have, or none.
_RESERVED_SUFFIXES: dict[str, OutputKind | None] = {
    **dict.fromkeys([*AUDIO_SUFFIXES, ".sofa", ".flist", ".yaml", ".yml", ".db"]),
    ".wav": OutputKind.CLIP,
    ".sed": OutputKind.MODEL,
    ".h5": OutputKind.FEATURE_STORE,
    ".onnx": OutputKind.ONNX_GRAPH,
}
_HEADER_BYTES = 4096
_IMAGE = rb"\x89PNG|%PDF|<\?xml|<svg"
_HTML = rb"(?i:\s*<(?:!doctype )?html)"
_TEXT_TABLE = rb"\xff\xfe.\0|\xfe\xff\0|(?!" + _IMAGE + b"|" + _HTML + rb")[^\0]*\Z"  # UTF-16, or no NUL byte
_SIGNATURES = {
    OutputKind.ONNX_GRAPH: rb"\x08",
    OutputKind.CLIP: rb"RIFF|RF64",
    OutputKind.REPORT: _HTML,
    OutputKind.PLOT: _IMAGE,
    OutputKind.SCORES: rb"PK\x03\x04.{26}values\.npy|" + _TEXT_TABLE,
    OutputKind.EVENT_TABLE: _TEXT_TABLE,
    OutputKind.TABLE: _TEXT_TABLE,
}


def check_output(path: Path, kind: OutputKind, *, overwrite: bool | None = None, protect_empty: bool = False) -> None:
    """Check that an output can be written at `path` without destroying the user's data.

    Args:
        path: The file to write.
        kind: What will be written.
        overwrite: The value of `--overwrite`, or None if the command has no such option.
        protect_empty: Whether an empty file is data, as an Audacity track whose labels were all deleted is.

    Raises:
        SedError: If `path` is not writable, or names a file of another kind, or, unless `overwrite` is set, names a
            file that is not an unchanged output of this kind.
    """
    if path.is_char_device() or path.is_fifo():
        return
    check_writable(path)
    for suffix in (path.suffix.lower(), path.resolve().suffix.lower()):
        if _RESERVED_SUFFIXES.get(suffix, kind) != kind:
            raise SedError(f"{path}: cannot write {kind} output to a {suffix} file; choose another path")
    if not path.exists():
        return
    if path.stat().st_size == 0:
        if not protect_empty:
            return
    elif not _has_kind(path, kind):
        raise SedError(f"{path}: would overwrite a file of another kind than {kind}; choose another path")
    if overwrite or kind in (OutputKind.MODEL, OutputKind.FEATURE_STORE):
        return
    recorded_kind = _get_recorded_kind(path)
    if recorded_kind != kind:
        cause = f"holds {recorded_kind} output" if recorded_kind else "is not an unchanged output of sedlab"
        remedy = "delete it" if overwrite is None else "pass `--overwrite`"
        raise SedError(f"{path}: not replaced, because it {cause}; choose another path, or {remedy}")


@contextmanager
def write_output(
    path: Path, kind: OutputKind, *, overwrite: bool | None = None, protect_empty: bool = False
) -> Iterator[Path]:
    """Yield a temporary path that is recorded as an output and becomes `path` if the block succeeds.

    The arguments and errors are those of `check_output`, which runs after the block, because the user may have edited
    `path` in the meantime. Call `check_output` too, before any long computation.
    """
    with write_atomically(path) as temporary_path:
        yield temporary_path
        if temporary_path == path:  # a device or a pipe
            return
        check_output(path, kind, overwrite=overwrite, protect_empty=protect_empty)
        # Recorded before the rename, so that a killed process leaves no unrecorded output.
        with suppress(OSError, sqlite3.Error), _open_record() as record:
            digest = _compute_file_digest(temporary_path, path.resolve().name)
            record.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?)", (digest, kind.value))


def is_unchanged_output(path: Path) -> bool:
    """Return whether `write_output` wrote a file with this name and these bytes, in any directory."""
    return _get_recorded_kind(path) is not None


def save_recording_list(events_digest: str, table_path: Path | None, recordings: list[Any]) -> None:
    """Record the JSON-serializable `recordings` in which events were detected. `table_path` is None for a stream."""
    content = json.dumps(recordings)
    # A file has one list. Streams cannot be told apart, so each distinct list is kept.
    origin = _get_origin(table_path) if table_path else hashlib.sha256(f"{events_digest}{content}".encode()).digest()
    with suppress(OSError, sqlite3.Error), _open_record() as record:
        record.execute("INSERT OR REPLACE INTO recording_lists VALUES (?, ?, ?)", (origin, events_digest, content))


def find_recording_list(events_digest: str, table_path: Path, *, may_have_moved: bool) -> list[Any] | None:
    """Return what `save_recording_list` recorded for these events, or None if that is unknown or ambiguous.

    Args:
        may_have_moved: Whether to accept the list of another path or of a stream, if it is the only one.
    """
    with suppress(OSError, sqlite3.Error), _open_record() as record:
        query = "SELECT origin, content FROM recording_lists WHERE events_digest = ?"
        contents = dict(record.execute(query, (events_digest,)).fetchall())
        if content := contents.get(_get_origin(table_path)):
            return json.loads(content)
        if may_have_moved and len(distinct_contents := set(contents.values())) == 1:
            return json.loads(distinct_contents.pop())
    return None


def _get_origin(table_path: Path) -> bytes:
    return os.fsencode(table_path.resolve())


def _has_kind(path: Path, kind: OutputKind) -> bool:
    if kind == OutputKind.MODEL:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return "model.json" in archive.namelist()
        return False
    if kind == OutputKind.FEATURE_STORE:
        import h5py

        with suppress(OSError), h5py.File(path, locking=False) as store:
            return str(store.attrs.get("format")).startswith("sedlab")
        return False
    with path.open("rb") as file:
        return bool(re.match(_SIGNATURES[kind], file.read(_HEADER_BYTES), re.DOTALL))


def _compute_file_digest(path: Path, name: str) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(name) + b"\0")).digest()


def _get_recorded_kind(path: Path) -> str | None:
    with suppress(OSError, sqlite3.Error), _open_record() as record:
        digest = _compute_file_digest(path, path.resolve().name)
        if row := record.execute("SELECT kind FROM outputs WHERE digest = ?", (digest,)).fetchone():
            return row[0]
    return None


@contextmanager
def _open_record() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(get_cache_directory() / "outputs.sqlite", timeout=30, autocommit=True)) as record:
        record.execute("PRAGMA synchronous = OFF")  # a lost row only protects one more file
        record.execute("CREATE TABLE IF NOT EXISTS outputs (digest BLOB PRIMARY KEY, kind TEXT) WITHOUT ROWID")
        record.execute(
            "CREATE TABLE IF NOT EXISTS recording_lists (origin BLOB PRIMARY KEY, events_digest TEXT, content TEXT)"
        )
        yield record
