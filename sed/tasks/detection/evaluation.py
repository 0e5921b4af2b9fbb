"""Testing detectors on the test split of a feature store."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sed.annotations.events import Event
from sed.features.mixture_store import MixtureFeatureStore, MixtureStoreMetadata, get_frame_slice
from sed.inference.decoder import EventDecoder
from sed.inference.model_file import DetectorInfo, DetectorModel
from sed.inference.runtime import OnnxNetwork
from sed.metrics.balanced import SceneRates, compute_scene_rates, count_frames, upsample_to_label_grid
from sed.metrics.counts import EventColumns, count_false_alarms
from sed.metrics.psds import PsdsAccumulator, ScoreTable
from sed.metrics.summary import METRIC_TITLES, Comparison, Intervals, Metrics, bootstrap_intervals, format_metric
from sed.parallel import get_cpu_count, open_thread_pool
from sed.progress import track_progress
from sed.synthesis.labels import OFF, UNCLEAR
from sed.synthesis.scenes import UNMIXED
from sed.synthesis.settings import TEST_SETTINGS
from sed.tasks.base import Evaluation, ModelScores, number_duplicates
from sed.tasks.detection.evaluation_data import prepare_test_stores
from sed.tasks.detection.operating_curve import OperatingCurves
from sed.training.settings import Recipe


class ClassCounts(NamedTuple):
    """One class's events at the model's stored rules. A hit is a true event that a detection of its class overlaps."""

    hits: int
    misses: int
    false_alarms_per_hour: float


@dataclass(frozen=True)
class DetectorResult:
    """One detector on one test set.

    Attributes:
        has_mixtures: Whether the instances are rendered mixtures, as opposed to recordings.
        rates: At the balanced point, with a column for each class of `data`.
        class_counts: For each class that both the model and the data have.
        curves: The same classes at other thresholds.
        intervals: Only those that are defined.
    """

    uri: str
    model: DetectorInfo
    data: MixtureStoreMetadata
    instance_count: int
    has_mixtures: bool
    rates: SceneRates
    class_counts: dict[str, ClassCounts]
    curves: OperatingCurves
    metrics: Metrics
    intervals: Intervals

    def format_metric(self, name: str) -> str:
        """Return the metric with its interval."""
        text = format_metric(name, self.metrics, self.intervals)
        lacks_interval = name not in self.intervals and not name.startswith("psds") and text != "undefined"
        return f"{text} (interval undefined)" if lacks_interval else text


@dataclass(frozen=True)
class DetectionEvaluation(Evaluation):
    """`results` holds each detector's by its short name."""

    results: dict[str, DetectorResult]


def evaluate_detectors(
    data: Path, models: Mapping[str, DetectorModel], recipe: Recipe, explicit: Collection[str]
) -> DetectionEvaluation:
    """Test `models` on the same instances, without the test clips that any of them was trained on."""
    paths, excluded_count = prepare_test_stores(data, models, recipe, explicit)
    names = number_duplicates([model.info.labels for model in models.values()])
    results = {name: evaluate_detector(uri, models[uri], paths[uri]) for name, uri in zip(names, models, strict=True)}
    metadata = results[names[0]].data
    settings = {name: metadata.settings[name] for name in TEST_SETTINGS if name in metadata.settings}
    scores = {
        result.uri: ModelScores(
            name,
            params={"labels": result.model.labels, **settings},
            metrics={f"test_{key}": value for key, value in result.metrics.items()},
            intervals={key: interval for key, interval in result.intervals.items() if key in METRIC_TITLES},
        )
        for name, result in results.items()
    }
    tags = {"bank": metadata.bank, "synthetic": metadata.synthetic, "test_data": metadata.fingerprint(metadata.folds)}
    summary = [line for result in results.values() for line in _format_summary(result)]
    return DetectionEvaluation(scores, tags, _collect_notes(results, excluded_count), summary, results)


def _format_summary(result: DetectorResult) -> list[str]:
    width = max(map(len, ["class", *result.class_counts]))
    return [
        f"{result.uri}: {result.model.labels} labels",
        "  Events at the stored rules, as `detect` reports them:",
        f"  {'class':{width}}    hits  misses  false alarms an hour",
        *(
            f"  {label:{width}}  {counts.hits:6}  {counts.misses:6}  {counts.false_alarms_per_hour:20.1f}"
            for label, counts in result.class_counts.items()
        ),
        "  With 95% intervals. BAC, sensitivity and specificity count frames at a score of 0.5:",
        *(f"  {title:28} {result.format_metric(name)}" for name, title in METRIC_TITLES.items()),
    ]


def _collect_notes(results: Mapping[str, DetectorResult], excluded_count: int) -> list[str]:
    first, notes = next(iter(results.values())), []
    if first.data.synthetic:
        notes.append("The sounds are synthetic: these metrics say nothing about real recordings.")
    elif first.has_mixtures:
        notes.append("Only metrics on NIGENS, with the thesis' head and scenes, are comparable with the thesis'.")
    if excluded_count:
        notes.append(f"Left out {excluded_count} test clips that a model was trained on.")
    for name, result in results.items():
        if missed := [label for label, counts in result.class_counts.items() if counts.misses and not counts.hits]:
            notes.append(f"{name}: detects no test event of {', '.join(missed)} at its stored rules.")
        bac1 = result.rates.compute_accuracy().compute_class_metrics()["bac1"]
        if undefined := [label for label, value in zip(first.data.classes, bac1, strict=True) if np.isnan(value)]:
            notes.append(f"{name}: BAC is undefined for {', '.join(undefined)}, which the model or the test lacks.")
    return notes


def score_instance(
    model: DetectorModel, network: OnnxNetwork, store: MixtureFeatureStore, instance: np.void
) -> tuple[np.ndarray, float]:
    """Return the scores (steps, the model's classes) of an instance, and its duration in seconds."""
    stride, frame_count = model.info.architecture.stride, int(instance["frames"])
    features = store.features[get_frame_slice(instance)][: frame_count // stride * stride].astype(np.float32)
    return network.score_recording(features), (frame_count + 1) / store.info.front_end.frame_rate


class _InstanceResult(NamedTuple):
    frame_counts: np.ndarray
    events: list[Event]
    logits: ScoreTable
    scores: np.ndarray
    step_codes: np.ndarray


def _evaluate_instance(
    model: DetectorModel, network: OnnxNetwork, store: MixtureFeatureStore, classes: Sequence[str], instance: np.void
) -> _InstanceResult:
    """Return the result for `classes`. The store's other classes get zero counts."""
    stride = model.info.architecture.stride
    model_columns = [model.info.classes.index(label) for label in classes]
    store_columns = [store.info.classes.index(label) for label in classes]
    all_scores, seconds = score_instance(model, network, store, instance)
    scores = all_scores[:, model_columns]
    codes = store.labels[model.info.labels][get_frame_slice(instance)][:, store_columns]
    counts = np.zeros((4, len(store.info.classes)), int)
    counts[:, store_columns] = count_frames(upsample_to_label_grid(scores > 0.5, stride, len(codes)), codes, test=True)
    decoder = EventDecoder(classes, [model.info.rules[column] for column in model_columns], model.info.clock)
    step_codes = store.labels["instant"][get_frame_slice(instance)][stride - 1 :: stride, store_columns]
    step_codes = np.maximum(step_codes, UNCLEAR)
    scores = np.where(step_codes < OFF, 0, scores)  # where a class is unknown, a detection is neither right nor wrong
    _, events = decoder.push(scores, end=seconds)
    # Rounding to float16 bounds the number of distinct PSDS thresholds, however large the set is.
    clipped = scores.clip(1e-7, 1 - 1e-7)
    logits = np.log(clipped / (1 - clipped)).astype(np.float16).astype(np.float32)
    table = ScoreTable(np.append(0, model.info.clock.get_end_time(np.arange(len(scores)))), logits)
    return _InstanceResult(counts, events, table, scores, step_codes)


def evaluate_detector(uri: str, model: DetectorModel, path: Path) -> DetectorResult:
    """Test `model` on the test split of the feature store at `path`."""
    with MixtureFeatureStore(path, "test") as store, open_thread_pool(get_cpu_count()) as pool:
        instances, classes = store.instances, [label for label in store.info.classes if label in model.info.classes]
        reference = [[e for e in store.read_events(row) if e.label in classes] for row in instances]
        psds, instance_counts, estimate = (
            PsdsAccumulator(EventColumns.from_events(reference, classes), len(classes)),
            [],
            [],
        )
        evaluate = partial(_evaluate_instance, model, OnnxNetwork(model.graph), store, classes)
        results = pool.map(evaluate, instances, buffersize=4 * get_cpu_count())
        rules = [model.info.rules[model.info.classes.index(label)] for label in classes]
        curves = OperatingCurves(rules, model.info.clock.rate, logit_step=0.5)
        for frame_counts, events, table, scores, step_codes in track_progress(
            results, f"Testing {uri}", len(instances)
        ):
            instance_counts.append(frame_counts)
            estimate.append(events)
            psds.add(table)
            curves.add(scores, step_codes)
        curves.flush()
    counts, seconds = np.array(instance_counts), (instances["frames"] + 1) / store.info.front_end.frame_rate
    comparison = Comparison.from_events(reference, estimate, classes, seconds)

    def compute_metrics(weights: np.ndarray | float = 1.0) -> Metrics:
        return compute_scene_rates(
            counts, instances, weights
        ).compute_accuracy().compute_means() | comparison.compute_metrics(weights)

    return DetectorResult(
        uri,
        model.info,
        store.info,
        instance_count=len(instances),
        has_mixtures=bool((instances["scene"] != UNMIXED).any()),
        rates=compute_scene_rates(counts, instances),
        class_counts=count_class_events(reference, estimate, classes, curves.known_hours),
        curves=curves,
        metrics=compute_metrics() | psds.compute_psds(seconds.sum()),
        intervals=bootstrap_intervals(compute_metrics, instances["recording"]),
    )


def count_class_events(
    reference: Sequence[Sequence[Event]], estimate: Sequence[Sequence[Event]], classes: Sequence[str], hours: np.ndarray
) -> dict[str, ClassCounts]:
    """Count each class's hits, misses and false alarms, from one list of events per file on each side.

    `hours` is the time in which each class is labelled.
    """
    reference_columns, estimate_columns = (
        EventColumns.from_events(reference, classes),
        EventColumns.from_events(estimate, classes),
    )
    shape = len(reference), len(classes)
    false_alarms = count_false_alarms(reference_columns, estimate_columns, shape).sum(axis=0)
    misses = count_false_alarms(estimate_columns, reference_columns, shape).sum(axis=0)
    totals = np.bincount(reference_columns.label, minlength=len(classes))
    return {
        label: ClassCounts(
            int(totals[i] - misses[i]), int(misses[i]), float(false_alarms[i] / hours[i]) if hours[i] else np.nan
        )
        for i, label in enumerate(classes)
    }
