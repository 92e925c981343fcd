"""Mini-batch steps over a descent: the rows' cuts and the preconditioner's inputs, which outlast a subproblem."""

from typing import NamedTuple

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.sizes import TYPICAL_ROWS
from ..._support.types import Array
from . import preconditioner
from .cuts import RowCuts
from .preconditioner import Preconditioner
from .steps import Stage
from .tracing import Tracer

DIVERGED = 2  # times the best value, above which a stage is thrown away
_THINNING = 16  # epochs so far, for each that validation may skip


class Settings(NamedTuple):
    batch_size: int | None = None
    precondition: bool = True
    variance_reduction: bool = True


def few(rows: Array) -> Array:
    return rows[:: len(rows) // TYPICAL_ROWS + 1]


class Run:
    def __init__(
        self, objective: LinearObjective, rng: np.random.Generator, settings: Settings, tracer: Tracer
    ) -> None:
        self.objective, self.rng, self.tracer, self._settings = objective, rng, tracer, settings
        self._epochs = 0
        self.cuts = RowCuts(objective) if settings.variance_reduction else None

    def begin(self, subproblem: LinearSubproblem) -> None:
        self.subproblem = subproblem
        if self.cuts is not None:
            self.cuts.begin(subproblem)

    def first_step(self, at: Evaluation, rows: Array) -> float:
        rows = few(rows)
        return self.subproblem.loss.subset(rows).first_step(at.scores[rows])

    def ridge(self, rows: Array, step: float) -> float:
        """The penalty's curvature for each of these rows, times the step."""
        amounts = self.subproblem.top.weights
        total = len(rows) if amounts is None else amounts[rows].sum()
        return min(step, 1e100) * self.objective.penalty.curvature * self.subproblem.divisor / total

    def preconditioner(self, at: Evaluation, rows: Array, step: float) -> Preconditioner:
        """The penalty's part in it is stable for steps up to twice `step`."""
        objective = self.objective
        if not self._settings.precondition:
            return preconditioner.identity(objective.design, self.rng)
        amounts = self.subproblem.top.weights
        usual = preconditioner.usual_confidence(objective.loss.confidence(at.scores[few(rows)]))

        def weights(chosen: Array) -> Array:
            extremeness = preconditioner.extremeness(objective.loss.confidence(at.scores[chosen]), usual)
            return (1 if amounts is None else amounts[chosen]) / np.square(extremeness)

        options = objective.fit_intercept, objective.makes_zeros
        return preconditioner.fit(objective.design, rows, weights, self.ridge(rows, step), *options, self.rng)

    def stage(self, at: Evaluation, rows: Array, metric: Preconditioner, step: float) -> Stage:
        batch = int(self._settings.batch_size or min(metric.batch, len(rows)))
        stage = Stage(self.subproblem, at, rows, metric, batch, self.rng)
        if self.cuts is not None:
            has_cuts = self.cuts.keep_only(rows)
            stage.use_cuts(self.cuts.table, step if has_cuts else 0.0)
        return stage

    def advance(self, stage: Stage, batches: int, step: float) -> None:
        """Validation costs more than an epoch of few rows. It sees each of the first, and ever fewer of the rest."""
        epoch, is_observed = stage.batches_per_epoch, self.subproblem.descent.observe is not None
        while batches:
            unseen = min(batches, epoch * (1 + self._epochs // _THINNING)) if is_observed else batches
            piece = epoch if self.tracer.records else unseen
            for left in range(unseen, 0, -piece):
                stage.advance(min(piece, left), step)
                if is_observed or self.tracer.records:
                    self.tracer.epoch(
                        self.subproblem, step, stage.average, stage.last, stage.lam, left <= piece
                    )
            batches, self._epochs = batches - unseen, self._epochs + unseen // epoch

    def lower_bound(self, at: Evaluation) -> float:
        return -np.inf if self.cuts is None else self.cuts.lower_bound(at)
