"""Ridge regression on normalized embeddings, in closed form."""

from typing import NamedTuple

import numpy as np

from sed.features.background import BackgroundModel

_IMPUTATION_STEPS = 10
_SIMILARITY_PERCENTILE, _MIN_SIMILARITY = 40, 0.45
_BACKGROUND_WEIGHT = 2


class Gate(NamedTuple):
    """A linear score for each class, of `normalize((window_mean - center) / scale)`. It is about 1 for the class.

    Attributes:
        weight, bias: (classes, size) and (classes,).
        background_level: (classes,) the score that unseen background sounds reach, or 0 without a background model.
    """

    center: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    background_level: np.ndarray


def normalize_rows(values: np.ndarray) -> np.ndarray:
    """Scale the last axis to unit length."""
    return values / (np.linalg.norm(values, axis=-1, keepdims=True) + 1e-12)


def fit_gate(windows: np.ndarray, targets: np.ndarray, background: BackgroundModel | None, ridge: float) -> Gate:
    """Regress targets on averaged embeddings, with the background's components as further negatives.

    Args:
        windows: Float32 (windows, size).
        targets: Float32 (windows, classes) from 0 to 1, and NaN where a class is unknown.
        background: Components that resemble a class as much as its own windows do are no negatives for it.
        ridge: The factor of the L2 penalty.
    """
    from scipy.linalg import cho_factor, cho_solve

    rows = np.vstack([windows, background.means]) if background else windows
    center, scale = rows.mean(axis=0), rows.std(axis=0) + 1e-6
    inputs = np.hstack([normalize_rows((rows - center) / scale), np.ones((len(rows), 1), np.float32)])
    components = inputs[len(windows) :]
    is_similar = _find_similar_components(inputs[: len(windows), :-1], targets, components[:, :-1])
    targets = np.vstack([targets, np.where(is_similar, np.nan, 0)], dtype=np.float32, casting="same_kind")
    row_scale = np.float32(_BACKGROUND_WEIGHT**0.5)  # a component stands for many windows; its target is 0 or unknown
    components *= row_scale
    gram = inputs.T @ inputs
    gram[np.diag_indices(len(gram))] += ridge
    factor, is_unknown = cho_factor(gram, overwrite_a=True, check_finite=False), np.isnan(targets)
    # An unknown target is replaced by its prediction. That converges to leaving it out, with one factorization.
    filled = np.nan_to_num(targets)
    for _ in range(_IMPUTATION_STEPS if is_unknown.any() else 1):
        weights = cho_solve(factor, inputs.T @ filled, check_finite=False)
        filled = np.where(is_unknown, inputs @ weights, targets)
    level = np.zeros(targets.shape[1], np.float32)
    if background:
        solved, component_targets = cho_solve(factor, components.T, check_finite=False), filled[len(windows) :]
        residuals, peaks = component_targets - components @ weights, []
        for group in np.unique(background.groups):
            # The scores of a group under the regression without that group, from the hat matrix.
            members = background.groups == group
            leverage = components[members] @ solved[:, members]
            scores = component_targets[members] - np.linalg.solve(np.eye(len(leverage)) - leverage, residuals[members])
            peaks.append(np.where(is_similar[members], 0, scores).max(axis=0))
        level[:] = np.sort(peaks, axis=0)[-4:].mean(axis=0) / row_scale
    return Gate(center, scale, weights[:-1].T, weights[-1], level)


def _find_similar_components(windows: np.ndarray, targets: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Return (components, classes): whether one is nearer to a class's centroid than 40% of the class's windows.

    It must also be near in absolute terms, or a diffuse class would exempt most of the background.
    """
    is_similar = np.zeros((len(components), targets.shape[1]), bool)
    for index, column in enumerate(targets.T):
        if len(positives := windows[column > 0.5]):
            centroid = normalize_rows(positives.mean(axis=0))
            bound = max(_MIN_SIMILARITY, float(np.percentile(positives @ centroid, _SIMILARITY_PERCENTILE)))
            is_similar[:, index] = components @ centroid > bound
    return is_similar
