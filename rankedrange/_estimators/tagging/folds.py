"""The rows on which a recipe is chosen and followed. Equal rows are merged, so a weight of 3 is a row three times."""

import math
from typing import NamedTuple

import numpy as np

from ..._losses.tkml import as_top_k
from ..._problems.linear import LinearObjective
from ..._ranking.rows import RowRanking
from ..._support.types import Array
from ..folds import row_hashes, scrambled, splits

_PARTS = 4  # one is held out at a time
_ENOUGH = 600  # held-out rows, short of which further parts are held out in turn
_MOST_VARIABLES = 2e6  # in all folds but the last, since each holds a dozen copies of its own
_LEAST_ROWS, _MOST_SCORES = 10_000, 5e7  # with more of both, the choice is made on a sample


class Fold(NamedTuple):
    training: LinearObjective
    held_out: LinearObjective


class DistinctRows:
    """Each row that has any weight and a label, once, with the weight of all its copies, in an order of their own."""

    def __init__(self, objective: LinearObjective) -> None:
        true, weights = as_top_k(objective.loss).true, objective.ranking.weights
        rows = np.flatnonzero(objective.counted & (np.diff(true.indptr) > 0))
        if len(rows) == 0:
            raise ValueError("sample_weight leaves no row that has a label.")
        features = row_hashes(objective.design.matrix)[rows]
        keys = features + scrambled(row_hashes(true)[rows])
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        merged = np.bincount(copies, weights[rows])
        ranking = RowRanking.mean(merged)
        self.objective = objective.on_rows(rows[firsts]).replace(ranking=ranking)
        # Rows with the same features get the same number.
        self._features = np.unique(features[firsts], return_inverse=True)[1]

    def folds(self, rng: np.random.Generator) -> list[Fold]:
        objective, n = self.objective, self.objective.design.n
        if self._features.max() < _PARTS:
            return [Fold(objective, objective)]
        parts = splits(_PARTS, self._features[:, None], None, rng)
        sampled = rng.permutation(n) < max(_LEAST_ROWS, _MOST_SCORES / objective.loss.width)
        count = math.ceil(min(_PARTS * _ENOUGH / n, _MOST_VARIABLES / objective.variables))

        def on(rows: Array) -> LinearObjective:
            some = objective.on_rows(rows[sampled[rows]])
            return some.replace(ranking=some.ranking.averaged())

        return [Fold(on(train), on(test)) for train, test in parts[:count]]
