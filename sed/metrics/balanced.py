"""Balanced accuracy after Algorithm 2 of the thesis: frame counts, rates for each scene, and their means."""

from dataclasses import dataclass

import numpy as np

from sed.synthesis.labels import OFF, is_positive
from sed.synthesis.scenes import MAX_SOURCES

TP, FN, TN, FP = range(4)


def upsample_to_label_grid(scores: np.ndarray, stride: int, frames: int) -> np.ndarray:
    """Return, for each of `frames` label frames, the latest score that is available at its end; 0 before the first.

    Args:
        scores: An array (steps, ...).
        stride: The number of label frames in a step.
    """
    padded = np.concatenate([np.zeros((1, *scores.shape[1:]), scores.dtype), scores])
    return padded[np.arange(1, frames + 1) // stride]


def count_frames(predicted: np.ndarray, codes: np.ndarray, *, test: bool) -> np.ndarray:
    """Return the TP, FN, TN and FP counts of one mixture as an array (4, classes).

    Args:
        predicted: Boolean predictions (frames, classes).
        codes: Label codes of the same shape.
        test: Whether a class that is active only on a distractor is masked, instead of positive.
    """
    positive, negative = is_positive(codes, test=test), codes == OFF
    return np.count_nonzero(
        [positive & predicted, positive & ~predicted, negative & ~predicted, negative & predicted], axis=1
    )


def _divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), np.nan), where=denominator > 0)


def _compute_nanmean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the weighted mean over the first axis, ignoring NaN."""
    return _divide_or_nan(np.nansum(values * weights, axis=0), np.sum(~np.isnan(values) * weights, axis=0))


@dataclass(frozen=True)
class Accuracy:
    """Sensitivity and specificity as arrays (classes,). NaN for a class without positives or without negatives."""

    sensitivity: np.ndarray
    specificity: np.ndarray

    def compute_class_metrics(self) -> dict[str, np.ndarray]:
        """Return `bac1`, `bac2`, `sensitivity` and `specificity` as arrays (classes,)."""
        sensitivity, specificity = self.sensitivity, self.specificity
        return {
            "bac1": (sensitivity + specificity) / 2,
            "bac2": 1 - np.sqrt(((1 - sensitivity) ** 2 + (1 - specificity) ** 2) / 2),
            "sensitivity": sensitivity,
            "specificity": specificity,
        }

    def compute_means(self) -> dict[str, float]:
        """Return the mean of each metric over the classes for which it is defined."""
        return {name: float(_compute_nanmean(values)) for name, values in self.compute_class_metrics().items()}


@dataclass(frozen=True)
class SceneRates:
    """Sensitivity and specificity as (scenes, classes), with each scene's source count and mean SNR."""

    sensitivity: np.ndarray
    specificity: np.ndarray
    sources: np.ndarray
    snr: np.ndarray

    def compute_accuracy(self, selection: np.ndarray | slice = slice(None)) -> Accuracy:
        """Return the mean rates of the scenes at `selection`, giving each source count the same weight."""
        sources = self.sources[selection]
        weights = 1 / np.bincount(sources)[sources, None]
        return Accuracy(
            _compute_nanmean(self.sensitivity[selection], weights),
            _compute_nanmean(self.specificity[selection], weights),
        )


def compute_scene_rates(counts: np.ndarray, instances: np.ndarray, weights: np.ndarray | float = 1.0) -> SceneRates:
    """Return the rates of each scene. Within a scene, each mixture's counts are normalized by its frame count.

    Args:
        counts: The results of `count_frames`, as an array (mixtures, 4, classes).
        instances: The mixtures' records in the feature store, with the fields `scene`, `sources` and `snr`.
        weights: How often each mixture counts.
    """
    fractions = counts / np.maximum(1, counts.sum(axis=1, keepdims=True)) * np.reshape(weights, (-1, 1, 1))
    scenes = instances["scene"].astype(np.int64) * (MAX_SOURCES + 1) + instances["sources"]
    order = np.argsort(scenes, kind="stable")
    starts = np.unique(scenes[order], return_index=True)[1]
    totals, first = np.add.reduceat(fractions[order], starts).swapaxes(0, 1), order[starts]
    sensitivity = _divide_or_nan(totals[TP], totals[TP] + totals[FN])
    specificity = _divide_or_nan(totals[TN], totals[TN] + totals[FP])
    return SceneRates(sensitivity, specificity, instances["sources"][first], instances["snr"][first])
