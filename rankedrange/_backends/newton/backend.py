"""The Newton backend's settings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation, Objective
from ..._support import checks
from ..base import BuiltIn, Solution, Tolerance
from . import path
from .smoothed import is_factored

_LEAST_SCALE = 1e-4  # of F: with less smoothing, one row that changes sides costs many steps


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
        return objective.newton_tol or (1e-8 if is_factored(self.require_linear(objective)) else 1e-5)

    def solve_from(
        self, subproblem: LinearSubproblem, start: Evaluation, tol: float, scale: float
    ) -> Solution:
        """From a point that is thought to lie about `scale` above the minimum."""
        # A trial step may overflow, and is then shortened.
        with subproblem.objective.limited_blas(), np.errstate(all="ignore"):
            return path.minimize(subproblem, start, scale, tol, self.max_steps)

    def _minimize(
        self, subproblem: LinearSubproblem, tolerance: Tolerance, rng: np.random.Generator
    ) -> Solution:
        tol = tolerance.gain
        start, last = subproblem.evaluate(subproblem.first), subproblem.descent.state(_LastGain, _LastGain)
        found = self.solve_from(subproblem, start, tol, min(last.gain, start.value))
        last.gain = max(start.value - found.value, _LEAST_SCALE * found.value)
        return found
