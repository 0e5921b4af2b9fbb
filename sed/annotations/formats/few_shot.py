"""The tables of DCASE's few-shot bioacoustic task: one column a class, with the values POS, NEG and UNK."""

from collections.abc import Iterator

from sed.annotations.events import Event
from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.grid import Record, is_majority
from sed.annotations.headers import KNOWN_COLUMNS
from sed.annotations.rows import collect_rows, normalize_label, parse_file_name, parse_times
from sed.annotations.table import AnnotationTable, Row, TableKind
from sed.errors import SedError

_STATES = ("POS", "NEG", "UNK")


def _find_class_columns(request: ReadRequest) -> dict[int, str]:
    grid, classes = request.grid, {}
    for index, name in enumerate(grid.column_names):
        if name and name not in KNOWN_COLUMNS:
            values = grid.get_values(index)
            is_empty_class = not values and "audiofilename" in grid.column_names
            if is_empty_class or is_majority(value.upper() in _STATES for value in values):
                classes[index] = normalize_label(grid.header[index])
    return classes


def _can_parse(request: ReadRequest) -> bool:
    return request.has_time_columns() and bool(_find_class_columns(request))


def _parse(request: ReadRequest) -> AnnotationTable:
    times, classes = request.time_columns, _find_class_columns(request)
    assert times is not None

    def parse_rows(record: Record) -> Iterator[Row]:
        location, file = record.location, parse_file_name(record, request.file_index)
        onset, offset = parse_times(record, times)
        states = {index: record.get_cell(index).upper() for index in classes}
        for index, state in states.items():
            if state not in _STATES:
                raise SedError(f"{location}: {classes[index]} is {record.get_cell(index)!r}; expected POS, NEG or UNK")
            if state != "NEG":
                event = Event(onset, offset, request.default_label or classes[index])
                yield Row(location, file, event, is_unknown=state == "UNK")
        if set(states.values()) == {"NEG"}:
            yield Row(location, file)

    table = request.create_table("DCASE few-shot table", TableKind.EVENTS)
    table.labelled_classes = frozenset([request.default_label] if request.default_label else classes.values())
    return collect_rows(table, request.grid, parse_rows)


FORMAT = TableFormat(_can_parse, _parse, lambda request: request.label_index is None)
