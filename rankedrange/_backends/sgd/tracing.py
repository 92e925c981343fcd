"""Showing SGD's inner iterates to whoever watches: the trace, and validation. Watching changes no step."""

import time

import numpy as np

from ..._data import passes
from ..._problems.linear import LinearSubproblem
from ..._support.types import Array
from ..base import Trace


class Tracer:
    def __init__(self, records: bool) -> None:
        self.records = records
        self.begin()

    def begin(self) -> None:
        """A new subproblem."""
        self._began = time.perf_counter()
        self._epochs: list[tuple[float, ...]] = []

    def epoch(
        self,
        subproblem: LinearSubproblem,
        step: float,
        average: Array,
        last: Array,
        lam: float,
        shown: bool = True,
    ) -> None:
        paused = time.perf_counter()
        with passes.unmetered():
            if shown and subproblem.descent.observe is not None and np.isfinite(average).all():
                subproblem.descent.observe(average)
            if self.records:
                values = (subproblem.peek(theta).value for theta in (average, last))
                self._epochs.append((1, len(self._epochs) + 1, step, *values, lam, paused - self._began))
        self._began += time.perf_counter() - paused

    def trace(self) -> Trace | None:
        return Trace.from_rows(self._epochs) if self._epochs else None
