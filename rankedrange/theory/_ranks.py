"""The verifier's own ranking of rows, by sorting and cumulative weight. Rows without weights weigh 1 each.

It is read from a problem's public attributes, so a fault in the solver's ranking cannot reach it.
With groups, what it calls rows are the groups, and their losses the groups' means.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.custom import CustomProblem
from .._problems.functions import FunctionProblem
from .._problems.tkml import TKMLProblem
from .._ranking.spectrum import Spectrum
from .._support.types import Array

SLIVER = 1e-12  # of the total weight: what rounding leaves of a cumulative sum
_RISE = 1e-8  # of the largest weight on a rank: what rounding leaves of a difference between two
Interval = tuple[float, float]


class Range(NamedTuple):
    """k and m over rows, as counts or amounts of weight."""

    k: float
    m: float
    class_m: dict[Hashable, float] | None

    @classmethod
    def of(cls, problem: Problem) -> "Range":
        if isinstance(problem, TKMLProblem):
            return cls(problem.row_k, problem.row_m, problem.class_m)
        assert isinstance(problem, AoRRProblem | CustomProblem | FunctionProblem)
        return cls(problem.k, problem.m, getattr(problem, "class_m", None))

    @property
    def size(self) -> float:
        return self.k - self.m

    @property
    def limits(self) -> dict[str, float]:
        """Each amount that is set aside on its own, by the words that name its rows. With classes, in their order."""
        if self.class_m is None:
            return {"": self.m}
        return {f" of class {label!r}": m for label, m in self.class_m.items()}


class Thresholds(NamedTuple):
    """The values that minimise Lemma 1's form: for lam, and for the lam_hat of each limit that is not 0."""

    lam: Interval
    hats: dict[str, Interval]

    @property
    def lam_hat(self) -> Interval:
        """A result reports the least."""
        low, high = np.min([(np.inf, np.inf), *self.hats.values()], axis=0)
        return float(low), float(high)


@dataclass(frozen=True, eq=False)
class Top:
    """One top sum in the objective: that of the largest `amount` of weight among some `rows`."""

    rows: Array
    losses: Array
    weights: Array
    amount: float

    @cached_property
    def order(self) -> Array:
        """The places of the losses, from the largest down."""
        return np.argsort(-self.losses)

    @cached_property
    def taken(self) -> Array:
        """How much of each row is in the sum."""
        order, taken = self.order, np.empty(len(self.rows))
        taken[order] = np.diff(np.minimum(self.weights[order].cumsum(), self.amount), prepend=0)
        return np.where(taken > SLIVER * self.weights.sum(), taken, 0)

    @property
    def total(self) -> float:
        return float(self.taken[self.taken > 0] @ self.losses[self.taken > 0])

    def median(self, amounts: Array) -> float:
        """Of the losses, given how much of each row counts."""
        reach = amounts[self.order].cumsum()
        return float(self.losses[self.order[np.searchsorted(reach, reach[-1] / 2, "right")]])

    @property
    def minimisers(self) -> Interval:
        """Lemma 1's form is least for lam from the largest loss left out to the least one taken."""
        left = self.weights - self.taken > SLIVER * self.weights.sum()
        return self.losses[left].max(initial=-np.inf), self.losses[self.taken > 0].min(initial=np.inf)


class Units(NamedTuple):
    """What is ranked: each row, or each group."""

    row_weights: Array
    members: Array | None  # each row's group
    weights: Array

    @classmethod
    def of(cls, problem: Problem) -> "Units":
        given = getattr(problem, "sample_weight", None)
        weights = np.ones(problem.n) if given is None else np.asarray(given, dtype=float)
        if not isinstance(problem, AoRRProblem) or problem.groups is None:
            return cls(weights, None, weights)
        members = np.unique(problem.groups, return_inverse=True)[1]
        sizes = np.bincount(members, weights)
        return cls(weights, members, sizes if problem.group_weight == "size" else 1.0 * (sizes > 0))

    def means(self, values: Array) -> Array:
        """From one value for each row."""
        if self.members is None:
            return values
        sizes = np.bincount(self.members, self.row_weights)
        sums = np.bincount(self.members, np.where(self.row_weights > 0, values, 0) * self.row_weights)
        return sums / np.where(sizes > 0, sizes, 1)

    def of_rows(self, values: Array) -> Array:
        """One value for each row, from one for each unit."""
        return values if self.members is None else values[self.members]


class Ranked(NamedTuple):
    aside: dict[str, Top]  # one for each limit that is not 0
    range: Top  # of the weight that those leave
    units: Units
    spectrum: Spectrum | None

    def shares(self) -> tuple[Array, Array]:
        """The places in `range` of those that count, from the largest loss down, and their weights in the mean."""
        taken, order = self.range.taken, self.range.order
        order = order[taken[order] > 0]
        if self.spectrum is None:
            return order, taken[order] / self.range.amount
        reach = np.append(0, taken[order].cumsum())
        return order, np.diff(self.spectrum(reach / reach[-1]))

    def mean(self, values: Array) -> float:
        """Of one value for each row, weighed as F weighs the losses."""
        order, shares = self.shares()
        return float(self.units.means(values)[self.range.rows[order]] @ shares)

    def rises(self) -> Array:
        """The (pairs, 2) units that are neighbours in rank, and of which the lower weighs more."""
        order, shares = self.shares()
        density = shares / self.range.taken[order]
        upper = np.flatnonzero(np.diff(density) > _RISE * density.max())
        return self.range.rows[order[np.column_stack([upper, upper + 1])]]

    def set_aside(self) -> Array:
        """How much of each unit is."""
        amounts = np.zeros(len(self.units.weights))
        for top in self.aside.values():
            amounts[top.rows] = top.taken
        return amounts

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.range.minimisers, {name: top.minimisers for name, top in self.aside.items()})


def _members(problem: Problem, count: int) -> list[Array]:
    """The rows of each of the range's `limits`, as masks."""
    if isinstance(problem, AoRRProblem) and problem.class_m is not None:
        return [problem.y == label for label in problem.class_m]
    if isinstance(problem, TKMLProblem) and problem.class_m is not None:
        return [problem.labels.indices == c for c in range(len(problem.class_m))]
    return [np.ones(count, dtype=bool)]


def ranked(problem: Problem, losses: Array) -> Ranked:
    ranks, units = Range.of(problem), Units.of(problem)
    weights, losses = units.weights, units.means(losses)

    def top(mask: Array, available: Array, amount: float) -> Top:
        rows = np.flatnonzero(mask & (available > 0))
        return Top(rows, losses[rows], available[rows], amount)

    limits = zip(ranks.limits.items(), _members(problem, len(weights)), strict=True)
    aside = {name: top(members, weights, m) for (name, m), members in limits if m}
    left = weights.copy()
    for worst in aside.values():
        left[worst.rows] -= worst.taken
    return Ranked(aside, top(left > SLIVER * weights.sum(), left, ranks.size), units, problem.spectrum)
