"""The intersection-based counts of one class at every threshold.

As the threshold falls, detections appear, grow and merge. Each detection that exists at any threshold is one node of
the scores' Cartesian tree. It is classified once, and counts from the threshold at which it appears to that at which
it is merged. Times are integer ticks on one time axis for all files, so that sums are exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from sed.metrics.events import expand_ranges


class Scenario(NamedTuple):
    """The parameters of a PSDS scenario.

    Attributes:
        detection: The fraction of a detection that reference events must cover (DTC).
        event: The fraction of a reference event that such detections must cover (GTC).
        cross: The fraction of a false detection that another class must cover for a cross-trigger (CTTC).
        cross_weight: The weight of cross-triggers in the effective false positive rate.
    """

    detection: float
    event: float
    cross: float
    cross_weight: float


SCENARIOS = {"psds1": Scenario(0.7, 0.7, 1, 0), "psds2": Scenario(0.1, 0.1, 0.3, 0.5)}

# From the first and stop frames of detections, and the ticks of each that another class must cover, returns each
# detection's contribution to the mean cross-trigger rate per hour.
type CrossTriggerRates = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class CountChanges(NamedTuple):
    """How the counts change as the threshold falls to each of the ascending `thresholds`.

    `changes` has the shape (3 * scenarios, thresholds): hits, false positives and cross-trigger rate of each scenario.
    """

    thresholds: np.ndarray
    changes: np.ndarray


def merge_count_changes(parts: list[CountChanges]) -> CountChanges:
    """Return the sum of `parts`, with one column for each distinct threshold."""
    parts = [part for part in parts if len(part.thresholds)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    thresholds, indices = np.unique(np.concatenate([part.thresholds for part in parts]), return_inverse=True)
    rows = np.hstack([part.changes for part in parts])
    return CountChanges(thresholds, np.array([np.bincount(indices, row, len(thresholds)) for row in rows]))


def compute_coverage(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return the total length of the sorted, disjoint `spans` (spans, 2) that lies before each of `times`."""
    if not len(spans):
        return np.zeros(len(times))
    lengths = spans[:, 1] - spans[:, 0]
    totals = np.cumsum(lengths)
    return np.round(np.interp(times, spans.ravel(), np.column_stack([totals - lengths, totals]).ravel()))


@njit(cache=True, nogil=True)
def _find_detections(ranks: np.ndarray) -> np.ndarray:
    """Return an array (4, detections): first frame, stop frame, lowest rank inside, and highest adjacent rank.

    The last of `ranks` must be 0.
    """
    detections = np.empty((len(ranks), 4), np.int64)
    stack_starts, stack_ranks = np.zeros(len(ranks) + 1, np.int64), np.zeros(len(ranks) + 1, np.int64)
    count = top = 0
    for frame, rank in enumerate(ranks):
        start = frame
        while stack_ranks[top] > rank:
            start = stack_starts[top]
            detections[count] = start, frame, stack_ranks[top], max(stack_ranks[top - 1], rank)
            count, top = count + 1, top - 1
        if rank > stack_ranks[top]:
            top += 1
            stack_starts[top], stack_ranks[top] = start, rank
    return detections[:count].T.copy()


def _count_hit_changes(
    detections: np.ndarray, edges: np.ndarray, events: np.ndarray, min_fraction: float, rank_count: int
) -> np.ndarray:
    """Return, for each rank, the change in the number of `events` of which `detections` cover `min_fraction`."""
    onsets, offsets = edges[detections[:2]]
    detection_index, event_index = expand_ranges(
        np.searchsorted(events[:, 1], onsets, "right"), np.searchsorted(events[:, 0], offsets)
    )
    overlap = np.minimum(offsets[detection_index], events[event_index, 1])
    overlap -= np.maximum(onsets[detection_index], events[event_index, 0])
    # The keys sort by event, and then from the highest threshold down.
    keys = np.concatenate([(event_index + 1) * rank_count - 1 - ranks[detection_index] for ranks in detections[2:]])
    keys, key_index = np.unique(keys, return_inverse=True)
    covered = np.cumsum(np.bincount(key_index, np.concatenate([overlap, -overlap])))
    is_hit = covered >= np.maximum(1, np.round(min_fraction * np.diff(events)[keys // rank_count, 0]))
    return np.bincount(rank_count - 1 - keys % rank_count, np.diff(is_hit.astype(int), prepend=0), rank_count)


def count_class(
    edges: np.ndarray,
    scores: np.ndarray,
    events: np.ndarray,
    unknown: np.ndarray,
    compute_cross_trigger_rates: CrossTriggerRates,
) -> CountChanges:
    """Count the hits, false positives and cross-triggers of one class in every scenario.

    Args:
        edges: The start of each frame in ticks, of shape (frames,).
        scores: The score of each frame. The last must be -inf, which is never detected.
        events: The class's reference events in ticks, of shape (events, 2), sorted and disjoint.
        unknown: Its spans of unknown activity, likewise. A detection that overlaps one is no false positive.
    """
    thresholds, ranks = np.unique(scores, return_inverse=True)
    detections = _find_detections(ranks)
    first, stop, appear_rank, merge_rank = detections
    lengths, coverage = edges[stop] - edges[first], compute_coverage(edges, events)
    covered = coverage[stop] - coverage[first]
    is_known = np.ones(len(first), bool)
    if len(unknown):
        unknown_coverage = compute_coverage(edges, unknown)
        is_known = unknown_coverage[stop] == unknown_coverage[first]

    def sum_by_rank(indices: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        added, removed = (np.bincount(rank[indices], weights, len(thresholds)) for rank in (appear_rank, merge_rank))
        return added - removed

    changes = []
    for scenario in SCENARIOS.values():
        is_relevant = covered >= np.round(scenario.detection * lengths)
        false = np.flatnonzero(~is_relevant & is_known)
        rates = np.zeros(len(false))
        if scenario.cross_weight:
            rates = compute_cross_trigger_rates(first[false], stop[false], np.round(scenario.cross * lengths[false]))
        hits = _count_hit_changes(detections[:, is_relevant], edges, events, scenario.event, len(thresholds))
        changes += [hits, sum_by_rank(false, None), sum_by_rank(false, rates)]
    return CountChanges(thresholds, np.array(changes, float))
