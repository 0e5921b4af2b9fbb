"""Raven selection tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

from sed.annotations.events import Event
from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.grid import Record
from sed.annotations.rows import collect_rows, parse_file_name
from sed.annotations.table import AnnotationTable, Row, TableKind
from sed.annotations.text import is_number, parse_number
from sed.errors import SedError


class SelectionParser:
    """Parses selections. Raven repeats a selection for each view, and its times run on through a sequence of files."""

    def __init__(self, request: ReadRequest) -> None:
        grid = request.grid
        self._parser = request.create_event_parser()
        self._selection_index = grid.find_column(["selection"])
        self._file_offset_index = grid.find_column(["fileoffset"])
        self._end_file_index = grid.find_column(["endfile", "endpath"])
        self._seen = set[tuple[str, str, Event | None]]()
        # By base name: the name as written, and the file's start time in the sequence.
        self._file_starts: dict[str, tuple[str, float]] = {}
        for record in grid.records if self._end_file_index is not None else ():
            times = [record.get_cell(index) for index in (self._parser.times.onset, self._file_offset_index)]
            if record.get_cell(self._parser.file) and all(map(is_number, times)):
                name = parse_file_name(record, self._parser.file)
                onset, file_offset = (parse_number(time, record.location) for time in times)
                self._file_starts[PurePosixPath(name).name] = name, onset - file_offset

    def parse_rows(self, record: Record) -> Iterator[Row]:
        """Yield no row for a repeated selection, two for one that spans two files, and otherwise one."""
        row = self._parser.parse_row(record)
        selection = record.get_cell(self._selection_index)
        if selection and (selection, row.file, row.event) in self._seen:
            return
        self._seen.add((selection, row.file, row.event))
        if not (event := row.event) or not row.file or self._file_offset_index is None:
            yield row
            return
        file_offset = parse_number(record.get_cell(self._file_offset_index), record.location)
        if file_offset < 0:
            raise SedError(f"{record.location}: the file offset {file_offset:g} is negative")
        end_file = PurePosixPath(record.get_cell(self._end_file_index).replace("\\", "/")).name
        next_name, boundary = self._file_starts.get(end_file, (row.file, event.offset))
        is_split = next_name != row.file and event.onset < boundary < event.offset
        duration = (boundary if is_split else event.offset) - event.onset
        yield replace(row, event=replace(event, onset=file_offset, offset=round(file_offset + duration, 9)))
        if is_split:
            remainder = replace(event, onset=0.0, offset=round(event.offset - boundary, 9))
            yield replace(row, file=next_name, event=remainder)


def _check_time_origin(request: ReadRequest, table: AnnotationTable) -> None:
    """Raise `SedError` if the times may count from the start of a sequence of files, and no file offset is given."""
    grid = request.grid
    if "fileoffset" in grid.column_names:
        return
    events = defaultdict[str, list[Event]](list)
    for row in table.rows:
        if row.event:
            events[row.file].append(row.event)
    spans = sorted((min(group).onset, max(group).onset) for group in events.values())
    is_sequential = len(spans) > 1 and all(earlier[1] < later[0] for earlier, later in pairwise(spans))
    has_unique_numbers = len(set(grid.get_values(grid.find_column(["selection"])))) == len(table.rows)
    if is_sequential and has_unique_numbers:
        raise SedError(
            f"{grid.path}: the times of this Raven table may run on through its {len(spans)} files. Add the "
            "measurement 'File Offset (s)' in Raven; if the times count from each file's start, copy them there"
        )


def _recognizes(request: ReadRequest) -> bool:
    names = request.grid.column_names
    return "selection" in names or ("begintime" in names and ("view" in names or "fileoffset" in names))


def _parse(request: ReadRequest) -> AnnotationTable:
    table = request.create_table("Raven selection table", TableKind.EVENTS)
    collect_rows(table, request.grid, SelectionParser(request).parse_rows)
    _check_time_origin(request, table)
    return table


FORMAT = TableFormat(ReadRequest.has_time_columns, _parse, _recognizes)
