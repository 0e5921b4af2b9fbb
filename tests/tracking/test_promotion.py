"""Promotion of real models in a real registry."""

import getpass
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from workspaces import CLASSIFIER, DETECTOR, write_clips

import sed
from sed.cli import registry as commands
from sed.inference.model_file import read_model
from sed.tracking import promotion
from sed.tracking.registry import Registry

pytestmark = pytest.mark.slow


def get_aliases(client, name):
    return {alias: int(version) for alias, version in Registry(client).get_aliases(name).items()}


def test_detectors_on_growing_data(client):
    assert sed.train(write_clips("sounds", 8, ("bell", "motor")), name="m", output="1.sed", **DETECTOR).is_champion

    # The champion's other features are computed for the challenger's mixtures.
    bad = DETECTOR | {"learning_rate": 1e-5, "epochs": 1, "frequency_range": "0,4000"}
    Path("lenient.yaml").write_text("min_skill: 0")
    write_clips("sounds", 16, ("bell", "motor"))
    assert not sed.train("sounds", name="m", policy="lenient.yaml", **bad).is_champion

    decision = sed.train(write_clips("sounds", 32), name="m", **DETECTOR | {"frequency_range": "0,6000"}).decision
    assert decision.is_promoted and decision.interval[0] > 0 and decision.recording_count > 20
    assert get_aliases(client, "m-instant") == {"champion": 3, "challenger": 3, "previous": 1}
    assert float(client.get_model_version("m-instant", 3).tags["gain_low"]) == decision.interval[0]

    # Every recording is known to the base, so a better score would prove nothing.
    tuned = sed.train("sounds", name="m", base="models:/m-instant@champion", **DETECTOR | {"epochs": 1})
    assert not tuned.is_champion and "0 validation recordings" in tuned.decision.reason


def test_equal_detectors_on_recordings_differ_by_nothing(client):
    """Labelled recordings, and clips with only tags. The second training has the first one's seed."""
    write_clips("clips", 32, ("bell", "motor"))
    Path("data").mkdir()
    rows = ["filename\tonset\toffset\tevent_label"]
    for index in range(24):
        parts = [soundfile.read(f"clips/{label}/{label}-{index:02}.wav")[0] for label in ("bell", "motor")]
        soundfile.write(f"data/{index}.wav", np.concatenate(parts), 16000)
        for label, start in (("bell", 0), ("motor", len(parts[0]) / 16000)):
            onset, offset = np.loadtxt(f"clips/{label}/{label}-{index:02}.wav.txt") + start
            rows.append(f"{index}.wav\t{onset}\t{offset}\t{label}")
    Path("data/events.tsv").write_text("\n".join(rows))
    tag_rows = ["filename\tevent_labels"]
    for index in range(24, 32):
        shutil.copy(f"clips/bell/bell-{index}.wav", "data")
        tag_rows.append(f"bell-{index}.wav\tbell")
    Path("data/weak.tsv").write_text("\n".join(tag_rows))
    first, second = (sed.train("data", name="m", **DETECTOR | {"folds": "1,2,3,4"}) for _ in range(2))
    assert first.is_champion and not second.is_champion and second.decision.interval == (0, 0)


def test_classifiers_on_growing_data_then_a_rollback(client, capsys):
    assert sed.train(write_clips("sounds", 8, ("bell", "motor")), name="m", **CLASSIFIER).is_champion
    bad = {"recipe": "dnn", "width": 1, "layers": 1, "learning_rate": 1e-9, "epochs": 1, "folds": "1,2"}
    assert not sed.train(write_clips("sounds", 16, ("bell", "motor")), name="m", **bad).is_champion
    command = shlex.split(capsys.readouterr().err.rpartition("To promote it anyway: ")[2])
    assert command == ["sedlab", "promote", "m-classifier", "--version", "2"]
    decision = sed.train(write_clips("sounds", 32), name="m", output="3.sed", **CLASSIFIER).decision
    assert decision.is_promoted and decision.gain == pytest.approx(1 / 3, abs=0.1)  # the champion lacks a class
    assert get_aliases(client, "m-classifier") == {"champion": 3, "challenger": 3, "previous": 1}

    commands.promote("m-classifier", rollback=True, reason="misses sirens")
    assert get_aliases(client, "m-classifier") == {"champion": 1, "previous": 3}
    tags = client.get_model_version("m-classifier", 3).tags
    assert tags["promoted"] == "False" and "rolled back" in tags["promotion"]
    with pytest.raises(sed.SedError, match="no version with the alias challenger"):
        sed.promote("m-classifier")
    with pytest.raises(sed.SedError, match="already its champion"):
        sed.promote("models:/m-classifier/1")
    with pytest.raises(sed.SedError, match="not found"):
        sed.promote("m-classifier", version=9)
    assert sed.promote("m-classifier", version=2).previous == 1

    history = sed.list_promotions("m-classifier")
    changes = [(entry.action, entry.previous, entry.version) for entry in history]
    assert changes == [("promotion", None, 1), ("promotion", 1, 3), ("rollback", 3, 1), ("promotion", 1, 2)]
    assert {entry.user for entry in history} == {getpass.getuser()} and history[1].reason == decision.reason
    commands.promote("m-classifier", history=True)
    assert "rollback from 3 to version 1: misses sirens" in capsys.readouterr().out
    assert Registry(client).read_model("models:/m-classifier/3").info == read_model(Path("3.sed")).info


def test_an_interrupted_promotion_is_completed_once(client, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(promotion, "_record_change", interrupt)  # after the alias has moved
        sed.train(write_clips("sounds", 8), name="m", **CLASSIFIER)
    result = sed.train("sounds", name="m", **CLASSIFIER)
    assert (
        result.is_champion and result.uri == "models:/m-classifier/1" and len(sed.list_promotions("m-classifier")) == 1
    )
    assert len(client.search_logged_models([client.get_run(result.run_id).info.experiment_id])) == 1


def test_a_fusion_is_compared_on_its_members_inner_clips(client):
    first = sed.train(write_clips("sounds", 32), name="m", **CLASSIFIER)
    second = sed.train("sounds", **CLASSIFIER | {"components": 1})
    decision = sed.train("sounds", recipe="fusion", members=[first.uri, second.uri], name="m").decision
    assert not decision.is_promoted and ", paired" in decision.reason and decision.recording_count >= 6
