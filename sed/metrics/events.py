"""Matching estimated events with reference events by their overlap."""

import numpy as np

MIN_OVERLAP = 0.3  # intersection over union


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every index pair (i, j) with starts[i] <= j < stops[i], in lexicographic order, as two arrays."""
    sizes = np.maximum(0, stops - starts)
    range_index = np.repeat(np.arange(len(sizes)), sizes)
    return range_index, np.arange(len(range_index)) + (starts + sizes - np.cumsum(sizes))[range_index]


def match_by_overlap(reference: np.ndarray, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match events whose intersection over union is at least `MIN_OVERLAP`. No event is in two pairs.

    Args:
        reference: Onsets and offsets of one class, of shape (events, 2), sorted and disjoint.
        estimate: Likewise.

    Returns:
        The reference indices and the estimate indices of the pairs.
    """
    estimate_index, reference_index = expand_ranges(
        np.searchsorted(reference[:, 1], estimate[:, 0], "right"), np.searchsorted(reference[:, 0], estimate[:, 1])
    )
    onsets, offsets = np.stack([reference[reference_index], estimate[estimate_index]]).transpose(2, 0, 1)
    intersection, union = offsets.min(axis=0) - onsets.max(axis=0), offsets.max(axis=0) - onsets.min(axis=0)
    is_match = intersection >= MIN_OVERLAP * union
    reference_index, estimate_index = reference_index[is_match], estimate_index[is_match]
    # The pairs are sorted by time, so those with a common event are adjacent.
    is_first = (np.diff(reference_index, prepend=-1) > 0) & (np.diff(estimate_index, prepend=-1) > 0)
    return reference_index[is_first], estimate_index[is_first]


def compute_f1(matched: int, references: int, estimates: int) -> float:
    """Return the F1 score from the numbers of matched pairs, reference events and estimates; 0 without events."""
    return 2 * matched / max(1, references + estimates)
