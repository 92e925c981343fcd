"""The compiled form of every built-in loss: its value and slopes in one row."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.extending import intrinsic, overload

from .._support.compiling import INLINED, borrowed, compiled, inner
from .._support.types import Array

# A loss's code. The order matters: functions of the margin, then of the residual, then of a row's labels.
HINGE, SQUARED_HINGE, LOGISTIC, USER_MARGIN = range(4)
USER_RESIDUAL, PINBALL, ABSOLUTE, HUBER = range(10, 14)
SOFTMAX, PAIRS, BINARY, TOP_MEAN, TOP_SUM, TOP_LAST = range(20, 26)
TRUE, SKIPPED = 1, 2  # bits of a label's mark
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ARTANH_SERIES = tuple(2 / power for power in range(1, 32, 2))  # of 2 artanh(t) / t, in t^2


class KernelLoss(NamedTuple):
    """Each kernel compiles at most twice: with `marks` and without. A user's functions are called by address."""

    code: int
    parameter: float = 0.0
    y: Array = np.empty((0, 0))  # (n, L) signs or targets
    marks: Array | None = None  # (n, L), for the losses of a row's labels
    value_address: int = 0
    slope_address: int = 0
    curvature_address: int = 0
    kinks: Array = np.empty((0, 2))  # for each: the last argument before it, and the jump in the slope


def _call(address: int, argument: float) -> float:
    """Call the C function from double to double that lies at `address`."""
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)(argument)


@intrinsic
def _native_call(
    context: object, address: types.Type, argument: types.Type
) -> tuple[object, Callable[..., object]]:
    def emit(
        context: object, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return types.float64(types.int64, types.float64), emit


overload(_call, INLINED, strict=False)(
    lambda address, argument: lambda address, argument: _native_call(address, argument)
)


def _power_of_two(exponent: float) -> float:
    """For a whole exponent from -1022 to 0."""
    return 2.0**exponent


@intrinsic
def _native_power(context: object, exponent: types.Type) -> tuple[object, Callable[..., object]]:
    def emit(
        context: object, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        whole, wide = builder.fptosi(arguments[0], ir.IntType(32)), ir.IntType(64)
        bits = builder.shl(builder.add(builder.sext(whole, wide), wide(1023)), wide(52))
        return builder.bitcast(bits, ir.DoubleType())

    return types.float64(types.float64), emit


overload(_power_of_two, INLINED, strict=False)(lambda exponent: lambda exponent: _native_power(exponent))


@inner
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """From an even number of them, the constant first. Odd and even powers are summed apart, so that neither waits."""
    even, odd = 0.0, 0.0
    for term in range(len(coefficients) - 2, -1, -2):
        even, odd = coefficients[term] + even * (x * x), coefficients[term + 1] + odd * (x * x)
    return even + odd * x


@inner
def _decay(x: float) -> float:
    """exp(x) for x <= 0, and 0 below e^-700. Unlike the library's, it is vectorised."""
    bounded = x if x > -700 else -700.0
    halvings = np.floor(bounded * (1 / math.log(2)) + 0.5)
    rest = _polynomial(_EXP_SERIES, bounded - halvings * math.log(2))
    return rest * _power_of_two(halvings) if x > -700 else 0.0 if x <= -700 else x  # the last is NaN


@inner
def logistic(margin: float) -> tuple[float, float]:
    """log(1 + exp(-margin)) and its slope. The logarithm is 2 artanh(t), by its series, which is vectorised too."""
    small = _decay(-abs(margin))
    t = small / (2 + small)
    value = t * _polynomial(_ARTANH_SERIES, t * t) + (-margin if margin < 0 else 0.0)
    return value, -(small if margin > 0 else 1.0) / (1 + small)


@inner
def scalar_loss(loss: KernelLoss, z: float) -> tuple[float, float]:
    """The value and the slope at a margin or a residual. The hinge is not yet clipped at 0."""
    if loss.code == HINGE:
        return 1 - z, -1.0
    if loss.code == LOGISTIC:
        return logistic(z)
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
def argument(loss: KernelLoss, i: int, j: int) -> tuple[float, float]:
    """The margin or the residual is sign * score - target."""
    return (loss.y[i, j], 0.0) if loss.code < USER_RESIDUAL else (1.0, loss.y[i, j])


@inner
def clipped_loss(loss: KernelLoss, z: float) -> tuple[float, float]:
    value, slope = scalar_loss(loss, z)
    return (0.0, 0.0) if value < 0 else (value, slope)


@inner
def scalar_curvature(loss: KernelLoss, z: float, slope: float) -> float:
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
def softmax_loss(marks: Array, i: int, f: Array, at: int, slope: Array) -> tuple[float, int]:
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
def pairs_loss(k: int, marks: Array, f: Array, slope: Array) -> float:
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
def row_loss(loss: KernelLoss, marks: Array | None, i: int, f: Array, at: int, slope: Array) -> float:
    """Row i's loss before clipping at 0, at the scores f[at]. Its gradient goes into `slope`."""
    if marks is not None:  # an argument, so that Numba drops the branch
        if loss.code == SOFTMAX:
            return softmax_loss(marks, i, f, at, slope)[0]
        if loss.code == PAIRS:
            return pairs_loss(int(loss.parameter), marks[i], f[at], slope)
        if loss.code == BINARY:
            return _binary_loss(marks[i], f[at], slope)
        return _rival_loss(loss.code, loss.parameter, marks, i, f, at, slope)
    total = 0.0
    for j in range(len(slope)):
        sign, target = argument(loss, i, j)
        value, rate = scalar_loss(loss, sign * f[at, j] - target)
        total += value
        slope[j] = sign * rate
    return total


@compiled
def row_losses(
    loss: KernelLoss, first: int, scores: Array, values: Array, slopes: Array, slope: Array
) -> None:
    """The unclipped losses of the rows from `first` on, and their slopes unless `slopes` is empty."""
    loss, scores, slope = borrowed((loss, scores, slope))
    if loss.code in (LOGISTIC, HINGE) and len(slope) == 1:  # the commonest, in loops that are vectorised
        signs, is_hinge = loss.y[first:], loss.code == HINGE
        for r in range(uint64(len(values))):
            margin = signs[r, 0] * scores[r, 0]
            values[r] = 1 - margin if is_hinge else logistic(margin)[0]
        for r in range(uint64(len(slopes))):
            slopes[r, 0] = signs[r, 0] * (-1.0 if is_hinge else logistic(signs[r, 0] * scores[r, 0])[1])
        return
    for r in range(len(values)):
        values[r] = row_loss(loss, loss.marks, first + r, scores, r, slope)
        if len(slopes):
            for label in range(len(slope)):
                slopes[r, label] = slope[label]


@compiled
def many_losses(
    loss: KernelLoss, first: int, stop: int, scores: Array, values: Array, slope: Array, run: Array
) -> None:
    """For (n, models, L) scores, which become their slopes: the (models, n) losses of these rows.

    `slope` and `run` are scratch.
    """
    loss, scores, slope = borrowed((loss, scores, slope))
    if loss.code in (LOGISTIC, HINGE) and len(slope) == 1:  # the commonest, in a loop that is vectorised
        for model in range(scores.shape[1]):
            for start in range(first, stop, len(run)):
                own, signs = values[model, start : min(start + len(run), stop)], loss.y[start:]
                for r in range(uint64(len(own))):
                    run[r] = scores[start + int64(r), model, 0] * signs[r, 0]
                if loss.code == HINGE:
                    for r in range(uint64(len(own))):
                        own[r], run[r] = max(1 - run[r], 0.0), -1.0 * (run[r] < 1)
                else:
                    for r in range(uint64(len(own))):
                        own[r], run[r] = logistic(run[r])
                for r in range(uint64(len(own))):
                    scores[start + int64(r), model, 0] = run[r] * signs[r, 0]
        return
    for i in range(first, stop):
        for model in range(scores.shape[1]):
            value = row_loss(loss, loss.marks, i, scores[i], model, slope)
            values[model, i] = 0.0 if value < 0 else value
            for label in range(len(slope)):
                scores[i, model, label] = slope[label] if value > 0 else 0.0
