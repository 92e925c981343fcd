"""The objectives written out again from their definitions, with sorting: slow, obvious and independent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._base.types import Array
from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.custom import CustomProblem
from .._problems.tkml import TKMLProblem
from ._weighted import is_weighted, layout


class Reference(NamedTuple):
    losses: Array
    objective: float
    label_losses: Array | None  # for TKML, (n, L)
    rounding: Array  # for each row, how far two correct computations of its loss may differ
    noise: float  # the same for the objective


def descending(values: Array) -> Array:
    return np.sort(values, axis=-1)[..., ::-1]


def label_losses(Y: Array, f: Array) -> Array:
    s = np.zeros(f.shape)
    for y in range(f.shape[-1]):
        s = np.where(Y[..., [y]], np.maximum(s, 1 + f - f[..., [y]]), s)
    return s


MARGIN_LOSSES: dict[str, Callable[[Array], Array]] = {
    "hinge": lambda t: np.maximum(0, 1 - t),
    "logistic": lambda t: np.logaddexp(0, -t),
    "squared_hinge": lambda t: np.maximum(0, 1 - t) ** 2,
}


def scalar_loss(problem: AoRRProblem) -> Callable[[Array], Array]:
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


def _aorr_losses(problem: AoRRProblem, f: Array) -> Array:
    loss = scalar_loss(problem)
    if problem.classes is None:
        return loss(f - problem.y.astype(float))
    if len(problem.classes) == 2:
        return loss(np.where(problem.y == problem.classes[1], f, -f))
    own = problem.y[:, None] == problem.classes
    margins = f - f[own][:, None]
    if problem.loss == "hinge":
        return (margins + ~own).max(axis=1)
    return (
        logsumexp(margins, axis=1) if problem.loss == "logistic" else loss(np.where(own, f, -f)).sum(axis=1)
    )


def _rounding(problem: AoRRProblem | TKMLProblem, f: Array, terms: Array) -> Array:
    """A score's rounding error is in proportion to the `terms` that it sums, however they cancel."""
    error = 16 * np.finfo(float).eps * terms.reshape(problem.n, -1).max(axis=1)
    if isinstance(problem, TKMLProblem) or problem.classes is not None:
        return 2 * error + 2e-9  # the solver takes so low an F for 0
    loss, r = scalar_loss(problem), f - problem.y.astype(float)
    return np.maximum(loss(r - error), loss(r + error)) - loss(r)


def evaluate(problem: Problem, coef: Any, intercept: Any) -> Reference:
    labels, W = None, np.asarray(coef, dtype=float)
    if isinstance(problem, CustomProblem):
        losses, penalty = problem.parts.terms(W)  # the user's own expressions
        rounding = np.full(problem.n, 1e-9 * np.clip(np.median(np.abs(losses)), 1e-6, 1))
    else:
        assert isinstance(problem, AoRRProblem | TKMLProblem)
        step = max(1, int(4e6 / problem.parts.design.row_size))
        blocks = [slice(start, start + step) for start in range(0, problem.n, step)]
        f = np.concatenate([problem.X[rows] @ W.T for rows in blocks]) + intercept
        terms = np.concatenate([abs(problem.X[rows]) @ np.abs(W.T) for rows in blocks]) + np.abs(intercept)
        ratio = problem.l1_ratio
        penalty, rounding = (
            problem.alpha * (ratio * np.abs(W).sum() + (1 - ratio) / 2 * np.square(W).sum()),
            _rounding(problem, f, terms),
        )
        if isinstance(problem, TKMLProblem):
            labels = label_losses(problem.Y, f)
            losses = descending(labels)[:, problem.k]
        else:
            losses = _aorr_losses(problem, f)
    if is_weighted(problem):
        taken = layout(problem, losses).range.taken(losses)
        ranged, weights = np.flatnonzero(taken), taken[taken > 0]
    else:
        ranged, weights = np.argsort(-losses)[problem.parts.range.m : problem.parts.range.k], None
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
