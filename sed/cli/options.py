"""Options that several commands share."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from sed.config import Config

Data = Annotated[Path, Argument(metavar="DATA", help="Class directories, labelled recordings or clips, or a .h5 set.")]
DatasetDirectory = Annotated[Path, Argument(metavar="BANK", help="Class directories, or recordings with event tables.")]
# Listed here without importing the recipes, which `detect` does not need.
_RECIPE_NAMES = ", ".join(sorted(path.stem for path in Path(__file__).parents[1].glob("training/recipes/*.yaml")))
RecipeName = Annotated[str, Option("--recipe", metavar="NAME", help=f"{_RECIPE_NAMES}, or a YAML file.")]
TrackingUri = Annotated[
    str | None, Option(metavar="URI", help="MLflow's store; without it, MLFLOW_TRACKING_URI or mlflow.db here.")
]
Experiment = Annotated[str | None, Option(metavar="NAME", help="MLflow experiment; without it, sedlab.")]
Workers = Annotated[int | None, Option(min=1, max=256, metavar="N", help="Jobs at once; without it, one per core.")]
Command = Callable[..., None]
type Panels = Mapping[str, Sequence[type[Config]]]
_METAVARS: dict[Any, str] = {bool: "true|false", int: "N", float: "X", Path | None: "FILE"}


class _RecipeCommand:
    """A command with one more option for each recipe setting. It receives those that were given as `settings`.

    The options are created on first inspection, because listing the networks' settings imports torch.
    """

    def __init__(self, command: Command, get_panels: Callable[[], Panels], names: Sequence[str] | None) -> None:
        self._command, self._get_panels, self._names = command, get_panels, names
        self.__name__, self.__doc__ = command.__name__, command.__doc__
        parameters = inspect.signature(command).parameters
        self._parameters = {name: parameter for name, parameter in parameters.items() if name != "settings"}

    def __call__(self, **values: Any) -> None:
        settings = {name: value for name, value in values.items() if name not in self._parameters and value is not None}
        self._command(settings=settings, **{name: values[name] for name in self._parameters})

    @cached_property
    def __signature__(self) -> inspect.Signature:
        fields: dict[str, dict[str, FieldInfo]] = {}
        for panel, configs in self._get_panels().items():
            for name, field in (item for config in configs for item in config.model_fields.items()):
                if field.description and (self._names is None or name in self._names):
                    fields.setdefault(name, {}).setdefault(panel, field)
        return inspect.Signature([*self._parameters.values(), *(_create_option(*item) for item in fields.items())])

    def __getattr__(self, name: str) -> Any:
        if name == "__annotations__":
            return {parameter.name: parameter.annotation for parameter in self.__signature__.parameters.values()}
        raise AttributeError(name)


def _create_option(name: str, fields: Mapping[str, FieldInfo]) -> inspect.Parameter:
    """`fields` holds the setting's definition in each help panel that has it. The option appears in the first."""
    (panel, field), *others = fields.items()
    variants = [f"{title}: {other.description}" for title, other in others if other.description != field.description]
    option = Option(
        help=" ".join([str(field.description), *variants]),
        metavar=_METAVARS.get(field.annotation, "TEXT"),
        show_default=panel != "Classifiers" and field.default not in (None, ()) and str(field.default).lower(),
        rich_help_panel=panel,
    )
    annotation = Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def add_recipe_options(
    get_panels: Callable[[], Panels], names: Sequence[str] | None = None
) -> Callable[[Command], Command]:
    """Return a decorator that gives a command an option for each field of some configs.

    Args:
        get_panels: Returns the config classes of each help panel, by its title.
        names: If given, only these fields become options.
    """
    return lambda command: _RecipeCommand(command, get_panels, names)
