"""The driver of a study: it runs each round's trials stage by stage, and prunes between stages.

It can resume at any point: stored scores are not reported again, and every decision depends only on them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from optuna.trial import FrozenTrial, TrialState

from sed.errors import TrainingFailed
from sed.execution.jobs import Job, Runner
from sed.progress import log_message
from sed.search.candidates import Candidate, Log, Outcome
from sed.search.schedule import Stage
from sed.search.studies import StudyRecord
from sed.training.results import TrainingSpec, compute_mean_score

type Scores = dict[int, dict[int, float]]  # by trial number, then by step
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Driver:
    """Runs one study.

    Args:
        create_log: Returns the log of a trial, given its number and its spec.
        log_note: Receives remarks on the search as a whole.
        is_past_deadline: Once it returns true, only the best trial continues.
    """

    def __init__(
        self,
        record: StudyRecord,
        spec: TrainingSpec,
        runner: Runner,
        *,
        create_log: Callable[[int, TrainingSpec], Log],
        log_note: Callable[[str], None] = log_message,
        is_past_deadline: Callable[[], bool] = lambda: False,
    ) -> None:
        self._record, self._spec, self._runner = record, spec, runner
        self._create_log, self._log_note, self._is_past_deadline = create_log, log_note, is_past_deadline
        self._candidates: dict[int, Candidate] = {}
        self._active: dict[int, Candidate] = {}
        self._last_failure = ""

    def run_study(self, *, prune: bool = True) -> tuple[FrozenTrial, Candidate]:
        """Finish every round, and return the best trial. Raises `TrainingFailed` if all trials fail."""
        all_trials = self._record.study.get_trials()
        for round_index in range(len(self._record.rounds)):
            trials = [trial for trial in all_trials if trial.user_attrs["round"] == round_index]
            self._active = {t.number: self._get_candidate(t) for t in trials if not t.state.is_finished()}
            if self._active:
                self._run_round(round_index, trials, prune=prune)
        if not (ranking := self._record.rank_trials()):
            last = f"; the last was {self._last_failure}" if self._last_failure else ""
            raise TrainingFailed(f"every {self._spec.labels} trial failed{last}")
        return ranking[0], self._get_candidate(ranking[0])

    def _get_candidate(self, trial: FrozenTrial) -> Candidate:
        if (number := trial.number) not in self._candidates:
            spec = replace(self._spec, recipe=self._spec.recipe.replace(**trial.params))
            log = self._create_log(number, spec)
            self._candidates[number] = Candidate(f"{spec.labels} trial {number}", spec, log, self._record.key)
        return self._candidates[number]

    def _run_round(self, round_index: int, trials: Sequence[FrozenTrial], *, prune: bool) -> None:
        plan, scores = self._record.plan, {trial.number: dict(trial.intermediate_values) for trial in trials}
        has_run_all_folds = False
        for step, stage in enumerate(plan):
            if not step:
                trial_count = len(trials)
            elif prune:
                trial_count = len(self._record.pruner.get_surviving_trials(self._record.study, round_index, step - 1))
            else:
                trial_count = sum(step - 1 in trial_scores for trial_scores in scores.values())
            can_prune = prune and trial_count > self._spec.recipe.schedule.best
            if not has_run_all_folds and stage.epoch_fraction == 1 and not can_prune:
                has_run_all_folds = True
                self._run_remaining_folds(stage.level, trial_count)
            if not self._run_stage(step, stage, scores, trial_count):
                self._keep_best_trial({number: values.get(step - 1) for number, values in scores.items()})
                break
            if prune and step + 1 < len(plan):
                self._prune_stage(step, stage, scores)
        for number in list(self._active):
            self._finish_trial(number, "complete")

    def _run_remaining_folds(self, level: int, trial_count: int) -> None:
        """Run all folds from `level` on together: once no trial can be pruned, stages need no barrier."""
        folds = self._spec.recipe.folds[level:]
        jobs = {candidate.get_job(fold): candidate for fold in folds for candidate in self._active.values()}
        job_count = trial_count * len(folds)
        for job in self._runner.run_jobs([*jobs], job_count=job_count, should_stop=self._is_past_deadline):
            if not job.failure:
                jobs[job].report_fold(job)

    def _run_stage(self, step: int, stage: Stage, scores: Scores, trial_count: int) -> bool:
        """Return whether the stage finished before the deadline."""
        fold = self._spec.recipe.folds[stage.level]
        numbers = {candidate.get_job(fold): number for number, candidate in self._active.items()}
        for job in self._runner.run_jobs(
            [*numbers], epoch_fraction=stage.epoch_fraction, job_count=trial_count, should_stop=self._is_past_deadline
        ):
            candidate = self._active[number := numbers.pop(job)]
            if job.failure:
                self._fail_trial(number, job)
            elif step not in scores[number]:
                if stage.epoch_fraction == 1:
                    candidate.report_fold(job)
                scores[number][step] = compute_mean_score([*candidate.results[: stage.level], job.state])
                self._record.reattach_trial(number).report(scores[number][step], step)
        return not numbers

    def _prune_stage(self, step: int, stage: Stage, scores: Scores) -> None:
        schedule = self._spec.recipe.schedule
        passed_count = sum(values.get(step, 0) >= schedule.threshold for values in scores.values())
        if stage == Stage(0) and not schedule.fractions and passed_count < schedule.best < len(scores):
            self._log_note(
                f"Only {passed_count} reached {schedule.threshold:.2f}, so the best {schedule.best} continue."
            )
        # A trial that has reported the next step survived this one before the search was interrupted.
        undecided = [number for number in self._active if step + 1 not in scores[number]]
        pruned = [number for number in undecided if self._record.reattach_trial(number).should_prune()]
        if len(pruned) < len(self._active):  # a time budget may have stopped all better trials
            self._prune_trials(pruned)

    def _prune_trials(self, numbers: Sequence[int], reason: str = "") -> None:
        """An unfinished first fold is finalized, so that the trial has metrics."""
        first_fold = self._spec.recipe.folds[0]
        jobs = {self._active[number].get_job(first_fold): self._active[number] for number in numbers}
        for job in self._runner.finalize_early([job for job in jobs if job.state.best_epoch]):
            jobs[job].log.log_folds(jobs[job].results)
        for number in numbers:
            log_message(f"{self._active[number].name} is pruned.")
            self._finish_trial(number, "pruned", reason)

    def _keep_best_trial(self, previous_scores: dict[int, float | None]) -> None:
        """Prune all but the best trial of the last complete stage, or else so far, and finish its first fold."""
        jobs = {number: candidate.get_job(self._spec.recipe.folds[0]) for number, candidate in self._active.items()}
        ranked = sorted(jobs, key=lambda number: (-(previous_scores[number] or jobs[number].state.score), number))
        for rank, number in enumerate(ranked):
            self._log_note(f"The time budget is spent; {self._active[number].name} leads, and the others are stopped.")
            (job,) = self._runner.run_jobs([jobs[number]])
            if not job.failure:
                self._active[number].report_fold(job)
                return self._prune_trials(ranked[rank + 1 :], "the time budget was spent")
            self._fail_trial(number, job)

    def _fail_trial(self, number: int, job: Job) -> None:
        self._last_failure = f"{job.name}: {job.failure}"
        log_message(self._last_failure)
        self._finish_trial(number, "failed", job.failure)

    def _finish_trial(self, number: int, outcome: Outcome, reason: str = "") -> None:
        candidate, trial = self._active.pop(number), self._record.reattach_trial(number)
        is_complete = outcome == "complete"
        states = [job.state for job in candidate.jobs.values() if job.state.curve]
        candidate.log.log_outcome(outcome, reason)
        trial.set_user_attr("mlflow_run_id", candidate.log.run_id)
        trial.set_user_attr("trainings", [state.get_summary() for state in states if state.done or not is_complete])
        self._record.study.tell(trial, compute_mean_score(candidate.results) if is_complete else None, _STATES[outcome])
        if not is_complete:
            for job in candidate.jobs.values():
                job.checkpoint_path.unlink(missing_ok=True)
