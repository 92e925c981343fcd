"""Steering SGD: which rows, which step, and for how long.

Nothing that the kernel believes is trusted. After each stage the surrogate is computed on all
rows, the skipped ones too, and only a point that is really lower is ever returned.
"""

import time
from typing import TYPE_CHECKING

import numpy as np

from .._base.types import Array
from .._problems.base import Subproblem
from .._problems.linear import LinearProblem, LinearSubproblem
from . import metric
from .base import Observer, Progress
from .stage import Iterate, Stage, evaluate

if TYPE_CHECKING:
    from .sgd import SGD

P = dict(s0=0.5, rows=10000, batches=60, bal=1.0, pat=3, frac=0.3, log=False, pw=0.5, brief=0.4)


class _Control:
    def __init__(
        self, settings: "SGD", problem: LinearProblem, rng: np.random.Generator, observe: Observer | None
    ) -> None:
        self.settings, self.problem, self.rng, self.observe = settings, problem, rng, observe
        self.cuts = np.zeros((problem.n, problem._loss.width + 2)) if settings.variance_reduction else None
        self.current = np.zeros(problem.n, dtype=bool)  # rows whose cuts are up to date
        self.marks: Array | None = None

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
            return P["s0"] * (1 if subproblem._loss.width == 1 else 0.5)
        return P["s0"] * float(losses.sum() / slopes.sum()) if losses.any() and slopes.any() else P["s0"]

    def fit_metric(self, subproblem: LinearSubproblem, at: Iterate, rows: Array, step: float) -> metric.Metric:
        problem = self.problem
        if not self.settings.precondition:
            return metric.identity(problem._design)
        weights = np.ones(len(rows))
        if not problem._loss.regression:
            # Where a score is extreme the loss is straight, so the row should not shorten the steps.
            scores = at.scores[rows]
            size = np.abs(scores[:, 0]) if scores.shape[1] == 1 else np.ptp(scores, axis=1)
            weights = np.maximum(size / (4 * max(np.median(size[:: len(rows) // 2000 + 1]), 1)), 1) ** -2.0
        ridge = step * problem.alpha * subproblem._divisor / len(rows)
        return metric.fit(problem._design, rows, weights, ridge, problem.fit_intercept, self.rng)

    def stage(self, subproblem: LinearSubproblem, at: Iterate, rows: Array, fitted: metric.Metric, step: float) -> Stage:
        batch = int(self.settings.batch_size or min(fitted.batch, len(rows)))
        stage = Stage(subproblem, at, rows, fitted, batch, step, self.cuts, ~self.current[rows], self.rng)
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
        rows = np.delete(np.arange(self.problem.n), subproblem._dropped)
        step = float(self.settings.step or self.first_step(subproblem, start, rows))
        stage = self.stage(subproblem, start, rows, self.fit_metric(subproblem, start, rows, min(step, 1e100)), step)
        for epoch in range(1, (self.settings.epochs or 100) + 1):
            self.advance(subproblem, stage, -(-stage.size // stage.batch), step * self.settings._factor(epoch))
            if not np.isfinite(stage.lam + stage.last.sum()):
                break
        end = evaluate(subproblem, stage.average)
        if end.value > 1.01 * start.value + max(self.problem._floor, 0):
            failure = (
                f"SGD diverged with step={step:g}, the surrogate going from {start.value:.4g} to {end.value:.4g}; "
                "use a smaller step, or leave it to adapt"
            )
            return self.progress(start, False, failure)
        gained = start.value - end.value > tol * start.value
        return self.progress(end if end.value < start.value else start, not gained)


class Adaptive(_Control):
    """Stages, each restarted from the average of the last, with a step that follows what they show."""

    def __init__(
        self,
        settings: "SGD",
        problem: LinearProblem,
        rng: np.random.Generator,
        observe: Observer | None,
        brief: bool = False,
    ) -> None:
        super().__init__(settings, problem, rng, observe)
        self.brief = brief
        self.step = self.fitted_step = self.since_fitted = 0.0
        self.fitted: metric.Metric | None = None
        self.spare = 0.25  # working rows below lam, as a share of those above
        self.length = P["brief"] if brief else 1.0

    def working_rows(self, subproblem: LinearSubproblem, at: Iterate) -> Array:
        """The rows above lam, those nearest below it, and those whose cuts still carry weight."""
        kept = self.problem.n - len(subproblem._dropped)
        active = np.count_nonzero(at.unclipped >= at.lam)
        wanted = int(active * (1 + self.spare) + self.spare * 4 * (100 + min(at.theta.size, kept / 10) * 4))
        if wanted >= 0.9 * kept:
            return np.delete(np.arange(self.problem.n), subproblem._dropped)
        stride = self.problem.n // 50_000 + 1  # the edge need not be exact
        edge = np.partition(at.unclipped[::stride], -(wanted // stride + 1))[-(wanted // stride + 1)]
        chosen = at.unclipped >= min(edge, at.lam)
        if self.cuts is not None:
            chosen |= self.current & (self.cuts[:, -2] > 0)
        chosen[subproblem._dropped] = False
        return np.flatnonzero(chosen)

    def __call__(self, subproblem: Subproblem, tol: float, fully: bool) -> Progress:
        assert isinstance(subproblem, LinearSubproblem)
        problem = self.problem
        start = best = at = self.begin(subproblem)
        quiet = 0
        for _ in range(3 if self.brief else 1000):
            if best.value <= max(problem._floor, 0):
                return self.progress(best, True)
            rows = self.working_rows(subproblem, at)
            self.step = self.step or self.first_step(subproblem, at, rows)
            if (
                self.fitted is None
                or self.since_fitted > 4 * self.fitted.cost
                or not 1 / 16 < self.step / self.fitted_step <= 1.5
            ):
                self.fitted_step, self.since_fitted = 2 * self.step, 0
                self.fitted = self.fit_metric(subproblem, at, rows, self.fitted_step)
            stage = self.stage(subproblem, at, rows, self.fitted, self.step)
            before = self.cuts[rows, :-2]
            batches = int(self.length * max(P["rows"] / stage.batch, P["batches"], problem.n / 16 / stage.batch))
            self.advance(subproblem, stage, batches, self.step)
            self.since_fitted += (batches * stage.batch + problem.n) * problem._loss.width
            end = evaluate(subproblem, stage.average)

            missed = np.count_nonzero((end.unclipped > end.lam) & ~self.current)
            gain, change = best.value - end.value, abs(at.value - end.value)
            df = np.sqrt(np.square(end.scores[rows] - at.scores[rows]).mean())
            dc = np.sqrt(np.square(self.cuts[rows, :-2] - before).mean())
            if P["log"]:
                print(f"   N={len(rows)} B={stage.batch} nb={batches} step={self.step:.3g} v={end.value:.8f} gain={gain:.2g} miss={missed} df={df:.2g} dc={dc:.2g} lam={end.lam:.3g} q={quiet}")
            if missed > 0.02 * len(rows) or (missed and gain < 0):
                self.spare *= 2
            elif not missed:
                self.spare = max(self.spare * 0.8, 0.25)
            if not np.isfinite(end.value) or end.value > 2 * best.value:
                self.step /= 4
                self.current[:] = False
                at = best
                continue
            if df > 0:
                target = P["bal"] * df / max(dc, 1e-300) / np.sqrt(min(len(rows) / stage.batch, batches))
                factor = np.clip((target / self.step) ** P["pw"], 0.25, 2)
                self.step *= factor if gain > 0 or missed else min(factor, 0.7)
            at = end
            if gain > 0:
                best = end
            enough = tol * best.value
            quiet = quiet + 1 if abs(gain) <= enough else 0
            if gain <= enough:
                self.length = min(self.length * 1.5, 8)
            if quiet >= P["pat"]:
                return self.progress(best, True)
            if not fully and start.value - best.value > enough and (self.brief or gain <= P["frac"] * (start.value - best.value)):
                return self.progress(best, False)
        return self.progress(best, False)
