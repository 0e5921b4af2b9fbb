"""Event counts and durations per period, relative to the time that was recorded in it."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal, NamedTuple

from sed.annotations.events import Event, merge_events
from sed.audio.start_times import StartTime
from sed.errors import SedError

Grouping = Literal["hour", "day", "hour-of-day", "file"]

_HOUR = timedelta(hours=1)
_END_TOLERANCE_SECONDS = 0.1  # tables round their times


class TimedRecording(NamedTuple):
    """A recording, its duration in seconds, and its events. Only the grouping `file` needs no `start_time`."""

    filename: str
    seconds: float
    events: Sequence[Event]
    start_time: StartTime | None = None


class SummaryRow(NamedTuple):
    """One class in one period.

    Attributes:
        period: An hour or a date in ISO 8601, an hour of the day from `00` to `23`, or a file name.
        events: The number of events whose onset is in the period.
        event_seconds: The time in the period during which the class is active.
        recorded_hours: The duration of the audio in the period, summed over the recordings.
    """

    period: str
    label: str
    events: int
    event_seconds: float
    recorded_hours: float

    @property
    def events_per_hour(self) -> float:
        """Events per recorded hour."""
        return self.events / self.recorded_hours

    @property
    def seconds_per_hour(self) -> float:
        """Seconds of activity per recorded hour."""
        return self.event_seconds / self.recorded_hours


@dataclass(frozen=True)
class Summary:
    """One row for each class in each period that has audio, ordered by period and then by class.

    Attributes:
        rows: If there is no event at all, each period has one row with an empty label.
        time_zone: The name of the periods' time zone, or an empty string if it is unknown.
    """

    by: Grouping
    rows: list[SummaryRow]
    time_zone: str = ""


class _Segment(NamedTuple):
    """The part of a recording in one period, in seconds from the start of the file."""

    period: str
    start: float
    end: float


def compute_summary(recordings: Sequence[TimedRecording], by: Grouping, time_zone: tzinfo | None = None) -> Summary:
    """Count the events of `recordings` in each period.

    Args:
        time_zone: The zone of the periods. Start times with a UTC offset are converted to it, and others are taken to
            be in it. With None, all start times must have the same offset, or none.

    Raises:
        SedError: If the UTC offsets differ and `time_zone` is None, or an event begins after its recording ends.
    """
    time_zone = None if by == "file" else time_zone or _get_common_zone(recordings)
    recorded_seconds = defaultdict[str, float](float)
    counts, active_seconds = Counter[tuple[str, str]](), defaultdict[tuple[str, str], float](float)
    for recording in recordings:
        if recording.seconds <= 0:
            continue
        segments = list(_split_recording(recording, by, time_zone))
        starts = [segment.start for segment in segments]
        expansion = recording.start_time.time_expansion if recording.start_time else 1.0
        for segment in segments:
            recorded_seconds[segment.period] += (segment.end - segment.start) / expansion
        for event in recording.events:
            if event.onset > recording.seconds + _END_TOLERANCE_SECONDS:
                raise SedError(
                    f"{recording.filename}: is {recording.seconds:.3f} s long, but has an event at {event.onset:.3f} s"
                )
            counts[segments[bisect_right(starts, event.onset) - 1].period, event.label] += 1
        for event in merge_events(recording.events):
            for segment in segments[bisect_right(starts, event.onset) - 1 : bisect_right(starts, event.offset)]:
                overlap = min(event.offset, segment.end) - max(event.onset, segment.start)
                active_seconds[segment.period, event.label] += max(0.0, overlap) / expansion
    periods = list(recorded_seconds)
    if by != "file":
        periods.sort(key=datetime.fromisoformat if by == "hour" else str)
    labels = sorted({label for _, label in counts}) or [""]
    rows = [
        SummaryRow(period, label, counts[period, label], active_seconds[period, label], recorded_seconds[period] / 3600)
        for period in periods
        for label in labels
    ]
    return Summary(by, rows, str(time_zone or ""))


def _get_common_zone(recordings: Sequence[TimedRecording]) -> tzinfo | None:
    examples = {item.start_time.time.utcoffset(): item for item in recordings if item.start_time}
    times = {item.filename: item.start_time.time for item in examples.values() if item.start_time}
    if len(times) > 1:
        listing = " and ".join(f"{name} starts at {time.isoformat()}" for name, time in list(times.items())[:2])
        raise SedError(f"the recordings differ in their time zone: {listing}; choose one with `--time-zone`")
    return next((timezone(offset) for offset in examples if offset is not None), None)


def _split_recording(recording: TimedRecording, by: Grouping, time_zone: tzinfo | None) -> Iterator[_Segment]:
    """Split at each full hour of local time. Elapsed time is counted in UTC, which has no daylight saving time."""
    if by == "file":
        yield _Segment(recording.filename, 0.0, recording.seconds)
        return
    assert recording.start_time is not None
    first_time, expansion = recording.start_time
    if time_zone:
        first_time = first_time.replace(tzinfo=first_time.tzinfo or time_zone).astimezone(UTC)
    time, start = first_time, 0.0
    while start < recording.seconds:
        local_time = time.astimezone(time_zone) if time_zone else time
        hour = local_time.replace(minute=0, second=0, microsecond=0)
        time += _HOUR - (local_time - hour)
        end = min(recording.seconds, (time - first_time).total_seconds() * expansion)
        yield _Segment(_format_period(hour, by), start, end)
        start = end


def _format_period(hour: datetime, by: Grouping) -> str:
    if by == "hour":
        return hour.isoformat(timespec="minutes")
    return hour.date().isoformat() if by == "day" else f"{hour:%H}"
