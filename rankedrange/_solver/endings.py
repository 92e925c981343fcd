"""Saying what was really found: a proof or none, a collapse, a class set aside, separable data, an unfinished run.

`examine` does the arithmetic, and `verdict` puts its findings into words without computing anything.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._backends.base import LOOSEST_GAP
from .._backends.driver import NEGLIGIBLE
from .._problems.base import Problem, objective_of
from .._problems.objective import Objective
from .._problems.points import Point
from .._problems.tkml import TKMLProblem
from .._support.warnings import ClassSetAsideWarning, CollapseWarning, ConvergenceWarning, RankedRangeWarning
from .inner import Rules
from .loop import Ending, Failure

_COLLAPSED = 1e-5  # a model must beat the best constant by this share of what a model can change
_PROVED = 1e-5  # the gap that earns the word "reached", unless the user's tol is looser

# What the remedies are called in `solve`. An estimator has its own words for some.
WORDS = {
    "k": "k",
    "m": "m",
    "alpha": "alpha",
    "validate": "pass validation=(X, y) to keep the best model on the way",
    "resume": "pass this result as init to go on",
}


class Findings(NamedTuple):
    status: str  # the run's own
    backends: list[str]
    failure: Failure | None
    chosen_by: str  # "run", "validation" or "constant"
    F: float
    convex: bool
    has_bounds: bool
    gap: float
    finest_gap: float  # that rounding allows
    lower_bound: float
    bound_source: str
    is_solved: bool  # whether F is as low as a loss can be, or as good as that
    lost_class: int | None  # set aside whole
    shares_aside: dict[int, float]  # of the classes of which more than half is
    is_separated: bool


class Verdict(NamedTuple):
    status: str
    message: str
    notes: list[RankedRangeWarning]


def _constant_instead(objective: Objective, point: Point) -> Point | None:
    for flat in objective.constants(point):
        margin = max(_COLLAPSED * objective.resolution(point).scale, objective.floor)
        if point.objective >= flat.objective - margin:
            return flat
    return None


def examine(
    objective: Objective, ending: Ending, rules: Rules, validated: Point | None
) -> tuple[Point, Findings]:
    """The answer, and what is known of it. `validated` is the point that validation kept, if it kept one."""
    point, chosen_by, proof = ending.point, "run", ending.proof
    may_collapse = rules.monotone and ending.status in ("converged", "max_iter")
    if validated is not None:
        point, chosen_by = validated, "validation"
    elif may_collapse and (constant := _constant_instead(objective, point)):
        point, chosen_by = constant, "constant"
    if chosen_by != "run" and not objective.convex:
        proof = None  # it was for another subproblem
    bound = -np.inf if proof is None else min(proof.lower_bound, point.objective)
    sizes, aside = objective.by_class(point) if objective.ranking.trims else np.empty((2, 0))
    return point, Findings(
        ending.status,
        ending.backends,
        ending.failure,
        chosen_by,
        point.objective,
        objective.convex,
        objective.has_bounds,
        gap=objective.gap(point, bound),
        finest_gap=objective.gap(point, point.objective),
        lower_bound=bound if objective.convex else -np.inf,
        bound_source="a dual point" if proof is None else proof.bound_source or "the backend's bound",
        is_solved=point.objective <= objective.floor or objective.gap(point, -np.inf) == 0,
        lost_class=objective.class_aside(point),
        shares_aside={int(c): aside[c] / sizes[c] for c in np.flatnonzero(aside > sizes * (0.5 + 1e-9))},
        is_separated=objective.is_separated(point),
    )


def verdict(
    found: Findings, problem: Any, rules: Rules, tol: float | None, words: Mapping[str, str]
) -> Verdict:
    """The status, the message and the warnings. A run that converges warns unless it proves the user's `tol`."""
    promised = tol or LOOSEST_GAP
    status, said, notes = found.status, "", list[RankedRangeWarning]()
    if found.failure is not None:
        culprit, reason = found.failure
        notes.append(ConvergenceWarning(f"The {culprit} failed: {reason}. The last good point is kept."))
    elif status == "max_iter" and rules.monotone:
        advice = f"Raise max_iter or tol, or {words['resume']}."
        notes.append(
            ConvergenceWarning(f"Not converged after max_iter={rules.max_iter} outer steps. {advice}")
        )

    if found.chosen_by == "validation":
        said = "Kept the iterate that scored best on the validation data."
    elif status == "stopped":
        said = "Stopped by the callback."
    elif not rules.monotone:
        said = f"Took whatever the backend returned, for up to max_iter={rules.max_iter} steps."
    elif found.chosen_by == "constant" and found.is_solved and found.lost_class is None:
        status, said, notes = "converged", "A constant fits the rows in the range perfectly.", []
    elif found.chosen_by == "constant":
        status = "collapsed"
        notes.append(_collapse(found, problem, words))
    elif status == "converged" and not found.has_bounds:
        said = f"{_proof(found, 0, NEGLIGIBLE * rules.gap)} No bound is known for these losses, so there is no gap."
    elif status == "converged":
        said = _proof(found, max(_PROVED, tol or 0), NEGLIGIBLE * rules.gap)
        if not (found.gap <= promised or found.is_solved):
            notes.append(_unproved(found, problem, promised, words))

    notes += _model_warnings(found, problem, status == "collapsed", words)
    first, *later = found.backends
    relief = f"The {first} backend stalled, so the {later[-1]} backend took the last steps." if later else ""
    return Verdict(status, " ".join(filter(None, [relief, said, *map(str, notes)])), notes)


def _proof(found: Findings, proved: float, negligible: float) -> str:
    """Only a proof earns the word "reached"."""
    if found.gap <= proved:
        evidence = (
            f"{found.bound_source} proves a gap of at most {found.gap:.1e}"
            if found.gap
            else "F is 0 up to rounding"
        )
        if found.convex:
            return f"Reached the minimum of this convex problem: {evidence}."
        return f"Reached a critical point, which need not be the global minimum: {evidence}."
    if found.is_solved:
        return f"Stopped at F = {found.F:.1e}, which is as good as 0."
    proof = (
        ""
        if np.isnan(found.gap)
        else f" One more subproblem is proven to gain at most {found.gap:.1e} of it."
    )
    return f"Stopped once steps gained less than {negligible:.2g} of F.{proof}"


def _unproved(found: Findings, problem: Any, promised: float, words: Mapping[str, str]) -> RankedRangeWarning:
    cause = "Raise tol or the penalty, or try another backend."
    if found.finest_gap > promised / 2:
        cause = (
            "Rounding in the scores allows no finer proof: centre the targets and the features, or raise tol."
        )
    elif not found.gap < 1 and getattr(problem, "alpha", None) == 0:
        cause = (
            f"No lower bound was found, and without a penalty there may be none: use {words['alpha']} > 0."
        )
    proven = f"the gap is proven only to be below {found.gap:.1e}, not {promised:g}"
    return ConvergenceWarning(
        f"The answer is unproved and may be too high: {'no gap is proven' if np.isnan(found.gap) else proven}. {cause}"
    )


def _tagging_remedy(problem: TKMLProblem) -> str:
    if problem.loss == "smooth":
        return "Check that the features say something about the labels"
    crowded = (np.diff(problem.labels.indptr) > problem.k).mean()
    cause = f"{crowded:.0%} of the rows have more than k true labels and can never cost less than 1. "
    remedy = f'Use loss="smooth", which does not collapse. Raise k (now {problem.k})'
    return cause + remedy if crowded else remedy


def _collapse_remedy(problem: Problem, words: Mapping[str, str]) -> str:
    """What to change first when no model beats a constant. `words` are the caller's names for the settings."""
    if isinstance(problem, TKMLProblem):
        return _tagging_remedy(problem)
    ranking = objective_of(problem).ranking
    if ranking.is_average:
        return "Check that the features say something about the target"
    names, now = f"{words['k']} or {words['m']}", f"{ranking.k:.7g} and {ranking.m:.7g}"
    return f"The range holds too many rows that no model fits. Raise {names} (now {now})"


def _collapse(found: Findings, problem: Any, words: Mapping[str, str]) -> RankedRangeWarning:
    remedy = _collapse_remedy(problem, words) if found.lost_class is None else f"Lower {words['m']}"
    return CollapseWarning(
        f"The fit collapsed: no model was found that beats zero weights (F = {found.F:.6g}), so that "
        f"constant model is returned. {remedy}, lower {words['alpha']} (now {problem.alpha:g}), try more starts with "
        f"n_starts, or {words['validate']}."
    )


def _model_warnings(
    found: Findings, problem: Any, collapsed: bool, words: Mapping[str, str]
) -> list[RankedRangeWarning]:
    notes, m = list[RankedRangeWarning](), words["m"]
    if found.lost_class is not None:
        notes.append(
            ClassSetAsideWarning(
                f"The whole class {problem.classes.tolist()[found.lost_class]!r} is set aside as outliers, so the "
                f"model ignores it. Lower {m} (now {objective_of(problem).ranking.m:g}) "
                "to below the size of that class."
            )
        )
    elif found.shares_aside and not collapsed:
        labels = problem.classes.tolist()
        shares = " and ".join(
            f"{share:.0%} of class {labels[c]!r}" for c, share in found.shares_aside.items()
        )
        notes.append(
            ClassSetAsideWarning(
                f"More than half of a class is set aside as outliers: {shares}. Unless most of its labels are "
                f"wrong, lower {m}, or give each class its own as a dict {{class: count or share}}."
            )
        )
    if found.is_separated:
        notes.append(
            ConvergenceWarning(
                "The rows that are kept are separable, and no penalty holds the weights back. "
                "So their size is arbitrary, and F has no unique minimiser. Use alpha > 0, or add a penalty."
            )
        )
    return notes
