"""The search report: the trials of each stage, the hyperparameters' importance, and the compute time."""

import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from matplotlib.ticker import MaxNLocator
from optuna.trial import FrozenTrial, TrialState

from sed.reports.page import write_csv, write_page
from sed.reports.style import COLORS, open_figure
from sed.search.studies import StudyRecord
from sed.tasks.registry import get_task

_MIN_TRIALS_FOR_IMPORTANCE = 6


class Level(NamedTuple):
    """The trials that ran a fold, best first, each with its training there and its mean score so far."""

    fold: int
    rows: list[tuple[FrozenTrial, dict[str, Any], float]]


def _get_trainings(trial: FrozenTrial) -> list[dict[str, Any]]:
    return trial.user_attrs.get("trainings", [])


def _group_by_level(trials: Sequence[FrozenTrial]) -> list[Level]:
    levels = []
    for depth in range(max(len(_get_trainings(trial)) for trial in trials)):
        rows = []
        for trial in trials:
            if len(trainings := _get_trainings(trial)) > depth:
                scores = [math.nan if t["score"] is None else t["score"] for t in trainings[: depth + 1]]
                rows.append((trial, trainings[depth], sum(scores) / len(scores)))
        rows.sort(key=lambda row: math.inf if math.isnan(row[2]) else -row[2])
        levels.append(Level(rows[0][1]["fold"], rows))
    return levels


def tabulate_trials(record: StudyRecord, score_name: str) -> list[dict[str, Any]]:
    """Return one row per trial: the complete trials as ranked, and then the others by folds run and mean score."""

    def get_mean_score(trial: FrozenTrial) -> float | None:
        scores = [training["score"] for training in _get_trainings(trial) if training["score"] is not None]
        return sum(scores) / len(scores) if scores else None

    ranking = record.rank_trials()
    others = [trial for trial in record.study.get_trials() if trial.state != TrialState.COMPLETE]
    others.sort(key=lambda trial: (-len(_get_trainings(trial)), -(get_mean_score(trial) or 0)))
    return [
        {
            "trial": trial.number,
            "outcome": "failed" if trial.state == TrialState.FAIL else trial.state.name.lower(),
            score_name: get_mean_score(trial),
            **{f"{score_name}_fold{training['fold']}": training["score"] for training in _get_trainings(trial)},
            **{f"best_epoch_fold{training['fold']}": training["best_epoch"] for training in _get_trainings(trial)},
            **trial.params,
        }
        for trial in (*ranking, *others)
    ]


def compute_importances(trials: Sequence[FrozenTrial]) -> dict[str, float]:
    """Return each hyperparameter's importance for the first stage's score, the only one that all trials have."""
    scored = [trial for trial in trials if math.isfinite(trial.intermediate_values.get(0, math.nan))]
    if len(scored) < _MIN_TRIALS_FOR_IMPORTANCE or len({trial.intermediate_values[0] for trial in scored}) < 2:
        return {}
    study = optuna.create_study(direction="maximize")
    study.add_trials(
        optuna.create_trial(value=t.intermediate_values[0], params=t.params, distributions=t.distributions)
        for t in scored
    )
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=1 / 3)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _plot_curves(path: Path, levels: Sequence[Level], finalists: Sequence[int], score: str) -> None:
    colors = dict(zip(finalists, cycle(COLORS)))
    with open_figure(path, 11, 3.4) as figure:
        panels = figure.subplots(1, len(levels), sharey=True, squeeze=False)[0]
        for axes, level in zip(panels, levels, strict=True):
            for trial, training, _ in reversed(level.rows):
                points = [(epoch, value) for epoch, value in enumerate(training["curve"], 1) if value is not None]
                label = f"Trial {trial.number}" if trial.number in colors else None
                style = {"color": colors.get(trial.number, "0.7"), "zorder": 2 + bool(label), "markersize": 3}
                axes.plot([epoch for epoch, _ in points], [value for _, value in points], "o-", label=label, **style)
            axes.set(title=f"Fold {level.fold}", xlabel="Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(True)
        panels[0].set(ylabel=score)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")


def _plot_importances(path: Path, values: Mapping[str, float]) -> None:
    with open_figure(path, 7, 0.9 + 0.25 * len(values)) as figure:
        axes = figure.subplots()
        axes.barh(list(values)[::-1], list(values.values())[::-1], color=COLORS[0])
        axes.set(xlabel="Fraction of importance (PED-ANOVA)")


def _write_section(directory: Path, labels: str, record: StudyRecord) -> dict[str, Any]:
    trials, ranking = record.study.get_trials(), record.rank_trials()
    levels, trainings = _group_by_level(trials), [training for trial in trials for training in _get_trainings(trial)]
    curves, importance = directory / f"curves_{labels}.png", directory / f"importance_{labels}.png"
    if ranking:
        _plot_curves(curves, levels, [trial.number for trial in ranking[: len(COLORS)]], get_task(labels).score_name)
    if weights := compute_importances(trials):
        _plot_importances(importance, weights)
    names = list(trials[0].params)
    table = [
        [
            trial.number,
            trial.state.name.lower(),
            level.fold,
            len(training["curve"]),
            training["score"],
            training["seconds"],
            mean,
        ]
        + [str(trial.params[name]) for name in names]
        for level in levels
        for trial, training, mean in level.rows
    ]
    header = ["trial", "state", "fold", "epochs", get_task(labels).score_name, "seconds", "mean_so_far", *names]
    write_csv(directory / f"trials_{labels}.csv", [header, *table])
    return {
        "trials": trials,
        "ranking": ranking,
        "levels": levels,
        "names": names,
        "score": get_task(labels).score_name,
        "curves": ranking and curves,
        "importance": weights and importance,
        "trainings": len(trainings),
        "epochs": sum(len(training["curve"]) for training in trainings),
        "minutes": sum(training["seconds"] for training in trainings) / 60,
    }


def write_search_report(directory: Path, study: str, records: Mapping[Any, StudyRecord]) -> None:
    """Write `report.html`, its plots and its tables for the `records` of each label type."""
    sections = {labels: _write_section(directory, labels, record) for labels, record in records.items()}
    ranks = []
    if {"instant", "block"} <= set(sections):
        instant = {trial.number: (rank, trial) for rank, trial in enumerate(sections["instant"]["ranking"], 1)}
        ranks = [(*instant[t.user_attrs["source"]], rank, t) for rank, t in enumerate(sections["block"]["ranking"], 1)]
    write_page(directory, "search.html", study=study, sections=sections, ranks=sorted(ranks, key=lambda row: row[0]))
