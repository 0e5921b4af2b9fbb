import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sed.export.graphs import export_detector
from sed.features.background import BackgroundModel, fit_background_model
from sed.files import REGISTRY_DIRECTORY
from sed.inference.runtime import OnnxNetwork
from sed.networks.gated_tcn import GatedTcnConfig, sum_windows
from sed.networks.ridge import fit_gate, normalize_rows

SIZE = 24
CENTERS = np.random.default_rng(0).normal(size=(12, SIZE)).astype(np.float32)


def sample_cluster(index, count=40, seed=0):
    return CENTERS[index] + np.random.default_rng([index, seed]).normal(0, 0.3, (count, SIZE)).astype(np.float32)


def create_background(indices):
    means = np.vstack([sample_cluster(index, 8, seed=1) for index in indices])
    return BackgroundModel(means, np.repeat(np.arange(len(indices)), 8), tuple(map(str, indices)))


def score(gate, windows):
    return normalize_rows((windows - gate.center) / gate.scale) @ gate.weight.T + gate.bias


WINDOWS, TARGETS = np.vstack([sample_cluster(0), sample_cluster(1)]), np.eye(2, dtype=np.float32).repeat(40, axis=0)


@given(st.integers(1, 60))
def test_window_sums(length):
    x = torch.randn(1, 70, 2, generator=torch.Generator().manual_seed(length))
    torch.testing.assert_close(sum_windows(x, length), x.unfold(1, length, 1).sum(dim=3), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("layer_count", "lookahead"), [(4, 15), (5, 10), (0, 3), (2, 0)])
def test_the_graph_is_causal_up_to_its_lookahead(layer_count, lookahead):
    torch.manual_seed(0)
    network = GatedTcnConfig(tcn_width=8, tcn_layers=layer_count, lookahead=lookahead).build(SIZE, 2)
    network.gate_weight.normal_()
    network.add_member(GatedTcnConfig(tcn_width=8, tcn_layers=layer_count, lookahead=lookahead).build(SIZE, 2))
    network.bypass += 4
    graph, features = OnnxNetwork(export_detector(network, np.zeros(2))), torch.randn(90, SIZE).numpy()
    changed = np.vstack([features[:60], features[60:] + 1])
    differences = np.abs(graph.score_recording(features) - graph.score_recording(changed)).max(axis=1)
    assert len(differences) == 90 and not differences[: 60 - lookahead].any() and differences[60 - lookahead :].any()


def test_the_background_model_lowers_the_scores_of_other_sounds():
    others = np.vstack([sample_cluster(index, seed=2) for index in range(2, 12)])
    without, with_background = (
        fit_gate(WINDOWS, TARGETS, model, 0.5) for model in (None, create_background(range(2, 12)))
    )
    assert score(with_background, others).max() < 0.45 < 0.55 < score(without, others).max()
    assert score(with_background, sample_cluster(0, seed=3))[:, 0].min() > 0.6


def test_components_that_resemble_a_class_are_no_negatives_for_it():
    means = np.vstack([create_background(range(2, 12)).means, np.tile(CENTERS[0], (80, 1))])
    background = BackgroundModel(means, np.append(np.arange(10).repeat(8), [10] * 80), tuple("abcdefghijk"))
    assert score(fit_gate(WINDOWS, TARGETS, background, 0.5), sample_cluster(0, seed=3))[:, 0].mean() > 0.75


def test_unknown_targets_are_not_negatives():
    windows = np.vstack([WINDOWS, sample_cluster(0, seed=4)])
    gate = fit_gate(windows, np.vstack([TARGETS, np.tile([np.nan, 0], (40, 1))]), None, 0.5)
    assert score(gate, sample_cluster(0, seed=3))[:, 0].mean() > 0.9


def test_the_background_level_is_that_of_a_refit_without_each_group():
    background = create_background(range(2, 7))
    gate, peaks = fit_gate(WINDOWS, TARGETS, background, 0.5), []
    inputs = normalize_rows((np.vstack([WINDOWS, background.means]) - gate.center) / gate.scale)
    inputs, targets = np.column_stack([inputs, np.ones(len(inputs))]), np.vstack([TARGETS, np.zeros((40, 2))])
    scale = np.append(np.ones(80), np.full(40, 2**0.5))[:, None]  # components have twice the weight
    for group in range(5):
        is_held_out = np.append(np.zeros(80, bool), background.groups == group)
        kept = (scale * inputs)[~is_held_out]
        weights = np.linalg.solve(kept.T @ kept + 0.5 * np.eye(SIZE + 1), kept.T @ targets[~is_held_out])
        peaks.append((inputs[is_held_out] @ weights).max(axis=0))
    np.testing.assert_allclose(gate.background_level, np.sort(peaks, axis=0)[-4:].mean(axis=0), atol=1e-3)


def test_a_fitted_background_model_survives_serialization():
    model = fit_background_model({"a": [sample_cluster(0, 400)], "b": [sample_cluster(1, 100)]}, 6)
    restored = BackgroundModel.deserialize(model.serialize())
    np.testing.assert_allclose(restored.means, model.means, atol=0.02)
    np.testing.assert_allclose(restored.drop_groups(["a"]).means.mean(axis=0), CENTERS[1], atol=0.15)


@pytest.mark.parametrize(("name", "size"), [("whisper-tiny", 1536), ("whisper-base", 2048), ("whisper-small", 3072)])
def test_bundled_background_models(name, size):
    content = (REGISTRY_DIRECTORY / "backgrounds" / f"{name}.safetensors").read_bytes()
    assert BackgroundModel.deserialize(content).means.shape[1] == size and len(content) < 4_000_000
