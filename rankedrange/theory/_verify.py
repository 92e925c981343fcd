"""`verify`: hold a model against the theory, trusting nothing in it but its coefficients."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.tkml import TKMLProblem
from .._solver.record import Recorder
from .._solver.result import Result
from .._support import checks
from .._support.types import Array
from ._checks import ROUNDING, calibration, top_sum_gap
from ._critical import critical, tolerance_for
from ._reference import Reference, descending, evaluate, least_lemma_form, scalar_loss
from ._report import RECOMPUTED, TIE, Check, Report, judged, misplaced, outside_minimisers, skipped
from ._weighted import Top, is_weighted, layout

_OLD_COLLAPSE = 2e-5  # a collapsed result from version 0.1.0 ends its history up to this far below its F


def _ranges(problem: Problem, reference: Reference) -> list[tuple[Array, int, int]]:
    """Each ranked range in the objective, as (values, k, m). The result reports the first one's thresholds."""
    rows = (
        []
        if is_weighted(problem)
        else [(reference.losses, problem.function.ranking.k, problem.function.ranking.m)]
    )
    if isinstance(problem, TKMLProblem) and reference.label_losses is not None:
        return [(reference.label_losses, problem.k + 1, problem.k), *rows]
    return rows


def _lemma1(problem: Problem, reference: Reference) -> Check:
    gaps = [top_sum_gap(values, top) for values, k, m in _ranges(problem, reference) for top in (k, m) if top]
    if is_weighted(problem):
        aside, _, rest = layout(problem, reference.losses)
        gaps += [_weighted_gap(top, reference.losses) for top in (*aside, rest)]
    reason = "Sorted top sums against a minimisation over lam, for k and m."
    return judged("lemma1", max(gaps) <= ROUNDING, max(gaps), reason)


def _weighted_gap(top: Top, losses: Array) -> float:
    present = top.weights > 0
    values, weights = losses[top.rows][present], top.weights[present]
    total = top.taken(losses)[present] @ values
    return float(
        abs(least_lemma_form(values, top.amount, weights) - total)
        / (total + 1e-4 * top.amount * values.mean() + 1e-300)
    )


def _reported(problem: Problem, reference: Reference) -> tuple[float, float]:
    """lam and lam_hat as a history holds them: for TKML their means, and with limits by class the least lam_hat."""
    for values, k, m in _ranges(problem, reference):
        s = descending(values)
        return s[..., k - 1].mean(), s[..., m - 1].mean() if m else np.inf
    aside, _, rest = layout(problem, reference.losses)
    return rest.minimisers(reference.losses)[1], min(
        (top.minimisers(reference.losses)[1] for top in aside), default=np.inf
    )


def _weighted_thresholds(problem: Problem, result: Result, reference: Reference) -> Check:
    """With limits by class, each class has its own lam_hat, and each must exceed the one lam."""
    aside, _, rest = layout(problem, reference.losses)
    lam, hats = rest.minimisers(reference.losses), [top.minimisers(reference.losses) for top in aside]
    hat = min((low for low, _ in hats), default=np.inf), min((high for _, high in hats), default=np.inf)
    residual = outside_minimisers(
        [(result.lam, lam), (result.lam_hat, hat)], reference.objective, reference.noise
    )
    if not residual <= RECOMPUTED:
        return misplaced(residual)
    for top, (_, high) in zip(aside, hats, strict=True):
        if high - lam[1] <= TIE * abs(reference.objective):
            cause = "its losses tie, or none is in the range"
            reason = f"lam_hat{top.name} = {high:.4g} is not above lam = {lam[1]:.4g}: {cause}."
            return Check("thresholds", "degenerate", residual, reason)
    each = " in every class: the least" * (len(aside) > 1)
    return judged(
        "thresholds",
        True,
        residual,
        f"Both are minimisers, and lam_hat > lam{each} {hat[1]:.4g} > {lam[1]:.4g}.",
    )


def _are_the_worst(problem: Problem, aside: Array, losses: Array, slack: Array) -> bool:
    """Whether the rows marked are the largest losses that fit in m whole, in each class that has its own."""
    everyone = [Top("", np.arange(problem.n), np.ones(problem.n), problem.function.ranking.m)]
    groups = layout(problem, losses).aside if is_weighted(problem) else everyone
    for _, rows, weights, amount in groups:
        marked, left = aside[rows], ~aside[rows] & (weights > 0)
        least = (losses + slack)[rows][marked].min(initial=np.inf)
        next_worst = (losses - slack)[rows][left].max()
        edge = weights[left & ((losses + slack)[rows] >= next_worst)].max()
        if least < next_worst or not -1e-9 * amount <= amount - weights[marked].sum() < edge:
            return False
    return aside.sum() == sum(aside[top.rows].sum() for top in groups)


def _thresholds(problem: Problem, result: Result, reference: Reference) -> Check:
    if not _ranges(problem, reference):
        return _weighted_thresholds(problem, result, reference)
    values, k, m = _ranges(problem, reference)[0]
    lam, lam_hat = np.asarray(result.lam, dtype=float), np.asarray(result.lam_hat, dtype=float)
    if not lam.shape == lam_hat.shape == values.shape[:-1] or np.isnan(lam + lam_hat).any():
        return judged(
            "thresholds", False, np.inf, f"lam and lam_hat must be numbers of shape {values.shape[:-1]}."
        )
    s = descending(values)
    typical = np.abs(s[..., m:k]).mean() + reference.noise

    def outside(threshold: Array, top: int) -> float:
        """The minimisers run from s[top + 1] to s[top]; at either end of the list, without bound."""
        low = s[..., top] if top < s.shape[-1] else -np.inf
        nearest = np.clip(threshold, low, s[..., top - 1] if top else np.inf)
        with np.errstate(invalid="ignore"):
            distance = np.abs(threshold - nearest) / (
                np.abs(nearest) + typical + 10 * reference.noise / RECOMPUTED
            )
        return float(np.where(threshold == nearest, 0, distance).max())

    residual = max(outside(lam, k), outside(lam_hat, m))
    if not residual <= RECOMPUTED or (lam_hat < lam).any() or np.isinf(lam).any():
        return misplaced(residual)
    strict = s[..., m - 1] - s[..., k - 1] > TIE * typical if m else np.True_
    if values.ndim == 2:
        reason = f"Both are minimisers in every row; lam_hat > lam in {strict.mean():.1%} of rows, equal in the rest."
    elif strict:
        reason = f"Both are minimisers, and lam_hat = {lam_hat:.4g} > lam = {lam:.4g}."
    else:
        cause = (
            "the model is constant" if not np.any(result.coef) else "rows repeat, or are fitted equally well"
        )
        reason = f"lam_hat = lam = {lam:.4g}: the losses ranked {m} to {k} all tie, because {cause}."
        return Check("thresholds", "degenerate", residual, reason)
    return judged("thresholds", True, residual, reason)


def _are_its_rows(problem: Problem, result: Result, reference: Reference) -> str:
    """What is wrong with the reported losses or marks, if anything."""
    losses, aside = reference.losses, np.asarray(result.set_aside, dtype=bool)
    slack = reference.rounding + RECOMPUTED * (np.abs(losses) + abs(reference.objective))
    if (
        np.shape(result.losses) != losses.shape
        or not (np.abs(np.asarray(result.losses) - losses) <= slack).all()
    ):
        return "The reported losses are not those of the coefficients."
    if aside.shape != losses.shape or aside.all() or not _are_the_worst(problem, aside, losses, slack):
        return f"The rows set aside are not the {problem.function.ranking.m:g} with the largest losses."
    return ""


def _objective(result: Result, reference: Reference, fault_in_rows: Callable[[], str]) -> Check:
    if not np.isfinite(reference.objective):
        return judged(
            "objective", False, np.inf, "The coefficients are infeasible, or their objective is not finite."
        )
    gap = abs(result.objective - reference.objective) / (
        abs(reference.objective) + reference.noise / RECOMPUTED
    )
    if not gap <= RECOMPUTED:
        reason = f"Reported {result.objective:.9g}, but the coefficients give {reference.objective:.9g}."
        return judged("objective", False, gap, reason)
    if not result.lacks_rows and (fault := fault_in_rows()):
        return judged("objective", False, gap, fault)
    if result.status == "collapsed" and np.any(result.coef):
        return judged("objective", False, gap, "The status is collapsed, but the weights are not zero.")
    return judged("objective", True, gap, f"Recomputed as {reference.objective:.9g}.")


def _descent(result: Result, reference: Reference) -> Check:
    path, noise = np.asarray(result.history.objective, dtype=float), reference.noise
    if len(path) == 0 or not np.isfinite(path).all():
        return judged("descent", False, np.inf, "The history is empty or not finite.")
    rises = np.diff(path, prepend=path[0]) / (np.abs(path) + noise)
    if rises.max() > 1e-12:
        return judged("descent", False, rises.max(), f"F rises at step {rises.argmax()}.")
    allowed = _OLD_COLLAPSE if result.status == "collapsed" else RECOMPUTED
    gap = abs(path[-1] - reference.objective) / (abs(path[-1]) + noise / allowed)
    if result.validation_score is None and not gap <= allowed:
        return judged(
            "descent", False, gap, f"The history ends at {path[-1]:.9g}, which is not this model's F."
        )
    return judged(
        "descent", True, 0, f"F never rises: {path[0]:.6g} to {path[-1]:.6g} in {len(path) - 1} steps."
    )


def _along_history(problem: Problem, result: Result) -> Check:
    """Lemma 1 and the thresholds at every kept iterate. A tie on the way is no fault: all losses tie at zero."""
    assert result.iterates is not None
    worst, strict = 0.0, 0
    for step, (coef, intercept) in enumerate(
        zip(result.iterates.coef, result.iterates.intercept, strict=True)
    ):
        reference = evaluate(problem, coef, intercept)
        lemma, history = _lemma1(problem, reference), result.history
        true = np.array([reference.objective, *_reported(problem, reference)])
        recorded = history.objective[step], history.lam[step], history.lam_hat[step]
        slack = RECOMPUTED * abs(reference.objective) + reference.rounding.max()
        if lemma.outcome == "fails" or not np.allclose(recorded, true, rtol=RECOMPUTED, atol=slack):
            fault = (
                "Lemma 1 fails"
                if lemma.outcome == "fails"
                else "F, lam or lam_hat is not that of the iterate"
            )
            return judged("history", False, np.inf, f"At step {step}, {fault}.")
        worst, strict = max(worst, lemma.residual), strict + (true[2] - true[1] > TIE * abs(true[0]))
    steps = len(result.iterates.coef)
    return judged(
        "history", True, worst, f"Lemma 1 holds at all {steps} iterates, and lam_hat > lam at {strict}."
    )


def _calibration(problem: AoRRProblem, result: Result, lam: float, lam_hat: float) -> Check:
    if problem.k >= problem.function.ranking.total:
        lam = 0.0  # every lam up to the least loss is optimal, and this is the one that clips nothing
    check = calibration(scalar_loss(problem), lam, lam_hat)
    if check.outcome == "holds":
        return check
    if result.validation_score is not None:
        return skipped(
            "calibration", "Theorem 2 is about optimal thresholds; this model was chosen on validation data."
        )
    if result.status == "collapsed" or lam == lam_hat:
        return replace(check, outcome="degenerate", reason="Theorem 2 needs lam < lam_hat and lam < l(0).")
    return check


class _Recomputed(NamedTuple):
    reference: Reference
    thresholds: tuple[float, float]
    checks: list[Check]
    evaluate: Callable[..., Reference]


def _in_memory(problem: Problem, result: Result, theta: Array) -> _Recomputed:
    reference = evaluate(problem, *problem.function.unpack(theta))
    lam, lam_hat = map(float, _reported(problem, reference))
    objective = _objective(result, reference, lambda: _are_its_rows(problem, result, reference))
    found = [_lemma1(problem, reference), _thresholds(problem, result, reference), objective]
    return _Recomputed(reference, (lam, lam_hat), found, evaluate)


def _in_blocks(problem: Problem, result: Result, theta: Array) -> _Recomputed:
    from ._blocks import BlockReference

    own = BlockReference(problem, *problem.function.unpack(theta))
    fault = "The reported losses, or the rows set aside, are not those of the coefficients."
    objective = _objective(
        result,
        own.reference,
        lambda: fault * (not own.agrees(result.losses, result.set_aside, problem.function.table.sizes)),
    )
    found = [own.lemma1(), own.thresholds(result.lam, result.lam_hat), objective]
    return _Recomputed(
        own.reference,
        (own.lam[1], own.hats[:, 1].min()),
        found,
        lambda *model: BlockReference(*model).reference,
    )


def _coefficients(problem: Any, model: Any) -> Any:
    """A fitted estimator's, as a pair. Any other model is a point already."""
    if not hasattr(model, "fit"):
        return model
    if not hasattr(model, "coef_"):
        raise ValueError(
            f"The {type(model).__name__} has no coef_: verify takes a linear estimator, once fitted."
        )
    ours, theirs = getattr(problem, "classes", None), getattr(model, "classes_", None)
    if ours is not None and theirs is not None and ours.tolist() != np.asarray(theirs).tolist():
        raise ValueError(f"The estimator's classes are {list(theirs)}, and the problem's {ours.tolist()}.")
    coef = model.coef_
    return coef.toarray() if sp.issparse(coef) else coef, getattr(model, "intercept_", 0.0)


def _as_result(problem: Problem, theta: Array, source: Any) -> Result:
    """What the solver would report of these coefficients. If they come from its own `source`, as that says."""
    record = Recorder(problem.function, 0.0)
    report = {"status": "converged", "message": "", "backend": "", "surrogate": "trim", "start": "given"}
    if isinstance(source, Result):
        report |= {"backend": source.backend, "validation_score": source.validation_score}  # type: ignore[dict-item]
    return record.result(record.start(theta), **report)


def verify(problem: Problem, result: Any, *, max_size: float = 300_000, tol: float | None = None) -> Report:
    """Check a model against its problem and the theory, trusting nothing in it but its coefficients.

    The checks are `lemma1`, `thresholds`, `objective`, `critical` and, for two-class AoRR,
    `calibration`. A `Result` also gets `descent`, and `history` if it kept its iterates.

    Parameters
    ----------
    problem : AoRRProblem, TKMLProblem or CustomProblem
        What is minimised.
    result : Result, Solution, (coef, intercept) or a fitted linear estimator
        scikit-learn's estimators too.
    max_size : float
        The largest n * L * (d + 20) for an exact solve. Only the hinges over several scores need one.
    tol : float, optional
        The share of F that one more subproblem may gain. By default 1e-6 for a result of the exact
        or the Newton backend, and otherwise 1e-3; on large data, twice the backend's default `tol`.

    Returns
    -------
    Report
        `report.ok` is true if no check fails or is degenerate, and `report.complete` if none was
        skipped. `report[name]` is one `Check`.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> rr.verify(problem, result).ok
    True
    """
    if not isinstance(problem, Problem):
        kinds = f"{type(problem).__name__} and {type(result).__name__}"
        raise ValueError(f"verify takes a problem and a model, in that order, not {kinds}.")
    if max_size != np.inf:
        checks.number("max_size", max_size)
    function, has_history = problem.function, isinstance(result, Result)
    if has_history and not (np.isfinite(result.coef).all() and np.isfinite(result.intercept).all()):
        failed = judged("objective", False, np.inf, "The coefficients are not finite.")
        others = ("lemma1", "thresholds", "descent", "critical")
        return Report([failed, *(skipped(name, failed.reason) for name in others)])
    theta = function.given("result", _coefficients(problem, result))
    result = result if has_history else _as_result(problem, theta, getattr(result, "result_", None))
    tol = (
        tolerance_for(function, result.backend.rpartition(" ")[2])
        if tol is None
        else checks.number("tol", tol, positive=True)
    )

    in_blocks = checks.is_dask(getattr(problem, "X", None))
    reference, thresholds, found, evaluated = (_in_blocks if in_blocks else _in_memory)(
        problem, result, theta
    )
    if has_history:
        found.append(_descent(result, reference))
    if result.iterates is not None and not in_blocks:
        found.append(_along_history(problem, result))
    if result.validation_score is None:
        found.append(critical(problem, theta, reference, result.surrogate, tol, max_size, evaluated))
    else:
        found.append(skipped("critical", "A model chosen on validation data need not be critical."))
    if (
        isinstance(problem, AoRRProblem)
        and problem.classes is not None
        and len(problem.classes) == 2
        and problem.class_m is None
    ):
        found.append(_calibration(problem, result, *thresholds))
    return Report(found)
