"""Compiled: the losses with their kinks rounded off, for Newton's method, and the lines below them, for its bound."""

import math
from typing import NamedTuple

from numba import uint64

from .._ranking.smoothing import SmoothedLosses, rounded
from .._support.compiling import borrowed, compiled, inner
from .._support.types import Array
from .kernels import (
    HUBER,
    LOGISTIC,
    PAIRS,
    TRUE,
    KernelLoss,
    argument,
    clipped_loss,
    logistic,
    pairs_loss,
    scalar_curvature,
    scalar_loss,
    softmax_loss,
)


class RowTerms(NamedTuple):
    """The (n, L) derivatives of each row's smoothed loss in its scores."""

    slope: Array
    curvature: Array  # its Hessian's diagonal part; a loss's `low_rank` has the rest


@inner
def _smoothed_scalar(loss: KernelLoss, z: float, mu: float) -> tuple[float, float, float, float, float]:
    """The loss; what smoothing adds to it; the smoothed slope and curvature; and the smoothing's duality gap."""
    value, slope = clipped_loss(loss, z)
    if loss.code == HUBER and mu > 0 and loss.parameter < math.inf:  # a narrow one is as good as a kink
        width = mu / loss.parameter
        size = math.sqrt(z * z + width * width)
        smooth, slope = scalar_loss(loss, size)
        curvature = (scalar_curvature(loss, size, slope) * z * z + slope / size * width * width) / (
            size * size
        )
        return (
            value,
            smooth - value,
            slope * z / size,
            curvature,
            0.0 if size <= loss.parameter else smooth - value,
        )
    curvature, added, gap = scalar_curvature(loss, z, slope), 0.0, 0.0
    for kink in range(len(loss.kinks)):
        t, jump = z - loss.kinks[kink, 0], loss.kinks[kink, 1]
        height, tail, bend = rounded(t, mu / jump)
        added += jump * height
        slope += -jump * tail if t > 0 else jump * tail
        curvature += jump * bend
        gap += jump * tail * abs(t)
    return value, added, slope, curvature, gap


@inner
def _smoothed_row(
    loss: KernelLoss, marks: Array | None, i: int, scores: Array, mu: float, out: RowTerms, slope: Array
) -> tuple[float, float, float]:
    """The loss, what smoothing adds to it, and the smoothing's gap. Its derivatives go into `out`."""
    value, added, gap = 0.0, 0.0, 0.0
    if marks is not None:
        if loss.code == PAIRS:
            value, true = pairs_loss(i & 0, marks[i], scores[i], slope), 0
        else:
            value, true = softmax_loss(marks, i, scores, i, slope)
        for j in range(len(slope)):
            out.slope[i, j] = slope[j]
            out.curvature[i, j] = abs(slope[j] + (1 / true if true and marks[i, j] & TRUE else 0.0))
        return value, added, gap
    for j in range(len(slope)):
        sign, target = argument(loss, i, j)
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
    mu: float,
    losses: SmoothedLosses,
    out: RowTerms,
    slope: Array,
) -> None:
    """Fill `losses` and `out` for these rows."""
    loss, scores, out, slope = borrowed((loss, scores, out, slope))
    if loss.code == LOGISTIC and len(slope) == 1:  # the commonest loss, in a loop that is vectorised
        for i in range(uint64(first), uint64(stop)):
            value, rate = logistic(loss.y[i, 0] * scores[i, 0])
            losses.values[i], losses.added[i], losses.gaps[i] = value, 0.0, 0.0
            out.slope[i, 0], out.curvature[i, 0] = loss.y[i, 0] * rate, -rate * (1 + rate)
        return
    for i in range(first, stop):
        losses.values[i], losses.added[i], losses.gaps[i] = _smoothed_row(
            loss, loss.marks, i, scores, mu, out, slope
        )


@inner
def _line_below(loss: KernelLoss, z: float, wanted: float, accuracy: float) -> tuple[float, float]:
    """A line below a scalar loss with the slope `wanted`, as its height at z and its slope.

    It mixes two tangents whose slopes bracket that one, so it needs no conjugate. They close in until
    the line could be raised by at most `accuracy`. If the loss has no such slope, it is the tangent nearest to it.
    """
    if loss.code == LOGISTIC and -1 < wanted < 0:  # its conjugate is an entropy, which spares the search
        return wanted * (z + math.log(-wanted)) - (1 + wanted) * math.log1p(wanted), wanted
    near, near_slope = clipped_loss(loss, z)
    if wanted == near_slope:
        return near, near_slope
    curvature, way = scalar_curvature(loss, z, near_slope), 1.0 if wanted > near_slope else -1.0
    reach = abs(z) + accuracy
    if curvature > 0:
        reach = min(2 * abs(wanted - near_slope) / curvature, reach)
    far, far_slope, bracketed = near, near_slope, False
    for _ in range(100):
        trial = way * reach
        if bracketed:
            trial = (near - far) / (far_slope - near_slope)  # where the two tangents meet, from z
        value, slope = clipped_loss(loss, z + trial)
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
    loss = borrowed(loss)
    for r in range(len(heights)):
        heights[r] = 0.0
        for j in range(scores.shape[1]):
            sign, target = argument(loss, first + r, j)
            height, slope = _line_below(loss, sign * scores[r, j] - target, sign * slopes[r, j], accuracy)
            heights[r] += height
            slopes[r, j] = sign * slope
