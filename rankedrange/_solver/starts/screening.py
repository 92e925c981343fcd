"""The whole of L-BFGS on F, compiled, for data so small that Python would cost more than the passes."""

from typing import NamedTuple

from numba import uint64

from ..._backends.lbfgs.quasi_newton import State, dot, step
from ..._losses.kernels import LOGISTIC, KernelLoss, _decay, row_loss
from ..._ranking.compiled import Ranks, range_shares
from ..._support.compiling import compiled, inner
from ..._support.types import Array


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


@inner
def _logistic(signs: Array, scores: Array, losses: Array) -> None:
    """The default loss, to 13 digits, in a form that is vectorised. The scores become their slopes."""
    for i in range(uint64(len(losses))):
        margin = signs[i, 0] * scores[i]
        small = _decay(-abs(margin))
        s, series = small / (2 + small), 0.0  # log(1 + small) is 2 atanh(s)
        for power in range(25, 0, -2):
            series = series * s * s + 2 / power
        losses[i] = s * series + (0.0 if margin > 0 else -margin)
        scores[i] = -signs[i, 0] * (small if margin > 0 else 1.0) / (1 + small)


@inner
def _any_loss(loss: KernelLoss, scores: Array, losses: Array, row: Array) -> None:
    slopes, only = row[1], len(row) & 0  # a literal 0 would compile row_loss a second time
    for i in range(len(losses)):
        for label in range(uint64(len(slopes))):
            row[0, label] = scores[label, i]
        unclipped = row_loss(loss, loss.marks, i, row, only, slopes)
        losses[i] = 0.0 if unclipped < 0 else unclipped
        for label in range(uint64(len(slopes))):
            scores[label, i] = slopes[label] if unclipped > 0 else 0.0


@inner
def _evaluate(F: SmallObjective, loss: KernelLoss, x: Array, start: int, scratch: Scratch) -> float:
    """It leaves the gradient in `scratch`."""
    (size, n), labels, scores, value = F.columns.shape, len(F.offsets), scratch.scores, 0.0
    for label in range(labels):
        for i in range(uint64(n)):
            scores[label, i] = F.offsets[label]
        for j in range(size):
            weight = x[label * size + j]
            for i in range(uint64(n)):
                scores[label, i] += weight * F.columns[j, i]

    losses = scratch.vectors[0]
    if loss.code == LOGISTIC and labels == 1:
        _logistic(loss.y, scores[0], losses)
    else:
        _any_loss(loss, scores, losses, scratch.row)

    shares = F.shares[start] if len(F.shares) else scratch.vectors[1]
    if not len(F.shares):
        range_shares(losses, F.ranks, shares, scratch.vectors[2:])
    for label in range(labels):
        weights = x[label * size : (label + 1) * size]
        for i in range(uint64(n)):
            scores[label, i] *= shares[i]
        for j in range(size):
            pull = dot(F.ridge[j], weights)
            scratch.gradient[label * size + j] = dot(F.columns[j], scores[label]) + pull
            value += pull * weights[j] / 2
    return value + dot(shares, losses)


@compiled
def descend_each(
    F: SmallObjective, loss: KernelLoss, state: State, which: Array, tol: float, trials: int, scratch: Scratch
) -> None:
    """Up to so many `trials` for each start in `which`, for as long as it gains."""
    for start in which:
        for _ in range(trials):
            step(state, start, _evaluate(F, loss, state.trial[start], start, scratch), scratch.gradient)
            if not (state.gain[start] > tol * state.value[start] and state.value[start] > F.floor):
                break
