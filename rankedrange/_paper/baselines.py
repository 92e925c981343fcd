"""The multi-label baselines. Each returns (coef, intercept), or is a problem for `solve`."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from .._data.design import Design
from .._losses.base import Loss
from .._losses.labels import RivalHinge
from .._problems.base import Arguments, LinearProblem
from .._ranking.operators import top_k_hits
from .._support.types import Array

Model = tuple[Array, Array]


def per_label_logistic(X: Array, Y: Array, alpha: float) -> Model:
    """LR: one logistic regression for each label."""
    coef, intercept = np.zeros((Y.shape[1], X.shape[1])), np.where(Y[0], 30.0, -30.0)
    for j in np.flatnonzero(Y.min(axis=0) != Y.max(axis=0)):
        model = LogisticRegression(C=1 / (alpha * len(X)), solver="newton-cholesky").fit(X, Y[:, j])
        coef[j], intercept[j] = model.coef_[0], model.intercept_[0]
    return coef, intercept


def lsep(X: Array, Y: Array, alpha: float) -> Model:
    """LSEP: the mean of log(1 + sum over true y and false j of exp(f_j - f_y)), plus the penalty."""
    proper = Y.any(axis=1) & ~Y.all(axis=1)  # other rows have no pairs, and no loss
    n, centre = len(X), X.mean(axis=0)
    X, Y = X[proper] - centre, Y[proper].astype(bool)

    def objective(flat: Array) -> tuple[float, Array]:
        theta = flat.reshape(Y.shape[1], -1)
        W, scores = theta[:, :-1], X @ theta[:, :-1].T + theta[:, -1]
        false, true = np.where(Y, -np.inf, scores), np.where(Y, -scores, -np.inf)
        pairs = logsumexp(false, axis=1) + logsumexp(true, axis=1)  # the double sum factorises
        slopes = expit(pairs)[:, None] * (softmax(false, axis=1) - softmax(true, axis=1)) / n
        gradient = np.column_stack([slopes.T @ X + alpha * W, slopes.sum(axis=0)])
        return np.logaddexp(0, pairs).sum() / n + alpha / 2 * np.square(W).sum(), gradient.ravel()

    start = np.zeros(Y.shape[1] * (X.shape[1] + 1))
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7})
    theta = found.x.reshape(Y.shape[1], -1)
    return theta[:, :-1], theta[:, -1] - theta[:, :-1] @ centre


class _TopKHinge(RivalHinge):
    def correct(self, scores: Array) -> Array:
        return top_k_hits(self.y, scores, self.count)


class TopKSVM(LinearProblem):
    """SVM_alpha of Lapin, Hein and Schiele (2015): [mean of the k largest 1 + f_j - f_y over j != y]+."""

    def __init__(self, X: Array, Y: Array, k: int, alpha: float) -> None:
        self.k = k
        self._assemble(Design(X), self._loss_on(Y, "Y"), Arguments(1.0, 0, alpha, prefix="row_"), None)

    def _loss_on(self, y: Array, name: str) -> Loss:
        return _TopKHinge(y, y, self.k)
