"""One stage of SGD: the kernel's state, from a start point over a fixed set of working rows.

Lemma 1 makes the subproblem a sum over rows of [s_i - lam]+. Each row keeps a cut, a linear lower
bound on its term. A step follows the sum of all cuts plus the change in those of the batch, as in
SAGA, so its noise vanishes at the optimum. At a kink a cut settles between the two sides, instead
of flipping from one to the other.
"""

from typing import NamedTuple

import numpy as np

from .._base import kernels
from .._base.threads import map_blocks
from .._base.types import Array
from .._problems.linear import LinearSubproblem
from .metric import Metric

_CALL_WORK = 2e8  # multiplications in one kernel call: Python sees Ctrl-C several times a second
_CACHED = 4_000_000  # entries of X up to which memory order does not matter


class Iterate(NamedTuple):
    theta: Array
    scores: Array
    value: float
    lam: float
    unclipped: Array


def evaluate(subproblem: LinearSubproblem, theta: Array, scores: Array | None = None) -> Iterate:
    with np.errstate(all="ignore"):  # a diverged point is reported through its value
        scores = subproblem.problem._scores(theta) if scores is None else scores
        value, lam, unclipped = subproblem._measure(theta, scores)
    if subproblem._count == len(scores) - len(subproblem._dropped):
        lam = 0.0  # the range has no lower end; losses are not negative, so 0 is a minimiser
    sound = np.isfinite(value) and np.isfinite(theta).all()
    return Iterate(theta, scores, value if sound else np.inf, lam, unclipped)


class Stage:
    """Plain SGD, unless `use_cuts` is called. Rows are ignored while their loss is above `ceiling`."""

    def __init__(
        self,
        subproblem: LinearSubproblem,
        start: Iterate,
        rows: Array,
        metric: Metric,
        batch: int,
        rng: np.random.Generator,
        ceiling: float = np.inf,
    ) -> None:
        problem, loss = subproblem.problem, subproblem._loss
        design, labels = problem._design, loss.width
        self._design, self._loss, self.batch, self.size = design, subproblem._kernel, batch, len(rows)
        self._start, self._leverage = start, metric.leverage
        self._metric = metric.centre, metric.inverse, float(problem.fit_intercept)

        # lam moves like one more intercept, in the units that a score has at the threshold.
        lam_scale = 0.0
        if subproblem._count < len(rows):
            edge = rows[[np.abs(start.unclipped[rows] - start.lam).argmin()]]
            lam_scale = float(np.square(loss.subset(edge).gradient(start.scores[edge])).sum())
        self._shape = lam_scale, ceiling
        self._constants = (
            problem.alpha * subproblem._divisor / len(rows),
            float(subproblem._count),
            self._shape,
        )

        theta = start.theta.copy()
        if design.columns is not None and problem.alpha:
            unused = np.ones(design.d + 1, dtype=bool)
            unused[design.columns] = unused[-1] = False
            theta[:, unused] = 0
        total, scalars = -subproblem._tilt_gradient, np.array([start.lam, 0.0, 0.0, 0.0])
        scratch = np.empty((2, labels, len(metric.centre)))
        self._state = theta, theta.copy(), total, np.zeros_like(theta), scalars, *scratch
        self._rows, self._reach, self._cuts = rows, np.zeros(len(rows)), np.zeros((1, labels + 2))
        self._places = design.places(rows)

        # Large data are visited in short runs of neighbouring rows, which share pages.
        self._run = 1 if design.n * design.row_size <= _CACHED else min(max(batch // 8, 1), 16)
        self._starts = np.arange(0, len(rows), self._run)
        self._seed = rng.integers(2**63, size=1).astype(np.uint64)
        self._order = np.empty(0, dtype=np.int64)

    def use_cuts(self, cuts: Array, stale: Array, step: float) -> None:
        """Reduce variance with these (n, L + 2) cuts, updated in place. `stale` rows get new ones."""
        rows, labels = self._rows, cuts.shape[1] - 2
        # How far a unit change in a row's slope moves its own score, per unit of step.
        leverage = self._leverage(rows)
        self._reach = (np.maximum(leverage, min(leverage.mean(), self.batch)) + 2) / self.batch
        # All cuts now move at once, with no answer from theta in between, so only half as far.
        reach, scores = np.where(stale, 0, 2 * step * self._reach), np.ascontiguousarray(self._start.scores)

        def task(part: slice) -> None:
            lam, scratch = self._start.lam, np.empty(labels)
            kernels.move_cuts(self._loss, rows[part], scores, lam, reach[part], self._shape, cuts, scratch)

        list(map_blocks(task, len(rows), 100 * labels))
        self._cuts, own = cuts, cuts.take(rows, axis=0)
        total, scalars = self._state[2], self._state[4]
        total += self._design.combine(rows, own[:, :labels])
        scalars[1], scalars[3] = own[:, labels].sum(), 1

    @property
    def last(self) -> Array:
        return self._state[0].copy()

    @property
    def average(self) -> Array:
        """Weighted by the cube of the step's number, so that the early ones are soon forgotten."""
        return self._state[1].copy()

    @property
    def lam(self) -> float:
        return float(self._state[4][0])

    def slopes(self, rows: Array) -> Array:
        return self._cuts.take(rows, axis=0, mode="clip")[:, :-2]

    def advance(self, batches: int, step: float) -> None:
        design, labels = self._design, len(self._state[0])
        batch_work = (self.batch * (design.row_size + 50) + self._metric[1].size) * labels
        working = self._rows, self._places, self._reach, self._cuts, np.empty((1, labels)), np.empty(labels)
        while batches > 0:
            taken = min(batches, max(int(_CALL_WORK / batch_work), 1))
            order = self._next(taken * self.batch)
            settings = self.batch, step, *self._constants
            kernels.sgd(
                *design.arrays,
                design.columns,
                self._loss,
                self._metric,
                working,
                self._state,
                order,
                settings,
            )
            batches -= taken

    def _next(self, count: int) -> Array:
        """The next positions in an endless sequence of shuffled epochs."""
        if len(self._order) < count:
            more = np.empty(-((len(self._order) - count) // self.size) * self.size, dtype=np.int64)
            kernels.shuffle_runs(self._starts, self._run, self.size, self._seed, more)
            self._order = np.concatenate([self._order, more]) if len(self._order) else more
        order, self._order = self._order[:count], self._order[count:]
        return order
