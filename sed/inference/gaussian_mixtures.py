"""Scorers of the classifier members that are not ONNX graphs. They take standardized (frames, features)."""

import numpy as np

from sed.networks.gaussian_mixtures import (
    GaussianMixture,
    TotalVariability,
    UniversalBackgroundModel,
    normalize_posteriors,
    normalize_vectors,
    split_batches,
    stack_moments,
)


class MixtureScorer:
    """Scores each class by the mean log-likelihood of a frame under its mixture. All mixtures have the same size."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._class_count = int(arrays["classes"][0])
        self._matrix, self._bias = GaussianMixture.from_arrays(arrays).get_linear_form()
        if len(self._bias) % self._class_count:
            raise ValueError("the number of components is not a multiple of the number of classes")

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        total = np.zeros(self._class_count)
        for batch in split_batches(frames, len(self._bias)):
            log_densities = stack_moments(batch) @ self._matrix + self._bias
            total += normalize_posteriors(log_densities.reshape(len(batch), self._class_count, -1)).sum(axis=0)
        return total / len(frames)


class IVectorScorer:
    """Scores each class by the cosine between its target and the clip's projected i-vector."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._background = UniversalBackgroundModel(GaussianMixture.from_arrays(arrays))
        self._variability, self._arrays = TotalVariability(arrays["variability"]), arrays

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        counts, sums = self._background.compute_statistics(frames)
        ((vector, _),) = self._variability.compute_posteriors(counts[None], sums[None])
        projected = (normalize_vectors(vector) - self._arrays["centre"]) @ self._arrays["projection"]
        return self._arrays["targets"] @ normalize_vectors(projected)
