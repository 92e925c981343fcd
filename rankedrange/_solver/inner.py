"""The subproblems of one descent: making them, having them solved to a tolerance, and checking the answers."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backends.base import DEFAULT_GAP, Backend, Solution, Trace
from .._problems.objective import Descent, Objective, Observer, Point, Subproblem
from .._problems.proximal import Proximal
from .._support import checks
from .answers import checked

_LAST_GAINS = 10  # a subproblem's whole gain, as a multiple of that of a backend's last stage
_MOST_CALLS = 1000  # on one subproblem, so that a backend that never settles cannot hang a solve
_FINER = 10  # the factor by which a tolerance that allows no step is cut

Schedule = Callable[[int], float]


class Rules(NamedTuple):
    tol: float
    max_iter: int
    surrogate: str = "trim"
    extrapolate: bool = True
    inner_tol: float | Schedule | None = None
    monotone: bool = True
    gap: float = DEFAULT_GAP  # a run that cannot prove this gap says so

    def resolution(self, backend: Backend) -> float:
        """How far short of its last subproblem's minimum a run may stop, given that `tol` bounds only its last gain."""
        return max(backend.accuracy, _LAST_GAINS * self.tol)

    def aim(self, backend: Backend) -> float:
        """The gap that a backend works for."""
        return min(self.gap, self.resolution(backend))

    def inner_tol_at(self, iteration: int) -> float | None:
        if not callable(self.inner_tol):
            return self.inner_tol
        return checks.number(f"inner_tol({iteration})", self.inner_tol(iteration), positive=True)


class Solved(NamedTuple):
    subproblem: Subproblem
    answer: Solution
    point: Point  # the answer's. Unless F may rise, it is the subproblem's anchor if the answer is no lower


def proven_share(answer: Solution) -> float:
    """Of its value, by which an answer may lie above its subproblem's minimum. NaN without a bound."""
    if answer.lower_bound == -np.inf:
        return np.nan
    return max(answer.value - answer.lower_bound, 0) / (abs(answer.value) or 1)


class InnerSolver:
    def __init__(
        self,
        objective: Objective,
        backend: Backend,
        rules: Rules,
        rng: np.random.Generator,
        observe: Observer | None = None,
    ) -> None:
        self.objective, self.backend, self.rules, self._rng = objective, backend, rules, rng
        self.tol = rules.tol  # the share of F below which a gain is negligible. The loop may lower it
        self._descent = Descent(observe=observe)
        self._proximal: Proximal | None = None

    def solve(self, anchor: Point, proximal: float = 0.0, tol: float | None = None) -> Solved:
        """To the share `tol` of its value. Without one, a backend may return once it has most of the gain."""
        if not proximal:
            subproblem = self.objective.subproblem(anchor, self.rules.surrogate, self._descent)
        else:
            if self._proximal is None or self._proximal.strength != proximal:
                self._proximal = Proximal(self.objective, proximal, self._descent)
            subproblem = self._proximal.subproblem(anchor, self.rules.surrogate)
        subproblem.descent.partial = tol is None and not self.objective.convex
        subproblem.descent.gap = self.rules.aim(self.backend) if tol is None else None

        answer, point = (
            self._call(subproblem, self.tol) if tol is None else self._to_tolerance(subproblem, tol)
        )
        subproblem.forget()
        is_taken = point.objective < anchor.objective or not self.rules.monotone
        return Solved(subproblem, answer, point if is_taken else anchor)

    def _call(self, subproblem: Subproblem, tol: float) -> tuple[Solution, Point]:
        answer = self.backend.solve(subproblem, tol=tol, random_state=self._rng)
        return checked(self.objective, subproblem, answer, tol, self.rules.monotone)

    def _to_tolerance(self, subproblem: Subproblem, tol: float) -> tuple[Solution, Point]:
        """The backend is called again from where it stopped, until it has settled or stops gaining.

        A start that is within a loose `tol` already would look like convergence, so it is then solved more finely.
        """
        F, aim = subproblem.anchor.objective, self.rules.aim(self.backend)
        work, epochs = 0.0, list[tuple[float, ...]]()
        for _ in range(_MOST_CALLS):
            start = subproblem.evaluate(subproblem.first).value
            answer, point = self._call(subproblem, tol)
            work, epochs = work + answer.work, [*epochs, *(answer.trace.rows() if answer.trace else ())]
            is_gaining = not answer.settled and start - answer.value > tol * abs(start)
            is_too_loose = F - answer.value <= self.tol * abs(F) and min(tol, proven_share(answer)) > aim
            if answer.failure or not (is_gaining or (is_too_loose and answer.settled)):
                break
            subproblem.first, tol = point.theta, tol if is_gaining else tol / _FINER
        return replace(answer, work=work, trace=Trace.from_rows(epochs) if epochs else None), point
