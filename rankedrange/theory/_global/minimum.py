"""`global_minimum`: choose the searches, run them against the clock, and say what was proved."""

import itertools
import math
import time
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from ..._problems.aorr import AoRRProblem
from ..._problems.base import objective_of
from ..._problems.linear import LinearObjective
from ..._ranking.selection import are_counts
from ..._solver.result import Result
from ..._solver.solve import quiet_solve
from ..._support import checks
from . import boxes, rows
from .enclosure import UnboundedSearchError
from .incumbent import Incumbent, backend_for

_SEARCHES = {"boxes": boxes.search, "rows": rows.search}
_FINE_TOL, _COARSE_TOL = 1e-7, 1e-4  # at a kink, boxes need many times as long for the first
_HEAD_START = 100  # turns for boxes alone: they settle most problems in the plane, and the first are cheap
_QUIET_SECONDS = 2.0  # a search that ends sooner shows no progress bar unless asked to


def _usable(objective: LinearObjective, search: str, max_subsets: float) -> list[str]:
    obstacles = {"boxes": boxes.obstacle(objective), "rows": rows.obstacle(objective, max_subsets)}
    wanted = list(obstacles) if search == "auto" else [search]
    if usable := [name for name in wanted if obstacles[name] is None]:
        return usable
    reasons = " ".join(f"The search over {name} {obstacles[name]}." for name in wanted)
    raise ValueError(
        f"{objective.problem!r} is too large for global_minimum. {reasons} "
        "Use solve with n_starts for an upper bound."
    )


def _turns(names: list[str], objective: LinearObjective) -> Iterator[str]:
    """Which is faster is hard to foresee. By taking turns, two searches need about twice the better's time."""
    head_start = min(rows.subsets(objective) - 1, _HEAD_START) if len(names) > 1 else 0
    return itertools.chain(["boxes"] * head_start, itertools.cycle(names))


def _race(names: list[str], best: Incumbent, bar: tqdm) -> tuple[float, str | None]:
    """The lower bound, and the search that finished, if one did in time."""
    running: dict[str, Generator[float, None, float]] = {name: _SEARCHES[name](best) for name in names}
    proven = 0.0
    for name in _turns(names, best.objective):
        if best.cutoff <= 0:  # no loss is negative
            return 0.0, name
        if best.out_of_time:
            break
        try:
            proven = max(proven, next(running[name])) if name in running else proven
        except StopIteration as finished:
            return max(proven, finished.value), name
        except UnboundedSearchError:
            del running[name]
            if not running:
                raise
        bar.set_postfix_str(f"{proven:.6g} <= F <= {best.point.objective:.6g}", refresh=False)
        bar.update(best.work.total() - bar.n)
    return proven, None


def _message(best: Incumbent, winner: str | None, lower_bound: float) -> str:
    if winner is None:
        return (
            f"Unproved: time ran out with the global minimum between {lower_bound:.6g} and this model's "
            f"{best.point.objective:.6g}. Raise time_limit or tol."
        )
    if best.cutoff <= 0:
        return "The global minimum: F is 0, to within rounding."
    if winner == "boxes":
        return (
            f"The global minimum, certified to {best.tol:g} by {best.work['boxes']:,} boxes of coefficients."
        )
    solved, choices = best.work["convex problems"], rows.subsets(best.objective)
    return f"The global minimum, certified by {solved} convex problems for {choices:,} choices of rows."


def _limit(name: str, value: float | None) -> float:
    return math.inf if value is None or value == math.inf else checks.number(name, value, positive=True)


def global_minimum(
    problem: AoRRProblem,
    *,
    max_subsets: float = 1_000_000,
    tol: float | None = None,
    time_limit: float | None = 60,
    search: str = "auto",
    init: object = None,
    verbose: bool | None = None,
) -> Result:
    """The global minimiser of F, with a proof, by branch and bound.

    Parameters
    ----------
    problem : AoRRProblem
        What is minimised.
    max_subsets : float
        The search over rows is not used if there are more ways than this to choose m of the n rows.
    tol : float, optional
        Prove that no model is better by this share of F. By default 1e-7 for problems small enough
        for the search over rows, and otherwise 1e-4.
    time_limit : float or None
        Seconds, after which the best point is returned as "unproved". The step in hand is finished first.
    search : {"auto", "boxes", "rows"}
        Boxes of coefficients suit any m, with up to 8 coefficients and one score a row. Rows suit a
        tiny m, with n * L * (d + 20) up to 10,000. If both apply, "auto" lets them take turns.
    init : Result or (coef, intercept), optional
        The point to beat at first. By default, DCA's from the average-loss model.
    verbose : bool, optional
        Whether to show a progress bar. By default one appears after two seconds.

    Returns
    -------
    Result
        Its status is "converged" or "unproved". Either way no model's F is below its `lower_bound`.
        The answer is returned as it is, even if it is a constant or sets a class aside. The history
        lists each improvement, with boxes and convex problems as the inner work.

    Raises
    ------
    ValueError
        If neither search can take the problem.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> best = rr.theory.global_minimum(problem, tol=1e-2)
    >>> bool(best.lower_bound >= 0.98 * best.objective)
    True
    """
    began = time.perf_counter()
    if not isinstance(problem, AoRRProblem):
        raise ValueError(f"problem is a {type(problem).__name__}: global_minimum takes an AoRRProblem.")
    if checks.is_dask(problem.X):
        raise ValueError(
            "global_minimum cannot take Dask data: it is for small problems. rr.solve and rr.verify can."
        )
    if not objective_of(problem).ranking.is_flat:
        raise ValueError(
            "global_minimum takes no spectrum and no groups. Use rr.solve, with n_starts unless the problem is convex."
        )
    if not are_counts(objective_of(problem).ranking.weights):
        raise ValueError(
            "global_minimum takes no sample_weight and no m by class. Repeat the rows, and give one m."
        )
    max_subsets, seconds = _limit("max_subsets", max_subsets), _limit("time_limit", time_limit)
    objective, shown = objective_of(problem), verbose is None or checks.flag("verbose", verbose)
    names = _usable(objective, checks.choice("search", search, ["auto", *_SEARCHES]), max_subsets)
    if tol is None:
        tol = _FINE_TOL if rows.obstacle(objective, max_subsets) is None else _COARSE_TOL
    tol, backend = checks.fraction("tol", tol), backend_for(objective)
    if init is None:
        init = quiet_solve(
            problem, backend, init="average", callback=lambda step: step.seconds > seconds, random_state=0
        )[0]
    best = Incumbent(objective, objective.given("init", init), tol, began, seconds)
    with tqdm(
        desc="global minimum", unit=" bounds", delay=0 if verbose else _QUIET_SECONDS, disable=not shown
    ) as bar:
        proven, winner = _race(names, best, bar)
    if winner is not None:  # the best point is only within tol of the minimum, or of an exact fit
        best.polish()
    lower_bound, value = min(max(proven, 0.0), best.point.objective), best.point.objective
    return best.result(
        status="unproved" if winner is None else "converged",
        message=_message(best, winner, lower_bound),
        backend="exact" if winner == "rows" else backend.name,
        surrogate="trim",
        start="global",
        gap=1 - lower_bound / value if value else 0.0,
        lower_bound=lower_bound,
    )


def global_rate(
    problems: Iterable[AoRRProblem],
    minima: Iterable[Result] | None = None,
    rtol: float = 1e-3,
    **options: Any,
) -> float:
    """The share of `problems` on which `solve(problem, **options)` ends within `rtol` of the global minimum.

    Pass their `minima`, from `global_minimum`, to reuse them across settings. Where a minimum is
    "unproved", only a solve within `rtol` of its lower bound counts.

    Examples
    --------
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.make_outlier(random_state=0)
    >>> rr.theory.global_rate([rr.AoRRProblem(X, y, m=1, alpha=1e-2)], backend="newton", random_state=0)
    1.0
    """
    problems = list(problems)
    if not problems:
        raise ValueError("problems is empty: it must hold at least one AoRRProblem.")
    found = map(global_minimum, problems) if minima is None else minima
    least = (best.lower_bound if best.status == "unproved" else best.objective for best in found)
    pairs = zip(problems, least, strict=True)
    hits = [quiet_solve(p, **options)[0].objective <= value * (1 + rtol) + 1e-9 for p, value in pairs]
    return float(np.mean(hits))
