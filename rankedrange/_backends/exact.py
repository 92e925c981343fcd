"""The exact backend. Solvers misreport their accuracy, so every answer is judged by the surrogate itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._problems.expressions import CustomObjective
from .._problems.linear import LinearObjective, LinearSubproblem
from .._problems.objective import Objective
from .._problems.subproblem import Model, RowSubproblem
from .._support import checks
from . import conic
from .base import BuiltIn, unless_in_memory
from .driver import Goal, Outcome, Watch
from .newton import Newton

_SHORT = {"max_step_fraction": 0.8}
_PATIENT = {"min_switch_step_length": 1e-3, "min_terminate_step_length": 1e-7}
_OPTIONS: dict[str, list[dict[str, float]]] = {
    # Clarabel stalls on some exponential cones; shorter steps, or patience with them, get it through.
    "CLARABEL": [{}, _SHORT, _PATIENT, _SHORT | _PATIENT],
    "SCS": [{"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 5000}],
}
UNBOUNDED = "The problem is unbounded: its objective has no minimum. Add a penalty or constraints."
_NEAR = 1e-2  # of F: the smoothing that Newton steps begin with, from an answer that is probably right
_TRUSTED = 1e-6  # how far the value that a solver claims may lie from the recomputed one
# A value below this share of the model's unit has lost digits, which the next model, made there, will keep.
_COARSE = 1e-3


@dataclass(frozen=True)
class Exact(BuiltIn):
    """Solve each subproblem with cvxpy.

    Parameters
    ----------
    max_size : float
        Problems with n * L * (d + 20) above this are refused; L is the number of scores in a row.
    solvers : tuple of str
        cvxpy solvers, tried in turn until one gives an answer that checks out.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> bool(rr.solve(problem, rr.Exact(), init="average").gap < 1e-6)
    True
    """

    name: ClassVar[str] = "exact"
    accuracy: ClassVar[float] = 1e-6
    finest_gap: ClassVar[float] = 1e-6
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

    def refusal(self, objective: Objective) -> str | None:
        if not isinstance(objective, LinearObjective | CustomObjective):
            return unless_in_memory(self.name, objective)
        if isinstance(objective, LinearObjective) and not objective.loss.has_expression:
            return (
                "backend='exact' needs your loss as a cvxpy expression: give it one with expression=..., "
                "or use backend='sgd'."
            )
        if objective.ranking.conic_size > self.max_size:
            return (
                "backend='exact' cannot take a spectrum this large: cvxpy needs a term for each row and each distinct "
                f"weight, which counts as a size of {objective.ranking.conic_size:,} against {self.max_size:,.0f}. Use "
                "backend='newton' (with a loss of your own as an rr.MarginLoss or rr.ResidualLoss), or fewer distinct "
                "weights with rr.Spectrum.from_weights, or raise the limit with rr.Exact(max_size=...)."
            )
        if objective.conic_size > self.max_size:
            return (
                f"backend='exact' takes problems up to n * L * (d + 20) = {self.max_size:,.0f}, and this one "
                f"has {objective.conic_size:,}. Use backend='sgd', or raise the limit with rr.Exact(max_size=...)."
            )
        return None

    def attempts(self, model: Model) -> Iterator[conic.Attempt]:
        """Solve the model with each solver and setting in turn. Only the first setting of each is rescaled."""
        for solver in self.solvers:
            for turn, options in enumerate(_OPTIONS.get(solver, [{}])):
                yield conic.attempt(model.program, solver, options, rescale=turn == 0)

    def _minimize(
        self, subproblem: RowSubproblem, goal: Goal, watch: Watch, rng: np.random.Generator
    ) -> Outcome:
        import cvxpy as cp

        best = subproblem.evaluate(subproblem.first)
        if best.value <= goal.floor:
            return Outcome(best, 0.0, settled=True)  # no loss is negative
        model, work, reports, answered = subproblem.model(), 0, {}, False
        for solver, status, iterations, claimed, bound in self.attempts(model):
            reports[solver], work = f"{solver} ended {status}", work + iterations
            if status == cp.UNBOUNDED and goal.floor == -np.inf:
                raise ValueError(UNBOUNDED)
            found = subproblem.evaluate(model.theta()) if status in cp.settings.SOLUTION_PRESENT else None
            slack = _TRUSTED * abs(best.value) + 1e-7 * model.unit
            # The anchor is feasible, so an "optimum" clearly above the best point is none.
            excess = np.inf if found is None else found.value - best.value
            if found is not None and excess < 0:
                best = found
            if (
                status != cp.SOLVER_ERROR
                and isinstance(subproblem, LinearSubproblem)
                and subproblem.loss.has_hessian
            ):
                return _checked_by_newton(subproblem, Outcome(best, work=work), goal, status == cp.OPTIMAL)
            if found is None:
                continue
            claimed, bound = (value * model.unit + model.offset for value in (claimed, bound))
            if excess <= slack and abs(found.value - claimed) <= slack and bound <= best.value + slack:
                if 0 < best.value < _COARSE * min(subproblem.anchor.objective, model.unit):
                    return Outcome(best, work=work, settled=False)
                return Outcome(best, bound, work, settled=True, source=f"{solver}'s dual value")
            answered |= excess <= {cp.OPTIMAL: 100 * slack, cp.OPTIMAL_INACCURATE: slack}.get(status, -np.inf)
        return Outcome(best, work=work, failure=None if answered else ", and ".join(reports.values()))


def _checked_by_newton(
    subproblem: LinearSubproblem, answer: Outcome, goal: Goal, is_optimal: bool
) -> Outcome:
    """Newton steps from the solver's answer give the dual point, and a better answer if that one fell short."""
    start, best = subproblem.anchor.objective, answer.end
    if is_optimal and goal.partial and start - best.value > goal.negligible(start):
        return answer._replace(settled=False)  # there will be another subproblem
    proof = Newton().refine(subproblem, best, goal._replace(partial=False), _NEAR * best.value)
    if best.value - proof.end.value > goal.negligible(best.value):
        return proof._replace(work=answer.work + proof.work)
    return proof._replace(end=best, work=answer.work)
