"""The cross-validation splits of a classifier's data set."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from sed.datasets import migration
from sed.datasets.folds import CLASSIFICATION_SCHEME, VALIDATION_SCHEME, assign_folds
from sed.datasets.manifest import Dataset, Recording, Split

MAX_FOLDS = 100


def _get_strata(recordings: Sequence[Recording]) -> dict[str, set[str]]:
    strata = defaultdict(set)
    for recording in recordings:
        strata[recording.group].add(str(recording.label))
    return strata


def _assign_folds(dataset: Dataset, given_folds: Mapping[str, int] | None, split_version: int) -> None:
    recordings = dataset.recordings
    if given_folds is None:
        if split_version > 1:
            by_group = assign_folds(_get_strata(recordings), CLASSIFICATION_SCHEME)
        else:
            by_group = migration.derive_folds(recordings, "classification")
        given_folds = {recording.name: by_group[recording.group] for recording in recordings}
        fold_count = len(set(by_group.values()))
        dataset.notes.append(f"No folds given: derived {fold_count} folds from {len(by_group)} source recordings.")
    dataset.recordings = [replace(recording, fold=given_folds.get(recording.name, 0)) for recording in recordings]


def _select_validation_groups(dataset: Dataset, is_training: np.ndarray, split_version: int) -> set[str]:
    training = list(compress(dataset.recordings, is_training))
    if split_version == 1:
        group_order = list(dict.fromkeys(recording.group for recording in dataset.recordings))
        return migration.select_validation_groups(training, group_order)
    splits = assign_folds(_get_strata(training), VALIDATION_SCHEME)
    return {group for group, split in splits.items() if split == Split.VALIDATION}


def assign_classification_splits(
    dataset: Dataset,
    given_folds: Mapping[str, int] | None,
    official_splits: Mapping[int, Mapping[str, Split]],
    split_version: int,
) -> None:
    """Set `splits` and each recording's `fold`. A clip is unused in a fold that tests another clip of its group.

    Args:
        given_folds: The fold of each file name, or None to derive the folds.
        official_splits: For each fold, `TRAIN` or `TEST` by file name. If any, they replace `given_folds`.
    """
    if official_splits:
        given_folds = {
            name: fold for fold, splits in official_splits.items() for name in splits if splits[name] == Split.TEST
        }
    _assign_folds(dataset, given_folds, split_version)
    recordings = dataset.recordings
    folds = np.array([recording.fold for recording in recordings])
    fold_numbers = sorted(official_splits or set(folds.tolist()))
    if len(fold_numbers) > MAX_FOLDS:
        dataset.problems.append(f"{dataset.root}: has {len(fold_numbers)} folds; the limit is {MAX_FOLDS}")
        return
    groups = np.unique([recording.group for recording in recordings], return_inverse=True)[1]
    leaking_groups: set[int] = set()
    for fold in fold_numbers:
        if official_splits:
            splits = np.array([official_splits[fold].get(recording.name, Split.UNUSED) for recording in recordings])
        else:
            splits = np.where(folds == fold, Split.TEST, Split.TRAIN)
        is_leaking = (splits == Split.TRAIN) & np.isin(groups, groups[splits == Split.TEST])
        splits[is_leaking] = Split.UNUSED
        leaking_groups.update(groups[is_leaking])
        validation_groups = _select_validation_groups(dataset, splits == Split.TRAIN, split_version)
        splits[(splits == Split.TRAIN) & [item.group in validation_groups for item in recordings]] = Split.VALIDATION
        dataset.splits[fold] = splits
    if leaking_groups:
        dataset.notes.append(
            f"{len(leaking_groups)} recordings have clips in two folds; where one is held out, the others are not used."
        )


def check_classification_coverage(dataset: Dataset) -> None:
    """Add a problem for each class that some fold cannot train on, or for an empty validation or test split."""
    labels = np.array([recording.label for recording in dataset.recordings])
    missing: dict[str, int] = {}
    for fold, splits in dataset.splits.items():
        missing = dict.fromkeys(set(dataset.classes) - set(labels[splits == Split.TRAIN]), fold) | missing
    if len(dataset.classes) < 2:
        dataset.problems.append(f"{dataset.root}: has only the class {dataset.classes[0]}; a classifier needs two")
    elif missing:
        dataset.problems += [
            f"{dataset.root}: with fold {fold} held out, no clip of {label} is left to train on (it has "
            f"{np.sum(labels == label)}); a class needs different recordings in at least two folds"
            for label, fold in sorted(missing.items())
        ]
    else:
        dataset.problems += [
            f"{dataset.root}: fold {fold} has an empty {split.name.lower()} split; a class needs 3 different recordings"
            for fold, splits in dataset.splits.items()
            for split in (Split.VALIDATION, Split.TEST)
            if split not in splits
        ][:1]
