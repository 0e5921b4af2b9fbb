"""Linear rankers on the index's vectors, and an exact search for the spans that they score highest."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sed.archive.index import HOP_SECONDS, WINDOW_SECONDS, EmbeddingIndex, Entry, sample_windows

THRESHOLD = 0.4  # the score from which a window is more likely to hold the sound than not
_SAMPLE_SIZE = 2000
# The total loss weights of the archive's sample and of the negatives, and the L2 penalty, with the positives' as 1.
_SAMPLE_WEIGHT, _NEGATIVE_WEIGHT, _RIDGE = 4.0, 6.0, 0.01
_EXTENT_FRACTION = 0.7  # of a span's peak score, which its other windows reach
_MAX_EXTENT_WINDOWS = 5  # on each side of the peak
_OVERLAP_WINDOWS = round(WINDOW_SECONDS / HOP_SECONDS) - 1

type Span = tuple[float, float]


class Ranker(NamedTuple):
    """The score `vector @ weight + bias` is about 1 for a sound and about 0 for the archive's usual audio."""

    weight: np.ndarray
    bias: float


class Match(NamedTuple):
    """A span of a recording in seconds, with the highest score of its windows."""

    recording: Path
    onset: float
    offset: float
    score: float


class ArchiveSample:
    """Random windows of an archive. Rankers treat them as weak negatives, since few hold the sound."""

    def __init__(self, index: EmbeddingIndex, entries: Sequence[Entry]) -> None:
        self.windows = sample_windows(entries, _SAMPLE_SIZE, np.random.default_rng(0))
        self._vectors = np.vstack([index.read_vectors(entry, range(i, i + 1)) for entry, i in self.windows])

    def fit_ranker(self, positives: np.ndarray, negatives: np.ndarray) -> Ranker:
        """Fit a weighted ridge regression to vectors of (count, size). `negatives` may be empty.

        Unlike a cosine, it discounts the directions in which the archive's backgrounds vary.
        """
        rows = np.vstack([positives, negatives, self._vectors], dtype=np.float32, casting="same_kind")
        counts = len(positives), len(negatives), len(self._vectors)
        weights = np.repeat(np.array([1, _NEGATIVE_WEIGHT, _SAMPLE_WEIGHT]) / np.maximum(counts, 1), counts)
        targets = np.arange(len(rows)) < len(positives)
        center, target_mean = weights @ rows / weights.sum(), weights @ targets / weights.sum()
        root_weights = np.sqrt(weights).astype(np.float32)
        inputs = (rows - center.astype(np.float32)) * root_weights[:, None]
        outputs = ((targets - target_mean) * root_weights).astype(np.float32)
        is_wide = inputs.shape[0] < inputs.shape[1]  # then the dual problem is the smaller one
        gram = inputs @ inputs.T if is_wide else inputs.T @ inputs
        gram[np.diag_indices(len(gram))] += _RIDGE * np.trace(gram) / weights.sum() + 1e-9
        weight = np.linalg.solve(gram, outputs) @ inputs if is_wide else np.linalg.solve(gram, outputs @ inputs)
        origin = float(np.median(self._vectors @ weight))
        scale = max(float(np.mean(positives @ weight)) - origin, 1e-3)
        return Ranker(weight / np.float32(scale), -origin / scale)


def compute_scores(index: EmbeddingIndex, entry: Entry, rankers: Sequence[Ranker]) -> np.ndarray:
    """Return the scores of a recording as (windows, rankers)."""
    weights = np.column_stack([ranker.weight for ranker in rankers])
    return index.project_vectors(entry, weights) + np.array([ranker.bias for ranker in rankers], np.float32)


def _iterate_matches(entry: Entry, scores: np.ndarray, excluded: Sequence[Span]) -> Iterator[Match]:
    """Yield disjoint spans around the local maxima of a recording's scores, from the highest down."""
    is_taken = np.zeros(len(scores), bool)
    for onset, offset in excluded:
        is_taken[max(0, round(onset / HOP_SECONDS) - _OVERLAP_WINDOWS) : max(1, round(offset / HOP_SECONDS))] = True
    padded = np.pad(scores, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((scores >= padded[:-2]) & (scores >= padded[2:]))
    for peak in peaks[np.argsort(-scores[peaks], kind="stable")].tolist():
        if is_taken[peak]:
            continue
        level, bounds = _EXTENT_FRACTION * scores[peak], []
        for step in (-1, 1):
            bound = peak
            while abs(bound - peak) < _MAX_EXTENT_WINDOWS and 0 <= bound + step < len(scores):
                if is_taken[bound + step] or scores[bound + step] < level:
                    break
                bound += step
            bounds.append(bound)
        first, last = bounds
        is_taken[max(0, first - _OVERLAP_WINDOWS) : last + _OVERLAP_WINDOWS + 1] = True
        offset = min(last * HOP_SECONDS + WINDOW_SECONDS, entry.duration)
        yield Match(entry.recording, first * HOP_SECONDS, round(offset, 3), float(scores[peak]))


class MatchSelection:
    """Keeps the `count` matches with the highest scores, or with the scores nearest to `target` if there is one."""

    def __init__(self, count: int, target: float | None = None) -> None:
        self._count, self._target, self._heap = count, target, list[tuple[float, Match]]()

    def get_min_score(self) -> float:
        """Return the score below which no match would be kept."""
        return self._heap[0][0] + (self._target or 0) if len(self._heap) == self._count else -np.inf

    def add(self, match: Match) -> None:
        priority = match.score if self._target is None else -abs(match.score - self._target)
        (heapq.heappush if len(self._heap) < self._count else heapq.heappushpop)(self._heap, (priority, match))

    def get_matches(self) -> list[Match]:
        """Return the kept matches, the best first."""
        return [match for _, match in sorted(self._heap, reverse=True)]


class Search(NamedTuple):
    """A ranker, the selections that receive its matches, and the spans to skip in each recording."""

    ranker: Ranker
    selections: Sequence[MatchSelection]
    excluded: Mapping[Path, Sequence[Span]] = {}


def search_index(index: EmbeddingIndex, entries: Sequence[Entry], searches: Sequence[Search]) -> None:
    """Fill the selections of all `searches` in one pass, with the scores of one recording in memory at a time."""
    rankers = [search.ranker for search in searches]
    for entry in entries:
        for search, scores in zip(searches, compute_scores(index, entry, rankers).T, strict=True):
            for match in _iterate_matches(entry, scores, search.excluded.get(entry.recording, ())):
                if match.score <= min(selection.get_min_score() for selection in search.selections):
                    break
                for selection in search.selections:
                    selection.add(match)
