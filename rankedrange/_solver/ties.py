"""The other subproblems at a point where losses tie.

F is the least of many convex functions, one for each choice of what to set aside. DCA minimises one that equals F at
the current point. Where losses tie at rank m, several equal F, and another may lead down. So do ties among a row's top
labels, and wherever a spectrum rises. A small move in a random direction breaks them all one way, and gives the choice
that is right for that direction. The solver tries a few. The verifier lists them all, where it can.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._losses.tkml import TopK
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.points import Point, RowPoint
from .._ranking.groups import GroupRanking
from .._ranking.rows import RowRanking
from .._ranking.selection import SLIVER
from .._support.types import Array

# Neighbouring losses lie about F / n apart, and those this much closer tie. So chance makes a tie in about one
# problem in a hundred, whatever n is, and a solver's error of 1e-8 hides none below a million rows.
_CLOSE = 1e-2
_WORK = 1e7  # the choices to try, times the multiplications in one pass: about a second in all
_WITHOUT_NEWTON = 100  # times the work, for a subproblem that needs cvxpy or SGD
MOST_CHOICES, FEWEST_CHOICES = 128, 4  # however small the problem is, and however large
_DIRECTIONS = 32  # the most in a search
_TRIAL = 1e-6  # the nudge that measures how far the losses respond: small, but well above rounding


def window_for(size: float, n: int) -> float:
    """How close two of n losses of this size must be, to tie."""
    return _CLOSE * size / n


def affordable(objective: Objective) -> int:
    """How many subproblems can be solved without anyone's noticing."""
    rows = objective.in_memory
    has_hessian = isinstance(rows, LinearObjective) and rows.loss.has_hessian
    return min(int(_WORK / objective.pass_cost / (1 if has_hessian else _WITHOUT_NEWTON)), MOST_CHOICES)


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


def nudged(objective: Objective, point: Point, window: float, count: int) -> Iterator[Point]:
    """`count` points beside this one, whose subproblems stand for the choices there."""
    for theta in islice(nudges(objective, point.theta, window), count):
        found = objective.point(theta)
        is_allowed = objective.is_free and np.isfinite(found.objective)
        if isinstance(found, RowPoint) and isinstance(point, RowPoint) and not is_allowed:
            yield point.setting_aside(found.trimmed)  # the nudge broke a constraint, or may have
        else:
            yield found


def _rows_tie(point: RowPoint, window: float) -> bool:
    """Whether something that is kept lies as high as something that is set aside, in its own class if that has an m."""
    ranking, losses, trimmed = point.ranking, point.losses, point.trimmed
    if isinstance(ranking, GroupRanking):
        losses = ranking.grouping.means(losses)[ranking.grouping.index]
    for rows, _ in ranking.pools if isinstance(ranking, RowRanking) else [(slice(None), 0)]:
        edge = losses[rows].min(where=trimmed[rows] > 0, initial=np.inf)
        if np.any((losses[rows] >= edge - window) & (trimmed[rows] < ranking.weights[rows])):
            return True
    return False


def _choice(objective: Objective, point: Any) -> int:
    """A hash of what the subproblem at a point holds fixed: the rows and labels set aside, and a spectrum's order."""
    parts = [point.trimmed]
    if point.ranking.rises:
        parts.append(point.ranking.shares(point.losses[None]).astype(np.float32))
    if isinstance(objective, LinearObjective) and isinstance(objective.loss, TopK):
        marks = sp.csr_array(objective.loss.trimmed(point.scores).marks)[np.flatnonzero(point.losses > 0)]
        parts += [marks.indices, marks.data]
    return hash(tuple(part.tobytes() for part in parts))


def other_choices(objective: Objective, point: Point, surrogate: str) -> Iterator[Point]:
    """Anchors of the "trim" subproblems that are worth a try, for rows in memory."""
    if objective.convex or not isinstance(point, RowPoint) or objective.is_solved(point):
        return
    resolution = objective.resolution(point)
    if isinstance(objective, LinearObjective) and point.objective <= resolution.noise:  # an exact fit
        return
    ranks_labels = isinstance(objective, LinearObjective) and not objective.loss.convex
    if (
        ranks_labels and surrogate == "linearize"
    ):  # its hinges end at their kinks, where one tangent hides ways down
        yield point
    spread = point.lam_hat - point.lam if np.isfinite(point.lam_hat) else 0.0
    window = window_for(resolution.scale + abs(spread), point.ranking.n)
    count = min(affordable(objective), _DIRECTIONS)
    if _rows_tie(point, window):
        count = max(count, FEWEST_CHOICES)
    elif not (ranks_labels or point.ranking.rises):
        return
    seen = {_choice(objective, point)}
    for turn, anchor in enumerate(nudged(objective, point, window, count) if count else ()):
        if turn == 2 and len(seen) == 1:  # a move and its opposite changed nothing, so only equal rows tie
            return
        if (choice := _choice(objective, anchor)) not in seen:
            seen.add(choice)
            yield anchor
