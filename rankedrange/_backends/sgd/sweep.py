"""One epoch of proximal steps on each row's active labels, compiled. Matrices are as in `kernels`."""

import math
from typing import Any, NamedTuple

from numba import uint64

from ..._losses.kernels import SKIPPED, TRUE
from ..._support.compiling import compiled, inner
from ..._support.types import Array


class ActiveLabels(NamedTuple):
    """For each row, the few labels that can matter to its hinge, in CSR form."""

    indptr: Array
    labels: Array
    marks: Array
    slopes: Array  # of the row's cut


class ProximalSteps(NamedTuple):
    """A row's change of slope moves each weight by its `step`, times the row's share, times its centred feature."""

    theta: Array  # before the L1 penalty's shrinkage, and for centred features
    step: Array
    shrinkage: Array  # of each weight; empty without an L1 penalty
    centre: Array  # 0, unless every row stores the column once
    shares: Array
    reach: Array  # how far that moves the row's own score


@inner
def _water_level(active: ActiveLabels, i: int, z: Array, true: bool, mass: float) -> float:
    """The level above which the rivals' z have this mass; for the `true` labels, minus that below which theirs do."""
    first, sign, level = active.indptr[i], -1.0 if true else 1.0, -math.inf
    while True:
        total, count = 0.0, 0
        for q in range(first, active.indptr[i + 1]):
            of_kind = active.marks[q] & TRUE > 0 if true else active.marks[q] < SKIPPED
            if of_kind and sign * z[q - first] > level:
                total, count = total + sign * z[q - first], count + 1
        if not (count and (total - mass) / count > level):
            return level
        level = (total - mass) / count


@inner
def _hinge_levels(active: ActiveLabels, i: int, z: Array, reach: float) -> tuple[float, float]:
    """The proximal step of a row's hinge lowers its rivals to one level, and raises its true labels to another.

    Each side moves by `reach` in all, unless less opens the margin. A true label that is also a rival allows none.
    """
    first, stop, margin = active.indptr[i], active.indptr[i + 1], 1.0
    for q in range(first, stop):
        margin = 0.0 if active.marks[q] == TRUE else margin
    low, high = _water_level(active, i, z, i < 0, reach), -_water_level(active, i, z, i >= 0, reach) - margin
    if high <= low:
        return low, high + margin
    level = (low + high) / 2
    for _ in range(60):  # Newton's method on a broken line, kept within a bracket
        excess, moved = 0.0, 0
        for q in range(first, stop):
            if active.marks[q] < SKIPPED and z[q - first] > level:
                excess, moved = excess + z[q - first] - level, moved + 1
            if active.marks[q] & TRUE and z[q - first] < level + margin:
                excess, moved = excess + z[q - first] - level - margin, moved + 1
        if not abs(excess) > 1e-12 * reach:
            break
        low, high = (level, high) if excess > 0 else (low, level)
        level = level + excess / moved if low < level + excess / moved < high else (low + high) / 2
    return level, level + margin


@compiled
def sweep_labels(
    data: Array,
    indices: Any,
    indptr: Any,
    rows: Array,
    places: Array,
    active: ActiveLabels,
    steps: ProximalSteps,
    z: Array,
) -> None:
    """A proximal step on each row's hinge in turn. It reads and writes only the weights of its active labels."""
    theta, d = steps.theta, steps.theta.shape[1] - 1
    for r in range(len(rows)):
        i, first = rows[r], active.indptr[rows[r]]
        if indptr is None:
            start, stop = uint64(places[r] * d), uint64((places[r] + 1) * d)
        else:
            start, stop = uint64(indptr[places[r]]), uint64(indptr[places[r] + 1])
        for q in range(first, active.indptr[i + 1]):
            label, score = uint64(active.labels[q]), 0.0
            for p in range(start, stop):
                j = p - start if indices is None else uint64(indices[p])
                weight = theta[label, j]
                if len(steps.shrinkage):
                    weight -= min(max(weight, -steps.shrinkage[j]), steps.shrinkage[j])
                score += weight * (data[p] - steps.centre[j])
            z[q - first] = score + theta[label, d] + steps.reach[i] * active.slopes[q]
        low, high = _hinge_levels(active, i, z, steps.reach[i])
        for q in range(first, active.indptr[i + 1]):
            slope = max(z[q - first] - low, 0.0) if active.marks[q] < SKIPPED else 0.0
            slope -= max(high - z[q - first], 0.0) if active.marks[q] & TRUE else 0.0
            label = uint64(active.labels[q])
            change = (slope / steps.reach[i] - active.slopes[q]) * steps.shares[i]
            if change != 0:
                active.slopes[q] = slope / steps.reach[i]
                for p in range(start, stop):
                    j = p - start if indices is None else uint64(indices[p])
                    theta[label, j] -= change * steps.step[j] * (data[p] - steps.centre[j])
                theta[label, d] -= change * steps.step[d]
