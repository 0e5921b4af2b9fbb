"""`score`: comparing tables of detected events with reference tables."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sed.annotations.alignment import align_recordings
from sed.annotations.collection import EventCollection, read_event_collection
from sed.annotations.events import Event, merge_events
from sed.annotations.names import FileNameIndex
from sed.annotations.reading import TABLE_SUFFIXES, check_column_options
from sed.annotations.score_tables import read_score_table
from sed.annotations.table import ColumnOptions
from sed.audio.discovery import find_files
from sed.errors import SedError, format_name_list
from sed.metrics.counts import COLLAR, SEGMENT, EventColumns
from sed.metrics.summary import Comparison, Intervals, Metrics, bootstrap_intervals


@dataclass(frozen=True)
class ScoreResult:
    """The result of `score`. An undefined metric is NaN.

    Attributes:
        metrics: The overall metrics by name, such as `event_f1`. `psds1` and `psds2` are present if computed.
        intervals: The 95% bootstrap interval of each metric that has one.
        class_metrics: The metrics of each class, by label in sorted order.
        event_counts: The number of reference events of each class.
        recording_count: The number of recordings that were scored.
        notes: What was read, skipped or masked.
    """

    metrics: Metrics
    intervals: Intervals
    class_metrics: dict[str, Metrics]
    event_counts: dict[str, int]
    recording_count: int
    notes: list[str]


def score(
    reference: str | Path,
    estimate: str | Path,
    *,
    durations: str | Path | None = None,
    scores: str | Path | None = None,
    segment: float = SEGMENT,
    collar: float = COLLAR,
    layout: str | None = None,
    label_column: str | None = None,
    file_column: str | None = None,
) -> ScoreResult:
    """Compare detected events with reference events.

    Args:
        reference: A table of the true events, or a directory of such tables.
        estimate: The same for the detected events.
        durations: A table of `filename` and `duration` in seconds, for false alarms an hour and PSDS.
        scores: The frame score table of the only recording, or a directory with one for each, for PSDS.
        segment: The segment length in seconds.
        collar: The onset tolerance in seconds.
        layout: The name of the reference's table format; None to recognize it.
        label_column: The header of the label column, in the tables that have it.
        file_column: The header of the file column, in the tables that have it; `none` for tables of one recording.

    Raises:
        SedError: If a table is invalid or ambiguous, or its recordings cannot be matched with the reference's.
    """
    if not (0.001 <= segment < math.inf and 0 <= collar < math.inf):
        raise SedError(f"segment must be at least 0.001 and collar at least 0, but they are {segment} and {collar}")
    reference, estimate, options = Path(reference), Path(estimate), ColumnOptions(label_column, file_column)
    labelled = read_event_collection(reference, options, layout=layout, is_reference=True)
    detected = read_event_collection(estimate, options)
    check_column_options(labelled.tables + detected.tables, options)
    notes = [*_describe_tables("Reference", labelled), *_describe_tables("Estimate", detected)]

    recordings, detections, seconds = align_recordings(
        reference, labelled.recordings, estimate, detected.recordings, Path(durations) if durations else None
    )
    references = [sorted(recording.events) for recording in recordings.values()]
    unknown = [merge_events(recording.unknown) for recording in recordings.values()]
    estimates = [
        sorted(
            event for event in events if recording.labelled_classes is None or event.label in recording.labelled_classes
        )
        for recording, events in zip(recordings.values(), detections, strict=True)
    ]
    if ignored_count := sum(map(len, detections)) - sum(map(len, estimates)):
        notes.append(f"Ignored {ignored_count} detections of classes that their recording's table does not label.")
    if unknown_count := sum(map(len, unknown)):
        notes.append(f"Masked {unknown_count} UNK spans: a detection there is not a false positive.")
    classes = sorted({event.label for events in (*references, *estimates, *unknown) for event in events})
    if not classes:
        raise SedError(f"neither {reference} nor {estimate} has an event to score")
    event_counts = Counter(event.label for events in references for event in events)
    if absent := [label for label in classes if not event_counts[label]]:
        notes.append(
            f"The reference has no {format_name_list(absent)}: such detections are false positives, "
            "and the metrics of those classes are undefined."
        )

    psds: Metrics = {}
    if scores:
        psds, seconds = _compute_frame_psds(Path(scores), list(recordings), references, unknown, classes, seconds)
    elif durations and any(event.confidence != 1 for events in estimates for event in events):
        psds = _compute_event_psds(references, estimates, unknown, classes, seconds.sum())
    comparison = Comparison.from_events(
        references, estimates, classes, seconds, segment=segment, collar=collar, unknown=unknown
    )
    return ScoreResult(
        comparison.compute_metrics() | psds,
        bootstrap_intervals(comparison.compute_metrics, np.arange(len(recordings))),
        _compute_class_metrics(comparison, classes),
        {label: event_counts[label] for label in classes},
        len(recordings),
        notes,
    )


def _describe_tables(role: str, collection: EventCollection) -> list[str]:
    counts = Counter((table.format_name, table.label_column) for table in collection.tables)
    descriptions = [
        f"{role}: {format_name}"
        + (f" ({count} files)" if count > 1 else "")
        + (f", with labels from the column {column!r}." if column else ".")
        for (format_name, column), count in counts.items()
    ]
    return descriptions + collection.notes


def _convert_merged(files: Sequence[list[Event]], classes: Sequence[str]) -> EventColumns:
    return EventColumns.from_events([merge_events(events, touching=False) for events in files], classes)


def _compute_frame_psds(
    path: Path,
    names: Sequence[str],
    references: Sequence[list[Event]],
    unknown: Sequence[list[Event]],
    classes: Sequence[str],
    seconds: np.ndarray,
) -> tuple[Metrics, np.ndarray]:
    """Return PSDS from the score tables at `path`, and `seconds` with each NaN replaced by its table's duration."""
    from sed.metrics.psds import PsdsAccumulator, ScoreTable  # numba is slow to import

    if not path.exists():
        raise SedError(f"{path}: no such file or directory")
    table_paths = {
        table.relative_to(path).as_posix().removesuffix(table.suffix).removesuffix(".scores"): table
        for table in (find_files(path, TABLE_SUFFIXES) if path.is_dir() else [path])
    }
    index, recording_by_table, table_seconds = FileNameIndex(table_paths), dict[str, str](), []
    accumulator = PsdsAccumulator(
        _convert_merged(references, classes), len(classes), unknown=EventColumns.from_events(unknown, classes)
    )
    for name in names:
        key = next(iter(table_paths)) if len(table_paths) == len(names) == 1 else index.find(name, str(path))
        if key is None or (not path.is_dir() and len(names) > 1):
            raise SedError(f"{path}: has no scores for {name}")
        if recording_by_table.setdefault(key, name) != name:
            raise SedError(f"{table_paths[key]}: matches both {recording_by_table[key]} and {name}")
        table = ScoreTable(*read_score_table(table_paths[key], classes))
        accumulator.add(table)
        table_seconds.append(table.edges[-1])
    seconds = np.where(np.isnan(seconds), table_seconds, seconds)
    if not seconds.sum():
        raise SedError(f"{path}: the score tables have no frames")
    return accumulator.compute_psds(seconds.sum()), seconds


def _compute_event_psds(
    references: Sequence[list[Event]],
    estimates: Sequence[list[Event]],
    unknown: Sequence[list[Event]],
    classes: Sequence[str],
    total_seconds: float,
) -> Metrics:
    from sed.metrics.psds import compute_psds_from_events  # numba is slow to import

    return compute_psds_from_events(
        _convert_merged(references, classes),
        EventColumns.from_events(estimates, classes),
        np.array([event.confidence for events in estimates for event in events]),
        (len(references), len(classes)),
        total_seconds,
        unknown=EventColumns.from_events(unknown, classes),
    )


def _compute_class_metrics(comparison: Comparison, classes: Sequence[str]) -> dict[str, Metrics]:
    columns = {
        f"{unit}_{name}": values
        for unit, counts in (("segment", comparison.segments), ("event", comparison.events))
        for name, values in counts.compute_class_metrics().items()
    }
    return {
        label: {name: float(values[index]) for name, values in columns.items()} for index, label in enumerate(classes)
    }
