"""One diagonal Gaussian mixture per class, fitted by expectation maximization."""

from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from sed.networks.config import Arrays, EstimatorConfig, Sampling, SearchSpace, TrainingClips
from sed.networks.gaussian_mixtures import GaussianMixture, normalize_posteriors, split_batches, stack_moments

VARIANCE_FLOOR = 1e-2
TOLERANCE = 1e-3
_MAX_ITERATIONS = 100
_FRAMES_PER_COMPONENT = 4000
_MAX_SAMPLE_VALUES = 20_000_000


class MixtureConfig(EstimatorConfig):
    components: Annotated[int, Sampling.LOG] = Field(
        16, ge=1, le=4096, description="Gaussians of each class, or of the background model."
    )


class GMMConfig(MixtureConfig):
    search_space: ClassVar[SearchSpace] = {"components": (2, 64)}

    def fit(self, clips: TrainingClips, rng: np.random.Generator) -> Arrays:
        mixtures = []
        for label in range(clips.class_count):
            frames = sample_frames(clips.read_frames, clips.indices[clips.labels == label], self.components, rng)
            mixtures.append(fit_mixture(frames, self.components, rng))
        concatenated = GaussianMixture(*map(np.concatenate, zip(*mixtures, strict=True)))
        return concatenated._asdict() | {"classes": np.array([len(mixtures)])}


def sample_frames(
    read_frames: Callable[[int], np.ndarray], indices: np.ndarray, component_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample up to 4,000 frames per component, evenly from the clips at `indices`, within a memory limit."""
    frame_count = min(_FRAMES_PER_COMPONENT * component_count, _MAX_SAMPLE_VALUES // read_frames(indices[0]).shape[1])
    frames_per_clip = -(-frame_count // len(indices))
    clips = map(read_frames, rng.permutation(indices)[:frame_count])
    return np.concatenate([frames[rng.permutation(len(frames))[:frames_per_clip]] for frames in clips])


def fit_mixture(
    frames: np.ndarray, component_count: int, rng: np.random.Generator, tolerance: float = TOLERANCE
) -> GaussianMixture:
    """Fit standardized float32 (frames, features) until the mean log-likelihood changes by less than `tolerance`."""
    from sklearn.cluster import kmeans_plusplus  # slow to import, and the command line imports every network

    candidates = frames[rng.integers(len(frames), size=40 * component_count)]
    means, _ = kmeans_plusplus(candidates, component_count, random_state=int(rng.integers(1 << 31)))
    mixture = GaussianMixture(np.full(component_count, 1 / component_count, np.float32), means, np.ones_like(means))
    batches = [stack_moments(batch) for batch in split_batches(frames, component_count)]
    previous_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        (matrix, bias), likelihood = mixture.get_linear_form(), 0.0
        counts, sums = np.full(component_count, 1e-3), np.zeros((component_count, 2 * frames.shape[1]))
        for batch in batches:
            # Components are the first axis in memory, so that sums over them are vectorized across frames.
            posteriors = (matrix.T @ batch.T + bias[:, None]).T
            likelihood += normalize_posteriors(posteriors).sum(dtype=float) / len(frames)
            counts += posteriors.sum(axis=0)
            sums += posteriors.T @ batch
        means, squares = np.hsplit(sums / counts[:, None], 2)
        parameters = counts / counts.sum(), means, np.maximum(squares - means**2, 0) + VARIANCE_FLOOR
        mixture = GaussianMixture(*(values.astype(np.float32) for values in parameters))
        if abs(likelihood - previous_likelihood) < tolerance:
            break
        previous_likelihood = likelihood
    return mixture


CONFIG = GMMConfig
