"""Branch and bound over boxes of coefficients: the search for few features and any m."""

from collections.abc import Generator

import numpy as np

from ..._problems.linear import LinearObjective
from ..._support.types import Array
from .bounds import Bounds, Boxes, variables
from .enclosure import first_box
from .incumbent import Incumbent

_MOST_VARIABLES = 8  # each one more takes about five times as many boxes
_MOST_SIZE = 4_000_000  # rows times corners, at which a single box takes a tenth of a second
_ROUND = 8  # a round cuts one in this many open boxes, so that choosing them costs little beside bounding
_MOST_OPEN = 1_000_000  # about 100 MB. With more, the smallest boxes go first, which opens few new ones


def obstacle(objective: LinearObjective) -> str | None:
    """Why this search cannot take the problem, if it cannot."""
    if objective.loss.width > 1:
        return "takes only two classes, or regression"
    size = variables(objective)
    if size > _MOST_VARIABLES or objective.design.n * 2**size > _MOST_SIZE:
        coefficients = f"p = {_MOST_VARIABLES} coefficients, the intercept included"
        return f"takes up to {coefficients}, and n * 2^p up to {_MOST_SIZE:,}"
    return None


def _next_round(boxes: Boxes, lows: Array, least: int) -> Array:
    """Mask of the boxes to cut next: those with the lowest bounds, so that the proven bound rises."""
    count = min(max(len(lows) // _ROUND, least), len(lows))
    priority = lows if len(lows) <= _MOST_OPEN else boxes.half.sum(axis=1)
    chosen = np.zeros(len(lows), dtype=bool)
    chosen[np.argpartition(priority, count - 1)[:count]] = True
    return chosen


def search(best: Incumbent) -> Generator[float, None, float]:
    bounds = Bounds(best.objective, best.objective.point(best.point.theta))
    boxes = yield from first_box(bounds, best)
    lows = np.zeros(1)
    while len(lows):
        chosen, proven = _next_round(boxes, lows, bounds.batch), float(lows.min())
        halves, new_lows = boxes.take(chosen).halved(), np.tile(lows[chosen], 2)
        for first in range(0, len(new_lows), bounds.batch):
            yield min(proven, best.cutoff)
            batch = slice(first, first + bounds.batch)
            found, values = bounds.within(halves.take(batch), best.cutoff)
            new_lows[batch] = np.maximum(new_lows[batch], found)
            best.work["boxes"] += len(found)
            is_news = values.min() < best.cutoff
            best.offer(bounds.theta(halves.centre[batch][values.argmin()]))
            if is_news:
                best.polish()
        boxes = Boxes(*(np.vstack([old[~chosen], new]) for old, new in zip(boxes, halves, strict=True)))
        lows = np.concatenate([lows[~chosen], new_lows])
        boxes, lows = boxes.take(lows < best.cutoff), lows[lows < best.cutoff]
    return best.cutoff
