"""Pretrained encoders against `transformers`, and ONNX encoders against their contract."""

import os
import sys

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import run, synthesize_tone, write_onnx_encoder
from torch.nn.functional import layer_norm

import sed
from sed.export.encoders.conversion import export_encoder, load_checkpoint
from sed.export.encoders.loading import load_encoder
from sed.export.encoders.sources import PRETRAINED_ENCODERS, download_checkpoint
from sed.features import FrontEnd
from sed.features.encoder import Encoder, slice_reflected
from sed.features.extractors import create_extractor
from sed.onnx_sessions import create_session

AUDIO = (np.tile(synthesize_tone(), 2) * np.linspace(0.02, 0.3, 32000)).astype(np.float32)


@pytest.fixture(scope="module")
def whisper_directory():
    try:
        return download_checkpoint(PRETRAINED_ENCODERS["whisper-tiny"])
    except sed.SedError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="module")
def whisper(whisper_directory):
    return load_encoder(str(whisper_directory))


def concatenate_layers(hidden_states):
    return torch.cat([layer_norm(values, values.shape[-1:]) for values in hidden_states], dim=2).numpy()


@torch.no_grad()
def test_whisper_equals_transformers_on_a_short_window(whisper_directory, whisper):
    """The reference is `transformers`' own forward pass, configured for 2 s instead of 30."""
    reference = transformers.WhisperModel.from_pretrained(whisper_directory).encoder.eval()
    reference.config.max_source_positions = 100
    reference.embed_positions = torch.nn.Embedding.from_pretrained(reference.embed_positions.weight[:100])
    reference.layer_norm = torch.nn.Identity()
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(whisper_directory, chunk_length=2)
    log_mel = extractor(AUDIO - AUDIO.mean(), sampling_rate=16000, return_tensors="pt").input_features
    log_mel += 1.25 - log_mel.max()  # sedlab normalizes each window to its peak
    expected = concatenate_layers(reference(log_mel, output_hidden_states=True).hidden_states[1:])

    graph = export_encoder(load_checkpoint(whisper_directory), int8=False)
    np.testing.assert_allclose(create_session(graph).run(None, {"log_mel": log_mel.numpy()})[0], expected, atol=2e-3)
    config, quantized = whisper
    assert config.name == "whisper-tiny" and len(quantized) < len(graph) / 2
    for tested_graph, min_cosine in ((graph, 0.999), (quantized, 0.99)):
        actual = Encoder(FrontEnd(name="encoder", encoder=config), tested_graph).embed(
            slice_reflected(AUDIO[:, None], -200, 32200)
        )
        assert np.vdot(actual, expected) / np.linalg.norm(actual) / np.linalg.norm(expected) > min_cosine


@torch.no_grad()
def test_ast_equals_transformers_on_a_random_config(tmp_path):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 5, "num_attention_heads": 2, "intermediate_size": 32}
    reference = transformers.ASTModel(transformers.ASTConfig(**shape, max_length=198)).eval()
    reference.embeddings.position_embeddings.normal_()
    reference.save_pretrained(tmp_path)
    (extractor := transformers.ASTFeatureExtractor(max_length=198)).save_pretrained(tmp_path)
    bands = extractor(AUDIO, sampling_rate=16000, return_tensors="pt").input_values
    hidden_states = reference(bands, output_hidden_states=True).hidden_states[1:5]
    expected = concatenate_layers(hidden_states)[:, 2:].reshape(1, 12, -1, 64).mean(axis=1)

    encoder = load_checkpoint(tmp_path)
    actual_bands = encoder.compute_filter_bank(torch.from_numpy(AUDIO)[None])
    np.testing.assert_allclose(actual_bands.transpose(1, 2), bands, atol=5e-3)
    np.testing.assert_allclose(encoder.embed_filter_bank(actual_bands), expected, atol=1e-2)
    config, graph = load_encoder(str(tmp_path))
    assert sed.features.extract(AUDIO, 16000, FrontEnd(name="encoder", encoder=config), encoder_graph=graph).shape == (
        99,
        64,
    )


@pytest.fixture(scope="module")
def encoders(whisper, tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoders")
    paths = (
        write_onnx_encoder(directory / "free.onnx"),
        write_onnx_encoder(directory / "fixed.onnx", input_length=24000),
    )
    return [whisper, *(load_encoder(str(path)) for path in paths)]


@settings(max_examples=12)
@given(st.lists(st.integers(0, len(AUDIO)), max_size=6).map(sorted), st.integers(0, 2), st.sampled_from([1, 2]))
def test_embeddings_do_not_depend_on_the_chunks(encoders, split_indices, index, time_scale):
    config, graph = encoders[index]
    front_end = FrontEnd(name="encoder", encoder=config, time_scale=time_scale)
    extractor = create_extractor(front_end, 1, graph)
    actual = np.concatenate([*map(extractor.push, np.split(AUDIO[:, None], split_indices)), extractor.flush()])
    assert len(actual) == 100 * time_scale - 1
    np.testing.assert_array_equal(actual, sed.features.extract(AUDIO, 16000, front_end, encoder_graph=graph))


def test_gain_offset_and_channels_barely_change_embeddings(whisper):
    front_end, graph = FrontEnd(name="encoder", encoder=whisper[0]), whisper[1]
    expected = sed.features.extract(AUDIO, 16000, front_end, encoder_graph=graph)
    for variant in (AUDIO / 100, AUDIO + 0.3, AUDIO[:, None] * [1, -1], AUDIO[:, None] * [0, 1]):
        assert np.mean(sed.features.extract(variant, 16000, front_end, encoder_graph=graph) * expected) > 0.99
    for sample_count in (0, 1, 640, 700):
        silence = sed.features.extract(np.zeros(sample_count), 16000, front_end, encoder_graph=graph)
        assert len(silence) == max(0, sample_count // 320 - 1) and np.isfinite(silence).all()


def test_unusable_encoders_are_named_with_the_cause(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(write_onnx_encoder(tmp_path / "whole.onnx").read_bytes()[:500])
    for name, config in (("bert", '{"model_type": "bert"}'), ("pickled", '{"model_type": "whisper"}')):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(config)
        (tmp_path / name / "pytorch_model.bin").write_bytes(b"never loaded")
    causes = {
        "cut.onnx": "not a usable ONNX",
        "bert": "model_type is bert",
        "pickled": "model.safetensors",
        "none": "no such",
    }
    for name, cause in causes.items():
        with pytest.raises(sed.SedError, match=cause):
            load_encoder(str(tmp_path / name))


def test_offline_the_error_names_the_directory_option(tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "SEDLAB_CACHE": str(tmp_path)}
    script = "from sed.export.encoders.loading import load_encoder; load_encoder('whisper-base')"
    errors = run(sys.executable, "-c", script, env=environment, ok=False).stderr
    assert "Downloading openai/whisper-base" in errors and "--encoder DIRECTORY" in errors
