"""`score`, from tables on disk to its result."""

import json
import math
import tracemalloc

import pytest
import soundfile
from support import sedlab

from sed.api.scoring import score
from sed.errors import SedError

HEADER = "filename\tonset\toffset\tevent_label\n"
RAVEN = "Selection\tBegin Time (s)\tEnd Time (s)\t"


def run_score(*arguments, **options):
    return json.loads(sedlab("score", *arguments, "--json", **options).stdout)


@pytest.fixture
def write(tmp_path):
    def write_table(name, *rows, header=HEADER):
        """Cells are separated by spaces in `rows`, and by tabs in the file."""
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + "".join(row.replace(" ", "\t") + "\n" for row in rows), encoding="utf-8")
        return path

    return write_table


def test_desed_reports_are_reproduced(data):
    directory = data / "metrics/desed"
    result = run_score(
        directory / "validation.tsv",
        directory / "predictions0.5.csv",
        "--durations",
        directory / "validation_durations.tsv",
    )
    # The event report has 40.92, 46.56 and 39.83: one hit fewer. One onset is off by exactly the collar, and falls
    # outside it as pandas' legacy parser rounds the times. Given these files today, sed_eval counts it too.
    percents = {
        "event_f1": 40.95,
        "event_precision": 46.59,
        "event_macro_f1": 39.87,
        "segment_f1": 75.47,
        "segment_macro_f1": 69.35,
    }
    assert {name: round(100 * result[name], 2) for name in percents} == percents
    assert [round(result[f"{unit}_error_rate"], 2) for unit in ("event", "segment")] == [1.03, 0.38]
    assert round(100 * result["classes"]["Dog"]["event_f1"], 1) == 24.4
    low, high = result["intervals"]["event_f1"]
    assert 0.37 < low < result["event_f1"] < high < 0.45


def test_detect_output_can_be_scored(street, tmp_path):
    (tmp_path / "in").mkdir()
    for name, audio in (("a", street), ("b", street[::2]), ("quiet", 0 * street)):
        soundfile.write(tmp_path / "in" / f"{name}.wav", audio, 16000)
    sedlab("detect", "in", "--output", "found.csv", "--scores", "scores", cwd=tmp_path)
    sedlab("detect", "in", "--output", "truth", "--format", "raven", cwd=tmp_path)
    metrics = score(tmp_path / "truth", tmp_path / "found.csv", scores=tmp_path / "scores").metrics
    assert (metrics["event_f1"], metrics["segment_error_rate"], metrics["false_alarms_per_hour"]) == (1, 0, 0)
    assert metrics["psds2"] > 0.5
    (tmp_path / "truth/b.wav.selections.txt").unlink()
    with pytest.raises(SedError, match=r"b\.wav is not in the reference"):
        score(tmp_path / "truth", tmp_path / "found.csv")


def test_command_names_the_label_column_and_undefined_intervals(write):
    reference = write("a.selections.txt", "1 1 2 trill", header=RAVEN + "Call type\n")
    process = sedlab("score", reference, write("found.tsv", "a.wav 1 2 trill"), "--label-column", "Call type")
    assert "labels from the column 'Call type'" in process.stderr
    assert "intervals are undefined" in process.stdout and f"{'Event F1':28} 1.0000\n" in process.stdout


def test_overlapping_events_count_separately(write):
    result = score(write("truth.tsv", "a.wav 1 3 car", "a.wav 2.5 6 car"), write("found.tsv", "a.wav 1 3 car"))
    assert result.metrics["event_f1"] == pytest.approx(2 / 3) and result.event_counts == {"car": 2}


def test_overlapping_events_are_merged_for_psds(write):
    reference, durations = write("truth.tsv", "a.wav 1 3 car", "a.wav 2.5 6 car"), write_durations(write, "a.wav 10")
    estimate = write("found.tsv", "a.wav 2 6 car 0.9", header=HEADER.replace("\n", "\tconfidence\n"))
    assert score(reference, estimate, durations=durations).metrics["psds1"] == 1


def write_durations(write, *rows):
    return write("durations.tsv", *rows, header="filename\tduration\n")


def test_recordings_without_events_are_negative(write, tmp_path):
    write("truth/a.tsv", "a.wav 1 2 dog", "b.wav")
    write("truth/c.txt", header="onset\toffset\tlabel\n")
    estimate = write("found.tsv", "a.wav 1 2 dog", "b.wav 1 2 dog", "c.wav 1 2 cat")
    result = score(tmp_path / "truth", estimate, durations=write_durations(write, "a 1200", "b 1200", "c 1200"))
    assert (result.metrics["event_f1"], result.metrics["false_alarms_per_hour"]) == (0.5, 2)
    assert math.isnan(result.class_metrics["cat"]["event_f1"]) and "The reference has no cat" in result.notes[-1]


@pytest.mark.parametrize(("column", "options"), [("segment_id", {}), ("take", {"file_column": "take"})])
def test_detections_in_the_wrong_file_are_misses(write, column, options):
    header = f"{column}\tstart_time_seconds\tend_time_seconds\tlabel\n"
    reference = write("truth.tsv", "A 1 2 dog", "B 5 6 dog", header=header)
    estimate = write("found.tsv", "B 1 2 dog", "A 5 6 dog", header=header)
    assert score(reference, estimate, **options).metrics["event_f1"] == 0


def test_ambiguous_names_are_errors_that_name_both(write):
    short, full = write("a.tsv", "rec.wav 1 2 owl"), write("b.tsv", "site1/rec.wav 1 2 owl", "site2/rec.wav 7 8 owl")
    for tables in ((short, full), (full, short)):
        with pytest.raises(SedError, match=r"site1/rec\.wav.*site2/rec\.wav"):
            score(*tables)


def test_equal_names_in_different_directories_are_not_pooled(write, tmp_path):
    write("truth/site1/events.tsv", "rec.wav 1 2 owl")
    write("truth/site2/events.tsv", "rec.wav 7 8 owl")
    result = score(tmp_path / "truth", write("found.tsv", "site2/rec.wav 1 2 owl", "site1/rec.wav 7 8 owl"))
    assert (result.recording_count, result.metrics["event_f1"]) == (2, 0)


def test_birdnet_settings_and_nocall_are_not_events(write, tmp_path):
    header = RAVEN + "Common Name\tSpecies Code\tConfidence\n"
    write("found/a.BirdNET.selection.table.txt", "1 3 6 Owl owl1 0.9", header=header)
    write("found/b.BirdNET.selection.table.txt", "1 0 3 nocall nocall 1.0", header=header)
    write("found/BirdNET_analysis_params.csv", "600,3.0,48000", header="Splitting,Segment length,Sample rate\n")
    result = score(write("truth.tsv", "a.wav 3 6 Owl", "b.wav"), tmp_path / "found")
    assert result.metrics["event_f1"] == 1 and list(result.class_metrics) == ["Owl"]


def test_unknown_spans_and_unlabelled_classes_are_masked(write):
    reference = write("a.csv", "a.wav,1,2,POS", "a.wav,5,7,UNK", header="Audiofilename,Starttime,Endtime,Q\n")
    rows = ["a.wav 1 2 Q 0.5", "a.wav 5.5 6 Q 0.9", "a.wav 8 9 dog 0.9"]
    estimate = write("found.tsv", *rows, header=HEADER.replace("\n", "\tconfidence\n"))
    metrics = score(reference, estimate, durations=write_durations(write, "a.wav 10")).metrics
    assert [metrics[name] for name in ("event_f1", "segment_f1", "psds1", "false_alarms_per_hour")] == [1, 1, 1, 0]


def test_model_output_beside_the_reference_is_skipped(write, tmp_path):
    write("data/truth.tsv", "a.wav 1 2 dog")
    estimate = write("data/found.tsv", "a.wav 5 6 dog 0.9", header=HEADER.replace("\n", "\tconfidence\n"))
    result = score(tmp_path / "data", estimate)
    assert result.metrics["event_f1"] == 0 and any("found.tsv" in note for note in result.notes)


def test_tag_table_is_refused(write):
    with pytest.raises(SedError, match="a tag table, with no event onsets"):
        score(write("weak.tsv", "a.wav dog", header="filename\tevent_labels\n"), write("found.tsv", "a.wav 1 2 dog"))


def test_every_invalid_row_is_listed(write):
    with pytest.raises(SedError) as error:
        score(write("truth.tsv", *["a.wav 2 1 dog"] * 14, "a.wav 1 1e12 dog"), write("found.tsv"))
    assert [line.split(": ")[0].split()[-1] for line in str(error.value).splitlines()] == [*map(str, range(2, 17))]


def test_unnamed_recording_takes_its_row_of_the_durations(write):
    reference, estimate = write("a.txt", "1 2 dog", header=""), write("found.txt", "5 6 dog", header="")
    durations = write_durations(write, "a.wav 1800", "b.wav 10")
    assert score(reference, estimate, durations=durations).metrics["false_alarms_per_hour"] == 2


@pytest.mark.parametrize("label", ["time", "onset", "tawny\u00a0owl", "'=owl"])
def test_class_names_in_score_tables(write, label):
    scores = write("scores/a.wav.scores.tsv", "1 0.1", "2 0.9", "3 0.1", header=f"time\t{label}\n")
    reference = write("truth.tsv", header=f"{HEADER}a.wav\t1\t2\t{' '.join(label.split())}\n")
    result = score(reference, write("found.tsv", f"a.wav 1 2 {label}"), scores=scores.parent)
    assert (result.metrics["event_f1"], result.metrics["psds1"]) == (1, 1)


def test_memory_grows_with_the_events_only(write):
    """A dense array of these segments and classes would have 1.4e9 cells."""
    names = [f"site{index}/rec.wav" for index in range(1000)]
    rows = [f"{name} 7190 7195 class{index % 200}" for index, name in enumerate(names)]
    reference, estimate = write("truth.tsv", *rows), write("found.tsv", *(f"audio/{row}" for row in rows))
    tracemalloc.start()
    try:
        result = score(reference, estimate)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.metrics["segment_f1"] == 1 and peak_bytes < 20e6
