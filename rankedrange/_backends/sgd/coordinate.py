"""Dual coordinate steps, for sparse or wide data: one row at a time, with no d x d matrix and no step to tune.

Under an L2 penalty the rows' cuts fix the weights, as the minimiser of their sum plus the penalty. A step moves one
row's cut as far towards its tangent as raises that minimum most, and the weights with it. This is the dual bound.

The intercept and lam have no penalty. They get a proximal term instead, whose centre follows them after each sweep,
as in the method of multipliers. It changes the way, and not where it leads.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from ..._data import passes
from ..._data.kernels import add_row, fetch_row, prefetch, score_row
from ..._data.whitening import MOST_COLUMNS
from ..._losses.kernels import KernelLoss, row_loss
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.compiling import borrowed, compiled, inner
from ..._support.sizes import TYPICAL_ROWS
from ..._support.types import Array, Indices
from ..base import Tolerance
from .cuts import RowCuts
from .kernel import move_cut, swap_slopes
from .proximal import UNPENALISED
from .stages import Method
from .steps import CALL_WORK, lam_scale_at, shuffle
from .tracing import Tracer

_SWEEPS, _EPOCHS = 2, 3  # in a stage, and a sweep's most visits in epochs. Judging a stage takes two passes
# The epochs needed grow with a row's reach, unless there are about as many columns as rows to fit.
_SHORT_REACH, _ROWS_PER_COLUMN = 10, 3


def suit(objective: LinearObjective) -> bool:
    """Where a full preconditioner would cost more than it saves, and these steps converge quickly."""
    design, ranking, penalty = objective.design, objective.ranking, objective.penalty
    if (
        penalty.l1
        or not penalty.curvature
        or (design.d <= MOST_COLUMNS and design.d**2 < design.n * design.row_size)
    ):
        return False
    if ranking.range_share * design.n <= _ROWS_PER_COLUMN * design.d:
        return True
    sample = design.subset(ranking.representatives(min(design.n, TYPICAL_ROWS)))
    reach = sample.squared_lengths(np.zeros(design.d)).mean() / (
        penalty.curvature * ranking.range_share * design.n
    )
    return bool(reach <= _SHORT_REACH)


class DualSteps(NamedTuple):
    """A change in a row's weighted slope moves the weights by `step` times its centred features."""

    theta: Array
    lam: Array  # of length 1. Below 0 it counts as 0
    step: float
    intercept_step: float
    lam_step: float
    centre: Array  # 0 for sparse rows, which centring would fill
    weights: Array  # of the rows
    reach: Array  # how far a unit change in a row's slope moves its own score
    scores: Array  # this and the next are scratch
    slope: Array


@inner
def _follow_cut(
    data: Array, indices: Indices, indptr: Indices, place: int, label: int, change: float, steps: DualSteps
) -> None:
    """Move one label's weights, for this change in the weighted slope of the row at `place`."""
    theta, d, shift = steps.theta, len(steps.centre), 0.0
    intercept = theta[label, d]
    if indptr is None:
        start, row = uint64(place * d), uint64(label)
        for j in range(uint64(d)):
            move = change * steps.step * (data[start + j] - steps.centre[j])
            theta[row, j] -= move
            shift += move * steps.centre[j]
    else:
        add_row(data, indices, indptr, place, -change * steps.step, theta, label)
    theta[label, d] = intercept + shift - change * steps.intercept_step


@compiled
def _sweep(
    data: Array,
    indices: Indices,
    indptr: Indices,
    places: Array,
    loss: KernelLoss,
    cuts: Array,
    steps: DualSteps,
    rows: Array,
    budget: int,
    seed: Array,
) -> int:
    """Shuffled epochs over `rows`, until at least `budget` have been visited. It returns how many were.

    A row whose cut stands still is left out of later epochs, if it lies further from lam than any whose cut moved.
    """
    loss, steps = borrowed((loss, steps))
    active, visits, band, slope = len(rows), 0, math.inf, steps.slope
    while visits < budget and active:
        shuffle(rows, active, seed)
        kept, widest = 0, 0.0
        for r in range(active):
            if r + 8 < active:
                prefetch(cuts, rows[r + 8] * cuts.shape[1])
                prefetch(steps.reach, rows[r + 8])
                prefetch(places, rows[r + 8])
                fetch_row(data, indices, indptr, len(steps.centre), places[rows[r + 4]])
            i, only = rows[r], r & 0  # a literal 0 would compile each callee a second time
            score_row(data, indices, indptr, places[i], steps.theta, steps.scores, only)
            value, lam = row_loss(loss, loss.marks, i, steps.scores, only, slope), max(steps.lam[0], 0.0)
            lam_step, reach = steps.lam_step * steps.weights[i], steps.reach[i]
            steps.lam[0] += lam_step * move_cut(
                value, slope, steps.scores, only, lam, lam_step / reach, reach, cuts, i
            )
            swap_slopes(loss, loss.marks, i, steps.scores[0], reach, cuts[i], slope)
            moved = False
            for label in range(len(slope)):
                if slope[label] != 0:
                    moved = True
                    _follow_cut(
                        data, indices, indptr, places[i], label, slope[label] * steps.weights[i], steps
                    )
            if moved:
                widest = max(widest, abs(value - lam))
            if moved or abs(value - lam) < band:
                rows[r], rows[kept] = rows[kept], i
                kept += 1
        visits, active, band = visits + active, kept, widest / 2
    return visits


class DualCoordinates(Method):
    def __init__(self, objective: LinearObjective, rng: np.random.Generator, tracer: Tracer) -> None:
        super().__init__(objective, rng, tracer)
        design, self._cuts = objective.design, RowCuts(objective)
        self._centre = np.zeros(design.d)
        if objective.fit_intercept and not design.sparse:
            self._centre = design.combine(np.arange(design.n), np.full((design.n, 1), 1 / design.n))[0, :-1]
        self._lengths = design.squared_lengths(self._centre)
        self._seed = rng.integers(2**63, size=1).astype(np.uint64)

    def begin(self, subproblem: LinearSubproblem, tolerance: Tolerance) -> None:
        super().begin(subproblem, tolerance)
        self._cuts.begin(subproblem)
        if not self._cuts.keep_only(subproblem.top.rows):
            self._cuts.seed(subproblem.evaluate(subproblem.first))
        self._steps: DualSteps | None = None
        self._epochs = 0

    def lower_bound(self, at: Evaluation) -> float:
        return self._cuts.lower_bound(at)

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        subproblem, design = self.subproblem, self.objective.design
        steps = self._steps = self._steps or self._first_steps(at)
        rows, loss, places = subproblem.top.rows.copy(), subproblem.loss.kernel(), design.places(slice(None))
        # A call lasts under a second, so that Python sees Ctrl-C.
        pieces = np.array_split(rows, int(len(rows) * design.row_size * len(steps.theta) / CALL_WORK) + 1)
        self._epochs = min(self._epochs + 1, _EPOCHS)  # after new ranks, one is often enough
        for _ in range(_SWEEPS):
            self._recentre(steps)
            if len(pieces) > 1:
                self.rng.shuffle(rows)
            for piece in pieces:
                visits = _sweep(
                    *design.arrays,
                    places,
                    loss,
                    self._cuts.table,
                    steps,
                    piece,
                    self._epochs * len(piece),
                    self._seed,
                )
                passes.read(visits)
                self.visits += visits
            self.tracer.epoch(
                subproblem, steps.step, steps.theta.copy(), steps.theta.copy(), max(steps.lam[0], 0)
            )
        end = subproblem.evaluate(steps.theta.copy())
        self._cuts.tighten(end)
        return end

    def _first_steps(self, at: Evaluation) -> DualSteps:
        """With the weights that the cuts give, and the intercept and lam of `at`."""
        subproblem, objective = self.subproblem, self.objective
        rows, weights = subproblem.top.rows, subproblem.weights
        step = 1 / (objective.penalty.curvature * subproblem.divisor)
        unpenalised = UNPENALISED * step * (np.median(self._lengths[rows]) or 1)
        intercept_step, lam_step = (
            unpenalised * objective.fit_intercept,
            unpenalised * lam_scale_at(subproblem, at, rows),
        )
        reach = np.maximum((step * self._lengths + intercept_step) * weights, 1e-100)

        pull = (
            objective.design.combine(rows, self._cuts.slopes[rows] * weights[rows, None])
            - subproblem.linear_term
        )
        W = -step * (pull[:, :-1] - pull[:, -1:] * self._centre)
        theta = np.column_stack(
            [W, at.theta[:, -1] + np.einsum("ij,j->i", at.theta[:, :-1] - W, self._centre)]
        )
        scratch = np.empty((1, len(W))), np.empty(len(W))
        return DualSteps(
            theta, np.array([at.lam]), step, intercept_step, lam_step, self._centre, weights, reach, *scratch
        )

    def _recentre(self, steps: DualSteps) -> None:
        """Move the proximal term's centre to the current intercept and lam. The cuts then pull them on from there."""
        slopes = np.einsum("i,ij->j", steps.weights, self._cuts.slopes) - self.subproblem.linear_term[:, -1]
        steps.theta[:, -1] -= steps.intercept_step * slopes
        excess = np.einsum("i,i->", steps.weights, self._cuts.mass) - self.subproblem.count
        steps.lam[0] = max(steps.lam[0], 0) + steps.lam_step * excess
