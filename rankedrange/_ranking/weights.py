"""`RankWeights`: everything that knows k, m, the limits by class, the rows' weights, a spectrum and groups.

Sort the losses downwards. The first m are set aside, those up to rank k are the range, and F takes the range's mean.
A row of weight 3 is that row three times over, so with weights the ranks are cumulative weight.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._support import checks
from .._support.sizes import LONGEST_RUN
from .._support.types import Array, Limit
from .convex import ConvexRanking

_LEAST_RUNS = 10_000  # of neighbouring rows in a sample, so that sorted data still mix


class Ranking(NamedTuple):
    """The range's mean, and the losses at ranks k and m."""

    mean: float
    lam: float
    lam_hat: float


class Majorant(NamedTuple):
    """A convex ranking that, less some rows' tangents, lies above the range's sum and touches it."""

    top: ConvexRanking
    linearized: Array  # how much of each row's tangent is subtracted


class Amounts(NamedTuple):
    """k and m as counts, or with weights as amounts of weight."""

    k: float
    m: float
    limits: Array | None = None  # each class's m, if they have their own


@dataclass(frozen=True, eq=False)
class RankWeights:
    """Ranks m + 1 to k among n rows. A new way to weigh the ranks is a new subclass."""

    n: int
    k: float
    m: float

    # What it is

    @property
    def weights(self) -> Array | None:
        """Each row's weight, unless they are all 1."""
        return None

    @property
    def amounts(self) -> Amounts:
        return Amounts(self.k, self.m)

    @property
    def total(self) -> float:
        """The weight of all rows."""
        return self.n

    @property
    def size(self) -> float:
        """The weight in the range."""
        return self.k - self.m

    @property
    def trims(self) -> bool:
        return self.m > 0

    @property
    def is_flat(self) -> bool:
        """Whether it ranks the rows themselves, and weighs its range evenly."""
        return True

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
    def fixes_shares(self) -> bool:
        """Whether each majorant is a plain weighted sum of the losses."""
        return self.counts_all_kept

    @property
    def has_top_sums(self) -> bool:
        """Whether each majorant is a top sum of rows, and so by Lemma 1 has one term for each."""
        return True

    @property
    def conic_size(self) -> int:
        """What it adds to the size of a subproblem for cvxpy, in entries of X."""
        return 0

    @property
    def is_average(self) -> bool:
        return self.counts_all_kept and not self.trims

    @property
    def trimmed_share(self) -> float:
        return self.m / self.total

    @property
    def ignored_share(self) -> float:
        """Of the weight: about how much a start may treat as outliers."""
        return self.trimmed_share

    @property
    def range_share(self) -> float:
        return self.size / self.total

    def class_limits(self, labels: Array | None) -> dict[Hashable, float] | None:
        """Each class's m by its label, if they have their own."""
        limits = self.amounts.limits
        if limits is None or labels is None:
            return None
        return dict(zip(labels.tolist(), limits.astype(type(self.m)).tolist(), strict=True))

    def arguments(self, labels: Array | None, sizes: Array) -> tuple[float, Limit]:
        """The k and m that give this range again: counts where they are whole, and otherwise shares."""
        by_class = self.class_limits(labels)
        if checks.is_count(self.k):
            return self.k, by_class or self.m
        if by_class is None:
            return self.k / self.total, self.trimmed_share
        pairs = zip(by_class.items(), sizes, strict=True)
        return self.k / self.total, {label: m / size for (label, m), size in pairs if m}

    # What it makes of losses

    def rank(self, losses: Array) -> Ranking:
        raise NotImplementedError

    def shares(self, losses: Array) -> Array:
        """Each row's weight in the mean, for several models: one in each row of `losses`."""
        raise NotImplementedError

    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        """How much of each row is set aside. Without weights, that is a mask."""
        raise NotImplementedError

    def wholly(self, trimmed: Array) -> Array:
        """Mask of the rows of which all is `trimmed`."""
        raise NotImplementedError

    def entered(self, before: Array, after: Array) -> Array:
        """Mask of the rows of which more is `trimmed` than before."""
        raise NotImplementedError

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> Majorant:
        raise NotImplementedError

    def rising_pairs(self, losses: Array, trimmed: Array) -> Array:
        """(pairs, 2): the neighbours in the range of which the lower weighs more."""
        return np.empty((0, 2), dtype=int)

    # The units that are ranked: the rows themselves, or groups of them

    @property
    def units(self) -> "RankWeights":
        return self

    def unit_losses(self, losses: Array) -> Array:
        return losses

    def unit_trimmed(self, trimmed: Array) -> Array:
        return trimmed

    def row_trimmed(self, trimmed: Array) -> Array:
        """The inverse of `unit_trimmed`."""
        return trimmed

    def groups_aside(self, aside: Array) -> Array | None:
        """From a mask of the rows set aside whole, the labels of their groups, if there are groups."""
        return None

    # Itself on other rows

    def shaping(self, flat: "RankWeights") -> "RankWeights":
        """A `flat` range over other rows, with this one's spectrum."""
        return flat

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        """About `size` random rows, in order, on which `subset` resembles the whole."""
        run = int(np.clip(size // _LEAST_RUNS, 1, LONGEST_RUN))
        runs = np.sort(rng.choice(self.n // run, size // run, replace=False))
        return (runs[:, None] * run + np.arange(run)).ravel()

    def averaged(self) -> "RankWeights":
        """The plain mean over the same rows."""
        raise NotImplementedError

    def subset(self, rows: Array) -> "RankWeights":
        """The same shares of some of the rows."""
        raise NotImplementedError

    def representatives(self, size: int) -> Array:
        """`size` evenly spaced rows, in which a row appears in proportion to its weight."""
        places = (np.arange(size) + 0.5) * (self.total / size)
        return places.astype(int) if self.weights is None else np.searchsorted(self.weights.cumsum(), places)

    def normalised(self, masks: Array) -> Array:
        """Each row's weight in the plain mean over each of these sets of rows."""
        masks = masks if self.weights is None else masks * self.weights
        return masks / masks.sum(axis=1, keepdims=True)

    # What it does to classes

    def could_set_aside(self, sizes: Array) -> Array:
        """Mask of the classes, of these sizes, that could be set aside whole."""
        return (sizes > 0) & (sizes <= self.m) & (self.amounts.limits is None)

    def kept_by_class(self, classes: Array, count: int) -> Array:
        """What a constant model keeps of each of `count` classes: one m for all comes from the rarest."""
        sizes = np.bincount(classes, self.weights, count).astype(float)
        if self.amounts.limits is not None:
            return sizes - self.amounts.limits
        sizes[sizes.argmin()] = max(sizes.min() - self.m, 0)
        return sizes
