"""Running trainings on a pool, one epoch per submission, with a checkpoint after each."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sed.errors import SedError, TrainingFailed
from sed.execution.checkpoints import load_checkpoint, save_checkpoint
from sed.execution.executors import Pool, RetrySubmission, WorkerFunction, WorkerLost
from sed.progress import create_progress
from sed.tasks.folds import finalize_early, train_epoch
from sed.training.results import TrainingSpec, TrainingState

_MIN_BATCH_SIZE = 2
_MAX_CALL_CRASHES = 3


def ceil_fraction(fraction: float, total: int) -> int:
    """Return `fraction * total` rounded up, ignoring the floating-point error of fractions such as 1/3."""
    return math.ceil(fraction * total - 1e-9)


@dataclass(eq=False)
class Job:
    """One training.

    Attributes:
        state: The initial state, and then that of the checkpoint, without its arrays.
        on_epoch: Called with `state` after each epoch, and once for a job that needs no further epoch.
        failure: The error message, once the training has failed.
    """

    name: str
    spec: TrainingSpec
    state: TrainingState
    checkpoint_path: Path
    on_epoch: Callable[[TrainingState], None]
    failure: str = ""
    _crash_count: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.state = load_checkpoint(self.checkpoint_path, with_arrays=False) or self.state

    def load_full_state(self) -> TrainingState:
        """Return `state` with its arrays. Raises `SedError` if the checkpoint was deleted."""
        if not self.state.curve:
            return self.state
        if not (saved := load_checkpoint(self.checkpoint_path)):
            raise SedError(f"{self.checkpoint_path}: was deleted during the training; the same command resumes")
        return replace(saved, batch_size=self.state.batch_size)

    def count_remaining_epochs(self, epoch_fraction: float = 1) -> int:
        """Return how many epochs are missing from `epoch_fraction` of the limit."""
        remaining = ceil_fraction(epoch_fraction, self.state.epochs) - len(self.state.curve)
        return 0 if self.failure or self.state.done else max(0, remaining)

    def collect_result(self, pool: Pool, future: Future) -> TrainingState | None:
        """Return the state after a submission, or None if it must be repeated or the training has failed."""
        try:
            next_state = pool.get_result(future)
        except RetrySubmission:
            return None
        except TrainingFailed as error:
            self.failure = str(error)
            return None
        except (WorkerLost, MemoryError) as error:
            # A second crash in the same epoch is most likely caused by lack of memory.
            self._crash_count += 1
            if isinstance(error, MemoryError) or self._crash_count > 1:
                batch_size = (self.state.batch_size or getattr(self.spec.recipe, "batch_size", 0)) // 2
                self.state = replace(self.state, batch_size=batch_size)
                self.failure = "ran out of memory" if batch_size < _MIN_BATCH_SIZE else ""
            return None
        self._crash_count, self.state = 0, replace(next_state, arrays={})
        return next_state


class Runner:
    """Submits jobs to a pool, and writes their checkpoints."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def run_jobs(
        self,
        jobs: Sequence[Job],
        *,
        epoch_fraction: float = 1,
        job_count: int = 0,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Iterator[Job]:
        """Yield each job once it has failed, or has trained `epoch_fraction` of its epochs.

        Args:
            job_count: The size of the stage that `jobs` belong to, which sets their threads. 0 means `len(jobs)`.
            should_stop: Once it returns true, no further epoch is submitted.
        """
        return self._repeat_calls(
            train_epoch, jobs, lambda job: job.count_remaining_epochs(epoch_fraction), job_count, should_stop
        )

    def finalize_early(self, jobs: Sequence[Job]) -> Iterator[Job]:
        """Yield each job once it is finalized at its best epoch so far."""
        return self._repeat_calls(
            finalize_early, jobs, lambda job: min(1, job.count_remaining_epochs()), 0, lambda: False
        )

    def _repeat_calls(
        self,
        function: WorkerFunction,
        jobs: Sequence[Job],
        count_remaining: Callable[[Job], int],
        job_count: int,
        should_stop: Callable[[], bool],
    ) -> Iterator[Job]:
        """Apply `function` to each job's state until `count_remaining` is 0."""
        waiting, running = deque(filter(count_remaining, jobs)), dict[Future, Job]()
        for job in [job for job in jobs if not count_remaining(job)]:
            job.on_epoch(job.state)
            yield job
        with create_progress() as progress:
            title = waiting[0].name if len(waiting) == 1 else f"{len(waiting)} trainings"
            bar = progress.add_task(title, total=sum(map(count_remaining, waiting)))
            while running or (waiting and not should_stop()):
                slot_count = self._pool.slot_count
                while waiting and len(running) < slot_count and not should_stop():
                    job = waiting.popleft()
                    state = job.load_full_state()
                    running[self._pool.submit(function, job.spec, state, job_count=job_count or len(jobs))] = job
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    previous_count = count_remaining(job := running.pop(future))
                    if next_state := job.collect_result(self._pool, future):
                        save_checkpoint(job.checkpoint_path, next_state)
                        job.on_epoch(job.state)
                    progress.advance(bar, previous_count - count_remaining(job))
                    if not count_remaining(job):
                        yield job
                    elif len(waiting) < slot_count:  # round-robin for the last jobs, so that they finish together
                        waiting.append(job)
                    else:
                        waiting.appendleft(job)

    def map_calls(self, function: WorkerFunction, calls: Sequence[tuple]) -> list[Any]:
        """Return the results of short calls that need no checkpoint. Each is a spec and further arguments."""
        results, crash_count = dict[int, Any](), 0
        while pending := [index for index in range(len(calls)) if index not in results][: self._pool.slot_count]:
            if crash_count > _MAX_CALL_CRASHES:
                raise SedError("ran out of memory while assembling the model")
            futures = {index: self._pool.submit(function, *calls[index], job_count=len(calls)) for index in pending}
            for index, future in futures.items():
                try:
                    results[index] = self._pool.get_result(future)
                except (RetrySubmission, WorkerLost, MemoryError) as error:
                    crash_count += not isinstance(error, RetrySubmission)
        return [results[index] for index in range(len(calls))]
