"""Real searches that are killed, extended, out of disk space, or run on a team's services."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

import numpy as np
import optuna
import psutil
import pytest
from services import PASSWORD, dask_cluster, postgres
from support import SEDLAB, list_runs, open_client, run_server, sedlab, wait_until
from workspaces import DETECTOR, open_workspace, write_clips

import sed
from sed.parallel import get_cpu_count
from sed.tracking.store import create_client

pytestmark = pytest.mark.slow
KILL_COUNT = int(os.environ.get("SEDLAB_TEST_KILLS", 2))
RECIPE = """
epochs: 3
seconds: 2
min_hours: 0
scenes_per_master: 8
mixing: overlay
augment: false
folds: 3,4
conv_channels: 0
batch_size: 4
batch_length: 100
space: {lstm_cells: [16, 32], mlp_cells: [16, 32], learning_rate: [0.005, 0.01]}
"""


@pytest.fixture(scope="module")
def command(bank, tmp_path_factory):
    (recipe := tmp_path_factory.mktemp("recipe") / "tiny.yaml").write_text(RECIPE)
    return ["search", str(bank), "--recipe", str(recipe), "--trials", "4", "--study", "s", "--device", "cpu"]


def read_outcome(tracking, storage):
    """Return all that a search stores, except IDs and times."""
    store, studies = (
        create_client(tracking),
        [optuna.load_study(study_name=f"s-{k}", storage=storage) for k in ("instant", "block")],
    )
    runs = store.search_runs([experiment.experiment_id for experiment in store.search_experiments()])
    versions = [store.get_model_version_by_alias(f"sed-{labels}", "champion") for labels in ("instant", "block")]
    return {
        "trials": [(t.params, t.state, t.value, t.intermediate_values) for study in studies for t in study.trials],
        "runs": Counter(
            (run.info.run_name, run.info.status, run.data.tags["outcome"] if "trial" in run.data.tags else None)
            for run in runs
        ),
        "metrics": {
            (run.info.run_name, key): sorted((m.step, m.value) for m in store.get_metric_history(run.info.run_id, key))
            for run in runs
            for key in run.data.metrics
            if key.startswith(("curve", "val_bac1_", "train_bac1_"))
        },
        "versions": sorted((version.name, int(version.version)) for version in store.search_model_versions()),
        "models": len(store.search_logged_models([runs[0].info.experiment_id])),
        "promotions": [sum(key.startswith("history.") for key in version.tags) for version in versions],
        "champions": [(version.tags["trial"], version.tags["val_bac1"]) for version in versions],
    }


def read_local_outcome(directory):
    return read_outcome(f"sqlite:///{directory}/mlflow.db", f"sqlite:///{directory}/optuna.db")


@pytest.fixture(scope="module")
def uninterrupted(command, tmp_path_factory):
    """The directory of an uninterrupted search, and its duration in seconds."""
    directory, started = tmp_path_factory.mktemp("uninterrupted"), time.monotonic()
    sedlab(*command, cwd=directory)
    return directory, time.monotonic() - started


def test_random_kills_do_not_change_the_result(command, uninterrupted, tmp_path_factory):
    rng, kill_count = np.random.default_rng(0), 0
    while kill_count < KILL_COUNT:
        directory = tmp_path_factory.mktemp("killed")
        env, status = os.environ | {"SEDLAB_CACHE": str(directory / "cache")}, None
        while status != 0:
            with subprocess.Popen(
                [*SEDLAB, *command], cwd=directory, env=env, stderr=subprocess.PIPE, text=True
            ) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(rng.uniform(0.1, 0.8) * uninterrupted[1] if kill_count < KILL_COUNT else 400)
                process.kill()
                errors, status = process.communicate()[1], process.returncode
            assert status in (0, -signal.SIGKILL), errors
            kill_count += bool(status)
        assert read_local_outcome(directory) == read_local_outcome(uninterrupted[0])
        assert not list(directory.glob("cache/checkpoints/*/*"))


def test_a_full_disk_a_second_driver_a_dead_worker_and_a_signal(command, uninterrupted, tmp_path):
    def limit_file_size():  # writes fail as on a full disk, once a file passes 100 kB
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with subprocess.Popen([*SEDLAB, *command], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("fold 3: val_bac1" in line for line in process.stderr)
        process.send_signal(signal.SIGSTOP)
        refusal = sedlab(*command, cwd=tmp_path, ok=False).stderr
        next(child for child in psutil.Process(process.pid).children() if "spawn_main" in str(child.cmdline())).kill()
        process.send_signal(signal.SIGCONT)
        assert any("fold 4: val_bac1" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        try:
            assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 130
        finally:
            process.kill()
    assert "another search is already running the study s" in refusal
    assert "RUNNING" not in {run.info.status for run in list_runs(tmp_path)}
    full = subprocess.run([*SEDLAB, *command], cwd=tmp_path, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert full.returncode == 1 and "error: " in full.stderr and "Traceback" not in full.stderr, full.stderr
    # A lone worker must keep to one thread, as in `uninterrupted`. From four cores on, it would get more.
    sedlab(
        *command,
        "--workers",
        1,
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "2" if get_cpu_count() < 4 else "1"},
    )
    assert read_local_outcome(tmp_path) == read_local_outcome(uninterrupted[0])


def test_a_finished_study_is_repeated_refused_and_extended(command, uninterrupted, bank, tmp_path):
    directory, before = uninterrupted[0], read_local_outcome(uninterrupted[0])
    for name in ("mlflow.db", "optuna.db"):
        shutil.copy(directory / name, tmp_path)
    assert sedlab(*command, cwd=tmp_path).stdout.split() == ["models:/sed-instant/1", "models:/sed-block/1"]
    assert read_local_outcome(tmp_path) == before
    other = shutil.copytree(bank, tmp_path / "bank")
    (other / "bell/bell-01.wav.txt").write_text("0.1\t0.2\n")
    refusal = sedlab("search", other, *command[2:], "--keep", 0.5, cwd=tmp_path, ok=False).stderr
    assert "the range of keep was [0.7, 1.0] and is now not set" in refusal and "the data's fingerprint was" in refusal
    sedlab(*command, "--trials", 6, "--output", "report.html", cwd=tmp_path)
    after = read_local_outcome(tmp_path)
    assert after["trials"][:4] == before["trials"][:4] and len({str(params) for params, *_ in after["trials"]}) == 6
    challenger = open_client(tmp_path).get_model_version_by_alias("sed-instant", "challenger")
    assert float(challenger.tags["val_bac1"]) == pytest.approx(
        max(value or 0 for _, _, value, _ in after["trials"][:6])
    )
    assert sum(name.endswith("(winner)") for name, *_ in after["runs"]) == 2
    page = (tmp_path / "report.html").read_text()
    assert all(title in page for title in ("level 2: fold 4", "Instant against block", "mattered", "learning curves"))


def check_promotion_on_server(url, directory):
    """The comparison reads the champion's fold networks through the server."""
    directory.mkdir()
    with open_workspace(directory):
        options = {"name": "team", "tracking_uri": url, **DETECTOR}
        assert sed.train(write_clips("sounds", 16, ("bell", "motor")), **options).is_champion
        result = sed.train(write_clips("sounds", 16), **options)
        assert result.is_champion and result.decision.recording_count > 8
        assert sed.promote("team-instant", rollback=True, tracking_uri=url).version == 1
        assert len(sed.list_promotions("team-instant", tracking_uri=url)) == 3
        evaluation = sed.evaluate("sounds", model=result.uri, seconds=2, tracking_uri=url)
    store = create_client(url)
    model = store.get_logged_model(store.get_run(evaluation.run_id).inputs.model_inputs[0].model_id)
    assert {"val_bac1", "test_bac1"} <= {metric.key for metric in model.metrics}
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "team-instant", "version": 2}]
    assert "artifacts/version.txt" in {
        file.path for file in store.list_logged_model_artifacts(model.model_id, "artifacts")
    }


def test_a_teams_store_and_a_cluster_that_loses_a_worker(command, uninterrupted, tmp_path):
    for name in ("driver", "server"):
        (tmp_path / name).mkdir()
    with postgres("mlflow", "optuna") as (runs, studies), dask_cluster(tmp_path) as (address, workers):
        options = "--backend-store-uri", runs, "--artifacts-destination", "files", "--workers", 1
        env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with run_server("mlflow", "server", *options, cwd=tmp_path / "server", health="health", env=env) as url:
            team = [*command, "--storage", studies, "--tracking-uri", url.replace("://", f"://ann:{PASSWORD}@")]
            arguments = [*SEDLAB, *team, "--scheduler", address, "--output", "report"]
            with subprocess.Popen(arguments, cwd=tmp_path / "driver", stderr=subprocess.PIPE, text=True) as process:
                wait_until(lambda: all(list((tmp_path / f"worker{n}").glob("cache/*.h5")) for n in (0, 1)))
                workers[0].kill()
                refusal = sedlab(*team, cwd=tmp_path, ok=False).stderr
                stderr = process.communicate(timeout=300)[1]
            assert process.returncode == 0, stderr
            assert "already running" in refusal and read_outcome(url, studies) == read_local_outcome(uninterrupted[0])
            store = create_client(url)
            logged = [
                run.to_dictionary() for run in store.search_runs([e.experiment_id for e in store.search_experiments()])
            ]
            assert PASSWORD not in f"{stderr}{refusal}{logged}{store.search_model_versions()}"
            assert not [path for path in tmp_path.glob("*/[fr]*/**/*.*") if PASSWORD.encode() in path.read_bytes()]
            check_promotion_on_server(url, tmp_path / "registry")
        wrong = sedlab(*command, "--storage", studies.replace(PASSWORD, "guess"), cwd=tmp_path, ok=False).stderr
        assert "password authentication failed" in wrong and "guess" not in wrong
    assert [path.name for path in (tmp_path / "driver").iterdir()] == ["report"]
