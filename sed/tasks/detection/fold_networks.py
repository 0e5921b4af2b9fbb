"""The networks that a detector's validation trained, which are kept for comparisons with later detectors."""

import json
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import safetensors.numpy

from sed.errors import SedError
from sed.features.mixture_store import MixtureStoreMetadata
from sed.inference.model_file import DetectorInfo, DetectorModel, serialize_arrays
from sed.networks.base import DetectorNetwork
from sed.networks.config import DetectorConfig
from sed.networks.registry import load_network_config
from sed.tasks.comparison import NotComparable, ValidatedModel
from sed.training.epochs import load_weight_arrays
from sed.training.results import Arrays, TrainingSpec, TrainingState

_CLIPS_KEY = "training_clips"


class FoldNetwork(NamedTuple):
    """A network, the fold that it did not train on (None for the final one), and the digests that it did."""

    fold: int | None
    network: DetectorNetwork
    training_clips: frozenset[str]


def serialize_fold_networks(
    spec: TrainingSpec, metadata: MixtureStoreMetadata, results: Sequence[TrainingState]
) -> bytes:
    """Return safetensors with each fold's weights as FOLD/NAME, matrices in float16, and its digests as JSON."""
    arrays, clips_by_fold = {}, {}
    for result in results:
        for name, values in result.get_arrays("weights").items():
            arrays[f"{result.fold}/{name}"] = values.astype(np.float16) if values.ndim > 1 else values
        clips = {clip for fold, digests in metadata.clips.items() if fold != result.fold for clip in digests}
        clips_by_fold[result.fold] = sorted(clips.union(spec.base.info.training_clips if spec.base else ()))
    return serialize_arrays(arrays | {_CLIPS_KEY: np.frombuffer(json.dumps(clips_by_fold).encode(), np.uint8)})


def load_networks(validated: ValidatedModel[DetectorModel]) -> list[FoldNetwork]:
    """Return a detector's fold networks, if it has any, and then its final network.

    Raises:
        NotComparable: If its network's module is not installed.
    """
    info, networks = validated.model.info, []
    if validated.fold_models:
        arrays = safetensors.numpy.load(validated.fold_models)
        for fold, clips in json.loads(arrays[_CLIPS_KEY].tobytes()).items():
            weights = {key.partition("/")[2]: values for key, values in arrays.items() if key.startswith(f"{fold}/")}
            networks.append(FoldNetwork(int(fold), _build_network(info, weights), frozenset(clips)))
    final = _build_network(info, safetensors.numpy.load(validated.model.weights))
    return [*networks, FoldNetwork(None, final, frozenset(info.training_clips))]


def _build_network(info: DetectorInfo, weights: Arrays) -> DetectorNetwork:
    try:
        config_class = load_network_config(info.architecture.network)
    except SedError:
        raise NotComparable(f"install the package that provides its network, {info.architecture.network}") from None
    settings = {name: value for name, value in info.architecture if name in config_class.model_fields}
    config = cast(DetectorConfig, config_class(**settings))
    network = config.build(info.front_end.size, len(info.classes))
    while config.ensembles_folds and len(network.state_dict()) < len(weights):
        network.add_member(config.build(info.front_end.size, len(info.classes)))
    load_weight_arrays(network, weights)
    return network
