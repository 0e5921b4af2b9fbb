import shutil

import numpy as np
import pytest
import soundfile

from sed import SedError
from sed.datasets.fingerprints import compute_fingerprints
from sed.datasets.groups import get_training_digests, is_seen
from sed.datasets.manifest import Split
from tests.datasets.builders import (
    get_recording,
    has_note,
    list_names,
    load,
    write_audio,
    write_directories,
    write_lines,
)

TASKS = ["detection", "classification"]


def write_copy(source, target, gain=1.0):
    samples, rate = soundfile.read(source)
    soundfile.write(target, gain * samples, rate)


@pytest.mark.parametrize("task", TASKS)
def test_pieces_and_copies_form_one_group(tmp_path, task):
    groups = [["yard_part1", "yard_part2", "yard-part 3"], ["1-777-A-0", "1-777-B-0"], ["first", "second"]]
    write_audio(write_directories(tmp_path, "door", "dog"), *(f"door/{stem}.wav" for group in groups for stem in group))
    write_lines(tmp_path, "sources.csv", "File Name;Take;Recording", "door\\first.wav;1;Café", "SECOND;2;cafe\u0301")
    write_copy(tmp_path / "door/first.wav", tmp_path / "door/lossless.flac")
    write_copy(tmp_path / "door/first.wav", tmp_path / "door/quiet.wav", 0.5)
    groups[2] += ["lossless", "quiet"]
    assignments = {item.path.stem: (item.group, item.fold) for item in load(tmp_path, task).recordings}
    assert [len({assignments[stem] for stem in group}) for group in groups] == [1, 1, 1]
    assert len(set(assignments.values())) == 9


def test_adding_a_copy_keeps_the_group_and_the_fold(tmp_path):
    before = load(write_directories(tmp_path, "dog")).recordings[0]
    shutil.copy(before.path, tmp_path / "dog" / "Copy of dog_0.wav")
    assert get_recording(load(tmp_path), before.name) == before


def test_one_waveform_in_different_noise_or_at_another_time_is_no_copy():
    time = np.arange(16000) / 16000
    chirp = np.pad(0.4 * np.sin(2 * np.pi * 900 * time * (1 + time)) * np.hanning(16000), 8000)
    noises = 3e-4 * np.random.default_rng(0).standard_normal((20, 32000))
    signals = [*(chirp + noises), *(np.roll(chirp, 100 * shift) + noises[0] for shift in range(1, 20))]
    fingerprints = [digest for signal in signals for digest in compute_fingerprints(signal.astype(np.float32))]
    assert len(set(fingerprints)) == 4 * len(signals)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["file,recording", "dog/gone.wav,1"], "sources.csv, line 2: there is no audio file dog/gone.wav"),
        (["file,origin", "dog/dog_0.wav,1"], "needs the columns file and recording, but has 'file', 'origin'"),
        (["file,recording", "dog_0,1", "dog_0.wav,2"], "line 3: dog/dog_0.wav is already listed"),
    ],
)
def test_a_sources_table_that_cannot_be_applied_is_an_error(tmp_path, lines, cause):
    write_lines(write_directories(tmp_path, "dog"), "sources.csv", *lines)
    with pytest.raises(SedError, match=cause):
        load(tmp_path)


@pytest.mark.parametrize("task", TASKS)
def test_fold_lists_never_put_a_recording_on_both_sides(tmp_path, task):
    write_audio(write_directories(tmp_path, "cat", "dog"), "dog/yard_part1.wav", "dog/yard_part2.wav")
    write_copy(tmp_path / "cat/cat_0.wav", tmp_path / "cat/copy.flac")
    extras = [["dog/yard_part1.wav"], [], ["dog/yard_part2.wav", "cat/copy.flac"]]
    for index, extra in enumerate(extras):
        write_lines(tmp_path, f"fold{index + 1}.flist", list_names("cat")[index], list_names("dog")[index], *extra)
    dataset = load(tmp_path, task)
    groups = np.array([recording.group for recording in dataset.recordings])
    if task == "detection":
        assert len(set(groups)) == len(groups) == 7 and has_note(dataset, "Left out dog/yard_part2.wav")
    else:
        assert len(dataset.splits) == 3 and has_note(dataset, "2 recordings have clips in two folds")
    for splits in dataset.splits.values():
        parts = [set(groups[splits == split]) for split in (Split.TRAIN, Split.VALIDATION, Split.TEST)]
        assert sum(map(len, parts)) == len(set().union(*parts))
    write_lines(tmp_path, "fold4.flist", "cat/cat_0.wav")
    with pytest.raises(SedError, match=r"fold4\.flist, line 1: cat/cat_0\.wav is already in fold 1"):
        load(tmp_path, task)


@pytest.mark.parametrize("task", TASKS)
def test_copies_and_pieces_of_training_recordings_are_seen_in_another_data_set(tmp_path, task):
    write_audio(tmp_path / "train", "dog/1.wav", "dog/2.wav", "dog/yard_part1.wav", "dog/rec_part1.wav")
    write_lines(tmp_path / "train", "sources.csv", "file,recording", "2.wav,1")
    training = load(tmp_path / "train", task, require_splits=False).recordings
    digests = set().union(*map(get_training_digests, training))
    write_audio(tmp_path / "test", "dog/1.wav", "dog/2.wav", "dog/yard_part2.wav", "dog/rec_part2.wav", rate=8000)
    write_lines(tmp_path / "test", "sources.csv", "file,recording", "2.wav,1")
    write_copy(training[0].path, tmp_path / "test/dog/quiet.flac", 0.5)
    test = load(tmp_path / "test", task, require_splits=False).recordings
    assert {item.path.stem for item in test if is_seen(item, digests)} == {"quiet", "yard_part2"}


def test_digests_of_format_1_models_are_recognized(tmp_path):
    write_audio(tmp_path, "dog/1.wav", "dog/yard_part1.wav", "dog/yard_part2.wav")
    recordings = load(tmp_path, require_splits=False).recordings
    for digest in (recordings[1].segments[0].digest, recordings[1].file_digest):
        assert [is_seen(recording, (digest,)) for recording in recordings] == [False, True, True]
