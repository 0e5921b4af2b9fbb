"""Clock times, clips, the combined Raven table and summaries of what `detect` finds."""

import csv
import io
import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sed import SedError
from sed.annotations.reading import read_table
from sed.api.detecting import detect
from sed.api.scoring import score
from sed.api.summarizing import summarize

NAMES = ["in/a/20240503_235958Z.wav", "in/b/20240503_235958Z.wav", "in/c/20240504_060000Z.wav"]
SECONDS = 6


@pytest.fixture(autouse=True)
def directory(street, tmp_path, monkeypatch):
    """The working directory, with the stereo recordings NAMES, of which the last is silent."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEDLAB_CACHE", str(tmp_path / ".cache"))
    for name, samples in zip(
        NAMES, [*np.split(street[: 2 * SECONDS * 16000], 2), np.zeros(SECONDS * 16000)], strict=True
    ):
        Path(name).parent.mkdir(parents=True)
        soundfile.write(name, np.column_stack([samples, samples]), 16000)
    return tmp_path


def read_rows(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text()), delimiter="\t"))


def test_time_is_the_start_time_plus_the_onset():
    shutil.copy(NAMES[0], "in/undated.wav")
    (error,) = detect("in", output="out.tsv", clock_time=True).errors
    assert error.startswith("in/undated.wav: no start time")
    rows, start = read_rows("out.tsv"), datetime.fromisoformat("2024-05-03T23:59:58Z")
    assert {row["filename"] for row in rows if not row["time"]} == {"in/undated.wav"}
    for row in filter(lambda row: row["time"], rows):
        assert datetime.fromisoformat(row["time"]) == start + timedelta(seconds=float(row["onset"]))
    detect("in", output="out.json", clock_time=True)
    recordings = json.loads(Path("out.json").read_text())
    assert [event["time"] or "" for item in recordings for event in item["events"]] == [row["time"] for row in rows]
    assert recordings[2]["time"] == "2024-05-04T06:00:00.000+00:00"


def test_unusable_clock_time_fails_before_the_analysis():
    shutil.copy(NAMES[0], "undated.wav")
    with pytest.raises(SedError, match="no start time"):
        detect("undated.wav", output="out.tsv", clock_time=True)
    with pytest.raises(SedError, match="audacity files have no column"):
        detect("in", output="labels/", format="audacity", clock_time=True)
    assert not Path("out.tsv").exists()


def test_combined_raven_table_has_files_offsets_and_the_channel():
    recordings = detect("in", output="all.txt", format="raven", channel=2).recordings
    expected = [(index, event) for index, recording in enumerate(recordings) for event in recording.events]
    assert {index for index, _ in expected} == {0, 1}
    for number, (row, (index, event)) in enumerate(zip(read_rows("all.txt"), expected, strict=True), 1):
        path = Path(NAMES[index]).absolute()
        cells = [row[column] for column in ("Selection", "Channel", "Begin File", "Begin Path")]
        assert cells == [str(number), "2", path.name, str(path)]
        times = [float(row[column]) for column in ("File Offset (s)", "Begin Time (s)", "End Time (s)")]
        assert times == pytest.approx([event.onset, SECONDS * index + event.onset, SECONDS * index + event.offset])


@pytest.mark.parametrize(("output", "output_format"), [("out.csv", None), ("all.txt", "raven"), ("raven/", "raven")])
def test_tables_with_new_columns_are_scored_as_model_output(output, output_format):
    detect(NAMES[:2], output="plain.tsv")
    detect(NAMES[:2], output=output, format=output_format, clock_time=True)
    assert score(Path("plain.tsv"), Path(output)).metrics["event_f1"] == 1
    assert all(read_table(path).is_model_output for path in list(Path(output).rglob("*.txt")) or [Path(output)])


def test_clips_among_the_recordings_are_not_analyzed_again():
    first, second = (detect("in", clips="in/clips", clip_margin=0.25) for _ in range(2))
    assert first == second and not first.errors
    expected = [(event.label, Path(item.filename).parent.name) for item in first.recordings for event in item.events]
    assert sorted(path.parts[2:4] for path in Path("in/clips").rglob("*.wav")) == sorted(expected)


@pytest.mark.parametrize(
    ("output", "output_format"), [("out.tsv", None), ("out.json", None), ("all.txt", "raven"), ("labels/", "audacity")]
)
def test_summary_counts_the_recording_without_events(output, output_format):
    events = [event for item in detect("in", output=output, format=output_format).recordings for event in item.events]
    result = summarize(output, by="hour")
    assert result == summarize(output, by="hour", audio="in")
    assert (result.recording_count, result.empty_recording_count, result.time_zone) == (3, 1, "UTC")
    expected = {"2024-05-03T23:00+00:00": 4, "2024-05-04T00:00+00:00": 8, "2024-05-04T06:00+00:00": 6}
    assert {row.period: 3600 * row.recorded_hours for row in result.rows} == pytest.approx(expected)
    assert sum(row.events for row in result.rows) == len(events)


def test_redirected_table_is_summarized_without_the_audio():
    detect([NAMES[0], NAMES[2]], output=(stream := io.StringIO()), clock_time=True)
    Path("out.tsv").write_text(stream.getvalue())
    shutil.rmtree("in")
    assert summarize("out.tsv", by="day").recording_count == 2


def test_equal_tables_of_different_recordings_are_not_confused():
    detect(NAMES[:2], output="two.tsv")
    detect(NAMES, output="three.tsv")
    assert [summarize(name).recording_count for name in ("two.tsv", "three.tsv")] == [2, 3]
    with pytest.raises(SedError, match=r"whether 20240504_060000Z.wav had no events or were not analyzed.*--audio"):
        summarize(shutil.copy("two.tsv", "copy.tsv"))


def test_summary_of_a_manual_table_is_written_and_plotted():
    Path("truth.csv").write_text("filename,onset,offset,label\nc/20240504_060000Z.wav,1,2.5,=owl\n")
    Path("in/empty.wav").touch()
    options = {"by": "day", "audio": "in", "time_zone": "+02:00", "output": "days.tsv"}
    assert summarize("truth.csv", **options, plot="days.png").errors == ["in/empty.wav: the file is empty"]
    assert Path("days.tsv").read_text().splitlines() == [
        "day\tevent_label\tevents\tevent_seconds\trecorded_hours\tevents_per_hour\tseconds_per_hour",
        "2024-05-04\t'=owl\t1\t1.500\t0.005000\t200.000\t300.000",
    ]
    assert Path("days.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a.tsv", "lost.wav\t1\t2\towl", {}, "cannot find lost.wav"),
        ("a.tsv", "lost.wav\t1\t2\towl", {"audio": "in"}, "lost.wav is not among the recordings"),
        ("a.tsv", "20240503_235958Z.wav\t1\t2\towl", {"audio": "in"}, "is ambiguous"),
        ("a.tsv", f"{NAMES[2]}\t1\t2\towl", {"time_zone": "Mars/Gale"}, "not a time zone"),
        ("a.tsv", f"{NAMES[2]}\t1\t2\towl", {"time_source": "header"}, "only `--by file`"),
        ("a.tsv", f"{NAMES[2]}\t1\t2\towl", {"output": "a.tsv", "overwrite": True}, "would overwrite the event table"),
        ("a.json", '[{"filename": "a.wav"}]', {}, "not a JSON table of `detect`: 0: seconds"),
    ],
)
def test_invalid_summary_input_is_explained(name, content, options, cause):
    Path(name).write_text(content)
    with pytest.raises(SedError, match=cause):
        summarize(name, **options)
