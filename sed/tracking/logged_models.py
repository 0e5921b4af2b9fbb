"""A run's model as an MLflow logged model, and the fold networks that later comparisons need."""

from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.exceptions import MlflowException

from sed.tasks.comparison import ValidatedModel
from sed.tasks.registry import get_task
from sed.tracking.model_card import format_model_card
from sed.tracking.packaging import save_mlflow_model
from sed.tracking.registry import MODEL_ID_TAG, MODEL_NAME, Registry
from sed.tracking.runs import DataReference, Run, format_values, get_context_tags

_FOLD_MODELS_PATH = Path("validation", "folds.safetensors")


def has_logged_model(run: Run) -> bool:
    """Return whether an earlier attempt has logged the model completely."""
    return "has_model" in run.initial.tags


def log_model(run: Run, validated: ValidatedModel, validation_data: DataReference) -> None:
    """Log a model with its parameters and validation metrics. It loads as `runs:/ID/model`."""
    client, model = run.client, validated.model
    model_id = _get_or_create_model(run, validated).model_id
    with TemporaryDirectory() as temporary:
        save_mlflow_model(model, directory := Path(temporary, MODEL_NAME), model_id=model_id, run_id=run.id)
        client.log_model_artifacts(model_id, str(directory))
        if validated.fold_models:
            (path := Path(temporary, _FOLD_MODELS_PATH.name)).write_bytes(validated.fold_models)
            client.log_artifact(run.id, str(path), _FOLD_MODELS_PATH.parent.name)
    if not ((outputs := client.get_run(run.id).outputs) and outputs.model_outputs):
        client.log_outputs(run.id, [LoggedModelOutput(model_id, 0)])
    run.log_metrics(get_task(model.info.labels).get_metrics(model), model_id=model_id, data=validation_data)
    client.finalize_logged_model(model_id, "READY")
    run.set_tags({MODEL_ID_TAG: model_id, "has_model": True})


def _get_or_create_model(run: Run, validated: ValidatedModel) -> LoggedModel:
    experiment_id, info = run.info.experiment_id, validated.model.info
    if existing := run.client.search_logged_models([experiment_id], f"source_run_id = '{run.id}'"):
        return existing[0]  # an interrupted attempt created it
    tags = get_context_tags() | {"labels": info.labels, "mlflow.note.content": format_model_card(validated.model)}
    params = format_values({**info.provenance["recipe"], "labels": info.labels})
    return run.client.create_logged_model(experiment_id, MODEL_NAME, run.id, tags, params, get_task(info.labels).name)


def read_logged_model(run: Run) -> ValidatedModel:
    """Invert `log_model`."""
    model = Registry(run.client).read_model(f"runs:/{run.id}/{MODEL_NAME}")
    return ValidatedModel(model, read_fold_models(run.client, run.id))


def read_fold_models(client: MlflowClient, run_id: str | None) -> bytes:
    """Return the fold networks that `log_model` stored. They are empty if there are none, or the run was deleted."""
    if not run_id:
        return b""
    try:
        if not client.list_artifacts(run_id, _FOLD_MODELS_PATH.parent.name):
            return b""
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return b""
    with TemporaryDirectory() as temporary:
        return Path(client.download_artifacts(run_id, _FOLD_MODELS_PATH.as_posix(), temporary)).read_bytes()
