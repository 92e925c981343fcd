"""From a least-trimmed-squares fit to the scale of the noise, and the rows that it does not explain.

A fit to the best half of the rows survives the other half being anything, but it is noisy, and so
is its scale. So rows are let back in for as long as the fit to the others predicts them.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy import stats
from scipy.linalg import pinvh
from scipy.sparse.linalg import lsqr

from ..._support.types import Array
from .geometry import column_means, dense, weighted

_FALSE_ALARMS = 0.003  # of normal rows: 3 standard deviations, which keeps 97% of least squares' efficiency
_ROUNDS = 30  # the kept rows seldom change after five
_MOST_INVERTED = 1000  # features; beyond that, least squares is iterative and all rows get the mean leverage
_RIDGE = 1e-10  # a direction that no kept row determines has this precision, and so a huge variance
_BLOCK = 50_000  # rows at a time, for their leverages
CUTOFF = float(stats.norm.isf(_FALSE_ALARMS / 2))


class Line(NamedTuple):
    coef: Array
    intercept: float

    def residuals(self, X: Any, y: Array) -> Array:
        return y - X @ self.coef - self.intercept


class Inliers(NamedTuple):
    line: Line
    kept: Array  # a mask of rows
    scale: float


def _central_variance(share: float) -> float:
    """Of the central `share` of a standard normal variable."""
    return float(stats.chi2.cdf(stats.chi2.ppf(share, 1), 3) / share)


def trimmed_scale(residuals: Array, weights: Array, share: float) -> float:
    """From the smallest `share` of the residuals; consistent if all are normal."""
    squares = np.square(residuals)
    kept = squares <= np.quantile(squares, share, weights=weights, method="inverted_cdf")
    return float(np.sqrt(np.average(squares[kept], weights=weights[kept]) / _central_variance(share)))


def least_squares(X: Any, y: Array, weights: Array) -> tuple[Line, Array]:
    """The fit, and the variance of its prediction for each row of weight 0, in units of the noise's."""
    n, d = X.shape
    design = sp.hstack([X, np.ones((n, 1))], format="csr") if sp.issparse(X) else np.c_[X, np.ones(n)]
    left_out, variances = np.flatnonzero(weights == 0), np.zeros(n)
    rooted, targets = weighted(design, np.sqrt(weights)), np.sqrt(weights) * y
    if d > _MOST_INVERTED:
        theta = lsqr(rooted, targets, atol=1e-12, btol=1e-12)[0]
        variances[left_out] = d / max(n - len(left_out) - d, 1)
        return Line(theta[:-1], theta[-1]), variances
    gram = dense(rooted.T @ rooted)
    inverse = pinvh(gram + _RIDGE * np.diag(gram.diagonal() + 1), rtol=0)
    theta = inverse @ (targets @ rooted)
    theta += inverse @ ((targets - rooted @ theta) @ rooted)  # wins back what the ridge and rounding lost
    for rows in np.array_split(left_out, len(left_out) // _BLOCK + 1):
        variances[rows] = np.einsum("ij,ij->i", design[rows] @ inverse, dense(design[rows]))
    return Line(theta[:-1], theta[-1]), variances.clip(0)


def _recentred(X: Any, residuals: Array, centre: Array, limit: float) -> Array:
    """The residuals, once each dummy's coefficient suits most of its own rows.

    Half of all rows may hold just one row of a rare category, and least trimmed squares fits that
    one exactly even if it is an outlier. `centre` holds the columns' medians.
    """
    residuals, columns = residuals.copy(), sp.csc_array(X) if sp.issparse(X) else X
    moved = column_means(X != 0) + (centre != 0) if sp.issparse(X) else column_means(centre != X)
    for j in np.flatnonzero((moved > 0) & (moved < 0.5)):
        column = dense(columns[:, [j]])[:, 0] - centre[j]
        rows = np.flatnonzero(column)
        shifted = residuals[rows] - np.median(residuals[rows] / column[rows]) * column[rows]
        if (np.abs(shifted) <= limit).sum() > (np.abs(residuals[rows]) <= limit).sum():
            residuals[rows] = shifted
    return residuals


def find_inliers(
    X: Any, y: Array, weights: Array, start: Line, share: float, centre: Array, resolution: float
) -> Inliers:
    """`start` fits the best `share` of the rows. A scale below `resolution` is rounding: the fit is exact."""
    residuals = start.residuals(X, y)
    limit = CUTOFF * max(trimmed_scale(residuals, weights, share), resolution)
    kept = np.abs(_recentred(X, residuals, centre, limit)) <= limit
    for _ in range(_ROUNDS):
        line, variances = least_squares(X, y, weights * kept)
        residuals, freedom = line.residuals(X, y), max(kept.sum() - X.shape[1] - 1, 1)
        variance = np.average(np.square(residuals[kept]), weights=weights[kept]) * kept.sum() / freedom
        scale = max(float(np.sqrt(variance / _central_variance(1 - _FALSE_ALARMS))), resolution)
        # A row that was left out also bears the fit's own error, and Student's t allows for the scale's.
        explained = np.abs(residuals) <= stats.t.isf(_FALSE_ALARMS / 2, freedom) * scale * np.sqrt(
            1 + variances
        )
        if (explained == kept).all():
            break
        kept = explained
    return Inliers(line, kept, scale)
