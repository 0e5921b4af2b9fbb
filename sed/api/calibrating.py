"""`calibrate`: event rules for a budget of false alarms on the user's recordings."""

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sed.api.loading import fetch_detector
from sed.datasets.groups import is_seen
from sed.datasets.loading import DatasetOptions, load_dataset
from sed.datasets.manifest import Recording
from sed.errors import SedError
from sed.inference.detector import Detector
from sed.inference.rules import move_threshold
from sed.outputs import OutputKind, check_output
from sed.parallel import get_cpu_count, map_in_workers
from sed.progress import track_progress
from sed.synthesis.labels import compute_recording_codes
from sed.tasks.detection.operating_curve import OperatingCurves

_LOGIT_STEP = 0.125
_MAX_FALSE_EVENT_SECONDS = 10
_MIN_ALLOWED_COUNT = 3  # with fewer allowed false alarms, the recordings cannot justify a lower threshold


@dataclass(frozen=True)
class ClassCalibration:
    """One class at its new threshold, on the recordings given. `hours` is the time in which it is labelled."""

    previous_threshold: float
    threshold: float
    hits: int
    misses: int
    false_alarms: int
    hours: float


@dataclass(frozen=True)
class CalibrationResult:
    """The `detector` with its new rules, each class's counts, and caveats."""

    detector: Detector
    classes: dict[str, ClassCalibration]
    notes: list[str]


def calibrate(
    data: str | os.PathLike[str],
    model: str | os.PathLike[str],
    *,
    max_false_alarms: float,
    output: str | os.PathLike[str] | None = None,
    layout: str | None = None,
    label_column: str | None = None,
    file_column: str | None = None,
    tracking_uri: str | None = None,
) -> CalibrationResult:
    """Give each class the lowest threshold at which it stays within an equal part of the false-alarm budget.

    Args:
        data: Labelled recordings, or a directory of recordings without any of the model's classes.
        model: A detector: `instant`, `block`, a path or an MLflow URI.
        max_false_alarms: False alarms per hour, summed over all classes.
        output: The model file to write, if any.
        layout, label_column, file_column: How to read `data`, as for `check`.
        tracking_uri: The MLflow store of a model URI.

    Raises:
        SedError: If an argument is invalid, or the model was trained on all of the recordings.
    """
    if not 0 <= max_false_alarms < math.inf:
        raise SedError(f"max_false_alarms must be a number of 0 or more, not {max_false_alarms}")
    if output:
        check_output(Path(output), OutputKind.MODEL)
    detector = Detector(fetch_detector(model, tracking_uri))
    options = DatasetOptions(layout, label_column, file_column, require_splits=False)
    dataset, info = load_dataset(Path(data), task="detection", options=options), detector.info
    labelled, training_clips = [item for item in dataset.recordings if item.labelled_spans], set(info.training_clips)
    if not (recordings := [item for item in labelled if not is_seen(item, training_clips)]):
        raise SedError(f"{data}: has no labelled recording or background that the model was not trained on")
    notes = list(dataset.notes)
    if len(recordings) < len(labelled):
        notes.append(f"Left out {len(labelled) - len(recordings)} recordings that the model was trained on.")
    curves = OperatingCurves(
        info.rules, info.clock.rate, logit_step=_LOGIT_STEP, max_event_seconds=_MAX_FALSE_EVENT_SECONDS
    )
    score = partial(_score_recording, detector)
    with map_in_workers(
        score, recordings, workers=get_cpu_count(), min_items_per_process=len(recordings) + 1
    ) as results:
        for scores, codes in track_progress(results, "Detecting", len(recordings)):
            curves.add(scores, codes)
    curves.flush()

    rules, classes = [], {}
    allowed_counts = max_false_alarms / len(info.classes) * curves.known_hours
    for index, (label, rule) in enumerate(detector.rules.items()):
        exceeding = np.flatnonzero(curves.false_alarms[index] > allowed_counts[index])
        level = int(exceeding[-1]) + 1 if len(exceeding) else 0
        if allowed_counts[index] < _MIN_ALLOWED_COUNT:
            level = max(level, int(np.searchsorted(curves.thresholds, rule.threshold - 1e-6)))
        if level >= len(curves.thresholds):
            raise SedError(f"{data}: {label} exceeds the budget at every threshold; does it occur there unlabelled?")
        rules.append(move_threshold(rule, float(curves.thresholds[level])))
        hits, false_alarms = int(curves.hits[index, level]), int(curves.false_alarms[index, level])
        misses, hours = int(curves.event_counts[index]) - hits, float(curves.known_hours[index])
        classes[label] = ClassCalibration(rule.threshold, rules[-1].threshold, hits, misses, false_alarms, hours)
    if max_false_alarms and allowed_counts.min() < _MIN_ALLOWED_COUNT:
        needed_hours = _MIN_ALLOWED_COUNT * len(info.classes) / max_false_alarms
        notes.append(f"Measuring this rate takes about {needed_hours:.2g} hours of audio, so no threshold was lowered.")
    if lost := [label for label, counts in classes.items() if counts.misses and not counts.hits]:
        notes.append(f"Within this budget, no event of {', '.join(lost)} is detected.")
    provenance = info.provenance | {
        "max_false_alarms": max_false_alarms,
        "calibration_hours": float(curves.known_hours.max()),
    }
    calibrated = Detector(replace(detector.model, info=info.replace(rules=tuple(rules), provenance=provenance)))
    if output:
        calibrated.save(output)
    return CalibrationResult(calibrated, classes, notes)


def _score_recording(detector: Detector, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    scores = detector.scores(recording.path).values
    return scores, compute_recording_codes(recording, detector.classes, len(scores), detector.info.clock.rate)
