"""The default schedule against the thesis', on the standard benchmark's 12 combinations in many orders.

Learning curves are trained on one core when they are first needed, and kept.
"""

import json
from functools import cache

import numpy as np
import optuna
import torch
from common import DATA, OUTPUT, SCENES, print_title
from standard import BUDGET

from sed.execution.jobs import ceil_fraction
from sed.search.schedule import plan_stages, select_survivors
from sed.search.space import build_distributions, sample_parameters
from sed.tasks.detection.data import prepare_training_store
from sed.tasks.folds import train_to_completion
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState
from sed.training.settings import SEARCH_EPOCHS, Schedule

ORDERS, FOLDS = 200, (3, 4, 2)
RECIPE = load_recipe("default", {**SCENES, "hours": BUDGET["hours"], "seconds": 10, "epochs": SEARCH_EPOCHS})


@cache
def prepare_store():
    return prepare_training_store(DATA / "bank", RECIPE, ())[0]


@cache
def train_curve(trial: int, fold: int) -> list[float]:
    """The best BAC1 so far, after each epoch."""
    if not (path := OUTPUT / "schedule" / f"{trial}-{fold}.json").exists():
        recipe = RECIPE.replace(**sample_parameters(build_distributions(RECIPE), RECIPE.seed, trial))
        training = train_to_completion(
            TrainingSpec(recipe, prepare_store(), "instant"), TrainingState(fold, recipe.epochs)
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([epoch.score for epoch in training.curve]))
        print(trial, fold, path.read_text(), flush=True)
    return np.fmax.accumulate(json.loads(path.read_text())).tolist()


def replay(schedule: Schedule, order: list[int]) -> tuple[int, float]:
    """The epochs trained, and the winner's mean BAC1."""
    alive, trained = list(range(len(order))), {}
    for stage in plan_stages(schedule, len(FOLDS), RECIPE.epochs):
        scores, fold, epochs = {}, FOLDS[stage.level], ceil_fraction(stage.epoch_fraction, RECIPE.epochs)
        for number in alive:
            trained[number, fold] = len(so_far := train_curve(order[number], fold)[:epochs])
            scores[number] = np.mean([so_far[-1], *(train_curve(order[number], f)[-1] for f in FOLDS[: stage.level])])
        alive = select_survivors(schedule, stage, scores)
    return sum(trained.values()), scores[alive[0]]


if __name__ == "__main__":
    print_title("Schedules")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    full, best = replay(load_recipe("thesis").schedule, list(range(BUDGET["trials"])))
    rng = np.random.default_rng(0)
    epochs, scores = np.transpose([replay(RECIPE.schedule, rng.permutation(BUDGET["trials"])) for _ in range(ORDERS)])
    print(f"The thesis' schedule: {full} epochs, winner {best:.4f}")
    print(f"The default: {epochs.mean() / full:.0%} of them on average, {epochs.max() / full:.0%} at most")
    print(f"Its winner is {np.mean(best - scores):.4f} lower on average, and {np.max(best - scores):.4f} at most")
