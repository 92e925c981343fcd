"""The certified global minimum of a small AoRR problem.

F is the least, over all ways to set m rows aside, of a convex problem on the rest. Branch and bound
decides row by row. Adding rows can only raise a top sum of non-negative losses, so the convex
problem on any rows that are certain to be kept bounds a whole branch from below. Branching
on the row that this bound's solution fits worst makes the bounds rise fast.
"""

import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._backends.exact import Exact
from .._base import checks
from .._base.penalty import Penalty
from .._base.range import Range
from .._base.types import Array
from .._problems.aorr import AoRRProblem
from .._solver.record import Recorder
from .._solver.result import Result
from .._solver.solve import quiet_solve

_GAP = 1e-7


def _relaxed(problem: AoRRProblem, kept: Array) -> tuple[float, Array]:
    """The least F counting only the `kept` rows, and where it is reached."""
    size = problem.k - problem.m
    count = min(size, len(kept))
    part = problem.parts.on_rows(kept).replace(
        range=Range(len(kept), count, 0), penalty=Penalty(problem.alpha * size / count)
    )
    found = Exact().solve(part.subproblem(part.point(part.origin())))
    if found.failure is not None:
        raise RuntimeError(f"The global minimum cannot be certified: {found.failure}.")
    return found.value * count / size, part.given("found", found)


def global_minimum(problem: AoRRProblem, *, max_subsets: float = 1_000_000) -> Result:
    """The global minimiser of F, certified to a relative 1e-7 beyond the convex solver's accuracy.

    It is refused at once if there are more than `max_subsets` ways to choose m of the n rows, or if
    n * L * (d + 20) is above 10,000. The bounds usually leave a small part of them to solve. The
    answer is returned as it is, even if it is a constant or sets a class aside. Its history lists
    each improvement, with the convex problems solved as the inner work.
    """
    if not isinstance(problem, AoRRProblem):
        raise ValueError(f"problem is a {type(problem).__name__}: global_minimum takes an AoRRProblem.")
    if max_subsets != np.inf:
        checks.number("max_subsets", max_subsets, positive=True)
    n, m, began = problem.n, problem.m, time.perf_counter()
    if problem.parts.conic_size > 10_000 or math.comb(n, m) > max_subsets:
        raise ValueError(
            f"This problem (n={n}, d={problem.d}, m={m}) is too large for global_minimum, which takes up to "
            f"max_subsets={max_subsets:,.0f} choices of m rows and n * L * (d + 20) up to 10,000. "
            "Use solve with n_starts for an upper bound."
        )
    best = problem.parts.point(problem.parts.given("init", quiet_solve(problem, "exact", init="average")[0]))
    record, solved, reported = Recorder(problem.parts, best, began), 0, 0
    first = best.objective
    none = np.zeros(n, dtype=bool)
    branches = [(none, none, best.losses, 0.0, False)]  # kept, set aside, losses and bound, whether kept grew
    while branches:
        kept, aside, losses, bound, grown = branches.pop()
        if bound >= best.objective * (1 - _GAP) - 1e-12 * first:
            continue
        if aside.sum() == m:
            kept, grown = ~aside, True
        if grown:
            bound, theta = _relaxed(problem, np.flatnonzero(kept))
            solved, point = solved + 1, problem.parts.point(theta)
            losses = point.losses
            if point.objective < best.objective:
                record.add(best, point, point.objective, solved - reported)
                best, reported = point, solved
        if kept.sum() < n - m:
            row = np.arange(n) == np.where(kept | aside, -np.inf, losses).argmax()
            branches += [(kept | row, aside, losses, bound, True), (kept, aside | row, losses, bound, False)]
    record.add(best, best, best.objective, solved - reported)
    message = (
        f"The global minimum, certified by {solved} convex problems for {math.comb(n, m):,} choices of rows."
    )
    return record.result(
        best, status="converged", message=message, backend="exact", surrogate="trim", start="global"
    )


def global_rate(
    problems: Iterable[AoRRProblem],
    minima: Iterable[Result] | None = None,
    rtol: float = 1e-3,
    **options: Any,
) -> float:
    """The share of `problems` on which `solve(problem, **options)` ends within `rtol` of the global minimum.

    Pass their `minima`, from `global_minimum`, to reuse them across settings.
    """
    problems = list(problems)
    if not problems:
        raise ValueError("problems is empty: it must hold at least one AoRRProblem.")
    pairs = zip(problems, map(global_minimum, problems) if minima is None else minima, strict=True)
    hits = [quiet_solve(p, **options)[0].objective <= best.objective * (1 + rtol) + 1e-9 for p, best in pairs]
    return float(np.mean(hits))
