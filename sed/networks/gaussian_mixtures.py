"""Diagonal Gaussian mixtures and total variability in NumPy, as both training and inference use them."""

from typing import NamedTuple, Self

import numpy as np

_BATCH_VALUES = 1 << 19


class GaussianMixture(NamedTuple):
    """`weights` is (components,); `means` and `variances` are (components, features)."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """Return the mixture that a classifier member's arrays hold."""
        return cls(*(arrays[name] for name in cls._fields))

    def get_linear_form(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix and bias that map `stack_moments(frames)` to each component's weighted log density."""
        precisions = 1 / self.variances
        constants = np.sum(self.means**2 * precisions + np.log(2 * np.pi * self.variances), axis=1)
        return np.hstack([self.means * precisions, -precisions / 2]).T, np.log(self.weights) - constants / 2


def stack_moments(frames: np.ndarray) -> np.ndarray:
    """Return (frames, 2 * features): the features and their squares."""
    return np.hstack([frames, frames**2])


def normalize_posteriors(log_densities: np.ndarray) -> np.ndarray:
    """Convert the last axis to posteriors in place, and return the log-likelihoods."""
    peaks = log_densities.max(axis=-1, keepdims=True)
    log_densities -= peaks
    np.exp(np.maximum(log_densities, -50, out=log_densities), out=log_densities)  # denormal numbers are slow
    totals = log_densities.sum(axis=-1, keepdims=True)
    log_densities /= totals
    return (peaks + np.log(totals))[..., 0]


def split_batches(frames: np.ndarray, component_count: int) -> list[np.ndarray]:
    """Split (frames, features) so that each batch's posteriors fit the CPU cache."""
    return np.array_split(frames, len(frames) * max(component_count, frames.shape[1]) // _BATCH_VALUES + 1)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to unit length."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-20)


class UniversalBackgroundModel:
    """A mixture over all classes, which summarizes a clip as Baum-Welch statistics."""

    def __init__(self, mixture: GaussianMixture) -> None:
        self.mixture = mixture
        self._matrix, self._bias = mixture.get_linear_form()

    def compute_statistics(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the occupancies (components,) and the centered, whitened sums (components * features,)."""
        counts, sums = np.zeros_like(self._bias), np.zeros_like(self.mixture.means)
        for batch in split_batches(frames, len(counts)):
            normalize_posteriors(posteriors := stack_moments(batch) @ self._matrix + self._bias)
            counts += posteriors.sum(axis=0)
            sums += posteriors.T @ batch
        return counts, ((sums - counts[:, None] * self.mixture.means) / np.sqrt(self.mixture.variances)).ravel()


class TotalVariability:
    """The matrix T of M = m + T y, as (components, features, dimensions) in the whitened space."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self._upper = matrix, np.triu_indices(matrix.shape[2])
        self._products = np.stack([(block.T @ block)[self._upper] for block in matrix])
        self._packed_index = np.zeros((matrix.shape[2],) * 2, np.intp)
        self._packed_index[self._upper] = self._packed_index.T[self._upper] = np.arange(len(self._upper[0]))

    def pack_symmetric(self, symmetric: np.ndarray) -> np.ndarray:
        """Return the upper triangle of (dimensions, dimensions) as a vector."""
        return symmetric[self._upper]

    def unpack_symmetric(self, packed: np.ndarray) -> np.ndarray:
        """Invert `pack_symmetric`."""
        return packed.take(self._packed_index)

    def compute_posteriors(self, counts: np.ndarray, sums: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For stacked statistics of clips, return the mean of each y and the Cholesky factor of its precision."""
        from scipy.linalg import cho_factor, cho_solve

        size, posteriors = self.matrix.shape[2], []
        for packed, linear in zip(counts @ self._products, sums @ self.matrix.reshape(-1, size), strict=True):
            precision = self.unpack_symmetric(packed)
            precision.flat[:: size + 1] += 1
            factor = cho_factor(precision.T, lower=True, overwrite_a=True, check_finite=False)
            posteriors.append((cho_solve(factor, linear, check_finite=False), factor[0]))
        return posteriors
