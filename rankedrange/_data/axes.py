"""Small data in the coordinates of their principal axes, where many fits or epochs are cheap.

The penalty is the same in every direction, so turning the features changes no minimiser. Along these axes
they are uncorrelated, which makes a diagonal metric exact, and there are never more axes than rows. Unlike a
whitening, which would change the penalty, this can stand in for the data.
"""

from typing import NamedTuple

import numpy as np

from .._support.threads import serial_blas
from .._support.types import Array
from .design import Design
from .whitening import MOST_COLUMNS

_MOST_ENTRIES = 2e7  # in the copy of the rows or of the axes
_PER_WEIGHT = 150  # dense multiplications that take as long as L-BFGS's own work on one weight
_FLAT = 1e-12  # of the largest variance: any less is rounding
_SINGLE = 1e60  # for a sum of squares, so that the values stay well within single precision
_LOPSIDED = 1e8  # times the median column's mean square, beyond which the others would drown in that rounding


class Axes(NamedTuple):
    centre: Array
    unit: Array | float  # of each column, in which the penalty is the same for all
    directions: Array  # (axes, d), orthonormal in those units
    design: Design  # the rows along them

    def turned(self, theta: Array) -> Array:
        """A model of the original features, as one of the turned rows with the same scores."""
        with serial_blas():
            W = theta[:, :-1]
            return np.column_stack([(W * self.unit) @ self.directions.T, theta[:, -1] + W @ self.centre])

    def theta(self, turned: Array) -> Array:
        """A model of the turned rows, as one of the original features."""
        with serial_blas():
            W = turned[:, :-1] @ self.directions / self.unit
            return np.column_stack([W, turned[:, -1] - W @ self.centre])


def _pay_off(design: Design) -> bool:
    count = min(design.n, design.d)
    if count > MOST_COLUMNS or count * max(design.n, design.d) > _MOST_ENTRIES:
        return False
    return not design.sparse or design.n * count <= _PER_WEIGHT * design.d


def _leading(gram: Array) -> tuple[Array, Array]:
    """The roots of its eigenvalues that are more than rounding, and their vectors."""
    values, vectors = np.linalg.eigh(gram)
    real = values > _FLAT * values[-1]
    return np.sqrt(values[real]), vectors[:, real]


def principal_axes(design: Design, unit: Array | float = 1.0) -> Axes | None:
    """None if they would cost more than they save, or lose features to rounding."""
    if not _pay_off(design):
        return None
    X = design.dense(slice(None))
    centre = X.mean(axis=0)
    X = (X - centre) / unit
    squares = np.einsum("ij,ij->j", X, X)
    if not 1 / _SINGLE < squares.max() < _SINGLE:
        return None
    if squares.sum() > _LOPSIDED * np.median(squares[squares > 0]):
        return None
    with serial_blas():
        if design.d <= design.n:
            directions = _leading(X.T @ X)[1].T
            turned = X @ directions.T
        else:
            sizes, vectors = _leading(X @ X.T)
            directions, turned = (vectors / sizes).T @ X, vectors * sizes
    return Axes(centre, unit, directions, Design(turned.astype(np.float32), uncorrelated=True))
