"""Scoring several classifiers on the same inner clips, each with a network that was not trained on them.

A model file holds each fold network's scores of its inner clips, and the digests of those clips.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sed.datasets.groups import is_seen
from sed.features.clip_store import ClipFeatureStore
from sed.inference.classifier import Classifier
from sed.inference.members import combine_scores
from sed.inference.model_file import ClassifierModel
from sed.parallel import get_cpu_count, open_thread_pool
from sed.tasks.classification.fold_data import split_clips
from sed.tasks.classification.fusion import fit_weights, unpack_fold_scores
from sed.tasks.comparison import ValidationCounts
from sed.tasks.data import is_feature_store, open_dataset
from sed.training.settings import DatasetSettings

_WEIGHT_SPLITS = 5
_CLIPS, _GROUPS = "inner_clips", "inner_groups"  # keys of `ClassifierModel.validation`, after the fold


class InnerClip(NamedTuple):
    """One fold's result on one inner clip. `digest` is empty in models that did not store it."""

    fold: int
    digest: str
    group: int
    label: str
    predicted: str


def add_validation_clips(model: ClassifierModel, store: ClipFeatureStore) -> ClassifierModel:
    """Return `model` with the file digest and the source group of each fold's inner clips."""
    groups, first_indices = [], dict[str, int]()
    for index, digests in enumerate(store.info.audio_digests or [[digest] for digest in store.info.clips]):
        groups.append(group := min((first_indices.get(digest, index) for digest in digests), default=index))
        first_indices |= dict.fromkeys(digests, group)
    arrays = {}
    for fold in unpack_fold_scores(model):
        _, inner, _ = split_clips(store, fold)
        arrays[f"{fold}/{_CLIPS}"] = np.array([list(store.info.clips[index].encode()) for index in inner], np.uint8)
        arrays[f"{fold}/{_GROUPS}"] = np.array(groups)[inner]
    return replace(model, validation=model.validation | arrays)


def copy_validation_clips(fused: ClassifierModel, members: Iterable[ClassifierModel]) -> ClassifierModel:
    """Return `fused` with the inner clips of its `members`, which were all validated on the same ones."""
    arrays = {key: values for m in members for key, values in m.validation.items() if key.endswith((_CLIPS, _GROUPS))}
    return replace(fused, validation=fused.validation | arrays)


def list_inner_clips(model: ClassifierModel) -> list[InnerClip]:
    """Return the results on all inner clips. The members' weights are cross-validated within each fold's clips."""
    clips, classes, folds = [], model.info.classes, unpack_fold_scores(model)
    for fold, scores in folds.items():
        count = len(scores.inner_labels)
        digests = [row.tobytes().decode() for row in model.validation.get(f"{fold}/{_CLIPS}", ())] or [""] * count
        groups = model.validation.get(f"{fold}/{_GROUPS}", np.arange(count))
        predicted, parts = np.zeros(count, int), np.arange(count) % _WEIGHT_SPLITS
        for part in np.unique(parts):
            is_other = parts != part
            is_fused = len(scores.inner) > 1
            weights = fit_weights(scores.inner[:, is_other], scores.inner_labels[is_other]) if is_fused else np.ones(1)
            predicted[~is_other] = combine_scores(scores.inner[:, ~is_other], weights, vote=model.info.vote).argmax(
                axis=1
            )
        rows = zip(digests, groups.tolist(), scores.inner_labels, predicted, strict=True)
        clips += [InnerClip(fold, digest, group, classes[true], classes[found]) for digest, group, true, found in rows]
    return clips


def count_classifications(data: Path, settings: DatasetSettings, models: Sequence[ClassifierModel]) -> ValidationCounts:
    """Count the correct labels of `models` on the inner clips of the first, which was trained on `data`."""
    clips, classes = list_inner_clips(models[0]), models[0].info.classes
    predictions = [[clip.predicted for clip in clips], *(_predict(data, settings, m, clips) for m in models[1:])]
    shared = [index for index in range(len(clips)) if all(labels[index] for labels in predictions)]
    totals = np.zeros((len(shared), len(classes), 1), np.int32)
    totals[np.arange(len(shared)), [classes.index(clips[index].label) for index in shared]] = 1
    is_correct = np.array([[labels[index] == clips[index].label for index in shared] for labels in predictions], bool)
    groups, folds = (
        np.array([clips[index].group for index in shared]),
        np.array([clips[index].fold for index in shared]),
    )
    return ValidationCounts(classes, totals * is_correct[:, :, None, None], totals, groups, folds)


def _predict(data: Path, settings: DatasetSettings, model: ClassifierModel, clips: Sequence[InnerClip]) -> list[str]:
    """Return each clip's label from a fold network of `model`, or from `model` if the clip is new to it, or else ""."""
    stored = [clip for clip in list_inner_clips(model) if clip.digest]
    by_fold = {(clip.fold, clip.digest): clip.predicted for clip in stored}
    by_digest = {clip.digest: clip.predicted for clip in stored}
    if (missing := {clip.digest for clip in clips} - by_digest.keys()) and not is_feature_store(data):
        training_clips, classifier = set(model.info.training_clips), Classifier(model)
        paths = {
            recording.file_digest: recording.path
            for recording in open_dataset(data, "classification", settings, require_splits=False, quiet=True).recordings
            if recording.file_digest in missing and not is_seen(recording, training_clips)
        }
        with open_thread_pool(get_cpu_count()) as pool:
            labels = pool.map(lambda path: classifier.classify(path).label, paths.values())
            by_digest |= zip(paths, labels, strict=True)
    return [by_fold.get((clip.fold, clip.digest)) or by_digest.get(clip.digest, "") for clip in clips]
