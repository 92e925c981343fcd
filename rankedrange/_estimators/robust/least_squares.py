"""Weighted least squares in an orthonormal basis of the columns, with each row's hat value.

Each fit finds its own basis, from the rows that have weight. So neither nearly collinear columns, such as the
powers of a year, nor huge values in the rows left out cost it any accuracy.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import lsqr

from ..._data.distance import dense
from ..._support.types import Array, Matrix
from .geometry import weighted
from .sample import Sample

MOST_INVERTED = 1000  # features; beyond that, least squares is iterative and all rows get the mean hat value
_BLOCK = 1_000_000  # entries that are made dense at a time
_WEAK = 1e-4  # a singular value this small has half of its digits left in a Gram matrix
_SINGULAR = 1e-11  # one this small is the rounding of the arithmetic
_UNDETERMINED = 1e-7  # of a vector's length: the least along a free direction that is not mere rounding


def _gram(design: Matrix, weights: Array) -> Array:
    rooted = weighted(design, np.sqrt(weights))
    return dense(rooted.T @ rooted)


def blocks(rows: int, width: int) -> Iterator[slice]:
    step = _BLOCK // width + 1
    return (slice(start, start + step) for start in range(0, rows, step))


def squared_lengths(design: Matrix, matrix: Array) -> Array:
    """The squared length of each row of design @ matrix."""
    products = (design[rows] @ matrix for rows in blocks(*design.shape))
    return np.concatenate([[], *(np.einsum("ij,ij->i", product, product) for product in products)])


class Basis(NamedTuple):
    """Directions for theta, in two parts."""

    axes: Array  # (p, rank): the columns of design @ axes are orthonormal under the weights
    free: Array  # (p, p - rank), orthonormal: along these, theta moves the fitted value of no row with weight
    # Of a vector's length: with more along a free direction, the rows do not determine its value.
    tolerance: float

    @classmethod
    def of(cls, design: Matrix, weights: Array, rounding: Array) -> "Basis":
        """The basis of the weighted design. Columns count as collinear if they are so to within their `rounding`."""
        products = _gram(design, weights)
        sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
        squares, axes = np.linalg.eigh(products / sizes / sizes[:, None])
        lengths, axes = np.sqrt(squares.clip(0)), axes / sizes[:, None]
        weak = lengths < _WEAK
        if weak.any():  # the Gram matrix has lost their lengths, so the rows themselves are asked
            factor = np.empty((0, weak.sum()))
            for rows in blocks(*design.shape):
                block = weighted(design[rows] @ axes[:, weak], np.sqrt(weights[rows]))
                factor = np.asarray(np.linalg.qr(np.vstack([factor, block]), mode="r"))
            _, found, turn = np.linalg.svd(factor)
            lengths[weak], axes[:, weak] = np.pad(found, (0, len(turn) - len(found))), axes[:, weak] @ turn.T
        noise = np.sqrt(weights.sum()) * np.linalg.norm(rounding[:, None] * axes, axis=0)
        known = lengths > noise.clip(_SINGULAR, _WEAK)
        free = np.linalg.qr(axes[:, ~known])[0]
        tolerance = np.clip(np.sum(rounding @ np.abs(free)), _UNDETERMINED, _WEAK)
        return cls(axes[:, known] / lengths[known], free, float(tolerance))

    def undetermined(self, vectors: Matrix) -> Array:
        """Mask of the rows z for which z @ theta is not determined, such as the first of a new category."""
        lengths = np.asarray(abs(vectors).sum(axis=1)).ravel()
        return np.sqrt(squared_lengths(vectors, self.free)) > self.tolerance * lengths


class Fit(NamedTuple):
    theta: Array
    residuals: Array
    # Of the fitted values, if each row's noise had a variance of 1 / weight. They may be infinite.
    variances: Array
    rank: int
    basis: Basis | None  # None with too many features


def least_squares(sample: Sample, weights: Array) -> Fit:
    """Fit the sample with these weights in place of its own. A row of weight 0 is predicted by the others."""
    design, y = sample.design, sample.y
    if sample.parameters > MOST_INVERTED + 1:
        return _iterative(sample, weights)
    basis, theta, residuals = Basis.of(design, weights, sample.rounding.columns), np.zeros(design.shape[1]), y
    for _ in range(2):  # the second turn wins back what rounding lost
        theta = theta + basis.axes @ ((weights * residuals) @ design @ basis.axes)
        residuals = sample.residuals(theta)
    variances = squared_lengths(design, basis.axes)
    if basis.free.size:
        left_out = np.flatnonzero(weights == 0)
        variances[left_out[basis.undetermined(design[left_out])]] = np.inf
    return Fit(theta, residuals, variances, basis.axes.shape[1], basis)


def _iterative(sample: Sample, weights: Array) -> Fit:
    roots, rows = np.sqrt(weights), int(np.count_nonzero(weights))
    theta = lsqr(weighted(sample.design, roots), roots * sample.y, atol=1e-12, btol=1e-12)[0]
    rank = min(len(theta), rows)
    hat = rank / rows
    variances = np.where(weights > 0, hat, hat / max(1 - hat, _SINGULAR))
    typical = np.where(weights > 0, weights, weights.sum() / rows)
    return Fit(theta, sample.residuals(theta), variances / typical, rank, None)
