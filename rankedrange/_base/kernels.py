"""Every compiled loop. They share one file because Numba's disk cache misses changes in other files.

A matrix is `(data, indices, indptr)`: CSR, or the flattened dense rows with `indices` and `indptr`
None, in which case Numba drops the sparse branches. `theta` is (L, d + 1), the intercept last.
Only scalar loops are used, which keeps compilation short, and indices in the inner loops are
unsigned, so that no wrap-around check stops LLVM from vectorising them. Sums may be reordered,
but NaN and infinity propagate.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from .types import Array

HINGE, LOGISTIC, ABSOLUTE, HUBER, SOFTMAX, TOP_MEAN, TOP_SUM = range(7)
TRUE, SKIPPED = 1, 2  # bits of a label's mark

# Nothing here allocates, so reference counting (_nrt) is off: its atomic updates double a row's cost.
_OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # nowhere to write a cache
        return njit(nogil=True, **_OPTIONS)(function)


def _inner(function: Callable[..., Any]) -> Any:
    """For functions that only kernels call: no Python wrapper to compile, and inlined by LLVM."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


@intrinsic
def _prefetch(context: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, word(0), word(3), word(1)])

    return types.void(array, position), emit


@_inner
def _fetch_row(data: Array, indices: Any, indptr: Any, d: int, i: int) -> None:
    if indptr is None:
        start, stop = i * d, (i + 1) * d
    else:
        start, stop = indptr[i], indptr[i + 1]
    for p in range(start, min(stop, start + 256), 8):
        _prefetch(data, p)
        if indices is not None:
            _prefetch(indices, p)


@_inner
def _score_row(data: Array, indices: Any, indptr: Any, i: int, theta: Array, out: Array, at: int) -> None:
    d = theta.shape[1] - 1
    for label in range(uint64(theta.shape[0])):
        total = 0.0
        if indptr is None:
            start = uint64(i * d)
            for j in range(uint64(d)):
                total += data[start + j] * theta[label, j]
        else:
            for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                total += data[p] * theta[label, uint64(indices[p])]
        out[at, label] = total + theta[label, d]


@_inner
def _add_row(data: Array, indices: Any, indptr: Any, i: int, weight: float, out: Array, label: int) -> None:
    d, row = out.shape[1] - 1, uint64(label)
    if indptr is None:
        start = uint64(i * d)
        for j in range(uint64(d)):
            out[row, j] += weight * data[start + j]
    else:
        for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            out[row, uint64(indices[p])] += weight * data[p]
    out[row, d] += weight


@_compiled
def score_rows(data: Array, indices: Any, indptr: Any, rows: Array, theta: Array, out: Array) -> None:
    """out[r] = the scores of row rows[r]."""
    for r in range(len(rows)):
        if r + 4 < len(rows):
            _fetch_row(data, indices, indptr, theta.shape[1] - 1, rows[r + 4])
        _score_row(data, indices, indptr, rows[r], theta, out, r)


@_compiled
def add_rows(data: Array, indices: Any, indptr: Any, rows: Array, weights: Array, out: Array) -> None:
    """out += the sum over r of the outer product of weights[r] and (row rows[r], 1)."""
    for r in range(len(rows)):
        if r + 4 < len(rows):
            _fetch_row(data, indices, indptr, out.shape[1] - 1, rows[r + 4])
        for label in range(out.shape[0]):
            if weights[r, label] != 0:
                _add_row(data, indices, indptr, rows[r], weights[r, label], out, label)


@_compiled
def add_moments(data: Array, indices: Any, indptr: Any, rows: Array, weights: Array, out: Array) -> None:
    """out[0] += the weighted column sums of the rows, and out[1] += those of their squares."""
    d = out.shape[1]
    for r in range(len(rows)):
        if indptr is None:
            start, stop = rows[r] * d, (rows[r] + 1) * d
        else:
            start, stop = indptr[rows[r]], indptr[rows[r] + 1]
        for p in range(uint64(start), uint64(stop)):
            j = p - uint64(start) if indices is None else uint64(indices[p])
            out[0, j] += weights[r] * data[p]
            out[1, j] += weights[r] * data[p] * data[p]


@_inner
def _label_loss(code: int, count: float, marks: Array, i: int, f: Array, at: int, slope: Array) -> float:
    labels = len(slope)
    true, worst, peak = 0, 0, -math.inf
    for j in range(labels):
        slope[j] = 0.0
        peak = max(peak, f[at, j])
        if marks[i, j] & TRUE:
            if true == 0 or f[at, j] < f[at, worst]:
                worst = j
            true += 1
    if true == 0:
        return 0.0
    total = 0.0
    if code == SOFTMAX:
        for j in range(labels):
            slope[j] = math.exp(f[at, j] - peak)
            total += slope[j]
        value = math.log(total)
        for j in range(labels):
            slope[j] /= total
            if marks[i, j] & TRUE:
                slope[j] -= 1 / true
                value += (peak - f[at, j]) / true
        return value
    share = 1 / count if code == TOP_MEAN else 1.0
    value = 0.0
    for _ in range(int(count)):
        rival = -1
        for j in range(labels):
            if slope[j] == 0 and not marks[i, j] & SKIPPED and (rival < 0 or f[at, j] > f[at, rival]):
                rival = j
        if rival < 0 or (code == TOP_SUM and 1 + f[at, rival] - f[at, worst] <= 0):
            break
        slope[rival] = share
        total += share
        value += share * (1 + f[at, rival] - f[at, worst])
    slope[worst] -= total
    return value


@_inner
def _row_loss(loss: Any, i: int, f: Array, at: int, slope: Array) -> float:
    """Row i's loss before clipping at 0, at the scores f[at]. Its gradient goes into `slope`."""
    code, parameter, y, marks = loss
    if code >= SOFTMAX:
        return _label_loss(code, parameter, marks, i, f, at, slope)
    if code == HINGE:
        slope[0] = -y[i]
        return 1 - y[i] * f[at, 0]
    if code == LOGISTIC:
        margin = y[i] * f[at, 0]
        small = math.exp(-abs(margin))
        slope[0] = -y[i] * (small if margin > 0 else 1.0) / (1 + small)
        return math.log1p(small) + max(-margin, 0.0)
    residual = f[at, 0] - y[i]
    if code == ABSOLUTE:
        slope[0] = 1.0 if residual > 0 else -1.0
        return abs(residual)
    clipped = min(max(residual, -parameter), parameter)
    slope[0] = 2 * clipped
    return clipped * (2 * residual - clipped)


@_inner
def _move_cut(
    loss: Any,
    row: int,
    f: Array,
    at: int,
    lam: float,
    reach: float,
    shape: Any,
    cuts: Array,
    i: int,
    slope: Array,
) -> float:
    """Move cuts[i] towards the tangent of the row's [s - lam]+ at the scores f[at].

    A cut is a linear lower bound, offset + <slopes, f> - mass * lam, stored as (slopes, mass,
    offset). A change of 1 in its slope moves the row's own score by `reach`, so the move is cut
    short where it would overshoot. `shape` is lam's scale, and a ceiling above which a loss is ignored.
    The change in slopes is left in `slope`; that in mass returned.
    """
    labels, (lam_scale, ceiling) = len(slope), shape
    value = _row_loss(loss, row, f, at, slope)
    mass = 1.0 if lam < value <= ceiling else 0.0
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


@_compiled
def move_cuts(
    loss: Any, rows: Array, scores: Array, lam: float, reach: Array, shape: Any, cuts: Array, slope: Array
) -> None:
    """`_move_cut` for each of `rows`, at known scores; `reach` runs along `rows`."""
    for r in range(len(rows)):
        _move_cut(loss, rows[r], scores, rows[r], lam, reach[r], shape, cuts, rows[r], slope)


@_compiled
def shuffle_runs(starts: Array, run: int, size: int, state: Array, out: Array) -> None:
    """Fill `out` with epochs over range(size): runs of neighbours, the runs in random order."""
    filled = 0
    while True:
        for r in range(len(starts)):
            state[0] = state[0] * uint64(6364136223846793005) + uint64(1442695040888963407)
            other = r + np.int64(((state[0] >> uint64(32)) * uint64(len(starts) - r)) >> uint64(32))
            starts[r], starts[other] = starts[other], starts[r]
            for position in range(starts[r], min(starts[r] + run, size)):
                out[filled] = position
                filled += 1
                if filled == len(out):
                    return


@_inner
def _descend(metric: Any, columns: Any, state: Any, batch: int, size: int, step: float, alpha: float) -> None:
    """One preconditioned step from the batch's `change` and the running `total` of all cuts."""
    centre, inverse, intercept_rate = metric
    theta, average, total, change, scalars, gradient, moves = state
    d, keep, weight = theta.shape[1] - 1, scalars[3], 4 / (scalars[2] + 4)
    used = uint64(d if columns is None else len(columns))
    per_batch, per_row = 1 / batch, 1 / size
    labels = uint64(theta.shape[0])
    for label in range(labels):
        level = change[label, d] * per_batch + total[label, d] * per_row
        for c in range(used):
            j = c if columns is None else uint64(columns[c])
            slope = change[label, j] * per_batch + total[label, j] * per_row
            gradient[label, c] = slope - centre[c] * level + alpha * theta[label, j]
            total[label, j] += keep * change[label, j]
            change[label, j] = 0.0
        total[label, d] += keep * change[label, d]
        change[label, d] = 0.0
        theta[label, d] -= step * intercept_rate * level
    if inverse.shape[0] > 1:
        for c in range(used):  # labels inside, so that the matrix is read once
            for label in range(labels):
                move = 0.0
                for other in range(used):
                    move += inverse[c, other] * gradient[label, other]
                moves[label, c] = move
    for label in range(labels):
        shift = 0.0
        for c in range(used):
            j = c if columns is None else uint64(columns[c])
            move = moves[label, c] if inverse.shape[0] > 1 else inverse[0, c] * gradient[label, c]
            shift += centre[c] * move
            theta[label, j] -= step * move
            average[label, j] += weight * (theta[label, j] - average[label, j])
        theta[label, d] += step * shift
        average[label, d] += weight * (theta[label, d] - average[label, d])
    scalars[2] += 1


@_compiled
def sgd(
    data: Array,
    indices: Any,
    indptr: Any,
    columns: Any,
    loss: Any,
    metric: Any,
    working: Any,
    state: Any,
    order: Array,
    settings: Any,
) -> None:
    """Mini-batch steps on (1/N) sum [s_i - lam]+ + (count/N) lam + (alpha/2) |W|^2 over N working rows.

    `state` is (theta, its average, the sum of the cuts' slopes, its change in this batch, scalars,
    two scratch arrays). The scalars are lam, the sum of the cuts' masses, the steps taken, and 1 to
    keep the cuts or 0 to forget them, which is plain SGD. `order` holds positions in the working set.
    """
    rows, places, reach, cuts, f, slope = working
    batch, step, alpha, count, shape = settings
    theta, change, scalars = state[0], state[3], state[4]
    size, labels = len(rows), theta.shape[0]
    mass, seen = 0.0, 0
    for t in range(len(order)):
        if t + 16 < len(order):
            _prefetch(rows, order[t + 16])
            _prefetch(places, order[t + 16])
            _prefetch(reach, order[t + 16])
            _prefetch(cuts, rows[order[t + 8]] * (labels + 2))
            _prefetch(loss[2], rows[order[t + 8]])
            _fetch_row(data, indices, indptr, theta.shape[1] - 1, places[order[t + 3]])
        r = order[t]
        slot = rows[r] if scalars[3] else 0
        _score_row(data, indices, indptr, places[r], theta, f, t & 0)
        mass += _move_cut(loss, rows[r], f, t & 0, scalars[0], step * reach[r], shape, cuts, slot, slope)
        for label in range(labels):
            if slope[label] != 0:
                _add_row(data, indices, indptr, places[r], slope[label], change, label)
        if scalars[3] == 0:
            for j in range(labels + 2):
                cuts[slot, j] = 0.0
        seen += 1
        if seen == batch:
            _descend(metric, columns, state, batch, size, step, alpha)
            excess = mass / batch + (scalars[1] - count) / size
            scalars[0] = max(scalars[0] + step * shape[0] * excess, 0.0)
            scalars[1] += scalars[3] * mass
            mass, seen = 0.0, 0
