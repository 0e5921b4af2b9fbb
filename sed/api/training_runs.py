"""The tracked part of `train`."""

from pathlib import Path

from filelock import FileLock

from sed.api.experiments import describe_data, publish_model, train_final_models
from sed.api.requests import TrainingRequest, TrainingResult
from sed.errors import TrainingFailed
from sed.execution.checkpoints import delete_checkpoints, get_checkpoint_directory
from sed.execution.executors import Pool
from sed.execution.jobs import Runner
from sed.files import compute_digest
from sed.search.candidates import Candidate
from sed.tracking.lifecycle import open_run
from sed.tracking.logged_models import has_logged_model, log_model, read_logged_model
from sed.tracking.logs import TrainingLog
from sed.tracking.store import create_client
from sed.training.results import LabelType


def run_training(
    request: TrainingRequest, labels: LabelType, pool: Pool, job_count: int, output: Path | None
) -> TrainingResult:
    """Train one recipe in its MLflow run, and publish the model."""
    client = create_client(request.tracking_uri)
    spec, metadata = request.prepare_spec(labels, job_count)
    settings, lineage = spec.recipe.get_settings(), describe_data(request.data, metadata, spec.recipe.folds)
    key = compute_digest(settings, labels, lineage.training.digest, spec.base and spec.base.info.model_dump_json())
    with FileLock(get_checkpoint_directory(key).with_suffix(".lock")):
        with open_run(client, request.task.get_run_name(spec), request.experiment, key) as run:
            run.log_params({**settings, "labels": labels})
            run.set_tags(lineage.tags | {"labels": labels, "device": pool.device_type})
            lineage.log_to(run)
            if has_logged_model(run):
                validated = read_logged_model(run)
            else:
                candidate = Candidate(labels, spec, TrainingLog(run, labels), key)
                models, failures = train_final_models(Runner(pool), {candidate: spec.recipe.folds})
                if failures:
                    raise TrainingFailed(*failures)
                model, results = models[candidate]
                validated = request.task.complete_model(model, request.data, spec, results)
            if output:
                validated.model.save(output)
            if not has_logged_model(run):
                log_model(run, validated, lineage.validation)
            result = publish_model(run, validated, request, spec)
        delete_checkpoints(key)
    return result
