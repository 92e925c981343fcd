"""Finding the ties at a point, and listing the subproblems that they give.

A point that minimises its own subproblem is *critical*. Where losses tie at rank m, several subproblems equal F there,
one for each choice of what to set aside. A point from which none leads down is *directionally stationary* (Pang,
Razaviyayn and Alvarado 2017). With groups, it is their mean losses that tie. Ties among a row's top labels, and where
a spectrum rises, make choices too.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._problems.base import Problem
from .._problems.objective import Objective
from .._problems.points import RowPoint
from .._problems.tkml import TKMLProblem
from .._solver.ties import nudges
from .._support.types import Array
from ._cuts import label_pools
from ._ranks import SLIVER, Ranked, ranked
from ._reference import row_blocks, terms_at

_MOST_KINDS = 500  # of tied rows, in a list of choices: `_corners` takes a frame of Python's stack for each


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


class RowTie(NamedTuple):
    """Rows that tie at rank m, among all or in a class with its own m. A choice is an amount of each kind of them."""

    rows: Array
    weights: Array
    kinds: Array  # equal rows are of one kind
    amount: float  # that is set aside

    @property
    def sizes(self) -> Array:
        return np.bincount(self.kinds, self.weights)

    def of_rows(self, choice: Array) -> Array:
        """What it sets aside of each row. Equal rows go in order."""
        weights, kinds, sizes = self.weights, self.kinds, self.sizes
        order, ahead = np.argsort(kinds, kind="stable"), np.empty(len(kinds))
        ahead[order] = weights[order].cumsum() - weights[order] - (sizes.cumsum() - sizes)[kinds[order]]
        return (choice[kinds] - ahead).clip(0, weights)


class LabelTie(NamedTuple):
    """Labels of one row that tie, and of which `count_leading` lead."""

    row: int
    labels: Array
    count_leading: int


class Ties(NamedTuple):
    """All those at one point."""

    point: RowPoint
    ranks: Ranked
    window: float
    rows: list[RowTie]
    labels: list[LabelTie]
    at_a_rise: bool  # whether rows that differ tie where the spectrum rises

    @property
    def exist(self) -> bool:
        return bool(self.rows or self.labels or self.at_a_rise)

    def setting_aside(self, choices: list[Array] | tuple[Array, ...]) -> RowPoint:
        """The point, with one choice made for each tie of `rows`."""
        units, aside, point = self.ranks.units, self.ranks.set_aside(), self.point
        for tie, choice in zip(self.rows, choices, strict=True):
            aside[tie.rows] = tie.of_rows(choice)
        sliver = SLIVER * units.weights.sum()
        parts = np.where(aside >= units.weights - sliver, 1, aside / units.weights.clip(sliver))
        parts = parts * (aside > sliver)
        return point.setting_aside((units.of_rows(parts) * point.ranking.weights).astype(point.trimmed.dtype))

    def listed(self, objective: Objective, most: int) -> tuple[Iterator[RowPoint], int] | None:
        """A point for each choice, made one at a time, and their number. None if they are more than `most`."""
        counts = [math.comb(len(tie.labels), tie.count_leading) for tie in self.labels]
        cannot_move_labels = self.labels and not isinstance(self.point.scores, np.ndarray)
        if (
            self.at_a_rise
            or cannot_move_labels
            or any(len(tie.sizes) > min(most, _MOST_KINDS) for tie in self.rows)
        ):
            return None
        ways = [list(itertools.islice(_corners(tie.sizes, tie.amount), most + 1)) for tie in self.rows]
        if (count := math.prod([*map(len, ways), *counts])) > most:
            return None
        leaders = [itertools.combinations(tie.labels, tie.count_leading) for tie in self.labels]

        def chosen(choice: tuple) -> RowPoint:
            point = self.setting_aside(choice[: len(ways)])
            if not self.labels:
                return point
            scores = point.scores.copy()
            for tie, leading in zip(self.labels, choice[len(ways) :], strict=True):
                level = scores[tie.row, tie.labels].mean()
                scores[tie.row, tie.labels] = level + self.window / 4 * np.isin(tie.labels, leading)
            return objective.point(point.theta, scores).setting_aside(point.trimmed)

        return map(chosen, itertools.product(*ways, *leaders)), count


def _label_ties(problem: TKMLProblem, W: Array, b: Array, counts: Array, window: float) -> Iterator[LabelTie]:
    """In the rows whose loss `counts`."""
    for rows in row_blocks(problem, len(b)):
        f = problem.X[rows] @ W.T + b
        for pool, count in label_pools(problem, problem.labels[rows].toarray()):
            scores = np.where(pool, f, -np.inf)
            edge = np.take_along_axis(-np.sort(-scores, axis=1), (count - 1).clip(0), axis=1)
            tied, above = pool & (np.abs(f - edge) <= window / 2), (scores > edge + window / 2).sum(axis=1)
            leading = count[:, 0] - above
            for i in np.flatnonzero(counts[rows] & (leading > 0) & (tied.sum(axis=1) > leading)):
                yield LabelTie(rows.start + i, np.flatnonzero(tied[i]), int(leading[i]))


def ties_at(problem: Problem, objective: Objective, point: RowPoint, ranks: Ranked, window: float) -> Ties:
    """Losses tie if they lie within the `window`. Equal rows do not count, since it is all the same which is taken."""
    units, tied = ranks.units, []
    losses = np.zeros(len(units.weights))
    for top in (ranks.range, *ranks.aside.values()):
        losses[top.rows] = top.losses
    for top in ranks.aside.values():
        near = np.abs(top.losses - top.minimisers[1]) <= window
        if near.sum() > 1 and top.minimisers[0] >= top.minimisers[1] - window:
            tied.append((top.rows[near], top.weights[near], float(top.taken[near].sum())))
    rises = ranks.rises()
    narrow = window / max(len(rises), 1)  # each rise has its part of the window
    rises = rises[np.ptp(losses[rises], axis=1) <= narrow]
    labels = []
    if isinstance(problem, TKMLProblem):
        W, b = objective.unpack(point.theta)
        edge = ranks.range.minimisers[1] - window
        counts = (losses > 0) & (losses >= edge) & (ranks.set_aside() < units.weights)
        for rows, _, _ in tied:
            counts[rows] = losses[rows] > 0
        labels = list(_label_ties(problem, W, np.asarray(b), counts, window))
    if not (tied or len(rises)):
        return Ties(point, ranks, window, [], labels, False)
    # Two opposite pairs tell rows apart even at a kink, where a loss responds to only one of a pair.
    probes = map(objective.unpack, itertools.islice(nudges(objective, point.theta, window), 4))
    moved = np.array([units.means(terms_at(problem, *probe)[0]) for probe in probes])
    found = [RowTie(rows, w, _equal_rows(moved[:, rows] - losses[rows]), amount) for rows, w, amount in tied]
    pulls_apart = bool((np.ptp(moved[:, rises], axis=2) > narrow).any())
    return Ties(point, ranks, window, [tie for tie in found if tie.kinds.any()], labels, pulls_apart)


def ranks_at(problem: Problem, objective: Objective, theta: Array) -> Ranked:
    return ranked(problem, terms_at(problem, *objective.unpack(theta))[0])
