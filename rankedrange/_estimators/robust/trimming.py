"""The first rows to be kept: those near a least-trimmed-squares fit, which half of the rows cannot break."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr
from scipy.special import chdtr, chdtri, ndtri

from ..._problems.aorr import AoRRProblem
from ..._solver.solve import quiet_solve
from ..._support.types import Array, Matrix
from .geometry import column_means
from .least_squares import MOST_INVERTED, Basis
from .sample import Sample, subsample

FALSE_ALARMS = 0.003  # of normal rows lie beyond the least cutoff, of 3 standard deviations
CUTOFF = -float(ndtri(FALSE_ALARMS / 2))
_ALPHA = 1e-12  # in standard units; it only makes the minimiser unique when columns are collinear
_START_ROWS = 2000  # a start need only be near, since all rows are then judged and refitted
_START_STEPS = 5  # of DCA from the best start; later ones swap a few rows


class FirstRows(NamedTuple):
    """Masks of the rows that reweighting starts from."""

    kept: Array
    tied: Array  # those at a value of y that holds most of the best half, such as a floor; usually none


def least_rows(parameters: int) -> int:
    """The distinct rows needed to judge any. With fewer, each could be the wrong one, since the others fit exactly."""
    return parameters + 2


def central_variance(share: float) -> float:
    """The variance of the central `share` of a standard normal variable."""
    return float(chdtr(3, chdtri(1, 1 - share)) / share)


def trimmed_scale(residuals: Array, share: float) -> float:
    """The standard deviation that the smallest `share` of the residuals imply, if all are normal."""
    squares = np.sort(np.square(residuals))[: max(round(share * len(residuals)), 1)]
    return float(np.sqrt(squares.mean() / central_variance(share)))


def trimmed_fit(
    sample: Sample, share: float, rng: np.random.Generator, start: Array | None = None, verbose: bool = False
) -> Array:
    """Least trimmed squares on the best `share` of the rows, from `start` or else from random subsets."""
    X, n = sample.design[:, :-1], len(sample.y)
    if X.shape[1] > MOST_INVERTED:
        axes = sp.eye_array(X.shape[1], format="csr")
    else:
        axes = Basis.of(X, np.full(n, 1 / n), sample.rounding.columns[:-1]).axes
        axes = axes if axes.size else np.zeros((X.shape[1], 1))
    Q = X @ axes
    problem = AoRRProblem(Q, sample.y, 1.0, n - round(share * n), "squared", _ALPHA)
    init = "auto" if start is None else (lsqr(Q, X @ start[:-1])[0], start[-1])
    result = quiet_solve(
        problem, "fastest", init=init, max_iter=_START_STEPS, random_state=rng, verbose=verbose
    )[0]
    return np.append(axes @ result.coef, result.intercept)


def _recentred(X: Matrix, residuals: Array, limit: Array) -> Array:
    """The residuals, once each dummy's coefficient suits most of its own rows.

    Half of all rows may hold just one row of a rare category, and least trimmed squares fits that
    one exactly even if it is an outlier.
    """
    filled, residuals = column_means(X != 0), residuals.copy()
    dummies = sp.csc_array(X[:, np.flatnonzero((filled > 0) & (filled < 0.5))])
    dummies.eliminate_zeros()
    for start, end in zip(dummies.indptr[:-1], dummies.indptr[1:], strict=True):
        rows, values = dummies.indices[start:end], dummies.data[start:end]
        shifted = residuals[rows] - np.median(residuals[rows] / values) * values
        if (np.abs(shifted) <= limit[rows]).sum() > (np.abs(residuals[rows]) <= limit[rows]).sum():
            residuals[rows] = shifted
    return residuals


def first_rows(sample: Sample, near: Array, rng: np.random.Generator, verbose: bool) -> FirstRows:
    """Those of the `near` rows that lie within the cutoff of a fit to their best half.

    Rows that share one y lie exactly on a flat line, whatever their features. If they fill most of the best half,
    that fit says nothing of the others, which are kept unless they are far from that y by their own standard.
    """
    distinct = sample.distinct(near)
    share = (distinct + sample.parameters + 1) // 2 / distinct  # the highest breakdown point
    some = subsample(near, _START_ROWS, sample.parameters, rng)
    theta = trimmed_fit(sample.take(some), share, rng, verbose=verbose)
    residuals = sample.residuals(theta)

    best = near & (np.abs(residuals) <= np.quantile(np.abs(residuals[near]), share))
    values, counts = np.unique(sample.y[best], return_counts=True)
    distances = np.abs(sample.y - values[counts.argmax()])
    tied = distances == 0
    if 2 * counts.max() > best.sum() and sample.distinct(near & ~tied) >= 2:
        scale = np.median(distances[near & ~tied]) / ndtri(0.75)
        return FirstRows(near & (distances <= CUTOFF * scale), tied)

    limit = np.maximum(
        CUTOFF * trimmed_scale(residuals[near], share), sample.rounding.tolerance(theta, sample.y)
    )
    kept = near & (np.abs(_recentred(sample.design[:, :-1], residuals, limit)) <= limit)
    return FirstRows(kept, np.zeros_like(kept))
