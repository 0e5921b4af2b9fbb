"""Studies that release 0.1.0 began on a directory without fold lists, and that it was killed in."""

import shutil
from pathlib import Path

import optuna
import pytest
from workspaces import open_workspace

import sed
from sed.datasets.synthetic import write_synthetic_dataset
from sed.tracking.store import get_store_identity

STORAGE = "sqlite:///optuna.db"
CLASSIFIER = {"recipe": "gmm", "trials": 3, "components": 2}
DETECTOR = {"trials": 3, "labels": "instant", "seconds": 3, "min_hours": 0.1, "scenes_per_master": 4, "epochs": 3}
DETECTOR |= {"batch_size": 4, "lstm_cells": 32, "conv_channels": 8, "folds": "3,4"}


@pytest.fixture
def stored_names(tmp_path):
    """The names of the stored studies, which are bound to a new tracking store in the working directory."""
    with open_workspace(tmp_path) as client:
        write_synthetic_dataset(Path("bank"), clips=8)
        for path in Path("bank").glob("*.flist"):
            path.unlink()
        shutil.copy(Path(__file__).with_name("fixtures") / "split_version_1.db", "optuna.db")
        for name in (names := optuna.get_all_study_names(STORAGE)):
            study = optuna.load_study(study_name=name, storage=STORAGE)
            (record := study.user_attrs["sedlab"])["definition"]["the tracking store"] = get_store_identity(client)
            study.set_user_attr("sedlab", record)
        yield names


@pytest.mark.slow
@pytest.mark.parametrize("options", [DETECTOR, CLASSIFIER, CLASSIFIER | {"study": "named"}])
def test_the_same_call_resumes_with_split_version_1(stored_names, options, capsys):
    (winner,) = (result := sed.search("bank", **options)).winners
    assert f"Resuming the study {result.study}" in capsys.readouterr().err
    assert optuna.get_all_study_names(STORAGE) == stored_names
    assert sed.load(winner.uri).info.provenance["recipe"]["split_version"] == 1


def test_other_data_starts_a_new_study_and_a_given_setting_is_a_difference(stored_names):
    with pytest.raises(sed.SedError, match="split_version was 1 and is now 2"):
        sed.search("bank", **CLASSIFIER, study="named", split_version=2)
    Path("bank/general/general-00.wav").unlink()
    result = sed.search("bank", **CLASSIFIER | {"trials": 1})
    assert f"{result.study}-classifier" not in stored_names
    assert sed.load(result.winners[0].uri).info.provenance["recipe"]["split_version"] == 2
