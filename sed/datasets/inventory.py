"""The audio files and parsed tables in DATA, from which layouts recognize it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sed.annotations.formats import TABLE_FORMATS
from sed.annotations.names import FileNameIndex, get_recording_name, has_audio_suffix
from sed.annotations.reading import TABLE_SUFFIXES, NotATable, read_table
from sed.annotations.table import AnnotationTable, Row, TableKind
from sed.audio.discovery import AUDIO_SUFFIXES, find_files
from sed.datasets.manifest import TaskName
from sed.datasets.options import DatasetOptions
from sed.datasets.verdicts import VERDICTS_TABLE
from sed.errors import SedError, format_name_list

MAX_FILES = 500_000
METADATA_DIRECTORIES = ("meta", "metadata")
OFFICIAL_FOLDS_DIRECTORY = "evaluation_setup"
SOURCES_TABLE = "sources.csv"
_MAX_NOTES = 5
_DOCUMENT = re.compile(r"(?i)(read.?me|licen[cs]e|eula|copying|changelog|credits|citation|authors|notes)\b.*\.txt")
_DETECT_SUFFIX = re.compile(r"\.(labels\.txt|selections\.txt|scores\.tsv)$")


def get_top_directory(name: str) -> str:
    """Return the first directory of a relative POSIX path, or an empty string for a file in the root."""
    return name.partition("/")[0] if "/" in name else ""


@dataclass
class TableFile:
    """A text file that is an annotation table, or may be one and could not be read.

    Attributes:
        name: The POSIX path relative to the root.
        table: None if it could not be read.
        error: The cause, if `table` is None.
        recording: The audio file that it is named after, if any.
        files: For each row of `table`, the audio file that it refers to, or the error if there is none.
    """

    name: str
    table: AnnotationTable | None
    error: str = ""
    recording: str | None = None
    files: list[str | SedError] = field(default_factory=list)

    @property
    def kind(self) -> TableKind | None:
        """The kind of `table`."""
        return self.table.kind if self.table else None

    @property
    def is_sidecar(self) -> bool:
        """Whether it describes one recording, which its rows do not name."""
        if self.table is None:
            return self.recording is not None
        return self.kind is TableKind.EVENTS and not any(row.file for row in self.table.rows)

    def iterate_rows(self) -> Iterator[tuple[str, Row]]:
        """Yield each row that refers to an existing audio file, after that file's name."""
        for name, row in zip(self.files, self.table.rows if self.table else (), strict=True):
            if isinstance(name, str):
                yield name, row

    def list_problems(self) -> list[str]:
        """Return the read error, or the message of each invalid row and missing audio file."""
        if self.table is None:
            return [self.error]
        return [*self.table.problems, *dict.fromkeys(str(item) for item in self.files if isinstance(item, SedError))]


@dataclass
class Inventory:
    """The contents of DATA.

    Attributes:
        data: DATA as the user gave it: a directory or a table.
        root: The directory that all names are relative to.
        audio_names: The POSIX paths of the audio files.
        tables: The tables, without model output, verdicts, `sources.csv` and official folds; or only DATA.
        skipped: Why other text files are not in `tables`.
    """

    data: Path
    root: Path
    task: TaskName
    options: DatasetOptions
    audio_names: list[str]
    tables: list[TableFile] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    @cached_property
    def is_named_table(self) -> bool:
        """Whether DATA is a table."""
        return not self.data.is_dir()

    @cached_property
    def _index(self) -> FileNameIndex:
        return FileNameIndex(self.audio_names)

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.audio_names)

    @cached_property
    def _audio_directories(self) -> frozenset[str]:
        return frozenset(name.rpartition("/")[0] for name in self.audio_names)

    def find_audio(self, given: str, location: str, *, near: str = "") -> str:
        """Return the name of the audio file that a table or list in the directory `near` calls `given`.

        Raises:
            SedError: If there is none or several. The message starts with `location`.
        """
        for name in (f"{near}/{given}", given):
            if name in self._name_set:
                return name
        # An absolute path may be that of the original from which this directory was copied.
        is_outside = given.startswith("../") or (given.startswith("/") and self.task == "classification")
        if not is_outside and (found := self._index.find(given, location, near=near)):
            return found
        for path in (self.root / near / given, self.root / given):
            if os.path.isfile(path):  # noqa: PTH113 (false, not an error, for a name that is too long)
                return Path(os.path.relpath(path, self.root)).as_posix()
        if found := self._index.find(given, location, near=near):
            return found
        raise SedError(f"{location}: there is no audio file {given}")

    def find_sidecar_audio(self, table_name: str) -> str | None:
        """Return the audio file that a table is named after, which is beside it if any audio is."""
        stem = get_recording_name(table_name)
        if stem in self._name_set:
            return stem
        directory, _, file_name = stem.rpartition("/")
        is_among_audio = directory and directory in self._audio_directories
        for given in (stem,) if is_among_audio else (stem, file_name):
            with suppress(SedError):
                if name := self._index.find(given, table_name):
                    return name
        return None

    def resolve_rows(self, name: str, table: AnnotationTable, recording: str | None = None) -> TableFile:
        """Return the table at the relative path `name`, with the audio file of each row."""
        files: list[str | SedError] = []
        for row in table.rows:
            try:
                if row.file:
                    files.append(self.find_audio(row.file, row.location, near=name.rpartition("/")[0]))
                else:
                    files.append(recording or SedError(f"{table.path}: no single audio file has the same name"))
            except SedError as error:
                files.append(error)
        return TableFile(name, table, recording=recording, files=files)


def _find_root(data: Path) -> Path:
    if data.is_dir():
        return data
    for depth, directory in enumerate(data.absolute().parents[:2], 1):
        if directory.name in METADATA_DIRECTORIES:
            return Path(os.path.normpath(data.parent / ("../" * depth)))
    return data.parent


def _is_candidate_table(name: str, task: TaskName) -> bool:
    directory = name.rpartition("/")[0]
    if task == "classification" and directory not in ("", *METADATA_DIRECTORIES):
        return False
    is_verdicts = name == VERDICTS_TABLE
    return name.lower() != SOURCES_TABLE and not is_verdicts and get_top_directory(name) != OFFICIAL_FOLDS_DIRECTORY


def _has_detect_name(name: str) -> bool:
    """`detect` appends its suffix to the whole audio file name, whereas Raven and Audacity drop the audio suffix."""
    stem, count = _DETECT_SUFFIX.subn("", name)
    return bool(count) and has_audio_suffix(stem)


def _read_tables(inventory: Inventory, names: list[str]) -> None:
    model_outputs, unrecognized = [], []
    for name in names:
        path, recording = inventory.root / name, inventory.find_sidecar_audio(name)
        if _has_detect_name(name):
            model_outputs.append(name)
            continue
        if not recording and _DOCUMENT.fullmatch(path.name):
            continue
        try:
            table = read_table(path, inventory.options.columns)
        except SedError as error:
            is_beside_audio = recording and recording.rpartition("/")[0] == name.rpartition("/")[0]
            if not isinstance(error, NotATable) or (is_beside_audio and path.suffix.lower() == ".txt"):
                inventory.tables.append(TableFile(name, None, str(error), recording))
            elif path.suffix.lower() != ".txt":
                unrecognized.append(f"Not read: {error}.")
            continue
        if table.is_model_output:
            model_outputs.append(name)
        elif recording or table.rows or table.problems:
            inventory.tables.append(inventory.resolve_rows(name, table, recording))
    inventory.skipped += unrecognized[:_MAX_NOTES]
    if len(unrecognized) > _MAX_NOTES:
        inventory.skipped.append(f"Not read: {len(unrecognized) - _MAX_NOTES} more files that are no annotation table.")
    if model_outputs:
        inventory.skipped.append(
            f"Not read as labels, being a model's output: {format_name_list(model_outputs)}. To use such a table, "
            "give it as DATA, or delete its confidence column and name it NAME.txt for the audio file NAME.wav."
        )


def take_inventory(data: Path, task: TaskName, options: DatasetOptions) -> Inventory:
    """List the audio files of DATA and parse its tables. No audio is decoded.

    Raises:
        SedError: If `data` does not exist, is a file that cannot be read as a table, or has too many files.
    """
    if not data.exists():
        raise SedError(f"{data}: no such file or directory")
    if has_audio_suffix(data.name) and data.is_file():
        raise SedError(f"{data}: is an audio file; DATA must be a directory or a table")
    root = _find_root(data)
    paths = find_files(root, {*AUDIO_SUFFIXES, *TABLE_SUFFIXES})
    names = ["/".join(path.parts[len(root.parts) :]) for path in paths]
    inventory = Inventory(data, root, task, options, [name for name in names if has_audio_suffix(name)])
    if len(inventory.audio_names) > MAX_FILES:
        raise SedError(f"{root}: has {len(inventory.audio_names)} audio files; the limit is {MAX_FILES}")
    if inventory.is_named_table and data.name == VERDICTS_TABLE:
        return inventory
    if inventory.is_named_table:
        name = Path(os.path.relpath(data, root)).as_posix()
        table = read_table(data, options.columns, layout=options.layout if options.layout in TABLE_FORMATS else None)
        inventory.tables.append(inventory.resolve_rows(name, table, inventory.find_sidecar_audio(name)))
    else:
        table_names = [name for name in names if not has_audio_suffix(name) and _is_candidate_table(name, task)]
        _read_tables(inventory, table_names)
    return inventory
