"""SGD as the user set it: one stage over all kept rows, with a given step, schedule and number of epochs."""

from collections.abc import Iterable

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..base import Solution, solution_at
from ..bound import SOURCE
from .run import DIVERGED, Run


def scheduled(
    run: Run, subproblem: LinearSubproblem, step: float | None, factors: Iterable[float]
) -> Solution:
    run.tracer.begin()
    run.begin(subproblem)
    start, rows, epochs = subproblem.evaluate(subproblem.first), subproblem.top.rows, 0
    step = float(step or run.first_step(start, rows))
    stage = run.stage(start, rows, run.preconditioner(start, rows, step), step)
    for factor in factors:
        run.advance(stage, stage.batches_per_epoch, step * factor)
        epochs += 1
        if not (np.isfinite(stage.lam) and np.isfinite(stage.last).all()):
            break
    end = subproblem.evaluate(stage.average)
    work, trace = (
        epochs * stage.batches_per_epoch * stage.batch / subproblem.objective.design.n,
        run.tracer.trace(),
    )
    if end.value > DIVERGED * start.value + subproblem.objective.floor:
        failure = (
            f"SGD diverged with step={step:g}, the surrogate going from {start.value:.4g} to {end.value:.4g}; "
            "use a smaller step, or leave it to adapt"
        )
        return solution_at(subproblem, start, work=work, trace=trace, settled=False, failure=failure)
    best = end if end.value < start.value else start
    bound = min(run.lower_bound(end), best.value)
    return solution_at(subproblem, best, work=work, trace=trace, lower_bound=bound, bound_source=SOURCE)
