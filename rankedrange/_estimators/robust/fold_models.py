"""Logistic regression on every fold at once, through known chances of each given label.

    minimise  -sum_i weight_i log sum_j softmax(scores_i)_j chances[j, i]  +  (penalty / 2) |W|^2

With chances of 0 and 1 that is the usual loss. With others it is bounded, so a wrong label cannot pull far, and
`solve` does not take it. All folds share each pass over X, and one run of L-BFGS, whose tolerance allows float32.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..._data.distance import dense
from ..._support.types import Array, Matrix
from ..folds import Partition
from .geometry import column_means
from .labels import Labels
from .priors import softmax

MOST_ROTATED = 500  # features; beyond that, finding the principal axes costs more than the steps it saves
_INTERCEPT_PENALTY = 1e-3  # it only keeps a class without rows finite
_CURVATURE = 0.2  # of a row's loss, summed over the classes; it only scales the search
_SEARCH = {"maxiter": 60, "ftol": 1e-4, "maxcor": 5}  # further steps hardly change the held-out scores

_FIRST_PENALTY = 0.15  # for each unit of the features' total variance; the search moves on from there
_PENALTY_STEP, _MOST_STEPS = 3.0, 7
_WORTHWHILE = 0.2  # nats of held-out likelihood, for a further step of the penalty


class FoldFit(NamedTuple):
    theta: Array  # (folds, L, d + 1), on the centred and perhaps rotated features, intercepts last
    penalty: float  # scikit-learn's 1 / C
    held_out: Array  # (1, L, n)


class FoldModels:
    def __init__(self, X: Matrix, folds: Partition, classes: int) -> None:
        self._folds, self._means, self._axes = folds, column_means(X), None
        if X.shape[1] <= MOST_ROTATED:
            X = dense(X) - self._means
            variances, self._axes = np.linalg.eigh(X.T @ X / len(X))
            self._X, self._uncentred, self._variances = X @ self._axes, 0 * self._means, variances.clip(0)
        else:  # centring would fill a sparse X
            self._X, self._uncentred = X, self._means
            self._variances = (column_means(X * X) - self._means**2).clip(0)
        self._X = self._X.astype(np.float32)
        theta = np.zeros((len(folds.train), classes, X.shape[1] + 1))
        scores = np.zeros((1, classes, X.shape[0]))
        self.zero = FoldFit(theta, _FIRST_PENALTY * max(self._variances.sum(), 1), scores)

    def _scores(self, theta: Array, out: Array) -> Array:
        """Every fold's scores of every row, (folds, L, n), written to `out`."""
        flat, scores = theta.reshape(-1, theta.shape[2]), out.reshape(-1, out.shape[2])
        coef, offsets = flat[:, :-1].astype(np.float32), flat[:, -1] - flat[:, :-1] @ self._uncentred
        product = coef @ self._X.T if sp.issparse(self._X) else np.matmul(coef, self._X.T, out=scores)
        np.add(product, offsets.astype(np.float32)[:, None], out=scores)
        return out

    def coefficients(self, fit: FoldFit) -> tuple[Array, Array]:
        """The (folds, L, d) coefficients and (folds, L) intercepts, on the features as they were given."""
        coef = fit.theta[..., :-1] if self._axes is None else fit.theta[..., :-1] @ self._axes.T
        return coef, fit.theta[..., -1] - coef @ self._means

    def fit(self, start: FoldFit, chances: Array, weights: Array) -> FoldFit:
        """Fit every fold at the start's penalty. With two classes, that is on the difference of their weights."""
        classes, n = chances.shape
        shape = start.theta.shape
        weights = (self._folds.train * weights)[:, None]
        penalties = np.full(shape[2], 2 * start.penalty if classes == 2 else start.penalty)
        penalties[-1] = _INTERCEPT_PENALTY
        curvatures = _CURVATURE / classes * weights.sum(axis=2).max() * np.append(self._variances, 1)
        chances, weights = chances.astype(np.float32), weights.astype(np.float32)
        units = (curvatures + penalties) ** -0.5
        scores, posterior = np.empty((2, *shape[:2], n), np.float32)

        def objective(point: Array) -> tuple[float, Array]:
            theta = point.reshape(shape) * units
            probabilities = softmax(self._scores(theta, scores), out=scores)
            joint = np.multiply(probabilities, chances, out=posterior)
            likelihoods = joint.sum(axis=1, keepdims=True) + 1e-30
            joint /= likelihoods
            probabilities -= joint
            probabilities *= weights
            residuals = probabilities.reshape(-1, n)
            totals = residuals.sum(axis=1, keepdims=True)
            gradient = np.hstack([residuals @ self._X - totals * self._uncentred, totals]).reshape(shape)
            value = np.vdot(penalties * theta, theta) / 2 - np.sum(weights * np.log(likelihoods), dtype=float)
            return value, ((gradient + penalties * theta) * units).ravel()

        found = minimize(
            objective, (start.theta / units).ravel(), jac=True, method="L-BFGS-B", options=_SEARCH
        )
        theta = found.x.reshape(shape) * units
        held_out = self._scores(theta, scores)[self._folds.held, :, np.arange(n)].T
        return FoldFit(theta, start.penalty, held_out.astype(float, "C")[None])

    def tuned(
        self, start: FoldFit, chances: Array, weights: Array, merit: Callable[[Array], float]
    ) -> FoldFit:
        """The fit at the penalty whose held-out scores have the highest `merit`, a log likelihood."""
        best = first = self.fit(start, chances, weights)
        highest = merit(best.held_out)
        for step in (1 / _PENALTY_STEP, _PENALTY_STEP):
            for _ in range(_MOST_STEPS):
                trial = self.fit(best._replace(penalty=best.penalty * step), chances, weights)
                if (reached := merit(trial.held_out)) < highest + _WORTHWHILE:
                    break
                best, highest = trial, reached
            if best is not first:
                break
        return best

    def logistic(self, labels: Labels) -> FoldFit:
        """Ordinary logistic regression, tuned by its held-out log loss."""

        def log_likelihood(scores: Array) -> float:
            return float(labels.weights @ labels.of_given(log_softmax(scores[0], axis=0)))

        return self.tuned(self.zero, labels.marks, labels.weights, log_likelihood)
