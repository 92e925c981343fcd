"""One compiled pass for the losses and their gradient."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._data.design import Design
from ..._data.kernels import add_row, fetch_row, score_row
from ..._losses.kernels import KernelLoss, row_loss
from ..._support.compiling import compiled
from ..._support.threads import map_blocks
from ..._support.types import Array


class Fused(NamedTuple):
    """What one pass over the rows fills in."""

    low: float
    high: float
    values: Array
    slopes: Array
    gradient: Array  # the sum over the rows whose losses lie strictly between `low` and `high`
    scores: Array  # this and the next are scratch
    slope: Array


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
            fetch_row(data, indices, indptr, theta.shape[1] - 1, rows[r + 4])
        i, only = first + r, r & 0  # a literal 0 would compile each callee a second time
        score_row(data, indices, indptr, rows[r], theta, out.scores, only)
        value = row_loss(loss, loss.marks, i, out.scores, only, out.slope)
        out.values[i] = 0.0 if value < 0 else value
        for label in range(len(theta)):
            out.slopes[i, label] = out.slope[label] if value > 0 else 0.0
            if out.low < value < out.high and out.slopes[i, label] != 0:
                add_row(data, indices, indptr, rows[r], out.slope[label], out.gradient, label)


def fused(
    design: Design, loss: KernelLoss, theta: Array, low: float, high: float
) -> tuple[Array, Array, Array]:
    """In one pass: the losses, their slopes, and the gradient of the sum of those between `low` and `high`."""
    arrays, labels = design.arrays, len(theta)
    values, slopes = np.empty(design.n), np.empty((design.n, labels))

    def task(block: slice) -> Array:
        out = Fused(low, high, values, slopes, 0 * theta, np.empty((1, labels)), np.empty(labels))
        fused_rows(*arrays, design.places(block), loss, block.start, theta, out)
        return out.gradient

    return (
        values,
        slopes,
        reduce(np.add, map_blocks(task, design.n, design.row_size * labels, 20 * theta.size)),
    )
