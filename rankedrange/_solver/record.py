"""One descent as the user sees it: its history, its trace, the callback and the progress bar."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends.base import Solution, Trace
from .._problems.objective import Objective, Observer, Point
from .._support.types import Array
from .result import History, Iterates, Result, Step


class Recorder:
    def __init__(
        self,
        objective: Objective,
        began: float,
        callback: Callable[[Step], Any] | None = None,
        observe: Observer | None = None,
        bar: Any = None,
        keep_iterates: bool = False,
    ) -> None:
        self._objective, self._began = objective, began
        self._callback, self._observe, self._bar = callback, observe, bar
        self._rows: list[tuple[Any, ...]] = []
        self._epochs: list[tuple[float, ...]] = []
        self._iterates: list[tuple[Any, ...]] | None = [] if keep_iterates else None

    def start(self, theta: Array) -> Point:
        point = self._objective.point(theta)
        if not np.isfinite(point.objective):
            raise ValueError(f"init is not a usable start: the objective there is {point.objective}.")
        self.add(point, point, point.objective, 0.0)
        return point

    def add(self, before: Point, after: Point, surrogate: float, work: float) -> None:
        lam, lam_hat = (float(np.mean(value)) for value in self._objective.thresholds(after))
        length = float(np.sqrt(np.square(after.theta - before.theta).sum()))
        entered = 0 if after is before else self._objective.entered(before, after)
        seconds = time.perf_counter() - self._began
        self._rows.append((after.objective, surrogate, lam, lam_hat, length, entered, float(work), seconds))
        if self._iterates is not None:
            self._iterates.append((*self._objective.unpack(after.theta), np.packbits(after.aside)))
        if self._observe is not None:
            self._observe(after.theta)

    def __call__(self, before: Point, after: Point, inner: Solution) -> bool:
        self.add(before, after, before.objective if after is before else inner.value, inner.work)
        iteration = len(self._rows) - 1
        if inner.trace is not None:
            self._epochs += [(iteration, *row[1:]) for row in inner.trace.rows()]
        if self._bar is not None:
            self._bar.set_postfix_str(f"F={after.objective:.6g}", refresh=False)
            self._bar.update()
        if self._callback is None:
            return False
        step: list[Any] = [*self._rows[-1], iteration, *self._objective.unpack(after.theta)]
        return bool(self._callback(Step(*step)))

    @property
    def steps(self) -> int:
        return len(self._rows) - 1

    def shorten(self, steps: int) -> None:
        self._rows = self._rows[: steps + 1]
        self._iterates = self._iterates and self._iterates[: steps + 1]

    def end_at(self, last: Point, answer: Point, max_iter: int) -> None:
        """Make the history end at a constant that replaces the last point.

        Steps that beat it by a hair go, and so does the last if there is no room for one more.
        """
        if answer is not last:
            self.shorten(min(sum(row[0] >= answer.objective for row in self._rows), max_iter) - 1)
            if not self._rows or self._rows[-1][0] > answer.objective:
                self.add(last if self._rows else answer, answer, answer.objective, 0.0)

    def result(self, point: Point, **report: Any) -> Result:
        """The `Result` at `point`, with this history. `report` holds its other fields."""
        coef, intercept = self._objective.unpack(point.theta)
        lam, lam_hat = self._objective.thresholds(point)
        history = History.from_rows(self._rows)
        trace = Trace.from_rows(self._epochs) if self._epochs else None
        if self._iterates is not None:
            coefs, intercepts, packed = map(np.array, zip(*self._iterates, strict=True))
            report["iterates"] = Iterates(coefs, intercepts, packed, len(point.losses))
        figures = point.objective, lam, lam_hat, point.losses, point.aside
        return Result(coef, intercept, *figures, history=history, trace=trace, **report)
