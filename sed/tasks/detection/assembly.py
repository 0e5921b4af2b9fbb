"""From finished trainings to a detector's model file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sed.export.graphs import export_detector
from sed.features.mixture_store import MixtureFeatureStore, get_frame_slice
from sed.inference.model_file import Architecture, DetectorInfo, DetectorModel
from sed.networks.base import DetectorNetwork
from sed.networks.weights import serialize_weights
from sed.synthesis.scenes import UNMIXED
from sed.tasks.detection.calibration import HeldOutSequence, calibrate_thresholds, compute_quantiles, match_quantiles
from sed.tasks.detection.prediction import predict_logits, select_held_out_instances, select_reference_instances
from sed.training.epochs import load_weight_arrays
from sed.training.results import TrainingSpec, TrainingState
from sed.training.settings import Recipe


def assemble_detector(
    spec: TrainingSpec[Recipe],
    store: MixtureFeatureStore,
    results: Sequence[TrainingState],
    final: TrainingState,
    provenance: dict[str, Any],
) -> DetectorModel:
    """Return the network of `final`, with its balanced point and event rules tuned on the folds' held-out logits."""
    metadata, config = store.info, spec.recipe.network_config
    network = config.build(metadata.front_end.size, len(metadata.classes))
    load_weight_arrays(network, final.get_arrays("weights"))
    for result in results if config.ensembles_folds and spec.recipe.refit else ():
        load_weight_arrays(
            member := config.build(metadata.front_end.size, len(metadata.classes)), result.get_arrays("weights")
        )
        network.add_member(member)
    sequences = [sequence for result in results for sequence in _read_held_out(store, result, network, spec.labels)]
    step_rate = metadata.front_end.frame_rate / config.stride
    calibration = calibrate_thresholds(
        sequences, step_rate, has_synthetic_negatives=metadata.few_negatives, min_logit=config.min_event_logit
    )

    training_folds = [fold for fold in metadata.folds if fold != final.fold]
    training_clips = {clip for fold in training_folds for clip in metadata.clips[fold]}
    provenance = provenance | {
        "training_data": metadata.fingerprint(training_folds),
        **({} if calibration.event_f1 is None else {"val_event_f1": calibration.event_f1}),
        "base": spec.base and spec.base.info.provenance,
    }
    info = DetectorInfo(
        labels=spec.labels,
        classes=tuple(metadata.classes),
        front_end=metadata.front_end,
        architecture=Architecture(network=spec.recipe.network, **config.get_architecture()),
        rules=calibration.rules,
        provenance=provenance,
        training_clips=tuple(sorted(training_clips.union(spec.base.info.training_clips if spec.base else ()))),
    )
    return DetectorModel(
        info, export_detector(network, calibration.offsets), serialize_weights(network), store.read_asset("encoder")
    )


def _read_held_out(
    store: MixtureFeatureStore, result: TrainingState, final_network: DetectorNetwork, labels: str
) -> Iterator[HeldOutSequence]:
    """Yield a fold's held-out logits on the scale of `final_network`.

    The scale of a network's logits grows with its training, so a threshold of one network is invalid for another.
    """
    assert result.fold is not None
    reference_logits = predict_logits(final_network, store, select_reference_instances(store, result.fold))
    final_quantiles = compute_quantiles(np.concatenate(list(reference_logits)))
    logits = match_quantiles(result.arrays["logits"], result.arrays["quantiles"], final_quantiles)
    instances, stride = select_held_out_instances(store, result.fold), final_network.stride
    boundaries = np.cumsum(instances["frames"] // stride)[:-1]
    for instance, instance_logits in zip(instances, np.split(logits, boundaries), strict=True):
        codes, instant_codes = (
            store.labels[name][get_frame_slice(instance)][stride - 1 :: stride] for name in (labels, "instant")
        )
        events = None
        if instance["scene"] == UNMIXED:
            rows = [(store.info.classes.index(e.label), e.onset, e.offset) for e in store.read_events(instance)]
            events = np.reshape(rows, (-1, 3))
        yield HeldOutSequence(instance_logits, codes, instant_codes, instance["sources"] == 1, events)
