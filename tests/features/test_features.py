import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

import sed
from sed.audio.resampling import Resampler
from sed.features import FrontEnd
from sed.features.extractors import create_extractor
from sed.features.filterbank import STATE_SIZE, apply_filter_bank

NOISE = (
    np.random.default_rng(0).standard_normal((24000, 2), np.float32)
    * np.linspace(0.01, 0.3, 24000, dtype="f4")[:, None]
)
SPLIT_INDICES = st.lists(st.integers(0, len(NOISE)), max_size=12).map(sorted)


def resample(samples, rate):
    resampler = Resampler(rate, samples.shape[1], 16000)
    return np.concatenate([resampler.push(samples), resampler.flush()])


@pytest.mark.parametrize("name", ["am_tone", "noise_steps"])
def test_thesis_features_match_the_two_ears_front_end(data, name):
    samples, rate = soundfile.read(data / "afe" / f"{name}.wav")
    features, reference = (
        sed.features.extract(samples, rate, "thesis"),
        np.load(data / "afe" / f"{name}.npz")["features"],
    )
    assert features.dtype == np.float32 and features.shape == reference.shape
    assert np.abs(features - reference).mean() < 1e-4


@given(SPLIT_INDICES, st.sampled_from(["auditory", "logmel", "thesis"]))
def test_split_equals_whole(split_indices, name):
    extractor = create_extractor(FrontEnd(name=name), 2)
    parts = [*map(extractor.push, np.split(NOISE, split_indices)), extractor.flush()]
    np.testing.assert_allclose(np.concatenate(parts), sed.features.extract(NOISE, 16000, name), atol=1e-4)


@pytest.mark.parametrize("name", ["auditory", "logmel"])
def test_a_frame_depends_on_nothing_after_its_end(name):
    changed = NOISE.copy()
    changed[160 * 102 :] *= 30
    actual, expected = (sed.features.extract(samples, 16000, name) for samples in (NOISE, changed))
    np.testing.assert_allclose(actual[:101], expected[:101], atol=1e-5)
    assert np.abs(actual[102] - expected[102]).max() > 0.01


@pytest.mark.parametrize("name", ["auditory", "logmel", "thesis"])
@pytest.mark.parametrize("samples", [0, 1, 319, 320, 2100, 16001])
def test_short_and_silent_input(name, samples):
    features = sed.features.extract(np.zeros(samples), 16000, name)
    assert features.shape == (max(0, samples // 160 - 1), FrontEnd(name=name).size)
    assert np.isfinite(features).all()


@pytest.mark.parametrize("name", ["auditory", "logmel"])
def test_level_and_dead_channels_do_not_matter(name):
    plain = sed.features.extract(NOISE[:, 0], 16000, name)
    for variant in (NOISE[:, 0] / 10, NOISE * [1, 0], NOISE[:, :1] * [1, 1]):
        assert np.abs(sed.features.extract(variant, 16000, name) - plain).mean() < 5e-3


def test_silence_leaves_no_denormals_in_the_filters():
    state = np.zeros((1, STATE_SIZE), np.float32)
    apply_filter_bank(np.pad(NOISE[:1600, :1].T, ((0, 0), (0, 16000 * 30))), state, pool=40)
    assert not state.any()


@given(SPLIT_INDICES, st.sampled_from([8000, 11025, 22050, 44100, 48000, 192000]), st.booleans())
def test_resampling_in_chunks_even_from_a_saved_state(split_indices, rate, restores_state):
    resampler, parts = Resampler(rate, 2, 16000), []
    for chunk in np.split(NOISE, split_indices):
        parts.append(resampler.push(chunk))
        if restores_state:
            state, resampler = resampler.state, Resampler(rate, 2, 16000)
            resampler.state.update(state)
    np.testing.assert_allclose(np.concatenate([*parts, resampler.flush()]), resample(NOISE, rate), atol=1e-5)


@pytest.mark.parametrize("rate", [8000, 44100, 96000])
def test_resampling_keeps_time(rate):
    actual, expected = resample(NOISE, rate), soxr.resample(NOISE, rate, 16000)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual[500:-500], expected[500:-500], atol=1e-5)
