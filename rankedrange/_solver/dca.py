"""The one DCA loop. It knows no loss and no backend: a problem makes subproblems, a minimizer solves them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .._backends.base import Minimizer, Progress
from .._problems.base import Point, Problem

_LONGEST = 1024  # the furthest extrapolation, in DCA steps

Watcher = Callable[[Point, Point, Progress], bool]  # (before, after, the inner solve) -> stop?


@dataclass(frozen=True)
class Rules:
    surrogate: str
    extrapolate: bool
    tol: float
    max_iter: int


class Ending(NamedTuple):
    point: Point
    status: str
    failure: str | None = None


def _extrapolate(problem: Problem, start: Point, end: Point) -> Point:
    """Double the step while F falls (boosted DCA)."""
    best, t = end, 2.0
    while t <= _LONGEST and best.objective > problem._floor:
        further = problem._along(start, end, t)
        if not further.objective < best.objective:
            break
        best, t = further, 2 * t
    return best


def descend(
    problem: Problem, point: Point, minimize: Minimizer, rules: Rules, watch: Watcher | None
) -> Ending:
    for _ in range(rules.max_iter):
        before, enough = point, rules.tol * abs(point.objective)
        inner = minimize(problem._subproblem(point, rules.surrogate), rules.tol, problem._convex)
        found = point if inner.theta is point.theta else problem._point(inner.theta, inner.scores)
        if found.objective < point.objective:
            point = (
                _extrapolate(problem, point, found) if rules.extrapolate and not problem._convex else found
            )
        stalled = inner.settled and before.objective - point.objective <= enough
        if stalled and problem._entered(before, point).any():
            # A negligible move that reshuffles ties leads to a subproblem nobody has solved.
            point, inner = before, inner._replace(value=before.objective)
        stop = watch is not None and watch(before, point, inner)
        if inner.failure is not None:
            return Ending(point, "solver_failed", inner.failure)
        if stop:
            return Ending(point, "stopped")
        if stalled or point.objective <= problem._floor or (problem._convex and inner.settled):
            return Ending(point, "converged")
    return Ending(point, "max_iter")
