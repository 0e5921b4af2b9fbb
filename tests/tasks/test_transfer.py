"""Pretrained encoders, frequency ranges, tags and calibration, through whole trainings on small synthetic data."""

import base64
import sys

import numpy as np
import pytest
import soundfile
from scipy.signal import chirp
from support import run, sedlab, write_onnx_encoder

import sed
from sed.api.calibrating import calibrate
from sed.api.checking import check
from sed.api.evaluation import evaluate
from sed.api.training import train
from sed.inference.detector_requests import handle_detector_request

SWEEPS = {"low": (500, 900), "high": (3000, 2200)}
EVENT_TIMES = (0.6, 2.0)
SMALL_TRANSFER = {"min_hours": 0, "tcn_width": 16, "batch_size": 4, "learning_rate": 0.01, "folds": "3,4"}


def synthesize(rng, sweep=None, rate=16000, seconds=3.2):
    """Return noise with two sweeps of 0.4 s, at `EVENT_TIMES`, between the two frequencies in Hz."""
    audio, time = 0.01 * rng.standard_normal(round(seconds * rate)), np.arange(round(0.4 * rate)) / rate
    for onset in EVENT_TIMES if sweep else ():
        start, stop = np.multiply(sweep, rng.uniform(0.95, 1.05))
        audio[round(onset * rate) :][: len(time)] += 0.3 * chirp(time, start, 0.4, stop)
    return audio.astype(np.float32)


def write_recordings(root, seed, *, tags_only=False, count=6):
    rng, rows = (
        np.random.default_rng(seed),
        ["filename\tevent_labels" if tags_only else "filename\tonset\toffset\tevent_label"],
    )
    (root / "general").mkdir(parents=True)
    for index in range(count):
        soundfile.write(root / "general" / f"room{seed}x{index}.wav", synthesize(rng), 16000)
        for label, sweep in SWEEPS.items():
            soundfile.write(root / (name := f"{label}{seed}x{index}.wav"), synthesize(rng, sweep), 16000)
            rows += [f"{name}\t{label}"] if tags_only else [f"{name}\t{t}\t{t + 0.4}\t{label}" for t in EVENT_TIMES]
    (root / "labels.tsv").write_text("\n".join(rows))
    return root


def write_clips(root, sweeps, rate):
    rng = np.random.default_rng(0)
    for label, sweep in sweeps.items():
        (root / label).mkdir(parents=True)
        for index in range(4):
            soundfile.write(root / label / f"take{'abcd'[index]}.wav", synthesize(rng, sweep, rate, 2.6), rate)
    return root


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("transfer")
    write_onnx_encoder(path / "bands.onnx")
    return path


def train_model(directory, data, name, **options):
    store = f"sqlite:///{directory}/mlflow.db"
    train(data, output=directory / name, tracking_uri=store, device="cpu", workers=1, **options)
    return sed.load(directory / name)


def train_transfer(directory, data, name, **options):
    return train_model(
        directory, data, name, recipe="transfer", encoder=str(directory / "bands.onnx"), **SMALL_TRANSFER | options
    )


@pytest.fixture(scope="module")
def detector(directory):
    return train_transfer(directory, write_recordings(directory / "recordings", 0), "strong.sed")


def test_transfer_finds_onsets_and_offsets(detector):
    rng = np.random.default_rng(9)
    for label, sweep in SWEEPS.items():
        events = detector.detect(synthesize(rng, sweep), 16000)
        assert [event.label for event in events] == [label] * 2
        np.testing.assert_allclose([(e.onset, e.offset) for e in events], [(t, t + 0.4) for t in EVENT_TIMES], atol=0.1)
    assert not detector.detect(synthesize(rng), 16000) and not detector.detect(np.zeros(48000), 16000)
    assert detector.info.provenance["recipe"]["encoder"] == "bands.onnx"


def test_a_stream_gives_the_events_of_the_file_within_the_stated_delay(detector):
    pcm = (synthesize(np.random.default_rng(9), SWEEPS["low"]) * 32767).astype("<i2")
    stream, events, step_count = detector.stream(16000), [], 0
    for chunk in np.array_split(pcm, 97):
        events += stream.push(chunk)
        step_count += len(stream.scores)
        assert stream.seconds - (step_count + 2) / 50 <= detector.delay + 0.02
    actual, expected = events + stream.flush(), detector.detect(pcm, 16000)
    assert [(e.onset, e.offset, e.label) for e in actual] == [(e.onset, e.offset, e.label) for e in expected]
    assert detector.delay == pytest.approx(1.02)


def test_a_served_stream_carries_the_encoder_state(detector):
    pcm = (synthesize(np.random.default_rng(9), SWEEPS["low"]) * 32767).astype("<i2")
    state, onsets = "", []
    for index, chunk in enumerate(np.array_split(pcm, 5)):
        row = {"pcm": base64.b64encode(chunk.tobytes()).decode(), "state": state}
        (answer,) = handle_detector_request(detector, [row], {"rate": 16000, "end": index == 4})
        state, onsets = answer["state"], onsets + [event["onset"] for event in answer["events"]]
    assert onsets == [event.onset for event in detector.detect(pcm, 16000)]


def test_the_model_holds_its_encoder_and_needs_no_torch(detector, directory):
    script = "import sys, sed; print(len(sed.load('strong.sed').detect('recordings/low0x0.wav')), *sys.modules)"
    count, *modules = run(sys.executable, "-c", script, cwd=directory).stdout.split()
    assert count == "2" and not {"torch", "transformers", "huggingface_hub", "scipy"} & set(modules)


def test_evaluate_tests_a_whole_external_directory_or_backgrounds_alone(detector, directory):
    external, store = write_recordings(directory / "external", 1, count=3), f"sqlite:///{directory}/mlflow.db"
    output = sedlab("evaluate", external, "--model", "strong.sed", "--output", "report", cwd=directory).stdout
    assert [line.split()[:3] for line in output.splitlines()[3:5]] == [["high", "6", "0"], ["low", "6", "0"]]
    assert (directory / "report" / "operating_instant.png").exists()
    evaluate(external / "general", model=directory / "strong.sed", output=directory / "quiet", tracking_uri=store)
    assert (directory / "quiet" / "classes.csv").read_text().splitlines()[1].endswith(",0,0,0.0000")


def test_calibrate_meets_the_budget_and_writes_the_rules(detector, directory, tmp_path):
    rng = np.random.default_rng(5)
    site = np.concatenate([synthesize(rng, SWEEPS["low"] if index < 2 else None) for index in range(6)])
    soundfile.write(tmp_path / "site.wav", site, 16000)
    assert len(detector.detect(site, 16000)) == 4
    output = sedlab(
        "calibrate", tmp_path, "--model", "strong.sed", "--max-false-alarms", 1, "--output", "quiet.sed", cwd=directory
    )
    assert (
        not sed.load(directory / "quiet.sed").detect(tmp_path / "site.wav")
        and "no threshold was lowered" in output.stderr
    )
    generous = calibrate(tmp_path, directory / "quiet.sed", max_false_alarms=4000)
    assert 4 <= len(generous.detector.detect(site, 16000)) <= 4000 * 19.2 / 3600
    notes = calibrate(directory / "recordings", directory / "strong.sed", max_false_alarms=1).notes
    assert any("recordings that the model was trained on" in note for note in notes)


def test_changed_rules_are_saved(detector, tmp_path):
    detector.with_rules(min_gap={"low": 3}).save(tmp_path / "joined.sed")
    assert (
        len(sed.load(tmp_path / "joined.sed").detect(synthesize(np.random.default_rng(9), SWEEPS["low"]), 16000)) == 1
    )


def test_transfer_learns_from_tags_and_other_recipes_say_that_they_cannot(directory):
    data = write_recordings(directory / "tags", 2, tags_only=True)
    assert (
        "`--recipe transfer` learns from tags" in check(data).problems[0]
        and not check(data, recipe="transfer").problems
    )
    detector, rng = train_transfer(directory, data, "weak.sed", epochs=1), np.random.default_rng(9)
    audio = np.concatenate([synthesize(rng), synthesize(rng, SWEEPS["high"]), synthesize(rng)])
    events = detector.detect(audio, 16000)
    assert {event.label for event in events} == {"high"} and 3.2 < events[0].onset < 4.2 < 5.2 < events[-1].offset < 6.6


def test_bats_are_learned_by_the_default_recipe_without_options(directory):
    sweeps = {"pipistrelle": (60_000, 45_000), "horseshoe": (82_000, 80_000)}
    data = write_clips(directory / "bats", sweeps, 256_000)
    assert "above the analyzed range" in check(data, recipe="auditory").problems[0]
    small = {"min_hours": 0, "seconds": 2, "lstm_cells": 24, "conv_channels": 4, "batch_size": 4, "batch_length": 200}
    detector = train_model(
        directory, data, "bats.sed", folds=3, epochs=6, learning_rate=0.01, scenes_per_master=14, **small
    )
    low, high = detector.info.front_end.frequency_range
    assert 10_000 < low < 45_000 and 90_000 < high <= 128_000
    for label, sweep in sweeps.items():
        assert {e.label for e in detector.detect(synthesize(np.random.default_rng(9), sweep, 256_000), 256_000)} == {
            label
        }


def test_probe_widens_its_range_and_joins_a_fusion(directory):
    sweeps = {"cricket": (12_000, 10_500), "warbler": (9000, 8000)}
    data = write_clips(directory / "clips", sweeps, 44_100)
    probe = train_model(directory, data, "probe.sed", recipe="probe", encoder=str(directory / "bands.onnx"))
    assert probe.info.members[0].front_end.rate == 32_000
    train_model(directory, data, "gmm.sed", recipe="gmm", components=2)
    fusion = train_model(
        directory, data, "fusion.sed", recipe="fusion", members=[directory / "probe.sed", directory / "gmm.sed"]
    )
    for label, sweep in sweeps.items():
        audio = synthesize(np.random.default_rng(9), sweep, 44_100, 2.6)
        assert probe.classify(audio, 44_100).label == fusion.classify(audio, 44_100).label == label


def test_a_second_transfer_model_is_compared_with_the_champion(detector, directory):
    options = {"encoder": str(directory / "bands.onnx"), "tracking_uri": f"sqlite:///{directory}/mlflow.db"}
    options |= SMALL_TRANSFER | {"recipe": "transfer", "name": "sweeps", "workers": 1, "folds": "1,3,4", "epochs": 2}
    first, second = (train(directory / "recordings", seed=seed, **options).decision for seed in (0, 1))
    assert first.is_promoted and not second.is_promoted and second.interval[0] <= 0 and second.recording_count >= 6
