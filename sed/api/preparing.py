"""`prepare`: a feature store to train and test on."""

import os
from pathlib import Path
from typing import Any

from sed.outputs import OutputKind, check_output
from sed.tasks.registry import get_recipe_task
from sed.training.recipes import load_data_recipe


def prepare(
    data: str | os.PathLike[str], output: str | os.PathLike[str], *, recipe: str = "default", **settings: Any
) -> Path:
    """Compute the features and labels of a detector's training and test mixtures, or of a classifier's clips.

    Args:
        data: The data set.
        output: The HDF5 file to write.
        recipe: A recipe's name, or a YAML file.
        **settings: Data settings that override the recipe's, such as `seconds=5`.

    Returns:
        The path of the feature store.

    Raises:
        SedError: If the data or a setting is invalid, or `output` is a file of another kind.
    """
    data_recipe, path = load_data_recipe(recipe, settings), Path(output)
    check_output(path, OutputKind.FEATURE_STORE)
    get_recipe_task(data_recipe).write_store(Path(data), path, data_recipe)
    return path
