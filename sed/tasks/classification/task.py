"""Clip classification as a `Task`. Modules that import torch or SciPy are imported where they are used."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sed.errors import SedError
from sed.features.clip_store import ClipFeatureStore, ClipStoreMetadata
from sed.inference.model_file import ClassifierModel
from sed.tasks.base import Evaluation, Table, Task, Thresholds
from sed.tasks.classification.data import prepare_clip_store, write_feature_store
from sed.tasks.comparison import ValidatedModel, ValidationCounts
from sed.training.results import LabelType, TrainingSpec, TrainingState, compute_mean_metrics
from sed.training.settings import AnyRecipe, ClipRecipe, DatasetSettings, EstimatorRecipe

if TYPE_CHECKING:
    from sed.training.loop import Objective


class ClassificationTask(Task[ClipRecipe, ClassifierModel]):
    name: ClassVar[str] = ClipRecipe.task
    label_types: ClassVar[tuple[LabelType, ...]] = ("classifier",)
    score_name: ClassVar[str] = "inner_accuracy"
    reported_metrics: ClassVar[tuple[str, ...]] = ("inner_accuracy", "val_accuracy")

    def select_label_types(self, requested: str | None) -> tuple[LabelType, ...]:
        if requested:
            raise SedError("`--labels` is for detectors; a classifier gives each clip one label")
        return self.label_types

    def get_run_name(self, spec: TrainingSpec[ClipRecipe]) -> str:
        return f"train-{spec.recipe.network}-{spec.recipe.features}"

    def describe_model(self, labels: str) -> str:
        return "Clip classifier"

    def write_store(self, data: Path, output: Path, recipe: ClipRecipe) -> None:
        write_feature_store(data, output, recipe)

    def prepare_data(
        self, data: Path, recipe: ClipRecipe, explicit: Collection[str]
    ) -> tuple[Path, ClipStoreMetadata, ClipRecipe]:
        return prepare_clip_store(data, recipe, explicit)

    @contextmanager
    def open_objective(self, spec: TrainingSpec, state: TrainingState) -> Iterator[Objective]:
        from sed.tasks.classification.training import ClassificationObjective

        with ClipFeatureStore(spec.data) as store:
            yield ClassificationObjective(spec, store, state)

    def train_epoch(self, spec: TrainingSpec, state: TrainingState, rng: np.random.Generator) -> TrainingState:
        if not isinstance(spec.recipe, EstimatorRecipe):
            return super().train_epoch(spec, state, rng)
        from sed.tasks.classification.training import fit_estimator

        with ClipFeatureStore(spec.data) as store:
            return fit_estimator(spec, store, state, rng)

    def assemble_model(
        self, spec: TrainingSpec[ClipRecipe], results: Sequence[TrainingState], final: TrainingState
    ) -> ClassifierModel:
        from sed.tasks.classification.assembly import assemble_classifier
        from sed.tasks.classification.comparison import add_validation_clips

        with ClipFeatureStore(spec.data) as store:
            provenance = self.create_provenance(spec, store.info, results, final)
            provenance |= compute_mean_metrics(results, self.score_name)
            return add_validation_clips(assemble_classifier(spec.recipe, store, results, final, provenance), store)

    def measure_skill(self, model: ClassifierModel) -> tuple[str, float, float]:
        """Accuracy would hide a model that always predicts the largest class."""
        recalls = [recall for _, _, recall, _ in self.tabulate_classes(model)[1] if recall is not None]
        return "mean inner recall", float(np.mean(recalls)), 1 / len(model.info.classes)

    def count_validation(
        self, data: Path, spec: TrainingSpec[ClipRecipe], models: Sequence[ValidatedModel[ClassifierModel]]
    ) -> ValidationCounts:
        from sed.tasks.classification.comparison import count_classifications

        return count_classifications(data, spec.recipe, [validated.model for validated in models])

    def tabulate_classes(self, model: ClassifierModel) -> Table:
        from sed.tasks.classification.comparison import list_inner_clips

        clips = list_inner_clips(model)
        totals, predicted = Counter(clip.label for clip in clips), Counter(clip.predicted for clip in clips)
        hits = Counter(clip.label for clip in clips if clip.label == clip.predicted)
        rows = [
            [
                label,
                totals[label],
                *(hits[label] / count if count else None for count in (totals[label], predicted[label])),
            ]
            for label in model.info.classes
        ]
        return ["Class", "Inner clips, over all folds", "Recall", "Precision"], rows

    def list_terms(self, model: ClassifierModel) -> list[str]:
        front_ends = [member.front_end for member in model.info.members]
        encoders = sorted({front_end.encoder.name for front_end in front_ends if front_end.encoder})
        terms = [f"It contains the encoder {name}, whose licence applies." for name in encoders]
        if any(front_end.name.startswith("smile") for front_end in front_ends):
            terms.append("It needs openSMILE, whose licence forbids commercial use.")
        return terms

    def override_thresholds(self, model: ClassifierModel, thresholds: Thresholds) -> ClassifierModel:
        raise SedError("`--threshold` is for detectors; a classifier gives each clip its most probable label")

    def evaluate_models(
        self, data: Path, models: Mapping[str, ClassifierModel], recipe: AnyRecipe, explicit: Collection[str]
    ) -> Evaluation:
        from sed.tasks.classification.evaluation import evaluate_classifiers

        if unused := set(explicit) - DatasetSettings.model_fields.keys():
            raise SedError(f"{', '.join(sorted(unused))}: only for detectors; classifiers are tested on whole clips")
        return evaluate_classifiers(data, models, DatasetSettings.from_config(recipe))
