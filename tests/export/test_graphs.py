import numpy as np
import onnx
import pytest
import torch
from torch import nn

from sed.export.graphs import ExportError, export_classifier, export_detector
from sed.export.quantization import quantize_convolutions
from sed.inference.runtime import OnnxNetwork, create_session
from sed.networks.base import ClassifierNetwork
from sed.networks.lasso import LassoConfig
from sed.networks.layers import ConvolutionalNetwork
from sed.networks.ldnn import LDNN, LDNNConfig
from sed.networks.registry import load_network_config


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def assert_classifier_parity(network, feature_count):
    network.train()(2 * torch.randn(4, 13, feature_count) + 1)  # updates the batch norms' statistics
    session = create_session(export_classifier(network, feature_count))
    for shape in [(1, 1), (4, 13), (1, 70)]:
        x = torch.randn(*shape, feature_count)
        expected = network.eval()(x).softmax(dim=2).mean(dim=1).detach()
        np.testing.assert_allclose(session.run(["probabilities"], {"features": x.numpy()})[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "state_names"),
    [
        (LDNNConfig(conv_channels=0, stride=1, lstm_layers=3, lstm_cells=9), "h0 c0 h1 c1 h2 c2"),
        (LDNNConfig(conv_channels=0, lstm_cells=12, mlp_layers=2, mlp_cells=7), "h0 c0"),
        (LDNNConfig(conv_channels=4, lstm_layers=2, lstm_cells=10), "past0 past1 past2 h0 c0 h1 c1"),
        (LDNNConfig(conv_channels=0, grid_layers=2, lstm_cells=6), "grid0_h0 grid0_c0 grid1_h0 grid1_c0 h0 c0"),
        (LassoConfig(), "past"),
    ],
)
def test_detector_graph_matches_the_network_and_keeps_its_state_names(config, state_names):
    network, features, offsets = config.build(20, 3), torch.randn(1, 48, 20), np.array([0.5, 0, -1])
    network.mean += 0.3
    nn.init.normal_(network.output.weight, std=0.3)
    network(features * 2 + 1, network.create_state(1))  # updates the batch norms' statistics
    with torch.no_grad():
        logits, _ = network.eval()(features, network.create_state(1))
    runtime = OnnxNetwork(export_detector(network, offsets))
    state = runtime.create_state()
    scores = np.concatenate([runtime.run(chunk, state) for chunk in np.split(features[0].numpy(), [4, 24])])
    np.testing.assert_allclose(scores, torch.sigmoid(logits[0] - torch.tensor(offsets)), atol=1e-5)
    assert list(state) == state_names.split() and (runtime.features, runtime.classes) == (20, 3)


@pytest.mark.parametrize("batch_norm", [True, False])
@pytest.mark.parametrize("name", ["dnn", "gru", "cnn", "resnet"])
def test_classifier_graph_matches_the_network(name, batch_norm):
    activation = {} if name == "gru" else {"activation": "elu" if batch_norm else "tanh"}
    config = load_network_config(name)(layers=2, width=5, batch_norm=batch_norm, **activation)
    assert_classifier_parity(config.build(61, 3), 61)


def test_dilation_groups_and_any_pooling_are_exported():
    body = nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=(2, 3), dilation=(2, 3)),
        nn.MaxPool2d((1, 3)),
        nn.Conv2d(4, 4, 3, padding=1, groups=4),
        nn.AvgPool2d((3, 2), stride=(2, 1), padding=(1, 0)),
    )
    assert_classifier_parity(ConvolutionalNetwork(body, 20, 3, dropout=0), 20)


def test_a_length_that_is_traced_as_a_constant_fails_the_export():
    class FixedLength(ClassifierNetwork):
        def forward(self, x):
            return x.sum(dim=1, keepdim=True) / len(x[0])

    with pytest.raises(ExportError, match="probabilities differ"):
        export_classifier(FixedLength(), 4)


def test_incomplete_state_fails_the_export():
    class Forgetful(LDNN):
        def forward(self, features, state):
            logits, next_state = super().forward(features, state)
            return logits, next_state | {"c0": next_state["c0"] * 0}

    with pytest.raises(ExportError, match="scores differ"):
        export_detector(Forgetful(LDNNConfig(conv_channels=0, lstm_cells=8), 5, 2), np.zeros(2))


def test_convolutions_are_quantized_unless_the_outputs_change():
    network = load_network_config("resnet")(layers=1, width=8).build(20, 3)
    network.output.weight.data *= 10
    graph, x = export_classifier(network, 20), torch.randn(24, 30, 20).numpy()
    quantized = quantize_convolutions(graph, x[:16, :20])
    expected, actual = (create_session(g).run(None, {"features": x[16:]})[0] for g in (graph, quantized))
    assert b"QuantizeLinear" in quantized and np.abs(actual - expected).max() < 0.03
    assert [(opset.domain, opset.version) for opset in onnx.load_from_string(quantized).opset_import] == [("", 17)]
    x[0, 0, 0] = 1e4  # as in a band that is empty in nearly every clip
    assert quantize_convolutions(graph, x[:16, :20]) == graph
