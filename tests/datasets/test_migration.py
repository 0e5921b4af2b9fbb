"""Split version 1 and the digests, against values that the previous release computed for the same files."""

import shutil

import numpy as np
import pytest
import soundfile

from tests.datasets.builders import (
    load,
    write_audio,
    write_directories,
    write_event_table,
    write_lines,
)

CLIP_FOLDS = "453165413225163241143245321"
FIRST_CLIP = ("dog/dog_0.wav", "ef8fe5cf4bad8a44", 32000)
SEGMENTS = [
    ("b5069b1a20aa0f54", 32000, 2),
    ("e1e79e0635c9242d", 32000, 3),
    ("9d1c1f9271a3e21e", 32000, 2),
    ("ebfddc1209eb0fe7", 4800000, 1),
    ("c3d6ef6a5fe22bc1", 560000, 1),
]
SPLITS = {
    1: "111123111211323113311113112",
    2: "311121311211121331131111312",
    3: "111321113213121111111311132",
    4: "133121131231121111113131112",
    5: "121131111311232111112111123",
}
FIRST_FILE_DIGEST = "33c72cd9ddf0c949"


def write_migration_dataset(root):
    """Write class directories of unequal sizes with pieces and a copy, and recordings of which one has two segments."""
    for directory, count in [("dog", 9), ("dog bark", 6), ("door", 4), ("general", 5)]:
        write_directories(root / "clips", directory, count=count)
    write_audio(root / "clips", "dog/yard_part1.wav", "dog/yard_part2.wav")
    shutil.copy(root / "clips/door/door_0.wav", root / "clips/door/again.wav")
    write_event_table(root / "recordings")
    samples = np.random.default_rng(0).integers(-3000, 3000, 16000 * 335, np.int16)
    soundfile.write(root / "recordings/audio/long.wav", samples, 16000)
    write_lines(root / "recordings", "audio/long.txt", "299\t301\tbeep", "5\t6\thum")
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_migration_dataset(tmp_path_factory.mktemp("migration"))


def test_detection_folds_and_digests_of_clips(root):
    recordings = load(root / "clips", split_version=1).recordings
    assert "".join(str(recording.fold) for recording in recordings) == CLIP_FOLDS
    assert (recordings[0].name, recordings[0].segments[0].digest, recordings[0].segments[0].sample_count) == FIRST_CLIP


def test_detection_folds_and_digests_of_recordings(root):
    recordings = load(root / "recordings", split_version=1).recordings
    segments = [(segment.digest, segment.sample_count, item.fold) for item in recordings for segment in item.segments]
    assert segments == SEGMENTS


def test_classification_splits_and_digests(root):
    dataset = load(root / "clips", "classification", split_version=1)
    assert {fold: "".join(map(str, splits)) for fold, splits in dataset.splits.items()} == SPLITS
    assert dataset.recordings[0].file_digest == FIRST_FILE_DIGEST
