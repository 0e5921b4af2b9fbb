"""Event rules for classes that are validated on real recordings.

A few recordings give a noisy optimum, so each class's score is blended with the score pooled over all classes.
Logits are the network's own here, because that scale is the one that classes share.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit

from sed.inference.decoder import find_spans
from sed.metrics.counts import COLLAR, OFFSET_FRACTION
from sed.metrics.events import match_by_overlap
from sed.tasks.detection.logit_rule import MAX_LAG_SECONDS, LogitRule

_THRESHOLDS = np.arange(-3, 7.1, 0.25)
_HYSTERESES = (0.75, 0, 1.5, 3)
_MIN_GAPS = (0, 0.02, 0.05, 0.1, 0.2, 0.4)
_MIN_LENGTHS = (0, 0.03, 0.08, 0.16, 0.32)
_PRIOR_RECORDING_COUNT = 40  # a class with this many validation recordings weighs as much as the pooled score
_TAG_HYSTERESIS, _TAG_MIN_GAP = 0.75, 0.2


class ClassTrack(NamedTuple):
    """One class on the concatenated validation recordings.

    Attributes:
        logits: (steps,), and -inf between recordings and where the class is unknown.
        reference: (events, 2) onsets and offsets in steps, ordered by onset.
        recording_count: The recordings in which the class occurs.
    """

    logits: np.ndarray
    reference: np.ndarray
    recording_count: int


def tune_recording_rules(tracks: Sequence[ClassTrack], step_rate: float, min_logit: float) -> list[LogitRule]:
    """Return the rules with the best event F1, as `evaluate` counts it. No threshold is below `min_logit`."""
    grid = list(product(_HYSTERESES, _MIN_GAPS, _THRESHOLDS[min_logit <= _THRESHOLDS].tolist(), _MIN_LENGTHS))
    rules = [LogitRule(0, 0, 0, 0)] * len(tracks)
    for _ in range(2):  # the second pass has the lags of the first one's matches
        counts = np.array(
            [_count_grid(track, grid, rule, step_rate) for track, rule in zip(tracks, rules, strict=True)]
        )
        indices, f1_scores = _select_indices(counts, [track.recording_count for track in tracks])
        rules = []
        for index, f1 in zip(indices, f1_scores, strict=True):
            hysteresis, min_gap, threshold, min_length = grid[index]
            rules.append(LogitRule(threshold, threshold - hysteresis, min_gap, min_length, f1=f1))
        rules = _add_lags(tracks, rules, step_rate)
    return rules


def tune_tag_rules(peaks: np.ndarray, is_tagged: np.ndarray, min_logit: float) -> list[LogitRule]:
    """Return the rules with the best F1 on whole recordings, from their highest logits (recordings, classes)."""
    thresholds = _THRESHOLDS[min_logit <= _THRESHOLDS]
    is_detected = peaks.T[:, None] >= thresholds[:, None]
    hits = np.sum(is_detected & is_tagged.T[:, None], axis=2)
    counts = np.stack([hits, is_detected.sum(axis=2) + is_tagged.sum(axis=0)[:, None]], axis=2)
    indices, _ = _select_indices(counts, is_tagged.sum(axis=0).tolist())
    return [LogitRule(level, level - _TAG_HYSTERESIS, _TAG_MIN_GAP, 0) for level in thresholds[indices].tolist()]


def _select_indices(counts: np.ndarray, recording_counts: Sequence[int]) -> tuple[list[int], list[float]]:
    """Return each class's best rule and its F1, given (classes, rules, 2) hits and references plus estimates."""
    f1, pooled = (2 * values[..., 0] / np.maximum(1, values[..., 1]) for values in (counts, counts.sum(axis=0)))
    weights = np.array([count / (count + _PRIOR_RECORDING_COUNT) for count in recording_counts])[:, None]
    blended = weights * f1 + (1 - weights) * pooled
    # Of equal scores, the middle one has the widest margins.
    best = [np.flatnonzero(row >= row.max() - 1e-9) for row in blended]
    indices = [int(run[len(run) // 2]) for run in (_take_first_cell(row, counts.shape[1]) for row in best)]
    return indices, [float(row[index]) for row, index in zip(f1, indices, strict=True)]


def _take_first_cell(indices: np.ndarray, rule_count: int) -> np.ndarray:
    """Return the leading `indices` that differ only in the threshold."""
    if rule_count <= len(_THRESHOLDS):
        return indices
    cell_size = rule_count // (len(_HYSTERESES) * len(_MIN_GAPS))
    same_cell = indices[indices // cell_size == indices[0] // cell_size]
    lengths = same_cell % len(_MIN_LENGTHS)
    return same_cell[lengths == lengths.min()]


def _find_candidates(
    track: ClassTrack, release: float, min_gap: float, step_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    steps = np.flatnonzero(track.logits >= release)
    first, last, peak = find_spans(steps, track.logits[steps], round(min_gap * step_rate))
    return np.stack([first, last + 1], axis=1), peak


def _count_grid(
    track: ClassTrack, grid: Sequence[tuple[float, ...]], previous: LogitRule, step_rate: float
) -> np.ndarray:
    """Return (rules, 2): the hits, and the references plus the estimates."""
    reference, lags = track.reference / step_rate, np.array([previous.onset_lag, previous.offset_lag])
    candidates: dict[tuple[float, float], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
    counts = []
    for hysteresis, min_gap, threshold, min_length in grid:
        if (key := (threshold - hysteresis, min_gap)) not in candidates:
            spans, peaks = _find_candidates(track, *key, step_rate)
            candidates[key] = spans / step_rate - lags, peaks, spans[:, 1] - spans[:, 0]
        hits, estimates = _count_hits(reference, *candidates[key], threshold, round(min_length * step_rate))
        counts.append((hits, estimates + len(reference)))
    return np.array(counts)


@njit(cache=True, nogil=True)
def _count_hits(
    reference: np.ndarray, spans: np.ndarray, peaks: np.ndarray, lengths: np.ndarray, threshold: float, min_steps: int
) -> tuple[int, int]:
    """Match the spans that pass a rule greedily in order of time, and return the hits and the number of spans."""
    is_matched, hit_count, span_count, first = np.zeros(len(reference), np.bool_), 0, 0, 0
    for index in range(len(spans)):
        if peaks[index] < threshold or lengths[index] < min_steps:
            continue
        span_count += 1
        onset, offset = spans[index, 0], spans[index, 1]
        while first < len(reference) and reference[first, 0] < onset - COLLAR:
            first += 1
        for candidate in range(first, len(reference)):
            start, stop = reference[candidate, 0], reference[candidate, 1]
            if start > onset + COLLAR:
                break
            if not is_matched[candidate] and abs(stop - offset) <= max(COLLAR, OFFSET_FRACTION * (stop - start)):
                is_matched[candidate] = True
                hit_count += 1
                break
    return hit_count, span_count


def _measure_errors(track: ClassTrack, rule: LogitRule, step_rate: float) -> np.ndarray:
    """Return (matches, 2): by how many seconds the onsets and offsets of overlapping detections are late."""
    spans, peaks = _find_candidates(track, rule.release, rule.min_gap, step_rate)
    spans = spans[peaks >= rule.threshold]
    reference_indices, estimate_indices = match_by_overlap(track.reference, spans)
    return (spans[estimate_indices] - track.reference[reference_indices]) / step_rate


def _add_lags(tracks: Sequence[ClassTrack], rules: Sequence[LogitRule], step_rate: float) -> list[LogitRule]:
    """Return `rules` with each class's median error as its lags, blended with the median over all classes."""
    errors = [_measure_errors(track, rule, step_rate) for track, rule in zip(tracks, rules, strict=True)]
    if not sum(map(len, errors)):
        return list(rules)
    pooled, lagged = np.median(np.vstack(errors), axis=0), []
    for track, rule, values in zip(tracks, rules, errors, strict=True):
        weight = min(len(values), track.recording_count) / (track.recording_count + _PRIOR_RECORDING_COUNT)
        lags = pooled + weight * (np.median(values, axis=0) - pooled) if len(values) else pooled
        onset_lag, offset_lag = lags.clip(0, MAX_LAG_SECONDS).tolist()
        lagged.append(rule._replace(onset_lag=onset_lag, offset_lag=offset_lag))
    return lagged
