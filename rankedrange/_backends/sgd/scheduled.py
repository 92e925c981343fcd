"""SGD as the user set it: one stage over all kept rows, with a given step, schedule and number of epochs."""

from collections.abc import Iterable

import numpy as np

from ..._objective.linear import LinearSubproblem
from ..base import Solution
from .adaptive import Adaptive
from .control import DIVERGED
from .run import Run

_STALLED = 1e-2  # how far above a subproblem's minimum a fixed step may come to rest and count as converged


def scheduled(
    run: Run, subproblem: LinearSubproblem, tol: float, step: float | None, factors: Iterable[float]
) -> Solution:
    start, rows, floor = run.begin(subproblem), subproblem.top.rows, subproblem.objective.floor
    step = float(step or run.first_step(start, rows))
    stage = run.stage(start, rows, run.preconditioner(rows, run.extremeness(start, rows), step), step)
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
    best = end if end.value < start.value else start
    if start.value - end.value > tol * start.value:
        return run.solution(best, settled=False)

    # No gain may mean the minimum, or a step too small or too noisy to get there. Find out which.
    fresh = subproblem.objective.subproblem(subproblem.anchor, subproblem.surrogate)
    reachable = Adaptive(Run(subproblem.objective, run.rng)).minimize(fresh, _STALLED / 10).value
    if best.value - reachable <= _STALLED * best.value + floor:
        return run.solution(best, settled=True)
    failure = (
        f"SGD stalled with step={step:g} at {best.value:.4g}, where the surrogate can reach {reachable:.4g}; "
        "change the step or the epochs, or leave them to adapt"
    )
    return run.solution(best, settled=False, failure=failure)
