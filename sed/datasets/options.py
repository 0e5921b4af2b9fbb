"""The options that decide how a data set is read and split."""

from dataclasses import dataclass
from typing import Literal

from sed.annotations.table import ColumnOptions


@dataclass(frozen=True)
class DatasetOptions:
    """How to read DATA.

    Attributes:
        layout: Names in `LAYOUTS`, separated by commas, or a table format if DATA is a table. None selects the
            layouts that recognize DATA.
        label_column: The header of the tables' label column. None selects it by its conventional names.
        file_column: The same for the column of file names.
        require_splits: False for an external test set. Fold lists and class coverage are then ignored, and all
            recordings are in test fold 1.
        split_version: 1 reproduces the derived folds and validation splits that older studies were stored with.
    """

    layout: str | None = None
    label_column: str | None = None
    file_column: str | None = None
    require_splits: bool = True
    split_version: Literal[1, 2] = 2

    @property
    def columns(self) -> ColumnOptions:
        """The options for `read_table`."""
        return ColumnOptions(self.label_column, self.file_column)

    @property
    def layout_names(self) -> list[str]:
        """The names in `layout`."""
        return [name.strip() for name in self.layout.split(",")] if self.layout else []
