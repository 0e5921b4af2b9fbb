"""Sound event detection as a `Task`. Modules that import torch or SciPy are imported where they are used."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import isnan
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, ClassVar

from sed.errors import SedError
from sed.features.mixture_store import MixtureFeatureStore, MixtureStoreMetadata
from sed.files import REGISTRY_DIRECTORY
from sed.inference.model_file import DetectorModel, read_model
from sed.inference.rules import override_rules, parse_per_class
from sed.progress import log_message
from sed.tasks.base import Evaluation, Table, Task, Thresholds
from sed.tasks.comparison import ValidatedModel, ValidationCounts
from sed.tasks.detection.data import prepare_training_store, write_feature_store
from sed.training.recipes import load_detector_recipe
from sed.training.results import LabelType, TrainingSpec, TrainingState
from sed.training.settings import AnyRecipe, Recipe

if TYPE_CHECKING:
    from sed.training.loop import Objective

_CHANCE = 0.5  # BAC1 of a constant prediction


class DetectionTask(Task[Recipe, DetectorModel]):
    name: ClassVar[str] = Recipe.task
    label_types: ClassVar[tuple[LabelType, ...]] = ("instant", "block")
    score_name: ClassVar[str] = "val_bac1"
    reported_metrics: ClassVar[tuple[str, ...]] = ("val_bac1", "val_event_f1")

    def select_label_types(self, requested: str | None) -> tuple[LabelType, ...]:
        if selected := tuple(labels for labels in self.label_types if requested in (labels, "both", None)):
            return selected
        raise SedError(f"labels must be instant or block, not {requested!r}")

    def get_run_name(self, spec: TrainingSpec[Recipe]) -> str:
        return f"train-{spec.recipe.network}-{spec.labels}"

    def describe_model(self, labels: str) -> str:
        return f"Sound event detector with {labels} labels"

    def write_store(self, data: Path, output: Path, recipe: Recipe) -> None:
        write_feature_store(data, output, recipe)

    def prepare_data(
        self, data: Path, recipe: Recipe, explicit: Collection[str]
    ) -> tuple[Path, MixtureStoreMetadata, Recipe]:
        return prepare_training_store(data, recipe, explicit)

    def check_spec(self, spec: TrainingSpec[Recipe]) -> None:
        if not spec.base:
            return
        with MixtureFeatureStore(spec.data, "train") as store:
            metadata, expected = store.info, spec.base.info.front_end
        if metadata.front_end != expected:
            raise SedError(f"the set holds {metadata.front_end.describe()}, but the model takes {expected.describe()}")
        if _count_leaked_clips(spec, metadata, spec.recipe.folds):
            log_message(
                "The model to start from was trained on some of the validation clips. "
                "The validation score is therefore too high, and promotion compares only on the other clips."
            )

    @contextmanager
    def open_objective(self, spec: TrainingSpec[Recipe], state: TrainingState) -> Iterator[Objective]:
        from sed.tasks.detection.training import DetectionObjective

        with MixtureFeatureStore(spec.data, "train") as store:
            yield DetectionObjective(spec, store, state.fold, state.batch_size, is_new=not state.curve)

    def assemble_model(
        self, spec: TrainingSpec[Recipe], results: Sequence[TrainingState], final: TrainingState
    ) -> DetectorModel:
        from sed.tasks.detection.assembly import assemble_detector

        with MixtureFeatureStore(spec.data, "train") as store:
            provenance = self.create_provenance(spec, store.info, results, final)
            # A fold without a positive prediction fails a search's trial, but in a model's mean it counts as chance.
            provenance[self.score_name] = fmean(_CHANCE if isnan(result.score) else result.score for result in results)
            folds = [result.fold for result in results if result.fold is not None]
            provenance["leaked_validation_clips"] = _count_leaked_clips(spec, store.info, folds)
            return assemble_detector(spec, store, results, final, provenance)

    def verify_model(self, model: DetectorModel, data: Path) -> DetectorModel:
        from sed.tasks.detection.verification import repair_rules, score_training_examples

        return repair_rules(model, score_training_examples(model, data))

    def complete_model(
        self, model: DetectorModel, data: Path, spec: TrainingSpec[Recipe], results: Sequence[TrainingState]
    ) -> ValidatedModel[DetectorModel]:
        from sed.tasks.detection.class_results import compute_class_results
        from sed.tasks.detection.fold_networks import serialize_fold_networks

        model = self.verify_model(model, data)
        with MixtureFeatureStore(spec.data, "train") as store:
            provenance = model.info.provenance | {"class_results": compute_class_results(model, store, results)}
            fold_models = serialize_fold_networks(spec, store.info, results)
        return ValidatedModel(replace(model, info=model.info.replace(provenance=provenance)), fold_models)

    def measure_skill(self, model: DetectorModel) -> tuple[str, float, float]:
        return self.score_name, model.info.provenance[self.score_name], _CHANCE

    def count_validation(
        self, data: Path, spec: TrainingSpec[Recipe], models: Sequence[ValidatedModel[DetectorModel]]
    ) -> ValidationCounts:
        from sed.tasks.detection.comparison import count_detections

        return count_detections(data, spec, models)

    def tabulate_classes(self, model: DetectorModel) -> Table:
        rows: list[list[object]] = []
        for label, rule in zip(model.info.classes, model.info.rules, strict=True):
            counts = model.info.provenance.get("class_results", {}).get(label, {})
            recall = counts["hits"] / counts["events"] if counts.get("events") else None
            rate = round(counts["false_alarms"] / counts["hours"]) if counts.get("hours") else None
            rows.append([label, f"{rule.threshold:.4g}", counts.get("events"), recall, rate])
        return ["Class", "Threshold", "Validation events", "Recall", "False alarms per hour"], rows

    def list_terms(self, model: DetectorModel) -> list[str]:
        terms, provenance = [], model.info.provenance
        if encoder := model.info.front_end.encoder:
            terms.append(f"It contains the encoder {encoder.name}, whose licence applies.")
            if provenance["recipe"].get("background") != "none":
                terms.append("If it was trained with a background model, that model's terms apply.")
        if ancestor := provenance.get("base"):
            bundled = {read_model(path).info.provenance["training_data"] for path in REGISTRY_DIRECTORY.glob("*.sed")}
            while ancestor and ancestor.get("training_data") not in bundled:
                ancestor = ancestor.get("base")
            terms.append(
                "It is fine-tuned from a bundled model, so it is for non-commercial use (CC BY-NC 3.0)."
                if ancestor
                else "It is fine-tuned from another model, whose terms apply."
            )
        return terms

    def override_thresholds(self, model: DetectorModel, thresholds: Thresholds) -> DetectorModel:
        info = model.info
        if isinstance(thresholds, Sequence):
            thresholds = parse_per_class([thresholds] if isinstance(thresholds, str) else thresholds, info.classes)
        rules = override_rules(dict(zip(info.classes, info.rules, strict=True)), {"threshold": thresholds})
        return replace(model, info=info.replace(rules=rules))

    def evaluate_models(
        self, data: Path, models: Mapping[str, DetectorModel], recipe: AnyRecipe, explicit: Collection[str]
    ) -> Evaluation:
        from sed.tasks.detection.evaluation import evaluate_detectors

        test_recipe = recipe if isinstance(recipe, Recipe) else load_detector_recipe("default")
        return evaluate_detectors(data, models, test_recipe, explicit)


def _count_leaked_clips(spec: TrainingSpec[Recipe], metadata: MixtureStoreMetadata, folds: Sequence[int]) -> int:
    """Return how many digests of the validation `folds` the base model's training data has too."""
    validation_clips = {clip for fold in folds for clip in metadata.clips[fold]}
    return len(validation_clips.intersection(spec.base.info.training_clips)) if spec.base else 0
