"""The bundled models on audio as users have it."""

import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import lfilter
from support import PROJECT, compute_event_overlap, encode_audio, load_detection_dataset, run

import sed


@pytest.fixture(scope="module")
def reference_events(detector, street):
    return detector.detect(street, rate=16000)


@pytest.mark.parametrize("name", ["instant", "block"])
def test_the_bundled_models_find_the_classes_of_a_recording(name, street):
    detector = sed.load(name)
    assert detector.info.labels == name and len(detector.classes) == 13
    assert (PROJECT / "registry" / f"{name}.sed").stat().st_size <= 5_000_000
    for quiet in (1, 10 ** (-50 / 20) / street[72000:128000].std()):
        events = detector.detect(street * quiet, rate=16000)
        assert {(event.label, int((event.onset + event.offset) / 8)) for event in events} == {
            ("dog", 0),
            ("maleSpeech", 1),
            ("baby", 2),
        }
        assert events == sorted(events) and all(0.5 < event.confidence <= 1 for event in events)


def test_the_bundled_models_were_not_trained_on_the_test_folds(data):
    test = {item.segments[0].digest for item in load_detection_dataset(data / "bank").recordings if item.fold > 6}
    assert not test & {digest for name in ("instant", "block") for digest in sed.load(name).info.training_clips}


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "min_agreement"),
    [
        ("a.wav", 8000, "PCM_16", 0.7),
        ("a.wav", 22050, "PCM_U8", 0.7),
        ("a.wav", 192000, "PCM_24", 0.97),
        ("a.wav", 48000, "FLOAT", 0.97),
        ("a.flac", 96000, "PCM_16", 0.97),
        ("a.ogg", 44100, "VORBIS", 0.85),
        ("a.mp3", 44100, "MPEG_LAYER_III", 0.85),
        ("a.m4a", 44100, "aac", 0.85),
        ("a.mkv", 48000, "libopus", 0.85),
    ],
)
def test_rates_depths_and_formats(detector, street, reference_events, tmp_path, name, rate, subtype, min_agreement):
    (encode_audio if subtype.islower() else soundfile.write)(
        tmp_path / name, soxr.resample(street, 16000, rate), rate, subtype
    )
    assert compute_event_overlap(detector.detect(tmp_path / name), reference_events, 12) > min_agreement


@pytest.mark.parametrize("gains", [[1, 1], [1, -1], [0, 1], [1, 0.5, 0, 0, -1, 0.2]])
def test_channels_need_no_option(detector, street, reference_events, gains):
    assert compute_event_overlap(detector.detect(street[:, None] * gains, 16000), reference_events, 12) > 0.99


def test_one_channel_can_be_picked(detector, street, reference_events):
    stereo = np.stack([np.zeros_like(street), street], axis=1)
    assert compute_event_overlap(detector.detect(stereo, 16000, channel=2), reference_events, 12) == 1
    assert not detector.detect(stereo, 16000, channel=1)
    with pytest.raises(sed.SedError, match="no channel 3"):
        detector.detect(stereo, 16000, channel=3)


@pytest.mark.parametrize(("gain", "offset"), [(10 ** (-30 / 20), 0), (1, 0.3), (32768, 0)])
def test_level_and_dc_offset(detector, street, reference_events, gain, offset):
    assert compute_event_overlap(detector.detect(street * gain + offset, 16000), reference_events, 12) > 0.95


@pytest.mark.parametrize("name", ["instant", "block"])
@pytest.mark.parametrize("dbfs", [-np.inf, -90, -70, -50])
def test_silence_hiss_and_hum_give_no_events(name, dbfs):
    white, time = np.random.default_rng(0).standard_normal(44100 * 20), np.arange(44100 * 20) / 44100
    hums = [
        sum(np.sin(2 * np.pi * mains * k * time) / k for k in range(1, top)) for mains in (50, 60) for top in (2, 4, 12)
    ]
    for noise in (white, lfilter([1], [1, -0.9], white), lfilter([1], [1, -0.999], white), *hums, hums[1] + white / 10):
        samples = noise / noise.std() * 10 ** (dbfs / 20)
        assert (
            sed.load(name).detect(samples, 44100)
            == sed.load(name).detect(np.round(samples * 32768).astype("i2"), 44100)
            == []
        )


@pytest.mark.parametrize("seconds", [0.001, 0.02, 0.05, 0.051, 300.002])
def test_the_scores_reach_the_end(detector, seconds):
    samples = np.random.default_rng(0).uniform(-0.1, 0.1, round(seconds * 44100))
    scores = detector.scores(samples, rate=44100)
    assert scores.values.shape == (len(scores.times), 13) and (np.diff(scores.times) > 0).all()
    assert scores.times[-1] == pytest.approx(seconds, abs=1e-4)


def test_an_event_in_the_last_second_of_a_long_file_is_found_in_flat_memory(detector, street, tmp_path):
    peaks, ending = [], soxr.resample(street[16000 * 4 : 16000 * 6], 16000, 192000)
    for minutes in (1, 10):
        with soundfile.SoundFile(tmp_path / "long.flac", "w", 192000, 1) as file:
            for block in [*[np.zeros(192000)] * 60 * minutes, ending]:
                file.write(block)
        tracemalloc.start()
        events = detector.detect(tmp_path / "long.flac")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert events[-1].offset == 60 * minutes + 2
    assert peaks[1] < 1.3 * peaks[0]


def test_rules_can_be_overridden_without_changing_the_detector(detector, street, reference_events):
    assert {event.label for event in detector.with_rules(threshold={"dog": 1}).detect(street, 16000)} == {
        "maleSpeech",
        "baby",
    }
    assert len(detector.with_rules(min_gap=10).detect(street, 16000)) == 3
    assert not detector.with_rules(min_length=8).detect(street, 16000)
    assert detector.with_rules(threshold=0.3).rules["dog"].release < 0.3
    assert detector.detect(street, 16000) == reference_events
    for rules, cause in [
        ({"threshold": {"cat": 0.5}}, "no class 'cat'"),
        ({"threshold": 2}, "threshold"),
        ({"release": 1}, "above"),
    ]:
        with pytest.raises(sed.SedError, match=cause):
            detector.with_rules(**rules)


def test_wrong_calls_are_explained(detector, street):
    for arguments, cause in [
        ((street,), "needs its sample rate"),
        ((np.zeros((2, 9000)), 8000), "transpose"),
        ((street, 44.1), "rate"),
        (("none.wav",), "none.wav"),
    ]:
        with pytest.raises(sed.SedError, match=cause):
            detector.detect(*arguments)


@pytest.mark.parametrize("command", ["detect a.wav", "stream --rate 8000 --channels 1"])
def test_inference_imports_nothing_heavy(tmp_path, command):
    soundfile.write(tmp_path / "a.wav", np.zeros(800), 8000)
    imports = run(
        sys.executable, "-X", "importtime", "-m", "sed", *command.split(), cwd=tmp_path, stdin=b"\0" * 999
    ).stderr
    modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "onnxruntime" in modules and not modules & {"torch", "mlflow", "numba", "scipy", "matplotlib", "h5py"}
