import numpy as np
import pytest
from scipy.special import expit

from sed.inference.decoder import EventDecoder
from sed.inference.model_file import StepClock
from sed.tasks.detection.calibration import (
    HeldOutSequence,
    calibrate_thresholds,
    compute_quantiles,
    find_balanced_point,
    match_quantiles,
)
from sed.tasks.detection.mixture_rules import select_rule_index, tune_event_rule

STEP_RATE = 25
REFERENCE = np.arange(20)[:, None] * 100 + [20, 60]


def create_logits(onset_lag=0, offset_lag=0):
    logits = np.full(2000, -4.0)
    for first, stop in REFERENCE:
        logits[first + onset_lag : stop + offset_lag] = 5
    return logits


def test_balanced_point_is_between_the_classes_whatever_their_sizes():
    rng = np.random.default_rng(0)
    assert find_balanced_point(rng.normal(3, 1, 2000), rng.normal(-1, 1, 200_000)) == pytest.approx(1, abs=0.1)
    assert find_balanced_point(np.zeros(0), np.zeros(5)) == 0


def test_rule_recovers_the_lags():
    rule = tune_event_rule(create_logits(3, 5), REFERENCE, STEP_RATE)
    assert (rule.onset_lag, rule.offset_lag, rule.f1) == (0.12, 0.2, 1)


def test_rule_rejects_weak_and_short_detections_and_bridges_dropouts():
    logits = create_logits()
    for first, stop in REFERENCE:
        logits[first + 18 : first + 22] = -4  # a dropout of 0.16 s
        logits[stop + 12 : stop + 22] = 2  # a weak false alarm
        logits[stop + 38] = 6  # a strong one of a single step
    rule = tune_event_rule(logits, REFERENCE, STEP_RATE)
    assert rule.f1 == 1 and 2 < rule.threshold < 5 and rule.min_gap >= 0.2 and rule.min_length >= 0.08
    _, events = EventDecoder(["a"], [rule.to_event_rule(0)], StepClock(4, 100)).push(
        expit(logits)[:, None].astype(np.float32), end=80
    )
    np.testing.assert_allclose([(event.onset, event.offset) for event in events], REFERENCE / STEP_RATE, atol=0.02)


def test_rule_times_do_not_depend_on_the_step_rate():
    rule = tune_event_rule(create_logits(3, 5).repeat(2), REFERENCE * 2, STEP_RATE * 2)
    assert rule == tune_event_rule(create_logits(3, 5), REFERENCE, STEP_RATE)


def test_a_class_without_events_is_excluded_from_the_mean_f1():
    is_active = np.stack([create_logits() > 0, np.zeros(2000, bool)], axis=1)
    logits = np.stack([create_logits() + 2, np.zeros(2000)], axis=1).astype(np.float16)
    calibration = calibrate_thresholds(
        [HeldOutSequence(logits, is_active.astype(np.int8), is_active.astype(np.int8), True)], STEP_RATE
    )
    assert calibration.event_f1 == 1 and calibration.offsets == pytest.approx([2.5, 0], abs=0.05)


@pytest.mark.parametrize(("isolated_level", "threshold_index"), [(-np.inf, 12), (3.6, 14), (7, 16)])
def test_only_the_threshold_rises_for_synthetic_negatives(isolated_level, threshold_index):
    f1_grid = np.full((29, 6, 3, 4), 0.1)
    f1_grid[10:13, 2, 1, 0], f1_grid[13:, 5, 0, 0] = 0.8, 0.4
    assert select_rule_index(f1_grid, isolated_level) == (threshold_index, 2, 1, 0)


def test_quantile_matching_recovers_a_monotonic_distortion():
    rng = np.random.default_rng(0)
    reference, held_out = rng.normal(0, 2, (50_000, 2)), rng.uniform(-5, 5, (100, 2))

    def distort(logits):
        return 3 * np.tanh(logits / 4) + [0, 1]

    source, target = compute_quantiles(reference), compute_quantiles(distort(reference))
    np.testing.assert_allclose(match_quantiles(held_out, source, target), distort(held_out), atol=0.02)
    np.testing.assert_array_equal(match_quantiles(held_out, source, source), held_out)
