"""A detector's two operating points, from held-out logits: the balanced point for BAC, and the event rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sed.audio.activity import find_runs
from sed.inference.model_file import EventRule
from sed.metrics.balanced import Accuracy
from sed.synthesis.labels import OFF, TAGGED, UNCLEAR, is_positive
from sed.tasks.detection.logit_rule import LogitRule
from sed.tasks.detection.mixture_rules import tune_event_rule

_SEPARATOR_SECONDS = 2.0  # between concatenated sequences, so that no event spans two
_ISOLATED_MISS_PERCENT = 30
_BAC_TOLERANCE = 0.003
_QUANTILE_LEVELS = expit(np.linspace(-8, 8, 33))  # dense in the tails, where rare classes have their thresholds


class HeldOutSequence(NamedTuple):
    """A network's output on one instance that it was not trained on. `logits` and both codes are (steps, classes).

    Attributes:
        codes: The label codes of the type that the network is trained on.
        instant_codes: The instant label codes.
        is_isolated: Whether the instance has a single source.
        events: For an unmixed recording, (events, 3) class indices, onsets and offsets in seconds.
    """

    logits: np.ndarray
    codes: np.ndarray
    instant_codes: np.ndarray
    is_isolated: bool
    events: np.ndarray | None = None


class Calibration(NamedTuple):
    """For each class, the logit of its balanced point and its event rule; and the rules' mean event F1, if defined."""

    offsets: np.ndarray
    rules: tuple[EventRule, ...]
    event_f1: float | None


def compute_quantiles(logits: np.ndarray) -> np.ndarray:
    """Summarize the distribution of (steps, classes) as (levels, classes), for `match_quantiles`."""
    return np.quantile(logits, _QUANTILE_LEVELS, axis=0)


def match_quantiles(logits: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Map (steps, classes) monotonically from one network's scale to another's, in the dtype of `logits`.

    `source` and `target` are the two networks' `compute_quantiles` on the same data. Beyond the outermost quantiles,
    logits are shifted as those are.
    """
    mapped = np.empty_like(logits)
    for index, column in enumerate(logits.T):
        mapped[:, index] = column + np.interp(column, source[:, index], target[:, index] - source[:, index])
    return mapped


def calibrate_thresholds(
    sequences: Sequence[HeldOutSequence],
    step_rate: float,
    *,
    has_synthetic_negatives: bool = False,
    min_logit: float = -np.inf,
) -> Calibration:
    """Tune both operating points of every class, on recordings if it occurs in any, and else on mixtures or tags.

    Args:
        sequences: Held-out logits, on the scale of the network that will be stored.
        step_rate: Steps per second.
        has_synthetic_negatives: Whether to raise thresholds for negatives that are easier to reject than real ones.
        min_logit: No threshold is set below it.
    """
    separator_steps, has_floor = round(_SEPARATOR_SECONDS * step_rate), min_logit > -np.inf
    all_logits = _concatenate_steps([_mask_unknown(sequence) for sequence in sequences], -np.inf, separator_steps)
    all_codes = _concatenate_steps([sequence.codes for sequence in sequences], UNCLEAR, separator_steps)
    all_active = _concatenate_steps([is_positive(s.instant_codes) for s in sequences], False, separator_steps)
    isolated = [sequence for sequence in sequences if sequence.is_isolated and has_synthetic_negatives]
    isolated_peaks = np.reshape(
        [np.where(is_positive(s.instant_codes), s.logits, -np.inf).max(axis=0) for s in isolated],
        (-1, all_logits.shape[1]),
    )
    tuned = _tune_on_tags(sequences, ~all_active.any(axis=0), min_logit)
    tuned |= _tune_on_recordings([s for s in sequences if s.events is not None], step_rate, min_logit)
    offsets, rules, f1_scores = [], [], []
    for index, (logits, codes, is_active) in enumerate(zip(all_logits.T, all_codes.T, all_active.T, strict=True)):
        logits, rule, origin = logits.astype(np.float32), tuned.get(index), 0.0
        positive_logits = logits[is_positive(codes)]
        offset = (
            find_balanced_point(positive_logits, logits[codes == OFF]) if len(positive_logits) else -2.0 * has_floor
        )
        if rule is None:
            origin, peaks = min_logit if has_floor else offset, isolated_peaks[:, index]
            level = (
                np.percentile(peaks[peaks > -np.inf], _ISOLATED_MISS_PERCENT) if (peaks > -np.inf).any() else -np.inf
            )
            rule = tune_event_rule(
                logits - origin, find_runs(is_active), step_rate, level - origin, has_floor=has_floor
            )
        if is_active.any():
            f1_scores.append(rule.f1 if rule else 0)
        if rule is None and has_floor:
            rule = LogitRule(0, -1, 0.2, 0.08)
        if rule:
            offset = min(offset, rule.threshold + origin)  # an event's confidence is never below 0.5
        offsets.append(offset)
        rules.append(rule.to_event_rule(offset - origin) if rule else EventRule())
    return Calibration(np.array(offsets), tuple(rules), float(np.mean(f1_scores)) if f1_scores else None)


def _mask_unknown(sequence: HeldOutSequence) -> np.ndarray:
    """Return the logits with -inf where a detection would be neither right nor wrong."""
    return np.where(sequence.instant_codes < OFF, -np.inf, sequence.logits).astype(sequence.logits.dtype)


def _tune_on_recordings(
    sequences: Sequence[HeldOutSequence], step_rate: float, min_logit: float
) -> dict[int, LogitRule]:
    """Return the rule of each class that has an event in the unmixed `sequences`."""
    separator_steps, start, rows = round(_SEPARATOR_SECONDS * step_rate), 0, [np.zeros((0, 4))]
    for sequence in sequences:
        assert sequence.events is not None
        # Steps start up to one step after time 0.
        spans = start + sequence.events[:, 1:] * step_rate - 0.5
        rows.append(np.column_stack([sequence.events[:, 0], spans, np.full(len(spans), start)]))
        start += len(sequence.logits) + separator_steps
    if not len(events := np.vstack(rows)):
        return {}
    from sed.tasks.detection.recording_rules import ClassTrack, tune_recording_rules

    logits = _concatenate_steps([_mask_unknown(sequence) for sequence in sequences], -np.inf, separator_steps)
    by_class = {int(index): events[events[:, 0] == index] for index in np.unique(events[:, 0])}
    tracks = [
        ClassTrack(logits[:, index].astype(np.float32), rows[np.argsort(rows[:, 1]), 1:3], len(set(rows[:, 3])))
        for index, rows in by_class.items()
    ]
    return dict(zip(by_class, tune_recording_rules(tracks, step_rate, min_logit), strict=True))


def _tune_on_tags(
    sequences: Sequence[HeldOutSequence], lacks_onsets: np.ndarray, min_logit: float
) -> dict[int, LogitRule]:
    """Return the rule of each class that has tags but no onsets."""
    recordings = [sequence for sequence in sequences if sequence.events is not None]
    is_tagged = np.reshape([(s.instant_codes == TAGGED).any(axis=0) for s in recordings], (-1, len(lacks_onsets)))
    if not len(indices := np.flatnonzero(lacks_onsets & is_tagged.any(axis=0))):
        return {}
    from sed.tasks.detection.recording_rules import tune_tag_rules

    peaks = np.array([np.where(s.instant_codes == UNCLEAR, -np.inf, s.logits).max(axis=0) for s in recordings])
    return dict(zip(indices.tolist(), tune_tag_rules(peaks[:, indices], is_tagged[:, indices], min_logit), strict=True))


def _concatenate_steps(arrays: Sequence[np.ndarray], fill_value: float, separator_steps: int) -> np.ndarray:
    separator = np.full((separator_steps, arrays[0].shape[1]), fill_value, arrays[0].dtype)
    return np.concatenate([part for array in arrays for part in (array, separator)])


def find_balanced_point(positive_logits: np.ndarray, negative_logits: np.ndarray) -> float:
    """Return the median of the thresholds whose BAC2 is within 0.003 of the best. It varies less than the best."""
    if not len(positive_logits) or not len(negative_logits):
        return 0.0
    candidates = np.linspace(-8, 8, 321)
    miss_rate, specificity = (
        np.searchsorted(np.sort(logits), candidates, "right") / len(logits)
        for logits in (positive_logits, negative_logits)
    )
    bac2 = Accuracy(1 - miss_rate, specificity).compute_class_metrics()["bac2"]
    return float(np.median(candidates[bac2 >= bac2.max() - _BAC_TOLERANCE]))
