"""F of a constant classifier, whose loss depends only on a row's class."""

import numpy as np

from .._losses.base import Loss
from .._ranking.weighted import same_shares
from .._ranking.weights import RankWeights
from .._support.types import Array

_MANY_ROWS = 10_000  # from which a pass costs more than the Python that avoids it


def least_by_class(loss: Loss, ranking: RankWeights, intercepts: list[Array]) -> float:
    """The least F of these constants, from one row of each class; 0 where that shortcut does not apply."""
    classes = loss.classes()
    if classes is None or ranking.units is not ranking or ranking.n < _MANY_ROWS or loss.in_blocks:
        return 0.0
    limits = ranking.amounts.limits
    sizes = np.bincount(classes, ranking.weights, 0 if limits is None else len(limits)).astype(float)
    present = np.flatnonzero(sizes)
    one_each = loss.subset(np.array([(classes == c).argmax() for c in present]))
    rows = ranking.shaping(same_shares(ranking, sizes[present], present, sizes))
    return min(rows.rank(one_each.values(np.tile(b, (len(present), 1)))).mean for b in intercepts)
