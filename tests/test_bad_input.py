"""Truncated, mislabelled, oversized and newer-format files raise `SedError` and no other exception."""

import json
import resource
import shutil
import struct
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import safetensors.numpy
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import sed
from sed.features.clip_store import ClipFeatureStore
from sed.features.mixture_store import MixtureFeatureStore
from sed.inference.model_file import VERSION
from sed.synthesis.hrirs import load_hrirs
from sed.synthesis.scenes import read_scenes
from sed.training.recipes import load_recipe

FIXTURES = Path(__file__).parent / "fixtures" / "1"
NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 16000)


@pytest.fixture(autouse=True)
def limit_address_space():
    """Make an allocation of a bogus declared size raise `MemoryError`."""
    original_limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (3 << 30), original_limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, original_limits)


def run_model(path):
    model = sed.load(path)
    return model.classify(NOISE, 16000) if isinstance(model, sed.Classifier) else model.detect(NOISE, 16000)


def read_mixture_store(path):
    with MixtureFeatureStore(path, "train") as data:
        data.compute_standardization(list(data.info.folds))


def read_clip_store(path):
    with ClipFeatureStore(path) as data:
        data.read(0)


READERS = {
    "detector.sed": run_model,
    "gmm.sed": run_model,
    "scenes.h5": read_mixture_store,
    "clips.h5": read_clip_store,
}


@pytest.mark.parametrize("name", READERS)
def test_truncated_and_mislabelled_files(tmp_path, name):
    valid, path = (FIXTURES / name).read_bytes(), tmp_path / name
    other_contents = [(FIXTURES / other).read_bytes() for other in READERS if READERS[other] is not READERS[name]]
    for content in [
        b"",
        b"text",
        *(valid[: int(len(valid) * fraction)] for fraction in (0.01, 0.5, 0.99)),
        *other_contents,
    ]:
        path.write_bytes(content)
        for read in (READERS[name], partial(load_hrirs, sample_rate=16000), sed.load("instant").detect):
            with pytest.raises(sed.SedError, match=name):
                read(path)


@pytest.mark.parametrize(
    ("name", "array", "shape"),
    [
        ("scenes.h5", "train/instances", (10**11,)),
        ("scenes.h5", "train/features", (10**11, 64)),
        ("scenes.h5", "train/instant", (5, 2)),
        ("scenes.h5", "train/statistics/1/moments", (2, 10**11)),
        ("clips.h5", "frames", (10**11,)),
        ("clips.h5", "roles/1", (3,)),
        ("clips.h5", "features", (10**11, 10**6)),
    ],
)
def test_feature_store_with_invalid_array_shape(tmp_path, name, array, shape):
    with h5py.File(path := Path(shutil.copy(FIXTURES / name, tmp_path)), "r+") as file:
        dtype = file.pop(array).dtype
        file.create_dataset(array, shape, dtype, chunks=(1,) * len(shape))
    with pytest.raises(sed.SedError, match="damaged"):
        READERS[name](path)


@pytest.mark.parametrize("name", ["scenes.h5", "clips.h5"])
def test_feature_store_of_a_newer_format(tmp_path, name):
    with h5py.File(path := Path(shutil.copy(FIXTURES / name, tmp_path)), "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(sed.SedError, match="needs a newer sedlab"):
        READERS[name](path)


@pytest.mark.parametrize(
    ("directions", "taps", "rate"),
    [(10**10, 64, 48000), (4, 10**10, 48000), (4, 64, 1e12), (4, 64, 0), (4, 64, np.nan)],
)
def test_sofa_file_with_invalid_size_or_rate(tmp_path, directions, taps, rate):
    with h5py.File(tmp_path / "head.sofa", "w") as file:
        file.create_dataset("Data.IR", (directions, 2, taps), float, chunks=(1, 2, 64), fillvalue=1)
        file.create_dataset("SourcePosition", (directions, 3), float, chunks=(1, 3), fillvalue=1)
        file["Data.SamplingRate"] = [rate]
    with pytest.raises(sed.SedError, match="not a usable SOFA file"):
        load_hrirs(tmp_path / "head.sofa", 16000)


def edit_json(**changes):
    return "model.json", lambda content: json.dumps(json.loads(content) | changes)


def edit_arrays(**changes):
    return "member0.safetensors", lambda content: safetensors.numpy.save(safetensors.numpy.load(content) | changes)


@pytest.mark.parametrize(
    ("name", "member", "edit"),
    [
        ("detector.sed", *edit_json(front_end={"name": "auditory"})),
        ("detector.sed", *edit_json(classes=["a"], rules=[{}])),
        ("detector.sed", "network.onnx", lambda content: content[: len(content) // 2]),
        ("gmm.sed", *edit_json(classes=["a"])),
        ("gmm.sed", *edit_json(version=VERSION + 1)),
        ("gmm.sed", *edit_arrays(classes=np.array([10**12]))),
        ("gmm.sed", *edit_arrays(mean=np.zeros(3, np.float32))),
        ("cnn.sed", *edit_arrays(length=np.array([10**12]))),
        ("cnn.sed", "member0.safetensors", lambda content: struct.pack("<Q", 10**15) + content[8:]),
    ],
)
def test_model_with_inconsistent_members(tmp_path, name, member, edit):
    with zipfile.ZipFile(FIXTURES / name) as old, zipfile.ZipFile(tmp_path / name, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, edit(old.read(entry)) if entry == member else old.read(entry))
    with pytest.raises(sed.SedError, match=name):
        run_model(tmp_path / name)


@pytest.mark.parametrize(("offset", "value"), [(22, b"\xff\xff"), (24, b"\xff\xff\xff\x7f"), (24, b"\x01\0\0\0")])
def test_audio_header_with_invalid_channels_or_rate(tmp_path, offset, value):
    soundfile.write(path := tmp_path / "a.wav", NOISE, 16000)
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(value)
    for read in (sed.load("instant").detect, sed.load(FIXTURES / "gmm.sed").classify):
        with pytest.raises(sed.SedError, match=r"a\.wav"):
            read(path)


TOKENS = "filename onset offset event_label label fold snr_db azimuth_deg Selection a.wav dog 0 1 0.5 0,5 -1 1e999 nan"
FRAGMENTS = st.sampled_from(
    [*TOKENS.split(), "epochs:", "space:", "base:", *"\t\t\n\n\n,,; \"'\\#|[]{}:-&*!\0\r\ufeff"]
)


@settings(max_examples=400)
@given(st.lists(FRAGMENTS | st.text(max_size=2), max_size=30).map("".join))
def test_scene_and_recipe_parsers_raise_only_sed_error(tmp_path, text):
    (table := tmp_path / "table.txt").write_text(text, encoding="utf-8")
    with suppress(sed.SedError):
        assert all(scene.snrs[0] == 0 for scene in read_scenes(table))
    with suppress(sed.SedError):
        assert load_recipe(str(table)).batch_size
