"""A run that has converged where losses tie at rank m goes on, if another way of breaking the ties leads down."""

import itertools
from dataclasses import replace

import numpy as np

from .._backends.base import MARGIN, Backend
from .._backends.choice import prover_for
from .._data import passes
from .._problems.linear import LinearObjective
from .._problems.objective import Objective, Point
from . import ties
from .loop import Move, Rules, passes_read

_COSTLY = 1e6  # multiplications in a pass, from which the six that tell tied rows apart would show


def _only_copies_tie(objective: Objective, point: Point, window: float) -> bool:
    """On large data, whether the tie at rank m is that of one repeated row. Only the tied rows are read."""
    if not (
        isinstance(objective, LinearObjective) and objective.loss.convex and objective.pass_work >= _COSTLY
    ):
        return False
    rows = np.flatnonzero((point.losses >= point.lam_hat - window) & (point.losses <= point.lam_hat + window))
    if len(rows) < 2:
        return False
    any_model = np.random.default_rng(0).normal(size=point.theta[:1].shape)
    scores, targets = objective.design.subset(rows).scores(any_model), objective.loss.subset(rows).y
    return bool((scores == scores[0]).all() and (targets == targets[0]).all())


def _linearizes_kinks(objective: Objective, rules: Rules) -> bool:
    """A top-k loss subtracts hinges, which end at their kinks. One tangent there hides ways down that "trim" finds."""
    is_top_k = isinstance(objective, LinearObjective) and not objective.loss.convex
    return is_top_k and rules.surrogate == "linearize"


def way_down(
    objective: Objective, point: Point, backend: Backend, rules: Rules, rng: np.random.Generator
) -> Move | None:
    """The first step that gains, among the subproblems at a point of rows in memory."""
    if objective.convex or objective.in_memory is not objective:
        return None
    F, tol = point.objective, rules.aim(backend) / MARGIN
    spread = point.lam_hat - point.lam if np.isfinite(point.lam_hat) else 0.0
    window = ties.window_for(abs(F) + abs(spread), objective.ranking.n)
    if objective.floor >= F or _only_copies_tie(objective, point, window):
        return None
    with passes.metered() as meter:
        choices = ties.choices(objective, point, window)
        trimmed = [objective.subproblem(point)] if _linearizes_kinks(objective, rules) else []
        if not (choices.number or trimmed):
            return None
        noise = objective.rounding(point.theta, point.scores)
        if objective.floor + noise >= F:  # an exact fit
            return None
        solver = prover_for(objective, backend) or backend
        for subproblem in itertools.chain(trimmed, choices.subproblems):
            answer = solver.solve(subproblem, tol, rng)
            after = objective.point(objective.pack(answer.coef, answer.intercept))
            if F - after.objective > tol * abs(F) + noise:
                answer = replace(answer, value=float(np.clip(answer.value, after.objective, F)))
                return Move(point, after, [answer], passes_read(meter, objective, solver))
    return None
