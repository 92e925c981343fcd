"""The guard against captured starts.

A classifier can lower F by fitting a far, mislabelled cluster and setting honest hard rows aside
instead. The lowest F is then the wrong model. The guard looks for a central start that exposes
such a cluster, and refuses the starts that fit it.
"""

from collections.abc import Iterable

import numpy as np

from ..._problems.linear import LinearObjective
from ..._problems.points import RowPoint
from ..._support.types import Array
from .centrality import farthest

_BEYOND_CHANCE = 0.25  # of the far rows, set aside on top of the share that a random choice would take
_CONFIDENT = 2  # times the median confidence; honest hard rows lie near the boundary instead
_STILL_ASIDE = 0.9  # of the gross rows, for a start not to count as captured
_REMOTE = 3  # times the median squared distance. A plain fit can be confidently wrong on nearer, honest rows


def gross_rows(
    objective: LinearObjective, distances: Array, central: Iterable[RowPoint], plain: Iterable[RowPoint]
) -> Array:
    """The far, mislabelled cluster, if the central starts expose one.

    They can be captured on their way down, so the `plain` fits from which they set out are asked too.
    """
    far = farthest(objective, distances)
    gross = _exposed(objective, central, far)
    return (
        gross
        if len(gross)
        else _exposed(objective, plain, far[distances[far] > _REMOTE * np.median(distances)])
    )


def _exposed(objective: LinearObjective, central: Iterable[RowPoint], far: Array) -> Array:
    """The `far` rows that a central start sets aside, if they are many and it is confidently wrong on them.

    A central start can be partly captured too, so the one whose outliers have the largest losses is trusted.
    """
    gross, strongest = far[:0], -np.inf
    by_chance = max((objective.ranking.trimmed_share + _BEYOND_CHANCE) * len(far), 2)
    for point in central if len(far) > by_chance else ():
        rows = far[point.aside[far]]
        if len(rows) <= by_chance or objective.class_aside(point) is not None:
            continue
        confidence = objective.loss.confidence(point.scores)
        usual = np.median(confidence)
        evidence = np.median(point.losses[point.aside]) / (usual or 1)
        if np.median(confidence[rows]) > _CONFIDENT * usual and evidence > strongest:
            gross, strongest = rows, evidence
    return gross


def is_captured(point: RowPoint, gross: Array) -> bool:
    return len(gross) > 0 and bool(point.aside[gross].mean() < _STILL_ASIDE)
