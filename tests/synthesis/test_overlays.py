"""Overlay mixing, partial labels and the size of test sets."""

import numpy as np
import pytest
import soundfile
from support import load_detection_dataset

from sed.annotations.events import Event
from sed.datasets.manifest import LabelledSpan
from sed.synthesis.augmentation import AcousticAugmentation
from sed.synthesis.clips import Clip
from sed.synthesis.labels import OFF, ON, TAGGED, UNCLEAR, compute_mixture_labels
from sed.synthesis.mixtures import MixtureSpec, Placement, create_plain_scene
from sed.synthesis.planning import plan_mixtures
from sed.synthesis.rendering import render_mixture
from sed.synthesis.scene_planning import plan_test_scenes
from sed.synthesis.scenes import REMIXED, UNMIXED, sample_test_scenes
from sed.synthesis.settings import SceneSettings


def create_clip(name="a", **labels):
    return Clip(name, name, None, 1000, 2000, 1, **labels)


def compute_codes(*placements, sample_count=2000):
    scene, sources = create_plain_scene([0] * (len(placements) - 1)), tuple((placement,) for placement in placements)
    mixture = MixtureSpec(REMIXED, scene, placements[0].clip, sample_count, sources)
    return compute_mixture_labels(mixture, ["a", "b"], sample_count // 10 - 1, 100)["instant"]


def test_a_class_is_negative_only_where_every_clip_labels_it():
    partial = create_clip(events=(Event(0.2, 0.4, "a"),), labelled_spans=(LabelledSpan(0, 1, frozenset("a")),))
    codes = compute_codes(Placement(create_clip(labelled_spans=(LabelledSpan(0, 2),)), 0), Placement(partial, 500))
    assert codes[[20, 60, 130, 180]].tolist() == [[OFF, OFF], [OFF, UNCLEAR], [OFF, UNCLEAR], [UNCLEAR, UNCLEAR]]
    assert codes[80, 0] >= ON


def test_a_tag_holds_only_for_the_whole_recording():
    tagged = create_clip(tags=frozenset("a"), labelled_spans=(LabelledSpan(0, 2, frozenset("b")),))
    assert compute_codes(Placement(tagged, 0))[50].tolist() == [TAGGED, OFF]
    assert compute_codes(Placement(tagged, 0), sample_count=1000)[50].tolist() == [UNCLEAR, OFF]


def test_recordings_are_remixed_within_their_fold_and_keep_their_labels(tmp_path):
    rng, rows = np.random.default_rng(0), ["filename\tonset\toffset\tevent_label"]
    for index in range(24):
        audio = 1e-4 * rng.standard_normal(32000)
        audio[8000:12000] += 0.3 * np.sin(np.arange(4000) * (0.4 + index % 2))
        soundfile.write(tmp_path / f"{index}x.wav", audio, 16000)
        rows.append(f"{index}x.wav\t0.5\t0.75\t{'ab'[index % 2]}")
    (tmp_path / "events.tsv").write_text("\n".join(rows))
    dataset = load_detection_dataset(tmp_path)
    plan = plan_mixtures(dataset, SceneSettings(min_hours=0, scenes_per_master=3), "train", 32000)
    remixes = [mixture for mixture in plan.mixtures if mixture.scene_index == REMIXED]
    assert len(remixes) == 3 * sum(m.scene_index == UNMIXED for m in plan.mixtures) and any(
        len(m.sources) == 2 for m in remixes
    )
    for mixture in remixes:
        assert {placement.clip.fold for placement in mixture.iterate_placements()} <= {mixture.master.fold}
        power, is_active = render_mixture(mixture, plan.hrirs)[:, 0] ** 2, np.zeros(mixture.sample_count, bool)
        for event in mixture.get_events():
            is_active[round(event.onset * 32000) : round(event.offset * 32000)] = True
        assert power[is_active].sum() > 0.99 * power.sum()


def test_a_few_real_negatives_do_not_displace_the_synthetic_ones(bank):
    dataset = load_detection_dataset(bank)
    assert not dataset.has_few_negatives
    assert plan_mixtures(
        dataset, SceneSettings(min_hours=0, scenes_per_master=1), "train", 16000
    ).has_synthetic_negatives


@pytest.mark.parametrize("seed", range(20))
def test_no_band_limit_removes_a_labelled_sound(seed):
    response = AcousticAugmentation(seed, use_hrirs=False, min_bandwidth=7600).sample_response(np.ones((2, 1)))
    spectrum = np.abs(np.fft.rfft(response[0], 16384)) ** 2
    assert spectrum[6000:7500].mean() > 1e-4 * spectrum[1000:3000].mean()


def test_the_test_set_grows_with_the_clips_and_covers_every_class():
    clips = [create_clip(str(index), label=str(index)) for index in range(200)]
    mixtures = plan_test_scenes(clips, sample_test_scenes(0), SceneSettings(seconds=1), np.random.default_rng(0))
    assert len(mixtures) == 200 * 21 and len({mixture.scene_index for mixture in mixtures}) == 168
    assert len({(mixture.master.label, len(mixture.sources)) for mixture in mixtures}) >= 3 * 200
