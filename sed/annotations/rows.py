"""Converting cells to rows, for all table formats."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sed.annotations.columns import TimeColumns
from sed.annotations.events import Event
from sed.annotations.grid import Grid, Record
from sed.annotations.table import AnnotationTable, Row
from sed.annotations.text import parse_number
from sed.errors import SedError

_MISSING_VALUES = frozenset(["", "nan", "na", "n/a", "null"])
_FORMULA_ESCAPE = re.compile(r"^'(?=\s*[-=+@])")
_SPREADSHEET_ERROR = re.compile(r"#([A-Z/0]+[!?]|N/A)")


def normalize_label(cell: str) -> str:
    """Return a label in NFC, with single plain spaces and without the quote that escapes a formula."""
    return " ".join(unicodedata.normalize("NFC", _FORMULA_ESCAPE.sub("", cell)).split())


def parse_label(cell: str, location: str) -> str:
    """Return the normalized label. Raises `SedError` if the cell is a spreadsheet's error value."""
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise SedError(f"{location}: the label {cell} is a spreadsheet error")
    return normalize_label(cell)


def normalize_file_name(cell: str) -> str:
    """Return a file name in NFC, with forward slashes and without the quote that escapes a formula."""
    return unicodedata.normalize("NFC", _FORMULA_ESCAPE.sub("", cell)).replace("\\", "/")


def parse_file_name(record: Record, index: int | None) -> str:
    """Return the file name in column `index`, or an empty string if `index` is None.

    Raises:
        SedError: If the cell is empty.
    """
    if index is None:
        return ""
    if not (cell := record.get_cell(index)):
        raise SedError(f"{record.location}: the row has no file name")
    return normalize_file_name(cell)


def parse_times(record: Record, columns: TimeColumns, *, allow_zero_duration: bool = False) -> tuple[float, float]:
    """Return the onset and the offset in seconds.

    Raises:
        SedError: Unless both are numbers and 0 <= onset < offset, or onset == offset if `allow_zero_duration`.
    """
    location = record.location
    onset, end = (parse_number(record.get_cell(index), location) for index in (columns.onset, columns.end))
    offset = round(onset + end, 9) if columns.is_duration else end
    if onset < 0:
        raise SedError(f"{location}: the onset {onset:g} is negative")
    if offset < onset:
        raise SedError(f"{location}: the offset {offset:g} comes before the onset {onset:g}")
    if offset == onset and not allow_zero_duration:
        raise SedError(f"{location}: a point label at {onset:g} s; an event needs an offset after its onset")
    return onset, offset


@dataclass(frozen=True)
class EventParser:
    """Parses the rows of a table of events. The integer attributes are column indices.

    Attributes:
        default_label: If not empty, the label of every event.
    """

    times: TimeColumns
    file: int | None = None
    label: int | None = None
    confidence: int | None = None
    fold: int | None = None
    source: int | None = None
    default_label: str = ""

    def parse_row(self, record: Record) -> Row:
        """Return the row of a record, which has no event if times and label are missing. Raises `SedError`."""
        return Row(
            record.location,
            parse_file_name(record, self.file),
            self._parse_event(record),
            fold=record.get_cell(self.fold),
            source=record.get_cell(self.source),
        )

    def _parse_event(self, record: Record) -> Event | None:
        indices = (self.times.onset, self.times.end, self.label)
        if all(record.get_cell(index).lower() in _MISSING_VALUES for index in indices):
            return None
        # Rounding can leave a detection without duration.
        onset, offset = parse_times(record, self.times, allow_zero_duration=self.confidence is not None)
        if not (label := self.default_label or parse_label(record.get_cell(self.label), record.location)):
            raise SedError(f"{record.location}: the event has no label")
        confidence = record.get_cell(self.confidence)
        return Event(onset, offset, label, parse_number(confidence, record.location) if confidence else 1.0)


def collect_rows(table: AnnotationTable, grid: Grid, parse: Callable[[Record], Iterable[Row]]) -> AnnotationTable:
    """Add the rows of each record to `table.rows`, or its `SedError` to `table.problems`. Returns `table`."""
    for record in grid.records:
        if record.error:
            table.problems.append(record.error)
            continue
        try:
            table.rows += list(parse(record))
        except SedError as error:
            table.problems.append(str(error))
    return table
