"""Evaluating classifiers: their cross-validation on their training data, or a test on any other data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from sed.datasets.groups import is_seen
from sed.datasets.manifest import Dataset
from sed.errors import SedError, combine_problems, format_name_list
from sed.features.clip_store import describe_clip_dataset
from sed.inference.classifier import Classifier
from sed.inference.model_file import ClassifierModel
from sed.parallel import get_cpu_count, open_thread_pool
from sed.progress import track_progress
from sed.tasks.base import Evaluation, ModelScores, number_duplicates
from sed.tasks.classification.data import find_training_data
from sed.tasks.classification.fusion import unpack_fold_scores
from sed.tasks.data import is_feature_store, open_dataset
from sed.training.settings import DatasetSettings


@dataclass(frozen=True)
class ClassifierResult:
    """One classifier's `confusions` (folds, true classes, predicted classes). A test on new clips has one fold."""

    uri: str
    model: ClassifierModel
    confusions: np.ndarray

    @property
    def network(self) -> str:
        info = self.model.info
        return "vote" if info.vote else "fusion" if len(info.members) > 1 else info.members[0].network

    @property
    def features(self) -> str:
        members = self.model.info.members
        return members[0].front_end.name if len(members) == 1 else "several"

    @property
    def accuracy(self) -> float:
        """The mean over folds."""
        return float(np.mean(np.trace(self.confusions, axis1=1, axis2=2) / self.confusions.sum(axis=(1, 2))))

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of the accuracy."""
        total = self.confusions.sum(axis=0)
        return tuple(binomtest(int(total.trace()), int(total.sum())).proportion_ci(method="wilson"))

    def compute_class_recalls(self) -> dict[str, float]:
        """Return the recall of each class that has clips."""
        total = self.confusions.sum(axis=0)
        rows = zip(self.model.info.classes, total.diagonal(), total.sum(axis=1), strict=True)
        return {label: correct_count / clip_count for label, correct_count, clip_count in rows if clip_count}


@dataclass(frozen=True)
class ClassificationEvaluation(Evaluation):
    """`results` holds each classifier's by its short name. Reports plot activations on `example_clip`."""

    results: dict[str, ClassifierResult]
    is_cross_validation: bool
    example_clip: Path | None


def evaluate_classifiers(
    data: Path, models: Mapping[str, ClassifierModel], settings: DatasetSettings
) -> ClassificationEvaluation:
    """Return the stored cross-validation if all `models` were trained on `data`; otherwise test them on it.

    Raises:
        SedError: If `data` has no unseen clip of a class that all models have, or is another model's feature store.
    """
    fingerprints, notes = {model.info.provenance["training_data"] for model in models.values()}, list[str]()
    metadata = find_training_data(data, fingerprints.pop(), settings) if len(fingerprints) == 1 else None
    dataset = None if is_feature_store(data) else open_dataset(data, "classification", settings, require_splits=False)
    is_cross_validation = metadata is not None
    if is_cross_validation:
        confusions = [_count_fold_confusions(model) for model in models.values()]
        if len({model.info.provenance["validation_data"] for model in models.values()}) > 1:
            notes.append("The models were validated on different folds, so their accuracies are not comparable.")
    elif dataset:
        metadata = describe_clip_dataset(dataset)
        paths, labels, notes = _select_test_clips(dataset, list(models.values()))
        confusions = [_count_test_confusions(model, paths, labels) for model in models.values()]
    else:
        raise SedError(f"{data}: not the set that the models were trained on; to test them, give the audio directory")

    assert metadata is not None
    results = [ClassifierResult(uri, models[uri], counts) for uri, counts in zip(models, confusions, strict=True)]
    names = number_duplicates([r.network if r.features == "several" else f"{r.network}-{r.features}" for r in results])
    metric, scores, summary = "val_accuracy" if is_cross_validation else "test_accuracy", {}, []
    for name, result in zip(names, results, strict=True):
        params: dict[str, object] = {"labels": "classifier", "network": result.network, "features": result.features}
        low, high = result.interval
        scores[result.uri] = ModelScores(name, params, {metric: result.accuracy}, {"accuracy": (low, high)})
        summary.append(f"{name:20} {metric} {result.accuracy:.3f} ({low:.3f} to {high:.3f})  {result.uri}")
    example = max((clip.path for clip in dataset.recordings[:50]), key=lambda p: p.stat().st_size) if dataset else None
    return ClassificationEvaluation(
        scores,
        tags={
            "bank": metadata.bank,
            "synthetic": metadata.synthetic,
            "test_data": metadata.fingerprint(metadata.folds),
        },
        notes=notes,
        summary=summary,
        results=dict(zip(names, results, strict=True)),
        is_cross_validation=is_cross_validation,
        example_clip=example,
    )


def _count_confusions(class_count: int, reference: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    counts = np.zeros((class_count, class_count), int)
    np.add.at(counts, (reference, predicted), 1)
    return counts


def _count_fold_confusions(model: ClassifierModel) -> np.ndarray:
    class_count, vote = len(model.info.classes), model.info.vote
    folds = unpack_fold_scores(model).values()
    return np.stack([_count_confusions(class_count, f.held_labels, f.predict_held_out(vote=vote)) for f in folds])


def _select_test_clips(dataset: Dataset, models: Sequence[ClassifierModel]) -> tuple[list[Path], list[str], list[str]]:
    """Return the paths and labels of the clips that no model trained on, in the classes that all have; and notes."""
    training_clips = {clip for model in models for clip in model.info.training_clips}
    shared_classes, notes = set.intersection(*(set(model.info.classes) for model in models)), []
    if not shared_classes & set(dataset.classes):
        names = format_name_list(sorted(shared_classes), 10)
        raise SedError(f"{dataset.root}: has none of the classes that the models share: {names}")
    if unknown_classes := sorted(set(dataset.classes) - shared_classes):
        notes.append(f"Left out the classes that a model lacks: {format_name_list(unknown_classes)}.")
    if excluded_count := sum(is_seen(clip, training_clips) for clip in dataset.recordings):
        notes.append(f"Left out {excluded_count} clips that a model was trained on.")
    clips = [clip for clip in dataset.recordings if clip.label in shared_classes and not is_seen(clip, training_clips)]
    if not clips:
        raise SedError(f"{dataset.root}: the models were trained on all these clips, and not all with these folds")
    return [clip.path for clip in clips], [str(clip.label) for clip in clips], notes


def _count_test_confusions(model: ClassifierModel, paths: Sequence[Path], labels: Sequence[str]) -> np.ndarray:
    classifier, problems = Classifier(model), []
    class_indices = {label: index for index, label in enumerate(classifier.classes)}

    def predict_index(path: Path) -> int | None:
        try:
            return class_indices[classifier.classify(path).label]
        except SedError as error:  # all unreadable clips are reported together
            problems.append(str(error))
            return None

    with open_thread_pool(get_cpu_count()) as pool:
        results = pool.map(predict_index, paths, buffersize=8 * get_cpu_count())
        predicted = list(track_progress(results, "Classifying", len(paths)))
    if problems:
        raise combine_problems(sorted(problems))
    reference = np.array([class_indices[label] for label in labels])
    return _count_confusions(len(class_indices), reference, np.array(predicted))[None]
