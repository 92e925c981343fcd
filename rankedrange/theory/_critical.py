"""Is a point critical? Yes if a bound shows that one more subproblem cannot gain; no if a backend gains."""

from typing import Any

import numpy as np

from .._backends.base import Backend
from .._backends.choice import exact_or_sgd, fastest
from .._backends.exact import Exact
from .._backends.lbfgs import LBFGS
from .._backends.newton import Newton
from .._backends.sgd import SGD
from .._problems.base import Problem
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._support.types import Array
from ._reference import Reference, evaluate
from ._report import Check, judged, skipped

_CHEAP = 1e6  # the work of a pass, up to which the gap is found closely and not just to the tolerance
_NEWTON_SIZE = 1e7  # variables times labels: Newton's proof holds a column of the Hessian for each intercept
_MARGIN = 4  # a search must resolve this much finer than the tolerance, for its answer to decide


def tolerance_for(objective: Objective, backend: str) -> float:
    """What a backend promises, at its default `tol`. Any other model is held to what a user's backend is."""
    for built_in in (Exact(), Newton(), SGD(), LBFGS()):
        if built_in.name == backend and (
            isinstance(objective, LinearObjective) or built_in.name == exact_or_sgd(objective).name
        ):
            return max(built_in.accuracy, 2 * built_in.default_tol(objective))
    return Backend.accuracy


def _searchers(objective: Objective, max_size: float) -> list[Backend]:
    if (
        isinstance(objective, LinearObjective)
        and objective.loss.in_blocks
        and objective.conic_size > max_size
    ):
        affordable = Newton.takes(objective) and objective.variables * objective.loss.width <= _NEWTON_SIZE
        return [Newton() if affordable else fastest(objective)]
    searchers: list[Backend] = [Newton()] if Newton.takes(objective) else []
    if (
        objective.has_conic_form
        and objective.conic_size <= max_size
        and objective.default_backend != "newton"
    ):
        searchers.append(Exact(max_size=np.inf))
    return [*searchers, SGD()] if isinstance(objective, LinearObjective) else searchers


def critical(
    problem: Problem,
    theta: Array,
    reference: Reference,
    surrogate: str,
    tolerance: float,
    max_size: float,
    evaluate: Any = evaluate,
) -> Check:
    if not np.isfinite(reference.objective):
        return skipped("critical", "There is no subproblem at an infeasible point.")
    objective, F = problem.function.compacted(), reference.objective
    point = objective.point(objective.pack(*problem.function.unpack(theta)))
    size = abs(F) + 10 * reference.noise / tolerance
    if F - objective.floor <= tolerance * size and objective.floor >= 0:
        return judged("critical", True, F / size, "F is 0 up to rounding, and no loss is negative.")
    cheap, why = not isinstance(objective, LinearObjective) or objective.pass_work <= _CHEAP, []
    for backend in _searchers(objective, max_size):
        tol = min(tolerance / _MARGIN, backend.default_tol(objective) if cheap else np.inf)
        found = backend.solve(objective.subproblem(point, surrogate), tol, 0)
        # The surrogate's gain, confirmed by the independent F: the solver's arithmetic alone decides nothing.
        gain = (F - max(found.value, evaluate(problem, found.coef, found.intercept).objective)) / size
        if gain > tolerance:
            reason = f"The {backend.name} backend gains {gain:.1e} of F on one more subproblem"
            return judged("critical", False, gain, f"{reason}; the tolerance is {tolerance:g}.")
        if (gap := max(F - found.lower_bound, 0) / size) <= tolerance:
            reason = f"By {found.bound_source}, one more subproblem gains at most {gap:.1e} of F"
            return judged("critical", True, gap, f"{reason}; the tolerance is {tolerance:g}.")
        why.append(f"{backend.name} ({found.failure})" if found.failure else backend.name)
    larger = f" Raise max_size to {objective.conic_size:,} for an exact solve." * (
        objective.conic_size > max_size
    )
    return skipped(
        "critical",
        f"No gain was found by {' or '.join(why)}, but no bound proves that there is none.{larger}",
    )
