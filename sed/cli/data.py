"""`render` and `prepare`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from sed.cli.options import Data, DatasetDirectory, RecipeName, add_recipe_options
from sed.synthesis.settings import SceneSettings
from sed.training.settings import ClipDataSettings, DatasetSettings, DataSettings


@add_recipe_options(lambda: {"Scenes": [DatasetSettings, SceneSettings]})
def render(
    bank: DatasetDirectory,
    *,
    output: Annotated[Path, Option(metavar="DIR", help="A new or empty directory.")],
    split: Annotated[Literal["train", "test"], Option(help="The training or the test scenes.")] = "train",
    count: Annotated[int, Option(min=0, metavar="N", help="Instances to draw; 0: all.")] = 100,
    recipe: RecipeName = "default",
    settings: dict[str, Any],
) -> None:
    """Write scenes as audio files, with a table of their events. They are augmented only with `--augment true`."""
    from sed.api import rendering

    result = rendering.render(bank, output, split=split, count=count, recipe=recipe, **settings)
    counts = f"{result.written_count} of the {result.total_count}"
    print(f"Wrote {counts} {split} instances to {output}, with events.tsv and instances.csv.")


@add_recipe_options(lambda: {"Scenes and features": [DataSettings], "Classifiers": [ClipDataSettings]})
def prepare(
    data: Data,
    *,
    output: Annotated[Path, Option(metavar="SET.h5", help="The file to write.")],
    recipe: RecipeName = "default",
    settings: dict[str, Any],
) -> None:
    """Compute the features and labels of the training and test scenes, or of a classifier's clips."""
    from sed.api import checking, preparing

    preparing.prepare(data, output, recipe=recipe, **settings)
    print(*checking.describe_feature_store(output), sep="\n")
