"""Time, as ratios within one run. Contestants take turns, and each figure is a median over the turns."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import rankedrange as rr

Contestant = Callable[[int], Any]  # given the turn's number, from which it takes its seed
SEED = 100  # of the first turn; the solver was developed on lower ones
_LONG_RUN = 40  # outer steps; on a million rows, the later ones each lower F by under a millionth


def race(contestants: dict[str, Contestant], repeats: int) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Each contestant's seconds and answers, by turn."""
    seconds, answers = {name: np.empty(repeats) for name in contestants}, {name: [] for name in contestants}
    for turn in range(repeats):
        for name, run in contestants.items():
            began = time.perf_counter()
            answers[name].append(run(SEED + turn))
            seconds[name][turn] = time.perf_counter() - began
    return seconds, answers


def ratio(seconds: dict[str, Any], ours: str, peer: str) -> str:
    times = f"{np.median(seconds[ours]):.3g} s / {np.median(seconds[peer]):.3g} s"
    return f"{ours} / {peer} = {np.median(seconds[ours] / seconds[peer]):.3g} ({times})"


def solver(kind: Any, X: Any, y: Any, *arguments: Any, backend: str = "sgd") -> Contestant:
    """Builds the problem and solves it at default settings. Compiles first, on a few rows."""
    few = slice(None, None, max(len(y) // 1000, 1))
    rr.solve(kind(X[few], y[few], *arguments), backend, tol=0.1, random_state=0)
    return lambda seed: rr.solve(kind(X, y, *arguments), backend, random_state=seed)


def excess(problem: Any, results: list[rr.Result]) -> str:
    """How far F ends above a long run, which goes on from the best of them."""
    best = min(results, key=lambda result: result.objective)
    long = rr.solve(problem, "fastest", init=best, tol=1e-3, max_iter=_LONG_RUN, random_state=0)
    above = [result.objective / long.objective - 1 for result in results]
    return f"F above a long run's {long.objective:.5f}: median {np.median(above):.2%}, worst {max(above):.2%}"


def peak_memory(run: Contestant) -> int:
    tracemalloc.start()
    run(SEED)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
