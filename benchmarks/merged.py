"""Exact answers on merged rows, against solvers that take all of them."""

from argparse import Namespace
from functools import partial
from typing import Any

import cvxpy as cp
import data
import numpy as np
from timing import peak_memory, race, ratio

import rankedrange as rr

_CAP, _TAIL = 0.2, 0.05  # the most in one asset, and the share of the scenarios in the CVaR


def scenarios(n: int, assets: int = 20) -> data.Array:
    """Daily losses with heavy tails, from five common factors and one of each asset's own."""
    rng = np.random.default_rng(0)
    factors = rng.standard_t(4, size=(n, 5)) @ rng.normal(0.5, 0.3, size=(5, assets))
    own = rng.standard_t(4, size=(n, assets)) * rng.uniform(1, 3, assets)
    return -0.005 * (factors + own) - rng.uniform(0, 0.001, assets)


def _ours(A: data.Array, k: float, m: float, seed: int) -> data.Array:
    w = cp.Variable(A.shape[1], nonneg=True)
    return rr.solve(rr.CustomProblem(A @ w, k, m, constraints=[cp.sum(w) == 1, w <= _CAP])).coef


def _all_rows(A: data.Array, seed: int) -> Any:
    w, lam = cp.Variable(A.shape[1], nonneg=True), cp.Variable()
    cvar = lam + cp.sum(cp.pos(A @ w - lam)) / (_TAIL * len(A))
    cp.Problem(cp.Minimize(cvar), [cp.sum(w) == 1, w <= _CAP]).solve("CLARABEL")
    return w.value


def _cvqp(A: data.Array, seed: int) -> data.Array:
    """It bounds the CVaR, so the bound is one more variable. Its default tolerances leave the weights' sum 2% off."""
    import cvqp

    n, d = A.shape
    B = np.c_[np.vstack([np.ones(d), np.eye(d)]), np.zeros(d + 1)]
    limits = np.r_[1, np.zeros(d)], np.r_[1, np.full(d, _CAP)]
    settings = cvqp.Settings(abstol=1e-6, reltol=1e-5)
    return cvqp.solve(
        None, np.eye(d + 1)[d], np.c_[A, -np.ones(n)], B, *limits, 1 - _TAIL, 0, settings=settings
    ).x[:d]


def portfolios(options: Namespace) -> None:
    A, larger = scenarios(100_000), scenarios(1_000_000)
    _ours(A[:10_000], _TAIL, 0, 0)
    fits = {
        "CVaR": partial(_ours, A, _TAIL, 0),
        "range-VaR": partial(_ours, A, 0.1, 0.02),
        "CVaR, ten times the rows": partial(_ours, larger, _TAIL, 0),
        "cvxpy": partial(_all_rows, A),
        "cvqp": partial(_cvqp, A),
    }
    seconds, answers = race(fits, options.repeats)
    for pair in (
        ("CVaR", "cvxpy"),
        ("CVaR", "cvqp"),
        ("range-VaR", "cvxpy"),
        ("CVaR, ten times the rows", "CVaR"),
    ):
        print(ratio(seconds, *pair))
    for name in ("CVaR", "cvxpy", "cvqp"):
        w = answers[name][0]
        print(
            f"{name}: F = {np.sort(A @ w)[-int(_TAIL * len(A)) :].mean():.8f}, weights sum to {w.sum():.6f}"
        )
    growth = peak_memory(fits["CVaR, ten times the rows"]) / peak_memory(fits["CVaR"])
    print(f"ten times the rows: {growth:.1f} x the memory")


def tall_hinge(options: Namespace) -> None:
    for n, k, m, backends, tol in (
        (1_000_000, 0.7, 0, ("exact", "sgd"), None),
        (100_000, 0.5, 0.12, ("newton", "sgd"), 1e-6),
    ):
        problem = rr.AoRRProblem(*data.dense(n, 20), k, m, "hinge")
        fits = {
            b: lambda seed, b=b, p=problem, tol=tol: rr.solve(p, b, tol=tol, random_state=seed)
            for b in backends
        }
        rr.solve(problem, "sgd", tol=0.1)  # compiles
        seconds, answers = race(fits, options.repeats)
        print(f"{n:,} x 20, k = {k}, m = {m}, tol = {tol}: {ratio(seconds, *backends)}")
        for result, *_ in answers.values():
            print(f"  {result.backend}: F, bound and gap", result.objective, result.lower_bound, result.gap)


CASES = {case.__name__: case for case in (portfolios, tall_hinge)}
