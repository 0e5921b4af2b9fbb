import pytest
from support import open_client

import sed
from sed.api import demo
from sed.api.training import train
from sed.cli import training as commands


def test_demo_registers_evaluates_and_detects(tmp_path, monkeypatch, capsys):
    """With fewer trials, folds and mixtures than the demo has."""
    monkeypatch.chdir(tmp_path)
    (scenes := tmp_path / "scenes.csv").write_text("snr_db,azimuth_deg\n0,0\n0 -10,0 90\n")
    monkeypatch.setattr(demo, "TRIALS", 1)
    monkeypatch.setattr(demo, "TEST_SETTINGS", {"seconds": 3, "test_scenes": scenes})
    small = {"min_hours": 0.15, "epochs": 3, "folds": 3, "refit": False, "batch_size": 4, "conv_channels": 8}
    monkeypatch.setattr(demo, "TRAINING_SETTINGS", small | {"lstm_cells": 32, "device": "cpu"})
    commands.demo()
    output = capsys.readouterr().out
    assert "--model models:/sed-instant/1" in output and "\n  siren from " in output
    assert all((tmp_path / "sedlab-demo" / name).is_file() for name in ("search.html", "report.html"))
    for name in ("sed-instant", "sed-block"):
        assert "evaluation_run" in open_client(tmp_path).get_model_version_by_alias(name, "champion").tags


def test_demo_does_not_overwrite_a_data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sedlab-demo/bank").mkdir(parents=True)
    with pytest.raises(sed.SedError, match="was not written by the demo"):
        demo.demo()


def test_cuda_is_rejected_for_a_network_that_is_fitted_on_the_cpu(tmp_path):
    with pytest.raises(sed.SedError, match="gmm is fitted on the CPU"):
        train(tmp_path, recipe="gmm", device="cuda")
