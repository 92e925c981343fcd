"""`verify`: hold a result against the theory, trusting nothing in it but its coefficients."""

from dataclasses import replace

import numpy as np

from .._backends.exact import Exact
from .._base import checks
from .._base.types import Array
from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.tkml import TKMLProblem
from .._solver.endings import COLLAPSE_TOLERANCE
from .._solver.result import Result
from ._checks import ROUNDING, calibration, top_sum_gap
from ._reference import Reference, descending, evaluate, scalar_loss
from ._report import Check, Report, judged, skipped

_RECOMPUTED = 1e-7
_TIE = 1e-7
_CRITICAL = {"exact": 1e-6, "sgd": 1e-3}


def _ranges(problem: Problem, reference: Reference) -> list[tuple[Array, int, int]]:
    """Each ranked range in the objective, as (values, k, m). The result reports the first one's thresholds."""
    rows = (reference.losses, problem.parts.range.k, problem.parts.range.m)
    if isinstance(problem, TKMLProblem) and reference.label_losses is not None:
        return [(reference.label_losses, problem.k + 1, problem.k), rows]
    return [rows]


def _lemma1(problem: Problem, reference: Reference) -> Check:
    gap = max(
        top_sum_gap(values, top) for values, k, m in _ranges(problem, reference) for top in (k, m) if top
    )
    return judged(
        "lemma1", gap <= ROUNDING, gap, "Sorted top sums against a minimisation over lam, for k and m."
    )


def _thresholds(problem: Problem, result: Result, reference: Reference) -> Check:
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
                np.abs(nearest) + typical + 10 * reference.noise / _RECOMPUTED
            )
        return float(np.where(threshold == nearest, 0, distance).max())

    residual = max(outside(lam, k), outside(lam_hat, m))
    if not residual <= _RECOMPUTED or (lam_hat < lam).any() or np.isinf(lam).any():
        return judged(
            "thresholds", False, residual, "The reported lam or lam_hat does not minimise Lemma 1's form."
        )
    strict = s[..., m - 1] - s[..., k - 1] > _TIE * typical if m else np.True_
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


def _objective(problem: Problem, result: Result, reference: Reference) -> Check:
    if not np.isfinite(reference.objective):
        return judged(
            "objective", False, np.inf, "The coefficients are infeasible, or their objective is not finite."
        )
    gap = abs(result.objective - reference.objective) / (
        abs(reference.objective) + reference.noise / _RECOMPUTED
    )
    if not gap <= _RECOMPUTED:
        reason = f"Reported {result.objective:.9g}, but the coefficients give {reference.objective:.9g}."
        return judged("objective", False, gap, reason)
    losses, aside = reference.losses, np.asarray(result.set_aside, dtype=bool)
    slack = reference.rounding + _RECOMPUTED * (np.abs(losses) + abs(reference.objective))
    if np.shape(result.losses) != losses.shape or not (np.abs(result.losses - losses) <= slack).all():
        return judged("objective", False, gap, "The reported losses are not those of the coefficients.")
    counted = aside.shape == losses.shape and aside.sum() == problem.parts.range.m
    if not counted or (losses + slack)[aside].min(initial=np.inf) < (losses - slack)[~aside].max():
        reason = f"The rows set aside are not the {problem.parts.range.m} with the largest losses."
        return judged("objective", False, gap, reason)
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
    allowed = 2 * COLLAPSE_TOLERANCE if result.status == "collapsed" else _RECOMPUTED
    gap = abs(path[-1] - reference.objective) / (abs(path[-1]) + noise / allowed)
    if result.validation_score is None and not gap <= allowed:
        return judged(
            "descent", False, gap, f"The history ends at {path[-1]:.9g}, which is not this model's F."
        )
    return judged(
        "descent", True, 0, f"F never rises: {path[0]:.6g} to {path[-1]:.6g} in {len(path) - 1} steps."
    )


def _critical(problem: Problem, result: Result, reference: Reference, max_size: float) -> Check:
    if result.validation_score is not None:
        return skipped("critical", "A model chosen on validation data need not be critical.")
    if not problem.parts.has_conic_form:
        return skipped("critical", "The loss has no cvxpy expression.")
    if problem.parts.conic_size > max_size:
        return skipped(
            "critical", f"Too large for an exact solve: size {problem.parts.conic_size:,} > max_size."
        )
    if not np.isfinite(reference.objective):
        return skipped("critical", "There is no subproblem at an infeasible point.")
    found = Exact(max_size=np.inf).solve(problem.subproblem(result, result.surrogate))
    tolerance = _CRITICAL.get(result.backend, _CRITICAL["exact"])
    # The surrogate's gain, confirmed by the independent F: the solver's arithmetic alone decides nothing.
    lowest = max(found.value, evaluate(problem, found.coef, found.intercept).objective)
    gain = max(reference.objective - lowest, 0) / (
        abs(reference.objective) + 10 * reference.noise / tolerance
    )
    if found.failure is not None and gain <= tolerance:
        return skipped("critical", f"The exact solve failed: {found.failure}.")
    reason = f"One more exact subproblem gains {gain:.1e} of F; the tolerance for {result.backend} is {tolerance:g}."
    return judged("critical", gain <= tolerance, gain, reason)


def _calibration(problem: AoRRProblem, result: Result, reference: Reference) -> Check:
    s = descending(reference.losses)
    # With k = n, every lam up to the least loss is optimal, and 0 is the one that clips nothing.
    lam = float(s[problem.k - 1]) if problem.k < problem.n else 0.0
    lam_hat = float(s[problem.m - 1]) if problem.m else np.inf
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


def verify(problem: Problem, result: Result, *, max_size: float = 300_000) -> Report:
    """Check a result against its problem and the theory.

    The checks are `lemma1`, `thresholds`, `objective`, `descent`, `critical` and, for two-class
    AoRR, `calibration`. `critical` solves one exact subproblem, and is skipped when
    n * L * (d + 20) exceeds `max_size`.

    Returns
    -------
    Report
        `report.ok` is true if no check fails or is degenerate; `report[name]` is one `Check`.
    """
    if not isinstance(problem, Problem) or not isinstance(result, Result):
        kinds = f"{type(problem).__name__} and {type(result).__name__}"
        raise ValueError(f"verify takes a problem and a Result, in that order, not {kinds}.")
    if max_size != np.inf:
        checks.number("max_size", max_size)
    if not (np.isfinite(result.coef).all() and np.isfinite(result.intercept).all()):
        failed = judged("objective", False, np.inf, "The coefficients are not finite.")
        others = ("lemma1", "thresholds", "descent", "critical")
        return Report([failed, *(skipped(name, failed.reason) for name in others)])
    reference = evaluate(problem, *problem.parts.unpack(problem.parts.given("result", result)))
    found = [
        _lemma1(problem, reference),
        _thresholds(problem, result, reference),
        _objective(problem, result, reference),
        _descent(result, reference),
        _critical(problem, result, reference, max_size),
    ]
    if isinstance(problem, AoRRProblem) and problem.classes is not None and len(problem.classes) == 2:
        found.append(_calibration(problem, result, reference))
    return Report(found)
