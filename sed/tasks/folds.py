"""The functions that workers run. Each depends only on its arguments, so it can be repeated on any worker."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sed.inference.model_file import AnyModel
from sed.tasks.registry import get_task
from sed.training.results import TrainingSpec, TrainingState


def train_epoch(spec: TrainingSpec, state: TrainingState) -> TrainingState:
    """Return `state` one epoch later. All randomness is derived from the seed, the fold and the epoch number."""
    start_time, number = time.perf_counter(), len(state.curve) + 1
    rng = np.random.default_rng([spec.recipe.seed, number, *([] if state.fold is None else [1, state.fold])])
    next_state = get_task(spec.labels).train_epoch(spec, state, rng)
    return replace(next_state, seconds=state.seconds + time.perf_counter() - start_time)


def train_to_completion(spec: TrainingSpec, state: TrainingState) -> TrainingState:
    """Run the remaining epochs of one training in this process, without checkpoints."""
    while not state.done:
        state = train_epoch(spec, state)
    return state


def finalize_early(spec: TrainingSpec, state: TrainingState) -> TrainingState:
    """Finalize an unfinished training at its best epoch so far."""
    return get_task(spec.labels).finalize_early(spec, state)


def assemble_model(spec: TrainingSpec, results: Sequence[TrainingState], final: TrainingState) -> AnyModel:
    """Return the model of the training `final`, calibrated on the folds' `results`."""
    return get_task(spec.labels).assemble_model(spec, results, final)
