"""Reading an annotation table of any supported format."""

from collections.abc import Iterable
from pathlib import Path

from sed.annotations.formats import TABLE_FORMATS, unsupported
from sed.annotations.formats.base import ReadRequest
from sed.annotations.grid import Grid, Record, read_grid
from sed.annotations.headers import normalize_column_name
from sed.annotations.table import NO_FILE_COLUMN, AnnotationTable, ColumnOptions, NotATable
from sed.annotations.text import detect_delimiter, is_number, read_lines
from sed.errors import SedError

__all__ = ["TABLE_SUFFIXES", "NotATable", "check_column_options", "read_table"]

# The last two are listed so that such files are refused by name, not ignored.
TABLE_SUFFIXES = (".tsv", ".csv", ".txt", ".ann", ".textgrid", ".svl")
_DEFAULT_OPTIONS = ColumnOptions()


def read_table(
    path: Path, options: ColumnOptions = _DEFAULT_OPTIONS, *, default_label: str = "", layout: str | None = None
) -> AnnotationTable:
    """Read an annotation table. Its format is chosen once for the whole file.

    Args:
        path: A UTF-8 text file.
        options: The label and file columns. A table that lacks them uses the conventional ones, so call
            `check_column_options` after reading all tables.
        default_label: If not empty, the label of every event. The table then needs no label column, and may be
            any list of onsets and offsets, with mixed delimiters or below an unknown header.
        layout: A key of `TABLE_FORMATS`. None selects the first format that recognizes the file.

    Returns:
        The valid rows, and a message with file and line for each invalid one.

    Raises:
        NotATable: If the file is no annotation table, such as a README, a settings file or a score table.
        SedError: If the file is unreadable, its format is unsupported, or its columns are ambiguous.
    """
    if layout is not None and layout not in TABLE_FORMATS:
        raise SedError(f"--layout {layout}: the table formats are {', '.join(TABLE_FORMATS)}")
    unsupported.check_suffix(path)
    grid = read_grid(path, options)
    request = ReadRequest(grid, options, default_label)
    if layout is not None:
        table_format = TABLE_FORMATS[layout]
        if not table_format.can_parse(request):
            raise SedError(f"{path}: does not have the columns of --layout {layout}")
        return table_format.parse(request)
    unsupported.check_content(grid)
    if default_label and not (grid.onset_index or request.has_time_columns() or request.file_index is not None):
        request = ReadRequest(_split_onset_lines(grid), options, default_label)
    for table_format in TABLE_FORMATS.values():
        if table_format.can_parse(request) and table_format.recognizes(request):
            return table_format.parse(request)
    raise unsupported.explain_unrecognized(request)


def _split_onset_lines(grid: Grid) -> Grid:
    """Return `grid` without its header, and with an onset and an offset for each line that has another delimiter."""
    known_records, records = {record.location: record for record in grid.records}, []
    for location, text in read_lines(grid.path):
        record = known_records.get(location)
        if not (record and _starts_with_times(record.cells)):
            for cells in (text.split(), [cell.strip() for cell in text.split(detect_delimiter(text) or None)]):
                # A third number may be the rest of the offset, as in `1 000.5`.
                if _starts_with_times(cells) and not any(map(is_number, cells[2:3])):
                    record = Record(location, cells[:2])
                    break
        if record:
            records.append(record)
    if not any(_starts_with_times(record.cells) for record in records):
        return grid
    return Grid(grid.path, grid.delimiter, records=records, onset_index=0)


def _starts_with_times(cells: list[str]) -> bool:
    return len(cells) > 1 and is_number(cells[0]) and is_number(cells[1])


def check_column_options(tables: Iterable[AnnotationTable], options: ColumnOptions) -> None:
    """Raise `SedError` if `options` names a column that none of `tables` has."""
    columns = dict.fromkeys(column for table in tables for column in table.columns if column)
    names = {normalize_column_name(column) for column in columns}
    file_column = None if options.file_column == NO_FILE_COLUMN else options.file_column
    for option, name in (("--label-column", options.label_column), ("--file-column", file_column)):
        if name and normalize_column_name(name) not in names:
            listing = f"the columns are {', '.join(map(repr, columns))}" if columns else "no table has a header"
            raise SedError(f"{option} {name}: no table has this column; {listing}")
