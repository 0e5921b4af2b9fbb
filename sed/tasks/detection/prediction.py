"""Running a torch network over whole instances of a feature store."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from sed.features.mixture_store import MixtureFeatureStore, get_frame_slice
from sed.metrics.balanced import FP, TP, compute_scene_rates, count_frames, upsample_to_label_grid
from sed.networks.base import DetectorNetwork
from sed.synthesis.labels import ON, TAGGED

_BATCH_FRAMES, _BATCH_VALUES = 32_000, 2_500_000
_HELD_OUT_HOURS = 6
_REFERENCE_HOURS, _REFERENCE_VALUES = 0.5, 60_000_000


def sample_instances(instances: np.ndarray, max_frames: float) -> np.ndarray:
    """Return a fixed pseudo-random subset, of at least one instance, in storage order."""
    shuffled = np.random.default_rng(0).permutation(instances)
    return np.sort(shuffled[: max(1, int(np.searchsorted(np.cumsum(shuffled["frames"]), max_frames, "right")))])


def select_held_out_instances(store: MixtureFeatureStore, fold: int) -> np.ndarray:
    """Return the validation instances of `fold` on which event rules are tuned."""
    return sample_instances(
        store.select_validation_instances(fold), _HELD_OUT_HOURS * 3600 * store.info.front_end.frame_rate
    )


def select_reference_instances(store: MixtureFeatureStore, fold: int) -> np.ndarray:
    """Return instances that both `fold`'s network and the final one train on. Their logits relate the two scales."""
    front_end = store.info.front_end
    instances = np.concatenate(
        [store.select_validation_instances(other) for other in store.info.folds if other != fold]
    )
    return sample_instances(
        instances, min(_REFERENCE_HOURS * 3600 * front_end.frame_rate, _REFERENCE_VALUES / front_end.size)
    )


def predict_logits(network: DetectorNetwork, store: MixtureFeatureStore, instances: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the logits (steps, classes) of each instance, from zero state and with the look-ahead compensated."""
    stride, delay = network.stride, network.delay_steps
    batch_size = max(1, min(_BATCH_FRAMES, _BATCH_VALUES // len(network.mean)) // int(instances["frames"].max()))
    for batch in np.array_split(instances, -(-len(instances) // batch_size)):
        step_counts = batch["frames"] // stride
        features = np.zeros((len(batch), (step_counts.max() + delay) * stride, len(network.mean)), np.float16)
        for row, instance, frame_count in zip(features, batch, step_counts * stride, strict=True):
            row[:frame_count] = store.features[get_frame_slice(instance)][:frame_count]
            row[frame_count:] = row[frame_count - 1]  # as `OnnxNetwork.flush` pads
        inputs = torch.from_numpy(features).to(network.mean.device).float()
        with torch.no_grad():
            logits = network.eval()(inputs, network.create_state(len(batch)))[0].cpu().numpy()
        yield from (row[delay : delay + step_count] for row, step_count in zip(logits, step_counts, strict=True))


def compute_bac1(
    network: DetectorNetwork,
    store: MixtureFeatureStore,
    instances: np.ndarray,
    labels: str,
    thresholds: np.ndarray | float = 0,
) -> float:
    """Return BAC1 at the classes' logit `thresholds`, or NaN if there is no positive prediction."""
    instance_counts = []
    for instance, logits in zip(instances, predict_logits(network, store, instances), strict=True):
        predicted = upsample_to_label_grid(logits > thresholds, network.stride, instance["frames"])
        codes = store.labels[labels][get_frame_slice(instance)]
        # A tag counts as found in all its frames if the class is predicted in any.
        predicted = np.where(codes == TAGGED, (predicted & (codes == TAGGED)).any(axis=0), predicted)
        instance_counts.append(count_frames(predicted, np.where(codes == TAGGED, ON, codes), test=False))
    counts = np.array(instance_counts)
    if not counts[:, [TP, FP]].any():
        return math.nan
    return compute_scene_rates(counts, instances).compute_accuracy().compute_means()["bac1"]
