"""Are the figures that come with a model those of its coefficients? Lemma 1, the thresholds, F and the history."""

from dataclasses import replace

import numpy as np

from .._problems.base import Problem
from .._problems.tkml import TKMLProblem
from .._solver.result import Iterates, Result
from .._support.types import Array
from ._checks import ROUNDING, relative_gap, top_sum_gap
from ._ranks import Interval, Ranked, Thresholds, Top
from ._reference import Reference, Value, evaluate, least_lemma_form
from ._report import RECOMPUTED, Check, judged

_OLD_COLLAPSE = 2e-5  # a collapsed result from version 0.1.0 ends its history up to this far below its F
_BISECTED = 8  # of a spectrum's top sums, each of which takes 64 passes over the losses
_TIE = 1e-7  # of F's size: thresholds that lie closer count as one
_RISE = 1e-12  # of F: what rounding can add between two steps
Ends = Interval | tuple[Array, Array]  # of one interval, or of one for each row


def _lemma_gap(top: Top) -> float:
    other = least_lemma_form(top.losses, top.amount, top.weights)
    return relative_gap(other - top.total, top.taken @ np.abs(top.losses), top.amount * top.losses)


def _spectral_gap(ranked: Ranked) -> float:
    """A spectrum is a weighted sum of top sums, one for each rank, by how much the weight drops there.

    Each is taken in Lemma 1's form at that rank's loss. For some, the form is also minimised without sorting.
    """
    top, (order, shares) = ranked.range, ranked.shares()
    losses, taken = top.losses[order], top.taken[order]
    counts, drops = taken.cumsum(), -np.diff(shares / taken, append=0)
    excesses = np.append(0, (counts[:-1] * -np.diff(losses)).cumsum())  # the sum of [s - lam]+ at each lam
    forms = counts * losses + excesses
    whole = relative_gap(drops @ forms - shares @ losses, np.abs(drops) @ np.abs(forms), losses)
    some = counts[:: len(counts) // _BISECTED + 1]
    return max(whole, *(_lemma_gap(replace(top, amount=count)) for count in some))


def lemma_gap(problem: Problem, reference: Reference) -> float:
    """The worst over every top sum in the objective."""
    gaps = [_lemma_gap(top) for top in (*reference.ranked.aside.values(), reference.ranked.range)]
    if problem.spectrum is not None:
        gaps.append(_spectral_gap(reference.ranked))
    if isinstance(problem, TKMLProblem) and reference.label_losses is not None:
        gaps += [top_sum_gap(reference.label_losses, top) for top in (problem.k, problem.k + 1)]
    return max(gaps)


def lemma1(gap: float) -> Check:
    return judged(
        "lemma1", gap <= ROUNDING, gap, "Sorted top sums against Lemma 1's form, for k, m and any spectrum."
    )


def _outside(reported: Array | float, ends: Ends, value: Value) -> float:
    """How far thresholds lie outside their intervals, relatively. NaN unless they are numbers of the right shape."""
    if np.shape(reported) != np.shape(ends[1]):
        return np.nan
    nearest = np.clip(reported, *ends)
    with np.errstate(invalid="ignore"):
        distance = np.abs(reported - nearest) / (np.abs(nearest) + 1 / value.share(1, RECOMPUTED))
    return float(np.where(reported == nearest, 0, distance).max())


def _placement(result: Result, lam: Ends, lam_hat: Ends, value: Value) -> Check:
    """Whether both of the reported thresholds lie in their intervals. The reason is for the case that they do not."""
    residual = np.max([_outside(result.lam, lam, value), _outside(result.lam_hat, lam_hat, value)])
    reason = "The reported lam or lam_hat does not minimise Lemma 1's form."
    return judged("thresholds", residual <= RECOMPUTED, residual, reason)


def is_above(high: Array | float, low: Array | float, value: Value) -> Array:
    return np.asarray(high - low > _TIE * value.size + value.noise)


def thresholds(result: Result, true: Thresholds, value: Value) -> Check:
    """With limits by class, each class has its own lam_hat, and each should exceed the one lam."""
    check = _placement(result, true.lam, true.lam_hat, value)
    if check.outcome == "fails":
        return check
    lam = true.lam[1]
    for name, (_, hat) in true.hats.items():
        if not is_above(hat, lam, value):
            cause = "the losses between them tie" if np.any(result.coef) else "the model is constant"
            reason = (
                f"Both are minimisers, but lam_hat{name} = {hat:.4g} is not above lam = {lam:.4g}: {cause}."
            )
            return replace(check, outcome="degenerate", reason=reason)
    each = " in every class: the least" * (len(true.hats) > 1)
    reason = f"Both are minimisers, and lam_hat > lam{each}: {true.lam_hat[1]:.4g} > {lam:.4g}."
    return replace(check, reason=reason)


def label_thresholds(result: Result, labels: Array, k: int, value: Value) -> Check:
    """TKML's hinge has a pair in each row, from its sorted label losses. There, ties are normal."""
    below = labels[:, k + 1] if labels.shape[1] > k + 1 else np.full(len(labels), -np.inf)
    lam, lam_hat = labels[:, k], labels[:, k - 1]
    check = _placement(result, (below, lam), (lam, lam_hat), value)
    if check.outcome == "fails":
        return check
    strict = is_above(lam_hat, lam, value).mean()
    reason = f"Both are minimisers in every row; lam_hat > lam in {strict:.1%} of rows, equal in the rest."
    return replace(check, reason=reason)


def _are_the_worst(aside: Array, reference: Reference, slack: Array) -> bool:
    """Whether the rows marked are the largest losses that fit in m whole, in each class that has its own."""
    tops = reference.ranked.aside.values()
    for top in tops:
        marked, high, low = aside[top.rows], top.losses + slack[top.rows], top.losses - slack[top.rows]
        if marked.all():
            return False
        next_worst = low[~marked].max()
        room, next_weight = (
            top.amount - top.weights[marked].sum(),
            top.weights[~marked & (high >= next_worst)].max(),
        )
        if high[marked].min(initial=np.inf) < next_worst or not -1e-9 * top.amount <= room < next_weight:
            return False
    return aside.sum() == sum(aside[top.rows].sum() for top in tops)


def rows_agree(result: Result, reference: Reference) -> bool:
    """Whether the reported losses and marks are those of the coefficients."""
    losses, aside = reference.losses, np.asarray(result.set_aside, dtype=bool)
    if not np.shape(result.losses) == aside.shape == losses.shape:
        return False
    value = reference.value
    slack = reference.rounding + RECOMPUTED * (np.abs(losses - value.objective) + value.size)
    units = reference.ranked.units
    marks = units.means(1.0 * aside)
    are_whole = np.allclose(marks, marks.round())  # a group is set aside whole, or not at all
    are_close = (np.abs(result.losses - losses) <= slack).all()
    return bool(are_close and are_whole) and _are_the_worst(marks > 0.5, reference, units.means(slack))


def objective(result: Result, value: Value, rows_are_right: bool) -> Check:
    gap = value.share(abs(result.objective - value.objective), RECOMPUTED)
    if not gap <= RECOMPUTED:
        fault = f"Reported {result.objective:.9g}, but the coefficients give {value.objective:.9g}."
    elif not rows_are_right:
        fault = "The reported losses, or the rows set aside, are not those of the coefficients."
    elif result.status == "collapsed" and np.any(result.coef):
        fault = "The status is collapsed, but the weights are not zero."
    else:
        return judged("objective", True, gap, f"Recomputed as {value.objective:.9g}.")
    return judged("objective", False, gap, fault)


def descent(result: Result, value: Value) -> Check:
    path = np.asarray(result.history.objective, dtype=float)
    if len(path) == 0 or not np.isfinite(path).all():
        return judged("descent", False, np.inf, "The history is empty or not finite.")
    rises = np.diff(path, prepend=path[0]) / (np.abs(path) + value.noise)
    forbidden = np.where(result.history.monotone, rises, 0)
    if forbidden.max() > _RISE:
        return judged("descent", False, forbidden.max(), f"F rises at step {forbidden.argmax()}.")
    allowed = _OLD_COLLAPSE if result.status == "collapsed" else RECOMPUTED
    gap = value.share(abs(path[-1] - value.objective), allowed)
    if result.validation_score is None and not gap <= allowed:
        return judged(
            "descent", False, gap, f"The history ends at {path[-1]:.9g}, which is not this model's F."
        )
    risen = np.count_nonzero(rises > _RISE)
    course = f"rises only at {risen} steps that were allowed to" if risen else "never rises"
    return judged(
        "descent", True, 0, f"F {course}: {path[0]:.6g} to {path[-1]:.6g} in {len(path) - 1} steps."
    )


def _as_recorded(problem: Problem, reference: Reference) -> tuple[float, float]:
    """lam and lam_hat as a history holds them: for TKML's hinge their means over the rows."""
    if isinstance(problem, TKMLProblem) and reference.label_losses is not None:
        return reference.label_losses[:, problem.k].mean(), reference.label_losses[:, problem.k - 1].mean()
    true = reference.ranked.thresholds
    return true.lam[1], true.lam_hat[1]


def along_history(problem: Problem, result: Result, iterates: Iterates) -> Check:
    """Lemma 1 and the thresholds at every kept iterate of this problem. A tie on the way is no fault."""
    worst, strict, history = 0.0, 0, result.history
    steps = range(result.problem_from, len(iterates.coef))
    for step in steps:
        reference = evaluate(problem, iterates.coef[step], iterates.intercept[step])
        gap, (lam, lam_hat) = lemma_gap(problem, reference), _as_recorded(problem, reference)
        if gap > ROUNDING:
            return judged("history", False, gap, f"At step {step}, Lemma 1 fails.")
        recorded = history.objective[step], history.lam[step], history.lam_hat[step]
        slack = RECOMPUTED * reference.value.size + reference.rounding.max()
        if not np.allclose(recorded, (reference.value.objective, lam, lam_hat), rtol=RECOMPUTED, atol=slack):
            return judged(
                "history", False, np.inf, f"At step {step}, F, lam or lam_hat is not that of the iterate."
            )
        worst, strict = max(worst, gap), strict + int(is_above(lam_hat, lam, reference.value))
    reason = f"Lemma 1 holds at all {len(steps)} iterates, and lam_hat > lam at {strict}."
    return judged("history", True, worst, reason)
