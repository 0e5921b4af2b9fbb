"""The arguments and the result that `train` and `search` have in common.

This module does not import mlflow, so that workers can start before the driver does.
"""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from sed.errors import SedError
from sed.execution.executors import Pool, open_pool
from sed.inference.model_file import DetectorModel
from sed.parallel import get_cpu_count
from sed.tasks.base import StoreMetadata, Task
from sed.tasks.registry import get_recipe_task
from sed.tracking.policy import Decision, Policy
from sed.training.results import LabelType, TrainingSpec
from sed.training.settings import AnyRecipe, Optimization


@dataclass(frozen=True)
class TrainingResult:
    """A trained model.

    Attributes:
        uri: `models:/NAME/VERSION` if it was registered, and `runs:/ID/model` otherwise. `sed.load` takes either.
        run_id: The MLflow run that holds it.
        labels: `instant`, `block` or `classifier`.
        metrics: Means over the validation folds, such as `val_bac1` or `val_accuracy`.
        undetected_classes: The classes that a detector does not detect in its own training data.
        decision: What the promotion policy decided and why, or None if the model was not registered.
    """

    uri: str
    run_id: str
    labels: str
    metrics: dict[str, float]
    undetected_classes: tuple[str, ...]
    decision: Decision | None = None

    @property
    def is_champion(self) -> bool:
        """Whether it was the champion of its registered model when the call returned."""
        return self.decision is not None and self.decision.is_promoted


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """Validated arguments. `explicit` names the settings that the user gave, and `base` is the model to fine-tune."""

    data: Path
    recipe: AnyRecipe
    explicit: Collection[str]
    base: DetectorModel | None
    name: str | None
    policy: Policy
    workers: int | None
    device: str
    scheduler: str | None
    tracking_uri: str | None
    experiment: str | None

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise SedError(f"{self.name!r} cannot name a model: use letters, digits, `.`, `_` and `-`")
        if self.workers is not None and self.workers < 1:
            raise SedError(f"workers must be at least 1, not {self.workers}")
        if self.device not in ("auto", "cpu", "cuda"):
            raise SedError(f"device must be auto, cpu or cuda, not {self.device!r}")
        if self.device == "cuda" and not isinstance(self.recipe, Optimization):
            raise SedError(f"`--device cuda` has no effect: the network {self.recipe.network} is fitted on the CPU")

    @property
    def task(self) -> Task:
        return get_recipe_task(self.recipe)

    def select_label_types(self, labels: str | None) -> tuple[LabelType, ...]:
        """Return the label types that `labels` selects. By default, that of `base`, or else all of the task's."""
        return self.task.select_label_types(labels or (self.base.info.labels if self.base else None))

    def _get_device(self) -> str:
        return self.device if isinstance(self.recipe, Optimization) else "cpu"

    def open_pool(self, job_count: int) -> AbstractContextManager[Pool]:
        """Start the workers for up to `job_count` concurrent trainings."""
        return open_pool(self._get_device(), self.workers, self.scheduler, job_count)

    def prepare_spec(self, labels: LabelType, job_count: int) -> tuple[TrainingSpec, StoreMetadata]:
        """Prepare the feature store, and resolve the settings that depend on the data."""
        path, metadata, recipe = self.task.prepare_data(self.data, self.recipe, self.explicit)
        spec = TrainingSpec(recipe, path, labels, self._get_device(), min(job_count, get_cpu_count()), self.base)
        self.task.check_spec(spec)
        return spec, metadata
