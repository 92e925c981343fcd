"""Starts for a `CustomProblem`. Each must be feasible, so each comes from cvxpy."""

import numpy as np

from ..._backends.exact import UNBOUNDED, Exact
from ..._problems.expressions import CustomObjective
from ..._ranking.convex import TopSum
from ..._support.types import Array, Expression
from .search import Start


def _fit(
    objective: CustomObjective, cost: Expression, unit: float, backend: Exact
) -> tuple[Array | None, str]:
    """A feasible minimiser of a cvxpy cost, and the last solver's verdict."""
    import cvxpy as cp

    model, status = objective.model(cost, unit), ""
    for attempt in backend.attempts(model):
        status = attempt.status
        if status in cp.settings.SOLUTION_PRESENT and np.isfinite(objective.point(model.theta()).objective):
            return model.theta(), status
        if status in (cp.INFEASIBLE, cp.UNBOUNDED):
            break
    return None, status


def _average(objective: CustomObjective, backend: Exact) -> Array:
    # Losses that can be negative may have an unbounded average although their range is bounded.
    for count in (objective.ranking.n, objective.ranking.size):
        theta, status = _fit(
            objective,
            TopSum(objective.ranking.weights, count).expression(objective.losses) / count + objective.penalty,
            1 / count,
            backend,
        )
        if theta is not None:
            return theta
    if "infeasible" in status:
        raise ValueError("The problem is infeasible: no point meets all of its constraints.")
    if "unbounded" in status:  # this last objective lies above F
        raise ValueError(UNBOUNDED)
    raise ValueError(f"No feasible start was found (the solver ended {status}). Give one as init.")


def custom_starts(
    objective: CustomObjective,
    init: str | Start,
    n_starts: int | None,
    backend: Exact,
    rng: np.random.Generator,
) -> list[Start]:
    import cvxpy as cp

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
            inside = 1e-6 * (cp.sum(objective.losses) + objective.penalty)  # keeps it within their domains
            nearest, _ = _fit(objective, cp.sum_squares(objective.flattened() - target) + inside, 1, backend)
            target = _average(objective, backend) if nearest is None else nearest
        starts = [Start(init, target)]
    for _ in range(0 if objective.convex else n_starts or 0):
        count = min(round(size * 5 ** rng.random()), max(objective.ranking.n // 2, 1))
        total = cp.sum(objective.losses[rng.choice(objective.ranking.n, count, replace=False)])
        theta, _ = _fit(objective, total / count + objective.penalty, 1 / count, backend)
        if theta is not None:
            starts.append(Start("subset", theta))
    return starts
