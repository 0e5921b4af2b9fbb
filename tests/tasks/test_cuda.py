"""Training on a GPU. Without one, only the choice of devices is tested."""

import numpy as np
import pytest
import torch
from support import list_runs, sedlab

import sed
from sed.execution.executors import call_in_worker
from sed.tasks.classification.data import prepare_clip_store
from sed.tasks.detection.data import prepare_training_store
from sed.tasks.folds import assemble_model, train_epoch
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device")
SCENES = {"seconds": 3, "scenes_per_master": 8, "min_hours": 0, "epochs": 4, "batch_size": 4}
RECIPES = {
    **dict.fromkeys(["default", "auditory", "grid", "lasso"], SCENES),
    "thesis": SCENES | {"batch_length": 200, "variational": True, "lstm_cells": 64},
    **{name: {"epochs": 8, "batch_size": 16} for name in ("resnet", "cnn", "gru", "dnn")},
}


def train_on_worker(spec):
    state = TrainingState(3, spec.recipe.epochs)
    while not state.done:
        state = call_in_worker(train_epoch, spec, [state], 2)
    return state


@needs_gpu
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", RECIPES)
def test_cuda_training_is_deterministic_and_matches_cpu(bank, name):
    labels, prepare = (
        ("block", prepare_training_store) if "seconds" in RECIPES[name] else ("classifier", prepare_clip_store)
    )
    path, info, recipe = prepare(bank, load_recipe(name, RECIPES[name]), ())
    spec = TrainingSpec(recipe.replace(refit=False), path, labels, "cuda")
    first, second, on_cpu = (
        train_on_worker(spec),
        train_on_worker(spec),
        train_on_worker(TrainingSpec(recipe, path, labels)),
    )
    np.testing.assert_array_equal(first.curve, second.curve)
    assert first.curve[-1].loss == pytest.approx(on_cpu.curve[-1].loss, rel=0.3)
    assert first.curve[-1].loss < first.curve[0].loss
    assert assemble_model(spec, [first], first).info.classes == tuple(info.classes)


@needs_gpu
def test_search_uses_cuda_and_its_winner_runs_on_cpu(bank, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SCENES.items()]
    uris = sedlab("search", bank, "--trials", 3, *options, cwd=tmp_path).stdout.split()
    assert {run.data.tags["device"] for run in list_runs(tmp_path)} == {"cuda"}
    detector = sed.load(uris[-1], tracking_uri=f"sqlite:///{tmp_path}/mlflow.db")
    assert "siren" in {event.label for event in detector.detect(bank / "siren" / "siren-07.wav")}


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_cuda_is_rejected_without_a_device(bank, tmp_path):
    assert "no CUDA device" in sedlab("train", bank, "--device", "cuda", cwd=tmp_path, ok=False).stderr
    assert not list(tmp_path.iterdir())
