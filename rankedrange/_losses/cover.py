"""The best constant prediction of k labels: the set that covers the most rows' labels whole."""

import itertools
import math

import numpy as np
import scipy.sparse as sp

from .._ranking.selection import largest
from .._support.types import Array

_ENUMERATION_WORK = 2e7
_CHOICE_WORK = 2000  # what it costs just to list one choice of k labels


def best_cover(true: sp.csr_array, weights: Array, k: int) -> Array:
    """A mask of k labels, by enumeration where that is cheap and by swaps otherwise. Of equals, the more frequent."""
    labels, sizes = true.shape[1], np.diff(true.indptr)
    few = np.flatnonzero((sizes > 0) & (sizes <= k) & (weights > 0))
    # It breaks ties by frequency, and is worth less than any row.
    preference = weights @ true * (1e-9 * weights[weights > 0].min() / (k * weights.sum()))
    sets, weights = true[few].astype(float), weights[few]
    best = largest(weights @ sets + preference, k)
    if sizes[few].max(initial=0) <= 1:
        return best
    if (choices := math.comb(labels, k)) * _CHOICE_WORK <= _ENUMERATION_WORK:
        distinct, which = np.unique(sets.astype(bool).toarray(), axis=0, return_inverse=True)
        if choices * distinct.size <= _ENUMERATION_WORK:
            masks = np.eye(labels, dtype=bool)[list(itertools.combinations(range(labels), k))].max(axis=1)
            covered = ~(~masks @ distinct.T) @ np.bincount(which.ravel(), weights)
            return masks[(covered + masks @ preference).argmax()]
    merit = weights @ (sets @ ~best == 0) + preference @ best
    while True:
        before = merit
        for dropped in np.flatnonzero(best):
            rest = best & (np.arange(labels) != dropped)
            missing = sets @ ~rest
            merits = (
                weights @ (missing == 0) + preference @ rest + (weights * (missing == 1)) @ sets + preference
            )
            added = np.where(rest, -1, merits).argmax()
            if merits[added] > merit and added != dropped:
                merit, best = merits[added], rest | (np.arange(labels) == added)
        if merit == before:
            return best
