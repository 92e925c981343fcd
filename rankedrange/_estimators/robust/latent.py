"""A softmax model of the true class on every fold, fitted through known chances of each given label.

    minimise  -sum_i weight_i log sum_j softmax(scores_i)_j chances[j, i]  +  (penalty / 2) |W|^2

`solve` cannot do this: the loss is not convex, and it differs from row to row. It is bounded, so a wrong
label cannot pull far. All folds share each pass over X, and one run of L-BFGS. Its tolerance is
loose, so the passes are in float32.
"""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from ..._support.types import Array, Matrix
from .geometry import column_means, dense
from .noise import softmax

MOST_ROTATED = 500  # features; beyond that, finding the principal axes costs more than the steps it saves
_INTERCEPT_PENALTY = 1e-3  # it only keeps a class without rows finite
_CURVATURE = 0.2  # of a row's loss, summed over the classes; it only scales the search
_SEARCH = {
    "maxiter": 60,
    "ftol": 1e-4,
    "maxcor": 5,
}  # held-out scores vary more than further steps change them


class LatentModel:
    """Its parameters are (folds, L, d + 1), on the centred and perhaps rotated features, intercepts last."""

    def __init__(self, X: Matrix, train: Array, classes: int) -> None:
        self._train, self._means, self._axes = train, column_means(X), None
        if X.shape[1] <= MOST_ROTATED:
            X = dense(X) - self._means
            variances, self._axes = np.linalg.eigh(X.T @ X / len(X))
            self._X, self._uncentred, self._variances = X @ self._axes, 0 * self._means, variances.clip(0)
        else:  # centring would fill a sparse X
            self._X, self._uncentred = X, self._means
            self._variances = (column_means(X * X) - self._means**2).clip(0)
        self._X = self._X.astype(np.float32)
        self.zero = np.zeros((len(train), classes, X.shape[1] + 1))
        self.total_variance = float(self._variances.sum())

    def scores(self, theta: Array, out: Array | None = None) -> Array:
        """(folds, L, n), on the rows that the model was made with."""
        flat = theta.reshape(-1, theta.shape[2])
        coef, offsets = flat[:, :-1].astype(np.float32), flat[:, -1] - flat[:, :-1] @ self._uncentred
        scores = None if out is None else out.reshape(len(flat), -1)
        product = coef @ self._X.T if sp.issparse(self._X) else np.matmul(coef, self._X.T, out=scores)
        scores = np.add(product, offsets.astype(np.float32)[:, None], out=scores, order="C")
        return scores.reshape(*theta.shape[:2], -1)

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """(folds, L, d) and (folds, L), on the features as they were given."""
        coef = theta[..., :-1] if self._axes is None else theta[..., :-1] @ self._axes.T
        return coef, theta[..., -1] - coef @ self._means

    def fit(self, start: Array, chances: Array, weights: Array, penalty: float) -> Array:
        """`penalty` is scikit-learn's 1 / C. With two classes, that is on the difference of their weights."""
        classes, weights = len(chances), (self._train * weights)[:, None]
        penalties = np.full(start.shape[2], 2 * penalty if classes == 2 else penalty)
        penalties[-1] = _INTERCEPT_PENALTY
        curvatures = _CURVATURE / classes * weights.sum(axis=2).max() * np.append(self._variances, 1)
        chances, weights = chances.astype(np.float32), weights.astype(np.float32)
        units = (curvatures + penalties) ** -0.5
        scores, shares = np.empty((2, *start.shape[:2], chances.shape[1]), np.float32)

        def objective(point: Array) -> tuple[float, Array]:
            theta = point.reshape(start.shape) * units
            probabilities = softmax(self.scores(theta, out=scores), out=scores)
            joint = np.multiply(probabilities, chances, out=shares)
            likelihoods = joint.sum(axis=1, keepdims=True) + 1e-30
            joint /= likelihoods
            probabilities -= joint
            probabilities *= weights
            residuals = probabilities.reshape(-1, chances.shape[1])
            totals = residuals.sum(axis=1, keepdims=True)
            gradient = np.hstack([residuals @ self._X - totals * self._uncentred, totals]).reshape(
                start.shape
            )
            value = np.vdot(penalties * theta, theta) / 2 - np.sum(weights * np.log(likelihoods), dtype=float)
            return value, ((gradient + penalties * theta) * units).ravel()

        found = minimize(objective, (start / units).ravel(), jac=True, method="L-BFGS-B", options=_SEARCH)
        return found.x.reshape(start.shape) * units
