"""One outer step in the making: `OuterStep` as the loop sees it, and `State` as an update does."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._backends.base import Solution
from .._backends.driver import NEGLIGIBLE
from .._problems.points import Point
from .._support import checks
from .._support.types import Array, Coefficients
from .inner import InnerSolver, Solved


class OuterStep:
    """It remembers the points that it has just evaluated, so that none costs a second pass."""

    def __init__(self, solver: InnerSolver, iteration: int, start: Point, previous: Array | None) -> None:
        self.solver, self.iteration, self.start, self.previous = solver, iteration, start, previous
        self.answers: list[Solution] = []
        self.last: Solved | None = None
        self.own: Solved | None = None  # the plain subproblem at the start, which alone can prove convergence
        self._evaluated: Point | None = None

    def point_at(self, theta: Array) -> Point:
        for known in (self.start, self.last and self.last.point, self._evaluated):
            if known is not None and np.array_equal(known.theta, theta):
                return known
        self._evaluated = None  # its vectors, before the pass makes more
        with np.errstate(all="ignore"):
            self._evaluated = self.solver.objective.point(theta)
        return self._evaluated

    def solve(self, anchor: Point, proximal: float = 0.0, tol: float | None = None) -> Solved:
        self.last = self.solver.solve(anchor, proximal, tol or self.solver.rules.inner_tol_at(self.iteration))
        if anchor is self.start and not proximal:
            self.own = self.last
        self.answers.append(replace(self.last.answer, coef=np.empty(0)))
        return self.last


class State:
    """What an update is given at each outer step. It returns the next point, as `(coef, intercept)`.

    Attributes
    ----------
    iteration : int
        The number of steps taken so far, from 0.
    point : (coef, intercept)
        Where the run is.
    previous : (coef, intercept) or None
        Where it was one step ago. None at first, and after leaving a tie or changing the backend.
    value : float
        F at `point`.
    tol : float
        A step that gains less than this share of F is negligible.

    Examples
    --------
    >>> import rankedrange as rr
    >>> def halfway(state):
    ...     (coef, intercept), found = state.point, state.solve()
    ...     return (coef + found.coef) / 2, (intercept + found.intercept) / 2
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, "newton", update=halfway, init="average").status
    'converged'
    """

    def __init__(self, step: OuterStep) -> None:
        self._step, self._objective = step, step.solver.objective
        self.iteration = step.iteration
        self.value = step.start.objective
        self.tol = NEGLIGIBLE * step.solver.rules.gap

    @property
    def point(self) -> Coefficients:
        return self._objective.unpack(self._step.start.theta)

    @property
    def previous(self) -> Coefficients | None:
        return None if self._step.previous is None else self._objective.unpack(self._step.previous)

    def objective(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> float:
        """F there, which is infinite outside a `CustomProblem`'s constraints. It takes one pass over the rows."""
        return self._step.point_at(self._objective.pack(coef, intercept)).objective

    def solve(self, at: object = None, proximal: float = 0.0, tol: float | None = None) -> Solution:
        """Solve one subproblem with the run's backend and surrogate.

        Parameters
        ----------
        at : (coef, intercept) or Solution, optional
            Where the subproblem touches F. By default `point`.
        proximal : float
            Add `proximal / 2` times the squared distance of `coef` from that of `at`. Like the penalty, this
            leaves the intercept free.
        tol : float, optional
            The share of its value to solve it to. By default, as `inner_tol` says.
        """
        anchor = self._step.start if at is None else self._step.point_at(self._objective.given("at", at))
        if not np.isfinite(anchor.objective):
            raise ValueError(
                f"There is no subproblem at this point: the objective there is {anchor.objective}."
            )
        tol = None if tol is None else checks.number("tol", tol, positive=True)
        solved = self._step.solve(anchor, checks.number("proximal", proximal), tol)
        if solved.point is not anchor:
            return solved.answer
        coef, intercept = self._objective.unpack(anchor.theta)
        return replace(solved.answer, coef=coef, intercept=intercept, value=anchor.objective)

    def along(self, t: float) -> tuple[float, Coefficients]:
        """F and the point, at t times the last `solve`'s step from `point`. It mostly takes no pass over the rows.

        F is then right only up to rounding. A weight that an L1 penalty has put at 0 stays there.
        """
        if self._step.last is None:
            raise ValueError("along follows the step that state.solve() found: call that first.")
        further = self._objective.along(self._step.start, self._step.last.point, t)
        return max(further.objective, self._objective.floor), self._objective.unpack(further.theta)
