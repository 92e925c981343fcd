"""The time that `theory.global_minimum` takes to certify a minimum, on synthetic data."""

import time
from argparse import Namespace

import numpy as np

import rankedrange as rr

SIZES = [(60, 2, 8), (1000, 2, 134), (200, 3, 26), (100, 4, 13)]  # n, d, m
TOL = 1e-4
ROWS_LIMIT = 30  # seconds. If the search over rows is cut short, the ratio is a lower bound


def noisy(n: int, d: int, m: int, loss: str, seed: int) -> rr.AoRRProblem:
    """Gaussian features and a linear rule, whose noise puts about a fifth of the rows on the wrong side."""
    rng = np.random.default_rng([seed, n, d])
    X = rng.normal(size=(n, d))
    y = X.sum(axis=1) / np.sqrt(d) + 0.7 * rng.normal(size=n) > 0
    return rr.AoRRProblem(X, y, 0.8, m, loss, alpha=1e-2)


def certify(size: tuple[int, int, int], loss: str, search: str, repeats: int, **limit: float) -> None:
    """Prints a row of the table. Each turn has its own data."""
    seconds, results = [], []
    for seed in range(repeats):
        problem, began = noisy(*size, loss, seed), time.perf_counter()
        results.append(rr.theory.global_minimum(problem, tol=TOL, search=search, verbose=False, **limit))
        seconds.append(time.perf_counter() - began)
    work = np.median([result.history.inner_work.sum() for result in results])
    proved = sum(result.status == "converged" for result in results)
    print(
        f"{search} {size} {loss}: {proved} of {repeats} proved, {work:,.0f} bounds, "
        f"median {np.median(seconds):.3g} s, worst {max(seconds):.3g} s",
        flush=True,
    )


def warm_up(loss: str) -> None:
    for search in ("boxes", "rows"):
        rr.theory.global_minimum(noisy(20, 2, 1, loss, 0), search=search, verbose=False)


def minima(options: Namespace) -> None:
    for loss in ("hinge", "logistic"):
        warm_up(loss)
        for size in SIZES:
            certify(size, loss, "boxes", options.repeats)
        certify((60, 2, 3), loss, "rows", 1, time_limit=ROWS_LIMIT)


CASES = {"minima": minima}
