"""The last check of a detector: with its stored graph and rules, it must find each class in its training data."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from sed.annotations.events import Event
from sed.datasets.groups import is_seen
from sed.datasets.manifest import Recording
from sed.errors import format_name_list
from sed.features.mixture_store import MixtureFeatureStore, get_frame_slice
from sed.inference.decoder import EventDecoder
from sed.inference.detector import Detector
from sed.inference.model_file import DetectorModel, EventRule
from sed.inference.rules import override_rules
from sed.inference.runtime import OnnxNetwork
from sed.parallel import get_cpu_count, open_thread_pool
from sed.progress import log_message
from sed.synthesis.labels import TAGGED
from sed.tasks.data import is_feature_store, open_dataset
from sed.tasks.detection.evaluation import score_instance
from sed.training.settings import DatasetSettings

_EXAMPLES_PER_CLASS = 12
_MIN_RECALL, _TARGET_RECALL = 0.25, 0.5
_LOGIT_STEP = 0.125


class ScoredExample(NamedTuple):
    """A training example's true events, the model's scores (steps, classes), and its duration."""

    events: Sequence[Event]
    scores: np.ndarray
    seconds: float


def score_training_examples(model: DetectorModel, data: Path) -> list[ScoredExample]:
    """Score up to 12 training clips per class with `Detector`. If `data` is a feature store, use its instances."""
    if is_feature_store(data):
        return _score_stored_instances(model, data)
    stored = model.info.provenance["recipe"]
    settings = DatasetSettings(**{name: stored[name] for name in ("layout", "label_column", "file_column")})
    dataset = open_dataset(data, "detection", settings, require_splits=False, quiet=True)
    detector, training_clips = Detector(model), set(model.info.training_clips)
    recordings = sorted((r for r in dataset.recordings if is_seen(r, training_clips)), key=lambda r: len(r.segments))
    indices = _select_examples(({event.label for event in _list_events(r)} for r in recordings), model.info.classes)

    def score(recording: Recording) -> ScoredExample:
        analysis = detector.analyze(recording.path, keep_scores=True)
        assert analysis.scores is not None
        return ScoredExample(_list_events(recording), analysis.scores.values, analysis.seconds)

    with open_thread_pool(get_cpu_count()) as pool:
        return list(pool.map(score, [recordings[index] for index in indices]))


def _list_events(recording: Recording) -> list[Event]:
    """Return a recording's events, with each tag as an event of its whole length."""
    return [*recording.events, *(Event(0, recording.duration, tag) for tag in recording.tags or ())]


def _score_stored_instances(model: DetectorModel, path: Path) -> list[ScoredExample]:
    with MixtureFeatureStore(path, "train") as store:
        classes, network = store.info.classes, OnnxNetwork(model.graph)
        instances = store.instances[np.argsort(store.instances["sources"], kind="stable")]  # least masked first

        def read_events(row: np.void) -> list[Event]:
            is_tagged = (store.labels["instant"][get_frame_slice(row)] == TAGGED).any(axis=0)
            return [*store.read_events(row), *(Event(0, np.inf, classes[i]) for i in np.flatnonzero(is_tagged))]

        label_sets = ({event.label for event in read_events(row)} for row in instances)
        return [
            ScoredExample(read_events(row), *score_instance(model, network, store, row))
            for row in instances[_select_examples(label_sets, classes)]
        ]


def _select_examples(label_sets: Iterable[set[str]], classes: Collection[str]) -> list[int]:
    """Return the indices of the first examples of each class."""
    missing_counts, indices = dict.fromkeys(classes, _EXAMPLES_PER_CLASS), []
    for index, labels in enumerate(label_sets):
        if any(missing_counts.get(label, 0) > 0 for label in labels):
            indices.append(index)
            for label in labels.intersection(classes):
                missing_counts[label] -= 1
        if max(missing_counts.values()) <= 0:
            break
    return indices


def repair_rules(model: DetectorModel, examples: Sequence[ScoredExample]) -> DetectorModel:
    """Lower the threshold of each class that is detected in under a quarter of its examples.

    The new threshold is the highest, down to 0.5, that maximizes hits (counted up to half of the class's examples)
    minus examples with only false detections. Classes without any hit are listed in the provenance, under
    `undetected_classes`.
    """
    rules, undetected = [], []
    for label, rule in zip(model.info.classes, model.info.rules, strict=True):
        positives = [example for example in examples if any(event.label == label for event in example.events)]
        hit_count, _ = _count_detections(model, label, rule, positives)
        if hit_count < _MIN_RECALL * len(positives):
            candidates = [rule, *_lower_threshold(label, rule)]
            counts = [_count_detections(model, label, candidate, examples) for candidate in candidates]
            if best := int(np.argmax([min(hits, _TARGET_RECALL * len(positives)) - false for hits, false in counts])):
                log_message(
                    f"{label} was detected in {hit_count} of {len(positives)} training examples at threshold "
                    f"{rule.threshold:.3f}. The threshold is now {candidates[best].threshold:.3f}, "
                    f"which detects it in {counts[best][0]}."
                )
                rule, hit_count = candidates[best], counts[best][0]
        rules.append(rule)
        if not hit_count:
            undetected.append(label)
    if undetected:
        log_message(
            f"warning: the model does not detect {format_name_list(undetected, 10)} in its own training data, and will "
            "not be promoted. Check the labels, add examples, or raise `--epochs`."
        )
    provenance = model.info.provenance | {"undetected_classes": undetected}
    return replace(model, info=model.info.replace(rules=tuple(rules), provenance=provenance))


def _lower_threshold(label: str, rule: EventRule) -> list[EventRule]:
    """Return variants of `rule` with descending thresholds, down to the balanced point."""
    logits = np.arange(0, min(logit(rule.threshold), 12) - _LOGIT_STEP / 2, _LOGIT_STEP)[::-1]
    return [override_rules({label: rule}, {"threshold": round(float(value), 5)})[0] for value in expit(logits)]


def _count_detections(
    model: DetectorModel, label: str, rule: EventRule, examples: Sequence[ScoredExample]
) -> tuple[int, int]:
    """Return in how many examples a detection of `label` overlaps a true event, and in how many all are false."""
    column, hit_count, false_count = model.info.classes.index(label), 0, 0
    for example in examples:
        decoder = EventDecoder([label], [rule], model.info.clock)
        _, detections = decoder.push(example.scores[:, [column]], end=example.seconds)
        truth = [event for event in example.events if event.label == label]
        if any(found.onset < event.offset and event.onset < found.offset for found in detections for event in truth):
            hit_count += 1
        elif detections:
            false_count += 1
    return hit_count, false_count
