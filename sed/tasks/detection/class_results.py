"""Each class's validation events at a detector's event rules, for its model card."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, logit

from sed.audio.activity import find_runs
from sed.features.mixture_store import MixtureFeatureStore, get_frame_slice
from sed.inference.decoder import EventDecoder
from sed.inference.model_file import DetectorModel
from sed.inference.runtime import OnnxNetwork
from sed.synthesis.labels import OFF, is_positive
from sed.tasks.detection.calibration import compute_quantiles, match_quantiles
from sed.tasks.detection.evaluation import score_instance
from sed.tasks.detection.prediction import select_held_out_instances, select_reference_instances
from sed.training.results import TrainingState

_SCORE_MARGIN = 1e-7  # keeps the logit of a saturated float32 score finite


def compute_class_results(
    model: DetectorModel, store: MixtureFeatureStore, results: Sequence[TrainingState]
) -> dict[str, dict[str, float]]:
    """Return each class's `events`, `hits`, `false_alarms` and labelled `hours` in the validation folds.

    An event is a hit if a detection overlaps it. A detection is a false alarm if its class is inactive throughout.
    """
    info, counts = model.info, np.zeros((len(model.info.classes), 4), np.int64)
    columns = {label: column for column, label in enumerate(info.classes)}
    for scores, codes in _iterate_held_out(model, store, results):
        is_detected = np.zeros(codes.shape, bool)
        _, events = EventDecoder(info.classes, info.rules, info.clock).push(scores, end=len(scores) / info.clock.rate)
        for event in events:
            first = int(event.onset * info.clock.rate)
            steps, column = slice(first, max(first + 1, int(event.offset * info.clock.rate))), columns[event.label]
            is_detected[steps, column] = True
            counts[column, 2] += (codes[steps, column] == OFF).all()
        for column in np.flatnonzero(is_positive(codes).any(axis=0)).tolist():
            runs = find_runs(is_positive(codes[:, column]))
            counts[column, :2] += len(runs), sum(bool(is_detected[start:stop, column].any()) for start, stop in runs)
        counts[:, 3] += (codes >= OFF).sum(axis=0)
    return {
        label: {"events": events, "hits": hits, "false_alarms": false_alarms, "hours": steps / info.clock.rate / 3600}
        for label, (events, hits, false_alarms, steps) in zip(info.classes, counts.tolist(), strict=True)
    }


def _iterate_held_out(
    model: DetectorModel, store: MixtureFeatureStore, results: Sequence[TrainingState]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each held-out instance's scores, mapped to the scale of `model`, and its instant label codes."""
    network, stride = OnnxNetwork(model.graph), model.info.architecture.stride
    for result in results:
        assert result.fold is not None
        reference = select_reference_instances(store, result.fold)
        scores = np.concatenate([score_instance(model, network, store, instance)[0] for instance in reference])
        quantiles = compute_quantiles(logit(scores.astype(float).clip(_SCORE_MARGIN, 1 - _SCORE_MARGIN)))
        logits = match_quantiles(result.arrays["logits"], result.arrays["quantiles"], quantiles)
        instances = select_held_out_instances(store, result.fold)
        for instance, part in zip(
            instances, np.split(logits, np.cumsum(instances["frames"] // stride)[:-1]), strict=True
        ):
            codes = store.labels["instant"][get_frame_slice(instance)][stride - 1 :: stride]
            yield expit(part.astype(np.float32)), codes
