"""Paired comparison of two models on the same validation recordings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sed.errors import SedError
from sed.inference.model_file import AnyModel


class NotComparable(SedError):
    """Two models cannot be scored on the same data. The message says what would allow it."""


@dataclass(frozen=True)
class ValidatedModel[M: AnyModel]:
    """A model with its serialized fold networks. They are empty if its task or its release does not keep them."""

    model: M
    fold_models: bytes = b""


class Estimate(NamedTuple):
    """A value with its standard error. Both are NaN if the value is undefined."""

    value: float
    standard_error: float


@dataclass(frozen=True)
class ValidationCounts:
    """How several models did on the same items, none of which they were trained on.

    An item is a clip or a mixture. A class's score is the mean of its rates: sensitivity and specificity for a
    detector, and recall for a classifier. A model's score is the mean over the classes whose rates are all defined.

    Attributes:
        classes: Those of the first model.
        hits: (models, items, classes, rates) correct decisions.
        totals: (items, classes, rates) decisions.
        groups, folds: (items,) each item's source recording and validation fold.
    """

    classes: tuple[str, ...]
    hits: np.ndarray
    totals: np.ndarray
    groups: np.ndarray
    folds: np.ndarray

    @property
    def recording_count(self) -> int:
        """The number of source recordings."""
        return len(np.unique(self.groups))

    def list_defined_classes(self) -> list[str]:
        """Return the classes that have a score."""
        return [label for label, is_defined in zip(self.classes, self._get_defined_mask(), strict=True) if is_defined]

    def estimate_score(self, model_index: int = 0) -> Estimate:
        """Return one model's score."""
        return self._estimate(self.hits[model_index])[0]

    def estimate_gain(self) -> tuple[Estimate, dict[str, Estimate]]:
        """Return the first model's score minus the second's, and the same for each defined class."""
        return self._estimate(self.hits[0].astype(np.int64) - self.hits[1])

    def _get_defined_mask(self) -> np.ndarray:
        return (self.totals.sum(axis=0) > 0).all(axis=1)

    def _estimate(self, numerators: np.ndarray) -> tuple[Estimate, dict[str, Estimate]]:
        """The error is the larger of two jackknife estimates.

        Leaving out recordings measures the noise of the data. Leaving out folds also measures that of the training,
        because each fold is scored by separately trained networks.
        """
        if not (is_defined := self._get_defined_mask()).any():
            return Estimate(np.nan, np.nan), {}
        numerators, totals = numerators[:, is_defined], self.totals[:, is_defined]
        values = _compute_scores(numerators.sum(axis=0), totals.sum(axis=0))
        errors = np.max([_jackknife(numerators, totals, keys) for keys in (self.groups, self.folds)], axis=0)
        *by_class, overall = map(Estimate, values.tolist(), errors.tolist(), strict=True)
        return overall, dict(zip(self.list_defined_classes(), by_class, strict=True))


def _compute_scores(numerators: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Map (..., classes, rates) to (..., classes + 1), with the mean last. A rate without decisions counts as 0."""
    by_class = (numerators / np.maximum(1, totals)).mean(axis=-1)
    return np.concatenate([by_class, by_class.mean(axis=-1, keepdims=True)], axis=-1)


def _jackknife(numerators: np.ndarray, totals: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the standard errors of `_compute_scores`, leaving out all items with one key at a time."""
    unique_keys, indices = np.unique(keys, return_inverse=True)
    sums = np.zeros((len(unique_keys), 2, *totals.shape[1:]))
    np.add.at(sums, indices, np.stack([numerators, totals], axis=1))
    remaining = sums.sum(axis=0) - sums
    return np.sqrt((len(unique_keys) - 1) * _compute_scores(remaining[:, 0], remaining[:, 1]).var(axis=0))
