"""The convex rankings that stand in for the range in a subproblem.

Each is the most that sum_i q_i s_i can be over some set of shares q, where s holds the losses. That makes it convex,
and any one q from the set gives a lower bound.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._support.types import Array, Expression
from .curve import Curve
from .selection import SLIVER, are_counts, select, sum_and_least, top_amounts
from .smoothing import Smoothing, TopSumSmoothing


@dataclass(frozen=True, eq=False)
class ConvexRanking(ABC):
    """Of the losses of the kept rows. Their shares sum to `count`."""

    weights: Array  # of each row, less what is set aside
    count: float

    @cached_property
    def kept(self) -> Array:
        return self.weights > 0

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self.kept)

    @cached_property
    def dropped(self) -> Array:
        return np.flatnonzero(~self.kept)

    @property
    def size(self) -> int:
        return len(self.kept) - len(self.dropped)

    @property
    def kept_weights(self) -> Array:
        return self.weights[self.rows].astype(float)

    @property
    @abstractmethod
    def takes_all(self) -> bool:
        """Whether the shares are the `weights` whatever the losses, so that there is no threshold to find."""

    @abstractmethod
    def of(self, losses: Array, least: float = -np.inf) -> tuple[float, float]:
        """The sum and Lemma 1's lam, from the losses of all rows, each taken as at least `least`."""

    @abstractmethod
    def shares(self, losses: Array) -> Array:
        """How much of each row's loss is in the sum: its gradient in the losses."""

    @abstractmethod
    def ascended(self, shares: Array, change: Array) -> Array:
        """The allowed shares that lie nearest to these, once each has grown by its `change` for each unit of weight."""

    def _ascended_under(self, curve: Curve, shares: Array, change: Array) -> Array:
        moved, weights = np.zeros(len(shares)), self.kept_weights
        moved[self.rows] = curve.nearest(shares[self.rows] + weights * change[self.rows], weights)
        return moved

    @abstractmethod
    def smoothing(self) -> Smoothing:
        """Its smoothed form, over the kept rows alone."""

    def local(self, rows: Array, shares: Array) -> TopSumSmoothing:
        """A smoothed form on some kept rows, which lies below the ranking when all others keep their `shares`."""
        return TopSumSmoothing(shares[rows].sum(), False, shares[rows])

    @abstractmethod
    def expression(self, losses: Expression) -> Expression:
        """For cvxpy, from the kept rows' losses."""


@dataclass(frozen=True, eq=False)
class TopSum(ConvexRanking):
    """The sum of the `count` largest losses."""

    @cached_property
    def takes_all(self) -> bool:
        return bool(self.count >= self.weights.sum() * (1 - 10 * SLIVER))

    def of(self, losses: Array, least: float = -np.inf) -> tuple[float, float]:
        values = np.maximum(losses, least)
        if are_counts(self.weights):
            values[self.dropped] = -np.inf
            total, lam, _ = select(values, int(self.count), 0)
        else:
            kept = values[self.kept]
            total, lam = sum_and_least(kept, top_amounts(kept, self.kept_weights, self.count))
        return float(total), 0.0 if self.takes_all else float(lam)

    def shares(self, losses: Array) -> Array:
        return self.weights if self.takes_all else top_amounts(losses, self.weights, self.count)

    def ascended(self, shares: Array, change: Array) -> Array:
        return self._ascended_under(Curve.top_sum(self.count), shares, change)

    def smoothing(self) -> Smoothing:
        return TopSumSmoothing(self.count, not self.takes_all, self.kept_weights)

    def local(self, rows: Array, shares: Array) -> TopSumSmoothing:
        """These rows may trade their shares among themselves."""
        return TopSumSmoothing(
            float(shares[rows].sum()), not self.takes_all, self.weights[rows].astype(float)
        )

    def expression(self, losses: Expression) -> Expression:
        """Lemma 1's form. lam is a new variable."""
        import cvxpy as cp

        weights = self.kept_weights
        if self.takes_all:
            return weights @ losses
        lam = cp.Variable()
        return self.count * lam + weights @ cp.pos(losses - lam)


def fixed_sum(shares: Array) -> ConvexRanking:
    """The sum of the losses times these shares, whatever their order."""
    return TopSum(shares, float(shares.sum()))
