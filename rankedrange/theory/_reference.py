"""The objectives written out again from their definitions, with sorting: slow, obvious and independent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.custom import CustomProblem
from .._problems.tkml import TKMLProblem
from .._support.types import Array
from ._weighted import is_weighted, layout

_LABELS_KEPT = 32  # of a row's label losses past the k-th. Smaller ones play no part in any check


class Reference(NamedTuple):
    losses: Array
    objective: float
    label_losses: Array | None  # for TKML's hinge, each row's largest
    rounding: Array  # for each row, how far two correct computations of its loss may differ
    noise: float  # the same for the objective


def descending(values: Array) -> Array:
    return np.sort(values, axis=-1)[..., ::-1]


def label_losses(Y: Array, f: Array) -> Array:
    return np.maximum(0, 1 + f - np.where(Y, f, np.inf).min(axis=-1, keepdims=True))


def smooth_losses(Y: Array, f: Array, k: int) -> Array:
    ranks, r = np.arange(f.shape[1]), np.minimum(Y.sum(axis=1, keepdims=True), k)
    true, false = descending(np.where(Y, f, -np.inf)), descending(np.where(Y, -np.inf, f))
    with np.errstate(divide="ignore"):
        pairs = logsumexp(np.where(ranks < r, -true, -np.inf), axis=1) + logsumexp(
            np.where(ranks >= k - r, false, -np.inf), axis=1
        )
    return np.logaddexp(0, pairs)


MARGIN_LOSSES: dict[str, Callable[[Array], Array]] = {
    "hinge": lambda t: np.maximum(0, 1 - t),
    "logistic": lambda t: np.logaddexp(0, -t),
    "squared_hinge": lambda t: np.maximum(0, 1 - t) ** 2,
}


class Terms(NamedTuple):
    """What an `AoRRProblem` says of its loss, without its data."""

    loss: Any
    delta: float
    quantile: float
    classes: Any

    @classmethod
    def of(cls, problem: AoRRProblem) -> "Terms":
        return cls(problem.loss, problem.delta, problem.quantile, problem.classes)


def scalar_loss(problem: AoRRProblem | Terms) -> Callable[[Array], Array]:
    """The loss as a function of the margin or the residual."""
    if not isinstance(problem.loss, str):  # the user's function as Python runs it, not as compiled
        return np.vectorize(problem.loss.value, otypes=[float])
    delta, q = problem.delta, problem.quantile
    residual_losses: dict[str, Callable[[Array], Array]] = {
        "squared": np.square,
        "absolute": np.abs,
        "huber": lambda r: np.where(np.abs(r) <= delta, r**2, 2 * delta * np.abs(r) - delta**2),
        "pinball": lambda r: np.maximum(-q * r, (1 - q) * r),
    }
    return (MARGIN_LOSSES | residual_losses)[problem.loss]


def _aorr_losses(problem: Terms, y: Array, f: Array) -> Array:
    loss = scalar_loss(problem)
    if problem.classes is None:
        return loss(f - y.astype(float))
    if len(problem.classes) == 2:
        return loss(np.where(y == problem.classes[1], f, -f))
    own = y[:, None] == problem.classes
    margins = f - f[own][:, None]
    if problem.loss == "hinge":
        return (margins + ~own).max(axis=1)
    return (
        logsumexp(margins, axis=1) if problem.loss == "logistic" else loss(np.where(own, f, -f)).sum(axis=1)
    )


def _scores(X: Any, W: Array, b: Any) -> tuple[Array, Array]:
    """And each row's rounding error, which is in proportion to the terms that a score sums, however they cancel."""
    terms = abs(X) @ np.abs(W.T) + np.abs(b)
    return X @ W.T + b, 16 * np.finfo(float).eps * terms.reshape(len(terms), -1).max(axis=1)


def _class_rounding(error: Array) -> Array:
    return 2 * error + 2e-9  # the solver takes so low an F for 0


def block_losses(terms: Terms, X: Any, y: Array, W: Array, b: Any) -> tuple[Array, Array]:
    """The losses of some rows, and how far rounding can move them."""
    f, error = _scores(X, W, b)
    losses, loss = _aorr_losses(terms, y, f), scalar_loss(terms)
    if terms.classes is not None:
        return losses, _class_rounding(error)
    r = f - y.astype(float)
    return losses, np.maximum(loss(r - error), loss(r + error)) - losses


def _block(problem: AoRRProblem | TKMLProblem, rows: slice, W: Array, b: Any) -> tuple[Array, Array, Any]:
    """`block_losses`, and for TKML's hinge the largest label losses."""
    if isinstance(problem, AoRRProblem):
        return *block_losses(Terms.of(problem), problem.X[rows], problem.y[rows], W, b), None
    (f, error), Y = _scores(problem.X[rows], W, b), problem.labels[rows].toarray()
    if problem.loss == "smooth":
        return smooth_losses(Y, f, problem.k), _class_rounding(error), None
    labels = descending(label_losses(Y, f))[:, : problem.k + _LABELS_KEPT].copy()
    return labels[:, problem.k], _class_rounding(error), labels


def penalty_of(problem: AoRRProblem | TKMLProblem, W: Array) -> float:
    return problem.alpha * (
        problem.l1_ratio * np.abs(W).sum() + (1 - problem.l1_ratio) / 2 * np.square(W).sum()
    )


def evaluate(problem: Problem, coef: Any, intercept: Any) -> Reference:
    labels, W = None, np.asarray(coef, dtype=float)
    if isinstance(problem, CustomProblem):
        losses, penalty = problem.function.terms(W)  # the user's own expressions
        rounding = np.full(problem.n, 1e-9 * np.clip(np.median(np.abs(losses)), 1e-6, 1))
    else:
        assert isinstance(problem, AoRRProblem | TKMLProblem)
        step = max(1, int(4e6 / max(problem.function.design.row_size, np.size(intercept))))
        blocks = [
            _block(problem, slice(first, first + step), W, intercept) for first in range(0, problem.n, step)
        ]
        losses, rounding = (np.concatenate([block[part] for block in blocks]) for part in (0, 1))
        labels = None if blocks[0][2] is None else np.concatenate([block[2] for block in blocks])
        penalty = penalty_of(problem, W)
    if is_weighted(problem):
        taken = layout(problem, losses).range.taken(losses)
        ranged, weights = np.flatnonzero(taken), taken[taken > 0]
    else:
        ranged, weights = np.argsort(-losses)[problem.function.ranking.m : problem.function.ranking.k], None
    objective = np.average(losses[ranged], weights=weights) + penalty
    noise = np.average(rounding[ranged], weights=weights) + 1e-300
    return Reference(losses, float(objective), labels, rounding, float(noise))


def lemma_form(values: Array, k: float, lam: Any, weights: Any = 1) -> Array:
    """k lam + the weighted sum of [s - lam]+, along the last axis."""
    return k * lam + (weights * np.maximum(values - np.asarray(lam)[..., None], 0)).sum(axis=-1)


def least_lemma_form(values: Array, k: float, weights: Any = 1) -> Array:
    """Its minimum over lam, by bisection on the sign of its slope. Nothing is sorted or selected.

    The bisection halves the number of floats in the bracket, so 64 steps close it at any scale.
    """

    def flip(bits: Array) -> Array:  # between a float's bits and integers in the same order
        return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)

    def lam(position: Array) -> Array:
        return flip(position).view(np.float64)

    low, high = (flip(np.asarray(end).view(np.int64)) for end in (values.min(axis=-1), values.max(axis=-1)))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        falling = (weights * (values > lam(middle)[..., None])).sum(axis=-1) > k
        low, high = np.where(falling, middle, low), np.where(falling, high, middle)
    return np.minimum(lemma_form(values, k, lam(low), weights), lemma_form(values, k, lam(high), weights))
