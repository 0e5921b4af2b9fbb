"""Averaged embeddings with class targets, for the parts of a network that are fitted in closed form."""

import numpy as np
import torch

from sed.features.background import WINDOW_FRAMES, BackgroundModel, average_windows
from sed.features.mixture_store import MixtureFeatureStore, get_frame_slice
from sed.networks.config import TrainingWindows
from sed.synthesis.labels import TAGGED, UNCLEAR, is_positive
from sed.synthesis.scenes import UNMIXED

_MIN_HOP_FRAMES = 25
_MAX_WINDOW_COUNT = 16_000
_MAX_UNKNOWN_FRACTION = 0.3  # of a negative window; without it, a rejected span of one second would yield none
_FULL_TARGET_FRACTION = 0.5  # of a class's median activity in its windows, from which the target is 1


def collect_windows(store: MixtureFeatureStore, instances: np.ndarray, delay: int) -> TrainingWindows:
    """Return windows of `instances` as a network with a look-ahead of `delay` frames sees them.

    In a large set, windows without a class are thinned out more than those with one.
    """
    hop = max(_MIN_HOP_FRAMES, int(instances["frames"].sum(dtype=np.int64) // _MAX_WINDOW_COUNT))
    means, activities, has_onsets = [], [], np.zeros(len(store.info.classes), bool)
    recorded_frames, is_recorded = np.zeros(len(has_onsets)), np.zeros_like(has_onsets)
    for index, instance in enumerate(instances):
        codes = store.labels["instant"][get_frame_slice(instance)]
        has_onsets |= is_positive(codes).any(axis=0)
        if instance["scene"] == UNMIXED:
            recorded_frames += np.count_nonzero(codes != UNCLEAR, axis=0)
            is_recorded |= (is_positive(codes) | (codes == TAGGED)).any(axis=0)
        ends = np.arange(min(len(codes), delay + 1 + index % _MIN_HOP_FRAMES), len(codes) + delay + 1, _MIN_HOP_FRAMES)
        activity = average_windows(is_positive(codes) | (codes == TAGGED), ends)
        activity[(average_windows(codes == UNCLEAR, ends) > _MAX_UNKNOWN_FRACTION) & (activity == 0)] = np.nan
        period = np.where((activity > 0).any(axis=1), max(1, hop // (4 * _MIN_HOP_FRAMES)), hop // _MIN_HOP_FRAMES)
        is_kept = ((np.arange(len(ends)) + index) % period == 0) & ~np.isnan(activity).all(axis=1)
        is_kept &= ends - WINDOW_FRAMES < len(codes)
        features = torch.from_numpy(store.features[get_frame_slice(instance)]).float()  # NumPy converts more slowly
        means.append(average_windows(features.numpy(), ends[is_kept]))
        activities.append(activity[is_kept])
    activity = np.vstack(activities)
    typical = np.array(
        [np.median(column[column > 0]) if (column > 0).any() else 1 for column in activity.T], np.float32
    )
    content = store.read_asset("background")
    background = BackgroundModel.deserialize(content) if content else None
    targets = np.minimum(1, activity / (_FULL_TARGET_FRACTION * typical))
    recorded_seconds = is_recorded * recorded_frames / store.info.front_end.frame_rate
    return TrainingWindows(np.vstack(means), targets, has_onsets, recorded_seconds, background)
