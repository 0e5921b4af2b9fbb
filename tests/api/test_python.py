"""The functions that `sed` exports."""

import ast
import os
import sys
from pathlib import Path

import pytest
from support import run
from workspaces import DETECTOR, open_workspace, read_empty_store, write_clips

import sed
from sed.cli import _COMMANDS_BY_MODULE
from sed.inference.model_file import read_model


def test_every_command_has_a_documented_function_that_type_checkers_see():
    commands = {command for names in _COMMANDS_BY_MODULE.values() for command in names} - {"stream", "export"}
    assert commands | {"export_model"} <= set(sed.__all__) and all(getattr(sed, name).__doc__ for name in sed.__all__)
    nodes = ast.walk(ast.parse(Path(sed.__file__).read_text()))
    assert {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname} == set(sed.__all__)


def test_functions_are_not_shadowed_by_packages():
    """`sed.search` is also the name of a package, which Python binds to `sed` when it is imported."""
    import sed.search.driver

    assert callable(sed.search)


def test_importing_loads_no_library():
    script = "import sys, sed; print({'numpy', 'torch', 'mlflow', 'pydantic'} & set(sys.modules))"
    assert run(sys.executable, "-c", script).stdout == "set()\n"


@pytest.mark.slow
def test_a_script_needs_no_main_guard(tmp_path):
    write_clips(tmp_path / "sounds", 8)
    (tmp_path / "mlflow.db").write_bytes(read_empty_store())
    (tmp_path / "script.py").write_text("""
import sed
print("started")
for trials in (1, 2):
    print(sed.search("sounds", recipe="gmm", folds=1, trials=trials, workers=1).winners[0].labels)
""")
    environment = {**os.environ, "PYTHONPATH": str(Path(sed.__file__).parents[1])}
    output = run(sys.executable, "script.py", cwd=tmp_path, env=environment).stdout
    assert output.split() == ["started", "classifier", "classifier"]


@pytest.mark.slow
def test_search_fine_tunes_and_evaluate_takes_thresholds(tmp_path):
    with open_workspace(tmp_path) as client:
        sed.train(write_clips("sounds", 16), labels="block", output="base.sed", **DETECTOR)
        settings = {name: DETECTOR[name] for name in ("seconds", "min_hours", "scenes_per_master", "mixing")}
        (winner,) = sed.search("sounds", base="base.sed", trials=2, folds=3, epochs=1, **settings).winners
        tuned, base = sed.load(winner.uri).info, read_model(Path("base.sed")).info
        assert (tuned.labels, tuned.architecture) == ("block", base.architecture) and tuned.provenance["base"]

        results = [sed.evaluate("sounds", model=winner.uri, seconds=2, threshold=value) for value in (None, ["1"])]
        usual, strict = (result.scores[winner.uri].metrics for result in results)
        assert strict["test_segment_f1"] < usual["test_segment_f1"] and strict["test_bac1"] == usual["test_bac1"]
        assert client.get_model_version("sed-block", 1).tags["evaluation_run"] == results[0].run_id
