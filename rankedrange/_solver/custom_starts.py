"""Starts for a `CustomProblem`. Each must be feasible, so each comes from cvxpy."""

from typing import Any

import numpy as np

from .._backends.base import Backend
from .._backends.exact import UNBOUNDED, Exact
from .._base.types import Array
from .._problems.base import top_sum
from .._problems.custom import CustomProblem
from .search import Start


def _fit(problem: CustomProblem, objective: Any, unit: float, backend: Exact) -> tuple[Array | None, str]:
    """A feasible minimiser of a cvxpy objective, and the last solver's verdict."""
    import cvxpy as cp

    model, status = problem._model(objective, unit), ""
    for _, status in backend._attempts(model):
        if status in cp.settings.SOLUTION_PRESENT and np.isfinite(problem._point(model.theta()).objective):
            return model.theta(), status
        if status in (cp.INFEASIBLE, cp.UNBOUNDED):
            break
    return None, status


def _average(problem: CustomProblem, backend: Exact) -> Array:
    # Losses that can be negative may have an unbounded average although their range is bounded.
    for count in (problem.n, problem._k - problem._m):
        theta, status = _fit(
            problem, top_sum(problem._losses, count) / count + problem.penalty, 1 / count, backend
        )
        if theta is not None:
            return theta
    if "infeasible" in status:
        raise ValueError("The problem is infeasible: no point meets all of its constraints.")
    if "unbounded" in status:  # this last objective lies above F
        raise ValueError(UNBOUNDED)
    raise ValueError(f"No feasible start was found (the solver ended {status}). Set the variables' values.")


def custom_starts(
    problem: CustomProblem,
    init: str | Start,
    n_starts: int | None,
    backend: Backend,
    rng: np.random.Generator,
) -> list[Start]:
    import cvxpy as cp

    assert isinstance(backend, Exact)
    current, size = problem._read(), sum(variable.size for variable in problem.variables)
    if isinstance(init, Start):
        field = [init]
    elif init == "auto" and current is not None and np.isfinite(problem._point(current).objective):
        field = [Start("given", current)]
    elif init in ("auto", "average"):
        field = [Start("average", _average(problem, backend))]
    elif init == "central":
        raise ValueError(
            "init='central' needs features, which a CustomProblem lacks: use 'average' or n_starts."
        )
    else:
        # The feasible point nearest to the one asked for.
        target = np.zeros(size) if init == "zeros" else rng.normal(size=size)
        if not np.isfinite(problem._point(target).objective):
            inside = 1e-6 * (cp.sum(problem._losses) + problem.penalty)  # keeps it within their domains
            nearest, _ = _fit(problem, cp.sum_squares(problem._flattened() - target) + inside, 1, backend)
            target = _average(problem, backend) if nearest is None else nearest
        field = [Start(init, target)]
    for _ in range(0 if problem._convex else n_starts or 0):
        count = min(round(size * 5 ** rng.random()), max(problem.n // 2, 1))
        total = cp.sum(problem._losses[rng.choice(problem.n, count, replace=False)])
        theta, _ = _fit(problem, total / count + problem.penalty, 1 / count, backend)
        if theta is not None:
            field.append(Start("subset", theta))
    return field
