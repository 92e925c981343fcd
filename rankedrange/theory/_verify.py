"""`verify`: hold a model against the theory, trusting nothing in it but its coefficients."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from .._problems.aorr import AoRRProblem
from .._problems.base import Problem, objective_of
from .._problems.custom import CustomProblem
from .._problems.functions import FunctionProblem
from .._problems.tkml import TKMLProblem
from .._solver.record import Recorder
from .._solver.result import Result
from .._support import checks
from .._support.threads import serial_blas
from .._support.types import Array, Intercept
from . import _figures as figures
from ._checks import calibration
from ._critical import DEFAULT_SIZE, ways_down
from ._examiner import Examiner, View, tolerance_for
from ._further import further
from ._ranks import Ranked, Thresholds
from ._reference import Value, evaluate, least_loss, objective_at, scalar_loss
from ._report import RECOMPUTED, Check, Report, judged, skipped


class _InMemory:
    """The verifier's own view of a model, on rows in memory."""

    def __init__(self, problem: Problem, coef: Array, intercept: Intercept) -> None:
        self._problem, self._reference = problem, evaluate(problem, coef, intercept)
        self.value = self._reference.value
        self.ranks: Ranked | None = self._reference.ranked

    def objective_at(self, coef: Array, intercept: Intercept) -> float:
        return objective_at(self._problem, coef, intercept)

    @property
    def thresholds(self) -> Thresholds:
        return self._reference.ranked.thresholds

    def figures(self, result: Result) -> list[Check]:
        problem, reference, value = self._problem, self._reference, self.value
        if isinstance(problem, TKMLProblem) and reference.label_losses is not None:
            thresholds = figures.label_thresholds(result, reference.label_losses, problem.k, value)
        else:
            thresholds = figures.thresholds(result, self.thresholds, value)
        found = [
            figures.lemma1(figures.lemma_gap(problem, reference)),
            thresholds,
            figures.objective(result, value, result.lacks_rows or figures.rows_agree(result, reference)),
        ]
        if result.iterates is not None:
            found.append(figures.along_history(problem, result, result.iterates))
        return found


def _view(problem: Problem, coef: Array, intercept: Intercept) -> View:
    if isinstance(problem, AoRRProblem) and checks.is_dask(problem.X):
        from ._blocks import InBlocks

        return InBlocks(problem, coef, intercept)
    return _InMemory(problem, coef, intercept)


def _has_one_margin(problem: AoRRProblem) -> bool:
    """Whether Theorem 2 is about this problem: two classes, and one pair of thresholds on a flat range of rows."""
    is_plain = problem.class_m is None and objective_of(problem).in_memory.ranking.is_flat
    return problem.classes is not None and len(problem.classes) == 2 and is_plain


def _calibration(problem: AoRRProblem, true: Thresholds, value: Value) -> Check:
    loss, (lowest, lam), lam_hat = scalar_loss(problem), true.lam, true.lam_hat[1]
    if lowest == -np.inf:
        lam = 0.0  # every lam up to the least loss is optimal, and this is the one that clips nothing
    check, at_zero = calibration(loss, lam, lam_hat), loss(np.zeros(1))[0]
    is_clear = figures.is_above(lam_hat, lam, value) and figures.is_above(abs(lam - at_zero), 0, value)
    if check.outcome == "fails" and not is_clear:
        return replace(check, outcome="degenerate", reason="Theorem 2 needs lam < lam_hat and lam < l(0).")
    return check


def _claimed_gap(result: Result, value: Value, reached: float) -> Check:
    """The tolerance is the same for every model. A result that claims more is held to its claim."""
    excess = value.share(value.objective - reached - result.gap * abs(value.objective), RECOMPUTED)
    verdict = "is not refuted by" if excess <= RECOMPUTED else "is false:"
    reason = (
        f"The claimed gap of {result.gap:.1e} {verdict} a gain of {max(value.objective - reached, 0):.1e}."
    )
    return judged("gap", excess <= RECOMPUTED, max(excess, 0), reason)


def _claimed_bound(result: Result, value: Value, lowest: float) -> Check:
    """`lowest` is the least F that the verifier has seen. It does not repeat a global search."""
    excess = value.share(result.lower_bound - lowest, RECOMPUTED)
    verdict = "is not refuted: the lowest F seen is" if excess <= RECOMPUTED else "is false: a model has F ="
    reason = f"The claimed lower bound of {result.lower_bound:.9g} {verdict} {lowest:.9g}."
    return judged("lower_bound", excess <= RECOMPUTED, max(excess, 0), reason)


def _optimality(
    problem: Problem, result: Result, own: View, tol: float | None, max_size: float
) -> tuple[list[Check], float]:
    """The checks that need subproblems, and the lowest F that they saw."""
    objective, value, names = objective_of(problem).compacted(), own.value, ("critical", "stationary")
    if isinstance(problem, FunctionProblem):
        reason = "No bound is known for losses that a function computes. For a proof, write them as a CustomProblem."
        return [skipped(name, reason) for name in names], value.objective
    tolerance, F = tolerance_for(objective) if tol is None else tol, value.objective
    examiner = Examiner(problem, objective, own, tolerance, max_size)
    if not isinstance(problem, CustomProblem) and (excess := F - least_loss(problem)) <= examiner.allowed:
        reason = "F is as low as a loss can be, up to rounding."
        return [judged(name, True, value.share(max(excess, 0), tolerance), reason) for name in names], F
    if np.spacing(abs(F)) > tolerance * value.size > 0:
        reason = (
            f"A model can change only {value.size:.3g} of F = {F:.3g}, and rounding hides a gain of that share. "
            "Raise m, so that the huge losses are set aside, or take the constant out of the losses."
        )
        return [skipped(name, reason) for name in names], F

    point = objective.point(objective.pack(result.coef, result.intercept))
    critical, stationary, findings = ways_down(examiner, point)
    found, lowest = [critical, stationary], min(F, *(each.lowest for each in findings))
    if not objective.convex and "fails" not in (critical.outcome, stationary.outcome):
        check, reached = further(examiner, point)
        found, lowest = [*found, check], min(lowest, reached)
    if result.surrogate == "trim" and not np.isnan(result.gap):
        found.append(_claimed_gap(result, value, findings[0].reached))
    return found, lowest


def _excused(check: Check) -> Check:
    """For a model that was chosen on validation data."""
    reason = "A model chosen on validation data need not be optimal, and this one is not."
    return skipped(check.name, reason) if check.outcome == "fails" else check


def _unusable(reason: str) -> Report:
    others = ("lemma1", "thresholds", "critical", "stationary")
    return Report([judged("objective", False, np.inf, reason), *(skipped(name, reason) for name in others)])


def _coefficients(problem: Problem, model: object) -> object:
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


def _as_result(problem: Problem, theta: Array, source: object) -> Result:
    """What the solver would report of these coefficients. An estimator's own result is their `source`."""
    record, score = Recorder(objective_of(problem), 0.0), getattr(source, "validation_score", None)
    report = {"status": "converged", "message": "", "backend": "", "surrogate": "trim", "start": "given"}
    return record.result(record.start(theta), validation_score=score, **report)


def verify(
    problem: Problem, result: object, *, max_size: float = DEFAULT_SIZE, tol: float | None = None
) -> Report:
    """Check a model against its problem and the theory, trusting nothing in it but its coefficients.

    The checks are `lemma1`, `thresholds`, `objective`, `critical`, `stationary`, `further` unless the problem
    is convex, and `calibration` for two-class AoRR without a spectrum, groups or an m for each class. What else a
    `Result` says is checked as `descent`, `gap`, `lower_bound` and `history`.

    Parameters
    ----------
    problem : AoRRProblem, TKMLProblem, CustomProblem or FunctionProblem
        What is minimised. For the last, the checks of optimality are skipped.
    result : Result, Solution, (coef, intercept) or a fitted linear estimator
        scikit-learn's estimators too.
    max_size : float
        The largest n * L * (d + 20) for an exact solve, which is the last resort. Above its default, the work
        on ties grows in proportion too, up to a hundredfold.
    tol : float, optional
        What one more subproblem may gain, as a share of the part of F that a model can change. By default 1e-3,
        and on large data the gap that `solve` promises there, at most 1e-2.

    Returns
    -------
    Report
        `report.proved` is true if no check fails (`ok`) and none was skipped (`complete`).
        `report[name]` is one `Check`.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> rr.verify(problem, result).proved
    True
    """
    if not isinstance(problem, Problem):
        kinds = f"{type(problem).__name__} and {type(result).__name__}"
        raise ValueError(f"verify takes a problem and a model, in that order, not {kinds}.")
    if max_size != np.inf:
        checks.number("max_size", max_size)
    if tol is not None:
        checks.number("tol", tol, positive=True)
    model = result
    if isinstance(model, Result) and not np.isfinite(np.append(model.coef, model.intercept)).all():
        return _unusable("The coefficients are not finite.")
    theta = objective_of(problem).given("result", _coefficients(problem, model))
    own = _view(problem, *objective_of(problem).unpack(theta))
    if not np.isfinite(own.value.objective):
        return _unusable("The coefficients are infeasible, or their objective is not finite.")

    result = (
        model if isinstance(model, Result) else _as_result(problem, theta, getattr(model, "result_", None))
    )
    found = own.figures(result)
    if result is model:
        found.append(figures.descent(result, own.value))
    with serial_blas():
        optimality, lowest = _optimality(problem, result, own, tol, max_size)
    if result.lower_bound != -np.inf:
        found.append(_claimed_bound(result, own.value, lowest))
    if isinstance(problem, AoRRProblem) and _has_one_margin(problem):
        optimality.append(_calibration(problem, own.thresholds, own.value))
    return Report([*found, *(optimality if result.validation_score is None else map(_excused, optimality))])
