"""The inner loop of the paper's Algorithm 1, on the same kernel with everything else switched off."""

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..base import Solution, solution_at
from .preconditioner import identity
from .steps import Stage

_DRAWN = 100_000  # rows at a time, so that Python sees Ctrl-C


def published(subproblem: LinearSubproblem, step: float, steps: int, rng: np.random.Generator) -> Solution:
    start = subproblem.evaluate(subproblem.first)
    rows = subproblem.top.rows
    design = subproblem.objective.design
    unused = np.random.default_rng(0)  # the stage's own shuffling and probes, which must not take from `rng`
    stage = Stage(subproblem, start, rows, identity(design, unused), 1, unused, lam_scale=1.0)
    for done in range(0, steps, _DRAWN):
        stage.visit(rng.integers(len(rows), size=min(_DRAWN, steps - done)), step)
    end, work = subproblem.evaluate(stage.last), steps / design.n
    if end.value == np.inf:
        return solution_at(subproblem, start, work=work, failure=f"SGD diverged with step={step:g}")
    return solution_at(subproblem, end, work=work)
