"""Weighting classifiers by their scores on the inner clips. Held-out clips are only used for measurement."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sed import __version__
from sed.errors import SedError
from sed.inference.members import combine_scores
from sed.inference.model_file import ClassifierInfo, ClassifierModel
from sed.training.results import Arrays

_RIDGE = 1.0  # on the weights of unit-variance scores, relative to the summed loss
_INNER_SPLITS = 5


class FoldScores(NamedTuple):
    """Scores (members, clips, classes) and labels (clips,). The field names are keys in the model file."""

    inner: np.ndarray
    inner_labels: np.ndarray
    held: np.ndarray
    held_labels: np.ndarray

    def predict_held_out(self, *, vote: bool) -> np.ndarray:
        """Return the class index of each held-out clip, with weights from this fold's inner clips alone."""
        return combine_scores(self.held, fit_weights(self.inner, self.inner_labels), vote=vote).argmax(axis=1)

    def compute_accuracies(self, *, vote: bool) -> dict[str, float]:
        """Return `val_accuracy`, and `inner_accuracy` with the weights cross-validated within the inner clips."""
        splits, correct_count = np.arange(len(self.inner_labels)) % _INNER_SPLITS, 0
        for split in np.unique(splits):
            weights = fit_weights(self.inner[:, splits != split], self.inner_labels[splits != split])
            predicted = combine_scores(self.inner[:, splits == split], weights, vote=vote).argmax(axis=1)
            correct_count += int(np.sum(predicted == self.inner_labels[splits == split]))
        held_out_accuracy = float(np.mean(self.predict_held_out(vote=vote) == self.held_labels))
        return {"inner_accuracy": correct_count / len(splits), "val_accuracy": held_out_accuracy}


def pack_fold_scores(folds: Mapping[int, FoldScores]) -> Arrays:
    """Return the arrays of `ClassifierModel.validation`."""
    return {f"{fold}/{name}": values for fold, scores in folds.items() for name, values in scores._asdict().items()}


def unpack_fold_scores(model: ClassifierModel) -> dict[int, FoldScores]:
    """Invert `pack_fold_scores`."""
    folds = sorted({int(name.partition("/")[0]) for name in model.validation})
    return {fold: FoldScores(*(model.validation[f"{fold}/{name}"] for name in FoldScores._fields)) for fold in folds}


def fit_weights(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the non-negative weights (members,) of `scores` (members, clips, classes) that maximize the likelihood."""
    if not len(labels):
        return np.ones(len(scores))
    normalized = scores - scores.mean(axis=2, keepdims=True, dtype=float)
    scales = normalized.std(axis=(1, 2)) + 1e-12
    normalized /= scales[:, None, None]
    one_hot = np.eye(scores.shape[2])[labels]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(np.tensordot(weights, normalized, 1), axis=1)
        gradient = np.tensordot(normalized, np.exp(log_probabilities) - one_hot) + _RIDGE * weights
        return _RIDGE * weights @ weights / 2 - np.sum(one_hot * log_probabilities), gradient

    weights = minimize(compute_loss, np.ones(len(scores)), jac=True, bounds=[(0, None)] * len(scores)).x
    return (weights if weights.any() else weights + 1e-3) / scales


def fit_overall_weights(folds: Mapping[int, FoldScores]) -> np.ndarray:
    """Return `fit_weights` of the inner clips of all folds."""
    scores = np.concatenate([fold.inner for fold in folds.values()], axis=1)
    return fit_weights(scores, np.concatenate([fold.inner_labels for fold in folds.values()]))


def fuse_models(
    models: Mapping[str, ClassifierModel], *, vote: bool
) -> tuple[ClassifierModel, dict[int, dict[str, float]]]:
    """Return one model with the members of all `models`, and its accuracies in each fold.

    Raises:
        SedError: If the models were validated on different clips or folds.
    """
    (first_uri, first), *_ = models.items()
    for uri, model in models.items():
        if model.info.provenance["validation_data"] != first.info.provenance["validation_data"]:
            raise SedError(f"{uri} and {first_uri} were not validated on the same clips and folds")
    model_scores = [unpack_fold_scores(model) for model in models.values()]
    folds = {fold: _concatenate_members([scores[fold] for scores in model_scores]) for fold in model_scores[0]}
    accuracies = {fold: scores.compute_accuracies(vote=vote) for fold, scores in folds.items()}
    provenance = {
        "sedlab": __version__,
        **{key: first.info.provenance[key] for key in ("bank", "synthetic", "validation_data", "training_data")},
        "inner_accuracy": float(np.mean([fold["inner_accuracy"] for fold in accuracies.values()])),
        "val_accuracy": float(np.mean([fold["val_accuracy"] for fold in accuracies.values()])),
        "recipe": {"network": "fusion", "vote": vote},
        "members": [model.info.provenance for model in models.values()],
    }
    members = [member for model in models.values() for member in model.info.members]
    weights = fit_overall_weights(folds).tolist()
    info = ClassifierInfo(
        classes=first.info.classes,
        members=tuple(member.replace(weight=weight) for member, weight in zip(members, weights, strict=True)),
        vote=vote,
        provenance=provenance,
        training_clips=tuple(sorted({clip for model in models.values() for clip in model.info.training_clips})),
    )
    member_arrays = tuple(arrays for model in models.values() for arrays in model.members)
    return ClassifierModel(info, member_arrays, pack_fold_scores(folds)), accuracies


def _concatenate_members(scores: Sequence[FoldScores]) -> FoldScores:
    return scores[0]._replace(
        inner=np.concatenate([member.inner for member in scores]),
        held=np.concatenate([member.held for member in scores]),
    )
