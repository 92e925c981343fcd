"""The range over rows that have weights, or whose classes each set aside their own worst.

A row of weight 3 is that row three times over. Ranks are then cumulative weight, and a row on the edge
of the range counts in part. With a limit for each class, each class first sets aside that much of its
own largest losses, and the range is the k - m largest of all that are left.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._support.types import Array
from .convex import WeightedTopSum
from .selection import SLIVER, sum_and_least, top_amounts
from .weights import Amounts, Majorant, Ranking, RankWeights


@dataclass(frozen=True, eq=False)
class WeightedRanks(RankWeights):
    row_weights: Array
    classes: Array | None = None  # each row's class index, and
    limits: Array | None = None  # each class's m, if they have their own

    @property
    def weights(self) -> Array:
        return self.row_weights

    @property
    def amounts(self) -> Amounts:
        return Amounts(self.k, self.m, self.limits)

    @cached_property
    def total(self) -> float:
        return float(self.row_weights.sum())

    @cached_property
    def _trimmed_apart(self) -> list[tuple[Array | slice, float]]:
        if self.classes is None or self.limits is None:
            return [(slice(None), self.m)]
        return [(np.flatnonzero(self.classes == c), self.limits[c]) for c in np.flatnonzero(self.limits)]

    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        amounts = np.zeros(self.n)
        for rows, amount in self._trimmed_apart:
            amounts[rows] = top_amounts(losses[rows], self.row_weights[rows], amount)
        return amounts

    def wholly(self, trimmed: Array) -> Array:
        return (trimmed == self.row_weights) & (trimmed > 0)

    def entered(self, before: Array, after: Array) -> Array:
        return after > before + SLIVER * self.total

    def rank(self, losses: Array) -> Ranking:
        trimmed = self.trimmed(losses)
        total, lam = sum_and_least(losses, top_amounts(losses, self.row_weights - trimmed, self.size))
        return Ranking(
            np.nan if np.isnan(losses).any() else total / self.size, lam, sum_and_least(losses, trimmed)[1]
        )

    def shares(self, losses: Array) -> Array:
        return (
            np.array([top_amounts(row, self.row_weights - self.trimmed(row), self.size) for row in losses])
            / self.size
        )

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> Majorant:
        # A class's outliers can lie below lam. Those are in no top sum, so they are dropped either way.
        linearized = trimmed * (losses >= lam) * (surrogate == "linearize")
        amounts = np.where(linearized > 0, self.row_weights, self.row_weights - trimmed)
        return Majorant(WeightedTopSum(amounts > 0, self.size + linearized.sum(), amounts), linearized)

    def averaged(self) -> RankWeights:
        return WeightedRanks(self.n, self.total, 0, self.row_weights)

    def subset(self, rows: Array) -> RankWeights:
        weights = self.row_weights[rows]
        if self.classes is None:
            return same_shares(self, weights)
        sizes = np.bincount(self.classes, self.row_weights)
        return same_shares(self, weights, self.classes[rows], sizes)


def same_shares(
    ranking: RankWeights, weights: Array, classes: Array | None = None, sizes: Array | None = None
) -> RankWeights:
    """The same shares of other rows. Given their `classes`, and the `sizes` that those had, by class."""
    limits = ranking.amounts.limits
    if limits is None or classes is None or sizes is None:
        scale = weights.sum() / ranking.total
        return WeightedRanks(len(weights), ranking.k * scale, ranking.m * scale, weights)
    limits = limits * np.bincount(classes, weights, len(limits)) / np.where(sizes > 0, sizes, 1)
    size = ranking.size / (ranking.total - ranking.m) * (weights.sum() - limits.sum())
    return WeightedRanks(len(weights), limits.sum() + size, limits.sum(), weights, classes, limits)
