"""`train`: validate one recipe, train it on all training folds, and track the model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sed.api.loading import fetch_detector
from sed.api.requests import TrainingRequest, TrainingResult
from sed.errors import SedError
from sed.outputs import OutputKind, check_output
from sed.tracking.policy import load_policy
from sed.training.recipes import load_recipe
from sed.training.settings import FusionRecipe

_DEFAULT_FOLD_COUNT = 3


def train(
    data: str | os.PathLike[str],
    *,
    recipe: str = "default",
    labels: str | None = None,
    base: str | os.PathLike[str] | None = None,
    members: Sequence[str | os.PathLike[str]] = (),
    output: str | os.PathLike[str] | None = None,
    name: str | None = None,
    policy: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    **settings: Any,
) -> TrainingResult:
    """Validate one recipe on its folds, then train it on all. After an interruption, the same call resumes.

    Args:
        data: The data set, or a feature store from `prepare`.
        recipe: A recipe's name, or a YAML file.
        labels: For a detector, `instant` or `block`. The default is that of `base`, or `instant`.
        base: A detector to fine-tune, as `sed.load` names it. This is `--from` on the command line.
        members: The trained classifiers that the recipe `fusion` combines.
        output: A file to write the model to.
        name: Register the model as NAME-instant, NAME-block or NAME-classifier.
        policy: A YAML file that overrides the promotion policy. The default is `SEDLAB_POLICY`.
        workers: Concurrent trainings. The default is one per GPU, or else one per core.
        device: `auto`, `cpu` or `cuda`.
        scheduler: The address of a Dask scheduler whose workers train.
        tracking_uri: MLflow's store.
        experiment: MLflow's experiment.
        **settings: Settings that override the recipe's, such as `epochs=4`.

    Raises:
        SedError: If the data or an argument is invalid, or the training fails.
    """
    base_model = fetch_detector(base, tracking_uri) if base else None
    loaded_recipe = load_recipe(recipe, settings, start=base_model.info if base_model else None)
    request = TrainingRequest(
        data=Path(data),
        recipe=loaded_recipe,
        explicit=set(settings),
        base=base_model,
        name=name,
        policy=load_policy(policy),
        workers=workers,
        device=device,
        scheduler=scheduler,
        tracking_uri=tracking_uri,
        experiment=experiment,
    )
    label_type, *_ = request.select_label_types(labels)
    if output_path := Path(output) if output else None:
        check_output(output_path, OutputKind.MODEL)
    if isinstance(loaded_recipe, FusionRecipe):
        from sed.api.fusing import train_fusion

        return train_fusion(
            request, [os.fspath(uri) for uri in members], output_path, vote=loaded_recipe.network_config.vote
        )
    if members:
        raise SedError("`--members` is for `--recipe fusion`")
    job_count = len(loaded_recipe.folds) or _DEFAULT_FOLD_COUNT
    with request.open_pool(job_count) as pool:
        from sed.api.training_runs import run_training  # imports mlflow while the workers import torch

        return run_training(request, label_type, pool, job_count, output_path)
