"""Under an L1 penalty most weights end at 0, so Newton's method runs on a working set of columns.

A column outside the set is rightly at 0 if the slope of the rows' cuts along it is no steeper than the penalty's. If
that holds for all of them, the bound on the working set is one on the whole subproblem. If not, the steepest join it.
"""

from collections.abc import Callable

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.types import Array
from .dual import Proof
from .path import Descended

_FEWEST = 32  # columns that join at once. Fewer make a Newton step no cheaper
_LOOSE = 1e-2  # the tolerance while columns are still joining


def _steepest_outside(gradient: Array, l1: float, inside: Array, most: int) -> Array:
    """As many again as are inside, up to `most`, of the columns that the penalty cannot hold at 0."""
    steepness = np.abs(gradient[:, :-1]).max(axis=0)
    steepness[inside] = 0
    steep = np.flatnonzero(steepness > l1)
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


def on_working_set(
    subproblem: LinearSubproblem,
    start: Evaluation,
    tol: float,
    descend: Callable[[LinearSubproblem, Evaluation, float], Descended],
) -> Descended:
    design, l1 = subproblem.objective.design, subproblem.objective.penalty.l1
    if design.d <= 2 * _FEWEST:
        return descend(subproblem, start, tol)
    # A lasso needs no more weights than there are scores.
    needed = design.d if subproblem.objective.penalty.curvature else max(start.scores.size, _FEWEST)
    best, steps, lowest = _pruned(subproblem, start, needed), 0, np.inf
    support = _support(best.theta)
    joining = _steepest_outside(subproblem.subgradient(best.theta), l1, support, needed)
    columns = np.union1d(support, joining if len(joining) else [0])
    is_last = len(joining) < _FEWEST and best is start
    while True:
        part, entries = subproblem.on_columns(columns), np.append(columns, design.d)
        gap = tol if is_last else max(tol, _LOOSE)
        found = descend(part, best._replace(theta=best.theta[:, entries]), gap)
        theta = np.zeros_like(best.theta)
        theta[:, entries] = found.end.theta
        best, steps = found.end._replace(theta=theta), steps + found.steps
        if found.proof.slopes is None:  # F is 0
            return found._replace(end=best, steps=steps)
        gradient = design.combine(subproblem.top.rows, found.proof.slopes) - subproblem.linear_term
        joining = _steepest_outside(gradient / subproblem.divisor, l1, columns, needed)
        if len(joining) == 0 and is_last:
            is_higher = best.value > (1 + tol / 2) * start.value  # than its zeros can account for
            return found._replace(end=start if is_higher else best, steps=steps)
        if subproblem.descent.partial and start.value - best.value > gap * start.value:
            return Descended(best, Proof(0.0, None), steps, False)
        # Only after a gain, so that no column comes and goes for ever.
        if len(joining) and best.value < (1 - gap) * lowest:
            lowest, pruned = best.value, _pruned(subproblem, best, needed)
            best, columns = (best, columns) if pruned is best else (pruned, _support(pruned.theta))
        columns, is_last = np.union1d(columns, joining), len(joining) < _FEWEST
