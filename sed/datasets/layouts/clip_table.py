"""One table that gives each clip one label, as in ESC-50, UrbanSound8K, and DCASE's acoustic scenes."""

import re
from collections import Counter
from pathlib import PurePosixPath

from sed.annotations.reading import TABLE_SUFFIXES, read_table
from sed.annotations.table import Row, TableKind
from sed.datasets.directories import find_class_directories
from sed.datasets.inventory import OFFICIAL_FOLDS_DIRECTORY, Inventory, TableFile
from sed.datasets.labels import DatasetLabels, FileLabels
from sed.datasets.layouts.backgrounds import has_background_directory, read_backgrounds
from sed.datasets.layouts.base import Layout
from sed.datasets.manifest import Split
from sed.errors import SedError, format_name_list

_FOLD = re.compile(r"(?i:fold)? ?(\d{1,6})([.,]0+)?")


def _select_tables(inventory: Inventory) -> list[TableFile]:
    """Return the tag tables, or those named `meta` if any are. Without any, return the unreadable tables."""
    tables = [item for item in inventory.tables if item.kind is TableKind.TAGS]
    tables = [item for item in tables if PurePosixPath(item.name).stem == "meta"] or tables
    return tables or [item for item in inventory.tables if not item.table and not item.recording]


def _is_published_classification_set(inventory: Inventory, table_file: TableFile) -> bool:
    """Return whether a table has one label a clip, and either folds or acoustic scenes."""
    if (table := table_file.table) is None or any(len(row.tags) > 1 for row in table.rows):
        return False
    has_folds = any(row.fold for row in table.rows) or (inventory.root / OFFICIAL_FOLDS_DIRECTORY).is_dir()
    has_scenes = PurePosixPath(table_file.name).stem == "meta" or "scene" in (table.label_column or "").lower()
    return has_folds or has_scenes


def _recognizes(inventory: Inventory) -> bool:
    tables = _select_tables(inventory)
    if inventory.task == "classification":
        return bool(tables)
    # TUT's error.txt marks recording faults, not events.
    has_events = any(item.kind is TableKind.EVENTS and item.name != "error.txt" for item in inventory.tables)
    is_published = any(_is_published_classification_set(inventory, item) for item in tables)
    return is_published and not has_events and not find_class_directories(inventory)


def _parse_row(row: Row, has_folds: bool, list_counts: Counter[str]) -> FileLabels:
    """Return a clip's labels. `list_counts` holds, for each tag, the number of distinct tag lists that contain it.

    A cell such as `Chirp, tweet` is one class name if none of its parts occurs in another cell of the table.
    """
    if not row.tags:
        raise SedError(f"{row.location}: the clip has no label")
    if len(row.tags) > 1 and any(list_counts[tag] > 1 for tag in row.tags):
        raise SedError(f"{row.location}: the clip has the labels {' and '.join(row.tags)}; a classifier takes one")
    fold = _FOLD.fullmatch(row.fold)
    if has_folds and not fold:
        raise SedError(f"{row.location}: the fold must be a whole number, not {row.fold!r}")
    label = row.tags[0] if len(row.tags) == 1 else row.tag_cell
    return FileLabels(label=label, source=row.source, fold=int(fold[1]) if fold else None)


def _read_official_splits(inventory: Inventory, labels: DatasetLabels) -> None:
    for train_path in sorted((inventory.root / OFFICIAL_FOLDS_DIRECTORY).glob("fold*_train.*")):
        number = re.fullmatch(r"fold(\d+)_train", train_path.stem)
        if not number or train_path.suffix.lower() not in TABLE_SUFFIXES:
            continue
        test_path = train_path.with_stem(f"fold{number[1]}_evaluate")
        test_path = test_path if test_path.exists() else train_path.with_stem(f"fold{number[1]}_test")
        splits = labels.official_splits[int(number[1])] = {}
        for path, split in ((train_path, Split.TRAIN), (test_path, Split.TEST)):
            name = f"{OFFICIAL_FOLDS_DIRECTORY}/{path.name}"
            labels.use_table(table_file := inventory.resolve_rows(name, read_table(path, inventory.options.columns)))
            splits |= {name: split for name, _ in table_file.iterate_rows()}


def _read(inventory: Inventory, labels: DatasetLabels) -> None:
    if inventory.task == "detection":
        raise SedError(
            f"{inventory.data}: has a table that labels whole clips; use a classifier's recipe, such as "
            "`--recipe resnet`. To read its labels as a detector's tags, pass --layout tag-tables"
        )
    tables = _select_tables(inventory)
    if sum(bool(item.table) for item in tables) > 1:
        names = format_name_list([item.name for item in tables])
        raise SedError(f"{inventory.root}: has several tables of clips, {names}; give one as DATA")
    for table_file in tables:
        labels.use_table(table_file)
        has_folds = any(row.fold for _, row in table_file.iterate_rows())
        tag_lists = {row.tags for _, row in table_file.iterate_rows()}
        list_counts = Counter(tag for tags in tag_lists for tag in tags)
        for name, row in table_file.iterate_rows():
            try:
                file_labels = _parse_row(row, has_folds, list_counts)
                if labels.files.setdefault(name, file_labels) != file_labels:
                    raise SedError(f"{row.location}: {name} is already listed, with another label, fold or recording")
            except SedError as error:
                labels.problems.append(str(error))
    if inventory.options.require_splits:
        _read_official_splits(inventory, labels)
    has_given_folds = labels.official_splits or any(item.fold is not None for item in labels.files.values())
    if has_background_directory(inventory) and not has_given_folds and inventory.options.split_version > 1:
        read_backgrounds(inventory, labels)


LAYOUT = Layout(_recognizes, _read, is_exclusive=True)
