"""Branch and bound over the rows to set aside: the search for many features and a tiny m.

F is the least, over all ways to set m rows aside, of a convex problem on the rest. Adding rows can only
raise a top sum of non-negative losses, so the convex problem on any rows that are certain to be kept
bounds a whole branch from below. Branching on the row that this bound's solution fits worst makes the
bounds rise fast.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ..._backends.base import minimize
from ..._backends.exact import Exact
from ..._problems.linear import LinearObjective
from ..._ranking.rows import RowRanking
from ..._support.types import Array
from .incumbent import Incumbent

_MOST_SIZE = 10_000  # the conic size beyond which thousands of convex problems take hours
_ACCURACY = 1e-6  # a convex problem's value is trusted to this share, as in the exact backend
# A classifier's F may be tiny. It is trusted to this many times the floor, which is Clarabel's absolute 1e-8.
_FLOORS = 10


class _Branch(NamedTuple):
    kept: Array
    aside: Array
    losses: Array  # at the minimiser that gave the bound
    bound: float
    grown: bool  # whether rows have been kept since then


def subsets(objective: LinearObjective) -> int:
    return math.comb(objective.ranking.n, int(objective.ranking.m))


def obstacle(objective: LinearObjective, max_subsets: float) -> str | None:
    """Why this search cannot take the problem, if it cannot."""
    if not objective.loss.has_expression:
        return "needs your loss as a cvxpy expression"
    if objective.conic_size > _MOST_SIZE or subsets(objective) > max_subsets:
        choices = f"max_subsets={max_subsets:,.0f} choices of m rows"
        return f"takes up to {choices} and n * L * (d + 20) up to {_MOST_SIZE:,}"
    return None


def _relaxed(objective: LinearObjective, kept: Array) -> tuple[float, Array]:
    """The least F counting only the `kept` rows, and where it is reached."""
    count = min(int(objective.ranking.size), len(kept))
    share = count / objective.ranking.size
    part = objective.on_rows(kept).replace(
        ranking=RowRanking.plain(len(kept), count, 0), penalty=objective.penalty.rescaled(1.0, share)
    )
    found = minimize(Exact(), part.subproblem(part.point(part.origin())))
    if found.failure is not None:
        raise RuntimeError(f"The global minimum cannot be certified: {found.failure}.")
    return found.value * share, part.given("found", found)


def _trusted(objective: LinearObjective, bound: float) -> float:
    """A bound that rests on the convex solver, less what that may be off by."""
    return bound * (1 - _ACCURACY) - _FLOORS * objective.floor


def search(best: Incumbent) -> Generator[float, None, float]:
    objective = best.objective
    n, m = objective.ranking.n, objective.ranking.m
    none = np.zeros(n, dtype=bool)
    branches = [_Branch(none, none, best.point.losses, 0.0, False)]
    while branches:
        kept, aside, losses, bound, grown = branches.pop()
        if bound >= best.cutoff:
            continue
        if aside.sum() == m:
            kept, grown = ~aside, True
        if grown:
            yield _trusted(objective, min(best.cutoff, bound, *(branch.bound for branch in branches)))
            bound, theta = _relaxed(objective, np.flatnonzero(kept))
            losses = objective.point(theta).losses
            best.work["convex problems"] += 1
            best.offer(theta)
        if kept.sum() < n - m:
            row = np.arange(n) == np.where(kept | aside, -np.inf, losses).argmax()
            branches.append(_Branch(kept | row, aside, losses, bound, True))
            branches.append(_Branch(kept, aside | row, losses, bound, False))
    return _trusted(objective, best.cutoff)
