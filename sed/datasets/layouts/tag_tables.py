"""Recordings with weak labels, and lists of unlabelled recordings, as in DESED."""

from sed.annotations.table import Row, TableKind
from sed.datasets.directories import find_class_directories, is_background_directory
from sed.datasets.inventory import Inventory, get_top_directory
from sed.datasets.labels import DatasetLabels
from sed.datasets.layouts.base import Layout
from sed.errors import SedError

_KINDS = (TableKind.TAGS, TableKind.FILES)


def _recognizes(inventory: Inventory) -> bool:
    return inventory.task == "detection" and any(table_file.kind in _KINDS for table_file in inventory.tables)


def _read(inventory: Inventory, labels: DatasetLabels) -> None:
    if inventory.task != "detection":
        raise SedError(f"{inventory.data}: a classifier needs one label a clip; pass --layout clip-table")
    class_directories = find_class_directories(inventory)

    def restates_directory(name: str, row: Row) -> bool:
        directory = get_top_directory(name)
        is_clip = directory in class_directories or (is_background_directory(directory) and bool(class_directories))
        return is_clip and len(row.tags) <= 1

    for table_file in inventory.tables:
        if table_file.kind not in _KINDS:
            continue
        rows = list(table_file.iterate_rows())
        if rows and all(restates_directory(name, row) for name, row in rows):
            labels.notes.append(f"Not read: {table_file.name} only lists clips of class directories.")
            continue
        labels.use_table(table_file)
        tagged_names = {name for name, row in rows if not restates_directory(name, row)}
        for name, row in rows:
            if name in tagged_names:
                file_labels = labels.files[name]
                file_labels.source = file_labels.source or row.source
                if table_file.kind is TableKind.TAGS and not is_background_directory("".join(row.tags)):
                    file_labels.tags = {*(file_labels.tags or ()), *row.tags}


LAYOUT = Layout(_recognizes, _read)
