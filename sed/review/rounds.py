"""Retraining in the background, while the review goes on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock, Thread
from typing import Literal

from sed.archive.ranking import THRESHOLD
from sed.datasets.verdicts import Verdict
from sed.errors import SedError
from sed.progress import log_message
from sed.review.candidates import Candidate
from sed.review.session import ReviewSession


@dataclass(frozen=True)
class StageStatus:
    """The state of the ranking or of the training, with its result or error in `message`."""

    state: Literal["idle", "running", "finished", "failed"] = "idle"
    message: str = ""


class _Stage:
    """Runs a function in a thread. Requests that arrive during a run cause one more run."""

    def __init__(self, function: Callable[[], str]) -> None:
        self._function, self._lock, self._is_requested = function, Lock(), False
        self.status = StageStatus()

    def request_run(self) -> None:
        with self._lock:
            self._is_requested = True
            if self.status.state != "running":
                self.status = StageStatus("running")
                Thread(target=self._run_while_requested, daemon=True).start()

    def _run_while_requested(self) -> None:
        result = StageStatus()
        while True:
            with self._lock:
                if not self._is_requested:
                    self.status = result
                    return
                self._is_requested = False
            try:
                result = StageStatus("finished", self._function())
            except Exception as error:  # the page must learn of every failure
                result = StageStatus("failed", str(error) if isinstance(error, SedError | OSError) else repr(error))
            log_message(result.message)


class Retrainer:
    """A round first ranks the archive, which gives the page new candidates, and then trains a detector.

    Args:
        rank: Returns the new candidates for some verdicts.
        train: Trains on DATA and returns a message.
    """

    def __init__(
        self, session: ReviewSession, rank: Callable[[Sequence[Verdict]], list[Candidate]], train: Callable[[], str]
    ) -> None:
        def run_ranking() -> str:
            session.start_round(rank(verdicts := session.get_verdicts()), THRESHOLD)
            self.training.request_run()
            return f"Ranked the archive from {len(verdicts)} verdicts."

        self.ranking, self.training = _Stage(run_ranking), _Stage(train)
