"""What SGD keeps from one subproblem of a descent to the next, and its account of the work done."""

import time
from typing import Any

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.types import Array
from ..base import Solution, Trace, solution_at
from . import preconditioner
from .preconditioner import Preconditioner
from .stage import Stage

_SAMPLE = 2000  # rows that set the first step and the usual confidence
_LOOKS = 4  # at the iterate in each stage, for validation


def _few(rows: Array) -> Array:
    return rows[:: len(rows) // _SAMPLE + 1]


class Run:
    def __init__(
        self,
        objective: LinearObjective,
        rng: np.random.Generator,
        batch_size: int | None = None,
        precondition: bool = True,
        variance_reduction: bool = True,
        trace: bool = False,
    ) -> None:
        self.objective, self.rng, n = objective, rng, objective.design.n
        self._batch_size, self._precondition, self._traced = batch_size, precondition, trace
        self.cuts = np.zeros((n, objective.loss.width + 2)) if variance_reduction else None
        self.fresh = np.zeros(n, dtype=bool)  # rows whose cuts are up to date
        self._marks: Array | None = None

    def begin(self, subproblem: LinearSubproblem) -> Evaluation:
        marks = subproblem.loss.kernel().marks
        if self._marks is not None and not self.objective.loss.convex:
            self.fresh &= (marks == self._marks).all(axis=1)  # a cut bounds only the loss it was made for
        self.subproblem, self._marks = subproblem, marks
        self._work, self._began = 0.0, time.perf_counter()
        self._trace: list[tuple[float, ...]] = []
        return subproblem.evaluate(subproblem.first)

    def first_step(self, at: Evaluation, rows: Array) -> float:
        rows = _few(rows)
        return self.subproblem.loss.subset(rows).first_step(at.scores[rows])

    def preconditioner(self, at: Evaluation, rows: Array, step: float) -> Preconditioner:
        """The penalty's part in it is stable for steps up to twice `step`."""
        objective = self.objective
        if not self._precondition:
            return preconditioner.identity(objective.design, self.rng)
        amounts = self.subproblem.top.weights
        total = len(rows) if amounts is None else amounts[rows].sum()
        ridge = min(step, 1e100) * objective.penalty.curvature * self.subproblem.divisor / total
        usual = preconditioner.usual_confidence(objective.loss.confidence(at.scores[_few(rows)]))

        def weights(chosen: Array) -> Array:
            extremeness = preconditioner.extremeness(objective.loss.confidence(at.scores[chosen]), usual)
            return (1 if amounts is None else amounts[chosen]) / np.square(extremeness)

        options = objective.fit_intercept, objective.makes_zeros
        return preconditioner.fit(objective.design, rows, weights, ridge, *options, self.rng)

    def stage(self, at: Evaluation, rows: Array, metric: Preconditioner, step: float) -> Stage:
        batch = int(self._batch_size or min(metric.batch, len(rows)))
        stage = Stage(self.subproblem, at, rows, metric, batch, self.rng)
        if self.cuts is not None:
            stage.use_cuts(self.cuts, ~self.fresh[rows], step)
        self.fresh[:] = False
        self.fresh[rows] = True
        return stage

    def advance(self, stage: Stage, batches: int, step: float) -> None:
        observe = self.subproblem.descent.observe
        self._work += batches * stage.batch / self.objective.design.n
        piece = stage.batches_per_epoch if self._traced else -(-batches // (_LOOKS if observe else 1))
        for done in range(0, batches, piece):
            stage.advance(min(piece, batches - done), step)
            if observe is not None and np.isfinite(stage.average).all():
                observe(stage.average)
            if self._traced:
                self._record(stage, step)

    def _record(self, stage: Stage, step: float) -> None:
        paused = time.perf_counter()
        values = (self.subproblem.evaluate(theta).value for theta in (stage.average, stage.last))
        self._trace.append((1, len(self._trace) + 1, step, *values, stage.lam, paused - self._began))
        self._began += time.perf_counter() - paused

    def solution(self, best: Evaluation, **report: Any) -> Solution:
        trace = Trace.from_rows(self._trace) if self._trace else None
        return solution_at(self.subproblem, best, work=self._work, trace=trace, **report)
