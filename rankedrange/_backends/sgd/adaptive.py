"""SGD that tunes itself: stages, each restarted from the average of the last.

Nothing that the kernel believes is trusted. After each stage the surrogate is computed on all
rows, the skipped ones too, and only a point that is really lower is ever returned.
"""

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.types import Array
from ..base import Solution
from . import control
from .control import Outcome
from .preconditioner import Preconditioner
from .run import Run

_MOST_STAGES = 1000
_MOST_PROXIMAL_STAGES = 100  # ten times what uncorrelated columns need
_WATCHED = 20_000  # rows whose movement sets the step
# Without cuts there is nothing to balance, so the step grows until a stage ends higher.
_PLAIN_STEP_RATIO = 1.7
_HEADROOM = 4  # a preconditioner is made for this many times the step, so that it lasts while the step grows
_STEP_RANGE = 1 / 32, 1.5  # of the step that it was made for, within which it is stable and not too timid
_AMORTISED = 8  # times its own cost, after which it is renewed for the rows that now matter


class Adaptive:
    def __init__(self, run: Run) -> None:
        self._run, self._patience = run, control.patience(run.objective)
        self._step, self._spare, self._length, self._idle = 0.0, control.LEAST_SPARE, 1.0, 0.0
        self._last_start = np.inf
        self._metric: Preconditioner | None = None
        self._metric_step = self._metric_use = 0.0

    def minimize(self, subproblem: LinearSubproblem, tol: float) -> Solution:
        run = self._run
        best = at = run.begin(subproblem)
        if self._last_start - best.value > tol * best.value:
            self._idle, self._length = 0, control.shortened(self._length)
        self._last_start = best.value
        proximal = subproblem.objective.makes_zeros
        for _ in range(_MOST_PROXIMAL_STAGES if proximal else _MOST_STAGES):
            if best.value <= subproblem.objective.floor:
                return run.solution(best, settled=True)
            outcome, enough = self._stage(at, best), tol * best.value
            self._spare = control.next_spare(self._spare, outcome)
            self._step = control.next_step(self._step, outcome)
            if outcome.diverged:
                run.fresh[:] = False  # the cuts went with it
                at = best
                continue
            self._idle = control.next_idle(self._idle, at, outcome, enough)
            self._length = control.next_length(self._length, outcome.gain > enough)
            at = outcome.end  # even if higher: the cuts have moved on with it
            if outcome.gain > 0:
                best = at
            if self._idle >= self._patience or (outcome.gain > 0 and subproblem.descent.partial):
                break
        else:
            if proximal:
                return run.solution(
                    best, failure="SGD crawls, as under an L1 penalty it does on correlated columns"
                )
        return run.solution(best, settled=self._idle >= self._patience)

    def _stage(self, at: Evaluation, best: Evaluation) -> Outcome:
        run, cuts, n = self._run, self._run.cuts, self._run.objective.design.n
        pulling = None if cuts is None else run.fresh & (cuts[:, -2] > 0)
        rows = control.working_rows(run.subproblem.top, at, self._spare, pulling)
        self._step = self._step or run.first_step(at, rows)
        stage = run.stage(at, rows, self._current_metric(at, rows), self._step)
        batches = control.stage_batches(len(rows), stage.batch, n, self._length)
        watched = rows[:: len(rows) // _WATCHED + 1]
        slopes = None if cuts is None else cuts[watched, :-2]
        run.advance(stage, batches, self._step)
        self._metric_use += (batches * stage.batch + n) * run.objective.loss.width

        average, updates = stage.average, min(stage.size / stage.batch, batches)
        del stage  # its vectors, before the pass makes more
        end, ratio = run.subproblem.evaluate(average), _PLAIN_STEP_RATIO
        diverged = not end.value <= control.DIVERGED * best.value
        if cuts is not None and not diverged:
            changes = end.scores[watched] - at.scores[watched], cuts[watched, :-2] - slopes
            balanced = control.balanced_step(*changes, updates)
            ratio = 1.0 if np.isnan(balanced) else balanced / self._step
        missed = np.count_nonzero((end.unclipped > end.lam) & ~run.fresh) / len(rows)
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
