"""Dual coordinate steps on TKML's hinge, at the cost of each row's few active labels.

A row's cut has slopes only on its true labels and its best rivals. So the cuts are a sparse matrix, and a step reads
and writes only those labels' weights. A stage scores all labels once, to find the rivals that matter now, then takes
some epochs of steps (`sweep.py`) under a proximal term (`proximal.py`), and ends at their average.
"""

import numpy as np
import scipy.sparse as sp

from ..._data import passes
from ..._data.axes import principal_axes
from ..._losses.kernels import SKIPPED, TRUE
from ..._losses.leaders import mask_of
from ..._losses.marked import Marked, entry_rows
from ..._losses.tkml import TKML, as_top_k
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.types import Array
from .. import flows
from ..base import Tolerance
from .proximal import Proximal
from .stages import Method
from .steps import CALL_WORK
from .sweep import ActiveLabels, Steps, sweep_labels
from .tracing import Tracer

# In a stage. New ranks upset the first few. They double after a stage that gains little, so that slow progress shows.
_EPOCHS = 8, 32
_FIRST_REACH = 5.0  # several margins
_NEAR = 0.3  # of the margin: a label this far from violating it is followed too


def suit(objective: LinearObjective) -> bool:
    return isinstance(objective.loss, TKML) and objective.ranking.counts_all_kept


class LabelSweeps(Method):
    def __init__(self, objective: LinearObjective, rng: np.random.Generator, tracer: Tracer) -> None:
        super().__init__(objective, rng, tracer)
        # Dense features are often correlated, which the proximal term's diagonal metric can undo only along these.
        turns = objective.fit_intercept and not (objective.design.sparse or objective.makes_zeros)
        self._axes = principal_axes(objective.design) if turns else None
        self._design = objective.design if self._axes is None else self._axes.design
        self._proximal = Proximal(self._design, objective.fit_intercept, _FIRST_REACH)
        self._slopes = sp.csr_array(objective.loss.shape)  # of the rows' cuts
        self._epochs, self._upset = 0, False

    def begin(self, subproblem: LinearSubproblem, tolerance: Tolerance) -> None:
        """The steps go on from their own last point, which fits the cuts better than the average does."""
        super().begin(subproblem, tolerance)
        assert isinstance(subproblem.loss, Marked)
        self._marks = subproblem.loss.marks
        if not self._epochs:
            self._epochs = _EPOCHS[0]
            self._proximal.move_to(
                subproblem.first if self._axes is None else self._axes.turned(subproblem.first)
            )

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        average = self._proximal.uncentred(self._sweep(self._active_labels(at)))
        end = self.subproblem.evaluate(average if self._axes is None else self._axes.theta(average))
        self.tracer.epoch(self.subproblem, self._proximal.reach, end.theta, end.theta, 0.0)
        self._proximal.adapt(end.value, at.value, best.value)
        gain, enough = best.value - end.value, self.tolerance.gain * best.value
        self._upset = gain < -enough
        self._epochs = _EPOCHS[0] if gain > enough else min(2 * self._epochs, _EPOCHS[1])
        return end

    def lower_bound(self, at: Evaluation) -> float:
        """At zero scores, a cut is as high as its rivals' slopes add up to.

        A row with a true label among its rivals has a hinge of at least 1, so its cut is that high with any slopes.
        """
        # A stage upset by new ranks or too long a reach gains nothing, which must not end the run.
        if self._upset:
            return -np.inf
        objective, slopes, shares = (
            self.objective,
            self._slopes,
            self.subproblem.weights / self.subproblem.divisor,
        )
        true, rivals = flows.sides(slopes, shares)
        if objective.fit_intercept:
            slopes = flows.thinned(slopes, flows.levelled(true @ rivals)).slopes
        heights = np.where((self._marks == TRUE).sum(axis=1) > 0, 1, slopes.maximum(0).sum(axis=1))
        gradient = objective.design.combine(np.arange(len(shares)), slopes * shares[:, None])
        W, total = np.zeros_like(at.theta[:, :-1]), shares @ rivals.sum(axis=1)
        return flows.bound(objective, W, float(shares @ heights), gradient, total)

    def _active_labels(self, at: Evaluation) -> ActiveLabels:
        """The true labels, those with a slope, and the rivals that violate the margin or nearly do.

        A row has none if it is set aside, or if it has no slope and lies safely beyond the margin.
        """
        loss, has_slope = as_top_k(self.objective.loss), self._slopes != 0
        found = loss.leaders(at.scores, rivals=True)
        near = found.scores > found.worst[:, None] - 1 - _NEAR
        near[:, : loss.k + 1] = True  # so that there is a rival, whichever k labels are skipped
        pattern = mask_of(found.labels, near, loss.width) + loss.true + has_slope
        matters = (at.unclipped > -_NEAR) | (np.diff(has_slope.indptr) > 0)
        matters &= self.subproblem.top.kept & (np.diff(loss.true.indptr) > 0)
        rows, labels = entry_rows(pattern), pattern.indices.astype(np.int64)
        marks = self._marks[rows, labels]
        used = matters[rows] & (marks != SKIPPED)
        slopes, indptr = self._slopes[rows, labels], np.searchsorted(rows[used], np.arange(len(matters) + 1))
        return ActiveLabels(indptr, labels[used], marks[used], slopes[used])

    def _sweep(self, active: ActiveLabels) -> Array:
        """The epochs of one stage. It returns the average of the later half of them."""
        design, proximal, subproblem = self._design, self._proximal, self.subproblem
        self._slopes = sp.csr_array(
            (active.slopes, active.labels, active.indptr), self._slopes.shape, copy=False
        )
        owners, rows = entry_rows(self._slopes), np.flatnonzero(np.diff(active.indptr))
        mean_weight = subproblem.weights[subproblem.top.rows].mean()
        weights, labels = subproblem.weights / mean_weight, self.objective.loss.width
        gradient = design.combine_entries(owners, active.labels, active.slopes * weights[owners], labels)
        proximal.begin(gradient, self.objective.penalty.rescaled(1, mean_weight / subproblem.divisor))
        longest = np.diff(design.matrix.indptr).max() if design.sparse else design.d
        scratch = *np.empty((2, longest)), np.empty(labels)
        steps = Steps(proximal.theta, proximal.step, proximal.shrinkage, proximal.centre, weights, *scratch)

        average, arrays, averaged = np.zeros_like(proximal.theta), design.arrays, self._epochs // 2
        calls = int(len(active.labels) * design.row_size / CALL_WORK) + 1
        for left in range(self._epochs, 0, -1):
            order = self.rng.permutation(rows)
            for call in range(calls):
                part = np.ascontiguousarray(order[call::calls])
                sweep_labels(*arrays, part, design.places(part), active, steps)
            weights_now = proximal.follow()
            if left <= averaged:
                average += weights_now
        passes.read(self._epochs * len(rows))
        self.visits += self._epochs * len(rows)
        return np.divide(average, averaged, out=average)
