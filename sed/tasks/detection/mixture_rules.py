"""Event rules for classes that are validated on mixtures of isolated sounds.

Their onsets often come from an energy rule, so events are matched by their overlap, without a collar.
"""

from itertools import product

import numpy as np

from sed.inference.decoder import find_spans
from sed.metrics.events import compute_f1, match_by_overlap
from sed.tasks.detection.logit_rule import MAX_LAG_SECONDS, LogitRule

# The grid of event rules. Thresholds and releases are logits above the lowest threshold; the others are seconds.
_THRESHOLDS = np.arange(0, 7.1, 0.25)
_RELEASES = (-2, -1, 0, 0.75, 1.5, 2.25, 3, 4)
_MIN_GAPS = (0.1, 0.2, 0.4)
_MIN_LENGTHS = (0.04, 0.08, 0.16, 0.32)

_F1_TOLERANCE = 0.07
_MAX_THRESHOLD_STEPS = 4

RuleIndex = tuple[int, int, int, int]  # into _THRESHOLDS, _RELEASES, _MIN_GAPS and _MIN_LENGTHS


def tune_event_rule(
    logits: np.ndarray,
    reference: np.ndarray,
    step_rate: float,
    isolated_level: float = -np.inf,
    *,
    has_floor: bool = False,
) -> LogitRule | None:
    """Return one class's rule, or None if none finds an event. A grid search alternates with estimating the lags.

    Args:
        logits: (steps,) relative to the lowest possible threshold.
        reference: (events, 2) first and one-past-last steps.
        step_rate: Steps per second.
        isolated_level: See `select_rule_index`.
        has_floor: Whether logit 0 already rejects unseen backgrounds. The lowest good threshold is then selected.
    """
    estimates = _decode_grid(logits, step_rate, has_floor)
    rule, lag_steps = None, np.zeros(2)
    for _ in range(2):
        f1_grid = np.zeros((len(_THRESHOLDS), len(_RELEASES), len(_MIN_GAPS), len(_MIN_LENGTHS)))
        for index, spans in estimates.items():
            matches, _ = match_by_overlap(reference, _subtract_lags(spans, lag_steps))
            f1_grid[index] = compute_f1(len(matches), len(reference), len(spans))
        if not f1_grid.any():
            break
        index = select_rule_index(f1_grid, isolated_level, has_floor=has_floor)
        f1, spans = float(f1_grid[index]), estimates[index]
        reference_indices, estimate_indices = match_by_overlap(reference, _subtract_lags(spans, lag_steps))
        errors = spans[estimate_indices] - reference[reference_indices]
        lag_steps = np.median(errors, axis=0).clip(0, MAX_LAG_SECONDS * step_rate)
        rule = LogitRule(
            threshold=float(_THRESHOLDS[index[0]]),
            release=_RELEASES[index[1]],
            min_gap=_MIN_GAPS[index[2]],
            min_length=_MIN_LENGTHS[index[3]],
            onset_lag=lag_steps[0] / step_rate,
            offset_lag=lag_steps[1] / step_rate,
            f1=f1,
        )
    return rule


def _decode_grid(logits: np.ndarray, step_rate: float, has_floor: bool) -> dict[RuleIndex, np.ndarray]:
    """Return the (events, 2) that each rule of the grid detects, if there are any."""
    estimates = {}
    for release_index, release in enumerate(_RELEASES):
        if release < 0 and not has_floor:
            continue
        steps = np.flatnonzero(logits >= release)
        for gap_index, min_gap in enumerate(_MIN_GAPS):
            first, last, peak = find_spans(steps, logits[steps], round(min_gap * step_rate))
            spans = np.stack([first, last + 1], axis=1)
            for (threshold_index, threshold), (length_index, min_length) in product(
                enumerate(_THRESHOLDS), enumerate(_MIN_LENGTHS)
            ):
                is_event = (peak >= threshold) & (last - first + 1 >= round(min_length * step_rate))
                if threshold >= release and is_event.any():
                    estimates[threshold_index, release_index, gap_index, length_index] = spans[is_event]
    return estimates


def select_rule_index(f1_grid: np.ndarray, isolated_level: float, *, has_floor: bool = False) -> RuleIndex:
    """Among the rules within 7% of the best F1, select a high threshold, and then a short minimum length.

    Events are rarer in use than in mixtures, so false alarms matter more there. If every threshold does well, as on
    clean sounds, the highest would leave no margin, so the choice is limited to the median or 4 steps above the best.

    The threshold alone then rises by up to 4 more steps towards `isolated_level`, a logit that most unmasked events
    reach. That compensates for synthetic negatives, on which F1 is optimistic.
    """
    best_f1 = f1_grid.max(axis=(1, 2, 3))
    acceptable = np.flatnonzero(best_f1 >= (1 - _F1_TOLERANCE) * best_f1.max())
    limit = max(np.median(acceptable), np.argmax(best_f1) + _MAX_THRESHOLD_STEPS)
    threshold = int(acceptable[0] if has_floor else acceptable[acceptable <= limit][-1])
    f1_by_length = f1_grid[threshold].max(axis=(0, 1))
    length = int(np.argmax(f1_by_length >= (1 - _F1_TOLERANCE / 2) * f1_by_length.max()))
    release, gap = map(int, np.unravel_index(np.argmax(f1_grid[threshold, :, :, length]), f1_grid.shape[1:3]))
    is_reached = (isolated_level >= _THRESHOLDS) & (not has_floor) & (f1_grid[:, release, gap, length] > 0)
    return threshold + int(is_reached[threshold + 1 :][:_MAX_THRESHOLD_STEPS].sum()), release, gap, length


def _subtract_lags(spans: np.ndarray, lag_steps: np.ndarray) -> np.ndarray:
    shifted = spans - lag_steps
    shifted[:, 1] = np.maximum(shifted[:, 1], shifted[:, 0] + 1)
    return shifted
