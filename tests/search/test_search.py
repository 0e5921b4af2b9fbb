"""The real driver, runner and study, on a pool that plays back given learning curves."""

import csv
import sys
from collections import Counter
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import IntDistribution
from optuna.trial import TrialState
from support import run

from sed.api.experiments import train_final_models
from sed.errors import TrainingFailed
from sed.execution.executors import WorkerLost
from sed.execution.jobs import Job, Runner
from sed.search.candidates import Candidate
from sed.search.driver import Driver
from sed.search.schedule import Stage, plan_stages, select_survivors
from sed.search.space import build_distributions, sample_parameters
from sed.search.studies import StudyRecord, open_storage
from sed.tasks.folds import assemble_model, finalize_early, train_epoch
from sed.training.recipes import load_recipe
from sed.training.results import Epoch, TrainingSpec, TrainingState


class NullLog:
    run_id = ""

    def log_curve(self, *arguments):
        pass

    log_folds = log_outcome = log_curve


class PlaybackPool:
    """`curves[trial][level]` is a list of scores, or None for a training that diverges. The seed names the trial."""

    def __init__(self, curves, slot_count=2, faults=None):
        self.curves, self.slot_count, self.faults, self.epochs = curves, slot_count, faults or {}, []

    def submit(self, function, spec, state, job_count):
        trial, number = spec.recipe.seed, len(state.curve) + 1
        curve, future = self.curves[trial][spec.recipe.folds.index(state.fold)], Future()
        if function is finalize_early:
            future.set_result(replace(state, done=True))
        elif curve is None or self.faults.get(trial):
            future.set_exception(self.faults[trial].pop(0) if curve else TrainingFailed("diverged"))
        else:
            self.epochs.append((trial, state.fold, number))
            epochs, best = (*state.curve, Epoch(number, 0, curve[number - 1])), int(np.argmax(curve[:number])) + 1
            future.set_result(replace(state, curve=epochs, best_epoch=best, done=number == len(curve)))
        return future

    def get_result(self, future):
        return future.result()

    def count_trainings(self):
        return list(Counter(fold for _, fold, number in self.epochs if number == 1).values())


def replay_search(directory, name, pool, **options):
    """Run a study, and return it, its winner's number, and the notes."""
    epochs, notes = max(len(trial_curves[0] or "x") for trial_curves in pool.curves), []
    recipe = load_recipe(name, {"folds": "3,4,2", "epochs": epochs})
    with open_storage(f"sqlite:///{directory}/optuna.db", "replay") as storage:
        record = StudyRecord(storage, "replay", {}, recipe.schedule, plan_stages(recipe.schedule, 3, epochs))
        entries = [] if record.rounds else [{"params": {"seed": number}} for number in range(len(pool.curves))]
        record.add_round(entries, {"seed": IntDistribution(0, 99)})
        options |= {"create_log": lambda *_: NullLog(), "log_note": notes.append}
        best, _ = Driver(record, TrainingSpec(recipe, directory, "instant"), Runner(pool), **options).run_study()
    return record.study, best.number, notes


def create_curves(trials, seed=0):
    rng = np.random.default_rng(seed)
    asymptotes = rng.uniform(0.6, 0.79, (trials, 1, 1))
    return (asymptotes - 0.1 / np.arange(1, 7) + rng.normal(0, 0.004, (trials, 3, 6))).tolist()


def get_trial_results(study):
    return [(trial.state, trial.value, trial.intermediate_values) for trial in study.trials]


def test_the_schedule_replays_the_thesis(data, tmp_path):
    with (data / "thesis/search_results.csv").open() as file:
        rows = list(csv.DictReader(file))
    curves = []
    for row in rows:
        a, b, c = (float(row[f"instant_{key}"] or "nan") for key in ("bac1_fold3", "mean_folds34", "mean_folds342"))
        curves.append([[a] if row["instant_bac1_fold3"] else None, [2 * b - a], [3 * c - 2 * b]])
    study, best, notes = replay_search(tmp_path, "thesis", pool := PlaybackPool(curves))
    diverged = sum(trial_curves[0] is None for trial_curves in curves)
    assert pool.count_trainings() == [55 - diverged, 13, 5] and not notes
    assert rows[best]["id"] == "52" and study.best_value == pytest.approx(0.840, abs=5e-4)


def test_the_best_five_continue_when_too_few_reach_the_threshold(tmp_path):
    _, _, notes = replay_search(
        tmp_path, "thesis", pool := PlaybackPool([[[0.6 + trial / 33]] * 3 for trial in range(8)])
    )
    assert pool.count_trainings() == [8, 5, 5] and notes == ["Only 1 reached 0.80, so the best 5 continue."]


def test_fractions_apply_and_a_failed_trial_affects_no_other(tmp_path):
    curves = [[[0.5 + trial / 100]] * 3 for trial in range(13)]
    curves[0][0] = curves[12][2] = None
    study, best, _ = replay_search(tmp_path, "default", pool := PlaybackPool(curves))
    assert pool.count_trainings() == [12, 4, 1] and best == 11
    counts = Counter(trial.state for trial in study.trials)
    assert counts == {TrialState.PRUNED: 10, TrialState.FAIL: 2, TrialState.COMPLETE: 1}


def test_a_search_in_which_all_trials_fail_raises(tmp_path):
    with pytest.raises(TrainingFailed, match="every instant trial failed"):
        replay_search(tmp_path, "default", PlaybackPool([[None]] * 3))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.sampled_from([2, 3, 4]))
def test_no_trial_stops_at_a_rung_while_a_worse_one_continues(values, reduction):
    schedule, scores = load_recipe("default").schedule.replace(reduction=reduction), dict(enumerate(values))
    survivors = select_survivors(schedule, Stage(0, 0.5), scores)
    assert len(survivors) == min(len(values), max(2, -(-len(values) // reduction)))
    assert all(scores[stopped] <= scores[survivor] for survivor in survivors for stopped in scores.keys() - survivors)


def test_results_depend_on_neither_interruptions_nor_the_worker_count(tmp_path):
    uninterrupted, best, _ = replay_search(
        tmp_path / "uninterrupted", "default", reference := PlaybackPool(create_curves(6), slot_count=5)
    )
    assert best == np.argmax(np.max(create_curves(6), axis=2).mean(axis=1)) and len(reference.epochs) < 6 * 6 + 4 * 6

    class InterruptingPool(PlaybackPool):
        def submit(self, function, *arguments, **options):
            if function is train_epoch and len(self.epochs) == self.limit:
                raise KeyboardInterrupt
            return super().submit(function, *arguments, **options)

    pool = InterruptingPool(create_curves(6), slot_count=1)
    for pool.limit in range(0, len(reference.epochs), 3):
        with pytest.raises(KeyboardInterrupt):
            replay_search(tmp_path / "parts", "default", pool)
    pool.limit = None
    assert get_trial_results(replay_search(tmp_path / "parts", "default", pool)[0]) == get_trial_results(uninterrupted)
    assert sorted(pool.epochs) == sorted(reference.epochs)


@pytest.mark.parametrize("epochs", [0, 5, 14, 27])
def test_after_the_budget_only_the_leader_finishes_its_first_fold(tmp_path, epochs):
    pool = PlaybackPool(create_curves(6), slot_count=1)
    study, best, notes = replay_search(tmp_path, "default", pool, is_past_deadline=lambda: len(pool.epochs) >= epochs)
    assert {(trial, fold) for trial, fold, _ in pool.epochs[epochs:]} <= {(best, 3)} and (best, 3, 6) in pool.epochs
    assert Counter(trial.state for trial in study.trials) == {TrialState.PRUNED: 5, TrialState.COMPLETE: 1}
    assert "time budget is spent" in notes[0]


def test_a_lost_worker_is_rerun_and_lack_of_memory_halves_the_batch_or_fails_the_job(tmp_path):
    faults = {0: [WorkerLost()], 1: [WorkerLost(), WorkerLost()], 2: [MemoryError()] * 2, 3: [MemoryError()] * 9}
    specs = [TrainingSpec(load_recipe("default", {"seed": n, "folds": 3}), tmp_path, "instant") for n in faults]
    jobs = [Job("", spec, TrainingState(3, 6), tmp_path / str(n), lambda _: None) for n, spec in enumerate(specs)]
    assert len(list(Runner(PlaybackPool(create_curves(4), faults=faults)).run_jobs(jobs))) == 4
    assert [job.failure or job.state.batch_size for job in jobs] == [0, 8, 4, "ran out of memory"]


def test_torchs_failure_to_allocate_is_a_memory_error(prepared):
    """The network alone needs 4 GB, and its process may have 2 GB more than it has."""
    script = f"""
import resource, psutil, pathlib, sed.tasks.detection.training
from sed.tasks.folds import train_epoch
from sed.training.results import TrainingSpec, TrainingState
from sed.execution.executors import call_in_worker
from sed.training.recipes import load_recipe
limit = psutil.Process().memory_info().vms + (2 << 30)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
recipe = load_recipe("auditory", dict(lstm_layers=8, lstm_cells=4096))
call_in_worker(train_epoch, TrainingSpec(recipe, pathlib.Path({str(prepared)!r}), "block"), [TrainingState(3, 1)], 1)
"""
    assert run(sys.executable, "-c", script, ok=False).stderr.endswith("\nMemoryError\n")


def test_samples_depend_only_on_seed_and_number():
    space = build_distributions(load_recipe("thesis"), fixed={"l2"})
    samples = [sample_parameters(space, 0, number) for number in range(6)]
    assert samples[::-1] == [sample_parameters(space, 0, number) for number in reversed(range(6))]
    assert samples[0] != sample_parameters(space, 1, 0)
    assert len({params["learning_rate"] for params in samples}) == 6
    assert all("l2" not in params and 50 <= params["lstm_cells"] <= 1024 for params in samples)


@pytest.mark.parametrize("name", ["resnet", "gmm", "ivector", "dnn", "gru", "cnn"])
def test_each_classifier_has_a_space_of_valid_recipes(name):
    recipe = load_recipe(name)
    assert (
        len({str(recipe.replace(**sample_parameters(build_distributions(recipe), 0, number))) for number in range(5)})
        > 2
    )


def test_a_failed_training_does_not_affect_the_other_candidate(tmp_path):
    class AssemblingPool(PlaybackPool):
        def submit(self, function, spec, *arguments, job_count):
            if function is assemble_model:
                (future := Future()).set_result(spec.labels)
                return future
            return super().submit(function, spec, *arguments, job_count=job_count)

    recipes = (load_recipe("default", {"folds": 3, "epochs": 1, "refit": False, "seed": seed}) for seed in (0, 1))
    bad, good = (
        Candidate(labels, TrainingSpec(recipe, tmp_path, labels), NullLog(), tmp_path.name)
        for labels, recipe in zip(("instant", "block"), recipes, strict=True)
    )
    models, failures = train_final_models(Runner(AssemblingPool([[None], [[0.7]]])), {bad: [3], good: [3]})
    assert list(models) == [good] and models[good][0] == "block" and failures == ["instant, fold 3: diverged"]
