"""What links a version to its model, its run and its data, and how runs are named and nested."""

import getpass
import json
import sys
from pathlib import Path

import mlflow
import pandas
import pytest
from support import wait_until
from workspaces import CLASSIFIER, open_workspace, write_clips

import sed
from sed.tracking.lifecycle import open_run
from sed.tracking.model_card import format_table

PARENT = "mlflow.parentRunId"


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """The client, the result and the directory of a search for a classifier."""
    with open_workspace(directory := tmp_path_factory.mktemp("searched")) as client:
        write_clips("sounds", 8)
        Path("sounds/bell").rename("sounds/[a](b)|<c>")
        result = sed.search("sounds", recipe="gmm", trials=3, study="s", folds="1,2")
    return client, result, directory


def test_a_version_leads_to_its_model_trial_and_data(searched):
    client, result, directory = searched
    version = client.get_model_version_by_alias("sed-classifier", "champion")
    model, run = client.get_logged_model(version.tags["model_id"]), client.get_run(version.run_id)
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "sed-classifier", "version": 1}]
    assert [output.model_id for output in run.outputs.model_outputs] == [model.model_id] and model.status == "READY"
    assert model.params["components"] == run.data.params["components"] and run.data.tags[PARENT] == result.run_id
    assert {metric.key: metric.value for metric in model.metrics} == result.winners[0].metrics
    datasets = {item.tags[0].value: item.dataset for item in run.inputs.dataset_inputs}
    assert {context: dataset.digest for context, dataset in datasets.items()} == {
        context: version.tags[f"{context}_data"] for context in ("training", "validation")
    }
    assert json.loads(datasets["training"].source) == {"uri": str(directory / "sounds")}
    assert run.info.user_id == getpass.getuser() and run.data.tags["mlflow.source.name"]
    assert "| motor" in version.description and "**Terms:**" in version.description and "<c>" not in version.description
    for uri in (f"models:/{model.model_id}", f"runs:/{run.info.run_id}/model"):
        assert "motor" in sed.load(uri, tracking_uri=client.tracking_uri).classes


def test_the_saved_view_and_the_table_rank_the_trials(searched):
    client, result, _ = searched
    experiment = client.get_experiment_by_name("sedlab")
    assert experiment.tags["mlflow.experimentKind"] == "custom_model_development"
    view_id = result.views["classifier"].partition("viewStateShareKey=")[2].partition("&")[0]
    state = json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{view_id}"])["state"])
    runs = client.search_runs([experiment.experiment_id], state["searchFilter"], order_by=[state["orderByKey"]])
    assert sorted(run.info.run_name.partition(" ")[2] for run in runs) == ["(complete)", "(pruned)", "(winner)"]
    assert {"metrics.`best_epoch_fold2`", "params.`components`"} <= set(state["selectedColumns"])
    table = client.load_table(experiment.experiment_id, "ranking_classifier.json", [result.run_id])
    assert list(table["outcome"]) == ["complete", "complete", "pruned"] and "inner_accuracy_fold2" in table


def test_evaluate_attaches_its_metrics_to_the_model(searched):
    client, result, directory = searched
    data, options = write_clips(directory / "new", 12, ("motor", "siren")), {"tracking_uri": client.tracking_uri}
    evaluation = sed.evaluate(data, model="models:/sed-classifier@champion", **options)
    (model_input,) = (run := client.get_run(evaluation.run_id)).inputs.model_inputs
    metric = next(m for m in client.get_logged_model(model_input.model_id).metrics if m.key == "test_accuracy")
    assert (metric.value, metric.dataset_digest) == (run.data.metrics["test_accuracy"], run.data.tags["test_data"])
    with pytest.raises(sed.SedError, match="`--threshold` is for detectors"):
        sed.evaluate(data, model=result.winners[0].uri, threshold=0.5, **options)


def test_pyfunc_takes_bytes_names_its_version_and_can_be_evaluated(searched, tmp_path, monkeypatch):
    client, result, directory = searched
    sed.export_model(result.winners[0].uri, tmp_path / "exported", format="mlflow", tracking_uri=client.tracking_uri)
    paths = [*directory.glob("sounds/motor/*0.wav"), *directory.glob("sounds/siren/*0.wav")]
    files = [path.read_bytes() for path in paths]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    monkeypatch.setattr("sys.path", [*sys.path])  # loading adds the model's copy of the code
    for uri in ("models:/sed-classifier@champion", str(tmp_path / "exported")):
        model = mlflow.pyfunc.load_model(uri)
        (first, second), (example,) = model.predict(files), model.predict(model.input_example)
        assert (first["label"], second["label"], first["model_version"]) == (
            "motor",
            "siren",
            "models:/sed-classifier/1",
        )
        assert set(example) == set(model.metadata.get_output_schema().input_names())
    table = pandas.DataFrame({"audio": files * 2, "label": ["motor", "siren", "motor", "motor"]})
    with mlflow.start_run(experiment_id=client.get_experiment_by_name("sedlab").experiment_id):
        metrics = mlflow.models.evaluate(model, table, targets="label", model_type="classifier").metrics
    assert metrics["accuracy_score"] == 0.75


def test_a_call_nests_under_the_active_run(client, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    with mlflow.start_run(experiment_id=client.create_experiment("notebook")) as outer:
        result = sed.train(write_clips("sounds", 8), **CLASSIFIER)
        assert mlflow.active_run().info.run_id == outer.info.run_id
    run = client.get_run(result.run_id)
    assert (run.data.tags[PARENT], run.info.experiment_id) == (outer.info.run_id, outer.info.experiment_id)


def test_extending_through_mlflow_run_leaves_no_childless_parent(client, monkeypatch):
    for name in (None, "my-search-2", None):
        monkeypatch.setenv("MLFLOW_RUN_ID", client.create_run("0", run_name=name).info.run_id)
        with open_run(client, "study", None, "key", extends=True) as parent:
            parent.get_child("instant-0")
        assert client.get_run(parent.id).info.run_name == (name or "study")
    runs = {run.info.run_id: run.data.tags.get(PARENT) for run in client.search_runs(["0"])}
    assert runs.pop(parent.id) is None and list(runs.values()) == [parent.id] * 3


def test_system_metrics_follow_mlflows_setting(client, monkeypatch):
    monkeypatch.setenv("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", "true")
    monkeypatch.setenv("MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL", "0.05")
    with open_run(client, "train", None) as run:
        assert wait_until(lambda: "system/cpu_utilization_percentage" in client.get_run(run.id).data.metrics, 20)


def test_a_long_table_is_cut_at_a_row():
    table = format_table(["Class", "Recall"], [[f"class_{index}", 0.5] for index in range(500)], 400)
    assert len(table) <= 400 and table.endswith(f"\n{502 - table.count('|\n')} more rows are omitted.")
