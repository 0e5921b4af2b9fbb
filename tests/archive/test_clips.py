from pathlib import PurePath

import numpy as np
import pytest
import soundfile

from sed import Event, SedError
from sed.archive.clips import ClipDestination, is_exported_clip, write_clips

RATE, SECONDS = 48000, 7.0  # three decoder blocks


def write_recording(path, subtype="PCM_16"):
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, (int(RATE * SECONDS), 2)), RATE, subtype)
    return soundfile.read(path, dtype="float32")[0]


@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "PCM_16"), ("a.flac", "PCM_24"), ("a.wav", "FLOAT")])
@pytest.mark.parametrize(("margin", "channel"), [(0, None), (0.5, 2)])
def test_clips_hold_the_exact_samples(tmp_path, name, subtype, margin, channel):
    samples = write_recording(tmp_path / name, subtype)
    events = [Event(0.25, 6.0, "owl"), Event(2.5, 3.0, "dog"), Event(3.125, 3.5, "dog"), Event(6.75, 7.0, "dog")]
    destination = ClipDestination(tmp_path / "clips", PurePath("site", name), margin, channel)
    write_clips(tmp_path / name, events, SECONDS, destination)
    paths = [path for path in (tmp_path / "clips").rglob("*") if path.is_file()]
    assert len(paths) == len(events) and all(map(is_exported_clip, paths))
    for event in events:
        start, end = max(0, event.onset - margin), min(SECONDS, event.offset + margin)
        path = tmp_path / f"clips/{event.label}/site/{name}_{start:08.3f}-{end:08.3f}.wav"
        clip, rate = soundfile.read(path, dtype="float32")
        expected = samples[int(start * RATE) : int(end * RATE)]
        np.testing.assert_array_equal(clip, expected[:, 1] if channel else expected)
        assert rate == RATE


def test_labels_stay_inside_the_directory_and_distinct(tmp_path):
    events = [Event(0, 1, label) for label in ("..", "../x", "a/b", "a%2Fb", "a\\b", "/root", "Käuzchen")]
    paths = ClipDestination(tmp_path, PurePath("a.wav")).plan_clips(events, 1)
    assert len(paths) == len(events) and {path.resolve().parent.parent for path in paths} == {tmp_path}


def test_only_an_unchanged_clip_is_replaced(tmp_path):
    write_recording(tmp_path / "a.wav")
    arguments = tmp_path / "a.wav", [Event(1, 2, "owl")], SECONDS, ClipDestination(tmp_path, PurePath("a.wav"))
    for _ in range(2):
        write_clips(*arguments)
    (path,) = (tmp_path / "owl").iterdir()
    soundfile.write(path, np.zeros(10), RATE)
    with pytest.raises(SedError, match="not replaced"):
        write_clips(*arguments)
    assert soundfile.info(path).frames == 10
