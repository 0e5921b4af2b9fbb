"""The policy's decisions, on given validation counts."""

from dataclasses import replace

import numpy as np
import pytest
from support import PROJECT

from sed import SedError
from sed.inference.model_file import EventRule, read_model
from sed.tasks.comparison import NotComparable, ValidatedModel, ValidationCounts
from sed.tracking.policy import load_policy

CLASSES, STEP_COUNT = ("a", "b", "c", "d"), 1000
STORED = read_model(PROJECT / "tests/fixtures/1/detector.sed")


def create_model(classes=CLASSES, **provenance):
    provenance = STORED.info.provenance | {"val_bac1": 0.8, "synthetic": False} | provenance
    info = STORED.info.replace(classes=classes, rules=(EventRule(),) * len(classes), provenance=provenance)
    return ValidatedModel(replace(STORED, info=info))


def create_counts(gains, recording_count=40, seed=0, fold_noise=0.0):
    """Recordings differ by 0.1, which pairing cancels, and each model varies by 0.03 on each."""
    rng, folds, shape = np.random.default_rng(seed), np.arange(recording_count) % 3, (recording_count, len(CLASSES), 2)
    rates = 0.7 + rng.normal(0, 0.1, shape) + rng.normal(0, 0.03, (2, *shape))
    rates[0] += np.reshape(gains, (-1, 1))
    rates += rng.normal(0, fold_noise, (2, 3))[:, folds, None, None]
    hits = np.rint(STEP_COUNT * rates.clip(0, 1)).astype(int)
    return ValidationCounts(CLASSES, hits, np.full(shape, STEP_COUNT), np.arange(recording_count), folds)


def decide(counts=None, challenger=None, champion=None, **settings):
    models = challenger or create_model(), champion or create_model(validation_data="other")
    return load_policy().replace(**settings).decide_promotion(*models, lambda _: counts)


def test_pairing_resolves_a_gain_that_is_smaller_than_the_spread_of_recordings():
    decision = decide(create_counts(0.02))
    assert decision.is_promoted and 0 < decision.interval[0] < 0.02 < decision.interval[1] < 0.03
    assert "paired 95% interval" in decision.reason and decision.recording_count == 40
    assert not decide(create_counts(0.02), margin=0.05).is_promoted
    assert decide(create_counts(-0.02)).reason.startswith("it is worse")


@pytest.mark.parametrize(("fold_noise", "max_rate"), [(0, 0.04), (0.02, 0.12)])
def test_equal_models_are_rarely_promoted(fold_noise, max_rate):
    policy, models = load_policy(), (create_model(), create_model())
    counts = (create_counts(0, seed=seed, fold_noise=fold_noise) for seed in range(300))
    decisions = [policy.decide_promotion(*models, lambda _, item=item: item) for item in counts]
    assert np.mean([decision.is_promoted for decision in decisions]) < max_rate


def test_items_of_one_recording_count_once():
    counts = create_counts(0.01)
    repeated = ValidationCounts(
        CLASSES,
        counts.hits.repeat(9, 1),
        *(values.repeat(9, 0) for values in (counts.totals, counts.groups, counts.folds)),
    )
    assert decide(repeated).interval == pytest.approx(decide(counts).interval)


def test_a_regressing_class_blocks_a_better_mean():
    decision = decide(counts := create_counts([0.1, 0.1, 0.1, -0.08]))
    assert not decision.is_promoted and decision.interval[0] > 0 and "regresses on d by 0.0" in decision.reason
    assert decide(counts, max_class_drop=0.1).is_promoted


@pytest.mark.parametrize(
    ("provenance", "reason"),
    [
        ({"val_bac1": 0.54}, "near chance"),
        ({"val_bac1": np.nan}, "undefined"),
        ({"undetected_classes": ["b"]}, "does not detect b"),
    ],
)
def test_a_defective_model_is_not_even_the_first_champion(provenance, reason):
    decision = load_policy().decide_promotion(create_model(**provenance), None, None)
    assert not decision.is_promoted and reason in decision.reason


def test_real_replaces_synthetic_and_never_the_reverse():
    assert decide(champion=create_model(("x",), synthetic=True, val_bac1=1)).is_promoted
    assert not decide(create_counts(0.2), create_model(synthetic=True)).is_promoted


def test_a_removed_class_needs_the_policys_consent():
    champion = create_model((*CLASSES, "e"))
    assert "lacks the champion's classes e" in decide(create_counts(0.1), champion=champion).reason
    assert decide(create_counts(0.1), champion=champion, allow_removed_classes=True).is_promoted


def test_too_little_shared_data_names_what_to_add():
    assert "Add new recordings of any class" in decide(create_counts(0.2, recording_count=5)).reason
    (counts := create_counts(0.2)).totals[:, 2:, 0] = 0
    decision = decide(counts)
    assert not decision.is_promoted and decision.reason.endswith("Add new recordings of c, d")


def test_recorded_scores_are_compared_only_on_equal_unleaked_data():
    def count_validation(models):
        if len(models) > 1:
            raise NotComparable("no fold networks")
        return create_counts(0)

    def decide_unpaired(**provenance):
        return load_policy().decide_promotion(create_model(**provenance), create_model(), count_validation)

    assert decide_unpaired(val_bac1=0.9).is_promoted and "unpaired" in decide_unpaired(val_bac1=0.9).reason
    assert "within noise" in decide_unpaired(val_bac1=0.805).reason
    assert "no fold networks" in decide_unpaired(val_bac1=0.9, validation_data="other").reason
    assert "no fold networks" in decide_unpaired(val_bac1=0.9, leaked_validation_clips=3).reason


def test_a_policy_file_overrides_some_settings(tmp_path, monkeypatch):
    (path := tmp_path / "policy.yaml").write_text("margin: 0.02\n", encoding="utf-8-sig")
    monkeypatch.setenv("SEDLAB_POLICY", str(path))
    assert (load_policy().margin, load_policy().confidence) == (0.02, 0.95)
    for text, cause in [("margn: 1", "margn: no such setting"), ("confidence: 95", "less than 1"), ("[", "not YAML")]:
        path.write_text(text)
        with pytest.raises(SedError, match=cause):
            load_policy(path)
    with pytest.raises(SedError, match="no such policy file"):
        load_policy(tmp_path / "missing.yaml")
