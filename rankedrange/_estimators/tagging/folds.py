"""Which rows are held out. Equal rows are merged first, so that none is judged by a model that has seen its twin."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._losses.tkml import as_top_k
from ..._problems.linear import LinearObjective
from ..._ranking.weighted import WeightedRanks
from ..._support.types import Array

_PARTS = 4  # one is held out at a time
_ENOUGH = 600  # held-out rows, short of which further parts are held out in turn
_MOST_VARIABLES = 2e6  # in all folds but the last, since each holds a dozen copies of its own
_LEAST_ROWS, _MOST_SCORES = 10_000, 5e7  # with more of both, the choice is made on a sample
_BLOCK = 1_000_000  # entries hashed at a time


class Fold(NamedTuple):
    training: LinearObjective
    held_out: LinearObjective


def _scrambled(bits: Array) -> Array:
    """Multiplying spreads low bits upwards, and shifting spreads high ones down."""
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> 32)


def _hashes(rows: Any) -> Array:
    """64 bits for each row, which depend only on its non-zeros and their columns."""
    rows = sp.csr_array(rows, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    entries = _scrambled(rows.data.view(np.uint64) + _scrambled(rows.indices.astype(np.uint64) + 1))
    return np.diff(np.append(np.uint64(0), entries.cumsum())[rows.indptr])


def distinct_rows(objective: LinearObjective) -> LinearObjective:
    """Each row that has any weight and a label, once, with the weight of all its copies, in an order of their own."""
    design, true = objective.design, as_top_k(objective.loss).true
    rows = np.flatnonzero(objective.counted & (np.diff(true.indptr) > 0))
    if len(rows) == 0:
        raise ValueError("sample_weight leaves no row that has a label.")
    parts = np.array_split(rows, int(len(rows) * design.row_size / _BLOCK) + 1)
    keys = np.concatenate([_hashes(design.take(part)) for part in parts]) + _scrambled(_hashes(true[rows]))
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    weights = (
        np.bincount(copies, None if objective.ranking.weights is None else objective.ranking.weights[rows])
        * 1.0
    )
    merged = objective.on_rows(rows[firsts])
    return merged.replace(ranking=WeightedRanks(len(weights), weights.sum(), 0, weights))


def folds(objective: LinearObjective, rng: np.random.Generator) -> list[Fold]:
    n = objective.design.n
    if n < _PARTS:
        return [Fold(objective, objective)]
    order = rng.permutation(n)
    used, part = order < max(_LEAST_ROWS, _MOST_SCORES / objective.loss.width), order % _PARTS
    count = min(math.ceil(_PARTS * _ENOUGH / n), _PARTS, math.ceil(_MOST_VARIABLES / objective.variables))

    def on(mask: Array) -> LinearObjective:
        some = objective.on_rows(np.flatnonzero(mask & used))
        return some.replace(ranking=some.ranking.averaged())

    return [Fold(on(part != held), on(part == held)) for held in range(count)]
