"""Variance-reduced mini-batch steps that tune themselves. Each stage restarts from the average of the last."""

from typing import NamedTuple

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.subproblem import Evaluation
from ..._ranking.selection import kth_largest
from ..._support.sizes import TYPICAL_ROWS
from ..._support.types import Array
from ..bound import Cuts
from ..driver import Goal, Watch
from .cuts import RowCuts
from .method import Method
from .preconditioner import Preconditioner
from .stage import Stage

DIVERGED = 2  # times the best value, above which a stage is thrown away
# Rows below lam that are visited: a share of those above it, and a number. Visiting all takes 22 times as many passes.
_SPARE, _RESERVE = 0.25, 100
# The least length of a stage, so that the Python around it and its judging cost little.
_STAGE_ROWS, _STAGE_SHARE = 10_000, 1 / 16
# Limits on one stage's change in the step, which is estimated from noisy movements.
_SHRINK, _GROW = 0.25, 2.0
_SURE = 2.0  # a score beyond which a classifier's loss is nearly straight
_STALE = 4.0  # the factor by which a row's say may change before the metric is made again


class Settings(NamedTuple):
    batch_size: int | None = None
    precondition: bool = True
    variance_reduction: bool = True


def _few(rows: Array) -> Array:
    return rows[:: len(rows) // TYPICAL_ROWS + 1]


class MiniBatches(Method):
    def __init__(
        self, objective: LinearObjective, rng: np.random.Generator, watch: Watch, settings: Settings
    ) -> None:
        objective.check_scores_fit("sgd")
        super().__init__(objective, rng, watch)
        self._settings, self._cuts = settings, RowCuts(objective)
        self._metric: Preconditioner | None = None
        self._step = self._metric_step = 0.0
        self._probes = _few(np.arange(objective.design.n)).copy()
        self._said = np.ones(len(self._probes))  # their say in the metric

    def begin(self, subproblem: LinearSubproblem, goal: Goal) -> None:
        super().begin(subproblem, goal)
        self._cuts.begin(subproblem)
        self._prepared: Stage | None = None
        self._missed_rows = False

    def cuts(self, at: Evaluation) -> Cuts:
        """A stage that misses rows leaves their cuts as they were at its start. Preparing the next one moves all."""
        if self._missed_rows:
            self._prepared = self._tuned_stage(at)
        return self._cuts.at(at)

    # The parts of a stage, which a run with a fixed step uses too

    def first_step(self, at: Evaluation, rows: Array) -> float:
        rows = _few(rows)
        return self.subproblem.loss.subset(rows).first_step(at.scores[rows])

    def preconditioner(self, at: Evaluation, rows: Array, step: float) -> Preconditioner:
        """The penalty's part in it is stable for steps up to twice `step`."""
        if not self._settings.precondition:
            return Preconditioner.identity(self.objective.design, self.rng)
        weights = self.subproblem.top.weights
        return Preconditioner.of(
            self.objective,
            rows,
            lambda some: weights[some] * self._say(at, some),
            self._ridge(rows, step),
            self.rng,
        )

    def _say(self, at: Evaluation, rows: Array) -> Array:
        """Of these rows in the metric. A far row with an extreme score has a straight loss, so it limits no step."""
        objective, say = self.objective, np.ones(len(rows))
        excess = objective.loss.confidence(at.scores[rows]) - _SURE
        if len(sure := np.flatnonzero(excess > 0)):
            say[sure] *= np.maximum(
                np.exp(-excess[sure]), objective.nearness(objective.design.subset(rows[sure]))
            )
        return say

    def new_stage(self, at: Evaluation, rows: Array, metric: Preconditioner, step: float) -> Stage:
        batch = int(self._settings.batch_size or min(metric.batch, len(rows)))
        stage = Stage(self.subproblem, at, rows, metric, batch, self.rng)
        if self._settings.variance_reduction:
            has_cuts = self._cuts.keep_only(rows)
            stage.use_cuts(self._cuts.table, step if has_cuts else 0.0)
        return stage

    def advance(self, stage: Stage, batches: int, step: float) -> None:
        """An epoch at a time, if anyone is watching."""
        piece = stage.batches_per_epoch if self.watch.is_on else batches
        for left in range(batches, 0, -piece):
            stage.advance(min(piece, left), step)
            if self.watch.is_on:
                self.watch.epoch(self.subproblem, step, stage.average, stage.last, stage.lam)
        self.visits += batches * stage.batch

    # Tuning itself

    def _tuned_stage(self, at: Evaluation) -> Stage:
        rows = self._working_rows(at)
        self._step = self._step or self.first_step(at, rows)
        return self.new_stage(at, rows, self._current_metric(at, rows), self._step)

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        cuts, stage, self._prepared = self._cuts, self._prepared or self._tuned_stage(at), None
        batches = int(max(_STAGE_ROWS, _STAGE_SHARE * self.objective.design.n) / stage.batch) + 1
        watched, self._missed_rows = _few(stage.rows).copy(), batches < stage.batches_per_epoch
        slopes = cuts.slopes[watched]
        self.advance(stage, batches, self._step)
        # Crowding holds the cuts back. If their movement did not count for more, the step could run away.
        average, updates = stage.average, min(stage.size / stage.batch, batches) * np.sqrt(stage.crowding)
        del stage  # its vectors, before the pass makes more
        end = self.subproblem.evaluate(average)
        if not end.value <= DIVERGED * best.value:
            self._step *= _SHRINK
            cuts.in_use[:] = False  # they went with it
            return best
        if self._settings.variance_reduction:
            self._balance(end.scores[watched] - at.scores[watched], cuts.slopes[watched] - slopes, updates)
        else:  # nothing to balance, so the step grows until a stage ends higher
            self._step *= np.sqrt(_GROW if end.value < best.value else _SHRINK)
        return end  # even if higher: the cuts have moved on with it

    def _working_rows(self, at: Evaluation) -> Array:
        """The rows above lam, those nearest below it, and those whose cuts still pull."""
        top, cuts = self.subproblem.top, self._cuts
        wanted = int((1 + _SPARE) * np.count_nonzero(at.unclipped >= at.lam)) + _RESERVE
        if wanted >= top.size:
            return top.rows
        chosen = (at.unclipped >= kth_largest(at.unclipped, wanted)) | (cuts.in_use & (cuts.mass > 0))
        return np.flatnonzero(chosen & top.kept)

    def _balance(self, score_change: Array, slope_change: Array, updates: float) -> None:
        """The step trades movement of the scores against that of the cuts. Go halfway to making them equal."""
        moved, turned = np.square(score_change).sum(), np.square(slope_change).sum() * updates
        if moved or turned:
            balanced = np.sqrt(moved / turned) if turned else np.inf
            self._step *= float(np.clip(np.sqrt(balanced / self._step), _SHRINK, _GROW))

    def _ridge(self, rows: Array, step: float) -> Array | float:
        """The penalty's curvature for each of these rows, times the step."""
        per_row = self.subproblem.divisor / self.subproblem.top.weights[rows].sum()
        return min(step, 1e100) * self.objective.penalty.ridge * per_row

    def _current_metric(self, at: Evaluation, rows: Array) -> Preconditioner:
        """A new one once a row's say has changed much, or the step has outgrown the last and the penalty matters."""
        metric, is_outgrown = self._metric, self._step > _GROW * self._metric_step
        say = self._say(at, self._probes)
        is_stale = bool((np.abs(np.log(say / self._said)) > np.log(_STALE)).any())
        if metric is None or is_stale or (is_outgrown and metric.stretch(self._ridge(rows, self._step)) >= 1):
            self._metric_step, self._said = _GROW * self._step, say
            metric = self._metric = self.preconditioner(at, rows, self._metric_step)
        return metric
