"""The main job through a real `mlflow run`, from a directory other than the project's."""

import re
import shutil
import signal
import subprocess
import tomllib
from collections import Counter

import optuna
import pytest
import yaml
from support import PROJECT, QUICK, SEDLAB, list_runs, open_client, run, sedlab, wait_until

import sed

pytestmark = pytest.mark.slow


def build_project_command(entry, parameters):
    options = [part for name, value in parameters.items() for part in ("-P", f"{name}={value}")]
    return ["mlflow", "run", PROJECT, "-e", entry, "--env-manager", "local", *options]


def run_mlflow_project(directory, entry, ok=True, **parameters):
    return run(*build_project_command(entry, parameters), cwd=directory, ok=ok)


@pytest.fixture(scope="module")
def searched(bank, tmp_path_factory):
    directory = tmp_path_factory.mktemp("a project")
    (directory / "tiny.yaml").write_text(
        "base: auditory\nepochs: 2\nspace: {lstm_cells: [16, 32], mlp_cells: [16, 32], batch_size: [4]}\n"
    )
    (directory / "test.csv").write_text("snr_db,azimuth_deg\n0,0\n0 -10,0 90\n0 10,0 90\n")
    run_mlflow_project(
        directory, "prepare", data=bank, output="my set.h5", recipe="auditory", seconds=3, test_scenes="test.csv"
    )
    run_mlflow_project(directory, "search", data="my set.h5", trials=3, study="first", recipe="tiny.yaml", device="cpu")
    return directory


def test_every_trial_is_a_child_run(searched):
    runs = {run.info.run_name.partition(" ")[0]: run for run in list_runs(searched)}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    trials = [runs[name] for name in ("instant-0", "instant-1", "instant-2", "block-0", "block-1")]
    assert len({trial.data.tags["mlflow.parentRunId"] for trial in trials}) == 1
    assert trials[0].data.tags["mlflow.parentRunId"] == runs["first"].info.run_id
    assert Counter(trial.data.tags["outcome"] for trial in trials) == {"complete": 4, "pruned": 1}
    for trial in trials:
        metrics, folds = trial.data.metrics, "3" if trial.data.tags["outcome"] == "pruned" else "342"
        assert 16 <= int(trial.data.params["lstm_cells"]) <= 32 and "train_bac1_fold3" in metrics
        for name in ("val_bac1", "best_epoch"):
            assert metrics[name] == pytest.approx(sum(metrics[f"{name}_fold{fold}"] for fold in folds) / len(folds))
        curve = open_client(searched).get_metric_history(trial.info.run_id, "curve_loss_fold3")
        assert [metric.step for metric in curve] in ([1, 2], [1] * (folds == "3"))
        assert {"code", "training_data"} <= set(trial.data.tags) and trial.data.params["seed"] == "0"


@pytest.mark.parametrize("labels", ["instant", "block"])
def test_the_best_trial_is_champion(searched, labels):
    best = optuna.load_study(study_name=f"first-{labels}", storage=f"sqlite:///{searched}/optuna.db").best_trial
    champion = open_client(searched).get_model_version_by_alias(f"sed-{labels}", "champion")
    assert champion.run_id == best.user_attrs["mlflow_run_id"]
    assert float(champion.tags["val_bac1"]) == pytest.approx(best.value)
    detector = sed.load(f"models:/sed-{labels}@champion", tracking_uri=f"sqlite:///{searched}/mlflow.db")
    assert detector.classes == ("bell", "motor", "rattle", "siren") and detector.info.labels == labels
    assert detector.info.architecture.lstm_cells == best.params["lstm_cells"]


def test_evaluate_logs_metrics_versions_and_a_report(searched):
    run_mlflow_project(searched, "evaluate", data="my set.h5", output="report.html")
    (block,) = [run for run in list_runs(searched) if run.info.run_name == "evaluate-block"]
    assert 0.5 < block.data.metrics["test_bac2"] <= block.data.metrics["test_bac1"]
    assert (block.data.params["model_name"], block.data.params["model_version"]) == ("sed-block", "1")
    artifacts = {file.path for file in open_client(searched).list_artifacts(block.data.tags["mlflow.parentRunId"])}
    assert artifacts == {
        "report.html",
        "classes.csv",
        "by_class.png",
        "comparison.png",
        "by_snr_block.png",
        "by_snr_instant.png",
        "operating_block.png",
        "operating_instant.png",
    }
    page = (searched / "report.html").read_text()
    assert "synthetic" in page and set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_search_stops_with_its_mlflow_run_and_the_next_run_resumes(searched, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_LOGGING_LEVEL", "INFO")  # importing sed.tracking may have raised it
    options = {"data": searched / "my set.h5", "recipe": searched / "tiny.yaml", "labels": "block", "trials": 2}
    options |= {"folds": 3, "epochs": 6, "device": "cpu"}
    with subprocess.Popen(build_project_command("search", options), cwd=tmp_path, stderr=subprocess.PIPE) as process:
        assert any(b"=== Running command" in line for line in process.stderr)
        wait_until(lambda: any(run.data.metrics for run in list_runs(tmp_path)))
        process.kill()
        assert b"Stopped." in process.stderr.read()
    run_mlflow_project(tmp_path, "search", **options)
    second, first = [run for run in list_runs(tmp_path) if "trial" not in run.data.tags]
    assert (first.info.status, second.info.status) == ("KILLED", "FINISHED")
    assert first.data.tags["mlflow.parentRunId"] == second.info.run_id
    trials = [(r.info.status, r.data.tags["mlflow.parentRunId"]) for r in list_runs(tmp_path) if "trial" in r.data.tags]
    assert trials == [("FINISHED", second.info.run_id)] * 2


def test_train_takes_parameters_as_typed(searched):
    run_mlflow_project(
        searched, "train", data="my set.h5", learning_rate="1e-2", epochs=1, folds=4, output="one.sed", device="cpu"
    )
    (trained,) = [run for run in list_runs(searched) if run.data.tags.get("mlflow.project.entryPoint") == "train"]
    assert trained.data.params["learning_rate"] == "1e-2" and "val_bac1_fold4" in trained.data.metrics
    assert sed.load(searched / "one.sed").info.provenance["recipe"]["learning_rate"] == 0.01
    assert len(open_client(searched).search_model_versions()) == 2  # none without a name


def test_bad_input_fails_the_run_with_a_message(searched):
    errors = run_mlflow_project(searched, "train", ok=False, data="my set.h5", folds=7, device="cpu").stderr
    assert "fold 7 is no training fold" in errors and "Traceback" not in errors
    assert "RUNNING" not in {run.info.status for run in list_runs(searched)}


def test_a_stopped_training_resumes_from_its_last_epoch(prepared, tmp_path):
    command = ["train", prepared, "--folds", 3, "--refit", "false", *QUICK, "--epochs", 30, "--patience", 30]
    with subprocess.Popen([*SEDLAB, *map(str, command)], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: (tmp_path / "mlflow.db").exists() and any(run.data.metrics for run in list_runs(tmp_path)))
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 128 + signal.SIGTERM
    assert [run.info.status for run in list_runs(tmp_path)] == ["KILLED"]
    sedlab(*command, cwd=tmp_path)
    (run,) = list_runs(tmp_path)
    curve = open_client(tmp_path).get_metric_history(run.info.run_id, "curve_loss_fold3")
    assert run.info.status == "FINISHED" and [metric.step for metric in curve] == list(range(1, 31))


def test_class_names_are_escaped_and_a_thesis_model_refuses_to_stream(bank, tmp_path):
    for old, new in [("bell", "=1+1"), ("motor", "<script>$x^$")]:
        shutil.copytree(bank / old, tmp_path / "bank" / new)
    (tmp_path / "test.csv").write_text("snr_db,azimuth_deg\n0,0\n0 0,0 90\n")
    sedlab("train", "bank", "--features", "thesis", "--seconds", 3, "--folds", 3, "--output", "m", *QUICK, cwd=tmp_path)
    sedlab("evaluate", "bank", "--model", "m", "--scenes", "test.csv", "--output", "report", cwd=tmp_path)
    assert "<script>" not in (tmp_path / "report/report.html").read_text()
    assert "instant,'=1+1," in (tmp_path / "report/classes.csv").read_text()
    assert "\t'=1+1\t" in sedlab("detect", "bank/=1+1", "--model", "m", cwd=tmp_path).stdout
    assert (
        "read ahead"
        in sedlab("stream", "--rate", 16000, "--channels", 1, "--model", "m", cwd=tmp_path, stdin=b"", ok=False).stderr
    )


def test_clips_that_a_model_trained_on_are_not_tested(bank, trained, tmp_path):
    root = shutil.copytree(bank, tmp_path / "bank")
    (root / "fold1.flist").rename(root / "fold9.flist")  # the test folds are now 8 and the old 1
    (tmp_path / "test.csv").write_text("snr_db,azimuth_deg\n0,0\n")
    process = sedlab("evaluate", root, "--model", trained / "own.sed", "--scenes", "test.csv", cwd=tmp_path)
    assert "Left out 5 test clips" in process.stderr


def test_conda_and_the_constraints_pin_every_dependency_alike():
    dependencies = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = yaml.safe_load((PROJECT / "conda.yaml").read_text())["dependencies"][-1]["pip"]
    assert {pin.split("==")[0] for pin in pins} == {re.match(r"[\w-]+", name)[0] for name in dependencies}
    assert set(pins) <= set((PROJECT / "constraints.txt").read_text().splitlines())
