"""The interface of a table format."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from sed.annotations.columns import (
    TimeColumns,
    find_confidence_column,
    find_file_column,
    find_label_column,
    find_time_columns,
    has_model_confidences,
)
from sed.annotations.grid import Grid
from sed.annotations.headers import FOLD_COLUMNS, SOURCE_COLUMNS
from sed.annotations.rows import EventParser
from sed.annotations.table import AnnotationTable, ColumnOptions, TableKind
from sed.errors import SedError


@dataclass
class ReadRequest:
    """A file's cells and the arguments of `read_table`. The column indices are None where the header has none."""

    grid: Grid
    options: ColumnOptions
    default_label: str = ""

    @cached_property
    def time_columns(self) -> TimeColumns | None:
        return find_time_columns(self.grid)

    @cached_property
    def file_index(self) -> int | None:
        return find_file_column(self.grid, self.options)

    @cached_property
    def label_index(self) -> int | None:
        return None if self.default_label else find_label_column(self.grid, self.options, file_index=self.file_index)

    @cached_property
    def fold_index(self) -> int | None:
        return self.grid.find_column(FOLD_COLUMNS)

    @cached_property
    def source_index(self) -> int | None:
        return self.grid.find_column(SOURCE_COLUMNS, excluded=[self.file_index])

    def has_time_columns(self) -> bool:
        """Return whether the header names an onset column, and an offset or duration column."""
        return self.time_columns is not None

    def create_table(self, format_name: str, kind: TableKind) -> AnnotationTable:
        """Return a table without rows that records the header and the selected label column."""
        grid = self.grid
        return AnnotationTable(
            grid.path,
            format_name,
            kind,
            label_column=None if self.label_index is None else grid.header[self.label_index],
            is_model_output=has_model_confidences(grid, find_confidence_column(grid)),
            columns=tuple(grid.header),
        )

    def create_event_parser(self) -> EventParser:
        """Return the row parser of a table with time columns. Raises `SedError` if its events have no label column."""
        grid, times = self.grid, self.time_columns
        assert times is not None
        if self.label_index is None and not self.default_label and grid.get_values(times.onset):
            raise SedError(f"{grid.path}: no label column among {grid.format_columns()}; name it with --label-column")
        return EventParser(
            times,
            self.file_index,
            self.label_index,
            find_confidence_column(grid),
            self.fold_index,
            self.source_index,
            self.default_label,
        )


@dataclass(frozen=True)
class TableFormat:
    """A table format.

    Attributes:
        can_parse: Returns whether the file has the columns that `parse` requires.
        parse: Returns the table, or raises `SedError` if its columns are ambiguous.
        recognizes: Returns whether a parsable file is of this format. `--layout` skips this test.
    """

    can_parse: Callable[[ReadRequest], bool]
    parse: Callable[[ReadRequest], AnnotationTable]
    recognizes: Callable[[ReadRequest], bool] = lambda request: True
