import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sed.annotations.events import Event
from sed.metrics.summary import Comparison, bootstrap_intervals

EVENT = st.builds(
    lambda start, length, label: Event(start / 4, (start + length) / 4, label),
    st.integers(0, 40),
    st.integers(1, 12),
    st.sampled_from("abc"),
)
FILES = st.lists(st.lists(EVENT, max_size=6), min_size=2, max_size=2)


def test_counts_of_a_small_case():
    reference = [[Event(0, 1, "a"), Event(2.5, 9.5, "b")], []]
    estimate = [[Event(0.1, 1.1, "b"), Event(2.6, 8.2, "b")], [Event(1, 2, "c")]]
    comparison = Comparison.from_events(reference, estimate, "abc", np.array([1800, 1800]))
    metrics = comparison.compute_metrics()
    assert (metrics["event_f1"], metrics["event_error_rate"], metrics["false_alarms_per_hour"]) == (2 / 5, 1, 2)
    assert (metrics["segment_f1"], metrics["segment_error_rate"]) == (14 / 19, 4 / 9)
    assert metrics["event_macro_f1"] == pytest.approx(1 / 3) and np.isnan(
        comparison.events.compute_class_metrics()["f1"][2]
    )


def rasterize(files):
    active = np.zeros((len(files), 14, 3), bool)
    for file, events in enumerate(files):
        for event in events:
            active[file, int(event.onset) : int(np.ceil(event.offset)), "abc".index(event.label)] = True
    return active


@given(FILES, FILES, FILES)
def test_segment_counts_match_dense_rolls(reference, estimate, unknown):
    counts = Comparison.from_events(reference, estimate, "abc", np.ones(2), unknown=unknown).segments
    true, detected, masked = map(rasterize, (reference, estimate, unknown))
    detected &= true | ~masked
    for actual, expected in ((counts.hits, true & detected), (counts.references, true), (counts.estimates, detected)):
        assert actual.toarray().tolist() == expected.sum(axis=1).tolist()
    substitutions = np.minimum((true & ~detected).sum(axis=2), (detected & ~true).sum(axis=2))
    assert counts.substitutions.tolist() == substitutions.sum(axis=1).tolist()


@given(FILES, FILES)
def test_false_alarms_match_pairwise_comparison(reference, estimate):
    expected = [
        sum(not any(r.label == e.label and r.onset <= e.offset and e.onset <= r.offset for r in true) for e in detected)
        for true, detected in zip(reference, estimate, strict=True)
    ]
    assert Comparison.from_events(reference, estimate, "abc", np.ones(2)).false_alarms.sum(axis=1).tolist() == expected


@pytest.mark.parametrize("empty_count", [0, 1, 30])
@pytest.mark.parametrize("other_detections", [[], [Event(0, 1, "a")]])
def test_one_recording_with_events_has_no_interval(empty_count, other_detections):
    reference = [[Event(0, 1, "a"), Event(3, 4, "a")]] + [[]] * empty_count
    estimate = [[Event(0, 1, "a")]] + [other_detections] * empty_count
    comparison = Comparison.from_events(reference, estimate, "a", np.ones(1 + empty_count))
    intervals = bootstrap_intervals(comparison.compute_metrics, np.arange(1 + empty_count))
    assert not {"event_f1", "event_recall", "segment_f1", "segment_error_rate"} & set(intervals)
    assert all(low < high for low, high in intervals.values())


def test_two_recordings_with_events_have_an_interval():
    event = Event(0, 1, "a")
    comparison = Comparison.from_events([[event], [event], []], [[event], [], []], "a", np.ones(3))
    assert bootstrap_intervals(comparison.compute_metrics, np.arange(3))["event_f1"] == (0, 1)
