import pytest
import torch

from sed.networks.ldnn import LDNNConfig


def build_ldnn(feature_count, **settings):
    torch.manual_seed(0)
    return LDNNConfig(**{"conv_channels": 0, "keep": 1, **settings}).build(feature_count, 2)


def test_grid_lstm_matches_a_block_by_block_reference():
    network = build_ldnn(4, stride=1, grid_layers=2, lstm_cells=5).eval()
    features, time_states, outputs = torch.randn(1, 7, 4), [(torch.zeros(1, 5), torch.zeros(1, 5))] * 2, []

    def apply_gates(gates, c):
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        c = forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * c.tanh(), c

    for frame in features.unbind(1):
        h, c = network.bottom(frame).chunk(2, dim=1)
        for depth, block in enumerate(network.grid):
            inputs, time = torch.cat([time_states[depth][0], h], dim=1), block.time
            weights = torch.cat([time.weight_hh_l0, time.weight_ih_l0], dim=1)
            gates = inputs @ weights.T + time.bias_ih_l0 + time.bias_hh_l0
            time_states[depth] = apply_gates(gates, time_states[depth][1])
            h, c = apply_gates(block.depth(inputs), c)
        outputs.append(h)
    expected = network.output(network.lstm(torch.stack(outputs))[0]).transpose(0, 1)
    torch.testing.assert_close(network(features, network.create_state(1))[0], expected)


def test_initialization_and_weight_drop():
    network, features = build_ldnn(5, lstm_cells=16, keep=0.5), torch.randn(3, 40, 5)
    for gate in network.lstm.weight_hh_l0.chunk(4):
        torch.testing.assert_close(gate @ gate.T, torch.eye(16))
    assert (network.lstm.bias_ih_l0 + network.lstm.bias_hh_l0).tolist() == [0] * 16 + [1] * 16 + [0] * 32
    network(features, network.create_state(3))[0].sum().backward()
    assert (network.lstm.weight_hh_l0.grad == 0).float().mean() == pytest.approx(0.5, abs=0.07)
    assert network.lstm.weight_ih_l0.grad.all()
    without_dropout = build_ldnn(5, lstm_cells=16)
    torch.testing.assert_close(*(net.eval()(features, net.create_state(3))[0] for net in (network, without_dropout)))


def test_variational_dropout_uses_one_mask_per_sequence():
    network = build_ldnn(200, stride=1, keep=0.5, variational=True)
    features = torch.randn(2, 6, 200, requires_grad=True)
    network(features, network.create_state(2))[0].sum().backward()
    dropped = features.grad == 0
    assert (dropped == dropped[:, :1]).all() and (dropped[0] != dropped[1]).any()


def test_parameter_groups_do_not_depend_on_the_order_of_layers():
    network = build_ldnn(5, lstm_cells=4)
    network.added_last = torch.nn.Linear(3, 3)
    groups = network.get_parameter_groups()
    assert [*map(id, groups.output)] == [id(network.output.weight)]
    assert id(network.added_last.weight) in map(id, groups.hidden)
    assert sorted(id(p) for group in groups for p in group) == sorted(map(id, network.parameters()))
