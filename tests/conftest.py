import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import PROJECT, QUICK, build_recording, sedlab

import sed
from sed.datasets.synthetic import write_synthetic_dataset

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Set up what the tests' subprocesses inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with SIGINT ignored
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"prepared", "trained"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def isolate_environment(tmp_path_factory):
    """Hide the user's cache and MLflow settings from the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
            patch.delenv(name)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("SEDLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        yield


@pytest.fixture(scope="session")
def data():
    """The directory of real recordings that docs/benchmarks.md describes."""
    directory = Path(os.environ.get("SEDLAB_TEST_DATA") or PROJECT.parent / "shared" / "data")
    if not directory.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {directory}; set SEDLAB_TEST_DATA")
    return directory.resolve()


@pytest.fixture(scope="session")
def bank(tmp_path_factory):
    """A synthetic data set with 8 clips per class."""
    root = tmp_path_factory.mktemp("sounds") / "bank"
    write_synthetic_dataset(root, clips=8)
    return root


@pytest.fixture(scope="session")
def prepared(bank, tmp_path_factory):
    """The path of a small feature store of `bank`."""
    directory = tmp_path_factory.mktemp("prepared")
    sedlab(
        "prepare",
        bank,
        "--output",
        "set.h5",
        "--recipe",
        "auditory",
        "--seconds",
        3,
        "--scenes-per-master",
        8,
        cwd=directory,
    )
    return directory / "set.h5"


@pytest.fixture(scope="session")
def trained(prepared, tmp_path_factory):
    """A directory with a store in which `own-block` is registered, and with that model as `own.sed`."""
    directory = tmp_path_factory.mktemp("trained")
    sedlab(
        "train",
        prepared,
        "--labels",
        "block",
        "--folds",
        3,
        "--name",
        "own",
        "--output",
        "own.sed",
        *QUICK,
        cwd=directory,
    )
    return directory


@pytest.fixture(scope="session")
def detector():
    return sed.load("instant")


@pytest.fixture(scope="session")
def street(data):
    """Twelve seconds of 16 kHz mono with three clear sounds from the training folds."""
    return build_recording(data, ["dog", "maleSpeech", "baby"])
