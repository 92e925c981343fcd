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
    few = slice(None, None, 10)
    rr.solve(kind(X[few], y[few], *arguments), backend, tol=0.1, random_state=0)
    return lambda seed: rr.solve(kind(X, y, *arguments), backend, random_state=seed)


def excess(problem: Any, **turns: list[rr.Result]) -> str:
    """How far each contestant's F ends above a long run, which goes on from the best turn of all."""
    best = min((result for results in turns.values() for result in results), key=lambda r: r.objective)
    long = rr.solve(problem, "fastest", init=best, tol=1e-3, max_iter=_LONG_RUN, random_state=0)
    texts = []
    for name, results in turns.items():
        above = [result.objective / long.objective - 1 for result in results]
        proof = f"gap {max(r.gap for r in results):.2%} by {sorted({r.backend for r in results})}"
        texts.append(f"{name} excess median {np.median(above):.2%}, worst {max(above):.2%}, {proof}")
    return "; ".join(texts)


def peak_memory(run: Contestant) -> int:
    tracemalloc.start()
    run(SEED)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
