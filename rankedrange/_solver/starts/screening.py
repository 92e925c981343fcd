"""The whole of L-BFGS on F, compiled, for data so small that Python would cost more than the passes."""

from typing import NamedTuple

from numba import uint64

from ..._backends.lbfgs.quasi_newton import State, step
from ..._losses.kernels import LOGISTIC, KernelLoss, logistic, row_loss
from ..._ranking.compiled import Ranks, range_shares
from ..._support.compiling import borrowed, compiled, shared
from ..._support.types import Array
from ..._support.vectors import add, dot


class SmallObjective(NamedTuple):
    """F of the variables x, which hold each score's whitened weights in turn."""

    columns: Array  # (size, n): the whitened features
    offsets: Array  # (L,): the scores at x = 0
    ridge: Array  # (size, size): the penalty's Hessian
    ranks: Ranks
    shares: Array  # (starts, n): fixed weights on the rows in place of the range, unless it is empty
    floor: float


class Scratch(NamedTuple):
    scores: Array  # (L, n), which become their slopes
    row: Array  # (2, L): one row's scores and slopes
    vectors: Array  # (4, n): the losses, their shares, and two more to rank them
    gradient: Array


@shared
def _losses(loss: KernelLoss, scores: Array, losses: Array, row: Array) -> None:
    """The scores become their slopes."""
    if loss.code == LOGISTIC and len(scores) == 1:  # the default loss, in a loop that is vectorised
        for i in range(uint64(len(losses))):
            losses[i], slope = logistic(loss.y[i, 0] * scores[0, i])
            scores[0, i] = loss.y[i, 0] * slope
        return
    slopes, only = row[1], len(row) & 0  # a literal 0 would compile row_loss a second time
    for i in range(len(losses)):
        for label in range(uint64(len(slopes))):
            row[0, label] = scores[label, i]
        unclipped = row_loss(loss, loss.marks, i, row, only, slopes)
        losses[i] = 0.0 if unclipped < 0 else unclipped
        for label in range(uint64(len(slopes))):
            scores[label, i] = slopes[label] if unclipped > 0 else 0.0


@compiled
def descend_each(
    F: SmallObjective, loss: KernelLoss, state: State, which: Array, tol: float, trials: int, scratch: Scratch
) -> None:
    """Up to so many `trials` for each start in `which`, for as long as it gains."""
    F, loss, state, scratch = borrowed((F, loss, state, scratch))
    (columns, offsets, ridge, ranks, fixed, floor), (scores, row, vectors, gradient) = F, scratch
    size, losses = len(columns), vectors[0]
    for start in which:
        x, progress = state.trial[start], state.progress[start]
        shares = fixed[start] if len(fixed) else vectors[1]
        for _ in range(trials):
            for label in range(len(offsets)):
                for i in range(uint64(len(losses))):
                    scores[label, i] = offsets[label]
                for j in range(size):
                    add(scores[label], x[label * size + j], columns[j])
            _losses(loss, scores, losses, row)
            if not len(fixed):
                range_shares(losses, ranks, shares, vectors[2:])

            value = dot(shares, losses)
            for label in range(len(offsets)):
                weights = x[label * size : (label + 1) * size]
                for i in range(uint64(len(losses))):
                    scores[label, i] *= shares[i]
                for j in range(size):
                    pull = dot(ridge[j], weights)
                    gradient[label * size + j] = dot(columns[j], scores[label]) + pull
                    value += pull * weights[j] / 2

            step(state, start, value, gradient)
            if not (progress.gain > tol * progress.value and progress.value > floor):
                break
