import numpy as np
import pytest

from sed import SedError
from sed.datasets.manifest import Split
from tests.datasets.builders import (
    has_note,
    list_names,
    load,
    survey,
    write_audio,
    write_directories,
    write_lines,
)

CLIPS = [(f"{label}{index}", label, index % 3 + 1) for label in ("bus", "park") for index in range(6)]


def get_test_clips(dataset):
    return {
        (recording.path.stem, recording.label, fold)
        for fold, splits in dataset.splits.items()
        for recording, split in zip(dataset.recordings, splits, strict=True)
        if split == Split.TEST
    }


@pytest.mark.parametrize(
    ("table", "header", "row", "audio"),
    [
        ("meta/esc50.csv", "filename,fold,target,category,src_file", "{0}.wav,{2},7,{1},{0}", "audio/{0}.wav"),
        (
            "metadata/UrbanSound8K.csv",
            "slice_file_name,fsID,start,end,salience,fold,classID,class",
            "{0}.wav,{0},0.0,0.3,1,{2},3,{1}",
            "audio/fold{2}/{0}.wav",
        ),
        ("mine.csv", "\ufeffLabel;Fold;Path\r", '"{1}"; {2} ;my clips\\{0}.wav\r\n;;', "my clips/{0}.wav"),
    ],
)
def test_tables_give_labels_and_folds(tmp_path, table, header, row, audio):
    write_audio(tmp_path, *(audio.format(*clip) for clip in CLIPS))
    write_lines(tmp_path, table, header, *(row.format(*clip) for clip in CLIPS))
    write_lines(tmp_path, "README.txt", "Clips, with thanks to all.")
    for data in (tmp_path, tmp_path / table):
        assert get_test_clips(load(data, "classification")) == set(CLIPS)
        with pytest.raises(SedError, match="--recipe resnet"):
            load(data)


@pytest.mark.parametrize("edition", ["2016", "2017", "TAU"])
def test_dcase_scene_layouts(tmp_path, edition):
    def write_table(name, clips, column_count):
        header = [["filename", "scene_label", "identifier"]] * (edition == "TAU")
        rows = [*header, *([f"audio/{stem}.wav", label, stem] for stem, label, _ in clips)]
        write_lines(tmp_path, f"{name}.{'csv' if header else 'txt'}", *("\t".join(row[:column_count]) for row in rows))

    write_audio(tmp_path, *(f"audio/{stem}.wav" for stem, _, _ in CLIPS))
    write_table("meta", CLIPS, 2 if edition == "2016" else 3)
    write_lines(tmp_path, "error.txt", "audio/bus0.wav\t0.5\t0.9\tmobile")
    folds = [1] if edition == "TAU" else [1, 2, 3]
    for fold in folds:
        write_table(f"evaluation_setup/fold{fold}_train", [clip for clip in CLIPS[1:] if clip[2] != fold], 2)
        write_table(f"evaluation_setup/fold{fold}_test", [clip for clip in CLIPS if clip[2] == fold], 1)
        write_table(f"evaluation_setup/fold{fold}_evaluate", [clip for clip in CLIPS if clip[2] == fold], 2)
    dataset = load(tmp_path, "classification")
    assert get_test_clips(dataset) == {clip for clip in CLIPS if clip[2] in folds}
    assert edition == "TAU" or dataset.splits[2][0] == Split.UNUSED  # in neither list of that fold
    with pytest.raises(SedError, match="--recipe resnet"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("bus/gone.wav,bus,1", "no audio file bus/gone.wav"),
        ("bus/bus_1.wav,,1", "has no label"),
        ('bus/bus_1.wav,"bus,park",1', "a classifier takes one"),
        ("bus/bus_1.wav,bus,", "fold must be a whole number"),
        ("bus/bus_0.wav,park,1", "already listed"),
    ],
)
def test_a_bad_row_is_named_with_its_line(tmp_path, row, cause):
    write_lines(write_directories(tmp_path, "bus"), "clips.csv", "path,label,fold", "bus/bus_0.wav,bus,1", row)
    with pytest.raises(SedError, match=f"clips.csv, line 3: .*{cause}"):
        load(tmp_path, "classification")


def test_general_is_a_class_beside_a_table(tmp_path):
    write_directories(tmp_path, "audio", "general")
    write_lines(tmp_path, "clips.csv", "path,label", *(f"{name},bus" for name in list_names("audio")))
    assert load(tmp_path, "classification").classes == ["bus", "general"]
    write_lines(tmp_path, "other.csv", "path,label", "audio_0.wav,tram")
    with pytest.raises(SedError, match=r"several tables of clips, clips\.csv, other\.csv"):
        load(tmp_path, "classification")


def test_classify_output_is_read_only_if_it_is_given_as_data(tmp_path):
    write_directories(tmp_path, "bus", "park")
    rows = [f"{name}\t{label[0]}\t0.9000" for label in ("bus", "park") for name in list_names(label)]
    write_lines(tmp_path, "found.tsv", "filename\tlabel\tconfidence", *rows)
    dataset = load(tmp_path, "classification")
    assert dataset.classes == ["bus", "park"] and has_note(dataset, "model's output: found.tsv")
    assert load(tmp_path / "found.tsv", "classification").classes == ["b", "p"]


def test_a_class_of_one_clip_is_named(tmp_path):
    write_audio(write_directories(tmp_path, "bus"), "tram/only.wav")
    assert "no clip of tram is left to train on (it has 1)" in survey(tmp_path, "classification").problems[0]


@pytest.mark.parametrize("count", [3, 5, 12])
def test_every_class_is_in_every_split_of_every_fold(tmp_path, count):
    dataset = load(write_directories(tmp_path, "bus", "park", "general", count=count), "classification")
    labels = np.array([recording.label for recording in dataset.recordings])
    assert list(dataset.splits) == list(range(1, min(count, 5) + 1))
    for splits in dataset.splits.values():
        for split in (Split.TRAIN, Split.VALIDATION, Split.TEST):
            assert set(labels[splits == split]) == {"bus", "park", "general"}


def test_a_class_name_may_contain_a_comma(tmp_path):
    write_directories(tmp_path, "a", "b")
    rows = [*(f'{name},"Chirp, tweet"' for name in list_names("a")), *(f"{name},Rain" for name in list_names("b"))]
    write_lines(tmp_path, "meta.csv", "filename,label", *rows)
    assert load(tmp_path, "classification").classes == ["Chirp, tweet", "Rain"]
