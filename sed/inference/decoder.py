"""Decoding scores into events, one chunk at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sed.annotations.events import Event
from sed.inference.model_file import EventRule, StepClock


class Onset(NamedTuple):
    """An event that has begun. The event that follows has the same `onset` and `label`."""

    onset: float
    label: str
    confidence: float

    def serialize(self) -> dict[str, float | str]:
        """Return the fields as JSON values."""
        return {"onset": self.onset, "label": self.label, "confidence": round(self.confidence, 4)}


class Spans(NamedTuple):
    """The first step, last step and highest score of each candidate event."""

    first: np.ndarray
    last: np.ndarray
    peak: np.ndarray


def find_spans(steps: np.ndarray, scores: np.ndarray, max_gap: int) -> Spans:
    """Group the ascending `steps` at which `scores` reach the release level, across gaps of up to `max_gap` steps."""
    if not len(steps):
        return Spans(steps, steps, scores)
    starts = np.flatnonzero(np.concatenate([[True], steps[1:] - steps[:-1] > max_gap + 1]))
    return Spans(steps[starts], np.maximum.reduceat(steps, starts), np.maximum.reduceat(scores, starts))


class EventDecoder:
    """Applies event rules to a stream of scores.

    Attributes:
        state: For each class, the open span (whose first step is -1 if there is none) and the last event's offset.
    """

    def __init__(self, classes: Sequence[str], rules: Sequence[EventRule], clock: StepClock) -> None:
        self._classes, self._rules, self._clock = classes, rules, clock
        self._releases = np.array([min(rule.release, rule.threshold) for rule in rules], np.float32)
        self.state: dict[str, np.ndarray] = {
            "steps": np.zeros(1, np.int64),
            "first": np.full(len(classes), -1, np.int64),
            "last": np.zeros(len(classes), np.int64),
            "peak": np.zeros(len(classes), np.float32),
            "offset": np.zeros(len(classes)),
        }

    def push(self, scores: np.ndarray, *, end: float | None = None) -> tuple[list[Onset], list[Event]]:
        """Return the events that began and those that ended in the next `scores` (steps, classes).

        `end` is the duration in seconds of a recording that ends with these scores.
        """
        state, onsets, events = self.state, [], []
        start = int(state["steps"][0])
        state["steps"][0] = stop = start + len(scores)
        for column in np.flatnonzero((scores >= self._releases).any(axis=0) | (state["first"] >= 0)).tolist():
            rule = self._rules[column]
            max_gap, min_steps = round(rule.min_gap * self._clock.rate), round(rule.min_length * self._clock.rate)
            active = np.flatnonzero(scores[:, column] >= self._releases[column])
            steps, values = active + start, scores[active, column]
            open_first, open_last = int(state["first"][column]), int(state["last"][column])
            if open_first >= 0:  # the open span is prepended as a single step
                steps, values = np.append(open_last, steps), np.append(state["peak"][column], values)
            state["first"][column] = -1
            for first, last, peak in zip(*(part.tolist() for part in find_spans(steps, values, max_gap)), strict=True):
                is_announced = False
                if open_first >= 0:
                    is_announced = open_last - open_first + 1 >= min_steps and float(values[0]) >= rule.threshold
                    first, open_first = open_first, -1
                is_open = end is None and stop - last <= max_gap + 1
                if is_open:
                    state["first"][column], state["last"][column], state["peak"][column] = first, last, peak
                if last - first + 1 < min_steps or peak < rule.threshold:
                    continue
                event = self._create_event(column, first, last, peak, end)
                if event.offset <= event.onset:  # it lies in the padding after the end
                    continue
                if not is_announced:
                    onsets.append(Onset(event.onset, event.label, peak))
                if not is_open:
                    state["offset"][column] = event.offset
                    events.append(event)
        return sorted(onsets), sorted(events)

    def _create_event(self, column: int, first: int, last: int, peak: float, end: float | None) -> Event:
        rule, step_seconds = self._rules[column], 1 / self._clock.rate
        previous_offset = float(self.state["offset"][column])
        onset = max(previous_offset, float(self._clock.get_end_time(first)) - step_seconds - rule.onset_lag)
        offset = max(onset + step_seconds, float(self._clock.get_end_time(last)) - rule.offset_lag)
        if end is not None:  # an event that is active in the last step lasts to the end, whatever the lag
            offset = end if last + 1 == self.state["steps"][0] else min(offset, end)
        return Event(round(onset, 3), round(offset, 3), self._classes[column], peak)
