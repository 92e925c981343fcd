"""Variables in which a guess at the Hessian is the identity.

For each label the guess is  curvature * covariance + penalty,  with the curvature that suits the label's frequency.
A whitening makes the covariance diagonal, and a rotation the penalty too, so each label needs only its own scales.
"""

import numpy as np

from ..._data.whitening import MOST_COLUMNS, Whitening, decorrelate, standardise
from ..._problems.linear import LinearObjective
from ..._support.sizes import BLAS_SPEED, COVARIANCE_ROWS
from ..._support.types import Array
from .minimizer import Batch


def _whitening(objective: LinearObjective, ridge: float) -> tuple[Whitening, Array]:
    """Of the covariance plus `ridge`. Its axes are orthogonal, and their squared lengths come with it."""
    design, centred, rows = objective.design, objective.fit_intercept, np.flatnonzero(objective.counted)
    affordable = design.d**2 <= BLAS_SPEED * design.n * design.row_size  # no more than finding a gradient
    if design.uncorrelated or design.d > min(MOST_COLUMNS, len(rows)) or not affordable:
        centre, scales = standardise(design, rows, np.ones(len(rows)), ridge, centred)
        return Whitening(centre, scales, centred), np.square(scales)
    sample = design.subset(rows[:: len(rows) // COVARIANCE_ROWS + 1])
    centre, (root, _) = decorrelate(sample, np.ones(sample.n), ridge, centred)
    root = root @ np.linalg.eigh(root.T @ root)[1]
    return Whitening(centre, root, centred, stable=False), np.square(root).sum(axis=0)


class Metric:
    """Callers hold `serial_blas`. A row x holds each label's variables in Fortran order, as the scores read them."""

    def __init__(self, objective: LinearObjective, curvatures: Array) -> None:
        ridge = objective.penalty.curvature
        self._whitening, self._lengths = _whitening(objective, ridge / curvatures.mean())
        penalties = np.append(ridge * self._lengths, [0] * objective.fit_intercept)
        variances = (1 - penalties / curvatures.mean()).clip(0)
        self._scales = ((np.outer(variances, curvatures) + penalties[:, None]) ** -0.5).astype(np.float32).T

    def batch(self) -> Batch:
        """Of one start, at 0. The variables are on the Hessian's scale, so no first step need be longer than 1."""
        return Batch.at(np.zeros((1, self._scales.size)), longest=1.0)

    def _shaped(self, x: Array) -> Array:
        return x.reshape(self._scales.shape, order="F")

    def change(self, x: Array) -> Array:
        """In theta."""
        return np.asfortranarray(self._whitening.theta(self._shaped(x) * self._scales))

    def gradient(self, in_theta: Array) -> Array:
        gradient = self._whitening.gradient(in_theta)
        gradient *= self._scales
        return gradient.ravel("F")

    def square_in_weights(self, gradient: Array) -> float:
        """The squared norm of what this is as a gradient in the weights, of centred features."""
        whitened = self._shaped(gradient) / self._scales
        squares = np.einsum("ij,ij->j", whitened, whitened)[: len(self._lengths)]
        return float(squares[self._lengths > 0] @ (1 / self._lengths[self._lengths > 0]))
