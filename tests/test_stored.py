"""What users stored in each format version still opens. These files are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest
from support import synthesize_tone

import sed
from sed.api.loading import fetch_detector
from sed.api.study_definitions import define_study
from sed.features.clip_store import ClipFeatureStore
from sed.reports.search import write_search_report
from sed.search.space import build_distributions, sample_parameters
from sed.search.studies import StudyRecord, find_study_name, list_differences, open_storage
from sed.tasks.folds import train_to_completion
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState


def for_each_version(file_name):
    """Run a test on each version's fixture directory that has `file_name`."""
    directories = sorted(path.parent for path in Path(__file__).parent.glob(f"fixtures/*/{file_name}"))
    return pytest.mark.parametrize("fixture_directory", directories, ids=lambda path: path.name)


@for_each_version("scores.json")
def test_models_give_their_recorded_scores(fixture_directory):
    for name, expected in json.loads((fixture_directory / "scores.json").read_text()).items():
        model = sed.load(fixture_directory / name)
        if isinstance(model, sed.Detector):
            actual = model.scores(synthesize_tone(), 16000).values.mean(axis=0)
        else:
            actual = [*map(model.classify(synthesize_tone(), 16000).probabilities.get, model.classes)]
        np.testing.assert_allclose(actual, expected, atol=2e-3, err_msg=name)


@for_each_version("scenes.h5")
def test_feature_stores_train_and_a_detector_fine_tunes(fixture_directory):
    base = fetch_detector(fixture_directory / "detector.sed")
    recipe = load_recipe("default", {"batch_size": 2}, start=base.info)
    tuned = train_to_completion(
        TrainingSpec(recipe, fixture_directory / "scenes.h5", "instant", base=base), TrainingState(None, 1)
    )
    mixtures = train_to_completion(
        TrainingSpec(load_recipe("gmm", {"components": 2}), fixture_directory / "clips.h5", "classifier"),
        TrainingState(1, 1),
    )
    assert np.isfinite(tuned.curve[0].loss) and mixtures.metrics["val_accuracy"] == 1


@for_each_version("optuna.db")
def test_a_study_is_ranked_and_reported(fixture_directory, tmp_path):
    with open_storage(f"sqlite:///{shutil.copy(fixture_directory / 'optuna.db', tmp_path)}", "stored") as storage:
        study = storage.get_study_user_attrs(storage.get_study_id_from_name("stored-classifier"))["sedlab"]
        record = StudyRecord(storage, "stored-classifier", study["definition"], load_recipe("gmm").schedule, [])
        write_search_report(tmp_path, "stored", {"classifier": record})
        assert len(record.rounds[0]) == 3 and len(record.rank_trials()) == 2
    assert "level 3: fold 3" in (tmp_path / "report.html").read_text()


@for_each_version("optuna.db")
def test_a_study_accepts_its_recipe_and_is_found_without_its_name(fixture_directory, tmp_path):
    source, url = f"sqlite:///{shutil.copy(fixture_directory / 'optuna.db', tmp_path)}", f"sqlite:///{tmp_path}/new.db"
    optuna.copy_study(
        from_study_name="stored-classifier",
        from_storage=source,
        to_storage=url,
        to_study_name="search-0123abcd-classifier",
    )
    study = optuna.load_study(study_name="stored-classifier", storage=source)
    stored = study.user_attrs["sedlab"]["definition"]
    recipe = load_recipe("gmm", {"folds": "1,2,3", "rate": 16000})
    space = build_distributions(recipe)
    with ClipFeatureStore(fixture_directory / "clips.h5") as store:
        definition = define_study(TrainingSpec(recipe, Path(), "classifier"), store.info, space)
    definition["the tracking store"] = stored["the tracking store"]

    assert list_differences(stored, definition, {}) == []
    assert [sample_parameters(space, 0, trial.number) for trial in study.trials] == [t.params for t in study.trials]
    assert find_study_name(url, definition, {}) == "search-0123abcd"
    assert find_study_name(url, definition | {"seed": 1}, {}) is None
    assert list_differences(stored, definition | {"new_setting": 1}, {"new_setting": 1}) == []
    assert list_differences(stored, definition | {"new_setting": 2}, {"new_setting": 1}) == [
        "new_setting was 1 and is now 2"
    ]
