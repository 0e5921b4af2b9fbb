"""Splitting a text file into a header and rows of cells. Delimiter and header are chosen once for the whole file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sed.annotations.headers import (
    FILE_COLUMNS,
    KNOWN_COLUMNS,
    LABEL_COLUMNS,
    OFFSET_COLUMNS,
    ONSET_COLUMNS,
    normalize_column_name,
)
from sed.annotations.names import has_audio_suffix
from sed.annotations.table import ColumnOptions
from sed.annotations.text import detect_delimiter, is_number, read_lines, split_cells
from sed.errors import SedError

WHITESPACE = " "
MAX_TITLE_LINES = 12
_SAMPLE_LINES = 500
_MAX_ONSET_INDEX = 2  # after a file name and a scene label
# Audacity's frequency range of the preceding label, or the rule of a Markdown table.
_IGNORED_LINE = re.compile(r'"?\\"?[\t,; ]|[-:|+= ]+$')

type Line = tuple[str, str]  # location and text


class Record(NamedTuple):
    """The cells of one line. `error` is the message for a line that could not be split."""

    location: str
    cells: list[str]
    error: str = ""

    def get_cell(self, index: int | None) -> str:
        """Return the cell at `index`, or an empty string if there is none."""
        return self.cells[index] if index is not None and index < len(self.cells) else ""


@dataclass
class Grid:
    """A text file as cells.

    Attributes:
        header: The header cells as written. Empty if the file has no header.
        records: The lines below the header and the titles.
        onset_index: In a file without a header, the first of two adjacent columns of numbers.
    """

    path: Path
    delimiter: str
    header: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    onset_index: int | None = None

    @cached_property
    def column_names(self) -> list[str]:
        """The normalized header cells."""
        return [normalize_column_name(cell) for cell in self.header]

    def find_column(self, names: Iterable[str], *, excluded: Collection[int | None] = ()) -> int | None:
        """Return the index of the first of the normalized `names` that the header has.

        Raises:
            SedError: If two columns have that name and different cells.
        """
        for name in names:
            indices = [index for index, other in enumerate(self.column_names) if other == name]
            if indices and indices[0] not in excluded:
                if any(self.get_values(index) != self.get_values(indices[0]) for index in indices[1:]):
                    raise SedError(f"{self.path}: two columns are named {self.header[indices[0]]!r}")
                return indices[0]
        return None

    def get_values(self, index: int | None) -> list[str]:
        """Return the non-empty cells of a column."""
        return [cell for record in self.records if (cell := record.get_cell(index))]

    def format_columns(self) -> str:
        """Return the header cells as a list for a message."""
        return ", ".join(repr(cell) for cell in self.header if cell)


def is_majority(conditions: Iterable[object]) -> bool:
    """Return whether there is a condition, and at least half of them are true."""
    counts = Counter(map(bool, conditions))
    return counts[True] >= max(1, counts[False])


def read_grid(path: Path, options: ColumnOptions) -> Grid:
    """Read a text file as cells. Title lines above the header or the first row are dropped.

    Raises:
        SedError: If the file is unreadable, too large or not UTF-8.
    """
    lines = [(location, text) for location, text in read_lines(path) if not _IGNORED_LINE.match(text)]
    if (header_index := _find_header(lines, options)) is None:
        return _split_headerless(path, lines)
    delimiter = _detect_header_delimiter(lines[header_index][1])
    grid = Grid(path, delimiter, _split_line(lines[header_index], delimiter).cells)
    _append_records(grid, lines[header_index + 1 :])
    return grid


def _split_line(line: Line, delimiter: str) -> Record:
    location, text = line
    if delimiter == WHITESPACE:
        words = re.findall(r"[^ \t]+", text)
        name_length = next((index + 1 for index, word in enumerate(words) if has_audio_suffix(word)), 1)
        if len(words) > 1 and is_number(words[0]) and is_number(words[1]):
            name_length = 1
        return Record(location, [" ".join(words[:name_length]), *words[name_length:]])
    try:
        return Record(location, split_cells(text, delimiter, location))
    except SedError as error:
        return Record(location, text.split(delimiter), str(error))


def _detect_header_delimiter(text: str) -> str:
    words = [normalize_column_name(word) for word in text.split()]
    is_spaced = len(words) > 1 and KNOWN_COLUMNS.issuperset(words)
    return detect_delimiter(text) or (WHITESPACE if is_spaced else "\t")


def _find_header(lines: Sequence[Line], options: ColumnOptions) -> int | None:
    """Return the index of the line above the data that names the most kinds of column."""
    file_names = {*FILE_COLUMNS, *(normalize_column_name(name) for name in [options.file_column] if name)}
    label_names = {*LABEL_COLUMNS, *(normalize_column_name(name) for name in [options.label_column] if name)}
    best_index, best_count = None, 0
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        cells = _split_line(line, _detect_header_delimiter(line[1])).cells
        names = {normalize_column_name(cell) for cell in cells}
        has_times = not names.isdisjoint(ONSET_COLUMNS) and not names.isdisjoint(OFFSET_COLUMNS)
        if not has_times and any(is_number(cell) or has_audio_suffix(cell) for cell in cells):
            if _find_number_pair(cells) is not None:
                break
            continue
        count = sum(not names.isdisjoint(group) for group in (file_names, ONSET_COLUMNS, OFFSET_COLUMNS, label_names))
        is_single_word = len(names - {""}) == 1
        if count > best_count and not (is_single_word and names.isdisjoint(file_names)):
            best_index, best_count = index, count
    return best_index


def _append_records(grid: Grid, lines: Iterable[Line]) -> None:
    """Add the lines below the header. Concatenated tables may repeat the header, in any column order."""
    width, header_cells = len(grid.header), sorted(filter(None, grid.header))
    order: list[int] | None = None
    for line in lines:
        location, cells, error = record = _split_line(line, grid.delimiter)
        if header_cells[0] in cells and sorted(filter(None, cells)) == header_cells:
            order = None if cells == grid.header else [cells.index(c) if c in cells else width for c in grid.header]
            continue
        if grid.delimiter == WHITESPACE:
            cells = [*cells[: width - 1], " ".join(cells[width - 1 :])]
        elif any(cells[width:]):
            error = error or f"{location}: the row has {len(cells)} cells, but the header has {width} columns"
        grid.records.append(Record(location, [*map(record.get_cell, order)] if order else cells, error))


def _find_number_pair(cells: Sequence[str]) -> int | None:
    for index in range(min(len(cells) - 1, _MAX_ONSET_INDEX + 1)):
        if is_number(cells[index]) and is_number(cells[index + 1]):
            return index
    return None


def _choose_delimiter(lines: Sequence[Line]) -> str:
    """Return the delimiter that gives the most rows with two times, or else the one that most lines contain."""
    pair_counts = {
        delimiter: sum(_find_number_pair(_split_line(line, delimiter).cells) is not None for line in lines)
        for delimiter in ("\t", ";", "|", WHITESPACE, ",")
    }
    frequent = Counter(filter(None, (detect_delimiter(text) for _, text in lines))).most_common(1)
    if frequent and (delimiter := frequent[0][0]) in "\t;":
        # Spaces take precedence only if some rows are separated by spaces alone.
        other_lines = (line for line in lines if delimiter not in line[1])
        if all(_find_number_pair(_split_line(line, WHITESPACE).cells) is None for line in other_lines):
            return delimiter
        if pair_counts[WHITESPACE] <= pair_counts[delimiter]:
            return delimiter
    if any(pair_counts.values()):
        return max(pair_counts, key=pair_counts.__getitem__)
    return frequent[0][0] if frequent else WHITESPACE


def _split_headerless(path: Path, lines: Sequence[Line]) -> Grid:
    delimiter = _choose_delimiter(lines[:_SAMPLE_LINES])
    records = [_split_line(line, delimiter) for line in lines]
    while records and not any(record.get_cell(0) for record in records) and any(record.cells for record in records):
        records = [record._replace(cells=record.cells[1:]) for record in records]
    pair_indices = Counter(_find_number_pair(record.cells) for record in records)
    del pair_indices[None]
    onset_index = pair_indices.most_common(1)[0][0] if pair_indices else None

    def is_data(record: Record) -> bool:
        """Return whether a line is a row, valid or not, rather than a title."""
        time_cells = record.cells[onset_index or 0 :][: 1 if delimiter == WHITESPACE else 2]
        if has_audio_suffix(record.get_cell(0)) or _find_number_pair(record.cells) is not None:
            return True
        if len(time_cells) == 2 and all(cell[:1].isdigit() for cell in time_cells):
            return True
        return any(map(is_number, time_cells)) and not (onset_index and delimiter == WHITESPACE)

    start = next((index for index, record in enumerate(records[: MAX_TITLE_LINES + 1]) if is_data(record)), None)
    if start is None:
        return Grid(path, delimiter, records=records)
    grid = Grid(path, delimiter, records=records[start:], onset_index=onset_index)
    if start and delimiter != WHITESPACE:
        title_width, row_width = (len([*filter(None, record.cells)]) for record in records[start - 1 : start + 1])
        if title_width > 2 or title_width == row_width == 2:  # a header, although none of its names is known
            grid.header, grid.onset_index = records[start - 1].cells, None
    return grid
