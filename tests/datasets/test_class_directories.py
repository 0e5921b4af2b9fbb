import numpy as np
import pytest
import soundfile

from sed import SedError
from sed.datasets.manifest import LabelledSpan
from tests.datasets.builders import (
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


def test_folds_and_onsets_are_derived_and_reported(tmp_path):
    write_directories(tmp_path, "door", "tür", "General")
    (tmp_path / "door" / "._door_1.wav").write_bytes(b"resource fork")
    dataset = load(tmp_path)
    assert dataset.classes == ["door", "tür"] and has_note(dataset, "derived", "folds") and has_note(dataset, "onsets")
    for recording in dataset.recordings:
        expected = [] if recording.label == "general" else [pytest.approx((0.5, 1.5), abs=0.02)]
        assert [(event.onset, event.offset) for event in recording.events] == expected
        assert recording.is_isolated and recording.labelled_spans == (LabelledSpan(0, 2),)


@pytest.mark.parametrize("third_column", ["", "\tsomething"])
def test_nigens_as_downloaded(tmp_path, third_column):
    formats = {"alarm": (25000, "PCM_24"), "femaleScream": (44100, "FLOAT"), "maleScream": (48000, "MS_ADPCM")}
    for fold in range(1, 9):
        names = []
        for directory, (rate, subtype) in (formats | {"general": (16000, "PCM_16")}).items():
            names.append(f"{directory}/{directory}+{fold}.wav")
            write_audio(tmp_path, names[-1], rate=rate, subtype=subtype)
        timit = f"maleSpeech/sa{fold}.wav"
        for name in [*names, timit]:
            write_lines(tmp_path, f"{name}.txt", f"0.5\t1.5{third_column}")
        prefix = "sound_databases/generalSoundsNI/" * (fold % 2)
        write_lines(tmp_path, f"NIGENS_8-foldSplit_fold{fold}_wo_timit.flist", *(f"{prefix}{name}\r" for name in names))
        write_lines(tmp_path, f"NIGENS_8-foldSplit_fold{fold}.flist", *names, timit)
    write_lines(tmp_path, "NIGENS_all.flist", "alarm/alarm+1.wav")
    dataset = load(tmp_path)
    assert dataset.classes == ["alarm", "scream"] and has_note(dataset, "Skipped", "fold1.flist")
    assert (len(dataset.recordings), dataset.test_folds) == (32, [7, 8])
    for recording in dataset.recordings:
        assert recording.name.endswith(f"+{recording.fold}.wav")
        assert list_events(recording) == ([] if recording.label == "general" else [(0.5, 1.5, recording.label)])


@pytest.mark.parametrize(
    "text",
    [
        "0.5 0.75\n1 1.5",
        "onset offset\n0,5 0,75\n1 1,5",
        "0.5, 0.75\n1, 1.5",
        "\ufeffonset\toffset\r\n0,5\t0,75\r\n\r\n1\t1,5\r\n",
        "0,5;0,75;door\n1;1,5;door\n;;\n",
        '"0.5","0.75"\n"1","1.5"\n',
        "0.5\t0.75\tdoor\n\\\t100.0\t2000.0\n1.0\t1.5\tdoor\n\\\t100.0\t2000.0\n",
        "label,End (s),Start (s)\ndoor,0.75,0.5\ndoor,1.5,1\n",
        "1 1.3\n0.5 0.75\n1.2 1.5\n",
    ],
)
def test_onset_file_variants(tmp_path, text):
    write_lines(write_directories(tmp_path, "door"), "door/door_0.wav.txt", text)
    assert list_events(load(tmp_path).recordings[0]) == [(0.5, 0.75, "door"), (1, 1.5, "door")]


def test_an_empty_onset_file_makes_a_negative(tmp_path):
    write_lines(write_directories(tmp_path, "door", count=4), "door/door_0.wav.txt")
    dataset = load(tmp_path)
    assert [len(item.events) for item in dataset.recordings] == [0, 1, 1, 1]
    assert has_note(dataset, "negatives", "door_0")


def test_an_onset_file_without_audio_does_not_label_another_class(tmp_path):
    write_lines(write_directories(tmp_path, "cat", "dog"), "dog/cat_0.wav.txt", "0.1\t0.2")
    assert [recording.has_derived_events for recording in load(tmp_path).recordings] == [True] * 6


def write_audacity_labels(root, labels_by_directory):
    for directory, labels in labels_by_directory.items():
        for name in list_names(directory):
            write_audio(root, name)
            if labels:
                write_lines(root, name.replace(".wav", ".txt"), *(f"0.5\t1\t{label}" for label in labels))


@pytest.mark.parametrize(
    ("labels_by_directory", "expected"),
    [
        ({"dog": ["bark", "growl"], "door": ["slam"]}, ["dog", "door"]),
        ({"dog": ["Dog"], "door": []}, ["dog", "door"]),
        ({"forest": ["owl", "fox"], "lake": ["owl"]}, ["fox", "owl"]),
        ({"site1": ["owl"], "site2": ["owl"], "site3": []}, ["owl"]),
        ({"field": ["owl"], "general": []}, ["owl"]),
        ({"field": ["dog"], "dog": []}, ["dog"]),
        ({"field": ["owl", "fox"], "dog": []}, ["dog", "fox", "owl"]),
        ({"recordings": ["owl"], "dog": []}, ["dog", "owl"]),
    ],
)
def test_each_directory_is_a_class_or_holds_labelled_recordings(tmp_path, labels_by_directory, expected):
    write_audacity_labels(tmp_path, labels_by_directory)
    assert load(tmp_path).classes == expected


def test_an_ambiguous_directory_needs_the_layout_option(tmp_path):
    write_audacity_labels(tmp_path, {"dog": ["bark"], "door": []})
    with pytest.raises(SedError, match=r"--layout class-directories.*--layout event-tables"):
        load(tmp_path)
    assert load(tmp_path, layout="class-directories").classes == ["dog", "door"]
    assert load(tmp_path, layout="event-tables").classes == ["bark"]
    assert load(tmp_path, layout="class-directories,event-tables").classes == ["bark", "door"]


def test_class_directories_recordings_tags_and_backgrounds_combine(tmp_path):
    write_directories(write_event_table(tmp_path), "dog", "general", "weak", "test")
    write_lines(tmp_path, "weak.tsv", "filename\tevent_labels", *(f"{name}\thum" for name in list_names("weak")))
    dataset = load(tmp_path)
    assert dataset.classes == ["beep", "dog", "hum"] and has_note(dataset, "Left out", "test/test_0.wav")
    states = [(item.is_isolated, len(item.events), bool(item.labelled_spans), item.tags) for item in dataset.recordings]
    assert states[::3] == [
        (False, 1, True, None),
        (True, 1, True, None),
        (True, 0, True, None),
        (False, 0, False, {"hum"}),
    ]


@pytest.mark.parametrize("header", ["path,label", "filename"])
def test_an_index_of_the_class_directories_changes_nothing(tmp_path, header):
    expected = load(write_directories(tmp_path, "cat", "dog")).recordings
    rows = [item.name + f",{item.label}" * ("label" in header) for item in expected]
    write_lines(tmp_path, "index.csv", header, *rows)
    assert load(tmp_path).recordings == expected


@pytest.mark.parametrize(("rate", "frequency"), [(44100, 12000), (256000, 45000)])
def test_a_sound_above_8_khz_gets_onsets_from_the_full_band(tmp_path, rate, frequency):
    (tmp_path / "bat").mkdir()
    for index in range(3):
        call = np.sin(2 * np.pi * (frequency + 300 * index) * np.arange(rate // 5) / rate) * np.hanning(rate // 5)
        noise = 1e-4 * np.random.default_rng(index).standard_normal(rate) * (index > 0)
        soundfile.write(tmp_path / "bat" / f"{index}.wav", 0.4 * np.pad(call, 2 * rate // 5) + noise, rate, "FLOAT")
    dataset = load(tmp_path)
    assert [list_events(item)[0][:2] for item in dataset.recordings] == [pytest.approx((0.4, 0.6), abs=0.03)] * 3
    assert {item.sample_rate for item in dataset.recordings} == {rate}


def test_silent_clips(tmp_path):
    write_directories(tmp_path, "dog", "general")
    soundfile.write(tmp_path / "general" / "zero.wav", np.zeros(8000), 8000)
    assert has_note(load(tmp_path), "Left out, being silent: general/zero.wav")
    soundfile.write(tmp_path / "dog" / "zero.wav", np.zeros(8000), 8000)
    for task in ("detection", "classification"):
        with pytest.raises(SedError, match=r"dog/zero\.wav: is silent"):
            load(tmp_path, task)


def test_too_little_data_is_refused(tmp_path):
    with pytest.raises(SedError, match=r"no audio in class directories.*--layout"):
        load(tmp_path)
    with pytest.raises(SedError, match="at least 3 different recordings"):
        load(write_directories(tmp_path, "cat", "dog", count=2))


def test_a_class_missing_from_a_fold_is_reported(tmp_path):
    write_audio(write_directories(tmp_path, "dog"), "rare/only.wav")
    dataset = load(tmp_path)
    assert get_recording(dataset, "rare/only.wav").fold in dataset.train_folds
    assert has_note(dataset, "rare has no event in fold 3, the test folds; its BAC is undefined")


def test_classes_that_differ_only_in_case_are_a_problem(tmp_path):
    write_directories(write_event_table(tmp_path, label="Dog"), "dog")
    assert "Dog, dog differ only in case" in survey(tmp_path).problems[0]


def test_the_real_data_set_keeps_its_folds(data):
    dataset = load(data / "bank")
    assert (len(dataset.recordings), len(dataset.classes)) == (1038, 13)
    assert (dataset.train_folds, dataset.test_folds) == ([1, 2, 3, 4, 5, 6], [7, 8])
