"""The training objective of a detector."""

from collections.abc import Iterator

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d

from sed.features.mixture_store import MixtureFeatureStore
from sed.networks.base import DetectorNetwork
from sed.networks.weights import load_pretrained_weights
from sed.synthesis.labels import OFF, ON, UNCLEAR
from sed.tasks.detection.batches import Batch, PackedSequenceSampler
from sed.tasks.detection.calibration import compute_quantiles
from sed.tasks.detection.prediction import (
    compute_bac1,
    predict_logits,
    sample_instances,
    select_held_out_instances,
    select_reference_instances,
)
from sed.tasks.detection.windows import collect_windows
from sed.training.epochs import get_weight_arrays
from sed.training.loop import Objective, choose_device, sample_band_mask
from sed.training.results import Arrays, TrainingSpec, prefix_arrays
from sed.training.settings import Recipe

_BOUNDARY_FRAMES = 4


def _fit_batch_size(spec: TrainingSpec[Recipe], feature_count: int, device: torch.device) -> int:
    """Halve `batch_size` until it fits in half the total memory. Free memory would make a seeded run vary."""
    total_bytes = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
    config, batch_size = spec.recipe.network_config, spec.recipe.batch_size
    sequence_bytes = 4 * config.estimate_step_memory(feature_count) * spec.recipe.batch_length / config.stride
    while batch_size > 1 and batch_size * sequence_bytes > total_bytes / 2 / spec.concurrent_jobs:
        batch_size //= 2
    return batch_size


class DetectionObjective(Objective[DetectorNetwork]):
    """Class-weighted binary cross-entropy on all training folds but `fold`, with truncated backpropagation.

    A `batch_size` of 0 means the recipe's, reduced to fit in memory. Unless the training `is_new`, a checkpoint is
    about to replace the network's state, so the closed-form parts are not fitted.
    """

    def __init__(
        self,
        spec: TrainingSpec[Recipe],
        store: MixtureFeatureStore,
        fold: int | None,
        batch_size: int = 0,
        *,
        is_new: bool = True,
    ) -> None:
        self._recipe, self._store, self._labels, self._fold = spec.recipe, store, spec.labels, fold
        training_folds = [other for other in store.info.folds if other != fold]
        self._instances, self.device = store.select_instances(training_folds), choose_device(spec.device)
        feature_count, classes = store.info.front_end.size, store.info.classes
        self.network = network = spec.recipe.network_config.build(feature_count, len(classes))
        if spec.base:
            load_pretrained_weights(network, classes, spec.base.weights, spec.base.info.classes)
        else:
            network.mean[:], network.deviation[:] = map(torch.from_numpy, store.compute_standardization(training_folds))
        if is_new and spec.recipe.network_config.uses_windows:
            network.fit_windows(collect_windows(store, self._instances, network.delay_steps))
        self.batch_size = min(batch_size or _fit_batch_size(spec, feature_count, self.device), len(self._instances))
        negatives, positives = np.maximum(1, store.count_class_frames(spec.labels, training_folds))
        # A fixed positive weight shifts the logit at which sensitivity and specificity balance.
        shift = np.log(spec.recipe.positive_weight * positives / negatives) if spec.recipe.positive_weight else 0
        self._balanced_logits = np.where(positives > 1, shift, 0)
        self.keeps_last_epoch = spec.recipe.network_config.ensembles_folds
        self._positive_weights = torch.tensor(
            spec.recipe.positive_weight or negatives / positives, dtype=torch.float32, device=self.device
        )

    def create_batches(self, rng: np.random.Generator) -> tuple[int, Iterator[Batch]]:
        network = self.network
        self._state = network.create_state(self.batch_size)
        pending_shape = self.batch_size, network.delay_steps, len(self._store.info.classes)
        self._pending_targets = torch.full(pending_shape, UNCLEAR, dtype=torch.int8, device=self.device)
        sampler = PackedSequenceSampler(
            self._instances, rng, batch_size=self.batch_size, length=self._recipe.batch_length, stride=network.stride
        )
        return len(sampler), sampler.read_batches(self._store, self._labels)

    def compute_loss(self, batch: Batch, autocast: torch.autocast) -> Tensor:
        """A step's target is the label of its last frame, delayed by the look-ahead. The state carries over."""
        recipe, stride, (features, codes) = self._recipe, self.network.stride, batch
        inputs = torch.from_numpy(features).to(self.device).float()
        targets = torch.from_numpy(codes[:, stride - 1 :: stride]).to(self.device)
        if recipe.restarts:
            restarting = torch.rand(len(inputs), device=self.device) < recipe.restarts
            self._pending_targets[restarting] = UNCLEAR
            for values in self._state.values():
                values[restarting] = 0
        if recipe.masking:
            inputs = torch.where(sample_band_mask(inputs, recipe.masking, 2), self.network.mean, inputs)
        with autocast:
            logits, state = self.network(inputs, self._state)
        self._state = {name: values.detach().clone() for name, values in state.items()}
        targets, self._pending_targets = torch.cat([self._pending_targets, targets], 1).tensor_split(
            [logits.shape[1]], dim=1
        )
        weights = mask = (targets >= OFF).float()
        is_active = (targets >= ON).float()
        if recipe.boundary_weight != 1:
            radius = max(1, _BOUNDARY_FRAMES // stride)
            is_near = max_pool1d(is_active.transpose(1, 2), 2 * radius + 1, 1, radius).transpose(1, 2)
            weights = mask * (1 + (recipe.boundary_weight - 1) * (is_near - is_active))
        total_loss = binary_cross_entropy_with_logits(
            logits.float(), is_active, weights, reduction="sum", pos_weight=self._positive_weights
        )
        return total_loss / mask.sum().clamp(min=1)

    def compute_validation_score(self, network: DetectorNetwork) -> float:
        assert self._fold is not None
        return compute_bac1(
            network,
            self._store,
            self._store.select_validation_instances(self._fold),
            self._labels,
            self._balanced_logits,
        )

    def finalize_fold(self, network: DetectorNetwork) -> tuple[dict[str, float], Arrays]:
        store, weights = self._store, prefix_arrays("weights", get_weight_arrays(network))
        if self._fold is None:
            return {}, weights
        held_out = select_held_out_instances(store, self._fold)
        reference = select_reference_instances(store, self._fold)
        arrays = {
            "logits": np.concatenate(list(predict_logits(network, store, held_out)), dtype=np.float16),
            "quantiles": compute_quantiles(np.concatenate(list(predict_logits(network, store, reference)))),
        }
        training_sample = sample_instances(self._instances, held_out["frames"].sum())
        metrics = {"train_bac1": compute_bac1(network, store, training_sample, self._labels, self._balanced_logits)}
        return metrics, arrays | weights
