"""The `score` command."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sed.progress import log_message

if TYPE_CHECKING:
    from sed.api.scoring import ScoreResult

_CLASS_COLUMNS = {
    "segment_f1": "segment F1",
    "event_f1": "event F1",
    "event_precision": "event precision",
    "event_recall": "event recall",
}


def score(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="A table of true events, or a directory of them.")],
    estimate: Annotated[Path, Argument(metavar="ESTIMATE", help="The same for the detected events.")],
    durations: Annotated[Path | None, Option(metavar="FILE", help="A table of filename and duration.")] = None,
    scores: Annotated[Path | None, Option(metavar="DIR", help="The output of `detect --scores`, for PSDS.")] = None,
    segment: Annotated[float, Option(min=0.001, max=1e6, metavar="S", help="Segment length in seconds.")] = 1.0,
    collar: Annotated[float, Option(min=0, max=1e6, metavar="S", help="Onset tolerance in seconds.")] = 0.2,
    layout: Annotated[
        str | None,
        Option(metavar="NAME", help="The format of REFERENCE: dcase, raven, birdnet, few-shot, audacity or tut."),
    ] = None,
    label_column: Annotated[str | None, Option(metavar="NAME", help="The header of the label column.")] = None,
    file_column: Annotated[
        str | None, Option(metavar="NAME", help="The header of the file column; `none` for tables of one recording.")
    ] = None,
    as_json: Annotated[bool, Option("--json", metavar=" ", help="Print JSON at full precision.")] = False,
) -> None:
    """Compare detected events with true ones: F1 and error rate by segment and by event, false alarms and PSDS."""
    from sed.api import scoring

    result = scoring.score(
        reference,
        estimate,
        durations=durations,
        scores=scores,
        segment=segment,
        collar=collar,
        layout=layout,
        label_column=label_column,
        file_column=file_column,
    )
    for note in result.notes:
        log_message(note)
    if as_json:
        classes = {label: _replace_nan(metrics) for label, metrics in result.class_metrics.items()}
        print(json.dumps({**_replace_nan(result.metrics), "intervals": result.intervals, "classes": classes}, indent=1))
    else:
        _print_tables(result)


def _replace_nan(metrics: Mapping[str, float]) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else value for name, value in metrics.items()}


def _print_tables(result: ScoreResult) -> None:
    from sed.metrics.summary import METRIC_TITLES, format_metric

    recordings = "1 recording" if result.recording_count == 1 else f"{result.recording_count} recordings"
    if result.intervals:
        print(f"{recordings}; in brackets, 95% intervals over them, where defined")
    else:
        print(f"{recordings}; intervals are undefined, as they need recordings with different results")
    for name, title in METRIC_TITLES.items():
        if name.startswith(("segment", "event")) or not math.isnan(result.metrics.get(name, math.nan)):
            print(f"{title:28}", format_metric(name, result.metrics, result.intervals))
    width = max(len("class"), *map(len, result.class_metrics))
    print(f"\n{'class':{width}}  events", *(f"{title:>16}" for title in _CLASS_COLUMNS.values()))
    for label, metrics in result.class_metrics.items():
        cells = (f"{format_metric(name, metrics, {}):>16}" for name in _CLASS_COLUMNS)
        print(f"{label:{width}}  {result.event_counts[label]:6}", *cells)
    if "psds1" not in result.metrics:
        print("\nPSDS needs --scores, or --durations and a confidence column. False alarms an hour need either option.")
