"""Selecting the columns of a table that has a header."""

from typing import NamedTuple

from sed.annotations.grid import Grid, is_majority
from sed.annotations.headers import (
    CONFIDENCE_COLUMNS,
    DURATION_COLUMNS,
    FILE_COLUMNS,
    LABEL_COLUMN_TIERS,
    OFFSET_COLUMNS,
    ONSET_COLUMNS,
    normalize_column_name,
)
from sed.annotations.names import has_audio_suffix
from sed.annotations.table import NO_FILE_COLUMN, ColumnOptions
from sed.annotations.text import is_number, parse_number
from sed.errors import SedError


class TimeColumns(NamedTuple):
    """The indices of the onset column and of the column that has the offset, or the duration if `is_duration`."""

    onset: int
    end: int
    is_duration: bool = False


def find_time_columns(grid: Grid) -> TimeColumns | None:
    """Return the columns with onsets and offsets or durations, or None if the header lacks one."""
    onset, offset, duration = map(grid.find_column, (ONSET_COLUMNS, OFFSET_COLUMNS, DURATION_COLUMNS))
    if onset is not None and offset is not None:
        return TimeColumns(onset, offset)
    # Beside a duration alone, `offset` is the distance of the onset from the start of the file.
    start = onset if onset is not None else grid.find_column(["offset"])
    if start is not None and duration is not None:
        return TimeColumns(start, duration, is_duration=True)
    return None


def _find_named_column(grid: Grid, name: str | None) -> int | None:
    if name in grid.header:
        return grid.header.index(name)
    return grid.find_column([normalize_column_name(name)]) if name else None


def find_file_column(grid: Grid, options: ColumnOptions) -> int | None:
    """Return the column that `options` names, or one with a conventional name, or the only one with audio names."""
    if (index := _find_named_column(grid, options.file_column)) is not None:
        return index
    audio_columns = [
        index
        for index in range(len(grid.header))
        if is_majority(has_audio_suffix(record.get_cell(index)) for record in grid.records[:100])
    ]
    names = [name for name in FILE_COLUMNS if name in grid.column_names]
    audio_names = [name for name in names if grid.column_names.index(name) in audio_columns]
    if not audio_names and len(audio_columns) == 1:
        return audio_columns[0]
    if not audio_names and options.file_column == NO_FILE_COLUMN:
        names = [name for name in names if name == "filename"]
    index = grid.find_column(audio_names or names)
    # A column with the paths of the same files takes precedence if it tells apart files of equal name.
    for path_index in audio_columns:
        file_names, paths = grid.get_values(index), grid.get_values(path_index)
        is_same_files = len(paths) == len(file_names) and all(map(str.endswith, paths, file_names, strict=True))
        if is_same_files and len(set(paths)) > len(set(file_names)):
            return path_index
    return index


def find_label_column(grid: Grid, options: ColumnOptions, *, file_index: int | None = None) -> int | None:
    """Return the column that `options` names, or the non-empty one whose conventional name has precedence.

    Raises:
        SedError: If columns of equal precedence have different labels.
    """
    if (index := _find_named_column(grid, options.label_column)) is not None:
        return index
    tiers = [
        [index for index, name in enumerate(grid.column_names) if name in tier and index != file_index]
        for tier in LABEL_COLUMN_TIERS
    ]
    values = {index: grid.get_values(index) for tier in tiers for index in tier}
    text_columns = {index for index, cells in values.items() if not all(map(is_number, cells))}
    # A column of class names takes precedence over one of class numbers.
    usable_columns = text_columns or {index for index, cells in values.items() if cells} or set(values)
    if text_columns and all(grid.column_names[index] == "annotation" for index in text_columns):
        usable_columns = {index for index, cells in values.items() if cells}
    for tier in tiers:
        if indices := [index for index in tier if index in usable_columns]:
            if any(values[index] != values[indices[0]] for index in indices):
                candidates = " or ".join(repr(grid.header[index]) for index in indices)
                raise SedError(
                    f"{grid.path}: the labels may be in {candidates}; choose with --label-column. "
                    f"The columns are {grid.format_columns()}"
                )
            return indices[0]
    return None


def find_confidence_column(grid: Grid) -> int | None:
    """Return the column of confidences, unless it holds words such as `high`."""
    index = grid.find_column(CONFIDENCE_COLUMNS)
    values = grid.get_values(index)
    return index if not values or is_majority(map(is_number, values)) else None


def has_model_confidences(grid: Grid, index: int | None) -> bool:
    """Return whether a column holds probabilities, as opposed to an annotator's integer ratings."""
    if index is None:
        return False
    values = [value for value in grid.get_values(index) if is_number(value)]
    if not values:
        return not grid.records
    return all(0 <= parse_number(value, str(grid.path)) <= 1 for value in values) and not all(map(str.isdigit, values))
