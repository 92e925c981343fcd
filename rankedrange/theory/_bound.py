"""The verifier's own lower bound on a subproblem, from the shares and slopes that a backend proposes.

By Lemma 1, a top sum is at least any sum of the losses with shares that the ranks allow. Each loss is at least its cut.
So the subproblem lies above one plane plus the penalty, whose minimum has a closed form. Shares that are too large are
scaled down, which is safe since no loss is negative.
"""

import numpy as np
import scipy.sparse as sp

from .._backends.bound import DualPoint
from .._data.distance import robust_units
from .._losses.kernels import SKIPPED, TRUE
from .._losses.marked import Marked
from .._problems.aorr import AoRRProblem
from .._problems.linear import LinearSubproblem
from .._problems.tkml import TKMLProblem
from .._support import checks
from .._support.types import Array, Intercept, Matrix
from ._cuts import aorr_cuts, leading_labels, tkml_cuts
from ._ranks import Ranked
from ._reference import row_blocks

LEVEL = 1e-10  # of the sizes of its terms: a gradient this small counts as 0
_SIZED = 2000  # dense rows that are enough to judge those sizes by


def penalty_factors(problem: AoRRProblem | TKMLProblem) -> tuple[Array, Array]:
    """The ridge and the lasso on each column, and then on the intercept, which has none."""
    unit = np.append(np.ones(problem.d) if problem.unit is None else problem.unit, 0)
    return problem.alpha * (1 - problem.l1_ratio) * unit**2, problem.alpha * problem.l1_ratio * unit


def least_rise(problem: AoRRProblem | TKMLProblem, theta: Array, gradient: Array, rounding: Array) -> Array:
    """For each coefficient, the minimum over w of gradient (w - theta) + penalty(w). It may be -inf.

    A gradient that the penalty cancels up to `rounding` is paid for as if the coefficient had to move by its size.
    """
    ridge, lasso = penalty_factors(problem)
    under = (-gradient - ridge * theta).clip(-lasso, lasso)  # the slope of a line below lasso |w|
    left = np.abs(gradient + ridge * theta + under)
    with np.errstate(all="ignore"):
        fall = np.fmin(left**2 / (2 * ridge), np.where(left <= rounding, left * np.abs(theta), np.inf))
    if not problem.fit_intercept:
        fall[..., -1] = 0
    return (under + ridge * theta / 2) * theta - fall


def _usual_entries(X: Matrix) -> Array:
    """The size of each column's entries that are not 0. A few far rows do not change it."""
    sizes = np.abs(robust_units(X[:: 1 if sp.issparse(X) else len(X) // _SIZED + 1])).sum(axis=0)
    if not sp.issparse(X) and (unseen := sizes == 0).any():
        sizes[unseen] = robust_units(X[:, unseen])[1]
    return sizes


def _allowed(ranks: Ranked, left: Array, shares: Array) -> Array:
    """The rows' shares of F, cut down to what the ranks allow when this much of each unit is `left`."""
    units, size = ranks.units, ranks.range.amount
    parts = 1.0  # of its unit, for each row
    if units.members is not None:
        parts = units.row_weights / np.bincount(units.members, units.row_weights).clip(1e-300)[units.members]
    shares = shares.clip(
        0, parts * units.of_rows(left / size if ranks.spectrum is None else 1.0 * (left > 0))
    )
    of_units = shares
    if units.members is not None:
        of_units = np.zeros(len(left))
        np.maximum.at(of_units, units.members, shares / np.maximum(parts, 1e-300))
    if ranks.spectrum is None or not of_units.any():
        return shares / max(of_units.sum(), 1)
    order = np.flatnonzero(of_units)
    order = order[np.argsort(-of_units[order] / left[order])]
    limits = ranks.spectrum(np.minimum(left[order].cumsum() / size, 1))
    return shares / max((of_units[order].cumsum() / limits).max(), 1)


def _left(ranks: Ranked, subproblem: LinearSubproblem) -> Array | None:
    """How much of each unit the subproblem keeps. None unless it sets aside as much as it should."""
    anchor, units = subproblem.anchor, ranks.units
    aside = units.weights * units.means(
        anchor.trimmed / np.where(anchor.trimmed > 0, anchor.ranking.weights, 1)
    )
    is_right = all(np.isclose(aside[top.rows].sum(), top.amount, 1e-9, 0) for top in ranks.aside.values())
    return (units.weights - aside).clip(0) if is_right else None


def _leading(
    problem: TKMLProblem, subproblem: LinearSubproblem, rows: slice, Y: Array, window: float
) -> Array:
    """The labels that lead at the subproblem's anchor. Its own choice only breaks ties, within the `window`."""
    assert isinstance(subproblem.loss, Marked)
    W, b = subproblem.objective.unpack(subproblem.anchor.theta)
    marks = checks.dense(subproblem.loss.marks[rows])
    chosen = marks >= SKIPPED if problem.loss == "hinge" else np.where(Y, marks == TRUE, marks == SKIPPED)
    return leading_labels(problem, Y, problem.X[rows] @ W.T + b + 2 * window * chosen)


@np.errstate(all="ignore")
def lower_bound(
    ranks: Ranked, subproblem: LinearSubproblem, dual: DualPoint, near: tuple[Array, Intercept], window: float
) -> float:
    """Of the subproblem's minimum, for any `ranks` of its problem. Heights taken `near` it keep their digits."""
    problem, left = subproblem.objective.problem, _left(ranks, subproblem)
    if left is None:
        return -np.inf
    theta = np.column_stack([np.atleast_2d(near[0]), np.atleast_1d(near[1])])
    shares, height = _allowed(ranks, left, dual.shares / subproblem.divisor), 0.0
    gradient, total = np.zeros_like(theta), 0.0
    for rows in row_blocks(problem, len(theta)):
        X, own, proposed = problem.X[rows], shares[rows], dual.shares[rows, None]
        f = X @ theta[:, :-1].T + theta[:, -1]
        wanted = np.divide(
            checks.dense(dual.slopes[rows]), proposed, out=np.zeros_like(f), where=proposed > 0
        )
        if isinstance(problem, TKMLProblem):
            Y = problem.labels[rows].toarray()
            heights, slopes = tkml_cuts(problem, Y, _leading(problem, subproblem, rows, Y, window), f, wanted)
        else:
            heights, slopes = aorr_cuts(problem, problem.y[rows], f, wanted)
        slopes = np.where(own[:, None] > 0, slopes * own[:, None], 0)
        height += own[own > 0] @ heights[own > 0]
        gradient += np.column_stack([(X.T @ slopes).T, slopes.sum(axis=0)])
        total += np.abs(slopes).sum()
    sizes = total * np.append(_usual_entries(problem.X), 1)  # of the terms in the gradient
    ridge, lasso = penalty_factors(problem)
    # Under the lasso alone no slope may be steeper than the penalty's, and any share of a plane will do.
    if lasso.any() and not ridge.any():
        share = 1 / ((np.abs(gradient) - LEVEL / 2 * sizes)[:, :-1] / lasso[:-1]).max(initial=1)
        height, gradient = share * height, share * gradient
    return float(np.fmax(height + least_rise(problem, theta, gradient, LEVEL * sizes).sum(), -np.inf))
