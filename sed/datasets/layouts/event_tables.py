"""Recordings with strong labels, in tables that name them or that are named after them."""

from sed.annotations.names import get_recording_name, has_audio_suffix
from sed.annotations.table import TableKind
from sed.datasets.directories import find_class_directories, is_background_directory, is_onset_file
from sed.datasets.inventory import Inventory, TableFile, get_top_directory
from sed.datasets.labels import DatasetLabels
from sed.datasets.layouts.base import Layout
from sed.errors import SedError


def _belongs_to_clips(table_file: TableFile, class_directories: set[str]) -> bool:
    """Return whether a table is an onset file of an isolated clip, or was until its audio was removed."""
    directory = get_top_directory(table_file.name)
    is_among_clips = directory in class_directories or is_background_directory(directory)
    if is_onset_file(table_file):
        return is_among_clips
    is_orphan = not table_file.recording and (table_file.is_sidecar or not table_file.table)
    has_nigens_name = has_audio_suffix(get_recording_name(table_file.name))  # NIGENS lacks TIMIT's audio
    return is_orphan and (is_among_clips or (bool(class_directories) and has_nigens_name))


def _select_tables(inventory: Inventory) -> list[TableFile]:
    """Return the event tables and the unreadable tables, except for those that belong to isolated clips."""
    class_directories = find_class_directories(inventory)
    tables = [item for item in inventory.tables if item.kind in (TableKind.EVENTS, None)]
    return [item for item in tables if inventory.is_named_table or not _belongs_to_clips(item, class_directories)]


def _recognizes(inventory: Inventory) -> bool:
    return inventory.task == "detection" and bool(_select_tables(inventory))


def _read(inventory: Inventory, labels: DatasetLabels) -> None:
    if inventory.task != "detection":
        raise SedError(f"{inventory.data}: event tables need a detector's recipe, such as `--recipe default`")
    for table_file in _select_tables(inventory):
        labels.use_table(table_file)
        if table_file.table is None:
            continue
        names = {table_file.recording} if table_file.recording and table_file.is_sidecar else set()
        for name, row in table_file.iterate_rows():
            names.add(name)
            labels.files[name].event_rows.append(row)
            if row.source and inventory.options.split_version > 1:
                labels.files[name].source = row.source
        for name in names:
            labels.files[name].mark_exhaustive(table_file.table.labelled_classes)


LAYOUT = Layout(_recognizes, _read)
