"""Steering SGD: which rows, which step, and for how long.

Nothing that the kernel believes is trusted. After each stage the surrogate is computed on all
rows, the skipped ones too, and only a point that is really lower is ever returned.
"""

import time
from typing import TYPE_CHECKING

import numpy as np

from .._base.ranking import kth_largest
from .._base.types import Array
from .._problems.base import Subproblem
from .._problems.linear import LinearProblem, LinearSubproblem
from . import metric
from .base import Observer, Progress
from .stage import Iterate, Stage, evaluate

if TYPE_CHECKING:
    from .sgd import SGD

# The shortest stage, so that the Python around it costs little.
_STAGE_ROWS, _STAGE_EPOCHS, _STAGE_BATCHES = 10_000, 40, 60
_LENGTHEN, _LONGEST = 1.5, 8  # stages grow as their gains fade
_MOST_STAGES = 1000
_SPARE = 0.25  # the least share of working rows below lam, per row above it
_WATCHED = 20_000  # rows whose movement sets the step
_DEAR = 1e7  # the size from which a stage costs too much to wait for a third quiet one
_STALLED = 1e-2  # how far above a subproblem's minimum a fixed step may come to rest and count as converged


class _Control:
    def __init__(
        self, settings: "SGD", problem: LinearProblem, rng: np.random.Generator, observe: Observer | None
    ) -> None:
        self.settings, self.problem, self.rng, self.observe = settings, problem, rng, observe
        self.cuts = np.zeros((problem.n, problem._loss.width + 2)) if settings.variance_reduction else None
        self.current = np.zeros(problem.n, dtype=bool)  # rows whose cuts are up to date
        self.marks: Array | None = None
        self.fitted_extreme = 1.0  # the greatest `extremeness` when the metric was last fitted

    def begin(self, subproblem: LinearSubproblem) -> Iterate:
        marks = subproblem._kernel[3]
        if self.marks is not None and not self.problem._loss.convex:
            self.current &= (marks == self.marks).all(axis=1)  # a cut bounds only the loss it was made for
        self.marks, self.work, self.epoch, self.began = marks, 0.0, 0, time.perf_counter()
        self.trace: list[tuple[float, ...]] = []
        return evaluate(subproblem, subproblem._anchor.theta, subproblem._anchor.scores)

    def first_step(self, subproblem: LinearSubproblem, at: Iterate, rows: Array) -> float:
        """Half of Polyak's step for a typical row: it carries the units of the loss and of the scores."""
        rows = rows[:: len(rows) // 2000 + 1]
        losses = np.maximum(at.unclipped[rows], 0)
        slopes = np.square(subproblem._loss.subset(rows).gradient(at.scores[rows])).sum(axis=1)
        if not subproblem._loss.regression:
            return 0.5 if subproblem._loss.width == 1 else 0.25
        return 0.5 * float(losses.sum() / slopes.sum()) if losses.any() and slopes.any() else 0.5

    def fit_metric(
        self, subproblem: LinearSubproblem, at: Iterate, rows: Array, step: float
    ) -> metric.Metric:
        extreme = metric.extremeness(self.problem, at.scores, rows)
        self.fitted_extreme = extreme.max()
        if self.settings.precondition:
            return metric.fit(subproblem, extreme, rows, step, self.rng)
        return metric.identity(self.problem._design, self.rng)

    def stage(
        self, subproblem: LinearSubproblem, at: Iterate, rows: Array, fitted: metric.Metric, step: float
    ) -> Stage:
        batch = int(self.settings.batch_size or min(fitted.batch, len(rows)))
        stage = Stage(subproblem, at, rows, fitted, batch, self.rng)
        if self.cuts is not None:
            stage.use_cuts(self.cuts, ~self.current[rows], step)
        self.current[:] = False
        self.current[rows] = True
        return stage

    def advance(self, subproblem: LinearSubproblem, stage: Stage, batches: int, step: float) -> None:
        self.work += batches * stage.batch / self.problem.n
        epoch = -(-stage.size // stage.batch)
        piece = epoch if self.settings.trace else batches if self.observe is None else -(-batches // 4)
        for done in range(0, batches, piece):
            stage.advance(min(piece, batches - done), step)
            if self.observe is not None and np.isfinite(stage.average).all():
                self.observe(stage.average)
            if self.settings.trace:
                paused, self.epoch = time.perf_counter(), self.epoch + 1
                values = (evaluate(subproblem, theta).value for theta in (stage.average, stage.last))
                self.trace.append((self.epoch, step, *values, stage.lam, paused - self.began))
                self.began += time.perf_counter() - paused

    def progress(self, best: Iterate, settled: bool, failure: str | None = None) -> Progress:
        return Progress(best.theta, best.scores, best.value, self.work, settled, failure, tuple(self.trace))


class Scheduled(_Control):
    """One run with the user's step, schedule and epochs."""

    def __call__(self, subproblem: Subproblem, tol: float, fully: bool) -> Progress:
        assert isinstance(subproblem, LinearSubproblem)
        start = self.begin(subproblem)
        rows = subproblem._kept()
        step = float(self.settings.step or self.first_step(subproblem, start, rows))
        stage = self.stage(subproblem, start, rows, self.fit_metric(subproblem, start, rows, step), step)
        for epoch in range(1, (self.settings.epochs or 100) + 1):
            self.advance(
                subproblem, stage, -(-stage.size // stage.batch), step * self.settings._factor(epoch)
            )
            if not np.isfinite(stage.lam + stage.last.sum()):
                break
        end = evaluate(subproblem, stage.average)
        best, floor = end if end.value < start.value else start, max(self.problem._floor, 0)
        if end.value > 2 * start.value + floor:
            failure = (
                f"SGD diverged with step={step:g}, the surrogate going from {start.value:.4g} to {end.value:.4g}; "
                "use a smaller step, or leave it to adapt"
            )
            return self.progress(start, False, failure)
        if start.value - end.value > tol * start.value:
            return self.progress(best, False)

        # No gain may mean the minimum, or a step too small or too noisy to get there. Find out which.
        reachable = Adaptive(type(self.settings)(), self.problem, self.rng, None)(
            subproblem, 1e-3, True
        ).value
        if best.value - reachable <= _STALLED * best.value + floor:
            return self.progress(best, True)
        failure = (
            f"SGD stalled with step={step:g} at {best.value:.4g}, where the surrogate can reach {reachable:.4g}; "
            "change the step or the epochs, or leave them to adapt"
        )
        return self.progress(best, False, failure)


class Adaptive(_Control):
    """Stages, each restarted from the average of the last, with a step that follows what they show."""

    def __init__(
        self,
        settings: "SGD",
        problem: LinearProblem,
        rng: np.random.Generator,
        observe: Observer | None,
        brief: bool = False,
        step: float = 0.0,
    ) -> None:
        super().__init__(settings, problem, rng, observe)
        self.brief = brief
        self.step, self.fitted_step, self.since_fitted = step, 0.0, 0.0
        self.fitted: metric.Metric | None = None
        self.spare, self.missed = _SPARE, 0.0
        self.length = self.least_length = 0.4 if brief else 1.0
        self.quiet, self.last_start = 0.0, np.inf  # stages in a row that gained less than `tol`
        self.patience = 1 if brief else 3 if problem._size < _DEAR else 2

    def working_rows(self, subproblem: LinearSubproblem, at: Iterate) -> Array:
        """The rows above lam, those nearest below it, and those whose cuts still carry weight."""
        kept = self.problem.n - len(subproblem._dropped)
        active = np.count_nonzero(at.unclipped >= at.lam)
        wanted = int(active * (1 + self.spare) + self.spare * 4 * (100 + min(at.theta.size, kept / 10) * 4))
        if wanted >= 0.8 * kept:
            return subproblem._kept()
        chosen = at.unclipped >= kth_largest(at.unclipped, wanted)
        if self.cuts is not None:
            leaving = np.flatnonzero(self.current & ~chosen)
            chosen[leaving] = self.cuts[leaving, -2] > 0
        chosen[subproblem._dropped] = False
        return np.flatnonzero(chosen)

    def run_stage(self, subproblem: LinearSubproblem, at: Iterate) -> tuple[Iterate, float]:
        """The stage's averaged iterate, and the factor on the step that it suggests."""
        problem, rows = self.problem, self.working_rows(subproblem, at)
        self.step = self.step or self.first_step(subproblem, at, rows)
        worn = self.fitted is not None and self.since_fitted > 8 * self.fitted.cost
        if self.fitted is None or worn or not 1 / 32 < self.step / self.fitted_step <= 1.5:
            self.fitted_step, self.since_fitted = 4 * self.step, 0
            self.fitted = self.fit_metric(subproblem, at, rows, self.fitted_step)
        stage = self.stage(subproblem, at, rows, self.fitted, self.step)
        watched = rows[:: len(rows) // _WATCHED + 1]
        slopes = stage.slopes(watched)
        visits = self.length * max(
            min(_STAGE_ROWS, _STAGE_EPOCHS * len(rows)), _STAGE_BATCHES * stage.batch, problem.n / 16
        )
        batches = int(max(visits, min(len(rows), _STAGE_ROWS)) / stage.batch)
        self.advance(subproblem, stage, batches, self.step)
        self.since_fitted += (batches * stage.batch + problem.n) * problem._loss.width
        end = evaluate(subproblem, stage.average)
        self.missed = np.count_nonzero((end.unclipped > end.lam) & ~self.current) / len(rows)
        if self.cuts is None or not np.isfinite(end.value):
            return end, 1.3

        # The step trades movement of the scores against that of the cuts; balance the two.
        moved = np.square(end.scores[watched] - at.scores[watched]).sum()
        turned = np.square(stage.slopes(watched) - slopes).sum() * min(len(rows) / stage.batch, batches)
        balanced = np.sqrt(moved / turned) if turned else np.inf
        return end, float(np.clip(np.sqrt(balanced / self.step), 0.25, 2)) if moved else 1.0

    def held_back(self, at: Iterate) -> bool:
        """Whether the metric is shaped by gross rows that have since been fitted, so that steps are too short."""
        extreme = metric.extremeness(self.problem, at.scores, np.flatnonzero(self.current)).max()
        return bool(extreme > 10 * self.fitted_extreme)

    def __call__(self, subproblem: Subproblem, tol: float, fully: bool) -> Progress:
        assert isinstance(subproblem, LinearSubproblem)
        best = at = self.begin(subproblem)
        if self.last_start - best.value > tol * best.value:
            self.quiet, self.length = 0, max(self.length / _LENGTHEN, self.least_length)
        self.last_start = best.value
        for _ in range(3 if self.brief and not fully else _MOST_STAGES):
            if best.value <= max(self.problem._floor, 0):
                return self.progress(best, True)
            end, factor = self.run_stage(subproblem, at)
            gain, enough = best.value - end.value, tol * best.value
            if self.missed > 0.02 or (self.missed and gain < 0):
                self.spare *= 2
            elif not self.missed and np.count_nonzero(self.current) > _STAGE_ROWS / 10:
                self.spare = max(self.spare * 0.8, _SPARE)
            if not end.value <= 2 * best.value:
                self.step /= 1.4 if self.missed and np.isfinite(end.value) else 4
                if not end.value <= 100 * best.value:
                    self.current[:] = False
                at = best
                continue
            self.step *= factor if gain > 0 or self.missed else min(factor, 0.7)

            # A stage that ends clearly higher shows noise, not convergence, unless it has also come to rest.
            if gain > enough:
                self.quiet = 0
            elif self.held_back(end):
                self.quiet, self.fitted = 0, None
            else:
                self.quiet += 1 if gain >= -enough else 0.34 * (abs(at.value - end.value) <= enough)
                self.length = min(self.length * _LENGTHEN, _LONGEST)
            at = end  # even if higher: the cuts have moved on with it
            if gain > 0:
                best = end
            if self.quiet >= self.patience or (gain > 0 and not fully):
                break
        return self.progress(best, self.quiet >= self.patience)
