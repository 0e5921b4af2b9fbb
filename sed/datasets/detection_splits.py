"""The training and test folds of a detector's data set."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sed.datasets import migration
from sed.datasets.folds import DETECTION_SCHEME, assign_folds, hash_group
from sed.datasets.manifest import BACKGROUND_LABEL, Dataset, Recording
from sed.errors import format_name_list

VALIDATION_FOLDS = (3, 4, 2)
_MIN_FOLDS = 3


def _derive_folds(recordings: Sequence[Recording]) -> dict[str, int]:
    """Return the fold of each group. Events, tags and negatives are separate strata."""
    strata: dict[str, set[str]] = {recording.group: set() for recording in recordings}
    for recording in recordings:
        strata[recording.group].update(f"event {event.label}" for event in recording.events)
        strata[recording.group].update(f"tag {tag}" for tag in recording.tags or ())
        if recording.labelled_spans and not recording.events:
            strata[recording.group].add("negative")
    folds = assign_folds(strata, DETECTION_SCHEME)
    # Mixtures draw on one fold, so a training fold without positives would be unused.
    positives = [item for item in recordings if item.events] or [item for item in recordings if item.tags]
    usable = sorted({folds[recording.group] for recording in positives} - set(DETECTION_SCHEME.held_out))
    for group, fold in folds.items():
        if usable and fold not in usable and fold not in DETECTION_SCHEME.held_out:
            folds[group] = max(usable, key=lambda candidate: hash_group(group, "merge", candidate))
    return folds


def _remove_leaking_recordings(dataset: Dataset, split_version: int) -> None:
    """Keep each group only in the given fold of its first recording. Version 1 removes only exact copies."""
    originals: dict[str, Recording] = {}
    kept = []
    for recording in dataset.recordings:
        key = recording.group if split_version > 1 else " ".join(migration.get_copy_digests(recording, "detection"))
        original = originals.setdefault(key or recording.name, recording)
        if original.fold == recording.fold:
            kept.append(recording)
        else:
            dataset.notes.append(
                f"Left out {recording.name} of fold {recording.fold}: it is a copy or another piece of "
                f"{original.name}, which is in fold {original.fold}."
            )
    dataset.recordings = kept


def assign_detection_folds(dataset: Dataset, given_folds: Mapping[str, int] | None, split_version: int) -> None:
    """Set `train_folds`, `test_folds` and each recording's `fold`. `given_folds` has a fold for each file name."""
    recordings = dataset.recordings
    if given_folds is None:
        by_group = _derive_folds(recordings) if split_version > 1 else migration.derive_folds(recordings, "detection")
        dataset.recordings = [replace(recording, fold=by_group[recording.group]) for recording in recordings]
        fold_count = len(set(by_group.values()))
        dataset.notes.append(f"No fold lists: derived {fold_count} folds from {len(by_group)} source recordings.")
    else:
        dataset.recordings = [replace(recording, fold=given_folds[recording.name]) for recording in recordings]
    folds = sorted({recording.fold for recording in dataset.recordings})
    if given_folds is None and split_version > 1:
        dataset.test_folds = [fold for fold in folds if fold in DETECTION_SCHEME.held_out]
    else:
        dataset.test_folds = migration.select_test_folds(folds)
    dataset.train_folds = [fold for fold in folds if fold not in dataset.test_folds]
    _remove_leaking_recordings(dataset, split_version)


def check_detection_coverage(dataset: Dataset) -> None:
    """Add a problem if the folds cannot train, validate and test, and a note for each undefined metric."""
    class_folds = defaultdict(set)
    for recording in dataset.recordings:
        for label in recording.classes:
            class_folds[label].add(recording.fold)
    event_folds = set().union(*class_folds.values())
    train_folds, test_folds = set(dataset.train_folds), set(dataset.test_folds)
    if len(event_folds) < _MIN_FOLDS or len(train_folds) < 2 or not event_folds & test_folds:
        dataset.problems.append(
            f"{dataset.root}: {len(event_folds)} of its folds hold events. Training, validation and test each need a "
            f"fold with events, so at least {_MIN_FOLDS} different recordings of a class"
        )
        return
    if empty_folds := sorted(train_folds - event_folds):
        dataset.problems.append(f"{dataset.root}: training fold {', '.join(map(str, empty_folds))} holds no event")
    if dataset.has_few_negatives:
        directory = dataset.root / BACKGROUND_LABEL
        dataset.notes.append(f"For fewer false alarms, put the sounds that are to be ignored in {directory}.")
    for label in dataset.classes:
        missing = [f"fold {fold}" for fold in sorted(train_folds & set(VALIDATION_FOLDS) - class_folds[label])]
        if not class_folds[label] & test_folds:
            missing.append("the test folds")
        if not class_folds[label] & train_folds:
            dataset.problems.append(f"{dataset.root}: {label} has no event in the training folds")
        elif missing:
            dataset.notes.append(f"{label} has no event in {format_name_list(missing, 4)}; its BAC is undefined there.")
