"""Spectra and groups written out again, by sorting and for cvxpy, and the small data that their tests share."""

import cvxpy as cp
import numpy as np

import rankedrange as rr

S = rr.Spectrum


def table(n=36, d=3, seed=0):
    """X, targets by kind, unsorted text labels of 7 groups of which one has one row, and whole row weights."""
    rng = np.random.default_rng(seed)
    X, members = rng.normal(size=(n, d)), rng.permutation(np.append(np.arange(n - 1) % 6, 6))
    f = 2 * X[:, 0] - X[:, 1] * (1 + members % 2) + 0.6 * rng.normal(size=n)
    targets = {"two": (f > 0) * 1, "three": np.digitize(f, [-1, 1]), "numbers": f}
    return X, targets, np.array(list("gbeadcf"))[members], rng.integers(0, 4, size=n) * 1.0


def units(problem):
    """The matrix from the rows' losses to those that are ranked, and the weight of each of those."""
    weights = np.ones(problem.n) if problem.sample_weight is None else problem.sample_weight
    if problem.groups is None:
        return np.eye(problem.n)[weights > 0], weights[weights > 0]
    members = (np.unique(problem.groups)[:, None] == problem.groups) * weights
    sizes = members.sum(axis=1)
    means = members[sizes > 0] / sizes[sizes > 0, None]
    return means, sizes[sizes > 0] if problem.group_weight == "size" else np.ones(len(means))


def shares_in_order(problem, weights):
    reach = (np.append(0, weights.cumsum()).clip(problem.m, problem.k) - problem.m) / (problem.k - problem.m)
    reach = reach.round(13)
    return np.diff(reach if problem.spectrum is None else problem.spectrum(reach))


def penalty(problem, W, size=np.abs, total=np.sum):
    return problem.alpha * (problem.l1_ratio * total(size(W)) + (1 - problem.l1_ratio) * total(W**2) / 2)


def by_sorting(problem, coef, intercept):
    means, weights = units(problem)
    losses = means @ problem.losses(coef, intercept)
    order = np.argsort(-losses)
    return shares_in_order(problem, weights[order]) @ losses[order] + penalty(problem, coef)


def cvxpy_losses(problem):
    """The losses of what is ranked, and the penalty."""
    X = problem.X if isinstance(problem.X, np.ndarray) else problem.X.toarray()
    y = problem.y
    if problem.classes is not None and len(problem.classes) > 2:
        W = cp.Variable((X.shape[1], 3))
        f = X @ W + np.ones((len(X), 1)) @ cp.Variable((1, 3))
        losses = cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], f), axis=1)
    else:
        W = cp.Variable(X.shape[1])
        f = X @ W + cp.Variable()
        margins = cp.multiply(2.0 * y - 1, f)
        forms = {"logistic": cp.logistic(-margins), "hinge": cp.pos(1 - margins), "absolute": cp.abs(f - y)}
        losses = forms.get(problem.loss, cp.square(f - y))
    return units(problem)[0] @ losses, penalty(problem, W, cp.abs, cp.sum)


def convex_minimum(problem):
    """Whole weights only: a row of weight 3 is repeated."""
    losses, rest = cvxpy_losses(problem)
    repeated = np.repeat(np.arange(losses.size), units(problem)[1].astype(int))
    bounds = cp.Variable(losses.size)
    shares = shares_in_order(problem, np.ones(len(repeated))).round(12)
    model = cp.Problem(cp.Minimize(cp.dotsort(bounds[repeated], shares) + rest), [bounds >= losses])
    return model.solve("CLARABEL")
