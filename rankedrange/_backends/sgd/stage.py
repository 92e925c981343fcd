"""One stage of SGD: the kernel's state, from a start point over a fixed set of working rows.

Lemma 1 makes the subproblem a sum over rows of [s_i - lam]+. Each row keeps a cut, a linear lower
bound on its term. A step follows the sum of all cuts plus the change in those of the batch, as in
SAGA, so its noise vanishes at the optimum. At a kink a cut settles between the two sides, instead
of flipping from one to the other.
"""

import numpy as np

from ..._data import passes
from ..._problems.linear import LinearSubproblem
from ..._problems.subproblem import Evaluation
from ..._support.sizes import LONGEST_RUN, SCORE_WORK
from ..._support.threads import map_blocks
from ..._support.types import Array
from . import kernel
from .preconditioner import Preconditioner

CALL_WORK = 2e8  # multiplications in one kernel call: Python sees Ctrl-C several times a second
_CACHED = 4_000_000  # entries of X up to which memory order does not matter
_RUNS_PER_BATCH = 8  # at least, so that sorted data still mix
_CROWDED = 3  # working rows for each variable, up to which the cuts hinder each other most


class Stage:
    """Plain SGD, unless `use_cuts` is called."""

    def __init__(
        self,
        subproblem: LinearSubproblem,
        start: Evaluation,
        rows: Array,
        preconditioner: Preconditioner,
        batch: int,
        rng: np.random.Generator,
        lam_scale: float | None = None,
    ) -> None:
        objective, labels = subproblem.objective, subproblem.loss.width
        design = objective.design
        self.batch, self.rows, self.size = batch, rows, len(rows)
        # As many rows can lie at a kink as there are variables. Their cuts move together, and so move a row's score
        # by more than its own cut explains. Unless its reach allows for that, they swing for ever and prove nothing.
        self.crowding = 1 + min(_CROWDED * objective.variables / len(rows), 1)
        self._design, self._loss, self._start = design, subproblem.loss.kernel(), start
        self._leverage = preconditioner.leverage
        self._preconditioner = kernel.Preconditioner(
            preconditioner.whitening.centre, preconditioner.root, float(objective.fit_intercept)
        )
        weights = subproblem.top.weights[rows]
        unit = float(weights.mean())
        penalty = objective.penalty.rescaled(1, unit * len(rows) / subproblem.divisor)
        self._settings = kernel.SGDSettings(
            batch_size=batch,
            step=0.0,
            ridge=np.full(design.d, penalty.ridge),
            lasso=np.full(design.d, penalty.lasso),
            top_count=subproblem.count / unit,
            lam_scale=lam_scale_at(subproblem, start, rows) if lam_scale is None else lam_scale,
            variance_reduction=False,
        )
        theta = start.theta.copy()
        self._state = kernel.SGDState(
            theta=theta,
            average=theta.copy(),
            lam=np.array([start.lam]),
            steps_taken=np.zeros(1),
            cuts=np.zeros((1, labels + 2)),
            total_slope=-subproblem.linear_term / unit,
            total_mass=np.zeros(1),
            batch_slope=np.zeros_like(theta),
            gradient=np.empty(theta.shape[1]),
            whitened=np.empty(design.d),
            scores=np.empty((1, labels)),
            slope=np.empty(labels),
        )
        self._working = kernel.WorkingSet(
            rows,
            design.places(rows),
            np.zeros(len(rows)),
            weights / unit,
        )
        cached = design.n * design.row_size <= _CACHED
        self._run = 1 if cached else int(np.clip(batch // _RUNS_PER_BATCH, 1, LONGEST_RUN))
        self._run_starts = np.arange(0, len(rows), self._run)
        self._seed = rng.integers(2**63, size=1).astype(np.uint64)
        self._order = np.empty(0, dtype=np.int64)

    def use_cuts(self, cuts: Array, step: float) -> None:
        """Reduce variance with these (n, L + 2) cuts, updated in place. With a `step` of 0 they start as tangents."""
        rows, labels, start = self._working.rows, cuts.shape[1] - 2, self._start
        leverage, reach, weights = self._leverage(rows), self._working.reach, self._working.weights
        np.maximum(leverage, min(leverage.mean(), self.batch), out=reach)
        reach += 2  # the intercept and lam add 1 each
        reach *= self.crowding / self.batch * weights
        lam_scale, scores = self._settings.lam_scale, np.asarray(start.scores)

        def task(part: slice) -> None:
            # All cuts now move at once, with no answer from theta in between: the most crowded case.
            far, scratch = 2 / self.crowding * step * reach[part], np.empty(labels)
            kernel.move_cuts(self._loss, rows[part], scores, start.lam, lam_scale, far, cuts, scratch)

        list(map_blocks(task, len(rows), SCORE_WORK * labels))
        self._state = self._state._replace(cuts=cuts)
        self._settings = self._settings._replace(variance_reduction=True)

    def _add_up_cuts(self) -> None:
        """It takes a pass over the working rows, which a stage that is made only for a proof never needs."""
        state, weights = self._state, self._working.weights
        own = state.cuts.take(self.rows, axis=0)
        state.total_mass[0] = np.einsum("i,i->", own[:, -2], weights)
        state.total_slope[:] += self._design.combine(self.rows, own[:, :-2] * weights[:, None])

    @property
    def last(self) -> Array:
        return self._state.theta.copy()

    @property
    def average(self) -> Array:
        """Weighted by the cube of the step's number, so that the early ones are soon forgotten."""
        average = self._state.average.copy()
        if self._settings.lasso.any():  # the early ones would blur the zeros
            dropped = average[:, :-1] * (self._state.theta[:, :-1] == 0)
            average -= np.column_stack([dropped, -(dropped * self._preconditioner.centre).sum(axis=1)])
        return average

    @property
    def lam(self) -> float:
        return float(self._state.lam[0])

    @property
    def batches_per_epoch(self) -> int:
        return -(-self.size // self.batch)

    def advance(self, batches: int, step: float) -> None:
        if self._settings.variance_reduction and not self._state.steps_taken[0]:
            self._add_up_cuts()
        row_work = self._design.row_size + SCORE_WORK
        batch_work = (self.batch * row_work + self._preconditioner.root.size) * len(self._state.theta)
        per_call = max(int(CALL_WORK / batch_work), 1)
        for done in range(0, batches, per_call):
            self.visit(self._next(min(per_call, batches - done) * self.batch), step)

    def visit(self, order: Array, step: float) -> None:
        """Take steps on these positions in the working set, a batch at a time."""
        design, settings = self._design, self._settings._replace(step=float(step))
        parts = self._loss, self._preconditioner, self._working, self._state, settings
        passes.read(len(order))
        kernel.sgd(*design.arrays, *parts, order)

    def _next(self, count: int) -> Array:
        """The next positions in an endless sequence of shuffled epochs."""
        if len(self._order) < count:
            more = np.empty(-((len(self._order) - count) // self.size) * self.size, dtype=np.int64)
            kernel.shuffle_runs(self._run_starts, self._run, self.size, self._seed, more)
            self._order = np.concatenate([self._order, more]) if len(self._order) else more
        order, self._order = self._order[:count], self._order[count:]
        return order


def lam_scale_at(subproblem: LinearSubproblem, start: Evaluation, rows: Array) -> float:
    """lam moves like one more intercept, in the units that a score has at the threshold."""
    if subproblem.top.takes_all:
        return 0.0
    edge = rows[[np.abs(start.unclipped[rows] - start.lam).argmin()]]
    return float(np.square(subproblem.loss.subset(edge).gradient(start.scores[edge])).sum())
