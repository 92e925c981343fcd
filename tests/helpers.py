"""Data, and objectives written independently of the package."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp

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


def zero_point(problem):
    """(coef, intercept), in the shapes that a linear problem takes."""
    if isinstance(problem, rr.TKMLProblem):
        scores = problem.labels.shape[1:]
    else:
        scores = () if problem.classes is None or len(problem.classes) == 2 else (len(problem.classes),)
    return np.zeros((*scores, problem.d)), np.zeros(scores)


def random_point(problem, rng):
    return tuple(rng.normal(size=part.shape) for part in zero_point(problem))


def result_at(problem, point):
    """A `Result` for any point: one step that stays there."""
    options = {"init": point, "update": lambda state: state.point, "monotone": False, "max_iter": 1}
    with warnings.catch_warnings(action="ignore", category=rr.RankedRangeWarning):
        return rr.solve(problem, "fastest", **options)


def assert_verifier_agrees(problem, point):
    """The verifier's own arithmetic gives the problem's F at this point."""
    result = result_at(problem, point)
    assert result.objective == pytest.approx(problem.objective(*point), rel=1e-12)
    assert rr.verify(problem, result, max_size=1)["objective"].outcome == "holds"


def top_k_loss(loss, y, f, k):
    """Of one row, whose labels are the mask y."""
    if loss == "hinge":
        return max(1 + np.sort(f)[-k - 1] - f[y].min(), 0) if y.any() else 0
    true, false = smooth_sets(y, f, k)
    return np.log1p(np.exp(f[false]).sum() * np.exp(-f[true]).sum())


def smooth_sets(y, f, k):
    """The smooth loss's true and false labels, by sorting."""
    order, r = np.argsort(-f, kind="stable"), min(k, y.sum())
    return order[y[order]][:r], order[~y[order]][k - r :]


def losses_of_scores(problem, f):
    """Each row's loss, from the definitions."""
    if isinstance(problem, rr.TKMLProblem):
        Y = sp.csr_array(problem.labels).toarray() > 0
        return np.array([top_k_loss(problem.loss, *row, problem.k) for row in zip(Y, f, strict=True)])
    if problem.classes is None:
        r, delta, q = f - problem.y, problem.delta, problem.quantile
        return {
            "squared": r**2,
            "absolute": abs(r),
            "huber": np.where(abs(r) <= delta, r**2, 2 * delta * abs(r) - delta**2),
            "pinball": np.maximum(-q * r, (1 - q) * r),
        }[problem.loss]
    own = problem.y[:, None] == problem.classes
    if f.ndim == 1:
        t = np.where(own[:, 1], f, -f)
        hinge = np.maximum(1 - t, 0)
        return {"logistic": np.logaddexp(0, -t), "hinge": hinge, "squared_hinge": hinge**2}[problem.loss]
    if problem.loss == "squared_hinge":
        return (np.maximum(1 - np.where(own, f, -f), 0) ** 2).sum(axis=1)
    margins = f - f[own][:, None]
    return (margins + ~own).max(axis=1) if problem.loss == "hinge" else logsumexp(margins, axis=1)


def rank_shares(problem, losses):
    """Each row's share of the range's mean, by sorting. Not for spectra, groups or limits by class."""
    k, m = (problem.row_k, problem.row_m) if isinstance(problem, rr.TKMLProblem) else (problem.k, problem.m)
    weights = np.ones(problem.n) if problem.sample_weight is None else problem.sample_weight
    order, shares = np.argsort(-losses, kind="stable"), np.empty(problem.n)
    shares[order] = np.diff(weights[order].cumsum().clip(m, k), prepend=m) / (k - m)
    return shares


def objective_by_definition(problem, coef, intercept):
    losses = losses_of_scores(problem, problem.X @ coef.T + intercept)
    penalty = problem.l1_ratio * abs(coef).sum() + (1 - problem.l1_ratio) * (coef**2).sum() / 2
    return rank_shares(problem, losses) @ losses + problem.alpha * penalty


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
