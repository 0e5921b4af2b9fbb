"""`search`: one tracked study per label type, whose winners are registered."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.storages import RDBStorage

from sed.api.loading import fetch_detector
from sed.api.report_files import ReportDestination
from sed.api.requests import TrainingRequest, TrainingResult
from sed.api.study_definitions import StudyPlan, plan_study
from sed.databases import check_database_url, get_sqlite_path, resolve_database_url
from sed.errors import SedError, TrainingFailed, redact_credentials
from sed.execution.checkpoints import delete_checkpoints
from sed.progress import log_message
from sed.search.schedule import Stage, plan_stages
from sed.search.space import build_distributions
from sed.search.studies import StudyRecord, open_storage, read_definitions
from sed.tracking.policy import load_policy
from sed.training.recipes import get_fixed_settings, load_recipe
from sed.training.results import LabelType
from sed.training.settings import DEFAULT_STORAGE, SEARCH_EPOCHS, FusionRecipe, get_epoch_limit


@dataclass(frozen=True)
class SearchResult:
    """The result of `search`.

    Attributes:
        winners: One for each label type.
        report: The path or artifact URI of the HTML report.
        run_id: The MLflow run whose children are the trials.
        views: For each label type, the URL of its ranked trials in the tracking UI.
    """

    study: str
    winners: list[TrainingResult]
    report: str
    run_id: str
    views: dict[str, str]


def search(
    data: str | os.PathLike[str],
    *,
    trials: int = 12,
    study: str | None = None,
    recipe: str = "default",
    labels: str | None = None,
    base: str | os.PathLike[str] | None = None,
    name: str = "sed",
    policy: str | os.PathLike[str] | None = None,
    budget: float | None = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    **settings: Any,
) -> SearchResult:
    """Search for the best hyperparameters, and register and promote the winners. The same call resumes a search.

    The arguments that are not listed are as in `train`. With `base`, its architecture is not searched.

    Args:
        trials: The total number of sampled combinations. A higher number extends an existing study.
        study: The study's name. The default is derived from the data and the settings.
        labels: For detectors, `instant`, `block` or `both`, the default. With both, the instant finalists are the
            block trials.
        budget: Minutes after which only the best trial continues.
        output: A .html file for the report, or a directory for the report with its plots and tables.
        overwrite: Whether to replace a report that sedlab did not write, or that was edited.
        storage: Optuna's database, as a SQLAlchemy URL. The default is `SEDLAB_STORAGE`, or `optuna.db` here.
        **settings: Settings that override the recipe's. They are not searched.

    Raises:
        SedError: If the data or an argument is invalid, the study has another definition, or every trial fails.
    """
    start_time, base_model = time.monotonic(), fetch_detector(base, tracking_uri) if base else None
    loaded_recipe = load_recipe(recipe, settings, start=base_model.info if base_model else None)
    if isinstance(loaded_recipe, FusionRecipe):
        raise SedError("a fusion has nothing to search: `sedlab train` fits its weights")
    if trials < 1:
        raise SedError(f"trials must be at least 1, not {trials}")
    if not get_epoch_limit(loaded_recipe):
        loaded_recipe = loaded_recipe.replace(epochs=SEARCH_EPOCHS)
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
    label_types = request.select_label_types(labels)
    fixed = get_fixed_settings(recipe, settings).union(dict(base_model.info.architecture) if base_model else ())
    build_distributions(loaded_recipe, fixed)  # rejects an invalid space before any work
    destination = ReportDestination(Path(output) if output else None, overwrite)
    check_database_url(storage := storage or os.environ.get("SEDLAB_STORAGE") or DEFAULT_STORAGE)
    storage = resolve_database_url(storage)

    with ExitStack() as stack:
        pool = stack.enter_context(request.open_pool(trials))
        # These import mlflow and matplotlib while the workers import torch.
        from sed.api.search_runs import TrackedSearch
        from sed.reports.search import write_search_report
        from sed.tracking.lifecycle import open_run
        from sed.tracking.store import create_client, format_ui_command, get_store_identity, resolve_tracking_uri

        _check_separate_databases(storage, resolve_tracking_uri(tracking_uri))
        # A named study is locked first, so that a second driver is refused before it prepares data.
        database = stack.enter_context(open_storage(storage, study)) if study else None
        client = create_client(tracking_uri)
        plan = plan_study(
            request,
            label_types[0],
            name=study,
            trial_count=trials,
            fixed=fixed,
            store_identity=get_store_identity(client),
            stored=read_definitions(storage, study),
        )
        records = _open_studies(database or stack.enter_context(open_storage(storage, plan.name)), plan, label_types)
        first = records[label_types[0]]
        parent = stack.enter_context(open_run(client, plan.name, experiment, first.key, extends=True))
        if first.rounds:
            log_message(f"Resuming the study {plan.name}.")
        tracked = TrackedSearch(request, plan, records, parent, pool)
        tracked.log_definition(trials)
        winners = tracked.run_studies(trials, start_time, budget)
        tracked.log_rankings()
        started = {label_type: record for label_type, record in records.items() if record.rounds}
        report = destination.save_report(parent, lambda path: write_search_report(path, plan.name, started))
        log_message(f"Report: {report}")
        for label_type in started:
            log_message(f"Ranked {label_type} trials: {tracked.views[label_type]}")
        if not client.tracking_uri.startswith("http"):
            log_message(f"The links need the UI: {format_ui_command(client)}")
        for record in records.values():
            delete_checkpoints(record.key)
        if tracked.failures:
            raise TrainingFailed("; ".join(tracked.failures))
        return SearchResult(plan.name, winners, report, parent.id, tracked.views)


def _check_separate_databases(storage: str, tracking_uri: str) -> None:
    tracking_path = get_sqlite_path(tracking_uri)
    if storage == tracking_uri or (tracking_path and tracking_path == get_sqlite_path(storage)):
        raise SedError(
            f"{redact_credentials(tracking_uri)}: MLflow and Optuna cannot share a database; choose another `--storage`"
        )


def _open_studies(
    database: RDBStorage, plan: StudyPlan, label_types: Sequence[LabelType]
) -> dict[LabelType, StudyRecord]:
    """Only the first label type's study has rungs on epochs."""
    recipe, records = plan.spec.recipe, dict[LabelType, StudyRecord]()
    for labels in label_types:
        if records:
            stages = [Stage(level) for level in range(len(recipe.folds))]
        else:
            stages = plan_stages(recipe.schedule, len(recipe.folds), get_epoch_limit(recipe))
        name = f"{plan.name}-{labels}"
        records[labels] = StudyRecord(database, name, plan.definition, recipe.schedule, stages, plan.defaults)
    return records
