"""The range over rows: which ranks count, and the convex top sums that stand in for it in a subproblem."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._support.types import Array
from .selection import largest, select, top_shares


class Ranking(NamedTuple):
    mean: float
    lam: float
    lam_hat: float


@dataclass(frozen=True, eq=False)
class TopSum:
    """The sum of the `count` largest losses among the `kept` rows, which is convex in them."""

    kept: Array
    count: Any  # a number of rows, or an amount of weight

    @property
    def weights(self) -> Array | None:
        """Each row's weight, unless they are all 1."""
        return None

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
    def takes_all(self) -> bool:
        """Whether every kept row counts, so that there is no threshold to find."""
        return self.count == self.size

    def of(self, losses: Array, least: float = -np.inf) -> tuple[float, float]:
        """The sum and Lemma 1's lam, from the losses of all rows, each taken as at least `least`."""
        kept = losses[self.kept]
        np.maximum(kept, least, out=kept)
        if self.takes_all:
            return float(kept.sum()), 0.0
        total, lam, _ = select(kept, self.count, 0)
        return float(total), float(lam)

    def shares(self, losses: Array) -> Array:
        """How much of each row's loss is in the sum: its gradient in the losses."""
        return largest(np.where(self.kept, losses, -np.inf), self.count).astype(float)

    def expression(self, losses: Any) -> Any:
        """Lemma 1's form, from a cvxpy vector of the kept rows' losses. lam is a new variable."""
        import cvxpy as cp

        weights = np.ones(len(self.rows)) if self.weights is None else self.weights[self.rows]
        if self.takes_all:
            return weights @ losses
        lam = cp.Variable()
        return self.count * lam + weights @ cp.pos(losses - lam)


@dataclass(frozen=True, eq=False)
class Range:
    """Ranks m + 1 to k among n rows, the largest loss first. `weighted.py` has the general case."""

    n: int
    k: Any
    m: Any

    @property
    def weights(self) -> Array | None:
        """Each row's weight, unless they are all 1."""
        return None

    @property
    def size(self) -> Any:
        return self.k - self.m

    @property
    def total(self) -> float:
        return self.n

    @property
    def trims(self) -> bool:
        return self.m > 0

    @property
    def is_average(self) -> bool:
        return not self.trims and self.k >= self.total

    @property
    def trimmed_share(self) -> float:
        return self.m / self.total

    def rank(self, losses: Array) -> Ranking:
        total, lam, lam_hat = select(losses, self.k, self.m)
        return Ranking(float(total) / self.size, float(lam), float(lam_hat))

    def shares(self, losses: Array) -> Array:
        """Each row's weight in the mean, for several models: one in each row of `losses`. Ties share theirs."""
        return (top_shares(losses, self.k) - top_shares(losses, self.m)) / self.size

    def representatives(self, size: int) -> Array:
        """`size` evenly spaced rows, in which a row appears in proportion to its weight."""
        places = (np.arange(size) + 0.5) * (self.total / size)
        return places.astype(int) if self.weights is None else np.searchsorted(self.weights.cumsum(), places)

    def normalised(self, masks: Array) -> Array:
        """Each row's weight in the plain mean over each of these sets of rows."""
        masks = masks if self.weights is None else masks * self.weights
        return masks / masks.sum(axis=1, keepdims=True)

    def trimmed(self, losses: Array, lam_hat: float) -> Array:
        """How much of each row is set aside. Without weights, that is a mask."""
        return largest(losses, self.m, lam_hat)

    def wholly(self, trimmed: Array) -> Array:
        return trimmed

    def entered(self, before: Array, after: Array) -> Array:
        """Mask of the rows of which more is `trimmed` than before."""
        return after & ~before

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> tuple[TopSum, Array]:
        """A top sum, and how much of each row's tangent to subtract from it, to lie above the range's sum."""
        if surrogate == "trim":
            return TopSum(~trimmed, self.size), np.zeros(self.n, dtype=bool)
        return TopSum(np.ones(self.n, dtype=bool), self.k), trimmed

    def could_set_aside(self, sizes: Array) -> Array:
        """Mask of the classes, of these sizes, that could be set aside whole."""
        return (sizes > 0) & (sizes <= self.m)

    def averaged(self) -> "Range":
        return Range(self.n, self.n, 0)

    def resized(self, n: int) -> "Range":
        """The same shares of n other rows."""
        m = min(int(self.m * n // self.total), n - 1)
        return Range(n, min(max(math.ceil(self.k * n / self.total), m + 1), n), m)

    def subset(self, rows: Array) -> "Range":
        """The same shares of some of the rows, rounded so that no outlier lacks a place."""
        m = min(math.ceil(self.m * len(rows) / self.n), len(rows) - 1)
        return Range(len(rows), max(math.ceil(self.k * len(rows) / self.n), m + 1), m)

    def kept_by_class(self, classes: Array, count: int) -> Array:
        """What a constant model keeps of each of `count` classes: its outliers come from the rarest."""
        sizes = np.bincount(classes, self.weights, count).astype(float)
        sizes[sizes.argmin()] = max(sizes.min() - self.m, 0)
        return sizes
