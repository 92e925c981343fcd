"""Carrying a subsample's answer over to all rows, when few of them are in the range.

Such an answer is overfitted, and DCA leaves it slowly: the rows that it misfits are set aside, and
so cannot pull it back. Plain SGD that ignores a row only while its loss is above lam_hat redraws
that line at every step. It has no descent guarantee, so it only ever improves a start.
"""

import numpy as np

from .._base.ranking import kth_largest
from .._problems.base import Point
from .._problems.linear import LinearProblem
from . import metric
from .stage import Stage, evaluate

_ROUNDS, _EPOCHS = 4, 4


def _band(problem: LinearProblem, point: Point) -> tuple[int, int]:
    """The ranks between which lie the rows in the range with a loss above 0, and as many nearby."""
    active = max(min(problem._k, int(np.count_nonzero(point.losses))) - problem._m, 0)
    spare = active // 2 + 20 * point.theta.size
    return problem._m - spare, problem._m + active + 2 * spare


def suits(problem: LinearProblem, point: Point) -> bool:
    first, last = _band(problem, point)
    return problem._m > 0 and problem._loss.convex and last - first < problem.n / 4


def glide(problem: LinearProblem, point: Point, step: float, rng: np.random.Generator) -> tuple[Point, float]:
    """A point that is no worse, and the step reached."""
    for _ in range(_ROUNDS):
        first, last = _band(problem, point)
        unclipped = problem._loss.unclipped(point.scores)
        high = kth_largest(unclipped, first) if first > 0 else np.inf
        rows = np.flatnonzero(
            (unclipped <= high) & (unclipped >= kth_largest(unclipped, min(last, problem.n)))
        )
        subproblem = problem._subproblem(point, "trim")
        start = evaluate(subproblem, point.theta, point.scores)
        fitted = metric.fit(subproblem, metric.extremeness(problem, start.scores, rows), rows, step, rng)
        stage = Stage(subproblem, start, rows, fitted, fitted.batch, rng, ceiling=point.lam_hat)
        stage.advance(_EPOCHS * len(rows) // stage.batch + 1, step)
        with np.errstate(all="ignore"):
            found = problem._point(stage.average)
        point, step = found if found.objective < point.objective else point, step / 2
    return point, step
