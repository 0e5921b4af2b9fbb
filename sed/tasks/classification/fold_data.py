"""The clips of one fold, by their splits, and their standardization."""

import numpy as np

from sed.datasets.manifest import Split
from sed.features.clip_store import ClipFeatureStore
from sed.features.clips import ClipFrontEnd
from sed.inference.members import create_scorer, standardize_frames
from sed.training.results import Arrays, prefix_arrays
from sed.training.settings import ClipRecipe


def split_clips(store: ClipFeatureStore, fold: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices of the training, inner and held-out clips. Without a `fold`, every clip is for training."""
    splits = np.full(len(store.labels), Split.TRAIN) if fold is None else store.splits[fold]
    return (
        np.flatnonzero(splits == Split.TRAIN),
        np.flatnonzero(splits == Split.VALIDATION),
        np.flatnonzero(splits == Split.TEST),
    )


def get_front_end(recipe: ClipRecipe, store: ClipFeatureStore) -> ClipFrontEnd:
    """Return the front end of the model, which may select only some of the stored features."""
    return store.info.front_end.replace(name=recipe.features)


class FoldData:
    """One fold of a feature store.

    Attributes:
        training, inner, held_out: Indices of clips.
        scaling: The training clips' `mean` and `deviation`, and the selected `columns` if the front end selects any.
    """

    def __init__(self, recipe: ClipRecipe, store: ClipFeatureStore, fold: int | None, scaling: Arrays) -> None:
        """`scaling` is computed if it is empty."""
        self.store, self.class_count, self._network = store, len(store.info.classes), recipe.network
        self.front_end = get_front_end(recipe, store)
        self.training, self.inner, self.held_out = split_clips(store, fold)
        self.scaling = scaling or self._compute_scaling()

    def _compute_scaling(self) -> Arrays:
        counts = np.zeros((self.class_count, 1))
        sums, squares = np.zeros((2, self.class_count, self.front_end.size))
        for clip in self.training:
            frames, label = self.store.read(clip).astype(float), self.store.labels[clip]
            counts[label] += len(frames)
            sums[label] += frames.sum(axis=0)
            squares[label] += np.einsum("tf,tf->f", frames, frames)
        mean = sums.sum(axis=0) / counts.sum()
        variance = np.maximum(squares.sum(axis=0) / counts.sum() - mean**2, 1e-12 + 1e-6 * mean**2)
        scaling = {"mean": mean.astype(np.float32), "deviation": np.sqrt(variance).astype(np.float32)}
        if self.front_end.selected_size == self.front_end.size:
            return scaling
        explained_variance = np.sum(counts * (sums / counts - mean) ** 2, axis=0) / variance  # ranks as ANOVA's F does
        columns = np.sort(np.argsort(-explained_variance, kind="stable")[: self.front_end.selected_size])
        return {name: values[columns] for name, values in scaling.items()} | {"columns": columns}

    def read_frames(self, clip: int | np.integer) -> np.ndarray:
        """Return a clip's standardized float32 (frames, features)."""
        return standardize_frames(self.store.read(clip), self.scaling)

    def compute_accuracy(self, clips: np.ndarray, scores: np.ndarray) -> float:
        """Return the accuracy of `scores` (clips, classes), or NaN if there are no clips."""
        return float(np.mean(scores.argmax(axis=1) == self.store.labels[clips])) if len(clips) else np.nan

    def evaluate_member(self, member: Arrays) -> tuple[dict[str, float], Arrays]:
        """Score the inner and held-out clips with `member` as it will be stored.

        Returns:
            The metrics, and the member's arrays with both sets of scores.
        """
        member = member | self.scaling
        scorer = create_scorer(self._network, member)
        inner, held_out = (
            np.array([scorer(self.store.read(clip)) for clip in clips], np.float32)
            for clips in (self.inner, self.held_out)
        )
        metrics = {"val_accuracy": self.compute_accuracy(self.held_out, held_out)} if len(held_out) else {}
        return metrics, prefix_arrays("member", member) | {"inner": inner, "held": held_out}
