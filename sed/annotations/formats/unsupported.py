"""Files that are refused by the name of their format, and files that are no annotation table."""

from itertools import pairwise
from pathlib import Path

from sed.annotations.columns import find_time_columns
from sed.annotations.formats.base import ReadRequest
from sed.annotations.grid import WHITESPACE, Grid, Record, is_majority
from sed.annotations.headers import KNOWN_COLUMNS, OFFSET_COLUMNS, ONSET_COLUMNS, ONSET_IN_OTHER_UNIT
from sed.annotations.table import NotATable
from sed.annotations.text import is_number
from sed.errors import SedError

_REFUSED_SUFFIXES = {".textgrid": "Praat TextGrid", ".svl": "Sonic Visualiser layer"}
_ADVICE = "save the events with the columns onset, offset and event_label, in seconds"


def _refuse_format(path: Path, format_name: str) -> SedError:
    return SedError(f"{path}: the format {format_name} is not supported; {_ADVICE}")


def _is_decimal(cell: str) -> bool:
    return is_number(cell) and not cell.isdigit()


def check_suffix(path: Path) -> None:
    """Raise `SedError` if the suffix of `path` belongs to an unsupported format."""
    if format_name := _REFUSED_SUFFIXES.get(path.suffix.lower()):
        raise _refuse_format(path, format_name)


def _is_score_table(grid: Grid) -> bool:
    """Return whether the rows are frames with one score a class, as `detect --scores` and sed_scores_eval write."""
    names, records = grid.column_names, grid.records[:100]
    if not all(is_number(cell) for record in records for cell in record.cells):
        return False
    if names[:1] == ["time"]:
        return True
    has_class_columns = names[:2] == ["onset", "offset"] and not KNOWN_COLUMNS.issuperset(names)
    is_contiguous = len(records) > 1 and all(a.get_cell(1) == b.get_cell(0) for a, b in pairwise(records))
    return has_class_columns and is_contiguous and any(map(_is_decimal, grid.get_values(2)))


def _is_region(record: Record) -> bool:
    """Return whether a record is time, value, duration and an optional label."""
    cells = record.cells
    return len(cells) > 2 and all(map(is_number, cells[:3])) and (any(cells[3:]) or _is_decimal(cells[2]))


def _is_point(record: Record, delimiter: str) -> bool:
    is_two_cells = delimiter == WHITESPACE or not any(record.cells[2:])
    time = record.get_cell(0)
    return _is_decimal(time) and not time.endswith(".") and not is_number(record.get_cell(1)) and is_two_cells


def check_content(grid: Grid) -> None:
    """Raise `NotATable` for a score table, and `SedError` for a format that would otherwise be misread."""
    path, records = grid.path, grid.records
    if _is_score_table(grid):
        raise NotATable(f"{path}: a table of frame scores, not of events")
    if any("ooTextFile" in cell for record in records[:2] for cell in record.cells):
        raise _refuse_format(path, _REFUSED_SUFFIXES[".textgrid"])
    if not grid.header:
        if grid.onset_index == 0 and is_majority(map(_is_region, records)):
            if all(len(record.cells) > 4 and all(map(is_number, record.cells)) for record in records):
                raise NotATable(f"{path}: a matrix of numbers, not a table of events")
            raise _refuse_format(path, "Sonic Visualiser regions (time, value, duration, label)")
        if grid.onset_index is None and records and all(_is_point(record, grid.delimiter) for record in records):
            raise _refuse_format(path, "point labels (time, label)")
        return
    names = grid.column_names
    if names[:3] == ["time", "value", "duration"]:
        raise _refuse_format(path, "Sonic Visualiser regions (time, value, duration, label)")
    if find_time_columns(grid) is None:
        if any(map(ONSET_IN_OTHER_UNIT.fullmatch, names)):
            raise SedError(f"{path}: the times are not in seconds in {grid.format_columns()}; {_ADVICE}")
        for index, name in enumerate(names):
            if name in (*ONSET_COLUMNS, *OFFSET_COLUMNS, "time") and is_majority(
                map(is_number, grid.get_values(index))
            ):
                raise SedError(f"{path}: point labels, with one time column among {grid.format_columns()}; {_ADVICE}")


def _resembles_event(record: Record) -> bool:
    """Return whether a record has two adjacent numbers, one with decimals, and then text."""
    return any(
        is_number(onset) and is_number(offset) and (_is_decimal(onset) or _is_decimal(offset)) and not is_number(label)
        for onset, offset, label in zip(record.cells[:3], record.cells[1:], record.cells[2:], strict=False)
        if label
    )


def explain_unrecognized(request: ReadRequest) -> SedError:
    """Return the error for a file that no format recognizes: `NotATable`, unless its rows resemble events."""
    grid = request.grid
    if len(grid.header) < 2:
        return NotATable(f"{grid.path}: not an annotation table; one has the columns onset, offset and event_label")
    columns = grid.format_columns()
    if is_majority(map(_resembles_event, grid.records)):
        return SedError(f"{grid.path}: no onset and offset columns among {columns}; {_ADVICE}")
    if request.file_index is not None:
        return NotATable(f"{grid.path}: no label column among {columns}; if there is one, name it with --label-column")
    return NotATable(
        f"{grid.path}: no onset, offset or file column among {columns}; if it lists files, pass --file-column"
    )
