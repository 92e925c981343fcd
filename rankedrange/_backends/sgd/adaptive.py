"""Variance-reduced mini-batch steps that tune themselves. Each stage restarts from the average of the last."""

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.types import Array
from ..base import Tolerance
from . import control
from .control import Outcome
from .preconditioner import Preconditioner
from .run import Run
from .stages import Method

_WATCHED = 20_000  # rows whose movement sets the step
# Without cuts there is nothing to balance, so the step grows until a stage ends higher.
_PLAIN_STEP_RATIO = 1.7
_HEADROOM = 4  # a preconditioner is made for this many times the step, so that it lasts while the step grows
_STEP_RANGE = 1 / 32, 1.5  # of the step that it was made for, within which it is stable and not too timid
_AMORTISED = 8  # times its own cost, after which it is renewed for the rows that now matter


class MiniBatches(Method):
    def __init__(self, run: Run) -> None:
        super().__init__(run.objective, run.rng, run.tracer)
        self._run = run
        self._step, self._spare, self._length = 0.0, control.LEAST_SPARE, 1.0
        self._metric: Preconditioner | None = None
        self._metric_step = self._metric_use = 0.0

    def begin(self, subproblem: LinearSubproblem, tolerance: Tolerance) -> None:
        super().begin(subproblem, tolerance)
        self._run.begin(subproblem)
        self._length = control.shortened(self._length)

    def lower_bound(self, at: Evaluation) -> float:
        return self._run.lower_bound(at)

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        outcome, cuts = self._attempt(at, best), self._run.cuts
        self._spare = control.next_spare(self._spare, outcome)
        self._step = control.next_step(self._step, outcome)
        if outcome.diverged:
            if cuts is not None:
                cuts.in_use[:] = False  # they went with it
            return best
        self._length = control.next_length(self._length, outcome.gain > self.tolerance.gain * best.value)
        return outcome.end  # even if higher: the cuts have moved on with it

    def _attempt(self, at: Evaluation, best: Evaluation) -> Outcome:
        run, cuts, n = self._run, self._run.cuts, self.objective.design.n
        pulling = None if cuts is None else cuts.in_use & (cuts.mass > 0)
        rows = control.working_rows(run.subproblem.top, at, self._spare, pulling)
        self._step = self._step or run.first_step(at, rows)
        stage = run.stage(at, rows, self._current_metric(at, rows), self._step)
        batches = control.stage_batches(len(rows), stage.batch, n, self._length)
        watched = rows[:: len(rows) // _WATCHED + 1]
        slopes = None if cuts is None else cuts.slopes[watched]
        run.advance(stage, batches, self._step)
        self.visits += batches * stage.batch
        self._metric_use += (batches * stage.batch + n) * run.objective.loss.width

        average, updates = stage.average, min(stage.size / stage.batch, batches)
        del stage  # its vectors, before the pass makes more
        end, ratio = run.subproblem.evaluate(average), _PLAIN_STEP_RATIO
        diverged = not end.value <= control.DIVERGED * best.value
        if cuts is not None and not diverged:
            changes = end.scores[watched] - at.scores[watched], cuts.slopes[watched] - slopes
            balanced = control.balanced_step(*changes, updates)
            ratio = 1.0 if np.isnan(balanced) else balanced / self._step
        risen = end.unclipped > end.lam
        missed = (np.count_nonzero(risen) - np.count_nonzero(risen[rows])) / len(rows)
        return Outcome(end, best.value - end.value, diverged, missed * np.isfinite(end.value), ratio)

    def _current_metric(self, at: Evaluation, rows: Array) -> Preconditioner:
        if (
            self._metric is None
            or (self._metric_use > _AMORTISED * self._metric.cost)
            or not _STEP_RANGE[0] < self._step / self._metric_step <= _STEP_RANGE[1]
        ):
            self._metric_step, self._metric_use = _HEADROOM * self._step, 0
            self._metric = self._run.preconditioner(at, rows, self._metric_step)
        return self._metric
