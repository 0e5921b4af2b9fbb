import csv
from collections import Counter
from itertools import combinations

import h5py
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import load_detection_dataset, sedlab

from sed import SedError
from sed.annotations.events import Event
from sed.synthesis import planning, scenes
from sed.synthesis.clips import create_clips, read_clip_audio
from sed.synthesis.hrirs import load_hrirs
from sed.synthesis.labels import DISTRACTOR, OFF, ON, compute_block_labels, compute_label_codes, rasterize_events
from sed.synthesis.negatives import synthesize_negatives
from sed.synthesis.rendering import render_mixture, render_sources
from sed.synthesis.settings import SceneSettings


@pytest.fixture(scope="module")
def real(data):
    return load_detection_dataset(data / "bank")


def plan_mixtures(dataset, settings, split):
    return planning.plan_mixtures(dataset, settings, split, 16000)


def load_fold_clips(root, fold):
    dataset = load_detection_dataset(root)
    return [clip for clip in create_clips(dataset.recordings, dataset.classes, 16000) if clip.fold == fold]


def create_standard_settings(data):
    tables = {"scenes": data / "thesis/scenes_train.csv", "test_scenes": data / "thesis/scenes_test.csv"}
    return SceneSettings(hrir=data / "hrir/KEMAR_HRTFs_lfcorr.sofa", **tables, augment=False, hours=5)


def measure_level(ears):
    """A direct implementation of the thesis' active measure_level."""
    power = np.pad(np.square(ears, dtype=float).sum(axis=0), 640)
    frames = np.array([power[start : start + 800].mean() for start in range(0, len(power) - 799, 160)])
    active = np.zeros(len(power), bool)
    for frame in np.flatnonzero(frames > np.percentile(frames, 98) * 1e-4):
        active[160 * frame : 160 * frame + 800] = True
    return 10 * np.log10(power[640:-640][active[640:-640]].mean())


def test_rendered_snrs(data, real):
    plan = plan_mixtures(real, create_standard_settings(data), "train")
    errors = []
    for mixture in plan.mixtures[::30]:
        levels = np.array([measure_level(ears) for ears in render_sources(mixture, plan.hrirs)])
        errors += list(levels[0] - levels - mixture.scene.snrs)
        assert np.sqrt(np.square(render_mixture(mixture, plan.hrirs)).mean(axis=0)).max() == pytest.approx(1, abs=1e-3)
    assert len(errors) > 120 and np.abs(errors).max() < 0.1


def test_the_standard_sets(data, real):
    training, test = (
        plan_mixtures(real, create_standard_settings(data), split).mixtures for split in ("train", "test")
    )
    assert sum(mixture.sample_count for mixture in training) == 5 * 3600 * 16000
    assert len({(mixture.scene_index, mixture.master.label) for mixture in test}) == len(test) == 168 * 13
    assert {p.clip.fold for mixture in test for source in mixture.sources for p in source} == {7, 8}
    for mixture in training:
        assert {p.clip.fold for source in mixture.sources for p in source} == {mixture.master.fold} <= set(range(1, 7))
        by_source = [mixture.get_events(slice(source, source + 1)) for source in range(len(mixture.sources))]
        assert not any(a.overlaps(b) for first, second in combinations(by_source, 2) for a in first for b in second)


def test_plans_are_seeded_and_masters_repeat_whole(bank):
    def fingerprints(seed):
        return plan_mixtures(
            load_detection_dataset(bank), SceneSettings(data_seed=seed), "train"
        ).compute_fingerprints()

    assert fingerprints(1) == fingerprints(1) != fingerprints(2)
    for mixture in plan_mixtures(
        load_detection_dataset(bank), SceneSettings(seconds=30, cut=False, augment=False), "train"
    ).mixtures:
        assert mixture.sample_count == len(mixture.sources[0]) * (mixture.master.sample_count + 16000) >= 30 * 16000


def test_varied_instances_cover_mono_quiet_and_noise_alone(bank):
    plan = plan_mixtures(load_detection_dataset(bank), SceneSettings(seconds=3, min_hours=0), "train")
    audio = [render_mixture(mixture, plan.hrirs) for mixture in plan.mixtures]
    assert {samples.shape for samples in audio} == {(48000, 1), (48000, 2)}
    assert all(np.isfinite(samples).all() for samples in audio)
    assert 0 < min(samples.std() for samples in audio if samples.any()) < 1e-3
    assert any(not mixture.sources[0] and samples.any() for mixture, samples in zip(plan.mixtures, audio, strict=True))


def test_drawn_scenes_have_the_statistics_of_the_thesis(data):
    for drawn, table in (
        (scenes.sample_training_scenes(0), "scenes_train.csv"),
        (scenes.sample_test_scenes(0), "scenes_test.csv"),
    ):
        published = scenes.read_scenes(data / "thesis" / table)
        assert Counter(len(scene.snrs) for scene in drawn) == Counter(len(scene.snrs) for scene in published)
        assert all(abs(snr) <= 20 for scene in drawn for snr in scene.snrs)


def test_scene_tables(tmp_path):
    path = tmp_path / "scenes.csv"
    path.write_text("\ufeffAzimuth_deg;SNR_dB\r\n0 -22,5;0 -3\r\n\r\n")
    assert scenes.read_scenes(path) == [scenes.Scene((0, -22.5), (0, -3))]
    path.write_text("n_src,snr_db,azimuth_deg\n2,0,0 45\n")
    with pytest.raises(SedError, match="line 2: 2 sources, but 1 SNRs"):
        scenes.read_scenes(path)


@pytest.mark.parametrize("kemar", [False, True])
def test_positive_azimuths_are_to_the_left(data, kemar):
    hrirs = load_hrirs(data / "hrir/KEMAR_HRTFs_lfcorr.sofa" if kemar else None, 16000)
    (left, right), front = hrirs.get_response(90), np.square(hrirs.get_response(0)).sum(axis=1)
    assert np.square(left).sum() > 4 * np.square(right).sum()
    assert 8 <= np.argmax(np.correlate(right, left, "full")) - (len(left) - 1) <= 13  # 0.5 to 0.8 ms
    assert front[0] == pytest.approx(front[1], rel=0.3)


@pytest.mark.parametrize("data_type", ["IR", "TF"])
def test_sofa_with_cartesian_positions_elevations_and_delays(tmp_path, data_type):
    responses = np.zeros((3, 2, 64))
    responses[:, :, 4] = [[0.3, 0.3], [1, 0.25], [0.25, 1]]
    with h5py.File(tmp_path / "head.sofa", "w") as sofa:
        sofa["SourcePosition"], sofa["Data.Delay"] = [[0, 1, 1], [0, 2, 0], [0, -2, 0]], [[0, 0], [0, 30], [30, 0]]
        sofa["SourcePosition"].attrs["Type"] = "cartesian"
        if data_type == "IR":
            sofa["Data.IR"], sofa["Data.SamplingRate"] = responses, [48000]
        else:
            spectra = np.fft.rfft(responses)
            sofa["Data.Real"], sofa["Data.Imag"], sofa["N"] = spectra.real, spectra.imag, np.fft.rfftfreq(64, 1 / 48000)
    left, right = load_hrirs(tmp_path / "head.sofa", 16000).get_response(90)
    assert right.max() / left.max() == pytest.approx(0.25, rel=0.01) and right.argmax() - left.argmax() == 10


def test_a_file_that_is_no_sofa_is_named(bank):
    with pytest.raises(SedError, match=r"fold1\.flist: not a usable SOFA"):
        load_hrirs(bank / "fold1.flist", 16000)


def test_block_labels_match_the_thesis(data):
    example = np.load(data / "thesis/labels_example.npz")
    np.testing.assert_array_equal(compute_block_labels(example["y"] == 1, 100), example["y_block"])


def test_instant_labels_and_distractors():
    master, other = (rasterize_events([Event(*span, "a")], ["a", "b"], 400, 100) for span in ((0.1, 1), (2, 3)))
    codes = compute_label_codes(master, other, 100)
    assert np.flatnonzero(codes["instant"][:, 0] == ON).tolist() == list(range(9, 100))
    assert np.flatnonzero(codes["instant"][:, 0] == DISTRACTOR).tolist() == list(range(199, 300))
    assert np.flatnonzero(codes["block"][:, 0] == DISTRACTOR).tolist() == list(range(199, 349))
    assert (codes["block"][:, 1] == OFF).all()


@given(st.lists(st.integers(1, 80), min_size=2, max_size=10))
def test_block_labels_against_their_definition(lengths):
    active, run = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths), np.repeat(np.arange(len(lengths)), lengths)
    for t, code in enumerate(compute_block_labels(active[:, None], 100)[:, 0]):
        touching = sum(lengths[index] for index in set(run[max(0, t - 50) : t + 1]) if index % 2)
        fraction = active[max(0, t - 49) : t + 1].sum() / max(1, min(50, touching))
        assert code == (1 if fraction >= 0.75 else 0 if fraction == 0 else -1)


def test_render_writes_unclipped_audio_and_its_events(bank, tmp_path):
    sedlab("render", bank, "--output", tmp_path / "out", "--count", 12, "--seconds", 3)
    with (tmp_path / "out/events.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert {row["filename"] for row in rows} == {path.name for path in (tmp_path / "out").glob("*.wav")}
    for row in rows:
        samples, rate = soundfile.read(tmp_path / "out" / row["filename"])
        assert samples.shape == (48000, 2) and 0.5 < np.abs(samples).max() < 0.95
        assert samples[int(float(row["onset"]) * rate) : int(float(row["offset"]) * rate) + 80].any()
    assert len(scenes.read_scenes(tmp_path / "out/instances.csv")) == 12
    assert "not empty" in sedlab("render", bank, "--output", tmp_path / "out", ok=False).stderr


def test_synthetic_negatives_sound_and_take_nothing_from_another_fold(bank):
    clips = load_fold_clips(bank, 1)
    negatives, others = (
        synthesize_negatives(clips, 30),
        synthesize_negatives(load_fold_clips(bank, 2), 30),
    )
    assert len({clip.digest for clip in negatives + others}) == 60 and {clip.fold for clip in negatives} == {1}
    assert all(not clip.events and 0 < read_clip_audio(clip).std() < np.inf for clip in negatives)
    assert all(len(read_clip_audio(clip)) == clip.sample_count for clip in negatives)
    changed = {clip.digest for clip in synthesize_negatives(clips[::-1], 30)} - {clip.digest for clip in negatives}
    assert 0 < len(changed) <= 10
