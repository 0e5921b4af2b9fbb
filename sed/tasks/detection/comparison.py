"""Scoring several detectors on the same validation mixtures, each with a network that was not trained on them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np

from sed.audio.activity import find_runs
from sed.features import extract
from sed.features.mixture_store import INSTANCE_DTYPE, MixtureFeatureStore, get_frame_slice
from sed.inference.model_file import DetectorModel
from sed.synthesis.labels import OFF, ON, TAGGED, is_positive
from sed.synthesis.planning import MixturePlan, plan_mixtures
from sed.synthesis.rendering import render_mixture
from sed.synthesis.settings import SceneSettings
from sed.tasks.comparison import NotComparable, ValidatedModel, ValidationCounts
from sed.tasks.data import is_feature_store, open_dataset
from sed.tasks.detection.calibration import find_balanced_point
from sed.tasks.detection.fold_networks import FoldNetwork, load_networks
from sed.tasks.detection.prediction import predict_logits, sample_instances
from sed.training.results import TrainingSpec
from sed.training.settings import Recipe

_MAX_HOURS = 3
_MAX_RENDERED_HOURS = 1  # if a model needs features that the store lacks


class _Sources(NamedTuple):
    """How a store's mixtures were made: their `plan`, and the digests of each recording's group by its name."""

    plan: MixturePlan
    digests: dict[str, frozenset[str]]


class _ValidationSet:
    """A feature store, with the audio behind it if `data` is a data set that has not changed."""

    def __init__(self, data: Path, recipe: Recipe, store: MixtureFeatureStore) -> None:
        self._data, self._recipe, self.store = data, recipe, store

    @cached_property
    def _sources(self) -> _Sources | None:
        if is_feature_store(self._data):
            return None
        metadata, dataset = self.store.info, open_dataset(self._data, "detection", self._recipe, quiet=True)
        resolved = {name: metadata.settings[name] for name in ("mixing", "synthetic_negatives")}
        settings = SceneSettings.from_config(self._recipe).replace(**resolved)
        plan = plan_mixtures(dataset, settings, "train", metadata.front_end.sample_rate)
        if plan.compute_fingerprints() != metadata.folds:
            return None
        plan.mixtures[:] = [item for item in plan.mixtures if metadata.front_end.count_frames(item.sample_count)]
        return _Sources(plan, {recording.name: recording.group_digests for recording in dataset.recordings})

    def _get_index(self, instance: np.void) -> int:
        return int(np.searchsorted(self.store.instances["start"], instance["start"]))

    def select_networks(self, networks: Sequence[FoldNetwork], fold: int, instances: np.ndarray) -> list[int | None]:
        """Return for each of a fold's `instances` the index of a network that was trained on none of its sources.

        The same fold's network is preferred to the final one, whose larger training set would be an advantage.
        """
        order = sorted(range(len(networks)), key=lambda index: networks[index].fold != fold)
        is_clean = [network.training_clips.isdisjoint(self.store.info.clips[fold]) for network in networks]
        if is_clean[order[0]] or not self._sources:
            return [next((index for index in order if is_clean[index]), None)] * len(instances)
        plan, digests = self._sources
        seen_names = [
            {name for name, group in digests.items() if not network.training_clips.isdisjoint(group)}
            for network in networks
        ]
        selected: list[int | None] = []
        for instance in instances:
            names = {placement.clip.name for placement in plan.mixtures[self._get_index(instance)].iterate_placements()}
            selected.append(next((index for index in order if names.isdisjoint(seen_names[index])), None))
        return selected

    def predict(self, model: DetectorModel, network: FoldNetwork, instances: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the logits (steps, the model's classes) of each instance."""
        front_end = model.info.front_end
        if front_end == self.store.info.front_end:
            yield from predict_logits(network.network, self.store, instances)
            return
        if not self._sources:
            raise NotComparable("it takes other features; train on the audio directory, and do not change it meanwhile")
        plan = self._sources.plan
        for instance in instances:
            audio = render_mixture(plan.mixtures[self._get_index(instance)], plan.hrirs)
            features = extract(
                audio, self.store.info.front_end.sample_rate, front_end, encoder_graph=model.encoder_graph
            )
            row = np.zeros(1, INSTANCE_DTYPE)
            row["frames"] = len(features)
            if len(features) < network.network.stride:
                yield np.zeros((0, len(model.info.classes)), np.float32)
            else:
                single = cast(MixtureFeatureStore, SimpleNamespace(features=features))
                yield from predict_logits(network.network, single, row)


def count_detections(
    data: Path, spec: TrainingSpec[Recipe], models: Sequence[ValidatedModel[DetectorModel]]
) -> ValidationCounts:
    """Count the correct steps of `models` on the validation mixtures of the first, which was trained with `spec`.

    Each model decides at its balanced point on these mixtures, as fold networks have no calibrated one. Steps whose
    label is unknown are not counted. A model never detects a class that it lacks.

    Raises:
        NotComparable: If a model's network or features are not available.
    """
    networks, reference = [load_networks(model) for model in models], models[0].model.info
    with MixtureFeatureStore(spec.data, "train") as store:
        validation_set = _ValidationSet(data, spec.recipe, store)
        has_features = all(model.model.info.front_end == store.info.front_end for model in models)
        max_frames = (_MAX_HOURS if has_features else _MAX_RENDERED_HOURS) * 3600 * store.info.front_end.frame_rate
        instances, choices = _select_instances(validation_set, networks, max_frames)
        stride = reference.architecture.stride
        codes = [store.labels[spec.labels][get_frame_slice(row)][stride - 1 :: stride] for row in instances]
        hits = []
        for model, model_networks, model_choices in zip(models, networks, choices.T, strict=True):
            logits = {}
            for choice in np.unique(model_choices):
                indices = np.flatnonzero(model_choices == choice)
                outputs = validation_set.predict(model.model, model_networks[choice], instances[indices])
                for index, output in zip(indices.tolist(), outputs, strict=True):
                    logits[index] = _align_logits(output, model.model, models[0].model, codes[index])
            hits.append(_count_hits([logits[index] for index in range(len(instances))], codes, len(reference.classes)))
    totals = [
        np.stack([(is_positive(row) | (row == TAGGED)).sum(axis=0), (row == OFF).sum(axis=0)], 1) for row in codes
    ]
    shape = len(instances), len(reference.classes), 2
    return ValidationCounts(
        reference.classes, np.array(hits), np.reshape(totals, shape), instances["recording"], instances["fold"]
    )


def _select_instances(
    validation_set: _ValidationSet, networks: Sequence[Sequence[FoldNetwork]], max_frames: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the instances that every model can score, and the index (instances, models) of the network that does."""
    store, choices = validation_set.store, defaultdict(list)
    for fold in (network.fold for network in networks[0] if network.fold is not None):
        instances = store.select_validation_instances(fold)
        for model_networks in networks:
            selected = validation_set.select_networks(model_networks, fold, instances)
            for start, choice in zip(instances["start"].tolist(), selected, strict=True):
                choices[start].append(choice)
    instances = store.instances[np.isin(store.instances["start"], [key for key in choices if None not in choices[key]])]
    instances = instances[instances["frames"] >= max(model_networks[0].network.stride for model_networks in networks)]
    instances = sample_instances(instances, max_frames)
    return instances, np.array([choices[start] for start in instances["start"].tolist()], int).reshape(
        -1, len(networks)
    )


def _align_logits(logits: np.ndarray, model: DetectorModel, reference: DetectorModel, codes: np.ndarray) -> np.ndarray:
    """Return `logits` at the steps and for the classes of `reference`. A tagged span takes its highest logit."""
    aligned = np.full(codes.shape, -np.inf, np.float16)
    if len(logits):
        steps = np.rint((np.arange(len(codes)) + 1) * model.info.clock.rate / reference.info.clock.rate).astype(int) - 1
        columns = {label: column for column, label in enumerate(model.info.classes)}
        shared = [column for column, label in enumerate(reference.info.classes) if label in columns]
        selected = logits[:, [columns[reference.info.classes[column]] for column in shared]]
        aligned[:, shared] = selected[steps.clip(0, len(logits) - 1)].clip(-1e4, 1e4)
    for column in np.flatnonzero((codes == TAGGED).any(axis=0)):
        for start, stop in find_runs(codes[:, column] == TAGGED):
            aligned[start:stop, column] = aligned[start:stop, column].max()
    return aligned


def _count_hits(logits: Sequence[np.ndarray], codes: Sequence[np.ndarray], class_count: int) -> np.ndarray:
    """Return the true positives and the true negatives as (instances, classes, 2)."""
    hits = np.zeros((len(logits), class_count, 2), np.int64)
    if not logits:
        return hits
    owners = np.repeat(np.arange(len(logits)), [len(row) for row in codes])
    all_logits, all_codes = np.concatenate(logits), np.concatenate(codes)
    for column in range(class_count):
        values, column_codes = all_logits[:, column].astype(np.float32), all_codes[:, column]
        positive, negative = (column_codes >= ON) | (column_codes == TAGGED), column_codes == OFF
        is_detected = values > find_balanced_point(values[positive], values[negative])
        for rate, is_correct in enumerate((positive & is_detected, negative & ~is_detected)):
            hits[:, column, rate] = np.bincount(owners[is_correct], minlength=len(logits))
    return hits
