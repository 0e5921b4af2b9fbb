from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sed import Event, SedError
from sed.archive.summaries import TimedRecording, compute_summary
from sed.audio.start_times import StartTime


def create_recording(time, seconds, *events, time_expansion=1):
    return TimedRecording(time, seconds, events, StartTime(datetime.fromisoformat(time), time_expansion))


NIGHT = [
    create_recording(
        "2024-05-03T23:30", 3600, Event(10, 12, "owl"), Event(1790, 1820, "owl"), Event(1800, 1801, "fox")
    ),
    create_recording("2024-05-04T00:30", 900),
    create_recording("2024-05-04T23:00", 1800),
]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        (
            "hour",
            [("2024-05-03T23:00", 2, 12, 0.5), ("2024-05-04T00:00", 0, 20, 0.75), ("2024-05-04T23:00", 0, 0, 0.5)],
        ),
        ("day", [("2024-05-03", 2, 12, 0.5), ("2024-05-04", 0, 20, 1.25)]),
        ("hour-of-day", [("00", 0, 20, 0.75), ("23", 2, 12, 1)]),
        ("file", [("2024-05-03T23:30", 2, 32, 1), ("2024-05-04T00:30", 0, 0, 0.25), ("2024-05-04T23:00", 0, 0, 0.5)]),
    ],
)
def test_event_counts_at_its_onset_and_its_duration_is_split(by, expected):
    rows = compute_summary(NIGHT, by).rows
    assert [(row.period, *row[2:]) for row in rows if row.label == "owl"] == expected
    assert len(rows) == 2 * len(expected)


def test_rates_include_recordings_without_events():
    (row,) = [row for row in compute_summary(NIGHT, "hour").rows if row.label == "fox" and row.events]
    assert row.period == "2024-05-04T00:00" and row.events_per_hour == row.seconds_per_hour == 1 / 0.75


def test_overlapping_events_are_active_once_and_time_expansion_is_undone():
    recording = create_recording("2024-05-03T23:00", 100, Event(0, 20, "bat"), Event(10, 30, "bat"), time_expansion=10)
    assert compute_summary([recording], "day").rows == [("2024-05-03", "bat", 2, 3, 10 / 3600)]


def test_end_of_daylight_saving_time_repeats_an_hour():
    summary = compute_summary([create_recording("2024-10-26T23:30Z", 3 * 3600)], "hour", ZoneInfo("Europe/Berlin"))
    expected = [("01:00+02:00", 0.5), ("02:00+02:00", 1), ("02:00+01:00", 1), ("03:00+01:00", 0.5)]
    assert [(row.period[11:], row.recorded_hours) for row in summary.rows] == expected


@pytest.mark.parametrize("other_time", ["2024-05-03T23:00+02:00", "2024-05-03T23:00"])
def test_mixed_time_zones_need_a_choice(other_time):
    recordings = [create_recording("2024-05-03T21:00Z", 1800), create_recording(other_time, 1800)]
    with pytest.raises(SedError, match="--time-zone"):
        compute_summary(recordings, "hour")
    rows = compute_summary(recordings, "hour", ZoneInfo("Europe/Berlin")).rows
    assert rows == [("2024-05-03T23:00+02:00", "", 0, 0, 1)]


def test_event_after_the_end_is_refused():
    with pytest.raises(SedError, match=r"has an event at 70\.000 s"):
        compute_summary([create_recording("2024-05-03T23:00", 60, Event(70, 71, "owl"))], "file")


@given(
    st.datetimes(datetime(2024, 3, 30), datetime(2024, 4, 8)),
    st.lists(st.integers(0, 99_999), unique=True, min_size=1),
    st.sampled_from(["hour", "day", "hour-of-day"]),
    st.sampled_from(["Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe"]),
)
def test_periods_add_up_to_the_totals(time, onsets, by, zone):
    recording = create_recording(f"{time.isoformat()}Z", 100_000, *(Event(onset, onset + 1, "owl") for onset in onsets))
    rows = compute_summary([recording], by, ZoneInfo(zone)).rows
    totals = [sum(column) for column in zip(*(row[2:] for row in rows), strict=True)]
    assert totals == pytest.approx([len(onsets), len(onsets), 100_000 / 3600])
