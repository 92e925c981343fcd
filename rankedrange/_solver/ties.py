"""The other subproblems at a point where losses tie at rank m.

F is the least of many convex functions, one for each choice of what to set aside. DCA minimises one that equals F at
the current point, and a point that minimises its own is *critical*. Where losses tie at rank m, several equal F, and
another may lead down. A point from which none does is *directionally stationary* (Pang, Razaviyayn and Alvarado 2017).
A top-k loss sets labels aside too, so its ties at rank k make choices as well. So do ties wherever a spectrum
rises. With groups, it is their mean losses that tie.
"""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._losses.tkml import TopK
from .._problems.linear import LinearObjective
from .._problems.objective import Objective, Point, Subproblem
from .._ranking.selection import SLIVER
from .._support.types import Array

# Neighbouring losses lie about F / n apart, and those this much closer tie. So chance makes a tie in about one
# problem in a hundred, whatever n is, and a solver's error of 1e-8 hides none below a million rows.
_CLOSE = 1e-2
_WORK = 2e6  # the choices to try, times the multiplications in one pass: about a second in all
_WITHOUT_NEWTON = 100  # times the work, for a subproblem that needs cvxpy or SGD
_MOST = 128  # choices, however small the problem
_FEW = 4  # choices that are tried however large it is
_SEARCHES = 16  # the most directions in a search
_TRIAL = 1e-6  # the nudge that measures how far the losses respond: small, but well above rounding


class Choices(NamedTuple):
    """Subproblems that touch F at a point. They are made one at a time, since each holds vectors of all rows."""

    subproblems: Iterator[Subproblem]
    number: int  # 0 without ties
    exhaustive: bool  # if not, they are a search among too many


NO_TIES = Choices(iter(()), 0, True)


def window_for(size: float, n: int) -> float:
    """How close two of n losses of this size must be, to tie."""
    return _CLOSE * size / n


def nudges(objective: Objective, theta: Array, window: float) -> Iterator[Array]:
    """Points in opposite pairs around theta, at which a typical loss has moved by `window`. Always the same ones."""
    rows, rng = objective.in_memory, np.random.default_rng(0)

    def direction() -> Array:
        if not isinstance(rows, LinearObjective):
            return rng.normal(size=theta.shape)
        whitening = rows.whitened.whitening  # so that no column's units decide
        return whitening.theta(rng.normal(size=(len(theta), whitening.size)))

    length = _TRIAL * max(np.abs(theta).max(), 1)
    losses = rows.point(theta).losses
    moved = np.abs(rows.point(theta + length * direction()).losses - losses)
    if (responds := moved > SLIVER * np.abs(losses)).any():
        length *= window / np.median(moved[responds])
    while True:
        step = length * direction()
        yield from (theta + step, theta - step)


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


class _Tie(NamedTuple):
    """Some entries of a point's `trimmed` or `scores`, and each value that they could have."""

    field: str
    entries: Array | tuple[Array, ...]
    options: Iterator[Array]
    at_least: float  # options; if that is too many, none is made


def _tied_rows(objective: Objective, point: Point, window: float) -> Iterator[Array]:
    """The rows that tie at rank m while some of them are kept: of all rows, or of each class with its own m."""
    ranking = point.ranking
    if not ranking.trims:
        return
    weights, pools = ranking.weights, [np.array(True)]
    if ranking.amounts.limits is not None and isinstance(objective, LinearObjective):
        pools = [np.asarray(objective.loss.classes()) == c for c in np.flatnonzero(ranking.amounts.limits)]
    for pool in pools:
        edge = point.losses.min(where=pool & (point.trimmed > 0), initial=np.inf)
        rows = np.flatnonzero(pool & (point.losses >= edge - window) & (point.losses <= edge + window))
        rows = rows if weights is None else rows[weights[rows] > 0]
        if len(rows) > 1 and not point.aside[rows].all():
            yield rows


def _row_tie(point: Point, rows: Array, probes: list[Point]) -> _Tie:
    weights = np.ones(len(rows)) if point.ranking.weights is None else point.ranking.weights[rows]
    groups = _equal_rows(np.array([probe.losses[rows] - point.losses[rows] for probe in probes]))
    sizes = np.bincount(groups, weights)

    def options() -> Iterator[Array]:
        order = np.argsort(groups, kind="stable")
        ahead = np.empty(len(rows))  # of each row, in its group
        ahead[order] = weights[order].cumsum() - weights[order] - (sizes.cumsum() - sizes)[groups[order]]
        for taken in _corners(sizes, float(point.trimmed[rows].sum())):
            part = (taken[groups] - ahead).clip(0, weights)
            yield np.where(
                part >= weights - SLIVER * sizes.sum(), weights, part * (part > SLIVER * sizes.sum())
            )

    return _Tie("trimmed", rows, options(), len(sizes))


def _label_ties(loss: TopK, point: Point, probes: list[Point]) -> Iterator[_Tie]:
    """One for each set of equal rows in which a probe has set other labels aside. Its options reorder those labels."""
    own = loss.trimmed(point.scores).marks
    moved = reduce(operator.add, (loss.trimmed(probe.scores).marks != own for probe in probes))
    rows = np.flatnonzero((moved.sum(axis=1) > 0) & (point.losses > 0) & ~point.aside)
    if len(rows) and loss.in_blocks:  # there are no scores to reorder
        yield _Tie("scores", rows, iter(()), np.inf)
    elif len(rows):
        changes = np.hstack([probe.scores[rows] - point.scores[rows] for probe in probes])
        groups = _equal_rows(changes.T)
        for group in range(groups.max() + 1):
            members = rows[groups == group]
            scores, labels = point.scores[members[0]], moved[members].any(axis=0)
            reach = np.ptp(scores[labels]) + np.abs(changes).max()
            labels = np.flatnonzero(np.abs(scores[:, None] - scores[labels]).min(axis=1) <= reach)
            distinct = np.sort(scores[labels]) + np.linspace(0, _CLOSE * reach, len(labels))
            orders = map(np.array, itertools.permutations(distinct))
            yield _Tie("scores", np.ix_(members, labels), orders, max(len(labels), groups.max() + 1))


@dataclass(frozen=True, eq=False)
class _Chosen(Point):
    """A point at which other rows are set aside than its ranking would choose."""

    chosen: Array

    @property
    def trimmed(self) -> Array:
        return self.chosen


def _of_units(point: Point) -> Point:
    """As if what is ranked were its rows."""
    ranking = point.ranking
    losses, trimmed = ranking.unit_losses(point.losses), ranking.unit_trimmed(point.trimmed)
    return _Chosen(
        point.theta, point.scores, losses, point.objective, point.lam, point.lam_hat, ranking.units, trimmed
    )


def _rising_ties(point: Point, window: float) -> tuple[Array, float]:
    """The pairs that tie where a spectrum rises, and within what. Each pair has its part of the window."""
    pairs = point.ranking.rising_pairs(point.losses, point.trimmed)
    window /= max(len(pairs), 1)
    return pairs[np.ptp(point.losses[pairs], axis=1) <= window], window


def _subproblem(objective: Objective, point: Point, trimmed: Array, scores: Array) -> Subproblem:
    """At `point`, setting aside these rows, and the labels that these scores would."""
    chosen = _Chosen(**{field.name: getattr(point, field.name) for field in fields(Point)}, chosen=trimmed)
    subproblem = objective.subproblem(replace(chosen, scores=scores))
    subproblem.anchor = chosen
    return subproblem


def _affordable(objective: Objective) -> int:
    """How many subproblems can be solved without anyone's noticing."""
    rows = objective.in_memory
    per_row = rows.pass_work / rows.ranking.n if isinstance(rows, LinearObjective) else 1
    per_row *= 1 if objective.has_hessian else _WITHOUT_NEWTON
    return min(int(_WORK / (per_row * objective.ranking.n)), _MOST)


def search(objective: Objective, point: Point, window: float, thorough: bool) -> Choices:
    """The choices that are right for a move in some random directions. Only if `thorough`, some on large data too."""

    def at(theta: Array) -> Subproblem:
        nudged = objective.point(theta)
        if np.isfinite(nudged.objective):
            return objective.subproblem(nudged)
        return _subproblem(objective, point, nudged.trimmed, point.scores)  # the nudge broke a constraint

    count = max(min(_affordable(objective), _SEARCHES), _FEW * thorough)
    return Choices(map(at, itertools.islice(nudges(objective, point.theta, window), count)), count, False)


def choices(objective: Objective, point: Point, window: float, thorough: bool = False) -> Choices:
    """Every way of breaking the ties at a point of rows in memory, or a `search` if they are too many."""
    units = _of_units(point)
    tied, (rising, narrow) = list(_tied_rows(objective, units, window)), _rising_ties(units, window)
    loss = objective.loss if isinstance(objective, LinearObjective) else None
    ranks_labels = isinstance(loss, TopK) and (thorough or _affordable(objective) > 0)
    if not (tied or len(rising) or ranks_labels):
        return NO_TIES

    # Two opposite pairs tell rows apart even at a kink, where a loss responds to only one of a pair.
    probes = [
        _of_units(objective.point(theta))
        for theta in itertools.islice(nudges(objective, point.theta, window), 4)
    ]
    # Tied rows that a probe pulls apart are not equal rows.
    if any((np.ptp(probe.losses[rising], axis=1) > narrow).any() for probe in probes):
        return search(objective, point, window, thorough)
    ties = [_row_tie(units, rows, probes) for rows in tied]
    if ranks_labels and isinstance(loss, TopK):
        ties += itertools.islice(_label_ties(loss, point, probes), _MOST)
    most = max(_affordable(objective), _FEW)
    if any(tie.at_least > most for tie in ties):
        return search(objective, point, window, thorough)
    options = [list(itertools.islice(tie.options, most + 1)) for tie in ties]
    count = math.prod(map(len, options))
    if count > most:
        return search(objective, point, window, thorough)

    def chosen(values: tuple[Array, ...]) -> Subproblem:
        arrays = {name: getattr(units, name).copy() for name in {tie.field for tie in ties}}
        for tie, value in zip(ties, values, strict=True):
            arrays[tie.field][tie.entries] = value
        trimmed = point.ranking.row_trimmed(arrays.get("trimmed", units.trimmed))
        return _subproblem(objective, point, trimmed, arrays.get("scores", point.scores))

    return Choices(map(chosen, itertools.product(*options)), count, True) if count > 1 else NO_TIES
