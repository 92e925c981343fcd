"""The rows nearest to the bulk of the data, which give a start that far outliers cannot capture."""

import numpy as np

from ..._data.design import Design
from ..._data.distance import robust_distance, sample_size
from ..._problems.linear import LinearObjective
from ..._ranking.base import Ranking
from ..._ranking.selection import SLIVER
from ..._support.types import Array


def squared_distances(objective: LinearObjective) -> Array:
    """Of each row from the bulk. A regression target counts as one more feature."""
    distances, targets = objective.distance.squares(objective.design), objective.loss.numeric_targets()
    if targets is not None:
        sample = targets[objective.ranking.representatives(min(len(targets), sample_size(1)))]
        distances += robust_distance(sample).squares(Design(targets, "y"))
    return distances


def _count(ranking: Ranking, order: Array, share: float) -> int:
    """How many of the rows in this order make up a `share` of the weight."""
    return max(
        int(
            np.searchsorted(
                ranking.weights[order].cumsum(), share * ranking.total * (1 + SLIVER), side="right"
            )
        ),
        1,
    )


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
