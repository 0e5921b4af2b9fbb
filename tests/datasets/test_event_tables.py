import numpy as np
import pytest
import soundfile

from sed import SedError
from sed.annotations.events import Event
from sed.annotations.writers import WRITERS
from sed.annotations.writing import FileEvents
from sed.datasets.manifest import LabelledSpan
from tests.datasets.builders import (
    EVENT_HEADER,
    RAVEN_HEADER,
    get_recording,
    has_note,
    list_events,
    list_names,
    load,
    survey,
    write_audio,
    write_directories,
    write_event_table,
    write_lines,
)


def write_sidecars(root, suffix, *lines):
    for stem in "abc":
        write_audio(root, f"{stem}.wav")
        write_lines(root, stem + suffix, *(line.format(stem) for line in lines))
    return root


def test_an_empty_table_or_row_makes_a_recording_negative(tmp_path):
    write_audio(write_event_table(tmp_path), "audio/row.wav", "audio/table.wav", "audio/unmentioned.wav")
    write_lines(tmp_path, "more.tsv", EVENT_HEADER, "row.wav\t\t\t")
    write_lines(tmp_path, "audio/table.txt", "onset\toffset\tlabel")
    write_lines(tmp_path, "README.txt", "Recorded at night.")
    dataset = load(tmp_path)
    assert [len(recording.events) for recording in dataset.recordings] == [1, 1, 1, 0, 0]
    assert all(recording.labelled_spans == (LabelledSpan(0, 2),) for recording in dataset.recordings)
    assert has_note(dataset, "Left out", "unmentioned.wav")


RAVEN_ROWS = [f"1\t{view} 1\t1\t0.5\t1\t0\t900\towl" for view in ("Waveform", "Spectrogram")]


@pytest.mark.parametrize(
    ("suffix", "lines"),
    [
        (".txt", ["0.500000\t1.000000\towl", "\\\t100.0\t900.0"]),
        (".labels.txt", ["0.500000\t1.000000\towl"]),
        (".txt", ["0.5\t0.8\towl", "0.7\t1\towl"]),
        (".ann", ["0.5\t1\towl"]),
        (".csv", ["\ufeffLabel;End (s);START;File Name\r", "\r", "owl;1,0;0,5;{}.wav\r", ";;;\r"]),
        (".txt", ["{}.wav 0.5 1 owl"]),
        (".Table.1.selections.txt", [f"{RAVEN_HEADER}\tAnnotation", *RAVEN_ROWS]),
        (".Table.1.selections.txt", [f"{RAVEN_HEADER}\tSpecies", *RAVEN_ROWS]),
        (".selections.txt", [f"{RAVEN_HEADER}\tLabel", *RAVEN_ROWS]),
    ],
)
def test_each_table_format_gives_each_event_once(tmp_path, suffix, lines):
    dataset = load(write_sidecars(tmp_path, suffix, *lines))
    assert [list_events(recording) for recording in dataset.recordings] == [[(0.5, 1, "owl")]] * 3


def test_tables_in_a_separate_directory(tmp_path):
    for name in list_names("night"):
        write_audio(tmp_path, name)
        write_lines(tmp_path, name.replace("night/", "labels/").replace(".wav", ".txt"), "0.5\t1\towl")
    assert load(tmp_path).classes == ["owl"]


def test_a_note_column_is_not_the_label(tmp_path):
    lines = f"{RAVEN_HEADER}\tSpecies\tAnnotation", f"{RAVEN_ROWS[0]}\tfaint"
    dataset = load(write_sidecars(tmp_path, ".Table.1.selections.txt", *lines))
    assert dataset.classes == ["owl"] and has_note(dataset, "c.Table.1.selections.txt", "'Species'")


@pytest.mark.parametrize("directory", [".", "site"])
@pytest.mark.parametrize("suffix", [".Table.1.selections.txt", ".txt"])
def test_an_unknown_label_column_needs_the_option(tmp_path, directory, suffix):
    write_sidecars(tmp_path / directory, suffix, f"{RAVEN_HEADER}\tCall type", *RAVEN_ROWS)
    with pytest.raises(SedError, match=r"'Call type'.*--label-column"):
        load(tmp_path)
    assert load(tmp_path, label_column="Call type").classes == ["owl"]


def test_an_unknown_file_column_needs_the_option(tmp_path):
    write_audio(tmp_path, "a.wav", "b.wav", "c.wav")
    write_lines(tmp_path, "events.csv", "tape,onset,offset,label", *(f"{stem},0.5,1,owl" for stem in "abc"))
    with pytest.raises(SedError, match=r"'tape'.*--file-column"):
        load(tmp_path)
    assert len(load(tmp_path, file_column="tape").recordings) == 3
    with pytest.raises(SedError, match="--label-column call: no table has this column"):
        load(tmp_path, file_column="tape", label_column="call")


def test_a_name_that_matches_two_recordings_is_an_error(tmp_path):
    write_audio(write_event_table(tmp_path), "site1/rec.wav", "site2/rec.wav")
    write_lines(tmp_path, "more.tsv", EVENT_HEADER, "rec.wav\t0.5\t1\towl")
    with pytest.raises(SedError, match=r"line 2.*site1/rec\.wav, site2/rec\.wav"):
        load(tmp_path)


def test_every_bad_row_is_listed_with_file_and_line(tmp_path):
    causes = {
        "audio_1.wav\t1\t0.5\tbell": "offset",
        "audio_1.wav\t1\t2.5\tbell": "the event ends at 2.5 s",
        "day.wav\t1\t2\tbell": "there is no audio file day.wav",
        "audio_1.wav\t1\t2\t": "no label",
        "audio_1.wav\tone\t2\tbell": "'one'",
    }
    write_lines(write_event_table(tmp_path), "more.tsv", EVENT_HEADER, *causes)
    problems = sorted(survey(tmp_path).problems)
    for line, (problem, cause) in enumerate(zip(problems, causes.values(), strict=True), 2):
        assert f"more.tsv, line {line}:" in problem and cause in problem


def test_unknown_spans_are_masked_and_other_classes_stay_unknown(tmp_path):
    lines = "Audiofilename,Starttime,Endtime,Q", "{}.wav,0.2,0.6,POS", "{}.wav,1.2,1.6,UNK", "{}.wav,1.3,1.7,UNK"
    dataset = load(write_sidecars(tmp_path, ".csv", *lines))
    assert [list_events(recording) for recording in dataset.recordings] == [[(0.2, 0.6, "Q")]] * 3
    classes = frozenset({"Q"})
    assert dataset.recordings[0].labelled_spans == (LabelledSpan(0, 1.2, classes), LabelledSpan(1.7, 2, classes))


@pytest.mark.parametrize("tag_rows", [["{}\tdog,rooster"], ["{}\tdog", "{}\trooster"]])
def test_weak_and_unlabelled_tables_are_never_negatives(tmp_path, tag_rows):
    write_directories(write_event_table(tmp_path), "weak", "in_domain")
    rows = (row.format(name) for name in list_names("weak") for row in tag_rows)
    write_lines(tmp_path, "metadata/weak.tsv", "filename\tevent_labels", *rows)
    write_lines(tmp_path, "metadata/unlabel_in_domain.tsv", "filename", *list_names("in_domain"))
    dataset = load(tmp_path)
    assert dataset.classes == ["beep", "dog", "rooster"] and has_note(dataset, "3 recordings have tags")
    assert [item.tags for item in dataset.recordings] == [None] * 6 + [{"dog", "rooster"}] * 3
    assert not any(item.labelled_spans for item in dataset.recordings[3:])
    tags_only = survey(tmp_path / "metadata" / "weak.tsv")
    assert not tags_only.problems and len({item.fold for item in tags_only.recordings}) == 3


def test_tut_sound_events_and_events_just_past_the_end(tmp_path):
    names = list_names("audio/street")
    write_audio(tmp_path, *names)
    write_lines(tmp_path, "meta.txt", *(f"{name}\tstreet\t0.5\t2.115\tcar\tmixture\ta001" for name in names))
    write_lines(tmp_path, "meta/street/street_0.ann", "0.5\t2.115\tcar")
    write_lines(tmp_path, "evaluation_setup/street_fold1_test.txt", f"{names[0]}\tstreet")
    assert [list_events(recording) for recording in load(tmp_path).recordings] == [[(0.5, 2, "car")]] * 3


@pytest.mark.parametrize("directory", [".", "site"])
@pytest.mark.parametrize(
    ("suffix", "line", "format_name"),
    [
        (".TextGrid", 'File type = "ooTextFile"', "Praat"),
        (".csv", "0.5,440.0,0.25,owl", "Sonic Visualiser"),
        (".txt", "0.5\towl", "point label"),
    ],
)
def test_unsupported_formats_are_refused_by_name(tmp_path, directory, suffix, line, format_name):
    write_sidecars(tmp_path / directory, suffix, line)
    with pytest.raises(SedError, match=format_name):
        load(tmp_path)


def write_detections(path, output_format, names):
    with path.open("w") as file:
        WRITERS[output_format].write(
            file, [FileEvents(name, 2, 16000, [Event(0.1, 0.3, "cough", 0.9)]) for name in names]
        )


@pytest.mark.parametrize(
    ("output_format", "suffix"),
    [("tsv", ".tsv"), ("csv", ".csv"), ("audacity", ".labels.txt"), ("raven", ".selections.txt")],
)
@pytest.mark.parametrize("directory", ["audio", "dog"])
def test_detect_output_is_not_read_as_labels(tmp_path, output_format, suffix, directory):
    expected = load(write_directories(write_event_table(tmp_path), "dog")).recordings
    name = list_names(directory)[0]
    write_detections(tmp_path / (name + suffix), output_format, [name])
    dataset = load(tmp_path)
    assert dataset.recordings == expected and has_note(dataset, "model's output", name)


def test_model_output_is_read_if_it_is_given_as_data(tmp_path):
    write_detections(write_directories(tmp_path, "audio") / "found.tsv", "tsv", list_names("audio"))
    with pytest.raises(SedError, match=r"model's output: found\.tsv"):
        load(tmp_path)
    assert load(tmp_path / "found.tsv").classes == ["cough"]


def test_markup_and_formulas_stay_text(tmp_path):
    write_event_table(tmp_path, "=site", "=<script>")
    assert list_events(get_recording(load(tmp_path), "=site/=site_0.wav")) == [(0.5, 1, "=<script>")]


def test_a_long_recording_has_segments_and_keeps_its_times(tmp_path):
    write_event_table(tmp_path)
    soundfile.write(tmp_path / "long.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 4000 * 610), 4000)
    write_lines(tmp_path, "long.txt", "299\t605\tbeep")
    recording = get_recording(load(tmp_path), "long.wav")
    assert [(item.start / 16000, item.sample_count / 16000) for item in recording.segments] == [(0, 300), (300, 310)]
    assert list_events(recording) == [(299, 605, "beep")]
