"""The one DCA loop. It knows no loss and no backend: an objective makes subproblems, and a backend solves them."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .._backends.base import DEFAULT_GAP, Backend, Solution, Trace
from .._problems.objective import Descent, Objective, Observer, Point, Subproblem
from .answers import checked

_LAST_GAINS = 10  # a subproblem's whole gain, as a multiple of that of a backend's last stage
_MOST_CALLS = 1000  # on one subproblem
_LONGEST = 1024  # the furthest extrapolation, in DCA steps

Watcher = Callable[[Point, Point, Solution], bool]  # (before, after, the inner solve) -> stop?


class Rules(NamedTuple):
    tol: float
    max_iter: int
    surrogate: str = "trim"
    extrapolate: bool = True
    inner_tol: float | None = None
    monotone: bool = True
    gap: float = DEFAULT_GAP  # a run that cannot prove this gap says so

    def resolution(self, backend: Backend) -> float:
        """How far short of its last subproblem's minimum a run may stop, given that `tol` bounds only its last gain."""
        return max(backend.accuracy, _LAST_GAINS * self.tol)

    def aim(self, backend: Backend) -> float:
        """The gap that a backend works for."""
        return min(self.gap, self.resolution(backend))


class Ending(NamedTuple):
    point: Point
    status: str
    proof: Solution | None = None  # the answer to the subproblem at `point`, if it has a lower bound
    failure: str | None = None


def _extrapolate(objective: Objective, start: Point, end: Point, enough: float) -> Point:
    """Double the step while F falls (boosted DCA), if that makes the gain `enough` to go on."""
    theta, value, t = end.theta, end.objective, 2.0
    while t <= _LONGEST and value > objective.floor:
        further, lower = attrgetter("theta", "objective")(objective.along(start, end, t))  # not its n losses
        if not lower < value:
            break
        theta, value, t = further, lower, 2 * t
    if theta is end.theta or start.objective - value <= enough:
        return end
    point = objective.point(theta)  # extrapolated scores drift from the coefficients' own
    return point if point.objective < end.objective else end


def _solved(
    subproblem: Subproblem, backend: Backend, rules: Rules, rng: np.random.Generator
) -> tuple[Solution, Point]:
    """The checked answer. With `inner_tol`, a backend that has not settled is called again from where it stopped."""
    tol, work = rules.inner_tol or rules.tol, 0.0
    traces: list[tuple[float, ...]] = []
    for _ in range(_MOST_CALLS):
        start = subproblem.evaluate(subproblem.first).value if rules.inner_tol else np.nan
        inner, found = checked(
            subproblem, backend.solve(subproblem, tol=tol, random_state=rng), tol, rules.monotone
        )
        work, traces = work + inner.work, [*traces, *(inner.trace.rows() if inner.trace else ())]
        if inner.settled or inner.failure or not start - inner.value > tol * abs(start):
            break
        subproblem.first = found.theta
    subproblem.forget()
    return replace(inner, work=work, trace=Trace.from_rows(traces) if traces else None), found


def descend(
    objective: Objective,
    point: Point,
    backend: Backend,
    rules: Rules,
    rng: np.random.Generator,
    watch: Watcher | None = None,
    observe: Observer | None = None,
) -> Ending:
    descent, proof = Descent(observe=observe), None
    if rules.inner_tol is None:
        descent.partial, descent.gap = not objective.convex, rules.aim(backend)
    for _ in range(rules.max_iter):
        before, subproblem = point, objective.subproblem(point, rules.surrogate, descent)
        inner, found = _solved(subproblem, backend, rules, rng)
        enough, bounded = rules.tol * abs(before.objective), inner.lower_bound > -np.inf
        if not rules.monotone:
            point = found
        elif found.objective < point.objective:
            boosted = rules.extrapolate and not objective.convex
            point = _extrapolate(objective, point, found, enough) if boosted else found
        del found  # its vectors of n losses
        stalled = (
            rules.monotone and inner.settled is not False and before.objective - point.objective <= enough
        )
        same = subproblem.is_same_at(point)
        if stalled and not same and (bounded or objective.entered(before, point)):
            point, same = before, True  # a negligible move would lead to a subproblem that nobody has solved
        proof = inner if bounded and same else None
        stop = watch is not None and watch(before, point, inner)
        if inner.failure is not None:
            return Ending(point, "solver_failed", failure=inner.failure)
        if stop:
            return Ending(point, "stopped", proof)
        solved = (
            inner.settled and same and (objective.convex or point.objective - inner.lower_bound <= enough)
        )
        if rules.monotone and (stalled or solved or point.objective <= objective.floor):
            return Ending(point, "converged", proof)
    return Ending(point, "max_iter", proof)
