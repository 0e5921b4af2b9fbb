"""The training loop: one epoch of gradient descent on a task's objective."""

import copy
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sed.errors import SedError, TrainingFailed
from sed.networks.base import Network
from sed.training.optimizers import CumulativeL1, Muon
from sed.training.results import Arrays
from sed.training.settings import Optimization

_WARM_UP_FRACTION = 0.05
_MAX_BFLOAT16_CELLS = 600  # on a CPU, wider recurrent layers are slower in bfloat16 than in float32


def choose_device(name: str) -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. Raises `SedError` if CUDA is requested and unavailable."""
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise SedError("PyTorch finds no CUDA device here; use `--device cpu`")
    return torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)


def supports_fast_bfloat16(device: torch.device, recurrent_size: int) -> bool:
    """Return whether bfloat16 is safe and faster than float32 for a network with `recurrent_size` cells."""
    if device.type == "cuda":
        # Autocast always runs cuDNN's recurrent layers in float16, where small gradients underflow.
        return not recurrent_size and torch.cuda.is_bf16_supported(including_emulation=False)
    return recurrent_size <= _MAX_BFLOAT16_CELLS and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def sample_band_mask(inputs: Tensor, max_fraction: float, axis: int) -> Tensor:
    """Return a mask for (batch, frames, features): per example, a random band of up to `max_fraction` of `axis`."""
    size = inputs.shape[axis]
    center, width = torch.rand(2, len(inputs), 1, device=inputs.device) * size
    mask = (torch.arange(size, device=inputs.device) - center).abs() < width * max_fraction / 2
    return mask.unsqueeze(3 - axis)


class Objective[N: Network](ABC):
    """What a task gives the loop for one fold: a new network, batches, a loss and a validation score.

    Attributes:
        keeps_last_epoch: Whether to keep the last epoch's weights instead of the best epoch's.
    """

    network: N
    device: torch.device
    batch_size: int
    keeps_last_epoch = False

    def get_cached_arrays(self) -> Arrays:
        """Return arrays to store in the checkpoint, so that the next epoch need not recompute them."""
        return {}

    @abstractmethod
    def create_batches(self, rng: np.random.Generator) -> tuple[int, Iterator[Any]]:
        """Return the number of batches in one epoch, and the batches."""

    @abstractmethod
    def compute_loss(self, batch: Any, autocast: torch.autocast) -> Tensor:
        """Return the scalar loss of `self.network`, which must be called under `autocast`."""

    @abstractmethod
    def compute_validation_score(self, network: N) -> float:
        """Return the score to maximize, or NaN if the network makes no positive prediction."""

    @abstractmethod
    def finalize_fold(self, network: N) -> tuple[dict[str, float], Arrays]:
        """Return the metrics of the selected network, and the arrays that model assembly needs."""


class Trainer:
    """Optimizes an objective's network.

    Attributes:
        network: The network to validate and keep: the moving average if `average` is set, else the trained one.
    """

    def __init__(self, settings: Optimization, objective: Objective, epoch_count: int) -> None:
        self._settings, self._objective, self._epoch_count = settings, objective, epoch_count
        self._average_count = 0
        self._trained = trained = objective.network.to(objective.device)
        # Moving the copy also makes its recurrent weights contiguous, as cuDNN requires.
        self.network = copy.deepcopy(trained).to(objective.device) if settings.average else trained
        self._bfloat16 = settings.bfloat16 and supports_fast_bfloat16(objective.device, trained.recurrent_size)
        groups = trained.get_parameter_groups()
        self._weights = [*groups.hidden, *groups.output]
        adam_weights = groups.output if settings.muon else self._weights
        adam_groups: list[dict] = [{"params": adam_weights}, {"params": groups.biases, "weight_decay": 0}]
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(adam_groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
        ]
        if settings.muon and groups.hidden:
            dtype = torch.bfloat16 if self._bfloat16 else torch.float32
            self._optimizers.append(Muon(groups.hidden, settings.learning_rate, settings.weight_decay, dtype))
        if settings.l1:
            self._optimizers.append(CumulativeL1(adam_weights, settings.learning_rate, settings.l1))

    def serialize_state(self) -> bytes:
        """Return the state of the networks and the optimizers."""
        state_dicts = [component.state_dict() for component in self._get_components()]
        torch.save((self._average_count, state_dicts), file := io.BytesIO())
        return file.getvalue()

    def restore_state(self, state: bytes) -> None:
        """Invert `serialize_state`."""
        self._average_count, state_dicts = torch.load(io.BytesIO(state), "cpu", weights_only=True)
        for component, state_dict in zip(self._get_components(), state_dicts, strict=True):
            component.load_state_dict(state_dict)

    def _get_components(self) -> list[Any]:
        return [self._trained, self.network, *self._optimizers]

    def train_epoch(self, number: int, rng: np.random.Generator) -> float:
        """Train epoch `number`, counted from 1, and return its mean loss.

        Raises:
            TrainingFailed: If the loss or the gradient is not finite.
        """
        settings, total_loss = self._settings, 0.0
        self._trained.train()
        batch_count, batches = self._objective.create_batches(rng)
        for index, batch in enumerate(batches):
            if settings.anneal:
                self._set_learning_rate((number - 1 + (index + 0.5) / batch_count) / self._epoch_count)
            total_loss += self.train_step(batch)
            if not math.isfinite(total_loss):
                raise TrainingFailed(f"diverged in epoch {number}; a lower learning_rate may help")
            if settings.average:
                self._update_average(settings.average * batch_count)
        return total_loss / batch_count

    def train_step(self, batch: Any) -> float:
        """Update the weights on one batch. Returns its loss, or NaN if the gradient is not finite."""
        autocast = torch.autocast(self._objective.device.type, torch.bfloat16, enabled=self._bfloat16)
        loss = self._objective.compute_loss(batch, autocast)
        self._trained.zero_grad()
        loss.backward()
        if self._settings.l2:
            for weights in self._weights:
                weights.grad.add_(weights.detach(), alpha=self._settings.l2)
        gradient_norm = torch.nn.utils.clip_grad_norm_(self._trained.parameters(), 1, foreach=True)
        for optimizer in self._optimizers:
            optimizer.step()
        return loss.item() if gradient_norm.isfinite() else math.nan

    def _set_learning_rate(self, progress: float) -> None:
        factor = min(progress / _WARM_UP_FRACTION, (1 + math.cos(math.pi * progress)) / 2)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self._settings.learning_rate * factor

    def _update_average(self, horizon_steps: float) -> None:
        self._average_count += 1
        # The horizon is short at first, so that the random initialization decays quickly.
        weight = min(1, max(1 / horizon_steps, 4 / self._average_count))
        for mean, values in zip(self.network.state_dict().values(), self._trained.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(values, weight)
