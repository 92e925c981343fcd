"""Solving Newton's equations: by factoring the Hessian while that is cheap, and by conjugate gradients beyond."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from ..._support.types import Array
from .smoothed import State, Step

_JITTERS = 1e-14, 1e-11, 1e-8, 1e-5, 1e-2, 1e1  # added to a unit diagonal in turn, until it can be factored
_FLAT = 1e-20  # of the largest curvature: the least that a direction is given
ROUGH, FINE = 0.1, 0.01  # relative residuals, for a step and for a dual point
_MOST_PRODUCTS = 200  # in one solve; an unfinished one still gives a way down

Solver = Callable[[Array, float], Step]  # of a right-hand side, and the relative residual that is good enough


def solver(state: State) -> Solver:
    return (_factored if state.function.factored else _iterative)(state)


def _own_curvature(state: State) -> Array:
    """(n, L): the diagonal of each row's Hessian in its scores."""
    rows = state.rows
    curvature = sum((sign * np.square(v) for sign, v in state.low_rank), start=rows.curvature)
    return state.top.shares[:, None] * curvature + state.top.rates[:, None] * np.square(rows.slope)


def _gram(Z: Array, factors: Array) -> Array:
    """The sum over rows of (u u') kron (z z'), where u is the row's `factors`."""
    spread = (factors[:, :, None] * Z[:, None, :]).reshape(len(Z), factors.shape[1] * Z.shape[1])
    return spread.T @ spread


def hessian(state: State) -> Array:
    f, rows, own = state.function, state.rows, np.sqrt(np.maximum(_own_curvature(state), 0))
    (labels, size), rank = f.shape, f.whitening.rank
    blocks = [slice(j * size, (j + 1) * size) for j in range(labels)]

    def form(Z: Array, part: slice) -> Array:
        total = np.zeros((labels * size, labels * size))
        if labels > 1 and f.ranked:
            total += _gram(Z, np.sqrt(state.top.rates[part, None]) * rows.slope[part])
        for sign, v in state.low_rank:
            total += sign * _gram(Z, np.sqrt(state.top.shares[part, None]) * v[part])
        for j, block in enumerate(blocks):  # formed directly, since a difference would cancel
            total[block, block] = _gram(Z, own[part, j : j + 1])
        return total

    H, weights = np.zeros((f.size, f.size)), slice(labels * size)
    H[weights, weights] = f.features.gram(form, labels) / f.divisor
    for j, block in enumerate(blocks):
        curvature = state.penalty.curvature
        H[block, block][:rank, :rank] += f.whitening.hessian(
            curvature[j] if np.ndim(curvature) else curvature
        )
    if f.ranked:
        H[-1] = H[:, -1] = _lam_column(state)
    return H + state.remote_hessian


def _lam_column(state: State) -> Array:
    f, rows = state.function, state.rows
    return (
        f.join(-f.features.combine(state.top.rates[:, None] * rows.slope), state.top.rates.sum()) / f.divisor
    )


def _inverse(H: Array, ranked: bool) -> Callable[[Array], Array]:
    """Scaled to a unit diagonal first, so that gross rows cannot hurt."""
    diagonal = H.diagonal().copy()
    for part in np.split(diagonal, [len(H) - ranked]):  # lam has units of its own
        np.maximum(part, _FLAT * part.max(initial=0) or 1, out=part)
    scale = 1 / np.sqrt(diagonal)
    H = H * scale * scale[:, None]
    for jitter in _JITTERS:
        np.fill_diagonal(H, 1 + jitter)
        factor, failed = lapack.dpotrf(H, clean=False)
        if not failed:
            break
    return lambda b: scale * lapack.dpotrs(factor, scale * b)[0]


def _factored(state: State) -> Solver:
    f, inverse = state.function, _inverse(hessian(state), state.function.ranked)

    def solve(b: Array, accuracy: float) -> Step:
        step = f.step(inverse(b))
        return step if accuracy >= ROUGH else f.step(step.x + inverse(b - state.hessian_times(step)))

    return solve


def _iterative(state: State) -> Solver:
    """Deflated: the equations of the intercepts and lam hold exactly at every iterate, as a dual point needs."""
    f = state.function
    V = (
        np.array([f.features.squares(weights) for weights in np.ascontiguousarray(_own_curvature(state).T)])
        / f.divisor
    )
    V[:, : f.whitening.rank] += f.whitening.hessian_diagonal(state.penalty.curvature)
    diagonal = np.maximum(f.join(V, 1.0), _FLAT * V.max() or 1)
    unpenalised = np.zeros(f.shape, dtype=bool)
    unpenalised[:, f.whitening.rank :] = True
    free = np.flatnonzero(f.join(unpenalised, True))
    columns = np.array([_column(state, index) for index in free.tolist()]).reshape(len(free), f.size)
    inverse = _inverse(columns[:, free], f.ranked) if len(free) else lambda b: b

    def solve(b: Array, accuracy: float) -> Step:
        x = np.zeros(f.size)
        x[free] = inverse(b[free])
        residual, direction, last = b - x[free] @ columns, np.zeros(f.size), np.inf
        enough = accuracy**2 * (residual @ (residual / diagonal))
        for _ in range(_MOST_PRODUCTS):
            scaled = residual / diagonal
            scaled[free] = 0
            size = residual @ scaled
            if not size > enough:
                break
            scaled[free] = -inverse(columns @ scaled)
            direction = scaled + size / last * direction
            product = state.hessian_times(f.step(direction))
            if not (curvature := direction @ product) > 0:
                return f.step(x + direction * (last == np.inf))
            x, residual, last = x + size / curvature * direction, residual - size / curvature * product, size
        return f.step(x)

    return solve


def _column(state: State, index: int) -> Array:
    unit = np.zeros(state.function.size)
    unit[index] = 1
    return state.hessian_times(state.function.step(unit))
