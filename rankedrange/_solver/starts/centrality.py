"""The rows nearest to the bulk of the data, which give a start that far outliers cannot capture."""

import numpy as np

from ..._data.design import Design
from ..._data.distance import robust_distance, sample_size
from ..._data.whitened import Whitened
from ..._data.whitening import Whitening, is_diagonal
from ..._problems.linear import LinearObjective
from ..._ranking.weights import RankWeights
from ..._support.sizes import COVARIANCE_ROWS
from ..._support.types import Array

_BULK = 2  # times the median squared distance: no row shapes a whitening more than one that far out


def _squared_distances(design: Design, ranking: RankWeights, rng: np.random.Generator) -> Array:
    size = min(design.n, sample_size(design.row_size))
    sample = (
        np.sort(rng.choice(design.n, size, replace=False))
        if ranking.weights is None
        else ranking.representatives(size)
    )
    return robust_distance(design.take(sample)).squares(design)


def squared_distances(objective: LinearObjective, rng: np.random.Generator) -> Array:
    """Of each row from the median. A regression target counts as one more feature."""
    distances = _squared_distances(objective.design, objective.ranking, rng)
    targets = objective.loss.numeric_targets()
    if targets is not None:
        distances += _squared_distances(Design(targets, "y"), objective.ranking, rng)
    return distances


def _count(ranking: RankWeights, order: Array, share: float) -> int:
    """How many of the rows in this order make up a `share` of the weight."""
    if ranking.weights is None:
        return round(share * len(order))
    return max(int(np.searchsorted(ranking.weights[order].cumsum(), share * ranking.total, side="right")), 1)


def farthest(objective: LinearObjective, distances: Array) -> Array:
    """As many rows as are set aside."""
    order = np.argsort(distances, kind="stable")
    return order[_count(objective.ranking, order, 1 - objective.ranking.trimmed_share) :]


def nearest(objective: LinearObjective, distances: Array, share: float) -> Array:
    """Mask of the nearest `share` of the rows, and the nearest quarter of each class: one can lie far out whole."""
    order = np.argsort(distances, kind="stable")
    mask, classes = np.zeros(len(order), dtype=bool), objective.loss.classes()
    mask[order[: _count(objective.ranking, order, share)]] = True
    if classes is not None:
        for c in np.flatnonzero(np.bincount(classes)):
            members = order[classes[order] == c]
            mask[members[: (len(members) + 3) // 4]] = True
    return mask


def whitened_by_bulk(objective: LinearObjective, distances: Array) -> Whitened:
    """With the far rows drawn in. A far cluster would otherwise flatten the very direction that matters."""
    design, usual = objective.design, np.median(distances[objective.ranking.representatives(len(distances))])
    stride = (
        1 if is_diagonal(design, objective.penalty) else design.n // max(COVARIANCE_ROWS, 5 * design.d) or 1
    )
    rows = np.arange(0, design.n, stride)
    weights = 1 / np.maximum(distances / (_BULK * usual or 1), 1)
    whitening = Whitening.of(design.subset(rows), weights[rows], objective.penalty, objective.fit_intercept)
    return Whitened(design.rough(), whitening)
