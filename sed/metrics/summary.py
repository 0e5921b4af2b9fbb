"""The metrics of a comparison by name, and their bootstrap confidence intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sed.annotations.events import Event
from sed.metrics.counts import COLLAR, SEGMENT, Counts, EventColumns, count_events, count_false_alarms, count_segments

Metrics = dict[str, float]
Intervals = dict[str, tuple[float, float]]
_RESAMPLE_COUNT = 400
METRIC_TITLES = {
    "bac1": "BAC1",
    "bac2": "BAC2",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "segment_f1": "Segment F1",
    "segment_macro_f1": "Segment F1, mean of classes",
    "segment_error_rate": "Segment error rate",
    "event_f1": "Event F1",
    "event_macro_f1": "Event F1, mean of classes",
    "event_error_rate": "Event error rate",
    "false_alarms_per_hour": "False alarms an hour",
    "psds1": "PSDS1",
    "psds2": "PSDS2",
}


@dataclass(frozen=True)
class Comparison:
    """The counts from comparing estimated events with reference events.

    Attributes:
        false_alarms: False alarms, as a sparse array (files, classes).
        seconds: The duration of each file; NaN if unknown.
    """

    segments: Counts
    events: Counts
    false_alarms: csr_array
    seconds: np.ndarray

    @classmethod
    def from_events(
        cls,
        reference: Sequence[Sequence[Event]],
        estimate: Sequence[Sequence[Event]],
        classes: Sequence[str],
        seconds: np.ndarray,
        *,
        segment: float = SEGMENT,
        collar: float = COLLAR,
        unknown: Sequence[Sequence[Event]] = (),
    ) -> Comparison:
        """Count segments, events and false alarms.

        Args:
            reference: The true events of each file.
            estimate: The detected events of each file.
            classes: The labels of all events.
            seconds: The duration of each file; NaN if unknown.
            segment: The segment length in seconds.
            collar: The onset tolerance in seconds.
            unknown: For each file, the spans in which a class's activity is unknown. They give no false positives.
        """
        references, estimates, masks = (
            EventColumns.from_events(files, classes) for files in (reference, estimate, unknown)
        )
        shape = len(reference), len(classes)
        return cls(
            count_segments(references, estimates, shape, segment=segment, unknown=masks),
            count_events(references, estimates, shape, collar=collar, unknown=masks),
            count_false_alarms(references, estimates, shape, unknown=masks),
            seconds,
        )

    def compute_metrics(self, weights: np.ndarray | float = 1.0) -> Metrics:
        """Return the overall metrics by name; NaN where undefined. `weights` is how often each file counts."""
        metrics = {
            f"{unit}_{name}": value
            for unit, counts in (("segment", self.segments), ("event", self.events))
            for name, value in counts.compute_overall_metrics(weights).items()
        }
        hours = np.sum(self.seconds * weights) / 3600
        return metrics | {"false_alarms_per_hour": float(np.sum(self.false_alarms.sum(axis=1) * weights) / hours)}


def bootstrap_intervals(compute_metrics: Callable[[np.ndarray], Metrics], recordings: np.ndarray) -> Intervals:
    """Return 95% percentile intervals from resampling source recordings with replacement.

    A metric has no interval if it is defined only in resamples that contain one particular recording, or if the
    interval would have zero width. In both cases the data do not show how much it varies between recordings.

    Args:
        compute_metrics: Returns the metrics, given how often each file was drawn.
        recordings: The identifier of each file's source recording.
    """
    identifiers, recording_index = np.unique(recordings, return_inverse=True)
    if len(identifiers) < 2:
        return {}
    rng, probabilities = np.random.default_rng(0), np.full(len(identifiers), 1 / len(identifiers))
    samples: dict[str, list[float]] = {}
    always_drawn: dict[str, np.ndarray] = {}
    for _ in range(_RESAMPLE_COUNT):
        draw_counts = rng.multinomial(len(identifiers), probabilities)
        is_drawn = draw_counts > 0
        for name, value in compute_metrics(draw_counts[recording_index]).items():
            if not np.isnan(value):
                samples.setdefault(name, []).append(value)
                always_drawn[name] = always_drawn.get(name, is_drawn) & is_drawn
    intervals = {}
    for name, values in samples.items():
        low, high = np.percentile(values, [2.5, 97.5]).tolist()
        if high - low > 1e-12 and not always_drawn[name].any():
            intervals[name] = low, high
    return intervals


def format_metric(name: str, metrics: Metrics, intervals: Intervals) -> str:
    """Return the value of metric `name`, followed by its interval if it has one, or `undefined`."""
    if np.isnan(metrics.get(name, np.nan)):
        return "undefined"
    digits = 1 if name == "false_alarms_per_hour" else 4
    interval = " to ".join(f"{value:.{digits}f}" for value in intervals.get(name, ()))
    return f"{metrics[name]:.{digits}f}" + (f" ({interval})" if interval else "")
