"""Registering a run's model as a version."""

import json

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS

from sed.errors import format_name_list
from sed.files import compute_digest
from sed.inference.model_file import AnyModel
from sed.tasks.registry import get_task
from sed.tracking.model_card import format_model_card
from sed.tracking.packaging import log_version_file
from sed.tracking.registry import MODEL_ID_TAG, MODEL_NAME, format_version_uri
from sed.tracking.runs import Run, format_values

_MAX_CLASS_TAG_LENGTH = 2000


def register_model(run: Run, name: str, model: AnyModel) -> ModelVersion:
    """Return the version of the `model` that `run` has logged. It is created only once."""
    client, run_tags = run.client, run.client.get_run(run.id).data.tags
    model_id = run_tags.get(MODEL_ID_TAG)  # earlier releases logged the model among the run's artifacts
    logged_model = client.get_logged_model(model_id) if model_id else None
    if existing := client.search_model_versions(f"name = '{name}' and run_id = '{run.id}'"):
        version = client.get_model_version(name, existing[0].version)
    else:
        try:
            client.create_registered_model(
                name, description=get_task(model.info.labels).describe_model(model.info.labels)
            )
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        # With the source `models:/ID`, a database store would look the model up at the process-wide tracking URI.
        source = logged_model.artifact_location if logged_model else f"{run.info.artifact_uri}/{MODEL_NAME}"
        lineage = {key: run_tags[key] for key in ("study", "trial", "code", MODEL_ID_TAG) if key in run_tags}
        tags, card = _get_version_tags(model) | lineage, format_model_card(model)
        version = client.create_model_version(name, source, run.id, tags, description=card, model_id=model_id)
    if logged_model:
        entry = {"name": name, "version": int(version.version)}
        versions = json.loads(logged_model.tags.get(MLFLOW_MODEL_VERSIONS, "[]"))
        if entry not in versions:
            if not versions:  # a served model names its first version
                log_version_file(client, logged_model.model_id, format_version_uri(version))
            client.set_logged_model_tags(logged_model.model_id, {MLFLOW_MODEL_VERSIONS: json.dumps([*versions, entry])})
    return version


def _get_version_tags(model: AnyModel) -> dict[str, str]:
    info, provenance = model.info, model.info.provenance
    keys = get_task(info.labels).score_name, "validation_data", "training_data", "synthetic", "bank"
    tags = {key: provenance[key] for key in keys}
    if undetected := provenance.get("undetected_classes"):
        tags["undetected_classes"] = format_name_list(undetected, 10)
    if leaked_count := provenance.get("leaked_validation_clips"):
        tags["leaked_validation_clips"] = leaked_count
    classes = json.dumps(info.classes, ensure_ascii=False)
    tags["classes"] = classes if len(classes) < _MAX_CLASS_TAG_LENGTH else compute_digest(classes)
    return format_values(tags | {"labels": info.labels})
