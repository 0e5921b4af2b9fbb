"""The interface of a task. Code above this package never branches on which task it has."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from sed import __version__
from sed.inference.model_file import AnyModel
from sed.tasks.comparison import ValidatedModel, ValidationCounts
from sed.training.results import LabelType, TrainingSpec, TrainingState, compute_mean_score
from sed.training.settings import AnyRecipe

if TYPE_CHECKING:
    from sed.training.loop import Objective

# One number for all classes, numbers by class, or texts such as `0.8` and `dog=0.9`.
type Thresholds = float | Mapping[str, float] | Sequence[str] | None
type Table = tuple[list[str], list[list[Any]]]  # a header and rows


class StoreMetadata(Protocol):
    """What the metadata of every feature store provides."""

    @property
    def classes(self) -> list[str]: ...
    @property
    def bank(self) -> str: ...
    @property
    def synthetic(self) -> bool: ...
    @property
    def folds(self) -> dict[int, str]: ...
    def fingerprint(self, folds: Iterable[int]) -> str: ...


@dataclass(frozen=True)
class ModelScores:
    """One model's result in an evaluation.

    Attributes:
        name: A short name that is unique within the evaluation.
        params: What describes the model and the test, for its MLflow run.
        metrics: By their names in MLflow, such as `test_bac2`.
        intervals: 95% intervals, by metric names without a prefix, such as `bac2`.
    """

    name: str
    params: dict[str, object]
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Evaluation:
    """Several models on the same data. Each task's subclass adds what its report shows.

    Attributes:
        scores: By model URI.
        tags: What identifies the test data.
        notes: Caveats on the metrics.
        summary: The main metrics as lines of text.
    """

    scores: dict[str, ModelScores]
    tags: dict[str, object]
    notes: list[str]
    summary: list[str] = field(repr=False)


class Task[R: AnyRecipe, M: AnyModel](ABC):
    """Data preparation, training, model assembly and evaluation for one kind of model.

    A task holds no state. `train_epoch`, `finalize_early` and `assemble_model` run on workers, which have only the
    feature store. The other methods run on the driver, and import torch only if they need it.

    Attributes:
        name: The `task` of its recipes.
        label_types: Those of its models. The first is the default.
        score_name: The validation metric by which epochs, trials and champions are selected.
        reported_metrics: The keys of a model's provenance that are shown and returned after training, if present.
    """

    name: ClassVar[str]
    label_types: ClassVar[tuple[LabelType, ...]]
    score_name: ClassVar[str]
    reported_metrics: ClassVar[tuple[str, ...]]

    @abstractmethod
    def select_label_types(self, requested: str | None) -> tuple[LabelType, ...]:
        """Return the label types that `--labels` selects, or all if it is None. Raises `SedError` if it is invalid."""

    @abstractmethod
    def get_run_name(self, spec: TrainingSpec[R]) -> str:
        """Return the name of the MLflow run of `sedlab train`."""

    @abstractmethod
    def describe_model(self, labels: str) -> str:
        """Return the description of a registered model."""

    @abstractmethod
    def write_store(self, data: Path, output: Path, recipe: R) -> None:
        """Compute the features of `data`, and write them to `output`."""

    @abstractmethod
    def prepare_data(self, data: Path, recipe: R, explicit: Collection[str]) -> tuple[Path, StoreMetadata, R]:
        """Return the feature store of `data`, its metadata, and `recipe` with the settings that depend on the data.

        Raises:
            SedError: If the data is invalid, or is a store that contradicts one of the `explicit` settings.
        """

    def check_spec(self, spec: TrainingSpec[R]) -> None:  # noqa: B027
        """Raise `SedError` if the parts of `spec` do not fit together."""

    @abstractmethod
    def open_objective(self, spec: TrainingSpec[R], state: TrainingState) -> AbstractContextManager[Objective]:
        """Open the feature store, and return the network, batches, loss and validation of `state`'s fold."""

    def train_epoch(self, spec: TrainingSpec, state: TrainingState, rng: np.random.Generator) -> TrainingState:
        """Return `state` one epoch later."""
        import torch

        from sed.training.epochs import run_epoch

        torch.manual_seed(int(rng.integers(1 << 62)))
        with self.open_objective(spec, state) as objective:
            return run_epoch(spec.recipe, objective, state, rng)

    def finalize_early(self, spec: TrainingSpec, state: TrainingState) -> TrainingState:
        """Finalize an unfinished training at its best epoch so far."""
        from sed.training.epochs import stop_training

        with self.open_objective(spec, state) as objective:
            return stop_training(spec.recipe, objective, state)

    @abstractmethod
    def assemble_model(self, spec: TrainingSpec[R], results: Sequence[TrainingState], final: TrainingState) -> M:
        """Return the model of the training `final`, calibrated on the held-out scores of the folds' `results`."""

    def verify_model(self, model: M, data: Path) -> M:
        """Run `model` on its training `data` as users will, and return it with any defect repaired or recorded."""
        return model

    def complete_model(
        self, model: M, data: Path, spec: TrainingSpec[R], results: Sequence[TrainingState]
    ) -> ValidatedModel[M]:
        """Return the verified `model`, with what its card and later comparisons need of the folds' `results`."""
        return ValidatedModel(self.verify_model(model, data))

    def get_metrics(self, model: M) -> dict[str, float]:
        """Return those of `reported_metrics` that are defined for `model`."""
        return {name: model.info.provenance[name] for name in self.reported_metrics if name in model.info.provenance}

    @abstractmethod
    def measure_skill(self, model: M) -> tuple[str, float, float]:
        """Return the name of a class-balanced validation score, its value, and its value for a constant prediction."""

    @abstractmethod
    def count_validation(
        self, data: Path, spec: TrainingSpec[R], models: Sequence[ValidatedModel[M]]
    ) -> ValidationCounts:
        """Score `models` on the validation data of the first, which was trained on `data` with `spec`.

        Only items that every model can score with a network that was not trained on them are counted.

        Raises:
            NotComparable: If a model cannot run on this data.
        """

    @abstractmethod
    def tabulate_classes(self, model: M) -> Table:
        """Return each class's validation results, for the model card."""

    @abstractmethod
    def list_terms(self, model: M) -> list[str]:
        """Return a sentence for each part of `model` that has terms of use, apart from its training data."""

    @abstractmethod
    def override_thresholds(self, model: M, thresholds: Thresholds) -> M:
        """Return `model` with other thresholds. Raises `SedError` if they are invalid, or it has none."""

    @abstractmethod
    def evaluate_models(
        self, data: Path, models: Mapping[str, M], recipe: AnyRecipe, explicit: Collection[str]
    ) -> Evaluation:
        """Test `models`, given by URI, on the same part of `data`. `explicit` names the settings that the user gave."""

    def create_provenance(
        self, spec: TrainingSpec[R], metadata: StoreMetadata, results: Sequence[TrainingState], final: TrainingState
    ) -> dict[str, Any]:
        """Return the keys that every model's provenance has."""
        return {
            "sedlab": __version__,
            "bank": metadata.bank,
            "synthetic": metadata.synthetic,
            "validation_data": metadata.fingerprint(result.fold for result in results if result.fold is not None),
            self.score_name: compute_mean_score(results),
            "epochs": final.best_epoch,
            "recipe": spec.recipe.get_settings(),
        }


def number_duplicates(names: Sequence[str]) -> list[str]:
    """Append its position, counted from 1, to each name that occurs more than once."""
    return [name if names.count(name) == 1 else f"{name}-{index}" for index, name in enumerate(names, 1)]
