"""Each row's cut: a linear function below its term [s - lam]+ of Lemma 1. Kernels move them; they prove the gap."""

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.types import Array
from ..bound import Cuts, lower_bound
from .kernel import move_cuts

_TOUCHING = 1e-6  # of F: how near a cut must come to the loss


class RowCuts:
    """A row of `table` is (slopes, mass, offset), for the cut  offset + <slopes, scores> - mass * lam."""

    def __init__(self, objective: LinearObjective) -> None:
        self.table = np.zeros((objective.design.n, objective.loss.width + 2))
        self.slopes, self.mass, self.offset = self.table[:, :-2], self.table[:, -2], self.table[:, -1]
        self.in_use = np.zeros(objective.design.n, dtype=bool)  # any other row's cut stands for 0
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

    def seed(self, at: Evaluation) -> None:
        """Start from the tangents at this point, if they prove more than no cuts do, as they will near the minimum."""
        subproblem, scratch = self._subproblem, np.empty(self.slopes.shape[1])
        rows = subproblem.top.rows
        move_cuts(
            subproblem.loss.kernel(),
            rows,
            np.asarray(at.scores),
            at.lam,
            0.0,
            np.zeros(len(rows)),
            self.table,
            scratch,
        )
        if not self.lower_bound(at) > 0:
            self.table[:] = 0

    def tighten(self, at: Evaluation) -> None:
        """Raise each cut until it touches the loss. A mixture of a curved loss's tangents lies below it."""
        loss, rows = self._subproblem.loss, np.flatnonzero(self.in_use & (self.mass > 0))
        if not loss.has_hessian or loss.has_kinks:
            return
        mass, scores = self.mass[rows], at.scores[rows]
        heights, slopes = loss.subset(rows).minorant(
            scores, self.slopes[rows] / mass[:, None], _TOUCHING * at.value
        )
        offsets = mass * (heights - np.einsum("ij,ij->i", slopes, scores))
        is_kept = np.isclose(slopes * mass[:, None], self.slopes[rows], rtol=1e-12, atol=0).all(axis=1)
        self.offset[rows] = np.where(is_kept, np.fmax(offsets, self.offset[rows]), self.offset[rows])

    def lower_bound(self, at: Evaluation) -> float:
        top = self._subproblem.top
        rows = np.flatnonzero(self.in_use & top.kept & (self.mass > 0))
        weights = np.ones(len(rows)) if top.weights is None else top.weights[rows]
        slopes = self.slopes[rows] * weights[:, None]
        heights = self.offset[rows] * weights + np.einsum("ij,ij->i", slopes, at.scores[rows])
        return lower_bound(self._subproblem, at.theta, Cuts(rows, self.mass[rows] * weights, heights, slopes))
