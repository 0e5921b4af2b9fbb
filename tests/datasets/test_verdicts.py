import pytest
from archive_support import CALL_TIMES, write_archive

from sed.datasets.groups import get_training_digests, is_seen
from sed.datasets.manifest import LabelledSpan
from sed.datasets.verdicts import Verdict, read_verdicts, write_verdicts
from tests.datasets.builders import (
    has_note,
    list_events,
    load,
    survey,
    write_directories,
    write_event_table,
    write_lines,
)

HEADER = "filename\tonset\toffset\tevent_label\tverdict"


def accept_calls(*filenames):
    return [f"{name}\t{onset}\t{onset + 0.6}\towl\taccepted" for name in filenames for onset in CALL_TIMES]


def test_only_the_audio_around_verdicts_is_used_and_the_rest_stays_unknown(tmp_path):
    write_archive(tmp_path / "archive", 1)
    name = "../archive/night0.wav"
    other_rows = f"{name}\t4\t5\towl\trejected", f"{name}\t13\t14\towl\tunsure"
    write_lines(tmp_path, "data/verdicts.tsv", HEADER, *accept_calls(name), *other_rows)
    dataset = load(tmp_path / "data")
    excerpts = {recording.name.partition("@")[2]: recording for recording in dataset.recordings}
    assert len(excerpts) == 4 and dataset.classes == ["owl"]
    accepted, rejected = excerpts["2.200-2.800"], excerpts["4.000-5.000"]
    assert (accepted.duration, rejected.duration) == (2.2, 2.6)  # they meet at 3.4 s
    assert list_events(accepted) == [(1, 1.6, "owl")] and not rejected.events
    assert accepted.labelled_spans == (LabelledSpan(1, 1.6, frozenset(["owl"])),)
    assert rejected.labelled_spans == (LabelledSpan(0.6, 1.6, frozenset(["owl"])),)
    assert dataset.test_folds and len(dataset.train_folds) == 2
    assert has_note(dataset, "parts of the same recordings")
    assert load(tmp_path / "data" / "verdicts.tsv").recordings == dataset.recordings


def test_with_enough_recordings_each_stays_in_one_fold(tmp_path):
    names = [f"audio/{path.name}" for path in write_archive(tmp_path / "audio").iterdir()]
    write_lines(tmp_path, "verdicts.tsv", HEADER, *accept_calls(*names))
    dataset = load(tmp_path)
    assert len({(recording.name.partition("@")[0], recording.fold) for recording in dataset.recordings}) == 4
    assert not has_note(dataset, "same recordings") and not has_note(dataset, "Left out")
    training_clips = set().union(*map(get_training_digests, dataset.recordings))
    assert all(is_seen(item, training_clips) for item in load(tmp_path / "audio", require_splits=False).recordings)


def test_verdicts_combine_with_clips_and_tables(tmp_path):
    write_archive(tmp_path / "archive", 1)
    data = write_event_table(write_directories(tmp_path / "data", "dog"))
    rows = *accept_calls("../archive/night0.wav"), "audio/audio_0.wav\t1.2\t1.4\towl\taccepted"
    write_lines(data, "verdicts.tsv", HEADER, *rows)
    dataset = load(data)
    assert dataset.classes == ["beep", "dog", "owl"] and len(dataset.recordings) == 9
    (labelled,) = [recording for recording in dataset.recordings if "audio_0" in recording.name]
    assert list_events(labelled) == [(0.5, 1, "beep"), (1.2, 1.4, "owl")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("audio/night0.wav\t1\t2\towl\tyes", "line 2: the verdict must be"),
        ("audio/night0.wav\t2\t1\towl\taccepted", "line 2: the offset 1 comes before"),
        ("audio/night0.wav\t30\t31\towl\taccepted", "lasts 20.00 s"),
        ("gone.wav\t1\t2\towl\taccepted", "line 2: there is no audio file gone.wav"),
    ],
)
def test_invalid_verdicts_are_reported(tmp_path, row, message):
    write_archive(tmp_path / "audio", 1)
    write_lines(tmp_path, "verdicts.tsv", HEADER, row)
    assert message in survey(tmp_path).problems[0]


def test_a_directory_of_reviewed_recordings_is_never_a_class(tmp_path):
    write_archive(tmp_path / "forest", 1)
    write_lines(tmp_path, "verdicts.tsv", HEADER, *accept_calls("forest/night0.wav"))
    assert "would be read as clips of the class forest" in survey(tmp_path).problems[0]


def test_text_survives_the_table_and_is_no_formula(tmp_path):
    names = ["=1+1", "#1", 'a "b", c;d', "größe"]
    verdicts = [Verdict(f"{name}.aiff", 0, 1, name, "accepted", "c1", {"note": "faint"}) for name in names]
    write_verdicts(path := tmp_path / "verdicts.tsv", verdicts)
    assert read_verdicts(path) == verdicts and read_verdicts(path)[0].other_cells == {"note": "faint"}
    assert not any(cell.startswith("=") for cell in path.read_text().split())
