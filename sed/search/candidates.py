"""The trainings of one recipe: one per validation fold, and the final one."""

from collections.abc import Sequence
from typing import Literal, Protocol

from sed.execution.checkpoints import get_checkpoint_path
from sed.execution.jobs import Job
from sed.progress import log_message
from sed.tasks.registry import get_task
from sed.training.results import TrainingSpec, TrainingState, create_final_state
from sed.training.settings import get_epoch_limit

Outcome = Literal["complete", "pruned", "failed"]


class Log(Protocol):
    """Receives one candidate's progress. Its methods must be idempotent."""

    @property
    def run_id(self) -> str: ...

    def log_curve(self, state: TrainingState) -> None: ...

    def log_folds(self, results: Sequence[TrainingState]) -> None: ...

    def log_outcome(self, outcome: Outcome, reason: str = "") -> None: ...


class Candidate:
    """One recipe's jobs, by fold. `key` names the directory of their checkpoints."""

    def __init__(self, name: str, spec: TrainingSpec, log: Log, key: str) -> None:
        self.name, self.spec, self.log, self._key = name, spec, log, key
        self.jobs: dict[int | None, Job] = {}
        self._reported_jobs: set[Job] = set()

    def get_job(self, fold: int | None) -> Job:
        """Return the job of a validation fold, or of the final training if `fold` is None."""
        if fold not in self.jobs:
            epoch_limit = get_epoch_limit(self.spec.recipe)
            state = create_final_state(self.results) if fold is None else TrainingState(fold, epoch_limit)
            name = f"final {self.spec.labels} model" if fold is None else f"{self.name}, fold {fold}"
            path = get_checkpoint_path(self._key, self.name, fold, state.epochs)
            self.jobs[fold] = Job(name, self.spec, state, path, self.log.log_curve)
        return self.jobs[fold]

    @property
    def results(self) -> list[TrainingState]:
        """The states of the finished folds, in the recipe's order."""
        jobs = (self.jobs[fold] for fold in self.spec.recipe.folds if fold in self.jobs)
        return [job.state for job in jobs if job.state.done]

    def report_fold(self, job: Job) -> None:
        """Print the score of a finished fold once, and log it."""
        if job not in self._reported_jobs:
            self._reported_jobs.add(job)
            score_name = get_task(self.spec.labels).score_name
            log_message(f"{job.name}: {score_name} {job.state.score:.3f} at epoch {job.state.best_epoch}")
        self.log.log_folds(self.results)
