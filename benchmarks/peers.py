"""General-purpose ways to minimise the same objective."""

import time
from typing import Any

import cvxpy as cp
import numpy as np
from data import Array
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit

import rankedrange as rr


def lbfgs(problem: rr.AoRRProblem, start: Array, seconds: float) -> tuple[Array, Array]:
    """SciPy's L-BFGS on F itself, from (coef, intercept) in one vector: each iteration's time and objective."""
    X, signs, n, k, m = problem.X, 2.0 * problem.y - 1, problem.n, problem.k, problem.m
    began, path = time.perf_counter(), [(0.0, problem.objective(start[:-1], start[-1]))]

    def objective(theta: Array) -> tuple[float, Array]:
        margins = signs * (X @ theta[:-1] + theta[-1])
        # Both losses fall with the margin. At zero all tie, and every row takes an equal share.
        low, high = np.partition(margins, [m, k - 1])[[m, k - 1]]
        rows = np.flatnonzero((margins >= low) & (margins <= high))
        t, slopes = margins[rows], np.zeros(n)
        losses, falls = (
            (np.maximum(1 - t, 0), t < 1) if problem.loss == "hinge" else (np.logaddexp(0, -t), expit(-t))
        )
        slopes[rows] = -signs[rows] * falls / len(rows)
        penalty = problem.alpha / 2 * theta[:-1] @ theta[:-1]
        return losses.mean() + penalty, np.append(slopes @ X + problem.alpha * theta[:-1], slopes.sum())

    def record(intermediate_result: OptimizeResult) -> None:
        path.append((time.perf_counter() - began, intermediate_result.fun))
        if path[-1][0] > seconds:
            raise StopIteration

    minimize(objective, start, jac=True, method="L-BFGS-B", callback=record)
    return tuple(np.transpose(path))


def dccp(problem: rr.AoRRProblem, start: rr.Result) -> tuple[Any, Any]:
    """The dccp package on phi_k - phi_m, from the given start."""
    import dccp as package

    w, b, top = cp.Variable(problem.d, value=start.coef), cp.Variable(value=start.intercept), cp.Variable()
    margins = cp.multiply(2.0 * problem.y - 1, problem.X @ w + b)
    losses = cp.pos(1 - margins) if problem.loss == "hinge" else cp.logistic(-margins)
    largest = cp.sum_largest(losses, problem.m)
    top.value = largest.value
    total = (cp.sum_largest(losses, problem.k) - top) / (problem.k - problem.m)
    package.dccp(
        cp.Problem(cp.Minimize(total + problem.alpha / 2 * cp.sum_squares(w)), [top <= largest]),
        solver="CLARABEL",
    )
    return w.value, b.value
