"""Sweeps of dual coordinate steps, compiled. Matrices are as in `_data/kernels.py`.

A step scores one row, improves its cut, and moves the weights to match. For most losses the cut moves towards the
tangent, as in the mini-batches' kernel. For TKML's hinge the best cut is known, and only the active labels are read.

That hinge is  [1 + the row's best rival's score - its worst true label's]+.  Its cut has positive slopes on rivals and
negative ones on true labels, and both kinds add up to the same amount, at most 1. Undoing the row's cut gives its
*free* scores. The best new cut lowers the highest rivals to a common *ceiling*, and raises the lowest true labels to a
common *floor*.
"""

import math
from typing import NamedTuple

from numba import uint64

from ..._data.kernels import fetch_row, prefetch
from ..._losses.kernels import SKIPPED, TRUE, KernelLoss, row_loss
from ..._support.compiling import borrowed, compiled, inner
from ..._support.types import Array, Indices
from .kernel import move_cut, shuffle, swap_slopes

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
    centre: Array  # empty if it is 0
    lam: Array  # of length 1. Below 0 it counts as 0
    lam_step: float
    weights: Array  # of the rows
    reach: Array  # how far a unit change in a row's slope moves its own score
    features: Array  # this and the rest are scratch, for one row
    scores: Array
    change: Array  # in its slopes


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
def _best_cut(marks: Array, slopes: Array, free: Array, reach: float, change: Array) -> None:
    """Of TKML's hinge. `free` comes as the scores."""
    for q in range(len(marks)):
        free[q] += reach * slopes[q]
    ceiling, floor = _ceiling_and_floor(marks, free, reach)
    for q in range(len(marks)):
        lowered = max(free[q] - ceiling, 0.0) if _is_rival(marks[q]) else 0.0
        raised = max(floor - free[q], 0.0) if _is_true(marks[q]) else 0.0
        change[q], slopes[q] = (lowered - raised) / reach - slopes[q], (lowered - raised) / reach


@inner
def _moved_cut(loss: KernelLoss, i: int, cuts: Array, steps: Steps) -> float:
    """Of any loss, and lam with it. It returns how far the row's loss lies from lam."""
    # A literal 0 would compile twice.
    only, reach, lam_step = i & 0, steps.reach[i], steps.lam_step * steps.weights[i]
    value, lam = row_loss(loss, loss.marks, i, steps.scores, only, steps.change), max(steps.lam[0], 0.0)
    steps.lam[0] += lam_step * move_cut(
        value, steps.change, steps.scores, only, lam, lam_step / reach, reach, cuts, i
    )
    swap_slopes(loss, loss.marks, i, steps.scores[0], reach, cuts[i], steps.change)
    return abs(value - lam)


@inner
def _read_row(data: Array, indices: Indices, indptr: Indices, place: int, steps: Steps) -> tuple[int, int]:
    """Its centred entries go into `steps.features`. It returns where they start in the matrix, and their number."""
    d = len(steps.step) - 1
    if indptr is None:
        start, size = uint64(place * d), uint64(d)
    else:
        start, size = uint64(indptr[place]), uint64(indptr[place + 1] - indptr[place])
    for p in range(size):
        steps.features[p] = data[start + p]
    if len(steps.centre):
        for p in range(size):
            steps.features[p] -= steps.centre[p if indices is None else uint64(indices[start + p])]
    return start, size


@inner
def _score(indices: Indices, start: int, size: int, weights: Array, steps: Steps) -> float:
    """Of the row in `steps.features`, under one label's weights."""
    total, features, shrinkage = 0.0, steps.features, steps.shrinkage
    for p in range(size):
        total += features[p] * weights[p if indices is None else uint64(indices[start + p])]
    if len(shrinkage):
        for p in range(size):
            j = p if indices is None else uint64(indices[start + p])
            total -= features[p] * min(max(weights[j], -shrinkage[j]), shrinkage[j])
    return total + weights[len(weights) - 1]


@inner
def _follow(indices: Indices, start: int, size: int, change: float, weights: Array, steps: Steps) -> None:
    """Move one label's weights, for this change in the weighted slope of the row in `steps.features`."""
    for p in range(size):
        j = p if indices is None else uint64(indices[start + p])
        weights[j] -= change * steps.step[j] * steps.features[p]
    weights[len(weights) - 1] -= change * steps.step[len(weights) - 1]


@compiled
def sweep(
    data: Array,
    indices: Indices,
    indptr: Indices,
    places: Array,
    loss: KernelLoss,
    cuts: Array,
    active: ActiveLabels | None,
    steps: Steps,
    rows: Array,
    budget: int,
    seed: Array,
) -> int:
    """Shuffled epochs over `rows`, until at least `budget` have been visited. It returns how many were.

    A row whose cut stands still is left out of later epochs, if it lies further from lam than any whose cut moved.
    """
    loss, cuts, steps = borrowed((loss, cuts, steps))
    left, visits, band, scores = len(rows), 0, math.inf, steps.scores[0]
    while visits < budget and left:
        shuffle(rows, left, seed)
        kept, widest = 0, 0.0
        for r in range(left):
            if r + 8 < left:
                prefetch(cuts, rows[r + 8] * cuts.shape[1])
                prefetch(steps.reach, rows[r + 8])
                prefetch(places, rows[r + 8])
                fetch_row(data, indices, indptr, len(steps.step) - 1, places[rows[r + 4]])
            i, first, count = rows[r], 0, len(scores)
            if active is not None:
                first, count = active.indptr[i], active.indptr[i + 1] - active.indptr[i]
            start, size = _read_row(data, indices, indptr, places[i], steps)
            for q in range(count):
                label = q if active is None else active.labels[first + q]
                scores[q] = _score(indices, start, size, steps.theta[label], steps)
            distance, moved = 0.0, False
            if active is None:
                distance = _moved_cut(loss, i, cuts, steps)
            else:
                own = slice(first, first + count)
                _best_cut(active.marks[own], active.slopes[own], scores, steps.reach[i], steps.change)
            for q in range(count):
                if steps.change[q] != 0:
                    label, moved = q if active is None else active.labels[first + q], True
                    _follow(
                        indices, start, size, steps.change[q] * steps.weights[i], steps.theta[label], steps
                    )
            if moved:
                widest = max(widest, distance)
            if moved or distance < band:
                rows[r], rows[kept] = rows[kept], i
                kept += 1
        visits, left, band = visits + left, kept, widest / 2
    return visits
