"""A guess at the inverse Hessian: for each label, that of ridge regression with rows as curved as it is frequent."""

from typing import Any

import numpy as np
from scipy.linalg.blas import dger

from ..._data.whitening import variances_about
from ..._problems.linear import LinearObjective
from ..._support.types import Array

_MOST_ROTATED = 1024  # features; more are only centred and scaled
_BLAS_SPEED = 8  # so that rotating a gradient costs no more than the pass that found it
_SAMPLE = 5000  # rows that estimate a covariance
_LEAST_VARIANCE = 1e-10  # of a unit variance: any less is rounding


class Metric:
    """Callers hold `serial_blas`."""

    def __init__(self, objective: LinearObjective, curvatures: Array) -> None:
        design, ridge = objective.design, objective.penalty.curvature
        rows = np.flatnonzero(objective.counted)
        mean, square = design.moments(rows, np.full(len(rows), 1 / len(rows)))
        self._centre, self._axes = mean * objective.fit_intercept, None
        variances, penalties = variances_about(self._centre, square), np.full(design.d, ridge)
        cheap = (
            design.d <= min(_MOST_ROTATED, len(rows))
            and design.d**2 <= _BLAS_SPEED * design.n * design.row_size
        )
        if cheap and not design.uncorrelated:
            sample = design.dense(rows[:: len(rows) // _SAMPLE + 1]) - self._centre
            variances, penalties, self._axes = _diagonalised(sample, variances, ridge / curvatures.mean())
            penalties *= ridge
        diagonal = np.outer(np.append(variances, 1), curvatures) + np.append(penalties, 0)[:, None]
        np.sqrt(diagonal, out=diagonal)  # the square of a feature's unit might not fit in single precision
        self._root = np.divide(1, diagonal, out=diagonal, where=diagonal > 0).astype(np.float32).T
        self._root[:, -1] *= objective.fit_intercept

    def _whiten(self, gradient: Array) -> tuple[Array, Array]:
        """In place, on an array in Fortran order. It returns views of the two parts."""
        W, b = gradient[:, :-1], gradient[:, -1]
        dger(-1.0, b, self._centre, a=W, overwrite_a=True)
        if self._axes is not None:
            W[:] = W @ self._axes
        gradient *= self._root
        return W, b

    def apply(self, gradient: Array) -> None:
        """In place."""
        W, b = self._whiten(gradient)
        gradient *= self._root
        if self._axes is not None:
            W[:] = W @ self._axes.T
        b -= W @ self._centre

    def square(self, gradient: Array) -> float:
        """Its product with what `apply` would make of it. It is overwritten."""
        self._whiten(gradient)
        return float(gradient.ravel("F") @ gradient.ravel("F"))


def _diagonalised(sample: Array, variances: Array, ridge: float) -> tuple[Array, Array, Any]:
    """Axes along which both the covariance and the penalty are diagonal, and those diagonals."""
    scale = np.divide(
        1, np.sqrt(variances + ridge), out=np.zeros(len(variances)), where=variances + ridge > 0
    )
    covariance = (sample * scale).T @ (sample * scale) / len(sample)
    np.fill_diagonal(covariance, variances * scale**2)  # of all rows, since a sample may lack a rare feature
    values, axes = np.linalg.eigh(covariance + np.diag(ridge * scale**2))
    root = scale[:, None] * axes / np.sqrt(np.maximum(values, _LEAST_VARIANCE))
    penalties, rotation = np.linalg.eigh(root.T @ root)
    penalties = penalties.clip(0)
    return np.maximum(1 - ridge * penalties, _LEAST_VARIANCE), penalties, root @ rotation
