"""SGD on TKML's hinge at the cost of each row's few active labels. docs/backends.md derives the step.

A row's cut has slopes only on its true labels and its best rivals, so it is sparse, and a step on one
row reads and writes only those labels' weights. All labels are scored once a stage, to find new rivals.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._data import passes
from ..._data.scores import row_blocks
from ..._data.whitening import MOST_COLUMNS, variances_about
from ..._losses.leaders import mask_of
from ..._losses.marked import entry_rows
from ..._losses.tkml import TKML, as_top_k
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.threads import serial_blas
from ..._support.types import Array
from ..bound import Cuts, lower_bound
from .stages import Method
from .sweep import ActiveLabels, ProximalSteps, sweep_labels
from .tracing import Tracer

LOOSEST = 1e-3  # default tolerance, which leaves F within 1% of a long run
_EPOCHS = 4  # in a stage; the last half are averaged
_FIRST_REACH = 10.0  # how far a typical row's full slope moves its own scores, at first: several margins
_GROWTH, _SHRINKAGE = 1.5, 0.5  # of the step, after a stage that ends lower and one that ends higher
_NEAR = 0.3  # of the margin: a rival this far from violating it is followed too
_THIN = 0.1  # of the columns in a row, below which sparse rows gain little from decorrelation
_CALL_WORK = 1e8  # multiplications in one kernel call, so that Python sees Ctrl-C


def suit(objective: LinearObjective) -> bool:
    """Dense features are often correlated, so they keep the full preconditioner for as long as it is affordable."""
    design, loss = objective.design, objective.loss
    thin = design.sparse and design.row_size < _THIN * design.d
    many = loss.in_blocks and (design.sparse or design.d > MOST_COLUMNS or len(row_blocks(*loss.shape)) > 1)
    return isinstance(loss, TKML) and (thin or many) and objective.ranking.counts_all_kept


class LabelSweeps(Method):
    """An epoch is a sweep of dual ascent on the subproblem plus a proximal term, whose centre then follows."""

    def __init__(self, objective: LinearObjective, rng: np.random.Generator, tracer: Tracer) -> None:
        super().__init__(objective, rng, tracer)
        design, self._objective, self._rng = objective.design, objective, rng
        self._centre, self._scale = _units(objective)
        self._cuts = sp.csr_array((design.n, objective.loss.width))
        self._step = _FIRST_REACH / (np.mean(self._lengths(self._scale)) or 1)
        self._theta: Array | None = None  # the kernel's own point, which goes on from stage to stage
        self._idle = 0

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        epochs = _EPOCHS * 2 ** min(self._idle, 3)  # so that slow progress is still seen
        end = self.subproblem.evaluate(self._stage(self.subproblem, at, epochs))
        passes.read(epochs * self.objective.design.n)
        self.visits += epochs * self.objective.design.n
        self.tracer.epoch(self.subproblem, self._step, end.theta, end.theta, 0.0)
        gain = best.value - end.value
        self._step *= _GROWTH if gain > 0 else _SHRINKAGE if end.value >= at.value else 1
        self._idle = 0 if gain > self.tolerance.gain * best.value else self._idle + 1
        return end

    def lower_bound(self, at: Evaluation) -> float:
        """A row whose true label is also a rival has a hinge of at least 1, whatever its slopes."""
        subproblem, slopes = self.subproblem, self._cuts
        marks = sp.csr_array(subproblem.loss.marks)  # type: ignore[attr-defined]
        weights = subproblem.weights
        stuck = (marks == 1).sum(axis=1) > 0
        margins = np.where(stuck, 1, slopes.maximum(0).sum(axis=1))
        cuts = Cuts(np.arange(len(weights)), weights, weights * margins, (slopes * weights[:, None]).tocsr())
        return lower_bound(subproblem, 0 * at.theta, cuts)

    def _active(self, subproblem: Any, at: Evaluation) -> ActiveLabels:
        """The true labels, those with a slope, and the rivals that violate the margin or nearly do."""
        loss: TKML = subproblem.objective.loss
        found = loss.leaders(at.scores, rivals=True)
        near = found.scores > found.worst[:, None] - 1 - _NEAR
        near[:, : loss.k + 1] = True
        pattern = (mask_of(found.labels, near, loss.width) + loss.true + (self._cuts != 0)).tocsr()
        where = entry_rows(pattern), pattern.indices
        indptr, labels = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
        return ActiveLabels(indptr, labels, subproblem.loss.marks[where], self._cuts[where])

    def _stage(self, subproblem: LinearSubproblem, at: Evaluation, epochs: int) -> Array:
        objective, design, active = self._objective, self._objective.design, self._active(subproblem, at)
        penalty, shares = objective.penalty, subproblem.weights / subproblem.divisor
        rows = np.flatnonzero((shares > 0) & (np.diff(as_top_k(objective.loss).true.indptr) > 0))
        penalised = np.append(np.ones(design.d), 0)
        self._step = min(self._step, 1e6)
        free = self._step * len(rows) * self._scale
        inertia = 1 / (1 + free * penalty.curvature * penalised)
        step = free * inertia
        shrinkage = (free * inertia * penalty.l1 * penalised)[: (design.d + 1) * (penalty.l1 > 0)]

        def shrunk(theta: Array) -> Array:
            return theta - theta.clip(-shrinkage, shrinkage) if penalty.l1 else theta

        centre = self._centred(at.theta, 1) if self._theta is None else self._theta
        theta = inertia * centre - step * self._pull(active, shares, rows)
        reach = np.maximum(self._lengths(step) * shares, 1e-100)
        steps = ProximalSteps(theta, step, shrinkage, self._centre, shares, reach)
        average, scratch = np.zeros_like(theta), np.empty(objective.loss.width)
        calls = int(len(active.labels) * design.row_size / _CALL_WORK) + 1
        for epoch in range(epochs):
            for part in np.array_split(self._rng.permutation(rows), calls):
                sweep_labels(*design.arrays, part, design.places(part), active, steps, scratch)
            moved = shrunk(theta).copy()
            if epoch >= epochs // 2:
                average += moved
            centre -= moved
            centre *= inertia
            theta -= centre
            centre = moved
        self._theta = centre
        self._cuts = sp.csr_array((active.slopes, active.labels, active.indptr), self._cuts.shape)
        average /= epochs // 2
        return self._centred(average, -1)

    def _lengths(self, step: Array) -> Array:
        """How far a unit slope moves each row's own score, under these steps."""
        design = self._objective.design
        blocks = (design.take(rows) for rows in row_blocks(design.n, int(design.row_size)))
        with serial_blas():
            return np.concatenate([_squares(X, self._centre) @ step[:-1] for X in blocks]) + step[-1]

    def _pull(self, active: ActiveLabels, shares: Array, rows: Array) -> Array:
        """The gradient of the cuts of these rows, for centred features. The other rows lose theirs."""
        owners = np.repeat(np.arange(len(shares)), np.diff(active.indptr))
        active.slopes[~np.isin(np.arange(len(shares)), rows)[owners]] = 0
        entries = owners, active.labels, active.slopes * shares[owners]
        gradient = self._objective.design.combine_entries(*entries, self._objective.loss.width)
        if self._centre.any():
            gradient[:, :-1] -= gradient[:, -1:] * self._centre
        return gradient

    def _centred(self, theta: Array, way: int) -> Array:
        theta = theta.copy(order="C")
        theta[:, -1] += way * (theta[:, :-1] * self._centre).sum(axis=1) if self._centre.any() else 0
        return theta


def _squares(X: Any, centre: Array) -> Any:
    if not sp.issparse(X):
        return np.square(X - centre)
    return sp.csr_array((np.square(X.data - centre[X.indices]), X.indices, X.indptr), X.shape)


def _units(objective: LinearObjective) -> tuple[Array, Array]:
    """The centre of the columns that every row stores, and the ratios of the steps for each feature and the intercept.

    A feature's unit is the size that it has where it is not 0. Rare words then get no longer steps than common ones.
    """
    design = objective.design
    mean, square = design.moments(np.arange(design.n), np.full(design.n, 1 / design.n))
    densities = design.densities()
    stored = (densities == 1) & design.matrix.has_canonical_format if design.sparse else True
    centre = mean * stored * objective.fit_intercept
    variances = variances_about(centre, square)
    scale = np.divide(densities, variances, out=np.zeros_like(mean), where=variances > 0)
    return centre, np.append(scale, objective.fit_intercept)
