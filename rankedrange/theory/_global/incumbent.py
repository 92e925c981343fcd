"""The best point that a global search has met, and the F that anything else would have to beat."""

import time
from collections import Counter
from typing import Any

import numpy as np

from ... import updates
from ..._backends.base import Backend
from ..._backends.exact import Exact
from ..._backends.newton import Newton
from ..._problems.linear import LinearObjective
from ..._problems.points import Point
from ..._solver.inner import Rules
from ..._solver.loop import Run
from ..._solver.record import Recorder
from ..._solver.result import Result
from ..._support.types import Array

_ROUNDING = 1e-12  # of F at zero weights. Below this an exact fit cannot be told from a better one
_DESCENT = Rules(gap=1e-6, max_iter=100)  # as accurate as the default certificate; DCA needs far fewer steps


def backend_for(objective: LinearObjective) -> Backend:
    """What descends to a critical point. No proof rests on it."""
    return Newton() if objective.loss.has_hessian else Exact()


class Incumbent:
    """`work` counts the "boxes" and the "convex problems" that the searches have dealt with."""

    def __init__(
        self, objective: LinearObjective, start: Array, tol: float, began: float, time_limit: float
    ) -> None:
        self._deadline, self._record = began + time_limit, Recorder(objective, began)
        self.objective, self.tol, self.point = objective, tol, self._record.start(start)
        self.work: Counter[str] = Counter()
        self._recorded = 0
        self._negligible = max(
            objective.loss.solved, objective.floor, _ROUNDING * objective.point(objective.origin()).objective
        )
        self._rng = np.random.default_rng(0)

    @property
    def cutoff(self) -> float:
        """Whatever is bounded below by this is ruled out. It never rises."""
        return min(self.point.objective * (1 - self.tol), self.point.objective - self._negligible)

    @property
    def out_of_time(self) -> bool:
        return time.perf_counter() >= self._deadline

    def _move_to(self, point: Point) -> None:
        self._record.add(self.point, point, point.objective, self.work.total() - self._recorded)
        self.point, self._recorded = point, self.work.total()

    def offer(self, theta: Array) -> None:
        """Keep this point if its recomputed F is the lowest so far."""
        point = self.objective.point(theta)
        if point.objective < self.point.objective:
            self._move_to(point)

    def polish(self) -> None:
        """Descend from the best point by DCA."""
        if not self.out_of_time:
            backend, update = backend_for(self.objective), updates.extrapolated()
            run = Run(self.objective, backend, update, _DESCENT, self._rng, lambda _: self.out_of_time)
            self.offer(run.descend(self.point).point.theta)

    def result(self, **report: Any) -> Result:
        self._move_to(self.point)  # a last entry, for the work since the last improvement
        return self._record.result(self.point, **report)
