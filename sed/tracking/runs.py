"""A run and its children, with logging that can be repeated after a restart."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mlflow import MlflowClient, entities
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput, Metric, Param, RunTag
from mlflow.tracking.context.registry import resolve_tags

from sed import __version__
from sed.errors import redact_credentials
from sed.files import compute_code_version

KEY_TAG, CHILD_TAG, PARENT_TAG = "sedlab.key", "sedlab.child", "mlflow.parentRunId"
MAX_TEXT_LENGTH = 5000


class DataReference(NamedTuple):
    """A data set that a run uses. `digest` is the fingerprint of its audio and labels."""

    name: str
    digest: str
    context: Literal["training", "validation", "testing"]
    path: Path
    profile: Mapping[str, Any]


def format_values(values: Mapping[str, Any]) -> dict[str, str]:
    """Return `values` as strings that fit in a parameter or a tag."""
    return {key: str(value)[:MAX_TEXT_LENGTH] for key, value in values.items()}


@cache
def get_context_tags() -> dict[str, str]:
    """Return the user, source and Git tags that `mlflow.start_run` would set."""
    return {key: redact_credentials(value) if "://" in value else value for key, value in resolve_tags().items()}


def get_origin_tags(key: str | None) -> dict[str, str]:
    """Return the tags that identify the code, and the study or training with this `key`."""
    return {"sedlab": __version__, "code": compute_code_version()} | ({KEY_TAG: key} if key else {})


class Run:
    """An MLflow run.

    Attributes:
        initial: The run's parameters, metrics and tags when it was opened.
        previous_children: The children of earlier attempts, by their identifiers.
    """

    def __init__(self, client: MlflowClient, run: entities.Run, key: str | None = None) -> None:
        self.client, self.id, self.info, self.initial, self.key = client, run.info.run_id, run.info, run.data, key
        self.previous_children: dict[str, entities.Run] = {}
        self._children: dict[str, Run] = {}
        self._is_running = run.info.status == "RUNNING"
        self._has_datasets = bool(run.inputs and run.inputs.dataset_inputs)

    def get_child(self, identifier: str, tags: Mapping[str, Any] | None = None) -> Run:
        """Return the child with this `identifier`. A new one has it as its name, and has `tags`."""
        if identifier not in self._children:
            if not (run := self.previous_children.get(identifier)):
                lineage = {**get_context_tags(), **get_origin_tags(self.key), PARENT_TAG: self.id}
                all_tags = format_values({**lineage, CHILD_TAG: identifier, **(tags or {})})
                run = self.client.create_run(self.info.experiment_id, tags=all_tags, run_name=identifier)
            self._children[identifier] = Run(self.client, run)
        return self._children[identifier]

    def reopen(self) -> None:
        """Set the status to RUNNING."""
        if not self._is_running:
            self.client.update_run(self.id, "RUNNING")
            self._is_running = True

    def log_params(self, values: Mapping[str, Any]) -> None:
        """Log the parameters that are new. MLflow refuses a second value, even another spelling of the first."""
        if new := {key: value for key, value in format_values(values).items() if key not in self.initial.params}:
            self.client.log_batch(self.id, params=[Param(*pair) for pair in new.items()])
            self.initial.params.update(new)

    def set_tags(self, values: Mapping[str, Any]) -> None:
        """Set tags to the text of `values`."""
        self.client.log_batch(self.id, tags=[RunTag(*pair) for pair in format_values(values).items()])

    def log_metrics(
        self,
        values: Mapping[str, float],
        step: int = 0,
        *,
        model_id: str | None = None,
        data: DataReference | None = None,
    ) -> None:
        """Log the values that are not NaN. With a `model_id`, they also belong to that logged model and `data`."""
        timestamp, (name, digest) = int(time.time() * 1000), (data.name, data.digest) if data else (None, None)
        metrics = [
            Metric(key, float(value), timestamp, step, model_id=model_id, dataset_name=name, dataset_digest=digest)
            for key, value in values.items()
            if not math.isnan(value)
        ]
        if metrics:
            self.client.log_batch(self.id, metrics=metrics)

    def log_datasets(self, references: Sequence[DataReference]) -> None:
        """Log the run's data sets, unless it has some already."""
        if self._has_datasets:
            return
        inputs = []
        for name, digest, context, path, profile in references:
            source = json.dumps({"uri": str(path.absolute())})
            dataset = Dataset(name, digest, "local", source, profile=json.dumps(profile))
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
        self.client.log_inputs(self.id, inputs)
        self._has_datasets = True

    def log_model_input(self, model_id: str) -> None:
        """Record that the run uses a logged model."""
        self.client.log_inputs(self.id, models=[LoggedModelInput(model_id)])

    def get_last_step(self, metric: str) -> int:
        """Return the highest step of a metric that existed when the run was opened, or else 0."""
        history = self.client.get_metric_history(self.id, metric) if metric in self.initial.metrics else []
        return max((entry.step for entry in history), default=0)

    def log_directory(self, path: Path, name: str | None = None) -> None:
        """Log the files in `path` as artifacts, in the directory `name` if given."""
        self.client.log_artifacts(self.id, str(path), name)

    def rename(self, name: str) -> None:
        """Set the name that the UI shows."""
        self.client.update_run(self.id, name=name)

    def end(self, status: str = "FINISHED") -> None:
        """End this run, and with the same status every child that is still running."""
        left_running = [name for name, run in self.previous_children.items() if run.info.status == "RUNNING"]
        for identifier in [*self._children, *left_running]:
            self.get_child(identifier).end(status)
        if self._is_running:
            self.client.set_terminated(self.id, status)
            self._is_running = False
