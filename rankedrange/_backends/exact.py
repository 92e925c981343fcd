"""The exact backend. Solvers misreport their accuracy, so every answer is judged by the surrogate itself."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._base import checks
from .._objective.base import Model, Objective, Subproblem
from .base import BuiltIn, Solution, solution_at

_SHORT = {"max_step_fraction": 0.8}
_PATIENT = {"min_switch_step_length": 1e-3, "min_terminate_step_length": 1e-7}
_OPTIONS: dict[str, list[dict[str, Any]]] = {
    # Clarabel stalls on some exponential cones; shorter steps, or patience with them, get it through.
    "CLARABEL": [{}, _SHORT, _PATIENT, _SHORT | _PATIENT],
    "SCS": [{"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 20_000}],
}
UNBOUNDED = "The problem is unbounded: its objective has no minimum. Add a penalty or constraints."
_TRUSTED = 1e-6  # how far the value that a solver claims may lie from the recomputed one


@dataclass(frozen=True)
class Exact(BuiltIn):
    """Solve each subproblem with cvxpy.

    Parameters
    ----------
    max_size : float
        Problems with n * L * (d + 20) above this are refused; L is the number of scores in a row.
    solvers : tuple of str
        cvxpy solvers, tried in turn until one gives an answer that checks out.
    """

    name: ClassVar[str] = "exact"
    max_size: float = 2_000_000
    solvers: tuple[str, ...] = ("CLARABEL", "SCS")

    def __post_init__(self) -> None:
        if self.max_size != np.inf:
            checks.number("max_size", self.max_size, positive=True)
        if not isinstance(self.solvers, tuple | list) or not self.solvers:
            raise ValueError(f"solvers={self.solvers!r} is not allowed: it must be a tuple of solver names.")
        for solver in self.solvers:
            if solver not in _OPTIONS:
                import cvxpy as cp

                checks.choice("solvers", solver, cp.installed_solvers())

    def check_objective(self, objective: Objective) -> None:
        if not objective.has_conic_form:
            raise ValueError(
                "backend='exact' needs your loss as a cvxpy expression: give it one with expression=..., "
                "or use backend='sgd'."
            )
        if objective.conic_size > self.max_size:
            raise ValueError(
                f"backend='exact' takes problems up to n * L * (d + 20) = {self.max_size:,.0f}, and this one "
                f"has {objective.conic_size:,}. Use backend='sgd', or raise the limit with rr.Exact(max_size=...)."
            )

    def default_tol(self, objective: Objective) -> float:
        return 1e-7

    def attempts(self, model: Model) -> Iterator[tuple[str, str]]:
        """Solve the model with each solver in turn, yielding the solver and its status."""
        import cvxpy as cp

        for solver in self.solvers:
            for options in _OPTIONS.get(solver, [{}]):
                try:
                    with warnings.catch_warnings(), np.errstate(all="ignore"):
                        warnings.filterwarnings("ignore", message="Solution may be inaccurate")
                        model.program.solve(solver=solver, warm_start=False, **options)
                except cp.SolverError:
                    yield solver, cp.SOLVER_ERROR
                else:
                    yield solver, model.program.status

    def _minimize(self, subproblem: Subproblem, tol: float, rng: np.random.Generator) -> Solution:
        import cvxpy as cp

        best, model = subproblem.evaluate(subproblem.anchor.theta), subproblem.model()
        work, reports, answered = 0, {}, False
        for solver, status in self.attempts(model):
            reports[solver] = f"{solver} ended {status}"
            if status == cp.UNBOUNDED and subproblem.objective.floor == -np.inf:
                raise ValueError(UNBOUNDED)
            if status not in cp.settings.SOLUTION_PRESENT:
                continue
            work += model.program.solver_stats.num_iters or 0
            found = subproblem.evaluate(model.theta())
            slack = _TRUSTED * abs(best.value) + 1e-7 * model.unit
            # The anchor is feasible, so an "optimum" clearly above the best point is none.
            excess = found.value - best.value
            if excess < 0:
                best = found
            claimed = model.program.solution.opt_val * model.unit + model.offset
            if excess <= slack and (status == cp.OPTIMAL or abs(found.value - claimed) <= slack):
                return solution_at(subproblem, best, work=work, settled=True)
            answered |= excess <= {cp.OPTIMAL: 100 * slack, cp.OPTIMAL_INACCURATE: slack}.get(status, -np.inf)
        failure = None if answered else ", and ".join(reports.values())
        return solution_at(subproblem, best, work=work, settled=True, failure=failure)
