"""Opening a command's run: a new one, the one of `mlflow run`, or one that an interrupted command left."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import mlflow
from mlflow import MlflowClient, entities
from mlflow.environment_variables import MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING
from mlflow.exceptions import MlflowException

from sed.errors import redact_credentials
from sed.tracking.experiments import list_experiment_ids, mark_as_training_experiment, resolve_experiment
from sed.tracking.runs import CHILD_TAG, KEY_TAG, PARENT_TAG, Run, get_context_tags, get_origin_tags
from sed.tracking.store import translate_mlflow_errors

_SUPERSEDED_TAG = "sedlab.superseded"


@contextmanager
def open_run(
    client: MlflowClient, name: str, experiment: str | None, key: str | None = None, *, extends: bool = False
) -> Iterator[Run]:
    """Yield a command's run, and end it with the status FINISHED, FAILED or KILLED.

    It is the run that `mlflow run` created for this process, or the unfinished run with this `key`, or a new one. A
    new one is nested under the caller's active run. The children of earlier runs with the `key` move to it.

    Args:
        extends: Whether a finished run with the `key` is resumed too.
    """
    with translate_mlflow_errors():
        run = _start_run(client, name, experiment, key, extends=extends)
        try:
            with _monitor_system(run):
                yield run
        except BaseException as error:
            with suppress(Exception):  # the store may be what failed; the next attempt then ends the runs
                run.end("FAILED" if isinstance(error, Exception) else "KILLED")
                if isinstance(error, Exception):
                    run.set_tags({"error": redact_credentials(str(error))})
            raise
        run.end()


def _start_run(client: MlflowClient, name: str, experiment: str | None, key: str | None, *, extends: bool) -> Run:
    previous = _find_runs(client, key) if key else []
    attempts = [run for run in previous if not {CHILD_TAG, _SUPERSEDED_TAG} & run.data.tags.keys()]
    resumable = next((run for run in attempts if extends or run.info.status != "FINISHED"), None)
    project_run, outer_run = _get_enclosing_runs(client, key)
    if resumable and extends:  # runs cannot move between experiments, and a study's trials stay together
        experiment_id = resumable.info.experiment_id
    elif (enclosing := project_run or outer_run) and not experiment:
        experiment_id = enclosing.info.experiment_id
    else:
        experiment_id = resolve_experiment(client, experiment)

    if project_run and project_run.info.experiment_id == experiment_id:
        run = Run(client, project_run, key)
        run.set_tags(get_origin_tags(key))
        if _is_generated_name(project_run.info.run_name):
            run.rename(name)
    else:
        nesting = {PARENT_TAG: outer_run.info.run_id} if outer_run else {}
        tags = get_context_tags() | get_origin_tags(key) | nesting
        run = Run(client, resumable or client.create_run(experiment_id, None, tags, name), key)
        if project_run:
            client.set_tag(project_run.info.run_id, "sedlab.run_id", run.id)
    mark_as_training_experiment(client, run.info.experiment_id)
    run.reopen()
    if "error" in run.initial.tags:
        client.delete_tag(run.id, "error")
    if project_run and extends:
        attempts += _find_untagged_attempts(client, project_run)
    _adopt_children(run, previous)
    _retire_attempts(run, attempts, nest=extends)
    return run


def _get_enclosing_runs(client: MlflowClient, key: str | None) -> tuple[entities.Run | None, entities.Run | None]:
    """Return the run of `mlflow run` if this command can use it, or else the run to nest under, if any."""
    if active_run := mlflow.active_run():
        with suppress(MlflowException):  # it may be in another store
            return None, client.get_run(active_run.info.run_id)
    elif run_id := os.environ.get("MLFLOW_RUN_ID"):
        tags = (run := client.get_run(run_id)).data.tags
        is_used = "sedlab" in tags and (key is None or tags.get(KEY_TAG) != key)  # by an earlier call in a script
        return (None, run) if is_used else (run, None)
    return None, None


def _is_generated_name(name: str | None) -> bool:
    from mlflow.utils.name_utils import _GENERATOR_NOUNS, _GENERATOR_PREDICATES  # MLflow records this nowhere else

    match = re.fullmatch(r"([a-z]+)-([a-z]+)-\d+", name or "")
    return match is not None and match[1] in _GENERATOR_PREDICATES and match[2] in _GENERATOR_NOUNS


def _find_runs(client: MlflowClient, key: str) -> list[entities.Run]:
    """Return the runs with this `key`, newest first."""
    experiment_ids, runs, token = list_experiment_ids(client), list[entities.Run](), None
    while True:
        runs += (page := client.search_runs(experiment_ids, f"tags.`{KEY_TAG}` = '{key}'", page_token=token))
        if not (token := page.token):
            return runs


def _find_untagged_attempts(client: MlflowClient, project_run: entities.Run) -> list[entities.Run]:
    """Return the runs of the same `mlflow run` command that were killed before sedlab could tag them."""
    return [
        run
        for run in client.search_runs([project_run.info.experiment_id], "attributes.status = 'RUNNING'")
        if run.info.run_id != project_run.info.run_id
        and "sedlab" not in run.data.tags
        and run.data.params == project_run.data.params
    ]


def _adopt_children(run: Run, previous: Sequence[entities.Run]) -> None:
    for other in previous:
        if identifier := other.data.tags.get(CHILD_TAG):
            run.previous_children[identifier] = other
        if (identifier or _SUPERSEDED_TAG in other.data.tags) and other.data.tags.get(PARENT_TAG) != run.id:
            run.client.set_tag(other.info.run_id, PARENT_TAG, run.id)


def _retire_attempts(run: Run, attempts: Sequence[entities.Run], *, nest: bool) -> None:
    """End the other attempts. With `nest`, they become children, because their own children have moved to `run`."""
    for attempt in (Run(run.client, other) for other in attempts if other.info.run_id != run.id):
        attempt.end("KILLED")
        if nest:
            attempt.set_tags({PARENT_TAG: run.id, _SUPERSEDED_TAG: True})
            attempt.rename("earlier attempt")


@contextmanager
def _monitor_system(run: Run) -> Iterator[None]:
    """Log this machine's system metrics if MLflow's setting asks for them."""
    if not MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING.get():
        yield
        return
    from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

    monitor = SystemMetricsMonitor(run.id, resume_logging=True, tracking_uri=run.client.tracking_uri)
    monitor.start()
    try:
        yield
    finally:
        monitor.finish()
