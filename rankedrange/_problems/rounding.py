"""How far rounding in the scores can move F. Differences below that mean nothing, and no gap is claimed below it."""

import numpy as np

from .._data.design import Design
from .._losses.base import Loss
from .._ranking.weights import RankWeights
from .._support.sizes import BLOCK_ENTRIES
from .._support.types import Array

ROUNDING = 4 * np.finfo(float).eps  # of the terms that a score sums


def score_rounding(design: Design, loss: Loss, ranking: RankWeights, theta: Array, scores: Array) -> float:
    """A score's error is in proportion to the terms that it sums, however they cancel. Judged on a sample."""
    size = np.clip(BLOCK_ENTRIES / (design.row_size * loss.width), 10, 500)
    rows = np.arange(design.n) if ranking.weights is None else np.flatnonzero(ranking.weights)
    rows = rows[:: int(len(rows) / size) + 1].copy()
    terms = abs(design.take(rows)) @ np.abs(theta[:, :-1].T) + np.abs(theta[:, -1])
    loss, f, error = loss.subset(rows), scores[rows], ROUNDING * terms
    values = loss.values(f)
    error[:, 1::2] *= -1  # a common shift may change nothing
    change = np.maximum(np.abs(loss.values(f + error) - values), np.abs(loss.values(f - error) - values))
    return float(np.nan_to_num(change) @ ranking.subset(rows).shares(values[None])[0])
