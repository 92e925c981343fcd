"""One descent as the user sees it: its history, its trace, the callback and the progress bar."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends.base import Observer, Progress, Trace
from .._problems.base import Point, Problem
from .result import History, Step


class Recorder:
    def __init__(
        self,
        problem: Problem,
        start: Point,
        began: float,
        callback: Callable[[Step], Any] | None,
        observe: Observer | None,
        bar: Any,
    ) -> None:
        self.problem, self.began, self.callback, self.observe, self.bar = (
            problem,
            began,
            callback,
            observe,
            bar,
        )
        self.rows: list[tuple[Any, ...]] = []
        self.epochs: list[tuple[float, ...]] = []
        self.add(start, start, start.objective, 0.0)

    def add(self, before: Point, after: Point, surrogate: float, work: float) -> None:
        lam, lam_hat = (float(np.mean(value)) for value in self.problem._thresholds(after))
        length = float(np.sqrt(np.square(after.theta - before.theta).sum()))
        entered = 0 if after is before else int(np.count_nonzero(self.problem._entered(before, after)))
        seconds = time.perf_counter() - self.began
        self.rows.append((after.objective, surrogate, lam, lam_hat, length, entered, float(work), seconds))
        if self.observe is not None:
            self.observe(after.theta)

    def __call__(self, before: Point, after: Point, inner: Progress) -> bool:
        self.add(before, after, inner.value, inner.work)
        iteration = len(self.rows) - 1
        self.epochs += [(iteration, *row) for row in inner.trace]
        if self.bar is not None:
            self.bar.set_postfix_str(f"F={after.objective:.6g}", refresh=False)
            self.bar.update()
        if self.callback is None:
            return False
        step: list[Any] = [*self.rows[-1], iteration, *self.problem._unpack(after.theta)]
        return bool(self.callback(Step(*step)))

    def history(self) -> History:
        return History._from_rows(self.rows)

    def trace(self) -> Trace | None:
        return Trace._from_rows(self.epochs) if self.epochs else None
