"""SGD as the user set it: one stage of mini-batches over all kept rows, with nothing tuned and nothing retried."""

from collections.abc import Iterable

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..bound import lower_bound
from ..driver import Goal, Outcome, Watch
from .batches import DIVERGED, MiniBatches
from .preconditioner import Preconditioner
from .stage import Stage


def scheduled(
    batches: MiniBatches,
    subproblem: LinearSubproblem,
    goal: Goal,
    step: float | None,
    factors: Iterable[float],
) -> Outcome:
    """An epoch for each of the `factors` on the step."""
    batches.begin(subproblem, goal)
    start, rows, visits = subproblem.evaluate(subproblem.first), subproblem.top.rows, batches.visits
    step = float(step or batches.first_step(start, rows))
    stage = batches.new_stage(start, rows, batches.preconditioner(start, rows, step), step)
    for factor in factors:
        batches.advance(stage, stage.batches_per_epoch, step * factor)
        if not (np.isfinite(stage.lam) and np.isfinite(stage.last).all()):
            break
    end, work = subproblem.evaluate(stage.average), (batches.visits - visits) / subproblem.objective.design.n
    if end.value > DIVERGED * start.value + goal.floor:
        failure = (
            f"SGD diverged with step={step:g}, the surrogate going from {start.value:.4g} to {end.value:.4g}; "
            "use a smaller step, or leave it to adapt"
        )
        return Outcome(start, work=work, failure=failure)
    cuts = batches.cuts(end)  # without variance reduction there are none
    return Outcome(
        end if end.value < start.value else start, lower_bound(cuts) if len(cuts.shares) else -np.inf, work
    )


def published(
    subproblem: LinearSubproblem, step: float, steps: int, watch: Watch, rng: np.random.Generator
) -> Outcome:
    """The inner loop of the paper's Algorithm 1: single rows drawn with replacement, and the last iterate."""
    start = subproblem.evaluate(subproblem.first)
    rows = subproblem.top.rows
    design = subproblem.objective.design
    unused = np.random.default_rng(0)  # the stage's own shuffling and probes, which must not take from `rng`
    stage = Stage(subproblem, start, rows, Preconditioner.identity(design, unused), 1, unused, lam_scale=1.0)
    for done in range(0, steps, len(rows)):
        stage.visit(rng.integers(len(rows), size=min(len(rows), steps - done)), step)
        watch.epoch(subproblem, step, stage.last, stage.last, stage.lam)
    end, work = subproblem.evaluate(stage.last), steps / design.n
    if end.value == np.inf:
        return Outcome(start, work=work, failure=f"SGD diverged with step={step:g}")
    return Outcome(end, work=work)
