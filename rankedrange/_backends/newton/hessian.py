"""The smoothed subproblem's Hessian, as a matrix."""

import numpy as np

from ..._support.types import Array
from .smoothed import State


def own_curvature(state: State) -> Array:
    """(n, L): the diagonal of each row's Hessian in its scores."""
    rows = state.rows
    curvature = sum((sign * np.square(v) for sign, v in state.low_rank), start=rows.curvature)
    return state.top.shares[:, None] * curvature + state.top.rates[:, None] * np.square(rows.slope)


def _gram(Z: Array, factors: Array) -> Array:
    """The sum over rows of (u u') kron (z z'), where u is the row's `factors`."""
    spread = (factors[:, :, None] * Z[:, None, :]).reshape(len(Z), factors.shape[1] * Z.shape[1])
    return spread.T @ spread


def hessian(state: State) -> Array:
    f, rows, own = state.function, state.rows, np.sqrt(np.maximum(own_curvature(state), 0))
    (labels, size), rank = f.shape, f.whitening.rank
    blocks = [slice(j * size, (j + 1) * size) for j in range(labels)]

    def form(Z: Array, part: slice) -> Array:
        total = np.zeros((labels * size, labels * size))
        if labels > 1 and f.smoothing.has_kinks:
            total += _gram(Z, np.sqrt(state.top.rates[part, None]) * rows.slope[part])
        for sign, v in state.low_rank:
            total += sign * _gram(Z, np.sqrt(state.top.shares[part, None]) * v[part])
        for j, block in enumerate(blocks):  # formed directly, since a difference would cancel
            total[block, block] = _gram(Z, own[part, j : j + 1])
        return total

    H, weights = np.zeros((f.size, f.size)), slice(labels * size)
    H[weights, weights] = f.features.gram(form, labels) / f.divisor
    for sign, C in state.top.couplings:
        H[weights, weights] += sign * f.features.combined_gram(C, rows.slope) / f.divisor
    for j, block in enumerate(blocks):
        curvature = state.penalty.curvature
        H[block, block][:rank, :rank] += f.whitening.hessian(
            curvature[j] if isinstance(curvature, np.ndarray) else curvature
        )
    if f.ranked:
        H[-1] = H[:, -1] = _lam_column(state)
    return H + state.remote_hessian


def _lam_column(state: State) -> Array:
    f, rates = state.function, state.top.share_changes(np.ones(len(state.scores)))
    return f.join(-f.features.combine(rates[:, None] * state.rows.slope), rates.sum()) / f.divisor
