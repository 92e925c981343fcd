"""Variance-reduced mini-batch steps that tune themselves. Each stage restarts from the average of the last."""

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation
from ..._ranking.selection import kth_largest
from ..._support.types import Array
from ..base import Tolerance
from .preconditioner import Preconditioner
from .run import DIVERGED, Run, few
from .stages import Method

# Rows below lam that are visited: a share of those above it, and a number. All of them take 22 times the passes.
_SPARE, _RESERVE = 0.25, 100
# The least length of a stage, so that the Python around it and its judging cost little.
_STAGE_ROWS, _STAGE_SHARE = 10_000, 1 / 16
# Limits on one stage's change in the step, which is estimated from noisy movements.
_SHRINK, _GROW = 0.25, 2.0


class MiniBatches(Method):
    def __init__(self, run: Run) -> None:
        super().__init__(run.objective, run.rng, run.tracer)
        self._run, self._step = run, 0.0
        self._metric: Preconditioner | None = None
        self._metric_step = 0.0

    def begin(self, subproblem: LinearSubproblem, tolerance: Tolerance) -> None:
        super().begin(subproblem, tolerance)
        self._run.begin(subproblem)

    def lower_bound(self, at: Evaluation) -> float:
        return self._run.lower_bound(at)

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        run, cuts, rows = self._run, self._run.cuts, self._working_rows(at)
        self._step = self._step or run.first_step(at, rows)
        stage = run.stage(at, rows, self._current_metric(at, rows), self._step)
        batches = int(max(_STAGE_ROWS, _STAGE_SHARE * self.objective.design.n) / stage.batch) + 1
        watched = few(rows)
        slopes = None if cuts is None else cuts.slopes[watched]
        run.advance(stage, batches, self._step)
        self.visits += batches * stage.batch

        # Crowding holds the cuts back. If their movement did not count for more, the step could run away.
        average, updates = stage.average, min(stage.size / stage.batch, batches) * np.sqrt(stage.crowding)
        del stage  # its vectors, before the pass makes more
        end = self.subproblem.evaluate(average)
        if not end.value <= DIVERGED * best.value:
            self._step *= _SHRINK
            if cuts is not None:
                cuts.in_use[:] = False  # they went with it
            return best
        if cuts is None:  # nothing to balance, so the step grows until a stage ends higher
            self._step *= np.sqrt(_GROW if end.value < best.value else _SHRINK)
        else:
            self._balance(end.scores[watched] - at.scores[watched], cuts.slopes[watched] - slopes, updates)
        return end  # even if higher: the cuts have moved on with it

    def _working_rows(self, at: Evaluation) -> Array:
        """The rows above lam, those nearest below it, and those whose cuts still pull."""
        top, cuts = self.subproblem.top, self._run.cuts
        wanted = int((1 + _SPARE) * np.count_nonzero(at.unclipped >= at.lam)) + _RESERVE
        if wanted >= top.size:
            return top.rows
        chosen = at.unclipped >= kth_largest(at.unclipped, wanted)
        if cuts is not None:
            chosen |= cuts.in_use & (cuts.mass > 0)
        return np.flatnonzero(chosen & top.kept)

    def _balance(self, score_change: Array, slope_change: Array, updates: float) -> None:
        """The step trades movement of the scores against that of the cuts. Go halfway to making them equal."""
        moved, turned = np.square(score_change).sum(), np.square(slope_change).sum() * updates
        if moved or turned:
            balanced = np.sqrt(moved / turned) if turned else np.inf
            self._step *= float(np.clip(np.sqrt(balanced / self._step), _SHRINK, _GROW))

    def _current_metric(self, at: Evaluation, rows: Array) -> Preconditioner:
        """A preconditioner holds the penalty's curvature times a step, and is stable up to twice that step."""
        if self._metric is None or (self._step > _GROW * self._metric_step and not self._is_stable(rows)):
            self._metric_step = _GROW * self._step
            self._metric = self._run.preconditioner(at, rows, self._metric_step)
        return self._metric

    def _is_stable(self, rows: Array) -> bool:
        """Whether the penalty is so weak beside the rows' covariance that the step needs no new preconditioner."""
        return self._metric is not None and self._run.ridge(rows, self._step) * self._metric.longest < 1
