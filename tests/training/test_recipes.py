import pickle
import sys

import pytest
from support import PROJECT, run

import sed
from sed.training.recipes import get_fixed_settings, list_recipe_names, load_data_recipe, load_recipe


@pytest.mark.parametrize("name", list_recipe_names())
def test_builtin_recipes_load_pickle_and_agree_with_their_data_settings(name):
    recipe, data_recipe = load_recipe(name), load_data_recipe(name)
    assert pickle.loads(pickle.dumps(recipe)) == recipe and pickle.loads(pickle.dumps(data_recipe)) == data_recipe
    assert all(getattr(recipe, key) == getattr(data_recipe, key) for key in data_recipe.get_settings() if key != "muon")


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("gmm", "lstm_cells"),
        ("gmm", "epochs"),
        ("gmm", "dimensions"),
        ("gru", "activation"),
        ("resnet", "hours"),
        ("default", "components"),
        ("lasso", "keep"),
        ("lasso", "muon"),
        ("fusion", "folds"),
    ],
)
def test_a_setting_without_effect_is_rejected(name, setting):
    with pytest.raises(sed.SedError, match=f"options for {name}: {setting}: no such setting"):
        load_recipe(name, {setting: "0"})
    assert setting not in load_recipe(name).get_settings()


def test_epochs_follow_the_data_unless_given():
    assert [load_recipe("default").epochs_for(hours) for hours in (1, 5, 50)] == [12, 8, 3]
    assert load_recipe("default", {"epochs": 2}).epochs_for(1) == 2
    with pytest.raises(sed.SedError, match="epochs: Input should be greater"):
        load_recipe("resnet", {"epochs": 0})


def test_the_network_can_change_within_a_task():
    assert load_recipe("auditory", {"network": "lasso"}).features == "auditory"
    with pytest.raises(sed.SedError, match="gmm is for classification"):
        load_recipe("default", {"network": "gmm"})


def test_fine_tuning_fixes_the_architecture_but_not_dropout():
    start = sed.load("instant").info
    recipe = load_recipe("default", {"keep": 0.5}, start=start)
    assert (recipe.conv_channels, recipe.epochs, recipe.keep) == (24, 2, 0.5)
    assert load_recipe("auditory", start=start).epochs == 12
    with pytest.raises(sed.SedError, match="lstm_cells cannot be changed"):
        load_recipe("default", {"lstm_cells": 3}, start=start)


def test_recipe_file(tmp_path):
    (path := tmp_path / "recipe.yaml").write_text(
        "\ufeffbase: thesis\r\nlearning-rate: 1e-3\r\nhrir: h.sofa\r\nfolds: 3,4\r\n"
        "space:\r\n  keep: [0.5, 0.6]\r\n  l2: [1e-5, 1e-4]\r\n  mlp_layers: null\r\n"
    )
    recipe = load_recipe(str(path), {"epochs": "2"})
    assert (recipe.learning_rate, recipe.epochs, recipe.folds, recipe.hrir) == (1e-3, 2, (3, 4), tmp_path / "h.sofa")
    assert [recipe.space.get(name) for name in ("keep", "l2", "lstm_cells", "mlp_layers")] == [
        (0.5, 0.6),
        (1e-5, 1e-4),
        (50, 1024),
        None,
    ]
    assert get_fixed_settings(str(path), {"l2": 0}) & set(recipe.space) == {"learning_rate", "l2"}
    assert b"pathlib" not in pickle.dumps(recipe)
    assert load_recipe(str(PROJECT / "registry/bundled.yaml")).conv_channels == 24


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epocs: 3", "epocs: no such.*did you mean epochs"),
        ("epochs: -1", "epochs"),
        ("a: [", "line 1"),
        ("l2: 0\nl2: 1", "twice"),
        ("space: 3", "space"),
        ("space: {keep: [0.9, 0.5]}", "lower bound"),
        ("space: {keep: [a, b]}", "space"),
        ("space: {seconds: [1, 2]}", "seconds is not a hyperparameter"),
        ("base: gmm\nspace: {width: [1, 2]}", "width is not a hyperparameter"),
    ],
)
def test_invalid_recipe_file(tmp_path, text, cause):
    (path := tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(sed.SedError, match=f"recipe.yaml.*{cause}"):
        load_recipe(str(path))


def test_data_settings_and_the_list_of_commands_do_not_import_torch():
    script = """
import contextlib, sys
import sed.api.preparing, sed.cli
from sed.training.recipes import load_data_recipe
load_data_recipe("default")
with contextlib.suppress(SystemExit):
    sed.cli.main(["--help"])
assert "torch" not in sys.modules
"""
    assert "evaluate" in run(sys.executable, "-c", script).stdout
