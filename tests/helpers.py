"""Data, and objectives written independently of the package."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import rankedrange as rr

TOLERANCE = {"exact": 1e-6, "newton": 1e-6, "sgd": 1e-3}


def binary(n=200, d=4, noise=0.7, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, (X @ np.linspace(1, 2, d) / np.sqrt(d) + noise * rng.normal(size=n) > 0.2).astype(int)


def multiclass(n=120, d=4, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, (X[:, :classes] + 0.4 * rng.normal(size=(n, classes))).argmax(axis=1)


def multilabel(n=80, d=5, labels=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, (X[:, :labels] + 0.4 * rng.normal(size=(n, labels)) > 0.4).astype(int)


def tags(n, d, labels, seed=0):
    """Sparse rows with up to three labels, each of which brings a few words of its own."""
    rng = np.random.default_rng(seed)
    Y, words = np.zeros((n, labels)), rng.random((labels, d)) < 3 / d
    np.put_along_axis(Y, rng.integers(labels, size=(n, 3)), 1, axis=1)
    X = (Y @ words > 0) & (rng.random((n, d)) < 0.9) | (rng.random((n, d)) < 1 / d)
    return sp.csr_array(X.astype(float)), sp.csr_array(Y)


def regression(n=100, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X @ np.arange(1, d + 1) + 5 + rng.standard_t(3, size=n)


PROBLEMS = {
    "logistic": lambda: rr.AoRRProblem(*binary(), 0.7, 0.1, "logistic", 1e-2),
    "hinge": lambda: rr.AoRRProblem(*binary(), 0.7, 0.1, "hinge", 1e-2),
    "squared_hinge": lambda: rr.AoRRProblem(*binary(), 0.7, 0.1, "squared_hinge", 1e-2),
    "softmax": lambda: rr.AoRRProblem(*multiclass(), 0.8, 0.05, "logistic", 1e-2),
    "crammer_singer": lambda: rr.AoRRProblem(*multiclass(), 0.8, 0.05, "hinge", 1e-2),
    "tkml": lambda: rr.TKMLProblem(*multilabel(), 2, 1e-2),
    "tkml_smooth": lambda: rr.TKMLProblem(*multilabel(), 2, 1e-2, loss="smooth"),
    "tkml_one_label": lambda: rr.TKMLProblem(*multiclass(), 1, 1e-2),
    "squared": lambda: rr.AoRRProblem(*regression(), 0.8, 0.1, "squared", 1e-2),
    "absolute": lambda: rr.AoRRProblem(*regression(), 0.8, 0.1, "absolute", 1e-2),
    "pinball": lambda: rr.AoRRProblem(*regression(), 0.8, 0.1, "pinball", 1e-2, quantile=0.7),
    "huber": lambda: rr.AoRRProblem(*regression(), 0.8, 0.1, "huber", 1e-2, delta=0.7),
}


def random_point(problem, rng):
    shape = np.shape(problem.function.unpack(problem.function.zeros())[0])
    return rng.normal(size=shape), rng.normal(size=shape[:-1])


def convex_optimum(X, y, k, loss, alpha, fit_intercept=True):
    """The least top-k average, from a cvxpy model that uses `sum_largest` and standardised variables."""
    scale = X.std(axis=0) + np.sqrt(alpha)
    Z, labels = (X - X.mean(axis=0) * fit_intercept) / scale, len(np.unique(y))
    if loss in ("logistic", "hinge") and labels > 2:
        V, own = cp.Variable((X.shape[1], labels)), np.eye(labels)[y]
        f = Z @ V + np.ones((len(y), 1)) @ cp.Variable((1, labels))
        rival = cp.log_sum_exp(f, axis=1) if loss == "logistic" else cp.max(f + 1 - own, axis=1)
        s, W = rival - cp.sum(cp.multiply(own, f), axis=1), cp.multiply(1 / scale[:, None], V)
    else:
        v = cp.Variable(X.shape[1])
        f, W = Z @ v + (cp.Variable() if fit_intercept else 0), cp.multiply(1 / scale, v)
        t = cp.multiply(2.0 * y - 1, f)
        s = {
            "logistic": cp.logistic(-t),
            "hinge": cp.pos(1 - t),
            "squared": cp.square(f - y),
            "absolute": cp.abs(f - y),
            "huber": cp.huber(f - y, 1.0),
        }[loss]
    total = cp.sum(s) if k == len(y) else cp.sum_largest(s, k)
    return cp.Problem(cp.Minimize(total + k / 2 * cp.sum_squares(np.sqrt(alpha) * W))).solve("CLARABEL") / k


def error(result, X, y):
    return np.mean((result.decision_function(X) > 0) != y)
