"""Solving Newton's equations, in whichever of three ways costs least.

The Hessian is factored. Or conjugate gradients use products with it, preconditioned by its diagonal or, with fewer
rows than columns, by a factor in the rows' space. Where the diagonal serves so poorly that a factor would have cost
less, the factor is used from then on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from ..._data.whitening import is_diagonal
from ..._problems.linear import LinearObjective
from ..._support.sizes import BLAS_SPEED
from ..._support.types import Array
from .blocks import BlockState
from .smoothed import State, Step

_PRODUCTS = 40  # passes in which conjugate gradients solve one system, on text
_CALL_COST = 1e6  # multiplications that take as long as the Python around them
_MOST_FACTORED = 4000  # the order of a matrix that is factored: 128 MB, and a second or so
_JITTERS = 1e-14, 1e-11, 1e-8, 1e-5, 1e-2, 1e1  # added to a unit diagonal in turn, until it can be factored
_BLURRED = 1e3  # times that jitter: a direction with less curvature is out of the factor's reach
_FAINT = 1e-3  # a factor on the residual allowed, so that such a direction shows in it
_FLAT = 1e-20  # of the largest curvature: the least that a direction is given
ROUGH, FINE = 0.1, 0.01  # relative residuals, for a step and for a dual point
_MOST_PRODUCTS = 300  # in one solve; an unfinished one still gives a way down
# Of the rows' curvature in the diagonal preconditioner. All of it would scatter the many directions that have only the
# penalty's, as Hsia, Chiang and Lin found for LIBLINEAR (2018).
_OWN = 0.03
Inverse = Callable[[Array], Array]
Local = State | BlockState


@dataclass
class Plan:
    """How a descent solves its equations."""

    is_factoring: bool = True
    in_row_space: bool = False  # whether the factor has an entry for each pair of rows, and not of variables
    factor_cost: float = 0.0  # in passes; infinite if it does not fit in memory

    @classmethod
    def of(cls, objective: LinearObjective) -> "Plan":
        def cost(order: int, forming: float) -> float:
            return (order**3 / 6 + forming) / BLAS_SPEED if order <= _MOST_FACTORED else np.inf

        design, penalty, labels = objective.design, objective.penalty, objective.loss.width
        by_variables, by_rows = cost(objective.variables, design.n * objective.variables**2 / 2), np.inf
        # The rows' factor needs the penalty's Hessian to be invertible, diagonal and the same for every score.
        if (
            penalty.has_ridge
            and is_diagonal(design, penalty, labels)
            and not (penalty.has_lasso and labels > 1)
        ):
            by_rows = cost(design.n * labels, design.n**2 * design.row_size / 2 * penalty.has_lasso)
        # It squares the features' units, so it has to save something.
        in_row_space = by_rows + _CALL_COST < by_variables
        factor = by_rows if in_row_space else by_variables
        is_factoring = factor <= _PRODUCTS * objective.pass_cost + _CALL_COST
        return cls(is_factoring, in_row_space, factor / objective.pass_cost)


class Solver(Protocol):
    def __call__(self, b: Array, accuracy: float, guess: Step | None = None) -> Step:
        """The step x with H x = b, to this relative residual."""


def solver(state: Local, plan: Plan) -> Solver:
    if isinstance(state, BlockState) or (plan.is_factoring and not plan.in_row_space):
        return _factored(state)
    if plan.is_factoring:
        return _ConjugateGradients(state, _in_row_space(state), _MOST_PRODUCTS)
    current: Solver
    current = products = _ConjugateGradients(
        state, _diagonal(state), int(min(_MOST_PRODUCTS, plan.factor_cost))
    )

    def solve(b: Array, accuracy: float, guess: Step | None = None) -> Step:
        nonlocal current
        step = current(b, accuracy, guess)
        if current is products and not products.converged and plan.factor_cost < np.inf:
            plan.is_factoring = True
            current = solver(state, plan)
            return current(b, accuracy)
        return step

    return solve


class Factor:
    """Of a matrix H, scaled to a unit diagonal first so that gross rows cannot hurt. Calling it applies H's inverse."""

    def __init__(self, H: Array, ranked: bool) -> None:
        diagonal = H.diagonal().copy()
        for part in np.split(diagonal, [len(H) - ranked]):  # lam has units of its own
            np.maximum(part, _FLAT * part.max(initial=0) or 1, out=part)
        self._scale = 1 / np.sqrt(diagonal)
        H = H * self._scale * self._scale[:, None]
        for jitter in _JITTERS:
            np.fill_diagonal(H, 1 + jitter)
            self._factor, failed = lapack.dpotrf(H, clean=False)
            if not failed:
                break
        self.blurred = np.count_nonzero(np.square(self._factor.diagonal()) < _BLURRED * jitter)  # directions

    def __call__(self, b: Array) -> Array:
        return self._scale * lapack.dpotrs(self._factor, self._scale * b)[0]


def _factored(state: Local) -> Solver:
    f, inverse = state.function, Factor(state.hessian(), state.function.ranked)
    # Columns that are only scaled can be nearly collinear. Products with the Hessian keep what forming it then loses.
    if f.whitening.is_diagonal and inverse.blurred > f.loss.shift_invariant:
        products = _ConjugateGradients(state, inverse, min(f.size, _MOST_PRODUCTS))
        return lambda b, accuracy, guess=None: products(b, _FAINT * accuracy, guess)

    def solve(b: Array, accuracy: float, guess: Step | None = None) -> Step:
        step = guess or f.step(inverse(b))
        return step if accuracy >= ROUGH else f.step(step.x + inverse(b - state.hessian_times(step)))

    return solve


def _diagonal(state: State) -> Inverse:
    f, by_score = state.function, np.ascontiguousarray(state.own_curvature().T)
    V = np.array([f.features.squares(weights) for weights in by_score]) / f.divisor
    V *= _OWN
    V[:, : f.whitening.rank] += f.whitening.hessian_diagonal(state.penalty.curvature)
    diagonal = np.maximum(f.join(V, 1.0), _FLAT * V.max() or 1)
    return lambda residual: residual / diagonal


def _in_row_space(state: State) -> Inverse:
    """Woodbury's identity for the weights' Hessian, P + Z' R R' Z, where P is the penalty's and R R' the rows'.

    Its inverse is Q - Q Z' R (I + R' Z Q Z' R)^-1 R' Z Q, with Q the inverse of P.
    """
    f, (n, labels) = state.function, state.scores.shape
    curvature = np.ravel(state.penalty.curvature) if f.penalty.has_lasso else f.penalty.ridge
    Q, kernel = f.features.row_products(curvature, f.penalty.ridge)
    units = (Step(np.zeros(f.size), np.tile(unit, (n, 1))) for unit in np.eye(labels))
    blocks = np.stack([state.response(unit)[1] for unit in units], axis=2) / f.divisor
    values, vectors = np.linalg.eigh(blocks) if labels > 1 else (blocks[:, 0], np.ones_like(blocks))
    roots = vectors * np.sqrt(values.clip(0))[:, None, :]
    flat = roots.transpose(0, 2, 1).reshape(n * labels, labels)
    matrix = ((flat @ flat.T).reshape(n, labels, n, labels) * kernel[:, None, :, None]).reshape(
        n * labels, -1
    )
    matrix[np.diag_indices(n * labels)] += 1
    inverse = Factor(matrix, False)

    def precondition(residual: Array) -> Array:
        V = f.split(residual)[0] * Q
        middle = inverse(np.einsum("iab,ia->ib", roots, f.features.scores(V)).ravel()).reshape(n, labels)
        return f.join(V - Q * f.features.combine(np.einsum("iab,ib->ia", roots, middle)), 0.0)

    return precondition


class _ConjugateGradients:
    """Deflated: the equations of the intercepts and lam hold exactly at every iterate, as a dual point needs."""

    def __init__(self, state: Local, precondition: Inverse, most_products: int) -> None:
        self._state, self._precondition, self._most_products = state, precondition, most_products
        f, self.converged = state.function, True
        unpenalised = np.zeros(f.shape, dtype=bool)
        unpenalised[:, f.whitening.rank :] = True
        self._free = free = np.flatnonzero(f.join(unpenalised, True))
        self._columns = np.zeros((len(free), f.size))  # of the Hessian
        for j in range(len(free) - f.ranked):
            self._columns[j] = state.intercept_column(j)
        if f.ranked:
            self._columns[-1] = state.hessian_times(f.step(f.join(np.zeros(f.shape), 1.0)))
        self._inverse = Factor(self._columns[:, free], f.ranked) if len(free) else lambda b: b

    def __call__(self, b: Array, accuracy: float, guess: Step | None = None) -> Step:
        state, f, free, columns = self._state, self._state.function, self._free, self._columns
        x = np.zeros(f.size)
        x[free] = self._inverse(b[free])
        residual, direction, last = b - x[free] @ columns, np.zeros(f.size), np.inf
        scaled = self._deflated(residual)
        enough = accuracy**2 * (residual @ scaled)
        if guess is not None:
            x, residual = guess.x, b - state.hessian_times(guess)
            scaled = self._deflated(residual)
        for _ in range(self._most_products):
            size = float(residual @ scaled)
            if not size > enough:
                return f.step(x)
            direction = scaled + size / last * direction
            product = state.hessian_times(f.step(direction))
            if not (curvature := direction @ product) > 0:
                return f.step(x + direction * (last == np.inf))
            x, residual, last = x + size / curvature * direction, residual - size / curvature * product, size
            scaled = self._deflated(residual)
        self.converged = False
        return f.step(x)

    def _deflated(self, residual: Array) -> Array:
        """The preconditioned residual, with the move of the intercepts and lam that keeps their equations."""
        residual[self._free] = 0
        scaled = self._precondition(residual)
        scaled[self._free] = 0
        scaled[self._free] = -self._inverse(self._columns @ scaled)
        return scaled
