"""What can one subproblem gain? Nothing much if a bound shows that; more if a backend finds a lower point.

Every subproblem here is "trim", the tightest surrogate, whichever made the model. A backend only proposes. Its point
counts by the verifier's own F, and its cuts by the verifier's own bound.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._backends.base import Backend, BuiltIn, Solution, solve_with_cuts
from .._backends.bound import Cuts
from .._backends.choice import default_gap, fastest, surest
from .._backends.exact import Exact
from .._backends.sgd import SGD
from .._problems.base import Problem
from .._problems.expressions import CustomObjective
from .._problems.linear import LinearObjective, LinearSubproblem
from .._problems.objective import Objective
from .._problems.points import Point
from .._problems.subproblem import BaseSubproblem
from .._solver.result import Result
from .._solver.ties import window_for
from .._support.types import Array, Coefficients, Intercept
from ._bound import lower_bound
from ._ranks import Ranked, Thresholds
from ._reference import Value
from ._report import Check, skipped

_CHEAP = 1e6  # the cost of a pass, up to which the gap is found closely and not just to the tolerance
_MARGIN = 2  # a subproblem that has to decide on a gap is solved this much more finely


class View(Protocol):
    """The verifier's own arithmetic at one model."""

    value: Value
    ranks: Ranked | None  # for rows in memory

    @property
    def thresholds(self) -> Thresholds: ...

    def objective_at(self, coef: Array, intercept: Intercept) -> float: ...

    def figures(self, result: Result) -> list[Check]:
        """The checks of what a result reports about this model."""


class BlockView(View, Protocol):
    """On Dask data, where there are no `ranks`. Ties are found there, but can only be searched."""

    def has_ties(self, nudged: list[Coefficients], window: float) -> bool: ...


def tolerance_for(objective: Objective) -> float:
    """The loosest gap that `solve` promises for this problem by default. It cannot depend on who made the model."""
    loosest = SGD() if isinstance(objective, LinearObjective) else fastest(objective)
    return max(Backend.accuracy, default_gap(objective, loosest))


def _searchers(objective: Objective, max_size: float) -> list[BuiltIn]:
    """In the order in which they are tried, until one decides. cvxpy proposes no cuts, so it comes last."""
    if isinstance(objective, CustomObjective):
        return [Exact(max_size=np.inf)]
    first = surest(objective, 0)
    if not isinstance(objective, LinearObjective) or (
        objective.loss.in_blocks and objective.conic_size > max_size
    ):
        return [first]
    is_small = objective.loss.has_expression and objective.conic_size <= max_size
    others: list[BuiltIn] = [SGD(), Exact(max_size=np.inf)] if is_small else [SGD()]
    return [first, *(backend for backend in others if backend.name != first.name)]


class Finding(NamedTuple):
    """What one subproblem can gain."""

    outcome: str  # of the claim that this is within the tolerance
    gain: float  # at most this if the claim holds, and at least this if it fails
    source: str  # of the bound, or of the gain; or else what was tried
    theta: Array  # the lowest point found
    reached: float  # the subproblem's value there
    lowest: float  # and F's


@dataclass(frozen=True)
class Examiner:
    problem: Problem
    objective: Objective
    own: View
    tolerance: float
    max_size: float

    @property
    def allowed(self) -> float:
        """The gain that the tolerance stands for."""
        return self.tolerance * self.own.value.scale(self.tolerance)

    @property
    def window(self) -> float:
        return window_for(self.own.value.size, self.problem.n) + 10 * self.own.value.noise

    def _inner_tol(self, backend: Backend, anchor: Point) -> float:
        """Backends take theirs as a share of their own measure of F, which can be far from the verifier's."""
        objective = self.objective
        wanted = min(self.tolerance, self.allowed / (objective.resolution(anchor).scale or 1)) / _MARGIN
        return min(wanted, default_gap(objective, backend)) if objective.pass_cost <= _CHEAP else wanted

    def _bound(
        self, subproblem: BaseSubproblem, backend: Backend, found: Solution, cuts: Cuts | None
    ) -> tuple[float, str]:
        """The verifier's own wherever the backend's cuts can be checked, and its source in words."""
        ranks, dual = self.own.ranks, None
        if cuts is not None and isinstance(subproblem, LinearSubproblem) and not self.objective.ranking.rises:
            dual = cuts.dual_point(subproblem)
        if dual is None or ranks is None:
            whose = found.bound_source if cuts is None else f"the {backend.name} backend's bound"
            return found.lower_bound, f"{whose}, which the verifier cannot add up itself"
        assert isinstance(subproblem, LinearSubproblem)
        bound = lower_bound(ranks, subproblem, dual, (found.coef, found.intercept), self.window)
        return max(bound, 0), "cuts that the verifier checked and added up"

    def examine(self, anchor: Point) -> Finding:
        """The subproblem at this point."""
        objective, F, tried = self.objective, self.own.value.objective, []
        subproblem = objective.subproblem(anchor)
        for backend in _searchers(objective, self.max_size):
            found, cuts = solve_with_cuts(backend, subproblem, self._inner_tol(backend, anchor), 0)
            point = found.coef, found.intercept
            lowest = self.own.objective_at(*point)
            end = objective.pack(*point), max(found.value, lowest), lowest
            if F - end[1] > self.allowed:
                return Finding("fails", F - end[1], f"the {backend.name} backend", *end)
            bound, source = self._bound(subproblem, backend, found, cuts)
            if F - bound <= self.allowed:
                return Finding("holds", max(F - bound, 0), source, *end)
            tried.append(f"{backend.name} ({found.failure})" if found.failure else backend.name)
        advice = "Pass a larger tol"
        if isinstance(objective, LinearObjective) and objective.conic_size > self.max_size:
            advice += f", or max_size={objective.conic_size} for an exact solve"
        return Finding(
            "skipped", np.nan, f"{' or '.join(tried)}, but no bound proves that there is none. {advice}", *end
        )

    def amount(self, gain: float) -> str:
        """A gain in words, as a share of what it is measured against."""
        value = self.own.value
        scale = value.scale(self.tolerance)
        whole = (
            "F"
            if np.isclose(scale, value.objective, 1e-3, 0)
            else f"{scale:.3g}, the part of F that a model can change"
        )
        return f"{gain / scale:.1e} of {whole}"

    def check(self, name: str, subject: str, finding: Finding) -> Check:
        """`subject` says which subproblems the finding is about."""
        if finding.outcome == "skipped":
            return skipped(name, f"{subject} showed no gain by {finding.source}.")
        gains = "gains at most" if finding.outcome == "holds" else "gains"
        reason = f"{subject} {gains} {self.amount(finding.gain)}, by {finding.source}."
        reason += f" The tolerance is {self.tolerance:.2g}."
        return Check(name, finding.outcome, self.own.value.share(finding.gain, self.tolerance), reason)
