"""What the solver may ask about the ranks. Nothing outside this folder knows how they are weighed.

Sort the losses downwards. The first m are set aside, those up to rank k are the range, and F takes the range's mean.
A row of weight 3 is that row three times over, so ranks are cumulative weight, and k and m are amounts of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._support import checks
from .._support.sizes import LONGEST_RUN
from .._support.types import Array, Limit
from .convex import ConvexRanking
from .selection import SLIVER
from .spectrum import Spectrum

_LEAST_RUNS = 10_000  # of neighbouring rows in a sample, so that sorted data still mix


@dataclass(frozen=True, eq=False)
class Range:
    """How much of n rows is set aside, and how much counts. It knows no single row, so Dask data have one too."""

    n: int
    total: float  # the weight of all rows
    k: float
    m: float
    limits: Array | None  # each class's m, if they have their own

    @property
    def size(self) -> float:
        """The weight in the range."""
        return self.k - self.m

    @property
    def trims(self) -> bool:
        return self.m > 0

    @property
    def rises(self) -> bool:
        """Whether some rank in the range weighs more than one above it. A majorant then depends on their order."""
        return False

    @property
    def convex(self) -> bool:
        """Whether the range's mean is a convex function of the losses."""
        return not (self.trims or self.rises)

    @property
    def counts_all_kept(self) -> bool:
        """Whether every row that is not set aside counts in full."""
        return self.k >= self.total

    @property
    def is_average(self) -> bool:
        return self.counts_all_kept and not self.trims

    @property
    def trimmed_share(self) -> float:
        return self.m / self.total

    @property
    def range_share(self) -> float:
        return self.size / self.total

    def class_limits(self, labels: Array | None) -> dict[Hashable, float] | None:
        """Each class's m by its label, if they have their own."""
        if self.limits is None or labels is None:
            return None
        return dict(zip(labels.tolist(), self.limits.astype(type(self.m)).tolist(), strict=True))

    def arguments(self, labels: Array | None, sizes: Array) -> tuple[float, Limit]:
        """The k and m that give this range again: counts where they are whole, and otherwise shares."""
        by_class = self.class_limits(labels)
        if checks.is_count(self.k):
            return self.k, by_class or self.m
        if by_class is None:
            return self.k / self.total, self.trimmed_share
        pairs = zip(by_class.items(), sizes, strict=True)
        return self.k / self.total, {label: m / size for (label, m), size in pairs if m}


class Ranked(NamedTuple):
    """The range's mean, and the losses at ranks k and m."""

    mean: float
    lam: float
    lam_hat: float


class Majorant(NamedTuple):
    """A convex ranking that, less some rows' tangents, lies above the range's sum and touches it."""

    top: ConvexRanking
    linearized: Array  # how much of each row's tangent is subtracted


@dataclass(frozen=True, eq=False)
class Ranking(Range, ABC):
    """A range over rows in memory."""

    weights: Array
    spectrum: Spectrum | None

    @abstractmethod
    def rank(self, losses: Array) -> Ranked: ...

    @abstractmethod
    def shares(self, losses: Array) -> Array:
        """Each row's weight in the mean, for several models: one in each row of `losses`."""

    @abstractmethod
    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        """How much of each row's weight is set aside. `lam_hat` spares a search, if it is known."""

    @abstractmethod
    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> Majorant: ...

    @abstractmethod
    def subset(self, rows: Array) -> "Ranking":
        """The same shares of some of the rows."""

    @abstractmethod
    def averaged(self) -> "Ranking":
        """The plain mean over the same rows."""

    @property
    @abstractmethod
    def is_flat(self) -> bool:
        """Whether it ranks the rows themselves, and weighs its range evenly."""

    @property
    @abstractmethod
    def fixes_shares(self) -> bool:
        """Whether each majorant is a plain weighted sum of the losses."""

    @property
    @abstractmethod
    def ignored_share(self) -> float:
        """About how much of the weight a start may treat as outliers."""

    @property
    @abstractmethod
    def conic_size(self) -> int:
        """What it adds to the size of a subproblem for cvxpy, in entries of X."""

    @property
    def has_top_sums(self) -> bool:
        """Whether each majorant is a top sum of rows, and so by Lemma 1 has one term for each."""
        return self.is_flat or self.fixes_shares

    def thinned(self, losses: Array, spare: float, stride: int) -> "tuple[Array, Ranking] | None":
        """Some rows, and a ranking of them that has the same mean near these losses. None if it cannot be thinned.

        They are the range's rows whose loss is above 0, and a share `spare` of the weight on either side of those.
        Of the others, one in `stride` stands for the rest, so that the mean stays about right further away too.
        """
        return None

    def wholly(self, trimmed: Array) -> Array:
        """Mask of the rows of which all is `trimmed`."""
        return (trimmed == self.weights) & (trimmed > 0)

    def entered(self, before: Array, after: Array) -> Array:
        """Mask of the rows of which more is set aside than before."""
        entered = after > before
        entered[entered] = after[entered] - before[entered] > SLIVER * self.total
        return entered

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        """About `size` random rows, in order, on which `subset` resembles the whole."""
        run = int(np.clip(size // _LEAST_RUNS, 1, LONGEST_RUN))
        runs = np.sort(rng.choice(self.n // run, size // run, replace=False))
        return (runs[:, None] * run + np.arange(run)).ravel()

    def representatives(self, size: int) -> Array:
        """`size` evenly spaced rows, in which a row appears in proportion to its weight."""
        return np.searchsorted(self.weights.cumsum(), (np.arange(size) + 0.5) * (self.total / size))
