"""What identifies a study, and finding the study that a search resumes."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sed.api.requests import TrainingRequest
from sed.errors import SedError
from sed.files import compute_digest
from sed.search.space import Distributions, build_distributions
from sed.search.studies import list_differences
from sed.tasks.base import StoreMetadata
from sed.training.results import LabelType, TrainingSpec
from sed.training.settings import AnyRecipe

_FINGERPRINTED_SETTINGS = ("hrir", "scenes", "test_scenes", "split_version")
_DATA_DEPENDENT_SETTINGS = ("folds", "rate")  # of the settings that studies without `split_version` store
_STORE_KEY = "the tracking store"


@dataclass(frozen=True)
class StudyPlan:
    """A search's prepared data and its definition.

    Attributes:
        defaults: The value to assume for each setting that a stored definition lacks.
    """

    name: str
    spec: TrainingSpec
    metadata: StoreMetadata
    space: Distributions
    definition: dict[str, Any]
    defaults: dict[str, Any]


def define_study(spec: TrainingSpec, metadata: StoreMetadata, space: Distributions) -> dict[str, Any]:
    """Return what must stay the same for trials to be comparable. The keys are stored in studies.

    Files and the split version count through the data's fingerprint.
    """
    base = {"the model to start from": compute_digest(spec.base.info.model_dump_json())} if spec.base else {}
    return {
        **_define_recipe(spec.recipe, space),
        "the list of classes": metadata.classes,
        "the data's fingerprint": metadata.fingerprint(metadata.folds),
        "the first label type": spec.labels,
        **base,
    }


def _define_recipe(recipe: AnyRecipe, space: Distributions) -> dict[str, Any]:
    return {
        **{
            name: value
            for name, value in recipe.get_settings().items()
            if name not in (*space, *_FINGERPRINTED_SETTINGS)
        },
        **{f"the range of {name}": recipe.space[name] for name in space},
        **{f"the schedule's {name}": value for name, value in recipe.schedule},
    }


def plan_study(
    request: TrainingRequest,
    labels: LabelType,
    *,
    name: str | None,
    trial_count: int,
    fixed: Collection[str],
    store_identity: str,
    stored: Mapping[str, Mapping[str, Any]],
) -> StudyPlan:
    """Prepare the data, and select the study to resume or name a new one.

    A study whose definition has no `split_version` has the folds and mixtures of version 1, and resumes with them.

    Args:
        name: The study's name, if the user gave one.
        fixed: The settings that are not searched, because the user or the base model gave their value.
        stored: The definitions of the studies that the search could resume, by name.
    """

    def prepare_plan(request: TrainingRequest) -> StudyPlan:
        spec, metadata = request.prepare_spec(labels, trial_count)
        space = build_distributions(spec.recipe, fixed)
        context = {_STORE_KEY: store_identity, "split_version": spec.recipe.split_version}
        definition = define_study(spec, metadata, space) | context
        # A setting that a stored definition lacks is a difference only if the user gave it another value.
        initial = type(spec.recipe).model_construct().get_settings() | {"split_version": 1}
        defaults = {key: initial[key] if key in fixed else value for key, value in spec.recipe.get_settings().items()}
        matches = (key for key, other in stored.items() if not list_differences(other, definition, defaults))
        study = name or next(matches, f"search-{compute_digest(definition)[:8]}")
        return StudyPlan(study, spec, metadata, space, definition, defaults)

    legacy = [definition for definition in stored.values() if "split_version" not in definition]
    if legacy and "split_version" not in fixed:
        legacy_request = replace(request, recipe=request.recipe.replace(split_version=1))
        if name:
            return prepare_plan(legacy_request)
        known = _define_recipe(request.recipe, build_distributions(request.recipe, fixed))
        if any(_may_match(definition, known | {_STORE_KEY: store_identity}) for definition in legacy):
            with suppress(SedError):  # data that version 1 cannot split belongs to no such study
                if (plan := prepare_plan(legacy_request)).name in stored:
                    return plan
    return prepare_plan(request)


def _may_match(stored: Mapping[str, Any], known: Mapping[str, Any]) -> bool:
    """Compare what is `known` without the data, so that features are rarely computed for the wrong split version."""
    keys = (stored.keys() & known.keys()) - set(_DATA_DEPENDENT_SETTINGS)
    return not list_differences({key: stored[key] for key in keys}, {key: known[key] for key in keys}, {})
