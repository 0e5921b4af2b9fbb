import os

import pytest

from sed import SedError
from sed.datasets import summaries
from sed.datasets.layouts import LAYOUTS
from sed.datasets.layouts.base import Layout
from sed.datasets.manifest import LabelledSpan
from tests.datasets.builders import (
    has_note,
    load,
    survey,
    write_audio,
    write_directories,
    write_lines,
)


def has_prefixes(inventory):
    return all("--" in name for name in inventory.audio_names)


def read_prefixes(inventory, labels):
    for name in inventory.audio_names:
        file_labels = labels.files[name]
        file_labels.label, file_labels.derive_events = name.partition("--")[0], True
        file_labels.mark_exhaustive()


@pytest.mark.parametrize("task", ["detection", "classification"])
def test_a_layout_is_added_without_editing_the_package(tmp_path, monkeypatch, task):
    write_audio(tmp_path, *(f"{label}--{index}.wav" for label in ("cat", "dog") for index in range(3)))
    with pytest.raises(SedError, match="The choices of --layout are clip-table, event-tables"):
        load(tmp_path, task)
    monkeypatch.setitem(LAYOUTS, "prefixes", Layout(has_prefixes, read_prefixes, is_exclusive=True))
    assert load(tmp_path, task).classes == ["cat", "dog"]
    monkeypatch.setitem(LAYOUTS, "second", LAYOUTS["prefixes"])
    with pytest.raises(SedError, match="matches the layouts prefixes and second; choose one with --layout"):
        load(tmp_path, task)
    assert load(tmp_path, task, layout="second").classes == ["cat", "dog"]
    with pytest.raises(SedError, match="--layout third: the layouts are"):
        load(tmp_path, task, layout="third")


@pytest.mark.parametrize("directory", ["general", "audio", "."])
@pytest.mark.parametrize("task", ["detection", "classification"])
def test_an_external_test_set_may_hold_only_backgrounds(tmp_path, directory, task):
    write_audio(tmp_path, f"{directory}/street.wav")
    assert survey(tmp_path, task).problems
    dataset = load(tmp_path, task, require_splits=False)
    (recording,) = dataset.recordings
    assert (recording.label, recording.events, recording.labelled_spans) == ("general", (), (LabelledSpan(0, 2),))
    assert (dataset.train_folds, dataset.test_folds) == ([], [recording.fold])


def test_files_in_no_fold_list_are_left_out_unless_splits_are_not_required(tmp_path):
    write_directories(tmp_path, "dog", count=4)
    for index in range(3):
        write_lines(tmp_path, f"fold{index + 1}.flist", f"dog/dog_{index}.wav")
    assert has_note(load(tmp_path), "in no fold list: dog/dog_3.wav")
    assert len(load(tmp_path, require_splits=False).recordings) == 4


def test_only_changed_files_are_decoded_again(tmp_path, monkeypatch):
    root, cache = write_directories(tmp_path / "data", "dog"), tmp_path / "cache"
    monkeypatch.setenv("SEDLAB_CACHE", str(cache))
    paths, first = sorted(root.rglob("*")), load(root)
    decoded, summarize_audio = [], summaries.summarize_audio

    def record_call(path, mode):
        decoded.append(path.name)
        return summarize_audio(path, mode)

    monkeypatch.setattr(summaries, "summarize_audio", record_call)
    assert load(root) == first and not decoded and sorted(root.rglob("*")) == paths

    path = first.recordings[0].path
    status = path.stat()
    path.write_bytes(path.read_bytes()[:-2] + b"\1\1")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = load(root)
    assert decoded == [path.name] and second.recordings[0].segments != first.recordings[0].segments

    (cache_file,) = [path for path in cache.rglob("*") if path.is_file()]
    assert cache_file.stat().st_size < 2000
    cache_file.write_text('{"truncated')
    assert load(root) == second


def test_an_unusable_cache_directory_does_not_matter(tmp_path, monkeypatch):
    write_lines(tmp_path, "cache")
    monkeypatch.setenv("SEDLAB_CACHE", str(tmp_path / "cache"))
    assert load(write_directories(tmp_path / "data", "dog")).classes == ["dog"]
