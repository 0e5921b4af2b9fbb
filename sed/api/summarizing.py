"""`summarize`: event counts and durations per hour recorded."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TextIO, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sed.annotations.table import ColumnOptions
from sed.annotations.writing import create_table_writer, escape_filename, escape_formula, open_utf8
from sed.api.audio_inputs import ErrorLog, PathArgument
from sed.api.recording_lists import ListedRecording, load_recordings
from sed.archive.summaries import Grouping, Summary, SummaryRow, TimedRecording, compute_summary
from sed.audio.start_times import TimeSource, read_start_time
from sed.errors import SedError
from sed.outputs import OutputKind, check_output, write_output

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_VALUE_COLUMNS = ["events", "event_seconds", "recorded_hours", "events_per_hour", "seconds_per_hour"]


@dataclass(frozen=True)
class SummaryResult:
    """The rows of a summary, and what they were counted from.

    Attributes:
        rows: One for each class in each period that has audio.
        time_zone: The name of the periods' time zone, or an empty string if it is unknown.
        recording_count: The number of recordings, with or without events.
        empty_recording_count: The number of those without events.
        errors: One message per recording that was omitted.
    """

    rows: list[SummaryRow]
    time_zone: str
    recording_count: int
    empty_recording_count: int
    errors: list[str]


def summarize(
    events: PathArgument,
    *,
    by: Grouping = "hour",
    audio: PathArgument | Sequence[PathArgument] | None = None,
    output: PathArgument | TextIO | None = None,
    plot: PathArgument | None = None,
    overwrite: bool = False,
    time_zone: str | None = None,
    time_source: TimeSource | None = None,
    layout: str | None = None,
    label_column: str | None = None,
    file_column: str | None = None,
) -> SummaryResult:
    """Count the events and their duration in each period, and divide them by the hours recorded in it.

    Args:
        events: An event table in any format that `score` reads or `detect` writes, or a directory of tables.
        by: The period: `hour`, `day`, `hour-of-day` (all days together) or `file`.
        audio: All recordings that were analyzed, as files, directories or patterns. By default, those that `detect`
            analyzed for this table.
        output: A `.tsv` or `.csv` file, or a text stream, for the table.
        plot: A `.png`, `.svg` or `.pdf` file.
        overwrite: Whether to replace a table or plot that is not an unchanged output of sedlab.
        time_zone: The periods' zone, such as `Europe/Berlin`, `UTC` or `+02:00`. By default, that of the recordings.
        time_source: `header` or `name`, as the only source of start times.
        layout: The format of the table. By default it is recognized.
        label_column: The header of the label column.
        file_column: The header of the file column.

    Returns:
        The rows. A recording without a start time, or an unreadable one without events, is omitted with its events
        and listed in `errors`.

    Raises:
        SedError: If the table is invalid, the recordings or their time zone are ambiguous, no recording is usable, or
            an output may not be replaced.
    """
    if by not in get_args(Grouping):
        raise SedError(f"`by` must be one of {', '.join(get_args(Grouping))}, not {by!r}")
    events_path, errors, zone = Path(events), ErrorLog(), _parse_time_zone(time_zone) if time_zone else None
    if isinstance(output, str | os.PathLike):
        if Path(output).resolve() == events_path.resolve():
            raise SedError(f"{output}: would overwrite the event table; choose another path")
        if Path(output).suffix.lower() == ".json":
            raise SedError(f"{output}: a summary is a .tsv or .csv file")
        check_output(Path(output), OutputKind.TABLE, overwrite=overwrite)
    if plot is not None:
        if Path(plot).suffix.lower() not in _PLOT_SUFFIXES:
            raise SedError(f"{plot}: a plot's suffix must be one of {', '.join(_PLOT_SUFFIXES)}")
        check_output(Path(plot), OutputKind.PLOT, overwrite=overwrite)

    columns = ColumnOptions(label_column, file_column)
    listed = load_recordings(events_path, audio, errors, columns=columns, layout=layout)
    if by == "file":
        recordings = [TimedRecording(item.filename, item.seconds, item.events) for item in listed]
    else:
        recordings = _add_start_times(listed, time_source, errors)
    summary = compute_summary(recordings, by, zone)
    if not summary.rows:
        raise SedError(f"{events_path}: there is no recording to summarize")

    if isinstance(output, str | os.PathLike):
        with write_output(Path(output), OutputKind.TABLE, overwrite=overwrite) as path, open_utf8(path) as file:
            _write_summary(file, summary, "," if Path(output).suffix.lower() == ".csv" else "\t")
    elif output is not None:
        _write_summary(output, summary, "\t")
    if plot is not None:
        from sed.reports.summary import plot_summary

        with write_output(Path(plot), OutputKind.PLOT, overwrite=overwrite) as path:
            path.write_bytes(plot_summary(summary, Path(plot).suffix.lower()))
    empty_count = sum(not recording.events for recording in recordings)
    return SummaryResult(summary.rows, summary.time_zone, len(recordings), empty_count, errors.messages)


def _parse_time_zone(name: str) -> tzinfo | None:
    try:
        if match := re.fullmatch(r"(?:UTC)?([+-])(\d\d?)(?::?(\d\d))?", name):
            return datetime.strptime(f"{match[1]}{match[2]:0>2}{match[3] or '00'}", "%z").tzinfo
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise SedError(f"--time-zone {name}: not a time zone, such as Europe/Berlin, UTC or +02:00") from None


def _add_start_times(
    listed: Sequence[ListedRecording], time_source: TimeSource | None, errors: ErrorLog
) -> list[TimedRecording]:
    """Use the start times that `detect` read, unless `time_source` is given, and read the others from the files."""
    recordings, failures = [], []
    for item in listed:
        try:
            start_time = (not time_source and item.get_start_time()) or read_start_time(item.get_path(), time_source)
            recordings.append(TimedRecording(item.filename, item.seconds, item.events, start_time))
        except SedError as error:
            failures.append(error)
    if failures and not recordings:
        raise SedError(f"{failures[0]}. Without start times, only `--by file` is possible")
    for failure in failures:
        errors.add(SedError(f"{failure}. It is omitted from the summary"))
    return recordings


def _write_summary(file: TextIO, summary: Summary, delimiter: str) -> None:
    table = create_table_writer(file, delimiter)
    period_column = "filename" if summary.by == "file" else summary.by.replace("-", "_")
    table.writerow([period_column, "event_label", *_VALUE_COLUMNS])
    for row in summary.rows:
        totals = [row.events, f"{row.event_seconds:.3f}", f"{row.recorded_hours:.6f}"]
        rates = [f"{row.events_per_hour:.3f}", f"{row.seconds_per_hour:.3f}"]
        table.writerow([escape_filename(row.period), escape_formula(row.label), *totals, *rates])
