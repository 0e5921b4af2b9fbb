"""Successive halving: on epochs within the first fold, and then with folds as the rungs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from optuna import Study
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from sed.execution.jobs import ceil_fraction
from sed.training.settings import Schedule


class Stage(NamedTuple):
    """Trials train `epoch_fraction` of their epochs on the fold at index `level`, and are then compared."""

    level: int
    epoch_fraction: float = 1


def plan_stages(schedule: Schedule, fold_count: int, epoch_count: int) -> list[Stage]:
    """Return the rungs within the first fold, followed by one stage per fold."""
    rungs, fraction = [], schedule.first_rung
    while schedule.reduction and ceil_fraction(fraction, epoch_count) < epoch_count:
        rungs.append(Stage(0, fraction))
        fraction *= schedule.reduction
    return [*rungs, *(Stage(level) for level in range(fold_count))]


def select_survivors(schedule: Schedule, stage: Stage, scores: Mapping[int, float]) -> list[int]:
    """Return the numbers of the trials that continue after `stage`, best first, given each one's score so far."""
    ranked = sorted(scores, key=lambda number: (-scores[number], number))
    if stage.epoch_fraction < 1:
        # Optuna's SuccessiveHalvingPruner compares a trial only with earlier ones, so it can stop the better of two.
        count = ceil_fraction(1 / schedule.reduction, len(ranked))
    elif schedule.fractions:
        count = ceil_fraction(schedule.fractions[min(stage.level, len(schedule.fractions) - 1)], len(ranked))
    else:
        count = 0 if stage.level else sum(score >= schedule.threshold for score in scores.values())
    return ranked[: max(count, schedule.best)]


class StageHalving(BasePruner):
    """A synchronous pruner. Query it once all trials of a round have reported a step, which is a stage's index."""

    def __init__(self, schedule: Schedule, plan: Sequence[Stage]) -> None:
        self._schedule, self._plan, self._survivors = schedule, plan, dict[tuple[int, int], set[int]]()

    def get_surviving_trials(self, study: Study, round_index: int, step: int) -> set[int]:
        """Return the numbers of a round's trials that continue after `step`."""
        if (round_index, step) not in self._survivors:
            trials = (trial for trial in study.get_trials(deepcopy=False) if trial.user_attrs["round"] == round_index)
            scores = {t.number: t.intermediate_values[step] for t in trials if step in t.intermediate_values}
            self._survivors[round_index, step] = set(select_survivors(self._schedule, self._plan[step], scores))
        return self._survivors[round_index, step]

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        step = trial.last_step
        return step is not None and trial.number not in self.get_surviving_trials(
            study, trial.user_attrs["round"], step
        )
