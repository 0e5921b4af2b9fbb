"""The input and the state of one training. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from sed.inference.model_file import DetectorModel
from sed.training.settings import AnyRecipe

Arrays = dict[str, np.ndarray]
LabelType = Literal["instant", "block", "classifier"]


@dataclass(frozen=True)
class TrainingSpec[R: AnyRecipe]:
    """What all trainings of one recipe have in common.

    Attributes:
        data: The feature store.
        device: A torch device, or `auto`.
        concurrent_jobs: How many trainings may share the machine's memory.
        base: A model whose weights replace the random initialization.
    """

    recipe: R
    data: Path
    labels: LabelType
    device: str = "cpu"
    concurrent_jobs: int = 1
    base: DetectorModel | None = None


class Epoch(NamedTuple):
    """One point of a learning curve. `score` is NaN if the epoch was not validated."""

    number: int
    loss: float
    score: float


@dataclass(frozen=True)
class TrainingState:
    """One training after some number of epochs.

    Attributes:
        fold: The validation fold, or None for the final training on all folds.
        epochs: The most epochs to run.
        batch_size: The batch size in use, or 0 before the first epoch.
        metrics: Those of the selected network, once `done`.
        arrays: Until `done`, the checkpoint to resume from; then, what model assembly needs.
    """

    fold: int | None
    epochs: int
    curve: tuple[Epoch, ...] = ()
    best_epoch: int = 0
    batch_size: int = 0
    seconds: float = 0
    done: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict, compare=False, repr=False)

    @property
    def score(self) -> float:
        """The validation score of the best epoch."""
        return self.curve[self.best_epoch - 1].score if self.best_epoch else -np.inf

    def get_arrays(self, prefix: str) -> Arrays:
        """Return the arrays named PREFIX/NAME, by NAME."""
        return {key.partition("/")[2]: values for key, values in self.arrays.items() if key.startswith(f"{prefix}/")}

    def get_summary(self) -> dict[str, Any]:
        """Return what a study stores of this training, as strict JSON."""
        scores = (*(epoch.score for epoch in self.curve), self.score)
        *curve, score = (value if np.isfinite(value) else None for value in scores)
        return {
            "fold": self.fold,
            "score": score,
            "best_epoch": self.best_epoch,
            "seconds": self.seconds,
            "curve": curve,
        }

    def get_metrics(self, score_name: str) -> dict[str, float]:
        """Return `metrics`, the best epoch, and the score under `score_name`."""
        return {score_name: self.score, "best_epoch": self.best_epoch, **self.metrics}


def prefix_arrays(prefix: str, arrays: Arrays) -> Arrays:
    """Name each array PREFIX/NAME, for `TrainingState.get_arrays`."""
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def compute_mean_metrics(results: Sequence[TrainingState], score_name: str) -> dict[str, float]:
    """Return the mean of each metric over finished folds."""
    metrics = [result.get_metrics(score_name) for result in results]
    return {name: float(np.mean([fold_metrics[name] for fold_metrics in metrics])) for name in metrics[0]}


def compute_mean_score(results: Sequence[TrainingState]) -> float:
    """Return the mean validation score."""
    return float(np.mean([result.score for result in results]))


def create_final_state(results: Sequence[TrainingState]) -> TrainingState:
    """Return a new training on all training folds, for the rounded mean of the folds' best epochs."""
    return TrainingState(None, int(np.mean([result.best_epoch for result in results]) + 0.5))
