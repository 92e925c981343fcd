"""The subproblems of one run: making them, having a backend solve them, and checking its answers.

An answer's value is recomputed from its coefficients. Its bound, and whether it settled or failed, are believed.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backends.base import Backend, Solution
from .._backends.driver import NEGLIGIBLE
from .._backends.trace import Trace
from .._problems.objective import Objective
from .._problems.points import Point
from .._problems.proximal import Proximal
from .._problems.subproblem import BaseSubproblem, Descent, Observer, Subproblem, unwrapped
from .._support import checks
from .._support.columns import from_rows, rows_of

_ROUNDING = 1e-9  # of F: a point this much higher than its start is just as good
_MOST_CALLS = 1000  # on one subproblem, so that a backend that never settles cannot hang a solve

Schedule = Callable[[int], float]


class Rules(NamedTuple):
    """How a run goes."""

    gap: float  # it ends once one more subproblem is proved to gain at most this share
    max_iter: int
    surrogate: str = "trim"
    inner_tol: float | Schedule | None = None
    monotone: bool = True
    looks_further: bool = False
    leaves_ties: bool = False

    def inner_tol_at(self, iteration: int) -> float | None:
        if not callable(self.inner_tol):
            return self.inner_tol
        return checks.number(f"inner_tol({iteration})", self.inner_tol(iteration), positive=True)


class Solved(NamedTuple):
    subproblem: BaseSubproblem
    answer: Solution
    point: Point  # the answer's. Unless F may rise, it is the subproblem's anchor if the answer is no lower


def proven_share(answer: Solution) -> float:
    """Of its value, by which an answer may lie above its subproblem's minimum. NaN without a bound."""
    if answer.lower_bound == -np.inf:
        return np.nan
    return max(answer.value - answer.lower_bound, 0) / (abs(answer.value) or 1)


def highest_allowed(objective: Objective, point: Point, share: float = 0.0) -> float:
    """How far F may rise from this point, by rounding or by this share of it, without that being a fault."""
    return point.objective + max(share, _ROUNDING) * abs(point.objective) + objective.resolution(point).noise


class InnerSolver:
    """Its `backend` may be changed on the way."""

    def __init__(
        self,
        objective: Objective,
        backend: Backend,
        rules: Rules,
        rng: np.random.Generator,
        observe: Observer | None,
    ) -> None:
        self.objective, self.backend, self.rules, self._rng = objective, backend, rules, rng
        self._descent = Descent(observe=observe)
        self._proximal: Proximal | None = None

    def solve(
        self, anchor: Point, proximal: float = 0.0, tol: float | None = None, surrogate: str = ""
    ) -> Solved:
        """To the share `tol` of its value. Without one, a backend may pause once it has made a clear gain."""
        if not proximal:
            subproblem = self.objective.subproblem(anchor, surrogate or self.rules.surrogate, self._descent)
        else:
            if self._proximal is None or self._proximal.strength != proximal:
                self._proximal = Proximal(self.objective, proximal, self._descent)
            subproblem = self._proximal.subproblem(anchor, self.rules.surrogate)
        subproblem.descent.partial = tol is None and not self.objective.convex
        view = Subproblem(subproblem)
        answer, point = self._call(view, self.rules.gap) if tol is None else self._to_tolerance(view, tol)
        subproblem.forget()
        is_taken = point.objective < anchor.objective or not self.rules.monotone
        return Solved(subproblem, answer, point if is_taken else anchor)

    def _to_tolerance(self, view: Subproblem, tol: float) -> tuple[Solution, Point]:
        """The backend is called again from where it stopped, until it has settled or stops gaining.

        A start that is within a loose `tol` already would look like convergence, so it is then solved to the run's gap.
        """
        subproblem = unwrapped(view)
        anchor, gap = subproblem.anchor, self.rules.gap
        resolution, work, epochs = self.objective.resolution(anchor), 0.0, list[tuple[float, ...]]()
        for _ in range(_MOST_CALLS):
            start = subproblem.evaluate(subproblem.first).value
            answer, point = self._call(view, tol)
            work, epochs = work + answer.work, [*epochs, *(rows_of(answer.trace) if answer.trace else ())]
            is_gaining = not answer.settled and start - answer.value > resolution.of(NEGLIGIBLE * tol)
            is_too_loose = tol > gap and anchor.objective - answer.value <= resolution.of(NEGLIGIBLE * gap)
            if answer.failure or not (is_gaining or is_too_loose):
                break
            subproblem.first, tol = point.theta, tol if is_gaining else gap
        return replace(answer, work=work, trace=from_rows(Trace, epochs) if epochs else None), point

    def _call(self, view: Subproblem, tol: float) -> tuple[Solution, Point]:
        """The answer with its true value, and its point. One that cannot be used is a failure, at the anchor.

        The point is of the run's objective, which lacks any proximal term that the subproblem's has.
        """
        subproblem = unwrapped(view)
        objective, anchor, monotone = self.objective, subproblem.anchor, self.rules.monotone
        answer = self.backend.solve(view, tol=tol, random_state=self._rng)
        highest = highest_allowed(objective, anchor, tol)

        def refused(reason: str) -> tuple[Solution, Point]:
            return Solution(*objective.unpack(anchor.theta), anchor.objective, failure=reason), anchor

        if not isinstance(answer, Solution):
            return refused(f"it returned a {type(answer).__name__}, not an rr.Solution(coef, intercept)")
        try:
            theta = objective.pack(answer.coef, answer.intercept)
        except ValueError as error:
            return refused(answer.failure or f"its answer is unusable, since {str(error).rstrip('.')}")
        if not answer.lower_bound <= highest:
            return refused(
                f"its lower bound, {answer.lower_bound:.6g}, is above the start's {anchor.objective:.6g}"
            )
        if np.array_equal(theta, anchor.theta):
            return replace(answer, value=anchor.objective), anchor
        found = subproblem.evaluate(theta)
        point = objective.point(found.theta, found.scores) if found.value < np.inf else None
        if point is None or (monotone and point.objective > highest):
            values = f"the surrogate is {found.value:.6g} there, and {anchor.objective:.6g} at the start"
            return refused(answer.failure or f"it returned a worse point: {values}")
        # A backend that ranks the rows afresh on its way may lower F and yet raise the surrogate.
        return replace(answer, value=min(found.value, anchor.objective) if monotone else found.value), point
