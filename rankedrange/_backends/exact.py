"""The exact backend. Solvers misreport their accuracy, so every answer is judged by the surrogate itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._problems.expressions import CustomObjective, CustomSubproblem
from .._problems.linear import LinearObjective, LinearSubproblem
from .._problems.merged import MergedCustom, MergedLinear, usual_cells
from .._problems.objective import Objective
from .._problems.subproblem import Model
from .._support import checks
from . import conic
from .base import BuiltIn, unless_in_memory
from .cells import Cells
from .driver import NEGLIGIBLE, Goal, Outcome, Watch, drive
from .newton.backend import refine

_SHORT = {"max_step_fraction": 0.8}
_PATIENT = {"min_switch_step_length": 1e-3, "min_terminate_step_length": 1e-7}
_OPTIONS: dict[str, list[dict[str, float]]] = {
    # Clarabel stalls on some exponential cones; shorter steps, or patience with them, get it through.
    "CLARABEL": [{}, _SHORT, _PATIENT, _SHORT | _PATIENT],
    "SCS": [{"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 5000}],
}
UNBOUNDED = "The problem is unbounded: its objective has no minimum. Add a penalty or constraints."
_NEAR = 1e-2  # of F: the smoothing that Newton steps begin with, from an answer that is probably right
_REMEMBERED = 12  # points, whose splits of the merged rows carry over to the next subproblem
_FAR = 1e3  # times the start's size: far enough to show which cells let a merged model fall without end
_TRUSTED = 1e-6  # how far the value that a solver claims may lie from the recomputed one
# A value below this share of the model's unit has lost digits, which the next model, made there, will keep.
_COARSE = 1e-3


@dataclass(frozen=True)
class Exact(BuiltIn):
    """Solve each subproblem with cvxpy.

    Parameters
    ----------
    max_size : float
        Problems with n * L * (d + 20) above this are refused; L is the number of scores in a row. Under the
        hinge, the absolute and the pinball loss, rows are merged, and n counts as at most 200 for each coefficient.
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
    _finest_gap: ClassVar[float] = 1e-6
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

    def _refusal(self, objective: Objective) -> str | None:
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
        size = objective.conic_size * (usual_cells(objective) or objective.ranking.n) // objective.ranking.n
        if size > self.max_size:
            merged = " even with its rows merged" if usual_cells(objective) else ""
            return (
                f"backend='exact' takes problems up to n * L * (d + 20) = {self.max_size:,.0f}, and this one "
                f"has {size:,}{merged}. Use backend='sgd', or raise the limit with rr.Exact(max_size=...)."
            )
        return None

    def _minimize(
        self,
        subproblem: LinearSubproblem | CustomSubproblem,
        goal: Goal,
        watch: Watch,
        rng: np.random.Generator,
    ) -> Outcome:
        merged = self._on_cells(subproblem, goal, watch) if usual_cells(subproblem.objective) else None
        if merged is not None and merged.settled is not None:
            return merged
        if merged is not None and subproblem.objective.conic_size > self.max_size:
            return merged._replace(failure="its merged model could not be solved within max_size")
        found = self._on_all_rows(subproblem, goal)
        if found.failure == UNBOUNDED:
            raise ValueError(UNBOUNDED)
        return found

    def _on_cells(self, subproblem: Any, goal: Goal, watch: Watch) -> Outcome:
        def solve(part: MergedLinear | MergedCustom, goal: Goal) -> Outcome:
            if part.objective.conic_size > self.max_size:
                return Outcome(start, failure="too large")
            found = self._on_all_rows(part, goal)
            if isinstance(part, MergedCustom) and found.failure == UNBOUNDED:
                part.confine(_FAR * max(np.abs(start.theta).max(), 1))
                found = self._on_all_rows(part, goal)
                return found._replace(end=found.end._replace(value=-np.inf), bound=-np.inf)
            return found

        start = subproblem.evaluate(subproblem.first)
        cells = subproblem.descent.keep(self, lambda: Cells(_REMEMBERED))
        if not goal.partial:  # like cvxpy on all rows, it is exact whatever the tolerance
            goal = goal._replace(gap=min(goal.gap, NEGLIGIBLE * self.accuracy))
        found = drive(cells.steps(subproblem, start, goal, solve), subproblem, start, goal, np.inf, watch)
        return found._replace(source="the bound on merged rows")

    def _on_all_rows(self, subproblem: LinearSubproblem | CustomSubproblem, goal: Goal) -> Outcome:
        import cvxpy as cp

        best = subproblem.evaluate(subproblem.first)
        if best.value <= goal.floor:
            return Outcome(best, 0.0, settled=True)  # no loss is negative
        model, work, reports, answered = subproblem.model(), 0, {}, False
        for solver, status, iterations, claimed, bound in attempts(self.solvers, model):
            reports[solver], work = f"{solver} ended {status}", work + iterations
            if status == cp.UNBOUNDED and goal.floor == -np.inf:
                return Outcome(best, failure=UNBOUNDED)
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


def attempts(solvers: tuple[str, ...], model: Model) -> Iterator[conic.Attempt]:
    """Solve the model with each solver and setting in turn. Only the first setting of each is rescaled."""
    for solver in solvers:
        for turn, options in enumerate(_OPTIONS.get(solver, [{}])):
            yield conic.attempt(model.program, solver, options, rescale=turn == 0)


def _checked_by_newton(
    subproblem: LinearSubproblem, answer: Outcome, goal: Goal, is_optimal: bool
) -> Outcome:
    """Newton steps from the solver's answer give the dual point, and a better answer if that one fell short."""
    start, best = subproblem.anchor.objective, answer.end
    if is_optimal and goal.partial and start - best.value > goal.negligible(start):
        return answer._replace(settled=False)  # there will be another subproblem
    proof = refine(subproblem, best, goal._replace(partial=False), _NEAR * best.value)
    if best.value - proof.end.value > goal.negligible(best.value):
        return proof._replace(work=answer.work + proof.work)
    return proof._replace(end=best, work=answer.work)
