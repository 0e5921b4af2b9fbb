import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sed.annotations.events import Event
from sed.audio.activity import find_runs
from sed.metrics.counts import EventColumns
from sed.metrics.psds import PsdsAccumulator, ScoreTable, compute_psds_from_events
from sed.metrics.psds_counts import SCENARIOS


def compute_reference_psds(scores, truth, scenario, hours):
    """Evaluate each threshold separately, on frames of one second."""
    curves = []
    for label in range(3):
        points = [(0, 0)]
        for threshold in np.unique(scores):
            hits = false = crossing = 0
            for values, active in zip(scores, truth, strict=True):
                kept = np.zeros(len(values), bool)
                for a, b in find_runs(values[:, label] >= threshold):
                    if (fractions := active[a:b].mean(axis=0))[label] >= scenario.detection:
                        kept[a:b] = True
                    else:
                        false += 1
                        crossing += np.delete(
                            (fractions >= scenario.cross) * 3600 / truth.sum(axis=(0, 1)), label
                        ).mean()
                hits += sum(kept[a:b].mean() >= scenario.event for a, b in find_runs(active[:, label]))
            points.append(
                (
                    false / hours + scenario.cross_weight * crossing,
                    hits / sum(len(find_runs(a[:, label])) for a in truth),
                )
            )
        curves.append(points)
    grid = sorted({rate for points in curves for rate, _ in points if rate < 100})
    best = np.array([[max(recall for rate, recall in points if rate <= limit) for limit in grid] for points in curves])
    return np.maximum(0, best.mean(axis=0) - best.std(axis=0)) @ np.diff(grid, append=100) / 100


@given(st.integers(0, 10_000), st.integers(1, 4))
def test_psds_matches_reference_implementation(seed, batches):
    rng = np.random.default_rng(seed)
    truth = np.repeat(rng.random((4, 10, 3)) < 0.4, 4, axis=1)
    scores = np.round(truth + rng.normal(0, 0.4, truth.shape), 1)
    events = [[Event(a, b, label) for label in range(3) for a, b in find_runs(active[:, label])] for active in truth]
    accumulator = PsdsAccumulator(EventColumns.from_events(events, range(3)), 3)
    for batch in np.array_split(scores, batches):
        for values in batch:
            accumulator.add(ScoreTable(np.arange(41), values))
        accumulator.compute_psds(720)  # counts what has been added so far
    assert accumulator.compute_psds(720) == pytest.approx(
        {name: compute_reference_psds(scores, truth, s, 0.2) for name, s in SCENARIOS.items()}
    )


@given(st.integers(0, 10_000))
def test_psds_from_events_equals_psds_from_their_frame_scores(seed):
    rng = np.random.default_rng(seed)

    def convert_runs(activity):
        files = [[Event(a, b, label) for label in range(3) for a, b in find_runs(file[:, label])] for file in activity]
        return EventColumns.from_events(files, range(3))

    reference, unknown = (convert_runs(np.repeat(rng.random((4, 10, 3)) < p, 4, axis=1)) for p in (0.4, 0.05))
    extra = convert_runs(rng.random((4, 40, 3)) < 0.1)
    columns = map(np.concatenate, zip(reference, extra, strict=True))
    estimate = EventColumns(*columns)
    estimate = estimate._replace(offset=estimate.offset + rng.integers(0, 4, len(estimate.file)))
    confidences, scores = rng.integers(1, 9, len(estimate.file)) / 10, np.full((4, 44, 3), -np.inf)
    for file, label, onset, offset, confidence in zip(*estimate, confidences, strict=True):
        frames = scores[file, int(onset) : int(offset), label]
        np.maximum(frames, confidence, out=frames)
    accumulator = PsdsAccumulator(reference, 3, unknown=unknown)
    for values in scores:
        accumulator.add(ScoreTable(np.arange(45), values))
    actual = compute_psds_from_events(reference, estimate, confidences, (4, 3), 720, unknown=unknown)
    assert actual == pytest.approx(accumulator.compute_psds(720))
