"""I-vectors: a universal background model, total variability by EM, LDA, WCCN and cosine scoring."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from sed.errors import TrainingFailed
from sed.networks.config import Arrays, SearchSpace, TrainingClips
from sed.networks.gaussian_mixtures import TotalVariability, UniversalBackgroundModel, normalize_vectors
from sed.networks.gmm import MixtureConfig, fit_mixture, sample_frames

Statistics = tuple[np.ndarray, np.ndarray]
_BACKGROUND_TOLERANCE = 1e-2
_VARIABILITY_ITERATIONS = 5
_CLIPS_PER_BATCH = 128
_MAX_VALUES = 250_000_000  # in the statistics that train T, in T, and in its products


class IVectorConfig(MixtureConfig):
    search_space: ClassVar[SearchSpace] = {"components": (32, 256), "dimensions": (50, 400)}

    dimensions: int = Field(400, ge=1, le=1000, description="The length of an i-vector.")

    def fit(self, clips: TrainingClips, rng: np.random.Generator) -> Arrays:
        supervector_size = self.components * clips.read_frames(clips.indices[0]).shape[1]
        dimensions = min(self.dimensions, max(2, len(clips.indices) // 3))  # with more, T overfits
        if dimensions * max(supervector_size, self.components * dimensions) > _MAX_VALUES:
            raise TrainingFailed("the total variability matrix is too large; lower components or dimensions")
        frames = sample_frames(clips.read_frames, clips.indices, self.components, rng)
        background = UniversalBackgroundModel(fit_mixture(frames, self.components, rng, _BACKGROUND_TOLERANCE))

        def iterate_statistics(indices: np.ndarray) -> Iterator[Statistics]:
            for batch in np.array_split(indices, len(indices) // _CLIPS_PER_BATCH + 1):
                counts, sums = zip(*(background.compute_statistics(clips.read_frames(i)) for i in batch), strict=True)
                yield np.stack(counts), np.stack(sums)

        subset = rng.permutation(clips.indices)[: _MAX_VALUES // supervector_size]
        model = fit_variability(list(iterate_statistics(subset)), dimensions, rng)
        vectors = [mean for batch in iterate_statistics(clips.indices) for mean, _ in model.compute_posteriors(*batch)]
        projection = fit_projection(normalize_vectors(np.array(vectors, float)), clips.labels)
        return background.mixture._asdict() | {"variability": model.matrix} | projection


def fit_variability(statistics: list[Statistics], dimensions: int, rng: np.random.Generator) -> TotalVariability:
    """Fit T to batches of Baum-Welch statistics. Each iteration ends with a minimum-divergence step, to speed up EM."""
    from scipy.linalg.lapack import spotri

    component_count, size = statistics[0][0].shape[1], statistics[0][1].shape[1]
    shape = component_count, size // component_count, dimensions
    model = TotalVariability(rng.standard_normal(shape, np.float32) * np.float32(0.1 / dimensions**0.5))
    identity = model.pack_symmetric(np.eye(dimensions, dtype=np.float32))
    for _ in range(_VARIABILITY_ITERATIONS):
        weighted_moments = np.tile(1e-3 * identity, (component_count, 1))
        cross_moments = np.zeros((size, dimensions), np.float32)
        moment_sum, clip_count = np.zeros_like(identity), 0
        for counts, sums in statistics:
            posteriors = model.compute_posteriors(counts, sums)
            second_moments = np.stack(
                [
                    model.pack_symmetric(spotri(factor, lower=True, overwrite_c=True)[0].T + np.outer(mean, mean))
                    for mean, factor in posteriors
                ]
            )
            weighted_moments += counts.T @ second_moments
            cross_moments += sums.T @ np.stack([mean for mean, _ in posteriors])
            moment_sum, clip_count = moment_sum + second_moments.sum(axis=0), clip_count + len(counts)
        blocks = zip(weighted_moments, cross_moments.reshape(shape), strict=True)
        matrix = np.stack([np.linalg.solve(model.unpack_symmetric(packed), block.T).T for packed, block in blocks])
        model = TotalVariability(matrix @ np.linalg.cholesky(model.unpack_symmetric(moment_sum / clip_count)))
    return model


def _compute_class_statistics(vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the class means, and the within-class covariance with Ledoit-Wolf shrinkage."""
    from sklearn.covariance import ledoit_wolf

    means = np.stack([vectors[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    covariance, _ = ledoit_wolf(vectors - means[labels], assume_centered=True)
    return means, covariance + (1e-3 * covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance))


def fit_projection(vectors: np.ndarray, labels: np.ndarray) -> Arrays:
    """Fit LDA and within-class covariance normalization. A class's target is the mean direction of its clips."""
    from scipy.linalg import eigh

    center = vectors.mean(axis=0)
    centered = vectors - center
    means, within_covariance = _compute_class_statistics(centered, labels)
    # At least two dimensions, since a cosine in one dimension is only a sign.
    lda = eigh(means.T @ means, within_covariance)[1][:, -max(2, len(means) - 1) :]
    projection = lda @ np.linalg.cholesky(np.linalg.inv(_compute_class_statistics(centered @ lda, labels)[1]))
    targets = normalize_vectors(_compute_class_statistics(normalize_vectors(centered @ projection), labels)[0])
    return {"centre": center, "projection": projection, "targets": targets}


CONFIG = IVectorConfig
