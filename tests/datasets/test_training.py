"""Training on labelled recordings and on plain class directories, through the command line."""

import shutil

import numpy as np
import pytest
import soundfile
from support import QUICK, list_runs, read_bank_clip, sedlab

import sed


@pytest.fixture(scope="module")
def recordings(bank, tmp_path_factory):
    """Eight recordings with one table, and two without events."""
    root, rng, lines = (
        tmp_path_factory.mktemp("recordings"),
        np.random.default_rng(0),
        ["filename\tonset\toffset\tevent_label"],
    )
    (root / "audio").mkdir()
    for index in range(10):
        audio = 0.003 * rng.standard_normal(16000 * 40)
        for start in range(1, 37, 3) if index < 8 else ():
            label = rng.choice(["bell", "siren"])
            sound, _ = soundfile.read(bank / label / f"{label}-{index:02}.wav")
            audio[16000 * start :][: len(sound)] += sound
            onset, offset = start + np.loadtxt(bank / label / f"{label}-{index:02}.wav.txt")
            lines.append(f"night {index}.flac\t{onset:.2f}\t{offset:.2f}\t{label}")
        soundfile.write(root / "audio" / f"night {index}.flac", audio, 16000)
    (root / "events.tsv").write_text("\n".join([*lines, "night 8.flac\t\t\t"]))
    (root / "audio" / "night 9.txt").write_text("onset\toffset\tlabel\n")
    (root / "README.txt").write_text("Recorded at night.\n")
    return root


def test_train_and_evaluate_on_recordings(recordings, tmp_path):
    sedlab("train", recordings, "--folds", 3, "--output", "m.sed", "--scenes-per-master", 2, *QUICK, cwd=tmp_path)
    assert "PSDS1" in sedlab("evaluate", recordings, "--model", "m.sed", cwd=tmp_path).stdout
    (metrics,) = [run.data.metrics for run in list_runs(tmp_path) if run.info.run_name == "evaluate"]
    assert metrics["test_bac1"] > 0.85 and metrics["test_segment_f1"] > 0.7
    assert "interval_bac1_low" not in metrics  # all test events are in one recording


def test_fine_tuning_gives_exactly_the_new_classes(bank, data, tmp_path):
    for label in ("bell", "rattle"):
        shutil.copytree(bank / label, tmp_path / "clips" / label)
    sedlab(
        "train", "clips", "--from", "instant", "--output", "tuned.sed", "--folds", 3, "--device", "cpu", cwd=tmp_path
    )
    detector = sed.load(tmp_path / "tuned.sed")
    assert detector.classes == ("bell", "rattle") and detector.info.provenance["val_bac1"] > 0.8
    for label in detector.classes:
        detected = [{event.label for event in detector.detect(path)} for path in (bank / label).glob("*.wav")]
        assert detected.count({label}) >= 7
    assert not detector.detect(read_bank_clip(data, "maleSpeech"), 16000)
    assert (
        "cannot be changed"
        in sedlab("train", "clips", "--from", "instant", "--lstm-cells", 9, cwd=tmp_path, ok=False).stderr
    )
