"""A backend's answer is taken for its coefficients alone. Its value is recomputed."""

from dataclasses import replace

import numpy as np

from .._backends.base import Solution
from .._problems.objective import Objective, Point, Subproblem

_ROUNDING = 1e-9  # of F: an answer this much worse than its start is just as good


def rounding_slack(objective: Objective, point: Point, share: float = 0.0) -> float:
    """How far F may rise from this point, by rounding or by this share of it, without that being a fault."""
    return max(share, _ROUNDING) * abs(point.objective) + max(objective.floor, 0)


def checked(
    objective: Objective, subproblem: Subproblem, answer: object, tol: float, monotone: bool
) -> tuple[Solution, Point]:
    """The answer with its true value, and its point. One that cannot be used is a failure, at the start.

    The point is of the run's `objective`, which lacks any proximal term that the subproblem's has.
    """
    anchor = subproblem.anchor
    slack = rounding_slack(objective, anchor, tol)

    def refused(reason: str) -> tuple[Solution, Point]:
        return Solution(*objective.unpack(anchor.theta), anchor.objective, failure=reason), anchor

    if not isinstance(answer, Solution):
        return refused(f"it returned a {type(answer).__name__}, not an rr.Solution(coef, intercept)")
    try:
        theta = objective.pack(answer.coef, answer.intercept)
    except ValueError as error:
        return refused(answer.failure or f"its answer is unusable, since {str(error).rstrip('.')}")
    if not answer.lower_bound <= anchor.objective + slack:
        return refused(
            f"its lower bound, {answer.lower_bound:.6g}, is above the start's {anchor.objective:.6g}"
        )
    if np.array_equal(theta, anchor.theta):
        return replace(answer, value=anchor.objective), anchor
    found = subproblem.evaluate(theta)
    point = objective.point(found.theta, found.scores) if found.value < np.inf else None
    if point is None or (monotone and point.objective > anchor.objective + slack):
        values = f"the surrogate is {found.value:.6g} there, and {anchor.objective:.6g} at the start"
        return refused(answer.failure or f"it returned a worse point: {values}")
    # A backend that ranks the rows afresh on its way may lower F and yet raise the surrogate.
    return replace(answer, value=min(found.value, anchor.objective) if monotone else found.value), point
