"""A run that has converged where losses tie at rank m goes on, if another way of breaking the ties leads down."""

from dataclasses import replace

import numpy as np

from .._backends.base import Backend
from .._backends.choice import prover_for
from .._data import passes
from .._problems.objective import Objective, Point
from . import ties
from .loop import Move, Rules, passes_read

_MARGIN = (
    4  # a gain counts from this much below the gap aimed for, so that none is left that `verify` would find
)


def way_down(
    objective: Objective, point: Point, backend: Backend, rules: Rules, rng: np.random.Generator
) -> Move | None:
    """The first step that gains, among the subproblems at a point of rows in memory."""
    if objective.convex or getattr(objective, "sample", objective) is not objective:
        return None
    F, tol = point.objective, rules.aim(backend) / _MARGIN
    spread = point.lam_hat - point.lam if np.isfinite(point.lam_hat) else 0.0
    window = ties.window_for(abs(F) + abs(spread), objective.ranking.n)
    with passes.metered() as meter:
        choices = ties.choices(objective, point, window) if objective.floor < F else ties.NO_TIES
        if not choices.number or F - objective.floor <= (
            noise := objective.rounding(point.theta, point.scores)
        ):
            return None
        solver = prover_for(objective, backend) or backend
        for subproblem in choices.subproblems:
            answer = solver.solve(subproblem, tol, rng)
            after = objective.point(objective.pack(answer.coef, answer.intercept))
            if F - after.objective > tol * abs(F) + noise:
                answer = replace(answer, value=float(np.clip(answer.value, after.objective, F)))
                return Move(point, after, [answer], passes_read(meter, objective, solver))
    return None
