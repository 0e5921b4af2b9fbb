"""Finding or creating the experiment that a command logs to."""

import os
from contextlib import suppress

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from sed.errors import SedError
from sed.files import compute_digest
from sed.tracking.store import get_artifact_root

DEFAULT_EXPERIMENT = "sedlab"
# Without this tag, the UI can open an experiment on its page for traces.
_KIND_TAG, _KIND = "mlflow.experimentKind", "custom_model_development"


def resolve_experiment(client: MlflowClient, name: str | None) -> str:
    """Return the ID of the experiment `name`, or of the one that is set for MLflow, or of `sedlab`.

    Raises:
        SedError: If the experiment is deleted, or is missing and cannot be created.
    """
    if not name and (experiment_id := os.environ.get("MLFLOW_EXPERIMENT_ID")):
        return experiment_id
    name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
    if not (experiment := client.get_experiment_by_name(name)):
        with suppress(MlflowException):  # another process may have created it meanwhile
            artifact_root = get_artifact_root(client.tracking_uri)  # MLflow's default is in the working directory
            client.create_experiment(name, artifact_root and f"{artifact_root}/{compute_digest(name)}")
        experiment = client.get_experiment_by_name(name)
    if not experiment or experiment.lifecycle_stage != "active":
        raise SedError(f"the experiment {name!r} is deleted or cannot be created; choose another `--experiment`")
    return experiment.experiment_id


def mark_as_training_experiment(client: MlflowClient, experiment_id: str) -> None:
    """Make the UI open the experiment on its runs, unless its kind is set already."""
    if _KIND_TAG not in client.get_experiment(experiment_id).tags:
        with suppress(MlflowException):  # a concurrent write, or no permission to edit the experiment
            client.set_experiment_tag(experiment_id, _KIND_TAG, _KIND)


def list_experiment_ids(client: MlflowClient) -> list[str]:
    """Return the IDs of all active experiments."""
    experiment_ids, token = list[str](), None
    while True:
        page = client.search_experiments(page_token=token)
        experiment_ids += [experiment.experiment_id for experiment in page]
        if not (token := page.token):
            return experiment_ids
