"""One epoch of dual coordinate steps on TKML's hinge, compiled. Matrices are as in `_data/kernels.py`.

A row's hinge is  [1 + its best rival's score - its worst true label's]+.  Its cut has positive slopes on rivals and
negative ones on true labels, and both kinds add up to the same amount, at most 1. A step first undoes the row's cut,
which gives its *free* scores. Then it finds the best new one: that lowers the highest rivals to a common *ceiling*,
and raises the lowest true labels to a common *floor*.
"""

import math
from typing import NamedTuple

from numba import uint64

from ..._data.kernels import fetch_row
from ..._losses.kernels import SKIPPED, TRUE
from ..._support.compiling import borrowed, compiled, inner
from ..._support.types import Array

_BRACKET_STEPS = 60  # enough for halving alone to reach the rounding


class ActiveLabels(NamedTuple):
    """For each row, the few labels that can matter to its hinge, in CSR form."""

    indptr: Array
    labels: Array
    marks: Array
    slopes: Array  # of the row's cut


class Steps(NamedTuple):
    """A change in a row's slope moves each weight by its `step`, times the row's weight, times its centred feature."""

    theta: Array  # before the L1 penalty's shrinkage
    step: Array
    shrinkage: Array  # of each weight; empty without an L1 penalty
    centre: Array
    weights: Array
    features: Array  # this and the rest are scratch, for one row
    moves: Array
    free: Array


@inner
def _is_rival(mark: int) -> bool:
    return mark < SKIPPED


@inner
def _is_true(mark: int) -> bool:
    return mark & TRUE > 0


@inner
def _level(marks: Array, free: Array, sign: float, amount: float) -> float:
    """With sign 1, the ceiling that takes this `amount` off the rivals. With -1, the floor that adds it to the true.

    Each turn shares the amount among the scores beyond the last level, and so leaves out those that were too near.
    """
    level = -math.inf
    while True:
        total, count = 0.0, 0
        for q in range(len(marks)):
            if (_is_rival(marks[q]) if sign > 0 else _is_true(marks[q])) and sign * free[q] > level:
                total, count = total + sign * free[q], count + 1
        if not (count and (total - amount) / count > level):
            return sign * level
        level = (total - amount) / count


@inner
def _balanced_ceiling(
    marks: Array, free: Array, margin: float, low: float, high: float, reach: float
) -> float:
    """The one at which the rivals lose as much as the true labels gain, when the floor lies a `margin` above it.

    Newton's method on a broken line, kept between `low` and `high`.
    """
    ceiling = (low + high) / 2
    for _ in range(_BRACKET_STEPS):
        surplus, moved = 0.0, 0
        for q in range(len(marks)):
            if _is_rival(marks[q]) and free[q] > ceiling:
                surplus, moved = surplus + free[q] - ceiling, moved + 1
            if _is_true(marks[q]) and free[q] < ceiling + margin:
                surplus, moved = surplus + free[q] - ceiling - margin, moved + 1
        if not abs(surplus) > 1e-12 * reach:
            break
        low, high = (ceiling, high) if surplus > 0 else (low, ceiling)
        newton = ceiling + surplus / moved
        ceiling = newton if low < newton < high else (low + high) / 2
    return ceiling


@inner
def _ceiling_and_floor(marks: Array, free: Array, reach: float) -> tuple[float, float]:
    """Each side moves by the whole `reach`, unless less opens the margin."""
    margin = 1.0
    for q in range(len(marks)):
        if _is_true(marks[q]) and _is_rival(marks[q]):  # it cannot beat itself, so a tie is the best there is
            margin = 0.0
    ceiling, floor = _level(marks, free, 1.0, reach), _level(marks, free, -1.0, reach)
    if floor - ceiling <= margin:
        return ceiling, floor
    ceiling = _balanced_ceiling(marks, free, margin, ceiling, floor - margin, reach)
    return ceiling, ceiling + margin


@inner
def _score(indices: Array | None, start: int, size: int, weights: Array, steps: Steps) -> float:
    """Of the row in `steps.features`, under one label's weights."""
    total, features, shrinkage = 0.0, steps.features, steps.shrinkage
    for p in range(size):
        total += features[p] * weights[p if indices is None else uint64(indices[start + p])]
    if len(shrinkage):
        for p in range(size):
            j = p if indices is None else uint64(indices[start + p])
            total -= features[p] * min(max(weights[j], -shrinkage[j]), shrinkage[j])
    return total + weights[len(weights) - 1]


@compiled
def sweep_labels(
    data: Array,
    indices: Array | None,
    indptr: Array | None,
    rows: Array,
    places: Array,
    active: ActiveLabels,
    steps: Steps,
) -> None:
    """A step on each of `rows` in turn. It reads and writes only the weights of the row's active labels."""
    active, steps = borrowed((active, steps))
    d, free, moves = len(steps.centre), steps.free, steps.moves
    for r in range(len(rows)):
        if r + 2 < len(rows):
            fetch_row(data, indices, indptr, d, places[r + 2])
        if indptr is None:
            start, size = uint64(places[r] * d), uint64(d)
        else:
            start, size = uint64(indptr[places[r]]), uint64(indptr[places[r] + 1] - indptr[places[r]])
        length = steps.step[d]
        for p in range(size):
            j = p if indices is None else uint64(indices[start + p])
            steps.features[p] = data[start + p] - steps.centre[j]
            moves[p] = steps.features[p] * steps.step[j]
            length += moves[p] * steps.features[p]

        i = rows[r]
        # How far a unit change in a slope moves the row's score.
        reach = max(length * steps.weights[i], 1e-100)
        own = slice(active.indptr[i], active.indptr[i + 1])
        labels, marks, slopes = active.labels[own], active.marks[own], active.slopes[own]
        for q in range(len(labels)):
            free[q] = _score(indices, start, size, steps.theta[labels[q]], steps) + reach * slopes[q]
        ceiling, floor = _ceiling_and_floor(marks, free, reach)

        for q in range(len(labels)):
            lowered = max(free[q] - ceiling, 0.0) if _is_rival(marks[q]) else 0.0
            raised = max(floor - free[q], 0.0) if _is_true(marks[q]) else 0.0
            slope = (lowered - raised) / reach
            if slope != slopes[q]:
                change, weights = (slope - slopes[q]) * steps.weights[i], steps.theta[labels[q]]
                for p in range(size):
                    weights[p if indices is None else uint64(indices[start + p])] -= change * moves[p]
                weights[d] -= change * steps.step[d]
                slopes[q] = slope
