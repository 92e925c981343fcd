"""Listing the subproblems at a point where losses tie at rank m.

A point that minimises its own subproblem is *critical*. Where losses tie at rank m, several subproblems equal F there,
one for each choice of what to set aside. A point from which none leads down is *directionally stationary* (Pang,
Razaviyayn and Alvarado 2017). With groups, it is their mean losses that tie.

Where the choices are too many, or the ties are among a row's top labels or where a spectrum rises, the solver's random
search stands in for the list.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._losses.tkml import TopK
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.points import Point, RowPoint
from .._problems.subproblem import Subproblem
from .._ranking.groups import GroupRanking
from .._ranking.rows import RowRanking
from .._ranking.selection import SLIVER
from .._solver.ties import FEWEST_CHOICES, affordable, nudged, nudges
from .._support.types import Array

_SEARCHES = 16  # the most directions in a search


class Choices(NamedTuple):
    """Subproblems that touch F at a point. They are made one at a time, since each holds vectors of all rows."""

    subproblems: Iterator[Subproblem]
    number: int  # 0 without ties
    exhaustive: bool  # if not, they are a search among too many


NO_TIES = Choices(iter(()), 0, True)


def _equal_rows(changes: Array) -> Array:
    """A number for each column of (probes, rows) changes. Rows that respond alike to every probe share theirs."""
    mixed = np.random.default_rng(0).normal(size=(2, len(changes))) @ (changes / (np.abs(changes).max() or 1))
    return np.unique((mixed[0] + 1j * mixed[1]).astype(np.complex64), return_inverse=True)[1]


def _corners(sizes: Array, amount: float) -> Iterator[Array]:
    """Each way to take `amount` from groups of these sizes that splits at most one group.

    A subproblem's minimum is concave in what is set aside, so if any choice leads down then one of these does.
    """
    sliver = SLIVER * sizes.sum()

    def completed(taken: Array, first: int) -> Iterator[Array]:
        left, skipped = amount - taken.sum(), sizes[:first][taken[:first] == 0]
        if left <= sliver:
            yield taken
        elif first == len(sizes):
            for split in np.flatnonzero((taken == 0) & (sizes > left + sliver)):
                yield np.where(np.arange(len(sizes)) == split, left, taken)
        elif sizes[first:].sum() + max(skipped.max(initial=0) - 2 * sliver, 0) >= left - sliver:
            if sizes[first] <= left + sliver:
                yield from completed(np.where(np.arange(len(sizes)) == first, sizes, taken), first + 1)
            yield from completed(taken, first + 1)

    return completed(np.zeros(len(sizes)), 0)


class _Units(NamedTuple):
    """What is ranked at a point: its rows, or their groups."""

    ranking: RowRanking
    losses: Array
    trimmed: Array

    @classmethod
    def of(cls, point: RowPoint) -> "_Units":
        ranking = point.ranking
        if isinstance(ranking, GroupRanking):
            return cls(ranking.groups, ranking.grouping.means(point.losses), ranking.of_groups(point.trimmed))
        assert isinstance(ranking, RowRanking)
        return cls(ranking, point.losses, point.trimmed)

    def tied(self, window: float) -> Iterator[Array]:
        """Those that tie at rank m while some of them are kept: among all, or in each class with its own m."""
        weights = self.ranking.weights
        for pool, _ in self.ranking.pools if self.ranking.trims else ():
            rows = np.arange(len(weights))[pool]
            edge = self.losses[rows].min(where=self.trimmed[rows] > 0, initial=np.inf)
            rows = rows[(np.abs(self.losses[rows] - edge) <= window) & (weights[rows] > 0)]
            if len(rows) > 1 and (self.trimmed[rows] < weights[rows]).any():
                yield rows

    def rising_ties(self, window: float) -> tuple[Array, float]:
        """The neighbours that tie while the lower weighs more, and within what. Each has its part of the window."""
        curve, left = self.ranking.curve, self.ranking.weights - self.trimmed
        if curve is None:
            return np.empty((0, 2), dtype=int), window
        rows = np.flatnonzero(left)
        rows = rows[np.argsort(-self.losses[rows])]
        upper = np.flatnonzero(np.diff(curve.in_order(left[rows]) / left[rows]) > SLIVER * self.ranking.size)
        pairs, window = np.column_stack([rows[upper], rows[upper + 1]]), window / max(len(upper), 1)
        return pairs[np.ptp(self.losses[pairs], axis=1) <= window], window


def _ways_to_trim(units: _Units, rows: Array, groups: Array) -> Iterator[Array]:
    """What may be set aside of these tied rows. Those in one of the `groups` are equal, and go in order."""
    weights = units.ranking.weights[rows].astype(float)
    sizes, order = np.bincount(groups, weights), np.argsort(groups, kind="stable")
    ahead, sliver = np.empty(len(rows)), SLIVER * weights.sum()  # the weight ahead of each row, in its group
    ahead[order] = weights[order].cumsum() - weights[order] - (sizes.cumsum() - sizes)[groups[order]]
    for taken in _corners(sizes, float(units.trimmed[rows].sum())):
        part = (taken[groups] - ahead).clip(0, weights)
        yield np.where(part >= weights - sliver, weights, part * (part > sliver))


def _labels_tie(objective: Objective, point: RowPoint, probes: list[RowPoint]) -> bool:
    """Whether a probe sets other labels aside, in a row whose loss counts."""
    if not (isinstance(objective, LinearObjective) and isinstance(objective.loss, TopK)):
        return False
    counts = (point.losses > 0) & ~point.aside
    return any((objective.loss.regrouped(point.scores, probe.scores) & counts).any() for probe in probes)


def search(objective: Objective, point: Point, window: float) -> Choices:
    """The choices that are right for a move in some random directions."""
    count = int(np.clip(affordable(objective), FEWEST_CHOICES, _SEARCHES))
    return Choices(map(objective.subproblem, nudged(objective, point, window, count)), count, False)


def choices(objective: Objective, point: RowPoint, window: float) -> Choices:
    """Every way of breaking the ties at a point of rows in memory, or else a `search`."""
    units, most = _Units.of(point), max(affordable(objective), FEWEST_CHOICES)
    tied, (rising, narrow) = list(units.tied(window)), units.rising_ties(window)
    if not (tied or len(rising) or (isinstance(objective, LinearObjective) and not objective.loss.convex)):
        return NO_TIES
    # Two opposite pairs tell rows apart even at a kink, where a loss responds to only one of a pair.
    probes = [objective.point(theta) for theta in itertools.islice(nudges(objective, point.theta, window), 4)]
    moved = np.array([_Units.of(probe).losses for probe in probes])
    groups = [_equal_rows(moved[:, rows] - units.losses[rows]) for rows in tied]
    pulls_apart = (
        np.ptp(moved[:, rising], axis=2) > narrow
    ).any()  # so those that tie there are not equal rows
    if pulls_apart or _labels_tie(objective, point, probes) or any(each.max() >= most for each in groups):
        return search(objective, point, window)
    ways = [
        list(itertools.islice(_ways_to_trim(units, *tie), most + 1)) for tie in zip(tied, groups, strict=True)
    ]
    if (count := math.prod(map(len, ways))) > most:
        return search(objective, point, window)

    def chosen(parts: tuple[Array, ...]) -> Subproblem:
        trimmed, ranking = units.trimmed.copy(), point.ranking
        for rows, part in zip(tied, parts, strict=True):
            trimmed[rows] = part
        return objective.subproblem(
            point.setting_aside(ranking.of_rows(trimmed) if isinstance(ranking, GroupRanking) else trimmed)
        )

    return Choices(map(chosen, itertools.product(*ways)), count, True) if count > 1 else NO_TIES
