"""Stable fold assignment: a hash of each group's identifier, then the moves that class coverage requires.

No stateless rule can both cover every class of a small data set and never move a group. Here a group leaves the fold
of its hash only while one of its classes would be missing from a required fold, or has too many held-out groups.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate

from sed.datasets.manifest import Split
from sed.files import compute_digest


@dataclass(frozen=True)
class FoldScheme:
    """The folds that groups are distributed over.

    Attributes:
        seed: Schemes with equal seeds order the groups equally.
        weights: The relative size of each fold.
        required: Disjoint sets of folds, by priority. A stratum of n groups gets one in each of the first n sets.
        held_out: Folds that hold at most `max_held_out_fraction` of a stratum, rounded up, and are the last to
            give up a group.
    """

    seed: str
    weights: Mapping[int, float]
    required: tuple[tuple[int, ...], ...]
    held_out: tuple[int, ...] = ()
    max_held_out_fraction: float = 1.0

    def select_fold(self, group: str, folds: Collection[int] | None = None) -> int:
        """Return the fold that `group` hashes to, among all folds or, by an independent hash, among `folds`."""
        weights = {fold: self.weights[fold] for fold in folds or self.weights}
        position = hash_group(group, self.seed, *sorted(folds or ())) * sum(weights.values())
        return next(fold for fold, edge in zip(weights, accumulate(weights.values()), strict=True) if position < edge)


# A detector's test folds, 7 and 8, cover the same fifth of the hash range as a classifier's fold 5.
DETECTION_SCHEME = FoldScheme(
    "folds", {1: 4, 2: 4, 3: 4, 4: 4, 5: 4, 6: 4, 7: 3, 8: 3}, ((4,), (3,), (7, 8), (2,)), (7, 8), 1 / 3
)
CLASSIFICATION_SCHEME = FoldScheme("folds", dict.fromkeys(range(1, 6), 1), ((1,), (2,), (3,), (4,), (5,)))
VALIDATION_SCHEME = FoldScheme(
    "validation",
    {Split.TRAIN: 7, Split.VALIDATION: 1},
    ((Split.TRAIN,), (Split.VALIDATION,)),
    (Split.VALIDATION,),
    1 / 5,
)


def hash_group(group: str, *seeds: object) -> float:
    """Return a number in [0, 1) that depends only on the arguments."""
    return int(compute_digest(group, *seeds)[:12], 16) / 16**12


class _Assignment:
    """The fold of each group, with the number of groups of each stratum in each fold."""

    def __init__(self, strata: Mapping[str, Collection[str]], scheme: FoldScheme) -> None:
        self._strata, self._scheme = strata, scheme
        self._ranks = {fold: rank for rank, folds in enumerate(scheme.required) for fold in folds}
        self.folds = {group: scheme.select_fold(group) for group in strata}
        self.members: dict[str, list[str]] = defaultdict(list)
        for group in sorted(strata, key=lambda group: (hash_group(group, scheme.seed), group)):
            for stratum in strata[group]:
                self.members[stratum].append(group)
        self._counts = Counter((stratum, self.folds[group]) for group in strata for stratum in strata[group])

    def _count_groups(self, stratum: str, folds: Collection[int]) -> int:
        return sum(self._counts[stratum, fold] for fold in folds)

    def _move_group(self, group: str, folds: Collection[int]) -> None:
        self._counts.subtract((stratum, self.folds[group]) for stratum in self._strata[group])
        self.folds[group] = self._scheme.select_fold(group, folds)
        self._counts.update((stratum, self.folds[group]) for stratum in self._strata[group])

    def _get_required_rank(self, group: str) -> float:
        """Return the rank of the requirement that only `group` satisfies, or infinity if it is free to move."""
        rank = self._ranks.get(self.folds[group])
        if rank is not None and any(
            rank < len(self.members[stratum]) and self._count_groups(stratum, self._scheme.required[rank]) == 1
            for stratum in self._strata[group]
        ):
            return rank
        return math.inf

    def limit_held_out(self, stratum: str) -> None:
        """Move the groups of `stratum` that exceed `max_held_out_fraction` to the other folds."""
        scheme, members = self._scheme, self.members[stratum]
        held_out = [group for group in members if self.folds[group] in scheme.held_out]
        for group in held_out[: -math.ceil(len(members) * scheme.max_held_out_fraction)]:
            self._move_group(group, [fold for fold in scheme.weights if fold not in scheme.held_out])

    def satisfy_requirement(self, stratum: str, rank: int) -> None:
        """Move a group of `stratum` into `required[rank]` if none is there and no earlier requirement needs it."""
        scheme, members, folds = self._scheme, self.members[stratum], self._scheme.required[rank]
        if rank >= len(members) or self._count_groups(stratum, folds):
            return

        def get_move_cost(group: str) -> tuple[float, bool, float]:
            is_held_out = self.folds[group] in scheme.held_out
            return -self._get_required_rank(group), is_held_out, hash_group(group, scheme.seed, "move", rank)

        if self._get_required_rank(group := min(members, key=get_move_cost)) > rank:
            self._move_group(group, folds)


def assign_folds(strata: Mapping[str, Collection[str]], scheme: FoldScheme) -> dict[str, int]:
    """Return the fold of each group. The result does not depend on the order of `strata`.

    Args:
        strata: For each group, the distinct names of the strata, such as classes, that it belongs to.
    """
    assignment = _Assignment(strata, scheme)
    names = sorted(assignment.members)
    for stratum in names:
        assignment.limit_held_out(stratum)
    for rank in range(len(scheme.required)):
        for stratum in names:
            assignment.satisfy_requirement(stratum, rank)
    return assignment.folds
