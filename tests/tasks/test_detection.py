"""Training a detector on a feature store, without workers."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import logit

import sed
from sed.errors import TrainingFailed
from sed.features.mixture_store import MixtureFeatureStore
from sed.tasks.detection.training import DetectionObjective
from sed.tasks.detection.verification import repair_rules, score_training_examples
from sed.tasks.folds import assemble_model, train_to_completion
from sed.training.loop import Trainer
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState, create_final_state

SMALL = {"epochs": 3, "lstm_cells": 24, "mlp_cells": 24, "batch_size": 4, "learning_rate": 0.01}


def create_spec(prepared, **settings):
    return TrainingSpec(load_recipe("auditory", SMALL | settings), prepared, "block")


def train_fold(spec, fold=3):
    return train_to_completion(spec, TrainingState(fold, spec.recipe.epochs))


@pytest.fixture(scope="module")
def fold(prepared):
    """A spec that does not refit, and its finished training on fold 3."""
    spec = create_spec(prepared, refit=False, anneal=True, average=0, epochs=4)
    return spec, train_fold(spec)


@pytest.fixture(scope="module")
def model(fold):
    spec, result = fold
    return assemble_model(spec, [result], result)


def test_lasso_learns_sparse_weights(prepared):
    recipe = load_recipe("lasso", {"l1": 3e-3, "batch_size": 2, "batch_length": 340})
    result = train_to_completion(TrainingSpec(recipe, prepared, "block"), TrainingState(None, 4))
    assert result.curve[-1].loss < result.curve[0].loss
    assert 0.2 < np.mean(result.arrays["weights/output.weight"] == 0) < 1


def test_loss_weights_positives_by_the_training_folds_and_ignores_unclear_frames(prepared):
    with MixtureFeatureStore(prepared, "train") as store:
        spec = create_spec(prepared, keep=1, average=0, restarts=0, bfloat16=False)
        trainer = Trainer(spec.recipe, objective := DetectionObjective(spec, store, 3), 1)
        (features, codes), *_ = objective.create_batches(np.random.default_rng(0))[1]
        negatives, positives = store.count_class_frames("block", [1, 2, 4, 5, 6])
    state, targets = trainer.network.create_state(4), codes[:, 3::4]
    scores = trainer.network(torch.tensor(features).float(), state)[0].sigmoid().detach().numpy()
    terms = np.where(targets > 0, -negatives / positives * np.log(scores), -np.log(1 - scores))
    assert (targets < 0).any()
    assert trainer.train_step((features, codes)) == pytest.approx(terms[targets >= 0].mean(), rel=1e-4)


def test_training_learns_and_is_determined_by_its_seed(prepared):
    first, repeated, other = (train_fold(create_spec(prepared, seed=seed)) for seed in (0, 0, 1))
    assert first.score > 0.65 and first.curve[-1].loss < first.curve[0].loss
    assert first.curve == repeated.curve != other.curve
    assert create_final_state([first]) == TrainingState(None, first.best_epoch)


def test_early_stopping(prepared):
    result = train_fold(create_spec(prepared, epochs=50, patience=2, learning_rate=1e-12))
    assert (result.best_epoch, len(result.curve)) == (1, 3)


def test_divergence_raises(prepared):
    with pytest.raises(TrainingFailed, match="diverged"):
        train_fold(create_spec(prepared, learning_rate=1e6, weight_decay=1))


def test_batch_size_is_reduced_to_fit_memory(prepared):
    spec = replace(create_spec(prepared, batch_size=64), concurrent_jobs=10**6)
    with MixtureFeatureStore(prepared, "train") as store:
        assert DetectionObjective(spec, store, 3).batch_size == 1


def test_rules_follow_the_logit_scale_of_the_final_network(fold, model, prepared):
    """The final network ranks frames as the fold's does, but its logits are a third as large, and shifted."""
    spec, result = fold
    weight, bias = (result.arrays[f"weights/output.{name}"] for name in ("weight", "bias"))
    arrays = result.arrays | {"weights/output.weight": weight / 3, "weights/output.bias": bias / 3 - 2}
    rescaled = assemble_model(spec, [result], replace(result, arrays=arrays))
    examples = score_training_examples(rescaled, prepared)
    peaks = np.max([example.scores.max(axis=0) for example in examples], axis=0)
    assert (peaks > [rule.threshold for rule in rescaled.info.rules]).all()
    assert rescaled.info.provenance["val_event_f1"] == pytest.approx(model.info.provenance["val_event_f1"], abs=0.1)


@pytest.mark.parametrize("source", ["bank", "prepared"])
def test_an_unreachable_threshold_is_lowered(model, source, request, capsys):
    examples = score_training_examples(model, request.getfixturevalue(source))
    rules = (*model.info.rules[:3], model.info.rules[3].replace(threshold=0.999999))
    repaired = repair_rules(replace(model, info=model.info.replace(rules=rules)), examples)
    assert "siren was detected in 0 of" in capsys.readouterr().err
    assert "siren" not in repaired.info.provenance["undetected_classes"]
    assert logit(repaired.info.rules[3].threshold) < 12
    assert repair_rules(repaired, examples).info.rules == repaired.info.rules
    if source == "bank":
        paths = sorted((request.getfixturevalue("bank") / "siren").glob("*.wav"))[:6]
        detector = sed.Detector(repaired)
        assert sum("siren" in {event.label for event in detector.detect(path)} for path in paths) >= 3


def test_a_class_without_positive_scores_is_flagged(model, prepared, capsys):
    examples = [e._replace(scores=e.scores * [0.1, 1, 1, 1]) for e in score_training_examples(model, prepared)]
    flagged = repair_rules(model, examples)
    assert flagged.info.provenance["undetected_classes"] == ["bell"]
    assert flagged.info.rules[0] == model.info.rules[0] and "does not detect bell" in capsys.readouterr().err


def test_provenance_counts_validation_clips_that_the_base_was_trained_on(fold, model):
    spec, result = fold
    assert model.info.provenance["leaked_validation_clips"] == 0
    with MixtureFeatureStore(spec.data, "train") as store:
        base = replace(model, info=model.info.replace(training_clips=store.info.clips[3][:2] + store.info.clips[1]))
    assert assemble_model(replace(spec, base=base), [result], result).info.provenance["leaked_validation_clips"] == 2


def test_model_file_holds_no_pickle_and_no_path(model, prepared, tmp_path):
    model.save(path := tmp_path / "model.sed")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert list(members) == ["model.json", "network.onnx", "weights.safetensors"]
    assert not any(
        str(root).encode() in data for data in members.values() for root in (prepared.parent, sed.__path__[0])
    )
    with zipfile.ZipFile(tmp_path / "newer.sed", "w") as archive:
        archive.writestr("model.json", json.dumps({"version": 99}))
    (tmp_path / "cut.sed").write_bytes(path.read_bytes()[:5000])
    for name, cause in [("newer.sed", "needs a newer sedlab"), ("cut.sed", "damaged"), ("none.sed", "no such model")]:
        with pytest.raises(sed.SedError, match=cause):
            sed.load(tmp_path / name)
