"""The format-independent content of an annotation table."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from sed.annotations.events import Event
from sed.errors import SedError

NO_FILE_COLUMN = "none"  # the value of `--file-column` for tables of a single recording


class NotATable(SedError):
    """A text file that is no annotation table, such as a README, a licence, a settings file or a score table."""


@dataclass(frozen=True)
class ColumnOptions:
    """The values of `--label-column` and `--file-column`. None selects the column by its conventional names."""

    label_column: str | None = None
    file_column: str | None = None


class TableKind(StrEnum):
    """What a table states about the files that it names."""

    EVENTS = "events"  # strong labels: onsets and offsets
    TAGS = "tags"  # weak labels: zero or more classes for each file, without times
    FILES = "files"  # file names only: unlabelled audio


@dataclass(frozen=True, slots=True)
class Row:
    """One statement about one recording.

    Attributes:
        location: `PATH, line N`, for error messages.
        file: The recording's name as written, with forward slashes. Empty in a table of a single recording.
        event: A strong label. None in a row that only names a file, and in tables of other kinds.
        is_unknown: Whether the activity of `event.label` is unknown during `event`, as in DCASE's `UNK` spans.
        tags: The weak labels of the file.
        tag_cell: The text that `tags` was split from.
        fold: The text of the fold column, if any.
        source: The text of the column that names the source recording, if any.
    """

    location: str
    file: str = ""
    event: Event | None = None
    is_unknown: bool = False
    tags: tuple[str, ...] = ()
    tag_cell: str = ""
    fold: str = ""
    source: str = ""


@dataclass
class AnnotationTable:
    """A parsed table.

    Attributes:
        format_name: The format that recognized the file, such as `Raven selection table`.
        rows: The valid rows.
        problems: One message for each invalid row, with its location.
        label_column: The header of the column that the labels came from, if the format has a header.
        labelled_classes: The classes for which the table is exhaustive. None means all classes.
        is_model_output: Whether the columns are those that `detect`, `classify` or another detector writes.
        columns: The header cells as written. Empty if the format has no header.
    """

    path: Path
    format_name: str
    kind: TableKind
    rows: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    label_column: str | None = None
    labelled_classes: frozenset[str] | None = None
    is_model_output: bool = False
    columns: tuple[str, ...] = ()
