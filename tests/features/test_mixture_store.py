import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sed
from sed.features.mixture_store import MixtureFeatureStore, get_frame_slice
from sed.features.preparation import get_cached_mixture_store, write_mixture_store
from sed.synthesis import clips
from sed.synthesis.rendering import render_mixture
from sed.tasks.detection.batches import PackedSequenceSampler
from sed.tasks.detection.data import open_feature_source
from sed.training.recipes import load_recipe

SETTINGS = load_recipe("auditory", {"seconds": 3, "scenes_per_master": 8})


def test_a_set_holds_what_the_front_end_gives(bank, prepared):
    plan, info = open_feature_source(bank, SETTINGS).plan_split("train")
    with MixtureFeatureStore(prepared, "train") as data:
        assert data.info == info
        expected = sed.features.extract(render_mixture(plan.mixtures[5], plan.hrirs), 16000, "auditory")
        np.testing.assert_allclose(data.features[get_frame_slice(data.instances[5])], expected, atol=1e-3)
        frames = np.concatenate([data.features[get_frame_slice(row)] for row in data.select_instances([1, 2])]).astype(
            float
        )
        codes = np.concatenate([data.labels["block"][get_frame_slice(row)] for row in data.select_instances([1, 2])])
        np.testing.assert_allclose(
            data.compute_standardization([1, 2]), [frames.mean(axis=0), frames.std(axis=0)], atol=1e-3
        )
        np.testing.assert_array_equal(
            data.count_class_frames("block", [1, 2]), [(codes == 0).sum(axis=0), (codes > 0).sum(axis=0)]
        )


@given(st.integers(1, 9), st.integers(30, 700), st.sampled_from([1, 4]))
def test_packed_batches_are_instances_end_to_end(prepared, rows, length, stride):
    with MixtureFeatureStore(prepared, "train") as data:
        instances = data.select_instances([1])
        sampler = PackedSequenceSampler(
            instances, np.random.default_rng(length), batch_size=rows, length=length, stride=stride
        )
        features, codes = zip(*sampler.read_batches(data, "instant"), strict=True)
        assert len(features) == len(sampler) and all(batch.shape[1] % stride == 0 for batch in features)
        assert sorted(start for row in sampler.rows for start, _ in row) == instances["start"].tolist()
        widths = [sum(frames for _, frames in row) for row in sampler.rows]
        assert max(widths) - min(widths) <= instances["frames"].max()
        for stored, batches in ((data.features, features), (data.labels["instant"], codes)):
            for row, actual in zip(sampler.rows, np.concatenate(batches, axis=1), strict=True):
                np.testing.assert_array_equal(
                    actual, np.concatenate([stored[a : a + n] for a, n in row])[: min(widths)]
                )


def test_a_failure_half_way_leaves_the_old_file(bank, tmp_path):
    root = shutil.copytree(bank, tmp_path / "bank")
    split = open_feature_source(root, SETTINGS).plan_split("train")
    (root / "bell/bell-02.wav").write_bytes(b"")
    clips._decode_clip.cache_clear()
    (tmp_path / "set.h5").write_text("old")
    with pytest.raises(sed.SedError, match=r"bell-02\.wav"):
        write_mixture_store(tmp_path / "set.h5", [split], {})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bank", "set.h5"]
    assert (tmp_path / "set.h5").read_text() == "old"


def test_the_cache_goes_by_content(bank, tmp_path):
    def cached(root):
        plan, info = open_feature_source(root, SETTINGS).plan_split("train")
        return get_cached_mixture_store(replace(plan, mixtures=plan.mixtures[:2]), info, {})

    root = shutil.copytree(bank, tmp_path / "bank")
    assert cached(root) == cached(bank)
    (root / "bell/bell-02.wav.txt").write_text("0.3 0.6\n")
    assert cached(root) != cached(bank)


def test_newer_and_truncated_sets_are_refused(prepared, tmp_path):
    path = shutil.copy(prepared, tmp_path / "set.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(sed.SedError, match="needs a newer sedlab"):
        MixtureFeatureStore(path, "train")
    path.write_bytes(prepared.read_bytes()[:100_000])
    with pytest.raises(sed.SedError, match="nor a whole set"):
        MixtureFeatureStore(path, "train")
