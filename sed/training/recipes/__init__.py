"""Recipes: the YAML files in this directory, and users' files that extend them."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from sed.annotations.text import read_text
from sed.errors import SedError
from sed.inference.model_file import DetectorInfo
from sed.training.settings import TASK_RECIPES, AnyRecipe, Recipe, get_recipe_class

Settings = Mapping[str, Any]
_DIRECTORY = Path(__file__).parent
_SECTIONS = ("space", "schedule")


@cache
def list_recipe_names() -> tuple[str, ...]:
    """Return the names of the built-in recipes."""
    return tuple(sorted(path.stem for path in _DIRECTORY.glob("*.yaml")))


def load_recipe(name: str, options: Settings | None = None, *, start: DetectorInfo | None = None) -> AnyRecipe:
    """Return a recipe with the settings of its task and its network, and no others.

    Args:
        name: A built-in recipe, or a YAML file that overrides the built-in recipe named by its `base`.
        options: Settings that override both.
        start: A detector to fine-tune. It fixes the features and the architecture.

    Raises:
        SedError: If a setting is invalid, has no effect on this recipe, or contradicts `start`.
    """
    options, file_settings = options or {}, _read_user_settings(name)
    base = name if name in list_recipe_names() else str(file_settings.pop("base", "default"))
    if base not in list_recipe_names():
        raise SedError(f"{name}: there is no base recipe {base!r}, only {', '.join(list_recipe_names())}")
    task, defaults = _read_builtin_recipe(base, fine_tuning=start is not None)
    if start and TASK_RECIPES[task] is not Recipe:
        raise SedError("`--from` fine-tunes detectors; a classifier is trained from scratch")
    if start and (start.front_end.encoder or defaults.get("encoder")):
        raise SedError("`--from` does not apply to pretrained encoders; train `--recipe transfer` on all the data")
    inherited = {**dict(start.architecture), **start.front_end.get_settings()} if start else {}
    network = str({**defaults, **inherited, **file_settings, **options}["network"])
    recipe_class = get_recipe_class(network)
    if recipe_class.task != task:
        raise SedError(f"the network {network} is for {recipe_class.task}, but the recipe {base} is for {task}")

    # A base recipe may be written for another network, and older models store every network's settings.
    defaults, inherited = (_select_settings(values, recipe_class) for values in (defaults, inherited))
    values = _merge_settings({"space": recipe_class.get_default_space()}, defaults, inherited)
    for source, overrides in ((name, file_settings), (f"options for {base}", options)):
        _check_setting_names(overrides, recipe_class, network, source)
        values = _merge_settings(values, overrides)
        recipe = recipe_class.parse(values | {"network": network}, source=source)
    for key, value in inherited.items():
        if getattr(recipe, key) != value:
            raise SedError(f"{key} cannot be changed: the model to start from has {value}")
    return recipe


def load_data_recipe(name: str, options: Settings | None = None) -> AnyRecipe:
    """Like `load_recipe`, for commands that only read the data settings. A built-in recipe does not import torch."""
    if name not in list_recipe_names():
        return load_recipe(name, options)
    task, defaults = _read_builtin_recipe(name)
    recipe_class, source = TASK_RECIPES[task], f"options for {name}"
    _check_setting_names(options or {}, recipe_class, defaults["network"], source)
    return recipe_class.parse({**_select_settings(defaults, recipe_class), **(options or {})}, source=source)


def load_detector_recipe(name: str, options: Settings | None = None) -> Recipe:
    """Like `load_data_recipe`, but raise `SedError` if the recipe is a classifier's."""
    if not isinstance(recipe := load_data_recipe(name, options), Recipe):
        raise SedError(f"{name}: a classifier's recipe, which has no scenes")
    return recipe


def get_fixed_settings(name: str, options: Settings) -> set[str]:
    """Return the settings that the user gave a value and no range. A search does not sample them."""
    file_settings = _read_user_settings(name)
    return set(file_settings) - {"base", *_SECTIONS, *(file_settings.get("space") or ())} | set(options)


def _read_user_settings(name: str) -> dict[str, Any]:
    if name in list_recipe_names():
        return {}
    if not Path(name).is_file():
        raise SedError(f"{name}: no such recipe; give one of {', '.join(list_recipe_names())}, or a YAML file")
    return _read_yaml(Path(name))


def _read_builtin_recipe(name: str, *, fine_tuning: bool = False) -> tuple[str, dict[str, Any]]:
    """Return the task and the settings, with those of the recipe's bases."""
    values = _read_yaml(_DIRECTORY / f"{name}.yaml")
    fine_tuning_values = values.pop("fine_tuning", {})
    task, base_values = _read_builtin_recipe(values.pop("base")) if "base" in values else (values.pop("task"), {})
    return task, _merge_settings(base_values, values, fine_tuning_values if fine_tuning else {})


def _merge_settings(*layers: Settings) -> dict[str, Any]:
    """Later layers override earlier ones. Within `space` and `schedule`, they override key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            merged[key] = {**merged.get(key, {}), **value} if key in _SECTIONS and isinstance(value, dict) else value
    return merged


def _select_settings(values: Settings, recipe_class: type[AnyRecipe]) -> dict[str, Any]:
    names = recipe_class.get_setting_names()
    selected = {key: value for key, value in values.items() if key in names or key in _SECTIONS}
    if "space" in selected:
        selected["space"] = {key: value for key, value in selected["space"].items() if key in names}
    return selected


def _check_setting_names(values: Settings, recipe_class: type[AnyRecipe], network: str, source: str) -> None:
    names = recipe_class.get_setting_names()
    for key in values:
        if key not in names and key not in _SECTIONS:
            similar = get_close_matches(key, names, n=1, cutoff=0.8)
            hint = f"did you mean {similar[0]}?" if similar else f"its settings are {', '.join(sorted(names))}"
            raise SedError(f"{source}: {key}: no such setting for the network {network}; {hint}")


class _RecipeLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        """Read `batch-size` as `batch_size`, and reject duplicate keys."""
        mapping = super().construct_mapping(node, deep)
        values = {str(key).strip().lower().replace("-", "_"): value for key, value in mapping.items()}
        if len(values) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a setting is given twice", problem_mark=node.start_mark)
        return values


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(read_text(path), _RecipeLoader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        raise SedError(f"{location}: {getattr(error, 'problem', error)}") from None
    if not isinstance(values, dict):
        raise SedError(f"{path}: a recipe holds lines of `setting: value`")
    for key in ("hrir", "scenes", "test_scenes"):
        if isinstance(values.get(key), str):
            values[key] = path.parent / Path(values[key]).expanduser()
    return values
