"""The range over rows: which ranks count, and the convex top sums that stand in for it in a subproblem."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import checks
from .ranking import largest, select, top_shares
from .types import Array


class Ranking(NamedTuple):
    mean: float
    lam: float
    lam_hat: float


@dataclass(frozen=True, eq=False)
class TopSum:
    """The sum of the `count` largest losses among the `kept` rows, which is convex in them."""

    kept: Array
    count: int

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

    def of(self, losses: Array) -> tuple[float, float]:
        """The sum and Lemma 1's lam, from the losses of all rows."""
        losses = losses[self.kept]
        if self.takes_all:
            return float(losses.sum()), 0.0
        total, lam, _ = select(losses, self.count, 0)
        return float(total), float(lam)

    def shares(self, losses: Array) -> Array:
        """How much of each row's loss is in the sum: its gradient in the losses."""
        return largest(np.where(self.kept, losses, -np.inf), self.count).astype(float)

    def expression(self, losses: Any) -> Any:
        """Lemma 1's form, from a cvxpy vector of the kept rows' losses. lam is a new variable."""
        import cvxpy as cp

        if self.takes_all:
            return cp.sum(losses)
        lam = cp.Variable()
        return self.count * lam + cp.sum(cp.pos(losses - lam))


@dataclass(frozen=True)
class Range:
    """Ranks m + 1 to k among n rows, the largest loss first."""

    n: int
    k: int
    m: int

    @classmethod
    def checked(cls, n: int, k: Any, m: Any, prefix: str = "") -> "Range":
        """From a user's counts or shares. Errors name them with `prefix`."""
        return cls(n, *checks.rank_range(k, m, n, prefix))

    @property
    def size(self) -> int:
        return self.k - self.m

    @property
    def total(self) -> float:
        return self.n

    @property
    def trims(self) -> bool:
        return self.m > 0

    @property
    def is_average(self) -> bool:
        return self.size == self.n

    @property
    def trimmed_share(self) -> float:
        return self.m / self.n

    def rank(self, losses: Array) -> Ranking:
        total, lam, lam_hat = select(losses, self.k, self.m)
        return Ranking(float(total) / self.size, float(lam), float(lam_hat))

    def shares(self, losses: Array) -> Array:
        """Each row's weight in the mean, for several models: one in each row of `losses`. Ties share theirs."""
        return (top_shares(losses, self.k) - top_shares(losses, self.m)) / self.size

    def normalised(self, masks: Array) -> Array:
        """Each row's weight in the plain mean over each of these sets of rows."""
        return masks / masks.sum(axis=1, keepdims=True)

    def aside(self, losses: Array, lam_hat: float) -> Array:
        """Mask of the rows set aside."""
        return largest(losses, self.m, lam_hat)

    def majorize(self, aside: Array, surrogate: str) -> tuple[TopSum, Array]:
        """A top sum and the rows whose tangents are to be subtracted from it, to lie above the range's sum."""
        if surrogate == "trim":
            return TopSum(~aside, self.size), np.empty(0, dtype=int)
        return TopSum(np.ones(self.n, dtype=bool), self.k), np.flatnonzero(aside)

    def averaged(self) -> "Range":
        return Range(self.n, self.n, 0)

    def resized(self, n: int) -> "Range":
        """The same shares of n other rows."""
        m = min(self.m * n // self.n, n - 1)
        return Range(n, max(math.ceil(self.k * n / self.n), m + 1), m)

    def subset(self, rows: Array) -> "Range":
        """The same shares of some of the rows, rounded so that no outlier lacks a place."""
        m = min(math.ceil(self.m * len(rows) / self.n), len(rows) - 1)
        return Range(len(rows), max(math.ceil(self.k * len(rows) / self.n), m + 1), m)

    def kept_by_class(self, classes: Array, count: int) -> Array:
        """What a constant model keeps of each of `count` classes: its outliers come from the rarest."""
        sizes = np.bincount(classes, minlength=count).astype(float)
        sizes[sizes.argmin()] = max(sizes.min() - self.m, 0)
        return sizes
