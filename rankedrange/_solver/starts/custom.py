"""Starts for a `CustomProblem`. Each must be feasible, so each comes from cvxpy."""

from dataclasses import replace

import numpy as np

from ..._backends.base import minimize
from ..._backends.exact import Exact, attempts
from ..._problems.expressions import CustomObjective
from ..._ranking.rows import RowRanking
from ..._support.types import Array, Expression
from .search import Start

_INSIDE = 1e-6  # of the losses and the penalty, which keeps a start within their domains


def _fit(
    objective: CustomObjective, cost: Expression, unit: float, backend: Exact
) -> tuple[Array | None, str]:
    """A feasible minimiser of a cvxpy cost, and the last solver's verdict."""
    import cvxpy as cp

    model, status = objective.model(cost, unit), ""
    for attempt in attempts(backend.solvers, model):
        status = attempt.status
        if status in cp.settings.SOLUTION_PRESENT and np.isfinite(objective.point(model.theta()).objective):
            return model.theta(), status
        if status in (cp.INFEASIBLE, cp.UNBOUNDED):
            break
    return None, status


def _feasible_near(objective: CustomObjective, target: Array, backend: Exact) -> tuple[Array | None, str]:
    import cvxpy as cp

    inside = _INSIDE * (objective.weighted_sum(np.ones(objective.ranking.n)) + objective.penalty)
    return _fit(objective, cp.sum_squares(objective.flattened() - target) + inside, 1, backend)


def _average(objective: CustomObjective, backend: Exact) -> Array:
    ranking = objective.ranking
    mean = objective.weighted_sum(np.ones(ranking.n)) / ranking.n
    theta, status = _fit(objective, mean + objective.penalty, 1 / ranking.n, backend)
    if theta is not None:
        return theta
    theta, status = _feasible_near(objective, np.zeros(objective.dimension), backend)
    if theta is None and "infeasible" in status:
        raise ValueError("The problem is infeasible: no point meets all of its constraints.")
    if theta is None:
        raise ValueError(f"No feasible start was found (the solver ended {status}). Give one as init.")
    # Losses that can be negative may have an unbounded average although their range is bounded. This lies above F.
    above = replace(objective, ranking=RowRanking.plain(ranking.n, int(ranking.size), 0))
    return minimize(backend, above.subproblem(above.point(theta))).coef


def custom_starts(
    objective: CustomObjective,
    init: str | Start,
    n_starts: int | None,
    backend: Exact,
    rng: np.random.Generator,
) -> list[Start]:
    size = objective.dimension
    if isinstance(init, Start):
        starts = [init]
    elif init in ("auto", "average"):
        starts = [Start("average", _average(objective, backend))]
    elif init == "central":
        raise ValueError(
            "init='central' needs features, which a CustomProblem lacks: use 'average' or n_starts."
        )
    else:
        # The feasible point nearest to the one asked for.
        target = objective.projected(np.zeros(size) if init == "zeros" else rng.normal(size=size))
        if not np.isfinite(objective.point(target).objective):
            nearest, _ = _feasible_near(objective, target, backend)
            target = _average(objective, backend) if nearest is None else nearest
        starts = [Start(init, target)]
    for _ in range(0 if objective.convex else n_starts or 0):
        count = min(round(size * 5 ** rng.random()), max(objective.ranking.n // 2, 1))
        rows = rng.choice(objective.ranking.n, count, replace=False)
        total = objective.weighted_sum(np.bincount(rows, minlength=objective.ranking.n).astype(float))
        theta, _ = _fit(objective, total / count + objective.penalty, 1 / count, backend)
        if theta is not None:
            starts.append(Start("subset", theta))
    return starts
