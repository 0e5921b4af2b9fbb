from dataclasses import replace

import torch
from support import PROJECT

from sed.inference.model_file import Architecture, read_model
from sed.networks.gated_tcn import GatedTcnConfig
from sed.networks.weights import serialize_weights
from sed.tasks.comparison import ValidatedModel
from sed.tasks.detection.fold_networks import load_networks


def test_an_ensemble_is_rebuilt_with_all_its_members():
    model, config = read_model(PROJECT / "tests/fixtures/1/detector.sed"), GatedTcnConfig(tcn_width=4, tcn_layers=1)
    sizes = model.info.front_end.size, len(model.info.classes)
    network = config.build(*sizes)
    for _ in range(2):
        network.add_member(config.build(*sizes))
    info = model.info.replace(architecture=Architecture(network="gated_tcn", **config.get_architecture()))
    (final,) = load_networks(ValidatedModel(replace(model, info=info, weights=serialize_weights(network))))
    torch.testing.assert_close(final.network.state_dict(), network.state_dict(), atol=1e-3, rtol=1e-3)
