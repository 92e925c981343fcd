"""Saying what was really found: a proof or none, a collapse, a class set aside, separable data, an unfinished run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._problems.objective import Objective, Point
from .._support.warnings import ClassSetAsideWarning, CollapseWarning, ConvergenceWarning, RankedRangeWarning
from .loop import Ending, Rules

COLLAPSE_TOLERANCE = 1e-5
_PROVED = 1e-6  # the gap that earns the word "reached", unless the user's tol is looser

# What the remedies are called in `solve`. An estimator has its own words for some.
WORDS = {
    "k": "k",
    "m": "m",
    "alpha": "alpha",
    "validate": "pass validation=(X, y) to keep the best model on the way",
    "resume": "pass this result as init to go on",
}


class Verdict(NamedTuple):
    point: Point
    status: str
    message: str
    notes: list[RankedRangeWarning]
    gap: float = np.nan
    lower_bound: float = -np.inf


def _constant_instead(objective: Objective, point: Point) -> Point | None:
    """The constant model, unless `point` beats it by the relative `COLLAPSE_TOLERANCE`."""
    for flat in objective.constants(point):
        if point.objective >= flat.objective * (1 - COLLAPSE_TOLERANCE) - objective.floor:
            return flat
    return None


def _collapse_warning(
    objective: Objective, constant: Point, validated: bool, words: Mapping[str, str]
) -> RankedRangeWarning:
    problem: Any = objective.problem
    remedy = (
        f"Lower {words['m']}"
        if objective.class_aside(constant) is not None
        else problem.collapse_remedy(words)
    )
    last = "name another init" if validated else words["validate"]
    return CollapseWarning(
        f"The fit collapsed: no model was found that beats zero weights (F = {constant.objective:.6g}), so that "
        f"constant model is returned. {remedy}, lower {words['alpha']} (now {problem.alpha:g}), try more starts with "
        f"n_starts, or {last}."
    )


def _run_warnings(ending: Ending, rules: Rules, words: Mapping[str, str]) -> list[RankedRangeWarning]:
    if ending.status == "max_iter" and rules.monotone:
        advice = f"Raise max_iter or tol, or {words['resume']}."
        return [ConvergenceWarning(f"Not converged after max_iter={rules.max_iter} outer steps. {advice}")]
    if ending.status == "solver_failed":
        return [
            ConvergenceWarning(f"The {ending.culprit} failed: {ending.failure}. The last good point is kept.")
        ]
    return []


def _model_warnings(
    objective: Objective, point: Point, collapsed: bool, words: Mapping[str, str]
) -> list[RankedRangeWarning]:
    found: list[RankedRangeWarning] = []
    m = words["m"]
    if (lost := objective.class_aside(point)) is not None:
        found.append(
            ClassSetAsideWarning(
                f"The whole class {objective.problem.classes.tolist()[lost]!r} is set aside as outliers, so the "
                f"model ignores it. Lower {m} (now {objective.ranking.amounts.m:g}) to below the size of that class."
            )
        )
    elif not collapsed and (mostly := objective.classes_mostly_aside(point)):
        labels = objective.problem.classes.tolist()
        shares = " and ".join(f"{share:.0%} of class {labels[c]!r}" for c, share in mostly.items())
        found.append(
            ClassSetAsideWarning(
                f"More than half of a class is set aside as outliers: {shares}. Unless most of its labels are "
                f"wrong, lower {m}, or give each class its own as a dict {{class: count or share}}."
            )
        )
    if objective.is_separated(point):
        found.append(
            ConvergenceWarning(
                "The rows that are kept are separable, wholly or in part, and no penalty holds the weights back. "
                "So their size is arbitrary, and F has no unique minimiser. Use alpha > 0, or add a penalty."
            )
        )
    return found


def _stopping_test(objective: Objective, ending: Ending, gap: float, tol: float) -> str:
    """Only a proof earns the word "reached"."""
    if gap <= max(_PROVED, tol):
        source = (
            "a dual point" if ending.proof is None else ending.proof.bound_source or "the backend's bound"
        )
        evidence = f"{source} proves a gap of at most {gap:.1e}" if gap else "F is 0 up to rounding"
        if objective.convex:
            return f"Reached the minimum of this convex problem: {evidence}."
        return f"Reached a critical point, which need not be the global minimum: {evidence}."
    proof = "" if np.isnan(gap) else f" One more subproblem is proven to gain at most {gap:.1e} of it."
    return f"Stopped once steps gained less than tol={tol:.2g} of F.{proof}"


def _unproved_warning(
    objective: Objective, point: Point, gap: float, wanted: float, words: Mapping[str, str]
) -> RankedRangeWarning:
    if objective.gap(point, point.objective) > wanted / 2:
        cause = (
            "Rounding in the scores allows no finer proof: centre the targets and the features, or raise tol."
        )
    elif not gap < 1 and getattr(objective.problem, "alpha", None) == 0:
        cause = (
            f"No lower bound was found, and without a penalty there may be none: use {words['alpha']} > 0."
        )
    else:
        cause = "Raise tol or the penalty, or try another backend."
    found = (
        "no gap is proven"
        if np.isnan(gap)
        else f"the gap is proven only to be below {gap:.1e}, not {wanted:g}"
    )
    return ConvergenceWarning(f"The answer is unproved and may be too high: {found}. {cause}")


def judge(
    objective: Objective,
    ending: Ending,
    rules: Rules,
    chosen: Point | None,
    validated: bool,
    words: Mapping[str, str],
) -> Verdict:
    """`chosen` is the point that validation kept, if it kept one."""
    point, status, notes = ending.point, ending.status, _run_warnings(ending, rules, words)
    bound = -np.inf if ending.proof is None else ending.proof.lower_bound
    message = "Stopped by the callback." if status == "stopped" else ""
    if chosen is not None:
        point, message = chosen, "Kept the iterate that scored best on the validation data."
    elif not rules.monotone:
        message = message or f"Took whatever the backend returned, for up to max_iter={rules.max_iter} steps."
    elif status in ("converged", "max_iter") and (constant := _constant_instead(objective, point)):
        point = constant
        if objective.gap(point, -np.inf) == 0 and objective.class_aside(point) is None:
            status, message, notes = "converged", "A constant fits the rows in the range perfectly.", []
        else:
            status = "collapsed"
            notes.append(_collapse_warning(objective, point, validated, words))
    if point is not ending.point and not objective.convex:
        bound = -np.inf  # it was for another subproblem
    gap = objective.gap(point, bound)
    if status == "converged" and not message:
        message = _stopping_test(objective, ending, gap, rules.tol)
        if not gap <= rules.gap:
            notes.append(_unproved_warning(objective, point, gap, rules.gap, words))
    notes += _model_warnings(objective, point, status == "collapsed", words)
    text = " ".join([message, *map(str, notes)]).strip()
    return Verdict(
        point, status, text, notes, gap, min(bound, point.objective) if objective.convex else -np.inf
    )
