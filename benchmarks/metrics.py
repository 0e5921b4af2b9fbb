"""Agreement and speed beside sed_eval and sed_scores_eval, on the DESED validation labels.

They need a separate environment:

python -m venv oracles
oracles/bin/pip install sed_eval sed_scores_eval 'pandas<3' 'setuptools<80' numba scipy
PYTHONPATH=. oracles/bin/python benchmarks/metrics.py
"""

import numpy as np
import sed_eval
from common import DATA, print_title, time_fastest
from scipy.ndimage import uniform_filter1d
from scipy.special import expit
from sed_scores_eval import intersection_based
from sed_scores_eval.base_modules.scores import create_score_dataframe

from sed.annotations.collection import read_event_collection
from sed.annotations.table import ColumnOptions
from sed.metrics.counts import EventColumns, count_events, count_segments
from sed.metrics.psds import PsdsAccumulator, ScoreTable


def read_events(name: str) -> dict:
    collection = read_event_collection(DATA / "metrics/desed" / name, ColumnOptions())
    return {recording_name: recording.events for recording_name, recording in collection.recordings.items()}


TRUTH, DETECTIONS = (read_events(name) for name in ("validation.tsv", "predictions0.5.csv"))
REFERENCE, ESTIMATE = list(TRUTH.values()), [DETECTIONS.get(name, []) for name in TRUTH]
CLASSES = sorted({event.label for events in REFERENCE for event in events})


def compare_runs(title: str, run_sedlab, run_peer) -> None:
    results = []
    seconds, peer_seconds = (
        time_fastest(lambda work=work: results.append(work()), 2) for work in (run_sedlab, run_peer)
    )
    print(
        f"{title}: {np.round(results[0], 6)}, off by {np.abs(np.subtract(results[0], results[-1])).max():.0e}; ", end=""
    )
    print(f"{seconds:.3f} s against {peer_seconds:.2f} s, {peer_seconds / seconds:.1f}x")


def compute_metrics(counter) -> list[float]:
    metrics = counter(
        EventColumns.from_events(REFERENCE, CLASSES),
        EventColumns.from_events(ESTIMATE, CLASSES),
        (len(TRUTH), len(CLASSES)),
    ).compute_overall_metrics()
    return [metrics[name] for name in ("f1", "error_rate", "macro_f1")]


def compute_sed_eval_metrics(metric) -> list[float]:
    for pair in zip(REFERENCE, ESTIMATE, strict=True):
        metric.evaluate(
            *([{"onset": e.onset, "offset": e.offset, "event_label": e.label} for e in events] for events in pair)
        )
    micro, macro = metric.results_overall_metrics(), metric.results_class_wise_average_metrics()
    return [micro["f_measure"]["f_measure"], micro["error_rate"]["error_rate"], macro["f_measure"]["f_measure"]]


def compare_psds() -> None:
    """DESED's files hold no scores, so these are the baseline's events, blurred and with noise."""
    rng, edges, tables = np.random.default_rng(0), np.round(np.arange(157) * 0.064, 3), []
    for events in ESTIMATE:
        logits = rng.normal(-2, 2, (156, len(CLASSES)))
        for event in events:
            logits[slice(*np.searchsorted(edges, [event.onset, event.offset])), CLASSES.index(event.label)] += 4
        tables.append(ScoreTable(edges, expit(uniform_filter1d(logits, 5, axis=0))))
    frames = {name: create_score_dataframe(t.values, edges, CLASSES) for name, t in zip(TRUTH, tables, strict=True)}
    truth = {name: [(e.onset, e.offset, e.label) for e in sorted(events)] for name, events in TRUTH.items()}

    def run_sedlab() -> list[float]:
        accumulator = PsdsAccumulator(EventColumns.from_events(REFERENCE, CLASSES), len(CLASSES))
        for table in tables:
            accumulator.add(table)
        return list(accumulator.compute_psds(10 * len(tables)).values())

    def run_peer() -> list[float]:
        first = {"dtc_threshold": 0.7, "gtc_threshold": 0.7}
        second = {"dtc_threshold": 0.1, "gtc_threshold": 0.1, "cttc_threshold": 0.3, "alpha_ct": 0.5}
        return [
            intersection_based.psds(frames, truth, dict.fromkeys(truth, 10), alpha_st=1, **s)[0]
            for s in (first, second)
        ]

    compare_runs("PSDS1 and PSDS2", run_sedlab, run_peer)


if __name__ == "__main__":
    print_title("Metrics")
    events, segments = sed_eval.sound_event.EventBasedMetrics, sed_eval.sound_event.SegmentBasedMetrics
    compare_runs(
        "Event F1, error rate, macro F1",
        lambda: compute_metrics(count_events),
        lambda: compute_sed_eval_metrics(events(CLASSES, t_collar=0.2, percentage_of_length=0.2)),
    )
    compare_runs(
        "Segment F1, error rate, macro F1",
        lambda: compute_metrics(count_segments),
        lambda: compute_sed_eval_metrics(segments(CLASSES, 1.0)),
    )
    compare_psds()
