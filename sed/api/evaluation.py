"""`evaluate`: test models, and track the metrics and a report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sed.api.loading import fetch_model, is_mlflow_uri
from sed.api.report_files import ReportDestination
from sed.errors import SedError
from sed.progress import log_message
from sed.reports.evaluation import write_report
from sed.tasks.base import Evaluation, ModelScores, Thresholds
from sed.tasks.registry import get_task
from sed.tracking.lifecycle import open_run
from sed.tracking.registry import Registry, format_version_uri, is_version_uri
from sed.tracking.runs import DataReference, Run
from sed.tracking.store import create_client
from sed.training.recipes import load_data_recipe


@dataclass(frozen=True)
class EvaluationResult:
    """The result of `evaluate`.

    Attributes:
        scores: Each model's metrics and intervals, by the name or URI that it was given as.
        notes: Caveats on the metrics.
        summary: The main metrics as lines of text.
        report: The path or artifact URI of the HTML report.
        run_id: The MLflow run.
    """

    scores: dict[str, ModelScores]
    notes: list[str]
    summary: list[str]
    report: str
    run_id: str


def evaluate(
    data: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = "instant",
    threshold: Thresholds = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    recipe: str = "default",
    tracking_uri: str | None = None,
    experiment: str | None = None,
    **settings: Any,
) -> EvaluationResult:
    """Test detectors on the same mixtures, or classifiers on the same clips.

    Args:
        data: The data set, or a feature store from `prepare`.
        model: One model or several, as `sed.load` names them.
        threshold: Replaces the detectors' thresholds: one number, numbers by class, or texts such as `dog=0.9`.
        output: A .html file for the report, or a directory for the report with its plots and tables.
        overwrite: Whether to replace a report that sedlab did not write, or that was edited.
        recipe: The recipe whose settings the test mixtures have.
        tracking_uri: MLflow's store.
        experiment: MLflow's experiment.
        **settings: How to read the data, such as `layout`, and to mix it, such as `hrir`. `scenes` means `test_scenes`.

    Raises:
        SedError: If the data or a model is invalid, or detectors and classifiers are mixed.
    """
    uris = [os.fspath(uri) for uri in ([model] if isinstance(model, str | os.PathLike) else model)]
    if "scenes" in settings:
        settings.setdefault("test_scenes", settings.pop("scenes"))
    test_recipe = load_data_recipe(recipe, settings)
    destination = ReportDestination(Path(output) if output else None, overwrite)
    registry = Registry(create_client(tracking_uri, create=not any(map(is_mlflow_uri, uris))))
    # An alias is resolved once, so that the version that is logged is the one that was tested.
    versions = {uri: registry.get_version(uri) for uri in uris if is_version_uri(uri)}
    pinned = {uri: format_version_uri(versions[uri]) if uri in versions else uri for uri in uris}
    models = {uri: fetch_model(pinned[uri], tracking_uri) for uri in uris}
    tasks = {get_task(stored.info.labels) for stored in models.values()}
    if len(tasks) != 1:
        raise SedError("detectors and classifiers cannot be compared; give one or more models of the same task")
    task, is_overridden = tasks.pop(), threshold not in (None, [], (), {})
    if is_overridden:
        models = {uri: task.override_thresholds(stored, threshold) for uri, stored in models.items()}
    with open_run(registry.client, "evaluate", experiment) as run:
        evaluation = task.evaluate_models(Path(data), models, test_recipe, set(settings))
        for note in evaluation.notes:
            log_message(note)
        # Metrics at other thresholds do not describe the stored model.
        model_ids = {} if is_overridden else {uri: registry.find_model_id(pinned[uri]) for uri in uris}
        run.log_params({"threshold": threshold} if is_overridden else {})
        for uri, model_run in _log_evaluation(run, evaluation, Path(data), model_ids).items():
            if version := versions.get(uri):
                model_run.log_params({"model_name": version.name, "model_version": version.version})
                if not is_overridden:
                    run.client.set_model_version_tag(version.name, version.version, "evaluation_run", model_run.id)
        numbers = {uri: str(version.version) for uri, version in versions.items()}
        report = destination.save_report(run, lambda directory: write_report(evaluation, directory, numbers))
    return EvaluationResult(evaluation.scores, evaluation.notes, evaluation.summary, report, run.id)


def _log_evaluation(
    parent: Run, evaluation: Evaluation, data: Path, model_ids: Mapping[str, str | None]
) -> dict[str, Run]:
    """Log one model to `parent`, or each of several to a child run, and return each model's run by URI."""
    tags, runs = evaluation.tags, {}
    reference = DataReference(f"{tags['bank']} (test)", str(tags["test_data"]), "testing", data, {})
    parent.set_tags(tags)
    parent.log_datasets([reference])
    for uri, scores in evaluation.scores.items():
        run = parent
        if len(evaluation.scores) > 1:
            run = parent.get_child(f"evaluate-{scores.name}", tags)
            run.log_datasets([reference])
            parent.log_metrics({f"{name}_{scores.name}": value for name, value in scores.metrics.items()})
        run.log_params({"model": uri, **scores.params})
        bounds = {
            f"interval_{name}_{end}": value
            for name, interval in scores.intervals.items()
            for end, value in zip(("low", "high"), interval, strict=True)
        }
        if model_id := model_ids.get(uri):
            run.log_model_input(model_id)
        run.log_metrics(scores.metrics | bounds, model_id=model_id, data=reference if model_id else None)
        runs[uri] = run
    return runs
