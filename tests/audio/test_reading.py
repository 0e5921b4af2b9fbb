import sys

import numpy as np
import pytest
import soundfile
from support import encode_audio

from sed import SedError
from sed.audio.discovery import find_files
from sed.audio.reading import DecodeLimit, open_audio

RATE = 44100
# Noise, then a tone: a variable bit rate starts high and ends low.
SIGNAL = np.concatenate(
    [np.random.default_rng(0).uniform(-0.5, 0.5, 3 * RATE), 0.3 * np.sin(np.arange(17 * RATE) * 0.05)]
)


def decode(source, *limit):
    with open_audio(source, *limit) as audio:
        return np.concatenate(list(audio.blocks))[:, 0]


def write_32_bit_flac(path, samples):
    import av

    with av.open(str(path), "w") as container:
        options = {"strict": "experimental", "bits_per_raw_sample": "32"}
        track = container.add_stream("flac", RATE, layout="mono", format="s32", options=options)
        frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*track.encode(frame), *track.encode(None)])
    with pytest.raises(soundfile.LibsndfileError):
        soundfile.info(path)


PYAV_WRITERS = {
    "m4a": lambda path: encode_audio(path, SIGNAL, RATE, "aac", {"movflags": "faststart"}),
    "wv": lambda path: encode_audio(path, SIGNAL, RATE, "wavpack"),
    "oga": lambda path: encode_audio(path, SIGNAL, RATE, "flac"),
    "32.flac": lambda path: write_32_bit_flac(path, SIGNAL),
}


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff", "au", "w64", "rf64", "caf", *PYAV_WRITERS])
def test_complete_file_is_decoded_and_truncated_file_is_rejected(tmp_path, suffix, capsys):
    path = tmp_path / f"sound.{suffix}"
    PYAV_WRITERS.get(suffix, lambda path: soundfile.write(path, SIGNAL, RATE))(path)
    samples = decode(path)
    assert find_files(tmp_path) == [path] and not capsys.readouterr().err
    assert len(SIGNAL) <= len(samples) < len(SIGNAL) + 2048
    assert np.abs(samples[4 * RATE : 19 * RATE] - SIGNAL[4 * RATE : 19 * RATE]).max() < 0.05
    if suffix not in PYAV_WRITERS:  # stored digests depend on the exact samples
        np.testing.assert_array_equal(samples, soundfile.read(path, dtype="float32")[0])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SedError, match=f"sound.{suffix}: truncated"):
        decode(path)


@pytest.mark.parametrize("signal", [SIGNAL, SIGNAL[::-1]], ids=["loud first", "loud last"])
def test_mp3_without_length_header_is_decoded_completely(tmp_path, signal):
    soundfile.write(tmp_path / "a.mp3", signal, RATE, bitrate_mode="VARIABLE", compression_level=0.5)
    data = (tmp_path / "a.mp3").read_bytes()
    assert len(decode(data[data.index(b"\xff\xfb", 200) :])) / RATE == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_concatenated_files_are_decoded_completely(tmp_path, suffix):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.{suffix}", SIGNAL, RATE)
    concatenated = b"".join(path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert len(decode(concatenated)) / RATE == pytest.approx(40, abs=0.15)


def test_nan_error_names_file_and_time(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.where(np.arange(len(SIGNAL)) == 12 * RATE, np.nan, SIGNAL), RATE, "FLOAT")
    with pytest.raises(SedError, match=r"a\.wav: NaN sample at 12\.000 s"):
        decode(tmp_path / "a.wav")


def test_missing_pyav_error_names_the_extra(tmp_path, monkeypatch):
    encode_audio(tmp_path / "a.m4a", SIGNAL[:RATE], RATE, "aac")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(SedError, match="`av` extra"):
        decode(tmp_path / "a.m4a")
    with pytest.raises(SedError, match="cannot be decoded"):
        decode(b"just some text, and no audio")


def test_limit_counts_seconds_and_samples(tmp_path):
    soundfile.write(tmp_path / "a.flac", SIGNAL, RATE)
    assert len(decode(tmp_path / "a.flac", DecodeLimit(20, len(SIGNAL), ""))) == len(SIGNAL)
    for limit in (DecodeLimit(19, 1e9, "less"), DecodeLimit(99, 1000, "less")):
        with pytest.raises(SedError, match="too long: the limit is less"):
            decode(tmp_path / "a.flac", limit)


def test_skipped_audio_files_are_named(tmp_path, capsys):
    for name in ("a.WAV", "b.001", "no suffix", "._a.wav"):
        soundfile.write(tmp_path / name, SIGNAL[:100], RATE, format="WAV")
    for name in ("bats.wac", "notes.txt"):
        (tmp_path / name).write_text("content")
    assert find_files(tmp_path) == [tmp_path / "a.WAV"]
    named = [line.partition(": skipped")[0] for line in capsys.readouterr().err.splitlines()]
    assert named == [str(tmp_path / name) for name in ("b.001", "bats.wac", "no suffix")]
