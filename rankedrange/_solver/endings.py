"""Saying what was really found: a collapse, a class set aside, separable data, an unfinished run."""

from typing import Any

from .._base.types import ClassSetAsideWarning, CollapseWarning, ConvergenceWarning, RankedRangeWarning
from .._dca.loop import Ending, Rules
from .._objective.base import Objective, Point

COLLAPSE_TOLERANCE = 1e-5


def constant_instead(objective: Objective, point: Point) -> Point | None:
    """The constant model, unless `point` beats it by the relative `COLLAPSE_TOLERANCE`."""
    for flat in objective.constants(point):
        if point.objective >= flat.objective * (1 - COLLAPSE_TOLERANCE) - objective.floor:
            return flat
    return None


def collapse_warning(objective: Objective, constant: Point, validated: bool) -> RankedRangeWarning:
    problem: Any = objective.problem
    remedy = "Lower m" if objective.class_aside(constant) is not None else problem.collapse_remedy()
    last = "name another init" if validated else "pass validation=(X, y) to keep the best model on the way"
    return CollapseWarning(
        f"The fit collapsed: no model was found that beats zero weights (F = {constant.objective:.6g}), so that "
        f"constant model is returned. {remedy}, lower alpha (now {problem.alpha:g}), try more starts with "
        f"n_starts, or {last}."
    )


def run_warnings(ending: Ending, rules: Rules) -> list[RankedRangeWarning]:
    if ending.status == "max_iter":
        advice = "Raise max_iter or tol, or pass this result as init to go on."
        return [ConvergenceWarning(f"Not converged after max_iter={rules.max_iter} outer steps. {advice}")]
    if ending.status == "solver_failed":
        return [ConvergenceWarning(f"The backend failed: {ending.failure}. The last good point is kept.")]
    return []


def model_warnings(objective: Objective, point: Point) -> list[RankedRangeWarning]:
    found: list[RankedRangeWarning] = []
    if (lost := objective.class_aside(point)) is not None:
        found.append(
            ClassSetAsideWarning(
                f"The whole class {objective.problem.classes.tolist()[lost]!r} is set aside as outliers, so the "
                f"model ignores it. Lower m (now {objective.range.m}) to below the size of that class."
            )
        )
    if objective.is_separated(point):
        found.append(
            ConvergenceWarning(
                "The rows that are kept are separable and alpha=0, so the size of the weights is arbitrary "
                "and F has no unique minimiser. Use alpha > 0."
            )
        )
    return found
