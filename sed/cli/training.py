"""`demo`, `train`, `search` and `evaluate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from sed.cli.options import Data, Experiment, Panels, RecipeName, TrackingUri, Workers, add_recipe_options
from sed.networks.config import DetectorConfig
from sed.networks.registry import load_network_configs
from sed.synthesis.settings import TEST_SETTINGS
from sed.training.settings import DEFAULT_STORAGE, DataSettings, GradientRecipe, Recipe

_EVALUATION_SETTINGS = ("layout", "label_column", "file_column", "mixing", "whole", "scenes", *TEST_SETTINGS)
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto takes CUDA where there is any.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Train on the workers of this Dask scheduler.")]
Report = Annotated[
    Path | None, Option("--output", metavar="PATH", help="Copy the report to a .html file or a directory.")
]
Base = Annotated[str | None, Option("--from", metavar="MODEL", help="Fine-tune this detector on DATA's classes.")]
PolicyFile = Annotated[
    Path | None, Option(metavar="FILE", envvar="SEDLAB_POLICY", help="A YAML file that overrides the promotion policy.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Also replace a report that sedlab did not write, or was edited.")
]


def _get_training_panels() -> Panels:
    networks = load_network_configs().values()
    detectors = [config for config in networks if issubclass(config, DetectorConfig)]
    return {
        "Scenes and features": [DataSettings],
        "Training": [Recipe],
        "A detector's network": detectors,
        "Classifiers": [GradientRecipe, *(config for config in networks if config not in detectors)],
    }


def _split_model_list(values: list[str]) -> list[str]:
    """Split each value at commas, unless it is the path of a file."""
    return [uri.strip() for value in values for uri in ([value] if Path(value[:255]).exists() else value.split(","))]


def demo(tracking_uri: TrackingUri = None) -> None:
    """Search, promote, evaluate and detect in the current directory, on synthetic sounds."""
    from sed.api import demo as api
    from sed.tracking.store import create_client, format_ui_command

    result = api.demo(tracking_uri=tracking_uri)
    print(*result.evaluation.summary, f"Report: {result.evaluation.report}", sep="\n")
    print(f"\nsedlab detect {result.example} --model {result.uris[0]}")
    for event in result.events:
        print(f"  {event.label} from {event.onset:.2f} to {event.offset:.2f} s")
    print(f"\nTo see every trial:\n{format_ui_command(create_client(tracking_uri))}")


@add_recipe_options(_get_training_panels)
def train(
    data: Data,
    *,
    recipe: RecipeName = "default",
    labels: Annotated[Literal["instant", "block"] | None, Option(help="Without it, instant, or as --from.")] = None,
    base: Base = None,
    members: Annotated[
        list[str] | None, Option(metavar="MODEL,MODEL", help="The trained classifiers that `--recipe fusion` joins.")
    ] = None,
    output: Annotated[Path | None, Option(metavar="MODEL", help="Also write the model to this file.")] = None,
    name: Annotated[
        str | None, Option(metavar="PREFIX", help="Register the model as PREFIX-instant, -block or -classifier.")
    ] = None,
    policy: PolicyFile = None,
    workers: Workers = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    tracking_uri: TrackingUri = None,
    experiment: Experiment = None,
    settings: dict[str, Any],
) -> None:
    """Validate one recipe, train it on all training folds, and print the model's URI.

    If it is stopped, the same command resumes from the last finished epoch.
    The defaults shown are those of the `default` recipe.
    """
    from sed.api import training

    result = training.train(
        data,
        recipe=recipe,
        labels=labels,
        base=base,
        members=_split_model_list(members or []),
        output=output,
        name=name,
        policy=policy,
        workers=workers,
        device=device,
        scheduler=scheduler,
        tracking_uri=tracking_uri,
        experiment=experiment,
        **settings,
    )
    print(result.uri)


@add_recipe_options(_get_training_panels)
def search(
    data: Data,
    *,
    trials: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Random combinations in all.")] = 12,
    study: Annotated[str | None, Option(metavar="NAME", help="Without it, named by the data and settings.")] = None,
    recipe: RecipeName = "default",
    labels: Annotated[
        Literal["instant", "block", "both"] | None, Option(help="The detectors to search for; without it, both.")
    ] = None,
    base: Base = None,
    name: Annotated[
        str, Option(metavar="PREFIX", help="Register the winners as PREFIX-instant, -block or -classifier.")
    ] = "sed",
    budget: Annotated[
        float | None, Option(min=0.001, metavar="MINUTES", help="After this long, only the best trial continues.")
    ] = None,
    output: Report = None,
    overwrite: Overwrite = False,
    storage: Annotated[
        str, Option(metavar="URL", envvar="SEDLAB_STORAGE", help="Optuna's database.")
    ] = DEFAULT_STORAGE,
    policy: PolicyFile = None,
    workers: Workers = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    tracking_uri: TrackingUri = None,
    experiment: Experiment = None,
    settings: dict[str, Any],
) -> None:
    """Search for the best models, register and promote them, and print their URIs.

    A hyperparameter that is given as an option is not searched. If a search is stopped, the same command resumes from
    the last finished epoch; with more --trials, it extends the study.
    The defaults shown are those of the `default` recipe.
    """
    from sed.api import searching

    result = searching.search(
        data,
        trials=trials,
        study=study,
        recipe=recipe,
        labels=labels,
        base=base,
        name=name,
        policy=policy,
        budget=budget,
        output=output,
        overwrite=overwrite,
        storage=storage,
        workers=workers,
        device=device,
        scheduler=scheduler,
        tracking_uri=tracking_uri,
        experiment=experiment,
        **settings,
    )
    print(*(winner.uri for winner in result.winners), sep="\n")


@add_recipe_options(lambda: {"Data and scenes": [DataSettings]}, _EVALUATION_SETTINGS)
def evaluate(
    data: Data,
    *,
    model: Annotated[
        list[str] | None,
        Option("--model", metavar="MODEL", help="Several, with commas, to compare. Without it, instant."),
    ] = None,
    threshold: Annotated[
        list[str] | None,
        Option(metavar="[CLASS=]X", help="Test at this threshold, for all classes or one; repeatable."),
    ] = None,
    output: Report = None,
    overwrite: Overwrite = False,
    recipe: RecipeName = "default",
    tracking_uri: TrackingUri = None,
    experiment: Experiment = None,
    settings: dict[str, Any],
) -> None:
    """Test models, and log the metrics and a report.

    Detectors are tested on the test folds; --scenes also names the test scenes. Classifiers show their cross-validation
    on their training data, and are tested on any other.
    """
    from sed.api import evaluation

    result = evaluation.evaluate(
        data,
        model=_split_model_list(model or ["instant"]),
        threshold=threshold,
        output=output,
        overwrite=overwrite,
        recipe=recipe,
        tracking_uri=tracking_uri,
        experiment=experiment,
        **settings,
    )
    print(*result.summary, f"Report: {result.report}", sep="\n")
