import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sed.features.mixture_store import INSTANCE_DTYPE
from sed.metrics.balanced import SceneRates, compute_scene_rates, count_frames, upsample_to_label_grid
from sed.metrics.events import match_by_overlap


@pytest.mark.parametrize(("labels", "bac1", "bac2"), [("block", 0.843, 0.826), ("instant", 0.826, 0.799)])
def test_aggregation_reproduces_thesis_metrics(data, labels, bac1, bac2):
    results = np.load(data / "thesis/thesis_test_results.npz")
    rates = SceneRates(
        results[f"{labels}_sens"], results[f"{labels}_spec"], results["n_src"].astype(int), np.zeros(168)
    )
    means = rates.compute_accuracy().compute_means()
    assert (round(means["bac1"], 3), round(means["bac2"], 3)) == (bac1, bac2)


def compute_reference_sensitivity(predictions, codes, instances, test):
    """A literal implementation of Algorithm 2 for one class."""
    rates, weights = [], []
    scenes = sorted(set(instances[["scene", "sources"]].tolist()))
    for scene, sources in scenes:
        hits = misses = 0
        for predicted, code, instance in zip(predictions, codes, instances, strict=True):
            kept = [
                (p, c > 0) for p, c in zip(predicted[:, 0], code[:, 0], strict=True) if c >= 0 and not (test and c == 2)
            ]
            if instance["scene"] == scene and kept:
                hits += kept.count((True, True)) / len(kept)
                misses += kept.count((False, True)) / len(kept)
        if hits + misses:
            rates.append(hits / (hits + misses))
            weights.append(1 / sum(other == sources for _, other in scenes))
    return np.average(rates, weights=weights) if rates else np.nan


@given(st.integers(0, 10_000), st.booleans())
def test_counts_and_rates_match_reference_implementation(seed, test):
    rng = np.random.default_rng(seed)
    instances = np.zeros(12, INSTANCE_DTYPE)
    instances["scene"] = rng.integers(0, 7, 12)
    instances["sources"] = instances["scene"] % 3 + 1
    codes = [rng.integers(-1, 3, (frames, 1)) for frames in rng.integers(1, 9, 12)]
    predictions = [rng.random(code.shape) < 0.5 for code in codes]
    counts = np.array([count_frames(*pair, test=test) for pair in zip(predictions, codes, strict=True)])
    sensitivity = compute_scene_rates(counts, instances).compute_accuracy().sensitivity[0]
    assert sensitivity == pytest.approx(compute_reference_sensitivity(predictions, codes, instances, test), nan_ok=True)


def test_class_without_positives_is_undefined_and_excluded():
    codes = np.array([[1, 0], [0, 0]])
    accuracy = compute_scene_rates(
        count_frames(codes > 0, codes, test=True)[None], np.ones(1, INSTANCE_DTYPE)
    ).compute_accuracy()
    assert np.isnan(accuracy.compute_class_metrics()["bac1"][1]) and accuracy.compute_means()["bac1"] == 1


def test_each_frame_takes_the_latest_available_score():
    assert upsample_to_label_grid(np.array([7, 8]), 4, 10).tolist() == [0, 0, 0, 7, 7, 7, 7, 8, 8, 8]
    assert upsample_to_label_grid(np.array([7, 8]), 1, 2).tolist() == [7, 8]


def test_an_event_matches_at_most_one_other():
    reference, estimate = np.array([[0, 10], [20, 30], [40, 41]]), np.array([[0, 4], [5, 10], [29, 50]])
    assert [indices.tolist() for indices in match_by_overlap(reference, estimate)] == [[0], [0]]
    assert len(match_by_overlap(reference[:0], estimate)[0]) == len(match_by_overlap(reference, estimate[:0])[0]) == 0
