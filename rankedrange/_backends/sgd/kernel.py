"""The compiled SGD loop, for dense and sparse rows and every loss. docs/backends.md derives its step."""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from ..._data.kernels import add_row, fetch_row, prefetch, score_row
from ..._losses.kernels import SKIPPED, TOP_MEAN, TOP_SUM, TRUE, KernelLoss, row_loss
from ..._support.compiling import borrowed, compiled, inner, shared
from ..._support.types import Array, Indices
from ..._support.vectors import add, assign, dot


class Preconditioner(NamedTuple):
    """Over the c columns, the inverse covariance is root @ root.T. It is triangular, or (1, c) if diagonal."""

    centre: Array
    root: Array
    intercept_rate: float  # 1, or 0 to hold the intercept


class WorkingSet(NamedTuple):
    rows: Array  # each row's index among the loss's targets and the cuts
    places: Array  # and its position in the matrix
    reach: Array  # how far a unit change in its slope moves its own score, per unit of step
    weights: Array  # with a mean of 1


class SGDState(NamedTuple):
    """Arrays that `sgd` updates in place. A scalar is an array of length 1."""

    theta: Array
    average: Array
    lam: Array
    steps_taken: Array
    cuts: Array  # (n, L + 2), or one scratch row without variance reduction
    total_slope: Array  # the sum of the cuts' gradients in theta
    total_mass: Array
    batch_slope: Array  # the change in `total_slope` within this batch
    gradient: Array  # this and the rest are scratch
    whitened: Array
    scores: Array
    slope: Array


class SGDSettings(NamedTuple):
    batch_size: int
    step: float
    ridge: Array
    lasso: Array  # needs a diagonal preconditioner
    top_count: float
    lam_scale: float  # lam's step, relative to the intercept's
    variance_reduction: bool


@inner
def shuffle(values: Array, count: int, state: Array) -> None:
    """The first `count` values, in place. `state` is that of Knuth's 64-bit linear congruential generator."""
    for r in range(count):
        state[0] = state[0] * uint64(6364136223846793005) + uint64(1442695040888963407)
        other = r + np.int64(((state[0] >> uint64(32)) * uint64(count - r)) >> uint64(32))
        values[r], values[other] = values[other], values[r]


@compiled
def shuffle_runs(starts: Array, run: int, size: int, state: Array, out: Array) -> None:
    """Fill `out` with whole epochs over range(size): runs of neighbours, the runs in random order."""
    filled = 0
    while filled < len(out):
        shuffle(starts, len(starts), state)
        for start in starts:
            for position in range(start, min(start + run, size)):
                out[filled] = position
                filled += 1


@inner
def move_cut(
    value: float,
    slope: Array,
    f: Array,
    at: int,
    lam: float,
    lam_scale: float,
    reach: float,
    cuts: Array,
    i: int,
) -> float:
    """Move cuts[i] towards the tangent of [s - lam]+, where s has `value` and `slope` at the scores f[at].

    A cut is a linear lower bound, offset + <slopes, f> - mass * lam, stored as (slopes, mass,
    offset). docs/backends.md derives how far it moves. The change in slopes is left in `slope`;
    that in mass is returned.
    """
    labels = len(slope)
    mass = 1.0 if value > lam else 0.0
    offset = mass * value
    gap = mass * (value - lam) - cuts[i, labels + 1] + cuts[i, labels] * lam
    change = mass - cuts[i, labels]
    distance = lam_scale * change * change
    for label in range(labels):
        offset -= mass * slope[label] * f[at, label]
        gap -= cuts[i, label] * f[at, label]
        slope[label] = mass * slope[label] - cuts[i, label]
        distance += slope[label] * slope[label]
    share = 1.0
    if reach * distance > max(gap, 0.0):
        share = max(gap, 0.0) / (reach * distance)
    for label in range(labels):
        slope[label] *= share
        cuts[i, label] += slope[label]
    cuts[i, labels] += share * change
    cuts[i, labels + 1] += share * (offset - cuts[i, labels + 1])
    return share * change


@shared
def _swap(
    marks: Array, kind: int, low: float, high: float, f: Array, reach: float, cut: Array, change: Array
) -> None:
    """Among the labels of one `kind`, whose slopes lie from `low` to `high`."""
    donor, taker, least, most = -1, -1, math.inf, -math.inf
    for label in range(len(change)):
        score = f[label] - reach * change[label]
        if marks[label] == kind and cut[label] > low and score < least:
            donor, least = label, score
        if marks[label] == kind and cut[label] < high and score > most:
            taker, most = label, score
    if most > least:
        amount = min((most - least) / (2 * reach), cut[donor] - low, high - cut[taker])
        cut[donor], change[donor] = cut[donor] - amount, change[donor] - amount
        cut[taker], change[taker] = cut[taker] + amount, change[taker] + amount


@inner
def swap_slopes(
    loss: KernelLoss, marks: Array | None, i: int, f: Array, reach: float, cut: Array, change: Array
) -> None:
    """After `move_cut` on a hinge over several scores: hand slope from a low-scoring label to a high-scoring one.

    Moves towards the tangent only dilute a label that no longer matters, so alone they would zigzag without end.
    """
    if marks is not None:  # noqa: SIM102  (on its own, so that Numba drops the branch)
        if loss.code in (TOP_MEAN, TOP_SUM):
            most = cut[len(change)] / (loss.parameter if loss.code == TOP_MEAN else 1.0)
            _swap(marks[i], i & 0, 0.0, most, f, reach, cut, change)
            _swap(marks[i], i & 0 | TRUE | SKIPPED, -math.inf, 0.0, f, reach, cut, change)


@compiled
def move_cuts(
    loss: KernelLoss,
    rows: Array,
    scores: Array,
    lam: float,
    lam_scale: float,
    reach: Array,
    cuts: Array,
    slope: Array,
) -> None:
    """`move_cut` for each of `rows`, at known scores; `reach` runs along `rows`."""
    loss, scores, slope, cuts = borrowed((loss, scores, slope, cuts))
    for r in range(len(rows)):
        value = row_loss(loss, loss.marks, rows[r], scores, rows[r], slope)
        move_cut(value, slope, scores, rows[r], lam, lam_scale, reach[r], cuts, rows[r])


@shared
def _precondition(root: Array, gradient: Array, whitened: Array) -> None:
    """Multiply the gradient by root @ root.T, in place."""
    for c in range(uint64(len(gradient))):
        whitened[c] = 0.0
    for c in range(len(gradient)):
        add(whitened[c:], gradient[c], root[c, c:])
    for c in range(len(gradient)):
        gradient[c] = dot(root[c, c:], whitened[c:])


@shared
def _descend(
    preconditioner: Preconditioner, theta: Array, gradient: Array, whitened: Array, settings: SGDSettings
) -> None:
    """One preconditioned step for one score, whose weights and intercept are `theta`."""
    centre, root, d, shift = preconditioner.centre, preconditioner.root, len(theta) - 1, 0.0
    moves, level, step = gradient[:d], gradient[d], settings.step
    for c in range(uint64(d)):
        moves[c] += settings.ridge[c] * theta[c] - level * centre[c]
    if len(root) > 1:
        _precondition(root, moves, whitened)
    for c in range(uint64(d)):
        rate = step if len(root) > 1 else step * root[0, c] * root[0, c]
        target = theta[c] - rate * moves[c]
        target -= min(max(target, -rate * settings.lasso[c]), rate * settings.lasso[c])  # the proximal step
        shift += centre[c] * (theta[c] - target)
        theta[c] = target
    theta[d] += shift - step * preconditioner.intercept_rate * level


@compiled
def sgd(
    data: Array,
    indices: Indices,
    indptr: Indices,
    loss: KernelLoss,
    preconditioner: Preconditioner,
    working: WorkingSet,
    state: SGDState,
    settings: SGDSettings,
    order: Array,
) -> None:
    """Mini-batch steps on (1/N) sum [s_i - lam]+ + (count/N) lam + the penalty, over N working rows.

    `order` holds positions in the working set.
    """
    loss, state, settings = borrowed((loss, state, settings))
    rows, places, cuts, slope, step = working.rows, working.places, state.cuts, state.slope, settings.step
    size, labels = len(rows), state.theta.shape[0]
    mass, seen = 0.0, 0
    for t in range(len(order)):
        if t + 16 < len(order):  # each level of indirection is fetched a few rows before the next needs it
            prefetch(rows, order[t + 16])
            prefetch(places, order[t + 16])
            prefetch(working.reach, order[t + 16])
            prefetch(cuts, rows[order[t + 8]] * (labels + 2))
            prefetch(loss.y, rows[order[t + 8]] * labels)
            fetch_row(data, indices, indptr, state.theta.shape[1] - 1, places[order[t + 3]])
        r, only = order[t], t & 0  # a literal 0 would compile each callee a second time
        slot = rows[r] if settings.variance_reduction else only
        score_row(data, indices, indptr, places[r], state.theta, state.scores, only)
        value = row_loss(loss, loss.marks, rows[r], state.scores, only, slope)
        reach = step * working.reach[r]
        weight = working.weights[r]
        mass += weight * move_cut(
            value, slope, state.scores, only, state.lam[0], settings.lam_scale, reach, cuts, slot
        )
        swap_slopes(loss, loss.marks, rows[r], state.scores[0], reach, cuts[slot], slope)
        for label in range(labels):
            if slope[label] != 0:
                add_row(data, indices, indptr, places[r], weight * slope[label], state.batch_slope, label)
        if not settings.variance_reduction:
            for j in range(labels + 2):
                cuts[slot, j] = 0.0
        seen += 1
        if seen == settings.batch_size:
            state.steps_taken[0] += 1
            newest = 4 / (state.steps_taken[0] + 3)  # step t counts about t^3 in the average
            for label in range(labels):  # along the batch's change in slope, plus the total of all cuts
                theta, change, total = state.theta[label], state.batch_slope[label], state.total_slope[label]
                assign(state.gradient, 1 / seen, change)
                add(state.gradient, 1 / size, total)
                _descend(preconditioner, theta, state.gradient, state.whitened, settings)
                add(total, 1.0 * settings.variance_reduction, change)
                assign(change, 0.0, change)
                assign(state.average[label], 1 - newest, state.average[label])
                add(state.average[label], newest, theta)
            excess = mass / seen + (state.total_mass[0] - settings.top_count) / size
            state.lam[0] = max(state.lam[0] + step * settings.lam_scale * excess, 0.0)
            if settings.variance_reduction:
                state.total_mass[0] += mass
            mass, seen = 0.0, 0
