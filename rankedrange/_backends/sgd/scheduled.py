"""SGD as the user set it: one stage over all kept rows, with a given step, schedule and number of epochs."""

from collections.abc import Iterable

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..base import Solution
from .control import DIVERGED
from .run import Run


def scheduled(
    run: Run, subproblem: LinearSubproblem, step: float | None, factors: Iterable[float]
) -> Solution:
    start, rows, floor = run.begin(subproblem), subproblem.top.rows, subproblem.objective.floor
    step = float(step or run.first_step(start, rows))
    stage = run.stage(start, rows, run.preconditioner(start, rows, step), step)
    for factor in factors:
        run.advance(stage, stage.batches_per_epoch, step * factor)
        if not (np.isfinite(stage.lam) and np.isfinite(stage.last).all()):
            break
    end = subproblem.evaluate(stage.average)
    if end.value > DIVERGED * start.value + floor:
        failure = (
            f"SGD diverged with step={step:g}, the surrogate going from {start.value:.4g} to {end.value:.4g}; "
            "use a smaller step, or leave it to adapt"
        )
        return run.solution(start, settled=False, failure=failure)
    return run.solution(end if end.value < start.value else start)
