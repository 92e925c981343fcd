"""Under an L1 penalty most weights end at 0, so Newton's method runs on a working set of columns.

A column outside the set is rightly at 0 if the slope of the rows' cuts along it is no steeper than the penalty's. If
that holds for all of them, the bound on the working set is one on the whole subproblem. If not, the steepest join it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Objective
from ..._problems.subproblem import Evaluation
from ..._support.types import Array
from ..driver import Goal, Outcome, Progress

_FEWEST = 32  # columns that join at once. Fewer make a Newton step no cheaper
_LOOSE = 0.1  # the gap while columns are still joining


def suit(objective: Objective) -> bool:
    return (
        isinstance(objective, LinearObjective)
        and objective.penalty.has_lasso
        and objective.design.d > 2 * _FEWEST
    )


def _steepest_outside(gradient: Array, lasso: Array | float, inside: Array, most: int) -> Array:
    """As many again as are inside, up to `most`, of the columns that the penalty cannot hold at 0."""
    steepness = np.abs(gradient[:, :-1]).max(axis=0) / lasso
    steepness[inside] = 0
    steep = np.flatnonzero(steepness > 1)
    return steep[np.argsort(-steepness[steep], kind="stable")[: min(max(len(inside), _FEWEST), most)]]


def _support(theta: Array) -> Array:
    return np.flatnonzero(theta[:, :-1].any(axis=0))


def _pruned(subproblem: LinearSubproblem, at: Evaluation, needed: int) -> Evaluation:
    """A rough point can have far more weights than are `needed`. It keeps its largest."""
    if len(_support(at.theta)) <= 2 * needed:
        return at
    theta = at.theta.copy()
    theta[:, np.argsort(-np.abs(theta[:, :-1]).max(axis=0), kind="stable")[needed:]] = 0
    return subproblem.evaluate(theta)


def steps(
    subproblem: LinearSubproblem,
    start: Evaluation,
    goal: Goal,
    solve: Callable[[LinearSubproblem, Evaluation, Goal], Outcome],
) -> Iterator[Progress]:
    """Each is to `solve` the subproblem on one working set."""
    design, penalty = subproblem.objective.design, subproblem.objective.penalty
    # A lasso needs no more weights than there are scores.
    needed = design.d if penalty.has_ridge else max(start.scores.size, _FEWEST)
    best, lowest = _pruned(subproblem, start, needed), np.inf
    support = _support(best.theta)
    joining = _steepest_outside(subproblem.subgradient(best.theta), penalty.lasso, support, needed)
    columns = np.union1d(support, joining if len(joining) else [0])
    is_last = len(joining) < _FEWEST and best is start
    while True:
        entries = np.append(columns, design.d)
        own = goal._replace(gap=goal.gap if is_last else max(goal.gap, _LOOSE), partial=False)
        found = solve(subproblem.on_columns(columns), best._replace(theta=best.theta[:, entries]), own)
        theta = np.zeros_like(best.theta)
        theta[:, entries] = found.end.theta
        best, cuts = found.end._replace(theta=theta), found.cuts
        if cuts is None:  # F is 0
            yield Progress(theta, best.value, found.work)
            return
        gradient = design.combine(subproblem.top.rows, cuts.slopes) - subproblem.linear_term
        joining = _steepest_outside(gradient / subproblem.divisor, penalty.lasso, columns, needed)
        is_proof = is_last and len(joining) == 0
        yield Progress(theta, best.value, found.work, cuts if is_proof else None)
        if is_proof:
            return
        # Only after a gain, so that no column comes and goes for ever.
        if len(joining) and best.value < lowest - own.negligible(best.value):
            lowest, pruned = best.value, _pruned(subproblem, best, needed)
            best, columns = (best, columns) if pruned is best else (pruned, _support(pruned.theta))
        columns, is_last = np.union1d(columns, joining), len(joining) < _FEWEST
