"""Weighted least squares, with the variances that judging its rows and its coefficients takes.

A design is the features with a last column of ones, so theta ends in the intercept. The weights w say how much
each row counts, and need not be precisions. With the noise's variances v and G = Z' diag(w) Z, the
covariance of theta is the sandwich G^-1 Z' diag(w^2 v) Z G^-1.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from ..._data.distance import dense
from ..._support.types import Array, Matrix
from .geometry import weighted

MOST_INVERTED = 1000  # features; beyond that, least squares is iterative and all rows get the mean leverage
_SINGULAR = 1e-11  # of a Gram matrix's largest eigenvalue: no row determines a direction with less
BLOCK = 1_000_000  # entries of the design that are made dense at a time


def with_ones(X: Matrix) -> Matrix:
    ones = np.ones((X.shape[0], 1))
    return sp.hstack([sp.csr_array(X), ones], format="csr") if sp.issparse(X) else np.hstack([X, ones])


def gram(design: Matrix, weights: Array) -> Array:
    rooted = weighted(design, np.sqrt(weights))
    return dense(rooted.T @ rooted)


def quadratic_forms(design: Matrix, matrix: Array) -> Array:
    """z' matrix z for each row z."""
    step = max(BLOCK // design.shape[1], 1)
    blocks = (design[start : start + step] for start in range(0, design.shape[0], step))
    return np.concatenate([np.einsum("ij,ij->i", block @ matrix, dense(block)) for block in blocks]).clip(0)


class Inverse(NamedTuple):
    """Of a Gram matrix, in two parts."""

    determined: Array  # (p, p): the inverse within the directions that the rows determine
    free: Array  # (p, q), orthonormal: the other directions, along which theta moves no row's fitted value

    @classmethod
    def of(cls, matrix: Array) -> "Inverse":
        sizes = np.sqrt(matrix.diagonal())
        sizes = np.where(sizes > 0, sizes, 1)
        values, axes = np.linalg.eigh(matrix / sizes / sizes[:, None])
        axes, known = axes / sizes[:, None], values > _SINGULAR * values[-1]
        return cls(axes[:, known] / values[known] @ axes[:, known].T, np.linalg.qr(axes[:, ~known])[0])

    def sandwich(self, design: Matrix, weights: Array, variances: Array) -> Array:
        """The covariance of theta."""
        return self.determined @ gram(design, weights**2 * variances) @ self.determined

    def unforeseen(self, design: Matrix) -> Array:
        """Mask of the rows whose fitted value is not determined, such as the first of a new category."""
        along = np.abs(design @ self.free).max(axis=1, initial=0)
        return along > np.sqrt(_SINGULAR) * abs(design).sum(axis=1)


class Fit(NamedTuple):
    theta: Array
    residuals: Array
    spreads: (
        Array  # each residual's standard deviation over its noise's: under 1 in the fit, and over 1 outside
    )
    rank: int


def least_squares(design: Matrix, y: Array, weights: Array, variances: Array) -> Fit:
    """A row of weight 0 is predicted by the others. Only the ratios of the noise's `variances` matter."""
    if design.shape[1] > MOST_INVERTED + 1:
        return _iterative(design, y, weights)
    inverse = Inverse.of(gram(design, weights))
    theta = inverse.determined @ (weights * y @ design)
    theta += inverse.determined @ (weights * (y - design @ theta) @ design)  # wins back what rounding lost
    covariance = inverse.sandwich(design, weights, variances)
    own_shares = weights * quadratic_forms(design, inverse.determined)
    squares = 1 - 2 * own_shares + quadratic_forms(design, covariance) / variances
    squares[(weights == 0) & inverse.unforeseen(design)] = 1 / _SINGULAR
    return Fit(
        theta, y - design @ theta, np.sqrt(squares.clip(_SINGULAR)), len(theta) - inverse.free.shape[1]
    )


def _iterative(design: Matrix, y: Array, weights: Array) -> Fit:
    roots, rows = np.sqrt(weights), int(np.count_nonzero(weights))
    theta = lsqr(weighted(design, roots), roots * y, atol=1e-12, btol=1e-12)[0]
    rank = min(len(theta), rows)
    within = np.sqrt(max(1 - rank / rows, _SINGULAR))
    return Fit(theta, y - design @ theta, np.where(weights > 0, within, 1 / within), rank)
