"""Reading `sources.csv`, which states the source recording of each file."""

import unicodedata
from pathlib import Path

from sed.annotations.columns import find_file_column
from sed.annotations.grid import read_grid
from sed.annotations.headers import SOURCE_COLUMNS
from sed.annotations.rows import parse_file_name
from sed.datasets.inventory import SOURCES_TABLE, Inventory
from sed.datasets.labels import DatasetLabels
from sed.errors import SedError

# Not `source`, which in a table of credits names a whole collection.
_SOURCE_COLUMNS = (*SOURCE_COLUMNS, "recordingid", "sourcerecording", "group")


def _read_table(inventory: Inventory, path: Path, problems: list[str]) -> dict[str, str]:
    grid = read_grid(path, inventory.options.columns)
    file_index = find_file_column(grid, inventory.options.columns)
    source_index = grid.find_column(_SOURCE_COLUMNS, excluded=[file_index])
    if file_index is None or source_index is None:
        found = grid.format_columns() or "no header"
        raise SedError(f"{path}: needs the columns file and recording, but has {found}; correct or rename it")
    sources: dict[str, str] = {}
    for record in grid.records:
        try:
            if record.error:
                raise SedError(record.error)
            name = inventory.find_audio(parse_file_name(record, file_index), record.location)
            if (source := record.get_cell(source_index)) and sources.setdefault(name, source) != source:
                raise SedError(f"{record.location}: {name} is already listed, with the recording {sources[name]}")
        except SedError as error:
            problems.append(str(error))
    return sources


def read_sources(inventory: Inventory, labels: DatasetLabels) -> dict[str, str]:
    """Return the stated source by file name. That of a label table takes precedence over `sources.csv`."""
    sources: dict[str, str] = {}
    for path in sorted(inventory.root.glob(SOURCES_TABLE, case_sensitive=False)):
        try:
            sources |= _read_table(inventory, path, labels.problems)
            labels.notes.append(f"Read the source recordings from {path.name}.")
        except SedError as error:
            labels.problems.append(str(error))
    sources |= {name: item.source for name, item in labels.files.items() if item.source}
    if inventory.options.split_version == 1:
        return sources
    return {name: unicodedata.normalize("NFC", source).casefold() for name, source in sources.items()}
