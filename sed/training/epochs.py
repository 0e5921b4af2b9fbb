"""Advancing a `TrainingState` by one epoch, with early stopping and selection of the best epoch."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from sed.errors import TrainingFailed
from sed.training.loop import Objective, Trainer
from sed.training.results import Arrays, Epoch, TrainingState, prefix_arrays
from sed.training.settings import Optimization

_CURVE_POINTS = 6  # validated epochs, where no epoch is selected by its score


def get_weight_arrays(network: nn.Module) -> Arrays:
    """Return a copy of the state dict as NumPy arrays."""
    return {name: values.cpu().numpy().copy() for name, values in network.state_dict().items()}


def load_weight_arrays(network: nn.Module, weights: Arrays) -> None:
    """Invert `get_weight_arrays`."""
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


def run_epoch(
    settings: Optimization, objective: Objective, state: TrainingState, rng: np.random.Generator
) -> TrainingState:
    """Return `state` one epoch later. It is `done` after the last epoch, or after `patience` epochs without gain.

    Raises:
        TrainingFailed: If the training diverges, or ends without a validation score.
    """
    trainer, number = _restore_trainer(settings, objective, state), len(state.curve) + 1
    loss = trainer.train_epoch(number, rng)
    selects_epoch = state.fold is not None and not objective.keeps_last_epoch
    is_curve_point = selects_epoch or number == state.epochs or not number % max(1, state.epochs // _CURVE_POINTS)
    score = math.nan
    if is_curve_point and state.fold is not None:
        score = objective.compute_validation_score(trainer.network)

    best_epoch, best_weights = state.best_epoch, state.get_arrays("best")
    if selects_epoch and score > state.score:
        best_epoch, best_weights = number, get_weight_arrays(trainer.network)
    elif is_curve_point and not selects_epoch:
        best_epoch = number
    curve = (*state.curve, Epoch(number, loss, score))
    state = replace(state, curve=curve, best_epoch=best_epoch, batch_size=objective.batch_size)
    if number >= state.epochs or (selects_epoch and number - best_epoch >= settings.patience):
        return _finalize_state(state, objective, trainer, best_weights)
    checkpoint = {"state": np.frombuffer(trainer.serialize_state(), np.uint8)}
    return replace(state, arrays=checkpoint | prefix_arrays("best", best_weights) | objective.get_cached_arrays())


def stop_training(settings: Optimization, objective: Objective, state: TrainingState) -> TrainingState:
    """Finalize an unfinished training at its best epoch so far."""
    return _finalize_state(state, objective, _restore_trainer(settings, objective, state), state.get_arrays("best"))


def _restore_trainer(settings: Optimization, objective: Objective, state: TrainingState) -> Trainer:
    trainer = Trainer(settings, objective, state.epochs)
    if state.curve:
        trainer.restore_state(state.arrays["state"].tobytes())
    return trainer


def _finalize_state(
    state: TrainingState, objective: Objective, trainer: Trainer, best_weights: Arrays
) -> TrainingState:
    if not state.best_epoch:
        raise TrainingFailed(
            f"no positive predictions on validation fold {state.fold} in any epoch; "
            "lower learning_rate, or check that the fold has events"
        )
    if best_weights:
        load_weight_arrays(trainer.network, best_weights)
    metrics, arrays = objective.finalize_fold(trainer.network)
    return replace(state, done=True, metrics=metrics, arrays=arrays)
