"""From DATA, a directory or a table, to a manifest with folds."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sed.annotations.reading import check_column_options
from sed.annotations.table import TableKind
from sed.datasets import migration
from sed.datasets.classification_splits import assign_classification_splits, check_classification_coverage
from sed.datasets.detection_splits import assign_detection_folds, check_detection_coverage
from sed.datasets.fold_lists import read_fold_lists
from sed.datasets.groups import assign_groups
from sed.datasets.inventory import Inventory, TableFile, take_inventory
from sed.datasets.labels import DatasetLabels
from sed.datasets.layouts import LAYOUTS, select_layouts
from sed.datasets.manifest import SYNTHETIC_MARKER, Dataset, Split, TaskName
from sed.datasets.notes import describe_conflicting_copies, describe_recordings, describe_tables
from sed.datasets.options import DatasetOptions
from sed.datasets.recordings import build_recordings
from sed.datasets.sources import read_sources
from sed.errors import SedError, combine_problems, format_name_list

__all__ = ["DatasetOptions", "load_dataset", "survey_dataset"]

MAX_CLASSES = 1000
_DEFAULT_OPTIONS = DatasetOptions()


def _explain_missing_labels(inventory: Inventory) -> str:
    if inventory.task == "classification" and any(item.kind is TableKind.EVENTS for item in inventory.tables):
        return f"{inventory.data}: its tables hold events; use a detector's recipe, such as `--recipe default`"
    message = (
        f"{inventory.data}: found no audio in class directories, as in {inventory.root / 'CLASS' / 'NAME.wav'}, and "
        f"none that a table labels. The choices of --layout are {', '.join(LAYOUTS)}."
    )
    return " ".join([message, *inventory.skipped])


def _read_labels(inventory: Inventory) -> DatasetLabels:
    labels = DatasetLabels()
    try:
        for layout in select_layouts(inventory):
            layout.read(inventory, labels)
        if not labels.problems:
            check_column_options((item.table for item in inventory.tables if item.table), inventory.options.columns)
    except SedError as error:
        labels.problems.append(str(error))
    if not labels.files and not labels.problems:
        labels.problems.append(_explain_missing_labels(inventory))
    labels.notes[:0] = [*describe_tables(labels.tables), *inventory.skipped]
    used = {file_labels.excerpt_of or name for name, file_labels in labels.files.items()}
    if used and (names := [name for name in inventory.audio_names if name not in used]):
        labels.notes.append(f"Left out, being in no class directory and no table: {format_name_list(names)}.")
    return labels


def _read_given_folds(inventory: Inventory, labels: DatasetLabels) -> dict[str, int] | None:
    """Return the folds of a table or of the fold lists, and remove from `labels` the files that no list names."""
    if folds := {name: item.fold for name, item in labels.files.items() if item.fold is not None}:
        listed: dict[str, int] | None = folds
    elif labels.official_splits or (inventory.task == "classification" and labels.tables):
        return None
    else:
        listed = read_fold_lists(inventory, labels)
    if listed is not None and (unlisted := sorted(labels.files.keys() - listed.keys())):
        labels.notes.append(f"Left out, being in no fold list: {format_name_list(unlisted)}.")
        for name in unlisted:
            del labels.files[name]
    return listed


def _is_clip_sidecar(table_file: TableFile, labels: DatasetLabels) -> bool:
    file_labels = labels.files.get(table_file.recording or "")
    return table_file.is_sidecar and bool(file_labels and file_labels.label)


def _assign_groups(dataset: Dataset, sources: dict[str, str], task: TaskName, split_version: int) -> None:
    if split_version > 1:
        dataset.recordings = assign_groups(dataset.recordings, sources)
        return
    if task == "detection":
        dataset.recordings.sort(key=lambda recording: recording.name.split("/"))
    dataset.recordings = assign_groups(dataset.recordings, sources, partial(migration.get_copy_digests, task=task))


def _assign_classes(dataset: Dataset, task: TaskName) -> None:
    if task == "detection":
        dataset.classes = sorted(set().union(*(recording.classes for recording in dataset.recordings)))
    else:
        dataset.classes = sorted({str(recording.label) for recording in dataset.recordings})
    labels = sorted(set(dataset.classes).union(*(recording.tags or () for recording in dataset.recordings)))
    if len(labels) > MAX_CLASSES:
        dataset.problems.append(f"{dataset.root}: has {len(labels)} classes; the limit is {MAX_CLASSES}")
    spellings = Counter(label.casefold() for label in labels)
    if variants := [label for label in labels if spellings[label.casefold()] > 1]:
        dataset.problems.append(
            f"{dataset.root}: the classes {format_name_list(variants)} differ only in case; spell each one way"
        )


def _check_coverage(dataset: Dataset, task: TaskName) -> None:
    if task == "classification":
        check_classification_coverage(dataset)
    elif dataset.classes:
        check_detection_coverage(dataset)
    else:
        dataset.problems.append(f"{dataset.root}: holds no event of any class")


def survey_dataset(data: Path, *, task: TaskName, options: DatasetOptions = _DEFAULT_OPTIONS) -> Dataset:
    """Read DATA, decode every new or changed audio file, and collect all problems instead of raising the first.

    Args:
        data: A directory, or one table.
        task: Decides which labels are read, and whether the result has a detector's folds or a classifier's splits.

    Raises:
        SedError: If `data` does not exist, is a file that is no table, or has too many audio files.
    """
    inventory = take_inventory(data, task, options)
    labels = _read_labels(inventory)
    given_folds = _read_given_folds(inventory, labels) if options.require_splits and labels.files else None
    sources = read_sources(inventory, labels)
    dataset = Dataset(
        inventory.root,
        build_recordings(inventory, labels),
        is_synthetic=(inventory.root / SYNTHETIC_MARKER).exists(),
        tables=[item.name for item in labels.tables if not _is_clip_sidecar(item, labels)],
        notes=labels.notes,
        problems=labels.problems,
    )
    if not dataset.recordings:
        dataset.problems = dataset.problems or [f"{data}: has no usable audio file. {' '.join(dataset.notes)}"]
        return dataset
    _assign_groups(dataset, sources, task, options.split_version)
    if task == "detection":
        dataset.notes += describe_recordings(dataset.recordings)
    dataset.notes += describe_conflicting_copies(dataset)
    _assign_classes(dataset, task)
    if not options.require_splits:
        dataset.recordings, dataset.test_folds = [replace(item, fold=1) for item in dataset.recordings], [1]
        dataset.splits = {1: np.full(len(dataset.recordings), Split.TEST)}
        return dataset
    if task == "detection":
        assign_detection_folds(dataset, given_folds, options.split_version)
    else:
        assign_classification_splits(dataset, given_folds, labels.official_splits, options.split_version)
    if not dataset.problems:
        _check_coverage(dataset, task)
    return dataset


def load_dataset(data: Path, *, task: TaskName, options: DatasetOptions = _DEFAULT_OPTIONS) -> Dataset:
    """Return the result of `survey_dataset`, or raise its problems as one `SedError`."""
    dataset = survey_dataset(data, task=task, options=options)
    if dataset.problems:
        raise combine_problems(dataset.problems)
    return dataset
