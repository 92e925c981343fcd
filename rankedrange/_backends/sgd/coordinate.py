"""Dual coordinate steps: one row at a time, with no d x d matrix and no step to tune.

The rows' cuts fix the weights, as the minimiser of their sum plus the penalty and a proximal term (`proximal.py`).
A step moves one row's cut to raise that minimum, and the weights with it (`sweep.py`). A stage takes some sweeps
over the rows, and ends at the average of the later half. Lemma 1's lam moves like one more intercept.

With TKML's hinge, a row's cut has slopes on only a few labels. A step then reads and writes only their weights.
"""

import numpy as np

from ..._data import passes
from ..._data.axes import Axes, principal_axes
from ..._data.penalty import Penalty
from ..._data.whitening import MOST_COLUMNS
from ..._losses.tkml import TKML
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.subproblem import Evaluation
from ..._support.sizes import TYPICAL_ROWS
from ..._support.types import Array
from ..bound import Cuts
from ..driver import Goal, Watch
from .cuts import LabelCuts, RowCuts
from .method import Method
from .proximal import Proximal
from .stage import CALL_WORK, lam_scale_at
from .sweep import Steps, sweep

# The epochs needed grow with a row's reach, unless there are about as many columns as rows to fit.
_SHORT_REACH, _ROWS_PER_COLUMN = 10, 3
_FIRST_REACH = 5.0  # several margins, where new ranks of the labels upset the cuts at every step


def _has_few_active_labels(subproblem: LinearSubproblem) -> bool:
    objective = subproblem.objective
    return (
        isinstance(objective.loss, TKML)
        and objective.ranking.counts_all_kept
        and not subproblem.has_linear_term
    )


def suit(subproblem: LinearSubproblem) -> bool:
    """Where they touch few labels; or where a full preconditioner costs more than it saves, and they converge fast."""
    if _has_few_active_labels(subproblem):
        return True
    design = subproblem.objective.design
    ranking = subproblem.objective.ranking
    penalty = subproblem.objective.penalty
    is_wide = design.d > MOST_COLUMNS or design.d**2 >= design.n * design.row_size
    if not (is_wide and penalty.has_ridge) or penalty.has_lasso:
        return False
    in_range, sample = ranking.range_share * design.n, design.subset(ranking.representatives(TYPICAL_ROWS))
    lengths = sample.squared_lengths(np.zeros(design.d), np.full(design.d, penalty.ridge**-0.5))
    return in_range <= _ROWS_PER_COLUMN * design.d or lengths.mean() / in_range <= _SHORT_REACH


def _axes(objective: LinearObjective) -> Axes | None:
    """Dense features are often correlated, which a diagonal proximal term can undo only along their principal axes."""
    penalty = objective.penalty
    if objective.design.sparse or penalty.has_lasso or not objective.fit_intercept:
        return None
    return principal_axes(
        objective.design, np.sqrt(penalty.ridge / np.mean(penalty.ridge)) if penalty else 1.0
    )


class DualCoordinates(Method):
    def __init__(self, subproblem: LinearSubproblem, rng: np.random.Generator, watch: Watch) -> None:
        super().__init__(objective := subproblem.objective, rng, watch)
        on_labels = _has_few_active_labels(subproblem)
        self._cuts = LabelCuts(objective) if on_labels else RowCuts(objective)
        self._axes = _axes(objective) if on_labels else None
        self._design, self._penalty = objective.design, objective.penalty
        if self._axes is not None:
            self._design, self._penalty = self._axes.design, Penalty(float(np.mean(self._penalty.ridge)))
        self._proximal = Proximal(
            self._design, objective.fit_intercept, _FIRST_REACH if on_labels else np.inf
        )
        self._seed, self._sweeps = rng.integers(2**63, size=1).astype(np.uint64), self._cuts.sweeps[0]

    def begin(self, subproblem: LinearSubproblem, goal: Goal) -> None:
        """The steps go on from their own last point, which fits the cuts better than the average does."""
        super().begin(subproblem, goal)
        start = subproblem.evaluate(subproblem.first)
        self._cuts.begin(subproblem)
        if isinstance(self._cuts, RowCuts):
            self._cuts.seed(start)
        self._lam = np.array([start.lam])
        self._lam_scale = lam_scale_at(subproblem, start, subproblem.top.rows)
        self._stages = 0
        if self._proximal.anchor is None:
            theta = start.theta if self._axes is None else self._axes.turned(start.theta)
            self._proximal.anchor = self._proximal.shifted(theta, 1)

    def cuts(self, at: Evaluation) -> Cuts:
        if isinstance(self._cuts, RowCuts):
            self._cuts.tighten(at)
        return self._cuts.at(at)

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        self._stages += 1
        average = self._proximal.shifted(self._swept(at), -1)
        end = self.subproblem.evaluate(average if self._axes is None else self._axes.theta(average))
        self.watch.epoch(
            self.subproblem, self._proximal.unpenalised, end.theta, end.theta, max(self._lam[0], 0)
        )
        self._proximal.adapt(end.value, at.value, best.value)
        # Stages grow while they gain little, so that slow progress shows.
        fewest, most = self._cuts.sweeps
        has_gained = best.value - end.value > self.goal.negligible(best.value)
        self._sweeps = fewest if has_gained else min(2 * self._sweeps, most)
        return end

    def _swept(self, at: Evaluation) -> Array:
        """The average of the later half of a stage's sweeps."""
        subproblem, design, proximal, cuts = self.subproblem, self._design, self._proximal, self._cuts
        unit, rows = subproblem.top.kept_weights.mean(), cuts.rows_to_visit(at)
        weights = subproblem.weights / unit
        gradient = cuts.gradient(design, weights)
        if subproblem.has_linear_term:
            gradient -= subproblem.linear_term / unit
        proximal.begin(gradient, self._penalty.rescaled(1, unit / subproblem.divisor))
        longest, labels = np.diff(design.matrix.indptr).max() if design.sparse else design.d, len(gradient)
        steps = Steps(
            proximal.theta,
            proximal.step,
            proximal.shrinkage,
            proximal.centre if proximal.centre.any() else np.empty(0),
            self._lam,
            proximal.unpenalised * self._lam_scale,
            weights,
            np.maximum(proximal.lengths * weights, 1e-100),
            *(np.empty(longest), np.empty((1, labels)), np.empty(labels)),
        )
        arrays, places, epochs = design.arrays, design.places(slice(None)), min(self._stages, cuts.epochs)
        # A call lasts under a second, so that Python sees Ctrl-C.
        pieces = np.array_split(rows, int(epochs * cuts.slope_count * design.row_size / CALL_WORK) + 1)
        average, averaged = np.zeros_like(proximal.theta), self._sweeps // 2
        for left in range(self._sweeps, 0, -1):
            if self._lam_scale and isinstance(cuts, RowCuts):  # lam's proximal term follows it too
                excess = np.einsum("i,i->", weights, cuts.mass) - subproblem.count / unit
                self._lam[0] = max(self._lam[0], 0) + steps.lam_step * excess
            if len(pieces) > 1:
                self.rng.shuffle(rows)
            for piece in pieces:
                visits = sweep(*arrays, places, *cuts.arrays, steps, piece, epochs * len(piece), self._seed)
                self.visits += visits
                passes.read(visits)
            followed = proximal.follow()
            if left <= averaged:
                average += followed
        return np.divide(average, averaged, out=average)
