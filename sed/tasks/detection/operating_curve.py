"""Hits and false alarms over a range of thresholds."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from sed.audio.activity import find_runs
from sed.inference.decoder import find_spans
from sed.inference.model_file import EventRule
from sed.inference.rules import move_threshold
from sed.synthesis.labels import OFF, UNCLEAR, is_positive

_BATCH_VALUES = 4_000_000


class OperatingCurves:
    """Counts events recording by recording, for each class's rule with its threshold moved along a grid.

    Args:
        rules: The stored rule of each class.
        step_rate: Steps per second.
        logit_step: The spacing of the thresholds, which start at 0.5.
        max_event_seconds: A longer false event counts once for each started interval of this length.

    Attributes:
        thresholds: (levels,) ascending scores.
        hits, false_alarms: (classes, levels). A hit is a true event that a detection overlaps.
        event_counts, known_hours: (classes,) the true events, and the time in which the class is labelled.
    """

    def __init__(
        self, rules: Sequence[EventRule], step_rate: float, *, logit_step: float, max_event_seconds: float = np.inf
    ) -> None:
        self.thresholds = expit(np.arange(0, 15, logit_step))
        self._rules = [[move_threshold(rule, float(value)) for value in self.thresholds] for rule in rules]
        self._step_rate, self._max_event_steps = step_rate, max_event_seconds * step_rate
        self._separator_steps = round(max(r.min_gap + r.onset_lag + r.offset_lag for r in rules) * step_rate) + 2
        self._scores: list[np.ndarray] = []
        self._codes: list[np.ndarray] = []
        self._buffered_values = 0
        self.hits, self.false_alarms = np.zeros((2, len(rules), len(self.thresholds)), int)
        self.event_counts, self.known_hours = np.zeros(len(rules), int), np.zeros(len(rules))

    def add(self, scores: np.ndarray, codes: np.ndarray) -> None:
        """Buffer one recording's scores and instant label codes, both (steps, classes). Call `flush` after the last."""
        shape = self._separator_steps, scores.shape[1]
        self._scores += [scores, np.zeros(shape, scores.dtype)]
        self._codes += [codes, np.full(shape, UNCLEAR, codes.dtype)]
        self._buffered_values += scores.size
        if self._buffered_values > _BATCH_VALUES:
            self.flush()

    def flush(self) -> None:
        """Count the buffered recordings."""
        if not self._scores:
            return
        scores, codes = np.concatenate(self._scores).T, np.concatenate(self._codes).T
        self._scores, self._codes, self._buffered_values = [], [], 0
        for index in range(len(self._rules)):
            self._count_class(index, np.ascontiguousarray(scores[index]), codes[index])

    def _count_class(self, index: int, scores: np.ndarray, codes: np.ndarray) -> None:
        reference, known_steps = find_runs(is_positive(codes)), np.append(0, np.cumsum(codes >= OFF))
        self.event_counts[index] += len(reference)
        self.known_hours[index] += known_steps[-1] / self._step_rate / 3600
        steps = np.arange(len(scores))
        for level, rule in enumerate(self._rules[index]):
            steps = steps[scores[steps] >= rule.release]
            first, last, peak = find_spans(steps, scores[steps], round(rule.min_gap * self._step_rate))
            is_event = (peak >= rule.threshold) & (last - first + 1 >= round(rule.min_length * self._step_rate))
            first, stop = first[is_event], last[is_event] + 1
            onsets = first - rule.onset_lag * self._step_rate
            offsets = np.maximum(onsets + 1, stop - rule.offset_lag * self._step_rate)
            is_false = np.searchsorted(reference[:, 0], offsets) == np.searchsorted(reference[:, 1], onsets, "right")
            is_false &= 2 * (known_steps[stop] - known_steps[first]) > stop - first
            self.false_alarms[index, level] += (
                np.ceil((stop - first)[is_false] / self._max_event_steps).clip(1).sum(dtype=int)
            )
            touched = np.searchsorted(onsets, reference[:, 1]) > np.searchsorted(offsets, reference[:, 0], "right")
            self.hits[index, level] += np.count_nonzero(touched)
