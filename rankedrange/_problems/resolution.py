"""How finely F can be known, and how much of it a model can change. For a linear model both are judged on a sample."""

import numpy as np

from .._data.design import Design
from .._data.distance import nonzero_medians
from .._losses.base import Loss
from .._ranking.base import Ranking
from .._support.sizes import BLOCK_ENTRIES
from .._support.types import Array
from .points import Resolution, RowPoint

ROUNDING = 4 * np.finfo(float).eps  # of the terms that a score sums
_SAMPLE = 10, 500  # rows: the fewest where they are long, and the most


def resolution_at(
    point: RowPoint, design: Design, loss: Loss, ranking: Ranking, penalty: float
) -> Resolution:
    """`penalty` is its value at the point."""
    size = np.clip(BLOCK_ENTRIES / (design.row_size * loss.width), *_SAMPLE)
    rows = np.arange(0, design.n, int(design.n / size) + 1)
    if not ranking.weights[rows].all():
        rows = np.flatnonzero(ranking.weights)
        rows = rows[:: int(len(rows) / size) + 1].copy()
    loss, scores = loss.subset(rows), point.scores[rows]
    values = loss.values(scores)
    shares = ranking.subset(rows).shares(values[None])[0]
    scale, cap = point.objective, loss.cap(values, shares > 0)
    if cap < np.inf:
        scale = min(scale, shares @ np.minimum(values, cap) + penalty)
    noise = _rounding(design.take(rows), loss, point.theta, scores, values) @ shares
    return Resolution(max(float(scale - loss.least), 0.0), float(noise) + loss.underflow)


def spread_of(losses: Array) -> float:
    """Of losses that may hold any constant: their usual distance from the median."""
    return float(nonzero_medians(np.abs(losses - np.median(losses))[:, None])[0])


def _rounding(X: Array, loss: Loss, theta: Array, scores: Array, values: Array) -> Array:
    """Of each row's loss. A score's error is in proportion to the terms that it sums, however they cancel."""
    error = ROUNDING * (abs(X) @ np.abs(theta[:, :-1].T) + np.abs(theta[:, -1]))
    error[:, 1::2] *= -1  # a common shift may change nothing
    above, below = (np.abs(loss.values(moved) - values) for moved in (scores + error, scores - error))
    return np.nan_to_num(np.maximum(above, below))
