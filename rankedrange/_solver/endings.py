"""Saying what was really found: a collapse, a class set aside, separable data, an unfinished run."""

from .._base.types import ClassSetAsideWarning, CollapseWarning, ConvergenceWarning, RankedRangeWarning
from .._problems.base import Point, Problem
from .._problems.linear import LinearProblem
from .._problems.tkml import TKMLProblem
from .dca import Ending, Rules

COLLAPSE_TOLERANCE = 1e-5


def constant_instead(problem: Problem, point: Point) -> Point | None:
    """The constant model, unless `point` beats it by the relative `COLLAPSE_TOLERANCE`."""
    if not isinstance(problem, LinearProblem):
        return None
    candidates = [problem._flat(problem._constant)]
    if problem.fit_intercept and problem._class_aside(point) is not None:
        # Such a constant never displaces a real model. But the answer may be one itself.
        scores = point.scores
        if (scores.max(axis=0) - scores.min(axis=0)).max() < 1e-3:
            candidates.insert(0, problem._flat(scores.mean(axis=0)))
    slack = 1 - COLLAPSE_TOLERANCE
    return next(
        (flat for flat in candidates if point.objective >= flat.objective * slack - max(problem._floor, 0)),
        None,
    )


def _remedy(problem: LinearProblem) -> str:
    if isinstance(problem, TKMLProblem):
        crowded = (problem.Y.sum(axis=1) > problem.k).mean()
        cause = f"{crowded:.0%} of the rows have more than k true labels and can never cost less than 1. "
        return (cause if crowded else "") + f"Raise k (now {problem.k})"
    if problem._k - problem._m < problem.n:
        return f"The range holds too many rows that no model fits. Raise k or m (now {problem._k} and {problem._m})"
    return "Check that the features say something about the target"


def collapse_warning(problem: Problem, constant: Point, validated: bool) -> RankedRangeWarning:
    assert isinstance(problem, LinearProblem)
    remedy = "Lower m" if problem._class_aside(constant) is not None else _remedy(problem)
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


def model_warnings(problem: Problem, point: Point) -> list[RankedRangeWarning]:
    if not isinstance(problem, LinearProblem) or problem._loss.regression:
        return []
    found: list[RankedRangeWarning] = []
    lost = problem._class_aside(point)
    if lost is not None and problem.classes is not None:
        found.append(
            ClassSetAsideWarning(
                f"The whole class {problem.classes.tolist()[lost]!r} is set aside as outliers, so the model "
                f"ignores it. Lower m (now {problem._m}) to below the size of that class."
            )
        )
    if (
        problem.alpha == 0
        and (problem._loss.merits(point.scores) | point.aside).all()
        and point.objective < 0.5
    ):
        found.append(
            ConvergenceWarning(
                "The rows that are kept are separable and alpha=0, so the size of the weights is arbitrary "
                "and F has no unique minimiser. Use alpha > 0."
            )
        )
    return found
