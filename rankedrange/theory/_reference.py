"""The objectives written out again from their definitions, with sorting: slow, obvious and independent."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._base.types import Array
from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.custom import CustomProblem
from .._problems.tkml import TKMLProblem


class Reference(NamedTuple):
    losses: Array
    objective: float
    label_losses: Array | None  # for TKML, (n, L)


def descending(values: Array) -> Array:
    return np.sort(values, axis=-1)[..., ::-1]


def label_losses(Y: Array, f: Array) -> Array:
    s = np.zeros(f.shape)
    for y in range(f.shape[-1]):
        s = np.where(Y[..., [y]], np.maximum(s, 1 + f - f[..., [y]]), s)
    return s


def _aorr_losses(problem: AoRRProblem, f: Array) -> Array:
    if problem.classes is None:
        r, delta = np.abs(f - problem.y.astype(float)), problem.delta
        huber = np.where(r <= delta, r**2, 2 * delta * r - delta**2)
        return {"squared": r**2, "absolute": r, "huber": huber}[problem.loss]
    if len(problem.classes) == 2:
        t = np.where(problem.y == problem.classes[1], f, -f)
        return np.maximum(0, 1 - t) if problem.loss == "hinge" else np.logaddexp(0, -t)
    own = problem.y[:, None] == problem.classes
    margins = f - f[own][:, None]
    return (margins + ~own).max(axis=1) if problem.loss == "hinge" else logsumexp(margins, axis=1)


def evaluate(problem: Problem, coef: Any, intercept: Any) -> Reference:
    labels = None
    if isinstance(problem, CustomProblem):
        losses, penalty = problem._evaluate(np.asarray(coef, dtype=float))  # the user's own expressions
    else:
        assert isinstance(problem, AoRRProblem | TKMLProblem)
        W, step = np.asarray(coef, dtype=float), max(1, int(4e6 / problem._design.row_size))
        f = np.concatenate([problem.X[i : i + step] @ W.T for i in range(0, problem.n, step)]) + intercept
        penalty = problem.alpha / 2 * np.linalg.norm(W) ** 2
        if isinstance(problem, TKMLProblem):
            labels = label_losses(problem.Y, f)
            losses = descending(labels)[:, problem.k]
        else:
            losses = _aorr_losses(problem, f)
    return Reference(losses, float(descending(losses)[problem._m : problem._k].mean() + penalty), labels)


def lemma_form(values: Array, k: int, lam: Any) -> Array:
    """k lam + sum of [s - lam]+, along the last axis."""
    return k * lam + np.maximum(values - np.asarray(lam)[..., None], 0).sum(axis=-1)


def least_lemma_form(values: Array, k: int) -> Array:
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
        falling = np.count_nonzero(values > lam(middle)[..., None], axis=-1) > k
        low, high = np.where(falling, middle, low), np.where(falling, high, middle)
    return np.minimum(lemma_form(values, k, lam(low)), lemma_form(values, k, lam(high)))
