"""Where runs and artifacts go, and what tracking prints."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import support

from sed import SedError
from sed.databases import check_database_url, get_sqlite_path, resolve_database_url
from sed.errors import redact_credentials
from sed.tracking.lifecycle import open_run
from sed.tracking.store import create_client


def log_artifact(client, source_directory):
    source_directory.mkdir()
    (source_directory / "artifact.txt").write_text("content")
    with open_run(client, "train", None) as run:
        client.log_artifacts(run.id, str(source_directory))
    shutil.rmtree(source_directory)
    return run


@pytest.mark.parametrize(("name", "uri"), [("my%20project", None), ("what?", None), ("a #b", "sqlite:///../a #b/m.db")])
@pytest.mark.slow
def test_database_and_artifacts_are_in_the_store_directory(tmp_path, monkeypatch, name, uri):
    for directory in (name, "other"):
        (tmp_path / directory).mkdir()
    monkeypatch.chdir(tmp_path / ("other" if uri else name))
    run = log_artifact(client := create_client(uri), tmp_path / "source")
    assert {path.name for path in tmp_path.iterdir()} == {name, "other"} and not any((tmp_path / "other").iterdir())
    assert len(list((tmp_path / name).glob("*.db"))) == len(list((tmp_path / name / "mlruns").rglob("*.txt"))) == 1
    assert Path(client.download_artifacts(run.id, "artifact.txt")).read_text() == "content"


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("my%20project", "my%20project"), ("my%20project", "my%2520project"), ("what?", "what?"), ("a b", "a%20b")],
)
def test_sqlite_url_names_the_existing_directory_whether_escaped_or_not(tmp_path, name, spelling):
    (tmp_path / name).mkdir()
    url = resolve_database_url(f"sqlite:///{tmp_path}/{spelling}/m.db")
    assert get_sqlite_path(url) == tmp_path / name / "m.db" and resolve_database_url(url) == url


def test_experiment_parameter_of_a_project_run_is_used(client, monkeypatch):
    monkeypatch.setenv("MLFLOW_RUN_ID", project_run_id := client.create_run("0").info.run_id)
    with open_run(client, "search", "birds", "key", extends=True) as run:
        assert client.get_experiment(run.info.experiment_id).name == "birds"
    project_run = client.get_run(project_run_id)
    assert (project_run.info.status, project_run.data.tags["sedlab.run_id"]) == ("RUNNING", run.id)
    with open_run(client, "train", "Default") as run:
        assert run.id == project_run_id
    with open_run(client, "evaluate", None) as run:  # a second call of a script that `mlflow run` started
        assert client.get_run(run.id).data.tags["mlflow.parentRunId"] == project_run_id


@pytest.mark.slow
def test_run_on_a_tracking_server_prints_nothing_on_stdout(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    command = ["mlflow", "server", "--backend-store-uri", "sqlite:///server.db", "--workers", 1]
    script = """
import sys
from sed.tracking.lifecycle import open_run
from sed.tracking.store import create_client
with open_run(create_client(sys.argv[1]), "train", None) as run:
    print(run.id)
"""
    with support.run_server(*command, cwd=tmp_path, health="health") as url:
        (run_id,) = support.run(sys.executable, "-c", script, url).stdout.splitlines()
        assert create_client(url).get_run(run_id).info.status == "FINISHED"


def test_reading_creates_no_store(tmp_path):
    with pytest.raises(SedError, match="no MLflow store"):
        create_client(f"sqlite:///{tmp_path}/mlflow.db", create=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_concurrent_processes_create_one_store(tmp_path):
    command = [sys.executable, "-c", "from sed.tracking.store import create_client; create_client(None)"]
    assert [process.wait() for process in [subprocess.Popen(command, cwd=tmp_path) for _ in range(3)]] == [0] * 3
    assert support.open_client(tmp_path).get_experiment("0").artifact_location.endswith(f"{tmp_path}/mlruns/0")


def test_credentials_are_not_shown():
    assert redact_credentials("postgresql://ann:p@ss/w@localhost/db?password=x") == "postgresql://localhost/db"
    for url in ("postgresql://ann:p@ss@localhost/db", "postgresql://ann:p@s:s/w@localhost/db"):
        with pytest.raises(SedError, match=r"^postgresql://localhost/db: not a database URL"):
            check_database_url(url)
    assert redact_credentials("sqlite:////home/a@b/mlflow.db") == "sqlite:////home/a@b/mlflow.db"
