"""The events of a table, or of a directory of tables, by recording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from sed.annotations.events import Event
from sed.annotations.names import get_recording_name, has_audio_suffix, split_file_name
from sed.annotations.reading import TABLE_SUFFIXES, NotATable, read_table
from sed.annotations.table import AnnotationTable, ColumnOptions, Row, TableKind
from sed.audio.discovery import find_files
from sed.errors import SedError, format_name_list

UNNAMED = ""  # the name of the recording of a single table that has no file column
_MAX_SECONDS = 1e8  # over three years: a larger value is a timestamp or is not in seconds


@dataclass
class RecordingEvents:
    """What the tables state about one recording.

    Attributes:
        unknown: The spans in which a class's activity is unknown.
        labelled_classes: The classes for which `events` is exhaustive. None means all classes.
    """

    events: list[Event] = field(default_factory=list)
    unknown: list[Event] = field(default_factory=list)
    labelled_classes: frozenset[str] | None = None


@dataclass
class EventCollection:
    """The recordings by name, the tables that were read, and a message for each file that was skipped."""

    recordings: dict[str, RecordingEvents]
    tables: list[AnnotationTable]
    notes: list[str]


def read_event_collection(
    path: Path, options: ColumnOptions, *, layout: str | None = None, is_reference: bool = False
) -> EventCollection:
    """Read an event table, or every event table below a directory.

    Args:
        layout: The name of the tables' format; None to recognize it.
        is_reference: Whether to skip a detector's output in a directory that also has other event tables.

    Raises:
        SedError: If there is no event table, or a table is ambiguous or has invalid rows. All such rows are listed.
    """
    notes: list[str] = []
    if not path.is_dir():
        tables = [_read_event_table(path, options, layout)]
    else:
        tables = []
        for table_path in find_files(path, TABLE_SUFFIXES):
            try:
                tables.append(_read_event_table(table_path, options, layout))
            except NotATable as error:
                notes.append(f"Skipped {error}.")
        if not tables:
            raise SedError("\n".join([f"{path}: has no event table", *notes]))
        outputs = [str(table.path) for table in tables if table.is_model_output]
        if is_reference and 0 < len(outputs) < len(tables):
            notes.append(f"Skipped a detector's output in the reference: {format_name_list(outputs)}.")
            tables = [table for table in tables if not table.is_model_output]
    if problems := [problem for table in tables for problem in _list_problems(table)]:
        raise SedError("\n".join(problems))
    return EventCollection(_group_by_recording(tables, path), tables, notes)


def _read_event_table(path: Path, options: ColumnOptions, layout: str | None) -> AnnotationTable:
    table = read_table(path, options, layout=layout)
    if table.kind != TableKind.EVENTS:
        columns = f" among {', '.join(map(repr, table.columns))}" if table.columns else ""
        raise NotATable(f"{path}: a {table.format_name}, with no event onsets and offsets{columns}")
    return table


def _list_problems(table: AnnotationTable) -> Iterator[str]:
    yield from table.problems
    for row in table.rows:
        if row.event and row.event.offset > _MAX_SECONDS:
            yield f"{row.location}: the offset {row.event.offset:g} is not in seconds from the start of a recording"


def _group_rows(table: AnnotationTable, root: Path) -> dict[str, list[Row]]:
    """Return the rows by file name. Without a file column, a table in a directory is named after its recording."""
    default_name = UNNAMED if table.path == root else get_recording_name(table.path.relative_to(root).as_posix())
    rows = defaultdict[str, list[Row]](list)
    for row in table.rows:
        rows[row.file or default_name].append(row)
    return rows or ({default_name: []} if default_name else {})


def _find_canonical_names(names: Iterable[str]) -> dict[str, str]:
    """Map spellings of one path, such as `a`, `./a.wav` and `a.wav`, to one of them."""
    groups = defaultdict[tuple[str, ...], dict[str, str]](dict)
    for name in names:
        groups[split_file_name(name)][name] = name and PurePosixPath(name).as_posix()
    canonical: dict[str, str] = {}
    for group in groups.values():
        audio_names = set(filter(has_audio_suffix, group.values()))
        canonical |= dict.fromkeys(group, audio_names.pop()) if len(audio_names) == 1 else group
    return canonical


def _group_by_recording(tables: list[AnnotationTable], root: Path) -> dict[str, RecordingEvents]:
    entries = [(table, name, rows) for table in tables for name, rows in _group_rows(table, root).items()]
    directories = defaultdict[str, set[Path]](set)
    for table, name, _ in entries:
        directories[name].add(table.path.parent)
    # Tables in different directories that give the same bare file name describe different recordings.
    names = [
        (table.path.parent.relative_to(root) / name).as_posix()
        if len(directories[name]) > 1 and "/" not in name
        else name
        for table, name, _ in entries
    ]
    canonical = _find_canonical_names(names)
    recordings: dict[str, RecordingEvents] = {}
    for name, (table, _, rows) in zip(names, entries, strict=True):
        recording = recordings.setdefault(canonical[name], RecordingEvents(labelled_classes=frozenset()))
        if table.labelled_classes is None or recording.labelled_classes is None:
            recording.labelled_classes = None
        else:
            recording.labelled_classes |= table.labelled_classes
        for row in rows:
            if row.event:
                (recording.unknown if row.is_unknown else recording.events).append(row.event)
    return recordings
