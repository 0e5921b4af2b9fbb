"""The tracked part of `search`: its studies, their runs, and the winners."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from optuna.trial import FrozenTrial
from pydantic_core import to_json

from sed.api.experiments import describe_data, publish_model, train_final_models
from sed.api.requests import TrainingRequest, TrainingResult
from sed.api.study_definitions import StudyPlan
from sed.errors import TrainingFailed
from sed.execution.executors import Pool
from sed.execution.jobs import Runner
from sed.progress import log_message
from sed.reports.search import tabulate_trials
from sed.search.candidates import Candidate
from sed.search.driver import Driver
from sed.search.space import sample_parameters
from sed.search.studies import StudyRecord
from sed.tracking.logged_models import has_logged_model, log_model, read_logged_model
from sed.tracking.logs import TrainingLog, mark_winner
from sed.tracking.model_card import escape_markdown, format_table
from sed.tracking.runs import Run
from sed.tracking.views import log_tables, save_trial_view
from sed.training.results import LabelType, TrainingSpec

_FIRST_BUDGET_FRACTION = 2 / 3  # for the first of two label types
_MAX_TABLE_LENGTH = 1800  # of each label type in the run's description


class TrackedSearch:
    """A search's studies, by label type, logging to the run `parent`.

    Attributes:
        views: For each label type, the URL of its ranked trials in the tracking UI.
        failures: An error message for each label type that has no model.
    """

    def __init__(
        self,
        request: TrainingRequest,
        plan: StudyPlan,
        records: Mapping[LabelType, StudyRecord],
        parent: Run,
        pool: Pool,
    ) -> None:
        self._request, self._plan, self._records, self._parent = request, plan, records, parent
        self._runner, self._lineage = Runner(pool), describe_data(request.data, plan.metadata, plan.spec.recipe.folds)
        self._tags = self._lineage.tags | {"study": plan.name, "device": pool.device_type}
        self._notes: list[str] = []
        self.views: dict[str, str] = {}
        self.failures: list[str] = []

    def log_definition(self, trial_count: int) -> None:
        """Log the settings and the data to the parent run, and save the views of its trials."""
        plan, parent, recipe, score = self._plan, self._parent, self._plan.spec.recipe, self._request.task.score_name
        constants = {key: value for key, value in recipe.get_settings().items() if key not in plan.space}
        parent.log_params({**constants, "trials": trial_count, "study": plan.name, "labels": ",".join(self._records)})
        ranges = to_json({key: recipe.space[key] for key in plan.space}).decode()
        parent.set_tags(self._tags | {"space": ranges, "schedule": recipe.schedule.model_dump_json()})
        self._lineage.log_to(parent)
        metrics = [score, *(f"{name}_fold{fold}" for name in (score, "best_epoch") for fold in recipe.folds)]
        for labels in self._records:
            title = f"{plan.name}: {labels} trials"
            self.views[labels] = save_trial_view(parent, title, labels, metrics=metrics, parameters=[*plan.space])

    def run_studies(self, trial_count: int, start_time: float, budget: float | None) -> list[TrainingResult]:
        """Run each study, and publish its winner. `budget` is in minutes from the monotonic `start_time`."""
        winners, (first, *_), (*_, last) = [], self._records.values(), self._records.values()
        for labels, record in self._records.items():
            record.add_round(self._list_missing_trials(record, first, trial_count), self._plan.space)
            budget_fraction = 1 if record is last else _FIRST_BUDGET_FRACTION
            deadline = start_time + 60 * budget_fraction * budget if budget else None
            try:
                winners.append(self._create_driver(labels, deadline).run_study(prune=record is first))
            except TrainingFailed as error:  # the other label type's winner is still published
                self.failures.append(str(error))
                break
        return self._publish_winners(winners)

    def log_rankings(self) -> None:
        """Log each study's ranked trials as a table of the parent run, and the best ones in its description."""
        score_name, sections = self._request.task.score_name, []
        tables = {labels: tabulate_trials(record, score_name) for labels, record in self._records.items()}
        for labels, rows in tables.items():
            if rows:
                header = [name for name in rows[0] if name in ("trial", "outcome") or name.startswith(score_name)]
                table = format_table(header, [[*map(row.get, header)] for row in rows], _MAX_TABLE_LENGTH)
                sections.append(f"[The {labels} trials, as runs](/#{self.views[labels].partition('#')[2]})\n\n{table}")
        log_tables(self._parent, {f"ranking_{labels}.json": rows for labels, rows in tables.items() if rows})
        self._parent.set_tags({"mlflow.note.content": "\n\n".join([*map(escape_markdown, self._notes), *sections])})

    def _list_missing_trials(self, record: StudyRecord, first: StudyRecord, trial_count: int) -> list[dict[str, Any]]:
        """The first study samples its trials. A later one takes the first one's finalists."""
        existing = [entry for entries in record.rounds for entry in entries]
        if record is first:
            space, seed = self._plan.space, self._plan.spec.recipe.seed
            return [{"params": sample_parameters(space, seed, number)} for number in range(len(existing), trial_count)]
        sources = {entry["source"] for entry in existing}
        return [{"params": t.params, "source": t.number} for t in first.rank_trials() if t.number not in sources]

    def _get_trial_run(self, labels: LabelType, number: int) -> Run:
        return self._parent.get_child(f"{labels}-{number}", {**self._tags, "labels": labels, "trial": number})

    def _create_driver(self, labels: LabelType, deadline: float | None) -> Driver:
        def create_log(number: int, spec: TrainingSpec) -> TrainingLog:
            (run := self._get_trial_run(labels, number)).log_params({**spec.recipe.get_settings(), "labels": labels})
            self._lineage.log_to(run)
            return TrainingLog(run, labels)

        def log_note(text: str) -> None:
            log_message(text)
            self._notes.append(text)

        return Driver(
            self._records[labels],
            replace(self._plan.spec, labels=labels),
            self._runner,
            create_log=create_log,
            log_note=log_note,
            is_past_deadline=lambda: deadline is not None and monotonic() > deadline,
        )

    def _publish_winners(self, winners: Sequence[tuple[FrozenTrial, Candidate]]) -> list[TrainingResult]:
        """Train each winner's final model unless its run already holds it, and register it."""
        runs = {candidate: self._get_trial_run(candidate.spec.labels, trial.number) for trial, candidate in winners}
        untrained = {
            candidate: [training["fold"] for training in trial.user_attrs["trainings"]]
            for trial, candidate in winners
            if not has_logged_model(runs[candidate])
        }
        models, failures = train_final_models(self._runner, untrained)
        self.failures += failures
        results = []
        for trial, candidate in winners:
            if candidate in untrained and candidate not in models:
                continue
            run, spec = runs[candidate], candidate.spec
            self._parent.log_metrics({f"best_{self._request.task.score_name}_{spec.labels}": trial.value or 0})
            if candidate in models:
                model, fold_results = models[candidate]
                validated = self._request.task.complete_model(model, self._request.data, spec, fold_results)
                log_model(run, validated, self._lineage.validation)
            else:
                validated = read_logged_model(run)
            results.append(publish_model(run, validated, self._request, spec))
            candidate.log.log_outcome("complete")
            mark_winner(self._parent, run, spec.labels)
        return results
