"""The softmax model of the true class, fitted through known tables of flips.

    minimise  -sum_i weight_i log sum_j softmax(scores_i)_j table[j, given_i]  +  (penalty / 2) |W|^2

Each fit also scores every row as if it had been left out, since a model that has seen a wrong
label vouches for it. `Narrow` gets those scores, and a better penalty, from its Hessian. `Wide`
has too many parameters for a Hessian, and uses folds. theta is (L - 1, d + 1), intercepts last, in
an orthonormal basis of the scores that sum to zero; with two classes it is the usual log odds.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg as sl
import scipy.sparse as sp
from scipy.optimize import minimize

from ..._support.types import Array
from .flips import Labels, softmax, uniform_flips
from .geometry import dense

_MOST_NARROW = 700  # parameters; a Hessian then costs as much as the folds' many gradients
_HESSIAN_WORK, _NARROW_ROWS = 2e8, (8000, 20_000)  # multiplications, and the limits on rows
_GRADIENT_WORK, _WIDE_ROWS = 2e7, (8000, 200_000)  # wide models need more rows, and sparse ones allow it
_FEW_CLASSES, _MOST_PRODUCTS = 4, 1e7  # outer products pay beyond these classes, and may take 80 MB
_CACHED = 50_000  # numbers that stay in the processor's cache
_INTERCEPT_PENALTY = 1e-4  # relative to the weights'; it only keeps the Hessian regular
_PENALTIES = (0.01, 1e4)  # scikit-learn's C from 100 to 1e-4
_PENALTY_STEP = 5.0  # the most that a penalty changes at once
_LIGHTER = 0.7  # than the evidence asks: an underfitted class boundary passes for wrong labels
_NEWTON_STEPS = 8
_NEWTON_GAIN = 1.0  # nats: a Newton decrement below it is within the estimate's own error
_FOLDS = 4
_LBFGS_STEPS = 60


class Fit(NamedTuple):
    theta: Array
    held_out: Array  # (L, n) scores
    next_penalty: float


class _Value(NamedTuple):
    objective: float
    probabilities: Array  # (L, n)
    slopes: Array  # (L - 1, n), of the weighted losses in the scores


class Latent:
    def __init__(self, X: Any, classes: int) -> None:
        self.basis = np.array([[-0.5, 0.5]]) if classes == 2 else sl.helmert(classes)
        self.zero = np.zeros((classes - 1, X.shape[1] + 1))
        self._centre, ones = np.zeros(X.shape[1]), np.ones((X.shape[0], 1))
        if sp.issparse(X):  # which centring would fill
            self._design = sp.hstack([X, ones], format="csr")
        else:
            self._centre = X.mean(axis=0)
            self._design = np.hstack([X - self._centre, ones])
        self._penalised = np.append(np.ones(X.shape[1]), _INTERCEPT_PENALTY)

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """(L, d) and (L,), for rows that are not centred."""
        full = self.basis.T @ theta
        return full[:, :-1], full[:, -1] - full[:, :-1] @ self._centre

    def _scores(self, theta: Array) -> Array:
        return self.basis.T @ (theta @ self._design.T)

    def _value(self, theta: Array, chances: Array, weights: Array, penalty: float) -> _Value:
        probabilities = softmax(self._scores(theta))
        joint = probabilities * chances + 1e-300 * chances
        likelihoods = joint.sum(axis=0)
        objective = penalty / 2 * np.vdot(theta, theta * self._penalised) - weights @ np.log(likelihoods)
        return _Value(objective, probabilities, self.basis @ (probabilities - joint / likelihoods) * weights)

    def _gradient(self, theta: Array, value: _Value, penalty: float) -> Array:
        return value.slopes @ self._design + penalty * self._penalised * theta

    def fit(self, theta: Array, labels: Labels, tables: Array, penalty: float) -> Fit:
        raise NotImplementedError


class Narrow(Latent):
    """Fisher scoring; one Newton step for each left-out row; MacKay's update of the penalty."""

    def __init__(self, X: Array, classes: int) -> None:
        super().__init__(X, classes)
        # With many classes and few features, sums over each row's outer product are single matrix products.
        many = classes > _FEW_CLASSES and self._design.size * self._design.shape[1] <= _MOST_PRODUCTS
        self._products = (
            np.einsum("ij,ik->ijk", self._design, self._design).reshape(len(X), -1) if many else None
        )

    def _information(self, probabilities: Array, labels: Labels, tables: Array) -> Array:
        """(n, L - 1, L - 1): each row's weighted Fisher information on its scores."""
        size, n = len(self.basis), probabilities.shape[1]
        information = np.empty((n, size, size))
        for stratum in np.unique(labels.strata):
            members, table = np.flatnonzero(labels.strata == stratum), tables[stratum]
            moments = (self.basis.T[:, :, None] * table[:, None]).reshape(size + 1, -1)
            for rows in np.array_split(members, len(members) * size**2 // _CACHED + 1):
                true = probabilities[:, rows].T
                given = true @ table
                slopes = (true @ moments).reshape(len(rows), size, size + 1)  # of each label's probability
                slopes -= (true @ self.basis.T)[:, :, None] * given[:, None]
                slopes *= np.sqrt(labels.weights[rows, None] / (given + 1e-12))[:, None]
                information[rows] = slopes @ np.ascontiguousarray(slopes.transpose(0, 2, 1))
        return information

    def _hessian_factor(self, information: Array, penalty: float) -> Any:
        size, width = self.zero.shape
        hessian, upper = np.zeros((size, width, size, width)), np.triu_indices(size)  # the rest is not read
        if self._products is not None:
            sums = information[:, *upper].T @ self._products
            hessian[upper[0], :, upper[1]] = sums.reshape(-1, width, width)
        else:
            for a, b in zip(*upper, strict=True):
                hessian[a, :, b] = self._design.T @ (self._design * information[:, a, b, None])
        square = hessian.reshape(size * width, -1)
        diagonal = square.diagonal() * (1 + 1e-10) + penalty * np.tile(self._penalised, size)
        np.fill_diagonal(square, diagonal)
        return sl.cho_factor(square, check_finite=False)

    def _left_out(self, covariance: Array, information: Array, slopes: Array) -> Array:
        """(L, n): how each row's scores would move without it, by the Woodbury identity."""
        size, width = self.zero.shape
        blocks = covariance.reshape(size, width, size, width)
        if self._products is not None:
            flat = blocks.transpose(1, 3, 0, 2).reshape(width**2, -1)
            variances = (self._products @ flat).reshape(information.shape)
        else:
            variances = np.empty_like(information)
            for a in range(size):
                mapped = (self._design @ blocks[a, :, a:].reshape(width, -1)).reshape(-1, size - a, width)
                variances[:, a, a:] = variances[:, a:, a] = np.einsum("ibj,ij->ib", mapped, self._design)
        moves, rest = variances @ slopes.T[:, :, None], (1 + 1e-6) * np.eye(size) - variances @ information
        return self.basis.T @ (moves / rest if size == 1 else np.linalg.solve(rest, moves))[:, :, 0].T

    def fit(self, theta: Array, labels: Labels, tables: Array, penalty: float) -> Fit:
        given = labels.chances(tables), labels.weights, penalty
        value = self._value(theta, *given)
        for _ in range(_NEWTON_STEPS):
            information = self._information(value.probabilities, labels, tables)
            factor = self._hessian_factor(information, penalty)
            gradient = self._gradient(theta, value, penalty)
            step = sl.cho_solve(factor, gradient.ravel(), check_finite=False).reshape(theta.shape)
            decrement = np.vdot(step, gradient)
            for length in 0.5 ** np.arange(20):
                trial = self._value(theta - length * step, *given)
                if trial.objective <= value.objective - 0.1 * length * decrement:  # Armijo's rule
                    theta, value = theta - length * step, trial
                    break
            if decrement * length < _NEWTON_GAIN:
                break
        covariance = sl.cho_solve(factor, np.eye(theta.size), check_finite=False)
        determined = (1 - penalty * covariance.diagonal()).reshape(theta.shape)[:, :-1].sum()
        wanted = _LIGHTER * determined / (np.square(theta[:, :-1]).sum() + 1e-12)
        wanted = np.clip(np.clip(wanted, penalty / _PENALTY_STEP, penalty * _PENALTY_STEP), *_PENALTIES)
        held_out = self._scores(theta) + self._left_out(covariance, information, value.slopes)
        return Fit(theta, held_out, float(wanted))


class Wide(Latent):
    """L-BFGS, on all rows and on each fold's complement. The first fit searches for the penalty."""

    def __init__(self, X: Any, given: Array, classes: int, rng: np.random.Generator) -> None:
        super().__init__(X, classes)
        self._folds = np.empty(len(given), dtype=int)
        self._folds[np.lexsort((rng.random(len(given)), given))] = np.arange(len(given)) % _FOLDS
        self._starts = [self.zero] * _FOLDS  # a fold never starts from a model that has seen its rows
        self._penalty: float | None = None

    def _minimum(self, theta: Array, chances: Array, weights: Array, penalty: float) -> Array:
        def objective(flat: Array) -> tuple[float, Array]:
            point = flat.reshape(theta.shape)
            value = self._value(point, chances, weights, penalty)
            return value.objective, self._gradient(point, value, penalty).ravel()

        options = {"maxiter": _LBFGS_STEPS, "ftol": 1e-5}
        return minimize(objective, theta.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(
            theta.shape
        )

    def _held_out(self, labels: Labels, tables: Array, penalty: float) -> Array:
        chances = labels.chances(tables)
        scores = np.empty_like(chances)
        for fold, start in enumerate(self._starts):
            held = self._folds == fold
            self._starts[fold] = self._minimum(start, chances, labels.weights * ~held, penalty)
            scores[:, held] = self._scores(self._starts[fold])[:, held]
        return scores

    def _best_penalty(self, labels: Labels, tables: Array) -> float:
        """Down from a heavy one, for as long as the held-out labels become likelier."""
        penalty, best = _PENALTIES[1] / _PENALTY_STEP**2, -np.inf
        while penalty >= _PENALTIES[0]:
            evidence = uniform_flips(self._held_out(labels, tables, penalty), labels).evidence.sum()
            if evidence <= best:
                break
            penalty, best = penalty / _PENALTY_STEP, evidence
        return penalty * _PENALTY_STEP

    def fit(self, theta: Array, labels: Labels, tables: Array, penalty: float) -> Fit:
        if not theta.any():
            self._starts = [self.zero] * _FOLDS
        self._penalty = penalty = self._penalty or self._best_penalty(labels, tables)
        theta = self._minimum(theta, labels.chances(tables), labels.weights, penalty)
        return Fit(theta, self._held_out(labels, tables, penalty), penalty)


def is_narrow(features: int, classes: int) -> bool:
    return (classes - 1) * (features + 1) <= _MOST_NARROW


def latent_model(X: Any, given: Array, classes: int, rng: np.random.Generator) -> Latent:
    return Narrow(dense(X), classes) if is_narrow(X.shape[1], classes) else Wide(X, given, classes, rng)


def affordable_rows(features: int, row_size: float, classes: int) -> int:
    """How many rows to estimate from. A rate of flips needs thousands, not millions."""
    if is_narrow(features, classes):
        return int(np.clip(_HESSIAN_WORK / ((classes - 1) * (features + 1)) ** 2, *_NARROW_ROWS))
    return int(np.clip(_GRADIENT_WORK / max(row_size * classes, 1), *_WIDE_ROWS))
