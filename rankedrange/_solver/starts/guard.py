"""The guard against captured starts.

A classifier can lower F by fitting a far, mislabelled cluster and setting honest hard rows aside
instead. The lowest F is then the wrong model. The guard looks for a central start that exposes
such a cluster, and refuses the starts that fit it.
"""

from collections.abc import Iterable

import numpy as np

from ..._problems.linear import LinearObjective
from ..._problems.objective import Point
from ..._support.types import Array

_BEYOND_CHANCE = 0.25  # of the far rows, set aside on top of the share that a random choice would take
_CONFIDENT = 2  # times the median confidence; honest hard rows lie near the boundary instead
_STILL_ASIDE = 0.9  # of the gross rows, for a start not to count as captured


def gross_rows(objective: LinearObjective, central: Iterable[Point], far: Array) -> Array:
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


def is_captured(point: Point, gross: Array) -> bool:
    return len(gross) > 0 and bool(point.aside[gross].mean() < _STILL_ASIDE)
