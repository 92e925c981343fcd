"""The Newton backend's settings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation, Objective
from ..._support import checks
from ..._support.threads import serial_blas
from .. import costs
from ..base import BuiltIn, Solution, Tolerance, solution_at
from ..bound import SOURCE
from . import path
from .columns import on_working_set

_FINE, _COARSE = 1e-8, 1e-5  # the default tol
_QUICK = 2e8  # the cost up to which it is the fine one: 0.1 s or so


@dataclass
class _LastGain:
    """The next subproblem will gain about as much, which sets its first smoothing."""

    gain: float = np.inf


@dataclass(frozen=True)
class Newton(BuiltIn):
    """Solve each subproblem by Newton's method on a smoothed form, and prove the answer with a dual point.

    It takes every loss of a linear model but the hinges over several scores: Crammer-Singer's and the paper's TKML.

    Parameters
    ----------
    max_steps : int
        The most Newton steps on one subproblem.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> bool(rr.solve(problem, rr.Newton(), random_state=0).gap < 1e-6)
    True
    """

    name: ClassVar[str] = "newton"
    accuracy: ClassVar[float] = 1e-6
    _zeros_cost: ClassVar[float] = 0  # it makes them itself, on its working set
    max_steps: int = 300

    def __post_init__(self) -> None:
        checks.integer("max_steps", self.max_steps, 1)

    @staticmethod
    def takes(objective: Objective) -> bool:
        return objective.has_hessian

    def check_objective(self, objective: Objective) -> None:
        if objective.default_backend == self.name:
            return
        if not self.takes(self.require_linear(objective)):
            raise ValueError(
                "backend='newton' cannot solve a hinge over several scores ('hinge' in TKML, or with more than "
                "two classes). Use backend='sgd' or backend='exact'."
            )
        self.require_linear(objective).check_scores_fit(self.name)

    def default_tol(self, objective: Objective) -> float:
        if objective.newton_tol:
            return objective.newton_tol
        linear = self.require_linear(objective)
        way = costs.Plan.cheapest(linear).way
        is_exact = way == "variables" or (way == "rows" and not linear.makes_zeros)
        return _FINE if is_exact and costs.newton(linear) <= _QUICK else _COARSE

    def solve_from(
        self, subproblem: LinearSubproblem, start: Evaluation, tol: float, scale: float
    ) -> Solution:
        """From a point that is thought to lie about `scale` above the minimum."""
        objective = subproblem.objective

        def descend(part: LinearSubproblem, at: Evaluation, gap: float) -> path.Descended:
            share = gap / (1 + objective.makes_zeros)  # the rest may be spent on zeros
            found = path.minimize(part, at, min(scale, at.value), share, self.max_steps)
            return found._replace(end=part.sparsified(found.end, tol / 2 * found.end.value))

        with serial_blas(), np.errstate(all="ignore"):  # a trial step may overflow, and is then shortened
            if objective.makes_zeros and isinstance(objective, LinearObjective):
                found = on_working_set(subproblem, start, tol, descend)
            else:
                found = descend(subproblem, start, tol)
        bound, settled = min(found.proof.bound, found.end.value), found.settled or None
        return solution_at(
            subproblem, found.end, work=found.steps, settled=settled, lower_bound=bound, bound_source=SOURCE
        )

    def _minimize(
        self, subproblem: LinearSubproblem, tolerance: Tolerance, rng: np.random.Generator
    ) -> Solution:
        tol = tolerance.gain
        start, last = subproblem.evaluate(subproblem.first), subproblem.descent.state(_LastGain, _LastGain)
        found = self.solve_from(subproblem, start, tol, min(last.gain, start.value))
        last.gain = max(start.value - found.value, tol * found.value)
        return found
