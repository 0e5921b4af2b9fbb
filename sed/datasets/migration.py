"""Split version 1: the groups, folds and validation splits that the fingerprints of older studies describe."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_low

from sed.annotations.events import clip_events
from sed.datasets.manifest import DIGEST_SAMPLE_RATE, Recording, TaskName
from sed.files import compute_digest

_MIN_FOLDS, _MAX_FOLDS, _CLASSIFICATION_FOLDS = 3, 8, 5


def select_test_folds(folds: Sequence[int]) -> list[int]:
    """Return the last of consecutive or listed `folds`, or the last two of eight or more."""
    return sorted(folds)[-2 if len(folds) >= _MAX_FOLDS else -1 :]


def get_copy_digests(recording: Recording, task: TaskName) -> list[str]:
    """Return the digests by which version 1 finds copies."""
    if task == "classification":
        return [recording.file_digest]
    return [segment.digest for segment in recording.segments if not segment.is_silent]


def _list_segment_labels(recording: Recording, task: TaskName) -> list[set[str | None]]:
    if task == "classification":
        return [{recording.label}]
    result: list[set[str | None]] = []
    for segment in recording.segments:
        events = (event.shift_times(-segment.start / DIGEST_SAMPLE_RATE) for event in recording.events)
        result.append(
            {event.label for event in clip_events(events, segment.sample_count / DIGEST_SAMPLE_RATE)} or {None}
        )
    return result


def _group_recordings(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.group].append(recording)
    return groups


def derive_folds(recordings: Sequence[Recording], task: TaskName, max_fold_count: int | None = None) -> dict[str, int]:
    """Return the fold of each group: largest first, each goes to the fold with the fewest segments of its classes."""
    groups = _group_recordings(recordings)
    segments = {
        group: [labels for recording in members for labels in _list_segment_labels(recording, task)]
        for group, members in groups.items()
    }
    sizes = Counter(label for labels in segments.values() for label in set().union(*labels) - {None})
    max_fold_count = max_fold_count or (_MAX_FOLDS if task == "detection" else _CLASSIFICATION_FOLDS)
    folds = range(1, min(max_fold_count, max(_MIN_FOLDS, median_low(sizes.values() or [0]))) + 1)
    test_folds = select_test_folds(folds)
    label_counts: Counter[tuple[str | None, int]] = Counter()
    totals: Counter[int] = Counter()
    result = {}
    for group in sorted(groups, key=lambda group: (-len(segments[group]), compute_digest(groups[group][0].name))):
        labels = [label for segment_labels in segments[group] for label in segment_labels]
        costs = [
            (sum(label_counts[label, fold] for label in labels), fold in test_folds, totals[fold], fold)
            for fold in folds
        ]
        result[group] = fold = min(costs)[-1]
        label_counts.update((label, fold) for label in labels)
        totals[fold] += len(segments[group])
    return result


def select_validation_groups(training: Sequence[Recording], group_order: Sequence[str]) -> set[str]:
    """Return about an eighth of each class's groups in `training`, but never its last.

    Args:
        group_order: The groups of the whole data set, in the order of their first recordings.
    """
    parts, groups = derive_folds(training, "classification", _MAX_FOLDS), _group_recordings(training)
    remaining = Counter(recording.label for recording in training)
    selected: set[str] = set()
    for part in sorted(set(parts.values()), reverse=True):
        for group in group_order:
            counts = Counter(recording.label for recording in groups.get(group, ()))
            if parts.get(group) == part and all(count < remaining[label] for label, count in counts.items()):
                remaining -= counts
                selected.add(group)
        if selected:
            break
    return selected
