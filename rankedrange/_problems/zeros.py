"""Turning the weights that an L1 penalty leaves tiny into zeros."""

import numpy as np

from .._data.whitening import Whitening
from .objective import Evaluation, Subproblem


def sparsified(
    subproblem: Subproblem, whitening: Whitening, best: Evaluation, allowance: float
) -> Evaluation:
    """The weights that move the scores least go first. Smoothing and averaging leave only those short of 0."""
    theta, W = best.theta, best.theta[:, :-1]
    order = np.argsort(np.abs(whitening.unwhiten(W)), axis=None)
    order, limit = order[W.ravel()[order] != 0], best.value + allowance
    possible, impossible, count = 0, len(order) + 1, 1
    while possible + 1 < impossible:
        removed = np.zeros(W.shape)
        removed.flat[order[:count]] = W.ravel()[order[:count]]
        found = subproblem.evaluate(theta - np.column_stack([removed, -removed @ whitening.centre]))
        if found.value <= limit:
            best, possible = found, count
        else:
            impossible = count
        count = (possible + impossible) // 2
    return best
