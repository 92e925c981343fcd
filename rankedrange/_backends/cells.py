"""Solving a subproblem on merged rows, for the exact backend and for Newton.

`_problems/merged.py` says why that is sound.
Each step solves the merged subproblem, and splits the cells whose rows lie on different pieces at its answer. Once none
does, that answer is the whole subproblem's too.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._problems.merged import Mergeable, kinds, merged, pieces
from .._problems.subproblem import Evaluation
from .._support.types import Array
from .bound import Cuts, DualPoint
from .driver import Goal, Outcome, Progress

_LOOSE = 0.01  # of what the cells still hide: how finely a merged subproblem is worth solving
_MOST_OF_THE_GAIN = 0.5  # of the gain so far: what may be left when the rows are ranked again


def _split(cells: Array, by: Array) -> Array:
    """Rows share a cell afterwards if they did before, and agree in `by`. Cells are numbered from 0."""
    keys = cells * (int(by.max()) + 1) + by
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


def _of_rows(whole: Mergeable, cells: Array, part: Any, cuts: Cuts) -> DualPoint:
    """Each row has its cell's cut, in proportion to its weight."""
    of_cells, top = cuts.dual_point(part), whole.top
    assert of_cells is not None
    index, parts = np.zeros(len(top.weights), dtype=int), np.zeros(len(top.weights))
    index[top.rows], parts[top.rows] = cells, top.kept_weights / part.weights[cells]
    return DualPoint(of_cells.shares[index] * parts, of_cells.slopes[index] * parts[:, None])


class Cells:
    """It lasts from one subproblem of a descent to the next.

    The first cells of each are split at the last few points that are `remembered`. The `alone` rows that lie nearest to
    a kink get a cell each, which saves most steps from a good start, but makes each larger.
    """

    def __init__(self, remembered: int = 0, alone: int = 0) -> None:
        self._seen: deque[Array] = deque(maxlen=remembered)
        self._alone = alone

    def _first(self, whole: Mergeable, start: Evaluation) -> Array:
        rows = whole.top.rows
        cells = np.zeros(len(rows), dtype=np.intp)
        if alone := min(self._alone, len(rows) - 1):
            nearest = np.argpartition(np.abs(start.unclipped[rows] - start.lam), alone)[:alone]
            cells[nearest] = np.arange(1, alone + 1)
        for by in (kinds(whole), *self._seen, pieces(whole, start, start.lam)):
            cells = _split(cells, by[rows])
        return cells

    def steps(
        self, whole: Mergeable, start: Evaluation, goal: Goal, solve: Callable[[Any, Goal], Outcome]
    ) -> Iterator[Progress]:
        """They end if `solve` fails, or its finest answer splits no cell."""
        cells, best, gap = self._first(whole, start), start, goal.gap
        while True:
            part = merged(whole, cells, best.theta)
            found = solve(part, goal._replace(gap=gap))
            if found.failure:
                return
            at = whole.evaluate(found.end.theta)
            best = at if at.value < best.value else best
            hidden = best.value - found.end.value
            has_most = hidden <= _MOST_OF_THE_GAIN * (start.value - best.value)
            by = pieces(whole, at, found.end.lam)
            self._seen.append(by)
            cuts = found.cuts and found.cuts._replace(
                rows=np.empty(0, dtype=int), others=partial(_of_rows, whole, cells, part, found.cuts)
            )
            yield Progress(at.theta, at.value, found.work, cuts, may_pause=has_most, bound=found.bound)
            before, cells = cells.max(), _split(cells, by[whole.top.rows])
            if cells.max() > before:
                gap = max(goal.gap, _LOOSE * min(hidden / (abs(best.value) or 1), 1))
            elif gap > goal.gap:
                gap = goal.gap
            else:
                return
