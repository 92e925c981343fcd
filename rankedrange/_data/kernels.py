"""The compiled loops that read a row of X or evaluate a loss. They call each other, and so must share a file.

A matrix is `(data, indices, indptr)`: CSR, or the flattened dense rows with `indices` and `indptr`
None, in which case Numba drops the sparse branches. `theta` is (L, d + 1), the intercept last.
"""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic, overload

from .._support.compiling import OPTIONS, compiled, inner
from .._support.types import Array

# A loss's code. The order matters: functions of the margin, then of the residual, then of a row's labels.
HINGE, SQUARED_HINGE, LOGISTIC, USER_MARGIN = range(4)
USER_RESIDUAL, PINBALL, ABSOLUTE, HUBER = range(10, 14)
SOFTMAX, PAIRS, BINARY, TOP_MEAN, TOP_SUM, TOP_LAST = range(20, 26)
TRUE, SKIPPED = 1, 2  # bits of a label's mark


class KernelLoss(NamedTuple):
    """Each kernel compiles at most twice: with `marks` and without. A user's functions are called by address."""

    code: int
    parameter: float = 0.0
    y: Array = np.empty((0, 0))  # (n, L) signs or targets
    marks: Any = None  # (n, L), for the losses of a row's labels
    value_address: int = 0
    slope_address: int = 0
    curvature_address: int = 0
    kinks: Array = np.empty((0, 2))  # for each: the last argument before it, and the jump in the slope


class RowTerms(NamedTuple):
    """The derivatives of each row's P(s - lam), where P is the smoothed [t]+."""

    slope: Array  # (n, L), of s in the scores
    curvature: Array  # (n, L): its Hessian's diagonal part; a loss's `low_rank` has the rest
    share: Array  # the row's weight times P', which runs from 0 to 1
    share_rate: Array  # its weight times P''


class Fused(NamedTuple):
    """What one pass over the rows fills in."""

    low: float
    high: float
    values: Array
    slopes: Array
    gradient: Array  # the sum over the rows whose losses lie strictly between `low` and `high`
    scores: Array  # this and the next are scratch
    slope: Array


class Preconditioner(NamedTuple):
    """Over the c columns, the inverse covariance is root @ root.T. It is triangular, or (1, c) if diagonal."""

    centre: Array
    root: Array
    intercept_rate: float  # 1, or 0 to hold the intercept


class WorkingSet(NamedTuple):
    rows: Array  # each row's index among the loss's targets and the cuts
    places: Array  # and its position in the matrix
    reach: Array  # how far a unit change in its slope moves its own score, per unit of step
    weights: Array  # with a mean of 1, or empty if they all are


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
    alpha: float
    l1: float  # needs a diagonal preconditioner
    top_count: float
    lam_scale: float  # lam's step, relative to the intercept's
    variance_reduction: bool


def _prefetch(array: Array, position: int) -> None:
    """A hint, so with NUMBA_DISABLE_JIT it does nothing."""


def _call(address: int, argument: float) -> float:
    """Call the C function from double to double that lies at `address`."""
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)(argument)


@intrinsic
def _native_prefetch(context: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, word(0), word(3), word(1)])

    return types.void(array, position), emit


@intrinsic
def _native_call(context: Any, address: Any, argument: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return types.float64(types.int64, types.float64), emit


_INLINED = {"forceinline": True, **OPTIONS}
overload(_prefetch, _INLINED, strict=False)(
    lambda array, position: lambda array, position: _native_prefetch(array, position)
)
overload(_call, _INLINED, strict=False)(
    lambda address, argument: lambda address, argument: _native_call(address, argument)
)


@inner
def _fetch_row(data: Array, indices: Any, indptr: Any, d: int, i: int) -> None:
    if indptr is None:
        start, stop = i * d, (i + 1) * d
    else:
        start, stop = indptr[i], indptr[i + 1]
    for p in range(start, min(stop, start + 256), 8):
        _prefetch(data, p)
        if indices is not None:
            _prefetch(indices, p)


@inner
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


@inner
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


@compiled
def score_rows(data: Array, indices: Any, indptr: Any, rows: Array, theta: Array, out: Array) -> None:
    """out[r] = the scores of row rows[r]."""
    for r in range(len(rows)):
        if r + 4 < len(rows):
            _fetch_row(data, indices, indptr, theta.shape[1] - 1, rows[r + 4])
        _score_row(data, indices, indptr, rows[r], theta, out, r)


@compiled
def add_rows(data: Array, indices: Any, indptr: Any, rows: Array, weights: Array, out: Array) -> None:
    """out += the sum over r of the outer product of weights[r] and (row rows[r], 1)."""
    for r in range(len(rows)):
        if r + 4 < len(rows):
            _fetch_row(data, indices, indptr, out.shape[1] - 1, rows[r + 4])
        for label in range(out.shape[0]):
            if weights[r, label] != 0:
                _add_row(data, indices, indptr, rows[r], weights[r, label], out, label)


@compiled
def add_entries(
    data: Array, indices: Any, indptr: Any, rows: Array, labels: Array, weights: Array, out: Array
) -> None:
    """`add_rows`, for weights given one by one with their rows and labels."""
    for r in range(len(rows)):
        if weights[r] != 0:
            _add_row(data, indices, indptr, rows[r], weights[r], out, labels[r])


@compiled
def add_product(data: Array, indices: Array, indptr: Array, rows: Array, dense: Array, out: Array) -> None:
    """out += these rows of a CSR matrix, times a dense one. Four entries at a time spare most writes."""
    for first in range(0, dense.shape[1], 512):  # so that the part of `dense` in use stays in cache
        stop = min(first + 512, dense.shape[1])
        for r in range(len(rows)):
            total, p, end = out[r, first:stop], indptr[rows[r]], indptr[rows[r] + 1]
            while p + 4 <= end:
                a, b = dense[indices[p], first:stop], dense[indices[p + 1], first:stop]
                c, e = dense[indices[p + 2], first:stop], dense[indices[p + 3], first:stop]
                w, x, y, z = data[p], data[p + 1], data[p + 2], data[p + 3]
                for j in range(uint64(len(total))):
                    total[j] += w * a[j] + x * b[j] + y * c[j] + z * e[j]
                p += 4
            for q in range(p, end):
                a, w = dense[indices[q], first:stop], data[q]
                for j in range(uint64(len(total))):
                    total[j] += w * a[j]


@compiled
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


@inner
def _scalar_loss(loss: KernelLoss, z: float) -> tuple[float, float]:
    """The value and the slope at a margin or a residual. The hinge is not yet clipped at 0."""
    if loss.code == HINGE:
        return 1 - z, -1.0
    if loss.code == LOGISTIC:
        small = math.exp(-abs(z))
        # This series and log are together twice as fast as log1p.
        series = small * (1 - small * (1 / 2 - small * (1 / 3 - small / 4)))
        value = (math.log(1 + small) if small > 3e-4 else series) + max(-z, 0.0)
        return value, -(small if z > 0 else 1.0) / (1 + small)
    if loss.code == SQUARED_HINGE:
        shortfall = max(1 - z, 0.0)
        return shortfall * shortfall, -2 * shortfall
    if loss.code == HUBER:
        clipped = min(max(z, -loss.parameter), loss.parameter)
        return clipped * (2 * z - clipped), 2 * clipped
    if loss.code == ABSOLUTE:
        return abs(z), 1.0 if z > 0 else -1.0
    if loss.code == PINBALL:
        slope = 1 - loss.parameter if z > 0 else -loss.parameter
        return slope * z, slope
    if loss.code in (USER_MARGIN, USER_RESIDUAL):
        return _call(loss.value_address, z), _call(loss.slope_address, z)
    return math.nan, math.nan


@inner
def _argument(loss: KernelLoss, i: int, j: int) -> tuple[float, float]:
    """The margin or the residual is sign * score - target."""
    return (loss.y[i, j], 0.0) if loss.code < USER_RESIDUAL else (1.0, loss.y[i, j])


@inner
def _clipped_loss(loss: KernelLoss, z: float) -> tuple[float, float]:
    value, slope = _scalar_loss(loss, z)
    return (0.0, 0.0) if value < 0 else (value, slope)


@inner
def _scalar_curvature(loss: KernelLoss, z: float, slope: float) -> float:
    """Away from the kinks."""
    if loss.code == LOGISTIC:
        return -slope * (1 + slope)
    if loss.code == SQUARED_HINGE:
        return 2.0 if z < 1 else 0.0
    if loss.code == HUBER:
        return 2.0 if abs(z) <= loss.parameter else 0.0
    if loss.curvature_address:
        return _call(loss.curvature_address, z)
    if not loss.slope_address:
        return 0.0
    low, high = z - 1e-5 * abs(z) - 1e-10, z + 1e-5 * abs(z) + 1e-10
    rise = _call(loss.slope_address, high) - _call(loss.slope_address, low)
    for kink in range(len(loss.kinks)):
        if low <= loss.kinks[kink, 0] < high:
            rise -= loss.kinks[kink, 1]
    return max(rise, 0.0) / (high - low)


@inner
def _decay(x: float) -> float:
    """exp(x) for x <= 0, to 13 digits, and 0 below e^-64. Unlike the library's, it is vectorised."""
    t = max(x, -64.0) / 128
    e = 1 / 40320 + t * (
        1 / 362880 + t * (1 / 3628800 + t * (1 / 39916800 + t * (1 / 479001600 + t / 6227020800)))
    )
    e = 1 + t * (
        1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * e))))))
    )
    for _ in range(7):  # each turn doubles t
        e *= e
    return 0.0 if x < -64 else e


@inner
def _softmax_loss(marks: Array, i: int, f: Array, at: int, slope: Array) -> tuple[float, int]:
    """The loss, and the number of true labels."""
    true, peak, total = 0, -math.inf, 0.0
    for j in range(len(slope)):
        peak = max(peak, f[at, j])
        true += marks[i, j] & TRUE
    for j in range(uint64(len(slope))):
        slope[j] = _decay(f[at, j] - peak) if true else 0.0
        total += slope[j]
    if true == 0:
        return 0.0, true
    value = math.log(total)
    for j in range(len(slope)):
        slope[j] /= total
        if marks[i, j] & TRUE:
            slope[j] -= 1 / true
            value += (peak - f[at, j]) / true
    return value, true


@inner
def _binary_loss(marks: Array, f: Array, slope: Array) -> float:
    """The sum of each label's logistic loss. Its logarithms are taken of products, which cannot overflow."""
    value = 0.0
    for first in range(0, len(f), 512):
        product = 1.0
        for j in range(uint64(first), uint64(min(first + 512, len(f)))):
            sign = -1.0 if marks[j] & TRUE else 1.0
            wrong, small = sign * f[j], _decay(-abs(f[j]))
            product *= 1 + small
            value += wrong if wrong > 0 else 0.0
            slope[j] = sign * (1.0 if wrong > 0 else small) / (1 + small)
        value += math.log(product)
    return value


@inner
def _best_of_kind(mark: int, count: int, marks: Array, f: Array, best: Array) -> tuple[float, int, float]:
    """Of the scores with this mark: the count-th highest, how many of the best `count` equal it, and the next."""
    found, bar = 0, -math.inf
    for j in range(uint64(len(f))):
        if (f[j] > bar) & (marks[j] == mark):
            place = min(found, count)
            while place and best[place - 1] < f[j]:
                best[place] = best[place - 1]
                place -= 1
            best[place], found = f[j], found + 1
            bar = best[count] if found > count else bar
    edge, tied = best[min(count, found) - 1] if count and found else math.inf, 0
    for place in range(min(count, found)):
        tied += best[place] == edge
    return edge, tied, bar


@inner
def _pairs_loss(k: int, marks: Array, f: Array, slope: Array) -> float:
    """log(1 + the sum of exp(f_j - f_y) over true y and rivals j), the rivals being the labels with no mark.

    Unless k is 0, only the k best true labels count, and the best rivals fill up the k places for free.
    """
    labels, true = uint64(len(f)), 0
    for j in range(labels):
        true += marks[j] == TRUE
    wanted, zero = min(k if k else true, true, len(f) - 1), true & 0  # a literal would compile a callee again
    least, tied_true, _ = _best_of_kind(zero + TRUE, wanted, marks, f, slope)
    free, tied_free, peak = _best_of_kind(zero, max(k - true, 0), marks, f, slope)
    rivals, trues = 0.0, 0.0
    for j in range(labels):
        term = _decay(f[j] - peak)
        slope[j] = term if (marks[j] == 0) & (f[j] <= peak) & (true > 0) else 0.0
        rivals += slope[j]
    if true == 0 or peak == -math.inf:
        return 0.0
    for j in range(labels if free == peak else labels - labels):
        if tied_free and marks[j] == 0 and f[j] == peak:
            rivals, slope[j], tied_free = rivals - 1, 0.0, tied_free - 1
    for j in range(labels):
        if (marks[j] == TRUE) & (f[j] >= least) and (f[j] > least or tied_true):
            tied_true -= f[j] == least
            slope[j] = -math.exp(least - f[j])
            trues -= slope[j]
    z = peak - least + math.log(rivals * trues)
    small = math.exp(-abs(z))
    chance = (1.0 if z > 0 else small) / (1 + small)
    up, down = chance / rivals, chance / trues
    for j in range(labels):
        slope[j] *= up if slope[j] > 0 else down
    return max(z, 0.0) + math.log1p(small)


@inner
def _rival_loss(code: int, count: float, marks: Array, i: int, f: Array, at: int, slope: Array) -> float:
    labels, worst, total = len(slope), -1, 0.0
    for j in range(labels):
        slope[j] = 0.0
        if marks[i, j] & TRUE and (worst < 0 or f[at, j] < f[at, worst]):
            worst = j
    if worst < 0:
        return 0.0
    share = 1 / count if code == TOP_MEAN else 1.0
    value, rival = 0.0, -1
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
    if code == TOP_LAST:  # the rivals before the last were only being passed over
        for j in range(labels):
            slope[j] = 1.0 if j == rival else 0.0
        total, value = 1.0, 1 + f[at, rival] - f[at, worst]
    slope[worst] -= total
    return value


@inner
def _row_loss(loss: KernelLoss, marks: Any, i: int, f: Array, at: int, slope: Array) -> float:
    """Row i's loss before clipping at 0, at the scores f[at]. Its gradient goes into `slope`."""
    if marks is not None:  # an argument, so that Numba drops the branch
        if loss.code == SOFTMAX:
            return _softmax_loss(marks, i, f, at, slope)[0]
        if loss.code == PAIRS:
            return _pairs_loss(int(loss.parameter), marks[i], f[at], slope)
        if loss.code == BINARY:
            return _binary_loss(marks[i], f[at], slope)
        return _rival_loss(loss.code, loss.parameter, marks, i, f, at, slope)
    total = 0.0
    for j in range(len(slope)):
        sign, target = _argument(loss, i, j)
        value, rate = _scalar_loss(loss, sign * f[at, j] - target)
        total += value
        slope[j] = sign * rate
    return total


@compiled
def row_losses(
    loss: KernelLoss, first: int, scores: Array, values: Array, slopes: Array, slope: Array
) -> None:
    """The unclipped losses of the rows from `first` on, and their slopes unless `slopes` is empty."""
    for r in range(len(values)):
        values[r] = _row_loss(loss, loss.marks, first + r, scores, r, slope)
        if len(slopes):
            for label in range(len(slope)):
                slopes[r, label] = slope[label]


@compiled
def many_losses(loss: KernelLoss, first: int, stop: int, scores: Array, values: Array, slope: Array) -> None:
    """For (n, models, L) scores, which become their slopes: the (models, n) losses of these rows."""
    for i in range(first, stop):
        for model in range(scores.shape[1]):
            value = _row_loss(loss, loss.marks, i, scores[i], model, slope)
            values[model, i] = 0.0 if value < 0 else value
            for label in range(len(slope)):
                scores[i, model, label] = slope[label] if value > 0 else 0.0


@compiled
def fused_rows(
    data: Array,
    indices: Any,
    indptr: Any,
    rows: Array,
    loss: KernelLoss,
    first: int,
    theta: Array,
    out: Fused,
) -> None:
    """Each row's loss and slopes, and while it is still in cache, its gradient if the loss lies within the limits."""
    for r in range(len(rows)):
        if r + 4 < len(rows):
            _fetch_row(data, indices, indptr, theta.shape[1] - 1, rows[r + 4])
        i, only = first + r, r & 0  # a literal 0 would compile each callee a second time
        _score_row(data, indices, indptr, rows[r], theta, out.scores, only)
        value = _row_loss(loss, loss.marks, i, out.scores, only, out.slope)
        out.values[i] = 0.0 if value < 0 else value
        for label in range(len(theta)):
            out.slopes[i, label] = out.slope[label] if value > 0 else 0.0
            if out.low < value < out.high and out.slopes[i, label] != 0:
                _add_row(data, indices, indptr, rows[r], out.slope[label], out.gradient, label)


@inner
def _rounded(t: float, mu: float) -> tuple[float, float, float]:
    """[t]+ is smoothed to (t + sqrt(t^2 + 4 mu^2)) / 2: what that adds, its change of slope, its curvature."""
    root = math.sqrt(t * t + 4 * mu * mu)
    near = 2 * mu * mu / (root + abs(t))
    return near, near / root, 2 * mu * mu / (root * root * root)


@inner
def _smoothed_scalar(loss: KernelLoss, z: float, mu: float) -> tuple[float, float, float, float, float]:
    """The loss; what smoothing adds to it; the smoothed slope and curvature; and the smoothing's duality gap."""
    value, slope = _clipped_loss(loss, z)
    if loss.code == HUBER and mu > 0 and loss.parameter < math.inf:  # a narrow one is as good as a kink
        width = mu / loss.parameter
        size = math.sqrt(z * z + width * width)
        smooth, slope = _scalar_loss(loss, size)
        curvature = (_scalar_curvature(loss, size, slope) * z * z + slope / size * width * width) / (
            size * size
        )
        return (
            value,
            smooth - value,
            slope * z / size,
            curvature,
            0.0 if size <= loss.parameter else smooth - value,
        )
    curvature, added, gap = _scalar_curvature(loss, z, slope), 0.0, 0.0
    for kink in range(len(loss.kinks)):
        t, jump = z - loss.kinks[kink, 0], loss.kinks[kink, 1]
        height, tail, bend = _rounded(t, mu / jump)
        added += jump * height
        slope += -jump * tail if t > 0 else jump * tail
        curvature += jump * bend
        gap += jump * tail * abs(t)
    return value, added, slope, curvature, gap


@inner
def _smoothed_row(
    loss: KernelLoss, marks: Any, i: int, scores: Array, mu: float, out: RowTerms, slope: Array
) -> tuple[float, float, float]:
    """The loss, what smoothing adds to it, and the smoothing's gap. Its derivatives go into `out`."""
    value, added, gap = 0.0, 0.0, 0.0
    if marks is not None:
        if loss.code == PAIRS:
            value, true = _pairs_loss(i & 0, marks[i], scores[i], slope), 0
        else:
            value, true = _softmax_loss(marks, i, scores, i, slope)
        for j in range(len(slope)):
            out.slope[i, j] = slope[j]
            out.curvature[i, j] = abs(slope[j] + (1 / true if true and marks[i, j] & TRUE else 0.0))
        return value, added, gap
    for j in range(len(slope)):
        sign, target = _argument(loss, i, j)
        terms = _smoothed_scalar(loss, sign * scores[i, j] - target, mu)
        value, added, gap = value + terms[0], added + terms[1], gap + terms[4]
        out.slope[i, j], out.curvature[i, j] = sign * terms[2], terms[3]
    return value, added, gap


@compiled
def smoothed_rows(
    loss: KernelLoss,
    first: int,
    stop: int,
    scores: Array,
    weights: Array,
    lam: float,
    ranked: bool,
    mu: float,
    out: RowTerms,
    totals: Array,
    slope: Array,
) -> None:
    """Fill `out` for these rows. `totals` get the sums of P(s - lam), of [s - lam]+ and of the smoothing's gap.

    Unless `ranked`, a row's term is s itself. Empty `weights` are all 1.
    """
    smooth, sharp, gaps = 0.0, 0.0, 0.0
    for i in range(first, stop):
        value, added, gap = _smoothed_row(loss, loss.marks, i, scores, mu, out, slope)
        t, share, rate = value + added - lam, 1.0, 0.0
        if ranked:
            height, tail, rate = _rounded(t, mu)
            share = 1 - tail if t > 0 else tail
            gap, t, value = share * gap + tail * abs(t), max(t, 0.0) + height, max(value - lam, 0.0)
        weight = weights[i] if len(weights) else 1.0
        out.share[i], out.share_rate[i] = weight * share, weight * rate
        smooth, sharp, gaps = smooth + weight * t, sharp + weight * value, gaps + weight * gap
    totals[0], totals[1], totals[2] = smooth, sharp, gaps


@inner
def _line_below(loss: KernelLoss, z: float, wanted: float, accuracy: float) -> tuple[float, float]:
    """A line below a scalar loss with the slope `wanted`, as its height at z and its slope.

    It mixes two tangents whose slopes bracket that one, so it needs no conjugate. They close in until
    the line could be raised by at most `accuracy`. If the loss has no such slope, it is the tangent nearest to it.
    """
    near, near_slope = _clipped_loss(loss, z)
    if wanted == near_slope:
        return near, near_slope
    curvature, way = _scalar_curvature(loss, z, near_slope), 1.0 if wanted > near_slope else -1.0
    reach = abs(z) + accuracy
    if curvature > 0:
        reach = min(2 * abs(wanted - near_slope) / curvature, reach)
    far, far_slope, bracketed = near, near_slope, False
    for _ in range(100):
        trial = way * reach
        if bracketed:
            trial = (near - far) / (far_slope - near_slope)  # where the two tangents meet, from z
        value, slope = _clipped_loss(loss, z + trial)
        if bracketed and not value - (near + near_slope * trial) > accuracy:
            break
        if way * (slope - wanted) >= 0 and value < math.inf:
            far, far_slope, bracketed = value - slope * trial, slope, True
        elif bracketed:
            near, near_slope = value - slope * trial, slope
        else:
            reach *= 4
            if way * (slope - far_slope) > 1e-12 * abs(slope) and value < math.inf:
                far, far_slope = value - slope * trial, slope
    if not bracketed:
        return far, far_slope
    return near + (far - near) * (wanted - near_slope) / (far_slope - near_slope), wanted


@compiled
def lines_below(
    loss: KernelLoss, first: int, scores: Array, slopes: Array, accuracy: float, heights: Array
) -> None:
    """`_line_below` for the rows from `first` on. `slopes` are those wanted, and become those got."""
    for r in range(len(heights)):
        heights[r] = 0.0
        for j in range(scores.shape[1]):
            sign, target = _argument(loss, first + r, j)
            height, slope = _line_below(loss, sign * scores[r, j] - target, sign * slopes[r, j], accuracy)
            heights[r] += height
            slopes[r, j] = sign * slope


@inner
def _move_cut(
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
    """`_move_cut` for each of `rows`, at known scores; `reach` runs along `rows`."""
    for r in range(len(rows)):
        value = _row_loss(loss, loss.marks, rows[r], scores, rows[r], slope)
        _move_cut(value, slope, scores, rows[r], lam, lam_scale, reach[r], cuts, rows[r])


@inner
def _descend(preconditioner: Preconditioner, state: SGDState, settings: SGDSettings, size: int) -> None:
    """One preconditioned step along the batch's change in slope plus the total of all cuts."""
    centre = preconditioner.centre
    root = preconditioner.root
    theta = state.theta
    average = state.average
    total, change, gradient, step = state.total_slope, state.batch_slope, state.gradient, settings.step
    d, keep = theta.shape[1] - 1, 1.0 if settings.variance_reduction else 0.0
    weight = 4 / (state.steps_taken[0] + 4)  # step t counts about t^3 in the average
    features = uint64(d)
    per_batch, per_row = 1 / settings.batch_size, 1 / size
    labels = uint64(theta.shape[0])
    for label in range(labels):
        level = change[label, d] * per_batch + total[label, d] * per_row
        for c in range(features):
            slope = change[label, c] * per_batch + total[label, c] * per_row
            gradient[label, c] = slope - centre[c] * level + settings.alpha * theta[label, c]
            total[label, c] += keep * change[label, c]
            change[label, c] = 0.0
        total[label, d] += keep * change[label, d]
        change[label, d] = 0.0
        theta[label, d] -= step * preconditioner.intercept_rate * level
    if root.shape[0] > 1:
        for label in range(labels):
            for c in range(features):
                state.whitened[label, c] = 0.0
        for c in range(features):  # labels inside, so that the matrix is read once each way
            for label in range(labels):
                slope = gradient[label, c]
                for other in range(c, features):
                    state.whitened[label, other] += root[c, other] * slope
        for c in range(features):
            for label in range(labels):
                move = 0.0
                for other in range(c, features):
                    move += root[c, other] * state.whitened[label, other]
                gradient[label, c] = move
    for label in range(labels):
        shift = 0.0
        for c in range(features):
            move = gradient[label, c] if root.shape[0] > 1 else root[0, c] * root[0, c] * gradient[label, c]
            if settings.l1 > 0:  # the proximal step
                target, pull = theta[label, c] - step * move, step * settings.l1 * root[0, c] * root[0, c]
                move += min(max(target, -pull), pull) / step
                if abs(target) <= pull:
                    shift += centre[c] * move
                    theta[label, c], move = 0.0, 0.0
            shift += centre[c] * move
            theta[label, c] -= step * move
            average[label, c] += weight * (theta[label, c] - average[label, c])
        theta[label, d] += step * shift
        average[label, d] += weight * (theta[label, d] - average[label, d])
    state.steps_taken[0] += 1


@compiled
def sgd(
    data: Array,
    indices: Any,
    indptr: Any,
    loss: KernelLoss,
    preconditioner: Preconditioner,
    working: WorkingSet,
    state: SGDState,
    settings: SGDSettings,
    order: Array,
) -> None:
    """Mini-batch steps on (1/N) sum [s_i - lam]+ + (count/N) lam + (alpha/2) |W|^2 over N working rows.

    `order` holds positions in the working set.
    """
    rows, places, cuts, slope, step = working.rows, working.places, state.cuts, state.slope, settings.step
    size, labels = len(rows), state.theta.shape[0]
    mass, seen = 0.0, 0
    for t in range(len(order)):
        if t + 16 < len(order):  # each level of indirection is fetched a few rows before the next needs it
            _prefetch(rows, order[t + 16])
            _prefetch(places, order[t + 16])
            _prefetch(working.reach, order[t + 16])
            _prefetch(cuts, rows[order[t + 8]] * (labels + 2))
            _prefetch(loss.y, rows[order[t + 8]] * labels)
            _fetch_row(data, indices, indptr, state.theta.shape[1] - 1, places[order[t + 3]])
        r, only = order[t], t & 0  # a literal 0 would compile each callee a second time
        slot = rows[r] if settings.variance_reduction else only
        _score_row(data, indices, indptr, places[r], state.theta, state.scores, only)
        value = _row_loss(loss, loss.marks, rows[r], state.scores, only, slope)
        reach = step * working.reach[r]
        weight = working.weights[r] if len(working.weights) else 1.0
        mass += weight * _move_cut(
            value, slope, state.scores, only, state.lam[0], settings.lam_scale, reach, cuts, slot
        )
        for label in range(labels):
            if slope[label] != 0:
                _add_row(data, indices, indptr, places[r], weight * slope[label], state.batch_slope, label)
        if not settings.variance_reduction:
            for j in range(labels + 2):
                cuts[slot, j] = 0.0
        seen += 1
        if seen == settings.batch_size:
            _descend(preconditioner, state, settings, size)
            excess = mass / seen + (state.total_mass[0] - settings.top_count) / size
            state.lam[0] = max(state.lam[0] + step * settings.lam_scale * excess, 0.0)
            if settings.variance_reduction:
                state.total_mass[0] += mass
            mass, seen = 0.0, 0
