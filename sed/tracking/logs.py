"""What a recipe's trainings log to their run. Nothing is logged twice, even after a restart."""

from collections.abc import Sequence

from sed.tasks.registry import get_task
from sed.tracking.runs import CHILD_TAG, Run
from sed.training.results import TrainingState, compute_mean_metrics


class TrainingLog:
    """Each fold has separate metric keys, because MLflow's tables show only a metric's last step."""

    def __init__(self, run: Run, labels: str) -> None:
        self.run, self._score_name = run, get_task(labels).score_name
        self._last_epochs: dict[str, int] = {}
        self._logged_keys = set(run.initial.metrics)

    @property
    def run_id(self) -> str:
        return self.run.id

    def log_curve(self, state: TrainingState) -> None:
        """Log the epochs that are new."""
        suffix = "final" if state.fold is None else f"fold{state.fold}"
        names = f"curve_loss_{suffix}", f"curve_{self._score_name}_{suffix}"
        if suffix not in self._last_epochs:
            self._last_epochs[suffix] = max(map(self.run.get_last_step, names))
        for epoch in state.curve[self._last_epochs[suffix] :]:
            self.run.reopen()
            self.run.log_metrics(dict(zip(names, (epoch.loss, epoch.score), strict=True)), epoch.number)
            self._last_epochs[suffix] = epoch.number
        if state.done and state.fold is None and "seconds_final" not in self._logged_keys:
            self.run.log_metrics({"seconds_final": state.seconds})
            self._logged_keys.add("seconds_final")

    def log_folds(self, results: Sequence[TrainingState]) -> None:
        """Log the folds that are new, and the means of all."""
        if new := [state for state in results if f"{self._score_name}_fold{state.fold}" not in self._logged_keys]:
            values = compute_mean_metrics(results, self._score_name)
            for state in new:
                metrics = state.get_metrics(self._score_name) | {
                    "batch_size": state.batch_size,
                    "seconds": state.seconds,
                }
                values |= {f"{name}_fold{state.fold}": value for name, value in metrics.items()}
            self.run.log_metrics(values, len(results))
            self._logged_keys.update(values)

    def log_outcome(self, outcome: str, reason: str = "") -> None:
        """Tag a trial's run with its outcome, show it in the run's name, and end the run."""
        self.run.reopen()
        reason_tags = {"error" if outcome == "failed" else "reason": reason} if reason else {}
        self.run.set_tags({"outcome": outcome} | reason_tags)
        _show_outcome(self.run, outcome)
        self.run.end("FAILED" if outcome == "failed" else "FINISHED")


def mark_winner(parent: Run, winner: Run, labels: str) -> None:
    """Tag and name `winner`, and undo that for an earlier winner of the same label type."""
    for identifier, other in parent.previous_children.items():
        if identifier.startswith(labels) and "winner" in other.data.tags and other.info.run_id != winner.id:
            _show_outcome(parent.get_child(identifier), "complete")
            parent.client.delete_tag(other.info.run_id, "winner")
    winner.set_tags({"winner": True})
    _show_outcome(winner, "winner")


def _show_outcome(run: Run, outcome: str) -> None:
    run.rename(f"{run.initial.tags[CHILD_TAG]} ({outcome})")
