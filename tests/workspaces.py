"""Tracked trainings in the test's own process, without the start-up time of a worker or of a new store."""

import shutil
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from sed.datasets.manifest import SYNTHETIC_MARKER
from sed.datasets.synthetic import write_synthetic_dataset
from sed.tracking.store import create_client

DETECTOR = {
    **{"seconds": 2, "min_hours": 0, "scenes_per_master": 4, "augment": False, "mixing": "overlay", "epochs": 4},
    **{"conv_channels": 0, "lstm_cells": 16, "batch_size": 4, "batch_length": 100, "learning_rate": 0.01},
    **{"folds": "3,4", "bfloat16": False, "device": "cpu"},
}
CLASSIFIER = {"recipe": "gmm", "components": 2, "folds": "1,2"}


class InlinePool:
    """Runs each call when it is submitted."""

    device_type, slot_count = "cpu", 1

    def submit(self, function, spec, *arguments, job_count):
        future = Future()
        try:
            future.set_result(function(replace(spec, device="cpu"), *arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def get_result(self, future):
        return future.result()


@cache
def read_empty_store():
    with TemporaryDirectory() as directory:
        create_client(f"sqlite:///{directory}/mlflow.db")
        return Path(directory, "mlflow.db").read_bytes()


@contextmanager
def open_workspace(directory):
    """Change to `directory`, create a store there, train inline, and yield the store's client."""
    (directory / "mlflow.db").write_bytes(read_empty_store())
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setattr("sed.api.requests.open_pool", lambda *arguments: nullcontext(InlinePool()))
        yield create_client(None)


def write_clips(root, clip_count, classes=("bell", "motor", "siren")):
    """Write class directories without fold lists. A higher `clip_count` adds to the same clips."""
    with TemporaryDirectory() as directory:
        write_synthetic_dataset(source := Path(directory), clips=32)
        (source / SYNTHETIC_MARKER).unlink()
        for label in classes:
            Path(root, label).mkdir(parents=True, exist_ok=True)
            for index in range(clip_count):
                for path in source.glob(f"{label}/{label}-{index:02}.*"):
                    shutil.copy(path, Path(root, label))
    return root
