"""SGD for any convex ranking. The kernels know only a top sum of rows, and a weighted sum is one.

The ranking is the most that q . s can be over its shares q. A stage holds q fixed, as the rows' weights, and another
method takes steps on that weighted sum. Then q takes a projected step towards the larger losses: ascent on the dual.
The weighted sum lies below the subproblem, so its dual bound is one for the subproblem too.
"""

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.subproblem import Evaluation
from ..._support.types import Array
from ..bound import Cuts
from ..driver import Goal, Watch
from .method import Method

_GROWTH = 2  # of the step on the shares, at most, from one stage to the next
# Of the step that the last change in the losses suggests. A stage ends short of its minimum, and hides curvature.
_CAUTION = 0.5
_LONGEST = 1e4  # step, in units of 1 / F: the shares are then those of the ranking itself


class FixedShares(Method):
    def __init__(self, inner: Method, watch: Watch) -> None:
        super().__init__(inner.objective, inner.rng, watch)
        self._inner, self._step = inner, 0.0
        self._shares: Array | None = None

    def begin(self, subproblem: LinearSubproblem, goal: Goal) -> None:
        super().begin(subproblem, goal)
        self._weights = subproblem.weights

    def cuts(self, at: Evaluation) -> Cuts:
        return self._inner.cuts(self._end)

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        subproblem, inner, losses = self.subproblem, self._inner, at.unclipped.clip(0)
        before = (
            self._weights * (subproblem.count / self._weights.sum()) if self._shares is None else self._shares
        )
        self._step = self._step or 1 / at.value  # a share then moves by about its own size
        self._shares = subproblem.top.ascended(before, self._step * losses)

        weighted = subproblem.with_shares(self._shares)
        start = weighted.rescored(at)
        inner.begin(weighted, self.goal)
        self._end = inner.stage(start, start)
        self.visits = inner.visits
        end = subproblem.rescored(self._end)
        self._adapt(self._shares - before, end.unclipped.clip(0) - losses)
        self.watch.epoch(subproblem, self._step, end.theta, end.theta, end.lam)
        return end

    def _adapt(self, moved: Array, answered: Array) -> None:
        """Barzilai and Borwein's step, from how far the shares `moved` and how the losses `answered`."""
        kept = self.subproblem.top.kept
        distance, curvature = (np.square(moved[kept]) / self._weights[kept]).sum(), -(moved * answered).sum()
        suggested = _CAUTION * distance / curvature if curvature > 0 and distance > 0 else np.inf
        self._step = min(_GROWTH * self._step, suggested, _LONGEST / self.subproblem.anchor.objective)
