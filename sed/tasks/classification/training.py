"""Training a clip classifier: by gradient descent, or in one call."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from sed.export.graphs import export_classifier
from sed.export.quantization import quantize_convolutions
from sed.features.clip_store import ClipFeatureStore
from sed.inference.members import WHOLE_CLIP, score_clip, split_segments, tile_frames
from sed.networks.base import ClassifierNetwork
from sed.networks.config import TrainingClips
from sed.tasks.classification.augmentation import MAX_STRETCH, augment_spectrograms
from sed.tasks.classification.fold_data import FoldData
from sed.training.loop import Objective, choose_device, sample_band_mask
from sed.training.results import Arrays, Epoch, TrainingSpec, TrainingState, prefix_arrays
from sed.training.settings import EstimatorRecipe, GradientRecipe

Batch = tuple[np.ndarray, np.ndarray]
_LABEL_SMOOTHING = 0.1
_MIN_BATCHES_PER_EPOCH = 8
_QUANTIZATION_CLIPS = 128
_INSPECTED_UNITS = 256


def export_member(network: ClassifierNetwork, fold: FoldData, segment_frames: int) -> Arrays:
    """Return the arrays that a model file stores of `network`. `first_layer` is only for reports."""
    graph = export_classifier(network.cpu(), fold.front_end.selected_size)
    if network.is_quantizable:
        clips = fold.training[:: -(-len(fold.training) // _QUANTIZATION_CLIPS)]
        clip_segments = (split_segments(fold.read_frames(clip), segment_frames) for clip in clips)
        graph = quantize_convolutions(graph, [segments[len(segments) // 2].copy() for segments in clip_segments])
    first_layer = next(network.parameters()).detach()[:_INSPECTED_UNITS].numpy().astype(np.float16)
    return {"graph": np.frombuffer(graph, np.uint8), "length": np.array([segment_frames]), "first_layer": first_layer}


def fit_estimator(
    spec: TrainingSpec[EstimatorRecipe], store: ClipFeatureStore, state: TrainingState, rng: np.random.Generator
) -> TrainingState:
    """Fit a classifier that has no epochs, and return `state` as done after one."""
    torch.manual_seed(int(rng.integers(1 << 62)))
    fold = FoldData(spec.recipe, store, state.fold, scaling={})
    config = spec.recipe.network_config

    def fit(indices: np.ndarray) -> tuple[dict[str, float], Arrays]:
        fitted = config.fit(TrainingClips(fold.read_frames, indices, store.labels[indices], fold.class_count), rng)
        return fold.evaluate_member(
            export_member(fitted, fold, WHOLE_CLIP) if isinstance(fitted, ClassifierNetwork) else fitted
        )

    metrics, arrays = fit(fold.training)
    if config.refits_on_validation and len(fold.inner):
        metrics, refitted = fit(np.union1d(fold.training, fold.inner))
        arrays = refitted | {"inner": arrays["inner"]}
    curve = (Epoch(1, math.nan, fold.compute_accuracy(fold.inner, arrays["inner"])),)
    return replace(state, curve=curve, best_epoch=1, done=True, metrics=metrics, arrays=arrays)


class ClassificationObjective(Objective[ClassifierNetwork]):
    """Cross-entropy on random segments. An epoch samples as many from each clip as fit in it, and at least one."""

    def __init__(self, spec: TrainingSpec[GradientRecipe], store: ClipFeatureStore, state: TrainingState) -> None:
        self._recipe = recipe = spec.recipe
        self._fold = fold = FoldData(recipe, store, state.fold, state.get_arrays("scaling"))
        longest_clip = int(store.frames[fold.training].max())
        self._segment_frames = max(1, min(round(recipe.segment / fold.front_end.hop), longest_clip))
        self._augment = recipe.augment and recipe.features.startswith("logmel")
        self.network = recipe.network_config.build(fold.front_end.selected_size, fold.class_count)
        self.device, self.batch_size = choose_device(spec.device), state.batch_size or recipe.batch_size
        self.keeps_last_epoch = recipe.anneal
        self._mean = torch.tensor(fold.scaling["mean"], device=self.device)
        self._deviation = torch.tensor(fold.scaling["deviation"], device=self.device)

    def get_cached_arrays(self) -> Arrays:
        return prefix_arrays("scaling", self._fold.scaling)

    def create_batches(self, rng: np.random.Generator) -> tuple[int, Iterator[Batch]]:
        store, training = self._fold.store, self._fold.training
        clips = np.repeat(training, np.maximum(1, store.frames[training] // self._segment_frames))
        batch_count = max(_MIN_BATCHES_PER_EPOCH, -(-len(clips) // self.batch_size))
        clips = rng.permutation(np.resize(rng.permutation(clips), batch_count * self.batch_size))
        length = math.ceil(self._segment_frames * MAX_STRETCH) if self._augment else self._segment_frames
        columns = self._fold.scaling.get("columns", slice(None))

        def sample_segment(clip: int) -> np.ndarray:
            if (frame_count := store.frames[clip]) >= length * (2 if self._augment else 1):
                return store.read(clip, rng.integers(frame_count - length + 1), length)
            return tile_frames(np.roll(store.read(clip), rng.integers(frame_count), axis=0), length)[:length]

        return batch_count, (
            (np.stack([sample_segment(clip) for clip in batch])[..., columns], store.labels[batch])
            for batch in clips.reshape(batch_count, -1)
        )

    def compute_loss(self, batch: Batch, autocast: torch.autocast) -> Tensor:
        x, labels = (torch.from_numpy(array).to(self.device) for array in batch)
        x, targets = x.float(), one_hot(labels, self._fold.class_count).float()
        if self._augment:
            x, targets = augment_spectrograms(x, targets, self._segment_frames)
        x = (x - self._mean) / self._deviation
        if fraction := self._recipe.masking:
            x = x.masked_fill(sample_band_mask(x, fraction, 1) | sample_band_mask(x, fraction, 2), 0)
        with autocast:
            logits = self.network(x)
        targets = targets.repeat_interleave(logits.shape[1], dim=0)
        return cross_entropy(logits.float().flatten(0, 1), targets, label_smoothing=_LABEL_SMOOTHING)

    @torch.no_grad()
    def compute_validation_score(self, network: ClassifierNetwork) -> float:
        def predict_probabilities(segments: np.ndarray) -> np.ndarray:
            return network.predict(torch.from_numpy(segments).to(self.device))["probabilities"].cpu().numpy()

        fold = self._fold
        network.eval()
        scores = [score_clip(predict_probabilities, fold.read_frames(i), self._segment_frames) for i in fold.inner]
        return fold.compute_accuracy(fold.inner, np.array(scores))

    def finalize_fold(self, network: ClassifierNetwork) -> tuple[dict[str, float], Arrays]:
        return self._fold.evaluate_member(export_member(network, self._fold, self._segment_frames))
