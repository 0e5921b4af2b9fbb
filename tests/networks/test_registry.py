"""Networks in another package train, export and load without a change to `sed`."""

import os
import re
import shutil
import sys

import numpy as np
import pytest
from support import PROJECT, run

import sed
from sed.features.mixture_store import MixtureFeatureStore
from sed.inference.runtime import OnnxNetwork
from sed.networks.registry import load_network_config
from sed.search.space import build_distributions
from sed.tasks.classification.data import prepare_clip_store
from sed.tasks.detection.evaluation import score_instance
from sed.tasks.detection.prediction import predict_logits
from sed.tasks.folds import assemble_model, train_to_completion
from sed.training.epochs import load_weight_arrays
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState

CENTROID = """
import numpy as np, torch
from sed.networks.base import ClassifierNetwork
from sed.networks.config import EstimatorConfig

class Centroid(ClassifierNetwork):
    def __init__(self, centroids):
        super().__init__()
        self.output = torch.nn.Linear(*centroids.T.shape)
        self.output.load_state_dict({"weight": centroids, "bias": -centroids.square().sum(dim=1) / 2})

    def forward(self, x):
        return self.output(x.mean(dim=1, keepdim=True))

class CONFIG(EstimatorConfig):
    def fit(self, clips, rng):
        means = np.stack([clips.read_frames(index).mean(axis=0) for index in clips.indices])
        return Centroid(torch.tensor(np.stack([means[clips.labels == c].mean(0) for c in range(clips.class_count)])))
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """An installed package with the network of docs/architecture.md, and a closed-form classifier."""
    directory = tmp_path_factory.mktemp("plugin")
    source = re.search(r"```python\n(# tcn\.py.*?)```", (PROJECT / "docs/architecture.md").read_text(), re.DOTALL)[1]
    (directory / "example_tcn.py").write_text(source)
    (directory / "example_centroid.py").write_text(CENTROID)
    (metadata := directory / "example-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: example\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[sedlab.networks]\nexample_tcn = example_tcn\nexample_centroid = example_centroid\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        yield directory


def test_a_detector_with_look_ahead(plugin, prepared):
    recipe = load_recipe("default", {"network": "example_tcn", "channels": 16, "batch_size": 4, "refit": False})
    assert set(build_distributions(recipe)) == {"channels", "learning_rate"}
    spec = TrainingSpec(recipe, prepared, "instant")
    result = train_to_completion(spec, TrainingState(3, 3))
    model = assemble_model(spec, [result], result)
    assert result.score > 0.7 and model.info.architecture.channels == 16

    network = recipe.network_config.build(model.info.front_end.size, 4)
    load_weight_arrays(network, result.get_arrays("weights"))
    with MixtureFeatureStore(prepared, "train") as store:
        (logits,) = predict_logits(network, store, store.instances[:1])
        scores, _ = score_instance(model, OnnxNetwork(model.graph), store, store.instances[0])
    assert network.delay_steps == 2 and len(scores) == store.instances["frames"][0] // 4
    offsets = logits - np.log(scores / (1 - scores))
    assert np.ptp(offsets, axis=0).max() < 0.05


def test_the_command_line_trains_a_plugin_and_its_model_loads_without_it(plugin, prepared, tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(plugin), str(PROJECT)])}
    options = "--network", "example_tcn", "--channels", 8, "--epochs", 1, "--folds", 3, "--refit", "false"
    run(sys.executable, "-m", "sed", "train", prepared, *options, "--output", "m.sed", cwd=tmp_path, env=environment)
    script = "import sed, sys; print(sed.load('m.sed').info.architecture.network, 'torch' in sys.modules)"
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout == "example_tcn False\n"


def test_a_closed_form_classifier(plugin, bank, tmp_path):
    for label in ("motor", "siren"):
        shutil.copytree(bank / label, tmp_path / "clips" / label)
    (tmp_path / "centroid.yaml").write_text("base: gmm\nnetwork: example_centroid\nfeatures: logmel60\n")
    path, _, recipe = prepare_clip_store(tmp_path / "clips", load_recipe(str(tmp_path / "centroid.yaml")), ())
    spec = TrainingSpec(recipe, path, "classifier")
    result = train_to_completion(spec, TrainingState(1, 1))
    classifier = sed.Classifier(assemble_model(spec, [result], result))
    assert result.metrics["val_accuracy"] == 1 and classifier.classify(bank / "siren/siren-01.wav").label == "siren"


@pytest.mark.parametrize("name", ["base", "os", "../ldnn"])
def test_only_networks_are_loaded_by_name(name):
    with pytest.raises(sed.SedError, match=r"there is no network .*, only cnn, dnn"):
        load_network_config(name)
