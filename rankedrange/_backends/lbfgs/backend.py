"""The L-BFGS backend's settings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Objective
from ..._support import checks
from ..._support.threads import serial_blas
from ..base import BuiltIn, Solution, Tolerance
from .run import Run

_TOL_PER_WORK, _TOLS = 1e-9, (1e-4, 2e-3)  # the default tolerance loosens as passes get costly


@dataclass(frozen=True)
class LBFGS(BuiltIn):
    """Solve each subproblem by preconditioned L-BFGS, in blocks of rows.

    It takes the smooth losses without an L1 penalty, and holds no scores: it is the backend for
    `TKMLProblem(loss="smooth")` with many labels.

    Parameters
    ----------
    max_passes : int
        The most passes over the rows for one subproblem.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), m=0.1)
    >>> rr.solve(problem, rr.LBFGS(), random_state=0).backend
    'lbfgs'
    """

    name: ClassVar[str] = "lbfgs"
    max_passes: int = 1000

    def __post_init__(self) -> None:
        checks.integer("max_passes", self.max_passes, 2)

    @staticmethod
    def takes(objective: Objective) -> bool:
        return isinstance(objective, LinearObjective) and not (
            objective.loss.has_kinks or objective.makes_zeros
        )

    def check_objective(self, objective: Objective) -> None:
        if not self.takes(self.require_linear(objective)):
            raise ValueError(
                "backend='lbfgs' takes neither a loss with kinks nor an L1 penalty. Use backend='sgd'."
            )

    def default_tol(self, objective: Objective) -> float:
        return float(np.clip(self.require_linear(objective).pass_work * _TOL_PER_WORK, *_TOLS))

    def _minimize(
        self, subproblem: LinearSubproblem, tolerance: Tolerance, rng: np.random.Generator
    ) -> Solution:
        with serial_blas(), np.errstate(all="ignore"):
            run = subproblem.descent.state(Run, lambda: Run(subproblem.objective))
            return run.minimize(subproblem, tolerance, self.max_passes)
