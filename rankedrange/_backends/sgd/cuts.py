"""Each row's cut: a linear function below its term [s - lam]+ of Lemma 1. Kernels move them, and they prove the gap."""

import numpy as np
import scipy.sparse as sp

from ..._data.design import Design
from ..._losses.kernels import SKIPPED, TOP_MEAN, TRUE, KernelLoss
from ..._losses.leaders import mask_of
from ..._losses.marked import Marked, entry_rows
from ..._losses.tkml import as_top_k
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.subproblem import Evaluation
from ..._support.types import Array
from .. import flows
from ..bound import Cuts, DualPoint, lower_bound
from .kernel import move_cuts
from .sweep import ActiveLabels

_TOUCHING = 1e-6  # of F: how near a cut must come to the loss
_NEAR = 0.3  # of the margin: a label this far from violating it is followed too


class RowCuts:
    """A row of `table` is (slopes, mass, offset), for the cut  offset + <slopes, scores> - mass * lam."""

    # For coordinate steps: the fewest and most sweeps in a stage, and the most epochs in one. Judging takes two passes.
    sweeps, epochs = (2, 2), 10

    def __init__(self, objective: LinearObjective) -> None:
        self.table = np.zeros((objective.design.n, objective.loss.width + 2))
        self.slopes, self.mass, self.offset = self.table[:, :-2], self.table[:, -2], self.table[:, -1]
        self.in_use = np.zeros(objective.design.n, dtype=bool)  # any other row's cut stands for 0
        self.slope_count = self.slopes.size
        self._marks: Array | None = None

    def begin(self, subproblem: LinearSubproblem) -> None:
        """A cut bounds only the loss that it was made for."""
        marks = subproblem.loss.kernel().marks
        if self._marks is not None and not subproblem.objective.loss.convex:
            self.in_use &= np.all(marks == self._marks, axis=1)
        self._subproblem, self._marks = subproblem, marks

    def keep_only(self, rows: Array) -> bool:
        """From now on only these rows' cuts are in use. It returns whether any of them already was."""
        stale = ~self.in_use[rows]
        self.table[rows[stale]] = 0
        self.in_use[:] = False
        self.in_use[rows] = True
        return not stale.all()

    def at(self, at: Evaluation) -> Cuts:
        top = self._subproblem.top
        rows = np.flatnonzero(self.in_use & top.kept & (self.mass > 0))
        own = self.table.take(rows, axis=0)
        own[:, -1] += np.einsum("ij,ij->i", own[:, :-2], at.scores[rows])
        own *= top.weights[rows, None]
        return Cuts.of_rows(self._subproblem, at.theta, rows, own[:, -2], own[:, -1], own[:, :-2])

    # What coordinate steps need

    def seed(self, at: Evaluation) -> None:
        """Without cuts, start from the tangents at this point if they prove anything, as they will near the minimum."""
        loss, rows = self._subproblem.loss, self._subproblem.top.rows
        if self.keep_only(rows):
            return
        scores, scratch = np.asarray(at.scores), np.empty(loss.width)
        move_cuts(loss.kernel(), rows, scores, at.lam, 0.0, np.zeros(len(rows)), self.table, scratch)
        if not lower_bound(self.at(at)) > 0:
            self.table[:] = 0

    def rows_to_visit(self, at: Evaluation) -> Array:
        return self._subproblem.top.rows.copy()

    @property
    def arrays(self) -> tuple[KernelLoss, Array, None]:
        return self._subproblem.loss.kernel(), self.table, None

    def gradient(self, design: Design, weights: Array) -> Array:
        return design.combine(np.arange(design.n), self.slopes * weights[:, None])

    def tighten(self, at: Evaluation) -> None:
        """Raise each cut until it touches the loss. A mixture of a curved loss's tangents lies below it."""
        loss = self._subproblem.loss
        if not loss.has_hessian or loss.has_kinks:
            return
        rows = np.flatnonzero(self.in_use & (self.mass > 0))
        mass, scores = self.mass[rows], at.scores[rows]
        heights, slopes = loss.subset(rows).minorant(
            scores, self.slopes[rows] / mass[:, None], _TOUCHING * at.value
        )
        offsets = mass * (heights - np.einsum("ij,ij->i", slopes, scores))
        is_kept = np.isclose(slopes * mass[:, None], self.slopes[rows], rtol=1e-12, atol=0).all(axis=1)
        self.offset[rows] = np.where(is_kept, np.fmax(offsets, self.offset[rows]), self.offset[rows])


class LabelCuts:
    """Those of TKML's hinge, which have slopes only on a row's true labels and its best rivals: a sparse matrix."""

    # Judging a stage scores all labels, which costs many sweeps. New ranks upset the first few.
    sweeps, epochs = (8, 32), 1

    def __init__(self, objective: LinearObjective) -> None:
        self._objective, self._slopes = objective, sp.csr_array(objective.loss.shape)

    def begin(self, subproblem: LinearSubproblem) -> None:
        assert isinstance(subproblem.loss, Marked)
        self._subproblem, self._marks = subproblem, subproblem.loss.marks

    def at(self, at: Evaluation) -> Cuts:
        """At zero scores, a cut is as high as its rivals' slopes add up to.

        A row with a true label among its rivals has a hinge of at least 1, so its cut is that high with any slopes.
        """
        objective, slopes, shares = self._objective, self._slopes, self._subproblem.weights
        true, rivals = flows.sides(slopes, shares)
        if objective.fit_intercept:
            slopes = flows.thinned(slopes, flows.levelled(true @ rivals)).slopes
        heights = np.where((self._marks == TRUE).sum(axis=1) > 0, 1, slopes.maximum(0).sum(axis=1))
        weighted = slopes * shares[:, None]
        gradient = objective.design.combine(np.arange(len(shares)), weighted)
        size = 2 * shares @ rivals.sum(axis=1)  # each flow is in two slopes
        cuts = Cuts.merged(self._subproblem, np.zeros_like(at.theta), float(shares @ heights), gradient, size)
        return cuts._replace(others=lambda: DualPoint(shares, sp.csr_array(weighted)))

    def rows_to_visit(self, at: Evaluation) -> Array:
        """It chooses the active labels: the true ones, those with a slope, and the rivals near the margin.

        A row has none if it is set aside, or if it has no slope and lies safely beyond the margin.
        """
        loss, has_slope = as_top_k(self._objective.loss), self._slopes != 0
        found = loss.leaders(at.scores, rivals=True)
        near = found.scores > found.worst[:, None] - 1 - _NEAR
        near[:, : loss.k + 1] = True  # so that there is a rival, whichever k labels are skipped
        pattern = mask_of(found.labels, near, loss.width) + loss.true + has_slope
        matters = (at.unclipped > -_NEAR) | (np.diff(has_slope.indptr) > 0)
        matters &= self._subproblem.top.kept & (np.diff(loss.true.indptr) > 0)
        rows, labels = entry_rows(pattern), pattern.indices.astype(np.int64)
        marks = self._marks[rows, labels]
        used = matters[rows] & (marks != SKIPPED)
        slopes = self._slopes[rows, labels][used]
        indptr = np.searchsorted(rows[used], np.arange(len(matters) + 1))
        self._slopes = sp.csr_array((slopes, labels[used], indptr), self._slopes.shape, copy=False)
        self._active, self.slope_count = ActiveLabels(indptr, labels[used], marks[used], slopes), len(slopes)
        return np.flatnonzero(np.diff(indptr))

    @property
    def arrays(self) -> tuple[KernelLoss, Array, ActiveLabels]:
        return KernelLoss(TOP_MEAN), np.empty((0, 0)), self._active

    def gradient(self, design: Design, weights: Array) -> Array:
        owners, active = entry_rows(self._slopes), self._active
        return design.combine_entries(
            owners, active.labels, active.slopes * weights[owners], self._slopes.shape[1]
        )
