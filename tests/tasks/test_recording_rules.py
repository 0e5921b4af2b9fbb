import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from sed.annotations.events import Event
from sed.inference.decoder import EventDecoder
from sed.inference.model_file import EventRule, StepClock
from sed.inference.rules import move_threshold
from sed.metrics.counts import EventColumns, count_false_alarms
from sed.tasks.detection.operating_curve import OperatingCurves
from sed.tasks.detection.recording_rules import ClassTrack, tune_recording_rules, tune_tag_rules

SYLLABLES = np.array([(start + offset, start + offset + 6) for start in range(100, 3000, 200) for offset in (0, 9, 18)])


def create_track(level=4, distractor_level=-6, recording_count=10, lag=0):
    logits = np.full(3200, -6, np.float32)
    for first, stop in SYLLABLES:
        logits[first + lag : stop + lag], logits[first + 100 : first + 106] = level, distractor_level
    return ClassTrack(logits, SYLLABLES.astype(float), recording_count)


def test_syllables_with_short_gaps_stay_separate_and_lags_are_found():
    (rule,) = tune_recording_rules([create_track(distractor_level=1, lag=2)], 100, -np.inf)
    assert rule.f1 == 1 and rule.min_gap < 0.03 and 1.5 < rule.threshold < 3.5
    assert (rule.onset_lag, rule.offset_lag) == (0.02, 0.02)


def test_a_class_of_few_recordings_follows_the_pooled_rule():
    common = [create_track(distractor_level=2)] * 4
    rare, frequent = (
        tune_recording_rules([*common, create_track(1, recording_count=n)], 100, -np.inf)[-1] for n in (2, 400)
    )
    assert frequent.threshold <= 1 < 2 < rare.threshold


def test_no_threshold_is_below_the_floor():
    assert tune_recording_rules([create_track(level=-1)], 100, 0)[0].threshold >= 0


def test_tag_rules_separate_tagged_from_other_recordings():
    (rule,) = tune_tag_rules(np.array([[4.0], [5], [1], [-3]]), np.array([[True], [True], [False], [False]]), 0)
    assert rule.threshold == pytest.approx(2.5, abs=0.3)


@given(st.integers(0, 1000))
def test_operating_curves_count_as_the_decoder_and_the_metrics_do(seed):
    rng, rule = np.random.default_rng(seed), EventRule(threshold=0.9, release=0.7, min_gap=0.03, min_length=0.02)
    scores = expit(np.convolve(rng.normal(0, 1.2, 600), np.ones(4), "same")).astype(np.float32)[:, None]
    codes = np.zeros((600, 1), np.int8)
    codes[100:130] = codes[400:410] = 1
    curves = OperatingCurves([rule], 100, logit_step=2)
    curves.add(scores, codes)
    curves.flush()
    # A step starts 10 ms after its index. The margins keep events that only touch apart.
    reference = EventColumns.from_events([[Event(1.011, 1.309, "a"), Event(4.011, 4.109, "a")]], ["a"])
    for level, threshold in enumerate(curves.thresholds):
        _, events = EventDecoder(["a"], [move_threshold(rule, threshold)], StepClock(1, 100)).push(scores, end=6.01)
        estimate = EventColumns.from_events([events], ["a"])
        assert curves.false_alarms[0, level] == count_false_alarms(reference, estimate, (1, 1)).sum()
        assert curves.hits[0, level] == 2 - count_false_alarms(estimate, reference, (1, 1)).sum()
