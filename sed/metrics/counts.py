"""Segment-based and event-based counts as sed_eval defines them. Time and memory grow with the number of events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from sed.annotations.events import Event
from sed.metrics.events import expand_ranges

SEGMENT = 1.0  # default segment length in seconds
COLLAR = 0.2  # default onset tolerance in seconds
OFFSET_FRACTION = 0.2  # offset tolerance as a fraction of the reference event's duration


class EventColumns(NamedTuple):
    """Events as arrays of shape (events,): file indices, class indices, and times in seconds."""

    file: np.ndarray
    label: np.ndarray
    onset: np.ndarray
    offset: np.ndarray

    @classmethod
    def from_events(cls, files: Sequence[Sequence[Event]], classes: Sequence[str]) -> EventColumns:
        """Convert one list of events for each file. Every label must be in `classes`."""
        indices = {label: index for index, label in enumerate(classes)}
        rows = [(file, indices[e.label], e.onset, e.offset) for file, events in enumerate(files) for e in events]
        file, label, onset, offset = np.array(rows, float).reshape(-1, 4).T
        return cls(file.astype(int), label.astype(int), onset, offset)

    def select(self, selection: np.ndarray) -> EventColumns:
        """Return the events at a boolean mask or an array of indices."""
        return EventColumns(*(column[selection] for column in self))


NO_EVENTS = EventColumns.from_events([], [])


@dataclass(frozen=True)
class Counts:
    """Counts of segments or of events.

    Attributes:
        hits: True positives, as a sparse array (files, classes).
        references: True positives plus false negatives, likewise.
        estimates: True positives plus false positives, likewise.
        substitutions: Pairs of a false negative and a false positive of another class, as an array (files,).
    """

    hits: csr_array
    references: csr_array
    estimates: csr_array
    substitutions: np.ndarray

    def compute_class_metrics(self, weights: np.ndarray | float = 1.0) -> dict[str, np.ndarray]:
        """Return `f1`, `precision`, `recall` and `error_rate` as arrays (classes,).

        Precision is NaN for a class without estimates, and the others for a class without references.

        Args:
            weights: How often each file counts.
        """
        return _compute_metrics(*self._sum_over_files(weights))

    def compute_overall_metrics(self, weights: np.ndarray | float = 1.0) -> dict[str, float]:
        """Return the micro-averages of `by_class`, and `macro_f1`, the mean over the classes with references."""
        totals = self._sum_over_files(weights)
        hits, references, estimates = totals.sum(axis=1)
        metrics = _compute_metrics(hits, references, estimates, np.sum(self.substitutions * weights))
        macro_f1 = np.nanmean(_compute_metrics(*totals)["f1"]) if references else np.nan
        return {name: float(value) for name, value in metrics.items()} | {"macro_f1": float(macro_f1)}

    def _sum_over_files(self, weights: np.ndarray | float) -> np.ndarray:
        """Return hits, references and estimates as an array (3, classes)."""
        file_weights = np.broadcast_to(weights, self.substitutions.shape)
        return np.array(
            [
                np.bincount(counts.indices, counts.data * file_weights.repeat(np.diff(counts.indptr)), counts.shape[1])
                for counts in (self.hits, self.references, self.estimates)
            ]
        )


def _compute_metrics(
    hits: np.ndarray, references: np.ndarray, estimates: np.ndarray, substitutions: float = 0
) -> dict[str, np.ndarray]:
    references = np.where(references > 0, references, np.nan)
    return {
        "f1": 2 * hits / (references + estimates),
        "precision": hits / np.where(estimates > 0, estimates, np.nan),
        "recall": hits / references,
        "error_rate": (references + estimates - 2 * hits - substitutions) / references,
    }


def _count_by_file_and_class(events: EventColumns, shape: tuple[int, int], *, sum_lengths: bool = False) -> csr_array:
    values = events.offset - events.onset if sum_lengths else np.ones(len(events.file))
    return csr_array((values.astype(np.int64), (events.file, events.label)), shape)


def _split_at_boundaries(*layers: EventColumns) -> tuple[EventColumns, np.ndarray]:
    """Split the time axis of each file and class at every onset and offset, which must be whole numbers.

    Returns:
        The intervals between consecutive boundaries, and an array (layers, intervals) of the number of events that
        cover each. An interval that no event covers has meaningless times.
    """
    file, label, onset, offset = map(np.concatenate, zip(*layers, strict=True))
    layer_index = np.repeat(np.arange(len(layers)), [len(layer.file) for layer in layers])
    class_count, time_count = label.max(initial=0) + 1, offset.max(initial=0) + 1
    group, time = np.tile(file * class_count + label, 2), np.concatenate([onset, offset])
    # One real key sorts faster than a pair, and is exact for integers below 2**53.
    is_exact = (group.max(initial=0) + 1) * time_count < 2**53
    order = np.argsort(group * time_count + time if is_exact else _pair_keys(group, time))
    group, time = group[order], time[order]
    changes = np.zeros((len(layers), len(order)), int)
    changes[np.tile(layer_index, 2)[order], np.arange(len(order))] = np.where(order < len(file), 1, -1)
    starts = np.flatnonzero(time[1:] > time[:-1])
    file, label = np.divmod(group[starts], class_count)
    return EventColumns(file, label, time[starts], time[starts + 1]), changes.cumsum(axis=1)[:, starts]


def _pair_keys(group: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return keys that sort by group and then by time, without rounding. NumPy orders complex numbers that way."""
    return group + 1j * time


def _find_touching(events: EventColumns, others: EventColumns, class_count: int) -> np.ndarray:
    """Return a mask of the `events` that overlap or touch one of `others` in the same file and class."""
    if not len(others.file):
        return np.zeros(len(events.file), bool)
    group, other_group = (columns.file * class_count + columns.label for columns in (events, others))
    onsets, offsets = (np.sort(_pair_keys(other_group, times)) for times in (others.onset, others.offset))
    started_count = np.searchsorted(onsets, _pair_keys(group, events.offset), "right")
    return started_count > np.searchsorted(offsets, _pair_keys(group, events.onset))


def count_segments(
    reference: EventColumns,
    estimate: EventColumns,
    shape: tuple[int, int],
    *,
    segment: float = SEGMENT,
    unknown: EventColumns = NO_EVENTS,
) -> Counts:
    """Count segments. A class is active in each segment that one of its events overlaps.

    Args:
        shape: The numbers of files and classes.
        segment: The segment length in seconds.
        unknown: Spans whose segments are not counted as false positives of the span's class.
    """
    layers = [
        events._replace(onset=np.floor(events.onset / segment), offset=np.ceil(events.offset / segment))
        for events in (reference, estimate, unknown)
    ]
    intervals, depths = _split_at_boundaries(*layers)
    in_reference, in_estimate, is_unknown = depths > 0
    in_estimate = in_estimate & (in_reference | ~is_unknown)
    hits, references, estimates = (
        _count_by_file_and_class(intervals.select(mask), shape, sum_lengths=True)
        for mask in (in_reference & in_estimate, in_reference, in_estimate)
    )
    pooled = intervals._replace(label=np.zeros_like(intervals.label))
    errors, error_counts = _split_at_boundaries(
        pooled.select(in_reference & ~in_estimate), pooled.select(in_estimate & ~in_reference)
    )
    substitutions = np.bincount(errors.file, error_counts.min(axis=0) * (errors.offset - errors.onset), shape[0])
    return Counts(hits, references, estimates, substitutions.astype(int))


def _find_close_pairs(reference: EventColumns, estimate: EventColumns, collar: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the reference and estimate indices of the pairs, of any classes, whose times are within tolerance."""
    keys = _pair_keys(estimate.file, estimate.onset)
    order, margin = np.argsort(keys), collar + 1e-3
    bounds = [_pair_keys(reference.file, reference.onset + shift) for shift in (-margin, margin)]
    reference_index, ranks = expand_ranges(*np.searchsorted(keys[order], bounds))
    estimate_index = order[ranks]
    references, estimates = reference.select(reference_index), estimate.select(estimate_index)
    offset_tolerance = np.maximum(collar, OFFSET_FRACTION * (references.offset - references.onset))
    is_close = np.abs(references.onset - estimates.onset) <= collar
    is_close &= np.abs(references.offset - estimates.offset) <= offset_tolerance
    return reference_index[is_close], estimate_index[is_close]


def count_events(
    reference: EventColumns,
    estimate: EventColumns,
    shape: tuple[int, int],
    *,
    collar: float = COLLAR,
    unknown: EventColumns = NO_EVENTS,
) -> Counts:
    """Count events by maximum bipartite matching. Overlapping events of a class count separately.

    Args:
        shape: The numbers of files and classes.
        collar: The onset tolerance in seconds. The offset tolerance is the larger of `collar` and `OFFSET_FRACTION`
            of the reference event's duration.
        unknown: Spans of unknown activity. An unmatched estimate that touches one of its class is not counted.
    """
    reference_index, estimate_index = _find_close_pairs(reference, estimate, collar)
    same_class = reference.label[reference_index] == estimate.label[estimate_index]
    edges = reference_index[same_class], estimate_index[same_class]
    graph = csr_array((np.ones(same_class.sum()), edges), (len(reference.file), len(estimate.file)))
    matching = maximum_bipartite_matching(graph, "column")
    is_hit = matching >= 0
    is_matched = np.bincount(matching[is_hit], minlength=len(estimate.file)) > 0
    is_ignored = ~is_matched & _find_touching(estimate, unknown, shape[1])

    reference_used, estimate_used = is_hit.copy(), is_matched | is_ignored
    substitutions = np.zeros(shape[0], int)
    is_open = ~reference_used[reference_index] & ~estimate_used[estimate_index]
    for missed, inserted in sorted(zip(reference_index[is_open], estimate_index[is_open], strict=True)):
        if not reference_used[missed] and not estimate_used[inserted]:
            reference_used[missed] = estimate_used[inserted] = True
            substitutions[reference.file[missed]] += 1
    hits, references, estimates = (
        _count_by_file_and_class(events, shape)
        for events in (reference.select(is_hit), reference, estimate.select(~is_ignored))
    )
    return Counts(hits, references, estimates, substitutions)


def count_false_alarms(
    reference: EventColumns, estimate: EventColumns, shape: tuple[int, int], *, unknown: EventColumns = NO_EVENTS
) -> csr_array:
    """Count the estimates that touch no reference event or `unknown` span of their class, as (files, classes)."""
    is_touching = _find_touching(estimate, reference, shape[1]) | _find_touching(estimate, unknown, shape[1])
    return _count_by_file_and_class(estimate.select(~is_touching), shape)
