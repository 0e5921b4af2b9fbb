import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

from sed.inference.gaussian_mixtures import MixtureScorer
from sed.networks.gmm import VARIANCE_FLOOR, fit_mixture
from sed.networks.ivector import fit_variability


def test_mixture_likelihood_matches_scipy_and_scikit_learn():
    rng = np.random.default_rng(0)
    frames = (rng.normal(0, 2, (4, 6))[rng.integers(4, size=4000)] + rng.normal(0, 0.6, (4000, 6))).astype(np.float32)
    mixture = fit_mixture(frames, 4, rng)
    (score,) = MixtureScorer(mixture._asdict() | {"classes": [1]})(frames)
    densities = stats.norm.pdf(frames[:, None], mixture.means, np.sqrt(mixture.variances)).prod(axis=2)
    assert score == pytest.approx(np.log(densities @ mixture.weights).mean(), abs=1e-4)
    reference = GaussianMixture(4, covariance_type="diag", reg_covar=VARIANCE_FLOOR, random_state=0).fit(frames)
    assert score > reference.score(frames) - 0.01


def test_em_recovers_a_known_total_variability():
    rng = np.random.default_rng(0)
    matrix, counts = rng.normal(0, 0.5, (6 * 5, 2)), rng.uniform(5, 40, (2000, 6))
    occupancy = counts.repeat(5, axis=1)
    sums = occupancy * (rng.standard_normal((2000, 2)) @ matrix.T) + np.sqrt(occupancy) * rng.standard_normal(
        occupancy.shape
    )
    estimate = fit_variability([(counts.astype(np.float32), sums.astype(np.float32))], 2, rng).matrix.reshape(-1, 2)
    assert np.linalg.norm(estimate @ estimate.T - matrix @ matrix.T) < 0.1 * np.linalg.norm(matrix @ matrix.T)
