"""The objectives written out again from their definitions, with sorting: slow, obvious and independent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from .._losses.user import MarginLoss, ResidualLoss, as_made
from .._problems.aorr import AoRRProblem
from .._problems.base import Problem, objective_of
from .._problems.custom import CustomProblem
from .._problems.functions import FunctionProblem
from .._problems.tkml import TKMLProblem
from .._support.types import Array, Intercept, Matrix
from ._ranks import Ranked, ranked

_EPSILON = 16 * np.finfo(float).eps  # the relative error of a short sum
_SOLVED = 2e-9  # of the loss at margin 0. The logistic loss only ever nears 0, and the solver takes so low an F for it
_CONIC_STEP = 1e-4  # the square root of a conic solver's accuracy
_UNUSUAL = 10  # times the median loss: normal noise seldom gives more
_HIGH_RANKS = 5  # times the median of all that are kept: the most that the range's median is taken for


class Value(NamedTuple):
    """F at some coefficients, and what differences in it are measured against."""

    objective: float
    size: float  # the part of F that a model can change. It scales with the losses, and ignores a constant in them
    noise: float  # how far two correct computations of F may differ

    def scale(self, tolerance: float) -> float:
        """What the `tolerance` is a share of: the size, raised so that ten times the noise is within it."""
        return self.size + 10 * self.noise / tolerance

    def share(self, difference: float, tolerance: float) -> float:
        return difference / self.scale(tolerance)


class Reference(NamedTuple):
    value: Value
    losses: Array
    rounding: Array  # each row's noise
    ranked: Ranked
    label_losses: Array | None  # for TKML's hinge, each row's k + 2 largest


def descending(values: Array) -> Array:
    return np.sort(values, axis=-1)[..., ::-1]


def label_losses(Y: Array, f: Array) -> Array:
    return np.maximum(0, 1 + f - np.where(Y, f, np.inf).min(axis=-1, keepdims=True))


def smooth_losses(Y: Array, f: Array, k: int) -> Array:
    ranks, r = np.arange(f.shape[1]), np.minimum(Y.sum(axis=1, keepdims=True), k)
    true, false = descending(np.where(Y, f, -np.inf)), descending(np.where(Y, -np.inf, f))
    with np.errstate(divide="ignore"):
        wanted = logsumexp(np.where(ranks < r, -true, -np.inf), axis=1)
        rivals = logsumexp(np.where(ranks >= k - r, false, -np.inf), axis=1)
    return np.logaddexp(0, wanted + rivals)


MARGIN_LOSSES: dict[str, Callable[[Array], Array]] = {
    "hinge": lambda t: np.maximum(0, 1 - t),
    "logistic": lambda t: np.logaddexp(0, -t),
    "squared_hinge": lambda t: np.maximum(0, 1 - t) ** 2,
}


class Terms(NamedTuple):
    """What an `AoRRProblem` says of its loss, without its data."""

    loss: str | MarginLoss | ResidualLoss
    delta: float
    quantile: float
    classes: Array | None

    @classmethod
    def of(cls, problem: AoRRProblem) -> "Terms":
        return cls(problem.loss, problem.delta, problem.quantile, problem.classes)


def scalar_loss(problem: AoRRProblem | Terms) -> Callable[[Array], Array]:
    """The loss as a function of the margin or the residual."""
    if not isinstance(problem.loss, str):  # the user's function as Python runs it, not as compiled
        return np.vectorize(as_made(problem.loss, "value"), otypes=[float])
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


def row_blocks(problem: AoRRProblem | TKMLProblem, scores: int) -> list[slice]:
    """Few enough rows that copies of them, and of their `scores`, are small. Dense ones then stay in the cache."""
    is_dense = isinstance(problem.X, np.ndarray)
    row_size, entries = (problem.d, 2e5) if is_dense else (problem.X.nnz / problem.n, 4e6)
    step = max(1, int(min(entries / max(row_size, 1), 4e6 / scores)))
    return [slice(first, first + step) for first in range(0, problem.n, step)]


def _score_error(X: Matrix, W: Array, b: Intercept) -> Array:
    """Each row's rounding error, which is in proportion to the terms that a score sums, however they cancel."""
    terms = abs(X) @ np.abs(W.T) + np.abs(b)
    return _EPSILON * terms.reshape(len(terms), -1).max(axis=1)


def least_loss(problem: Problem) -> float:
    """What no loss of a linear model is below. Only a user's can have a constant added."""
    if not isinstance(problem, AoRRProblem) or isinstance(problem.loss, str):
        return 0.0
    far = np.geomspace(1e-3, 100, 50)
    with np.errstate(all="ignore"):
        least = float(np.nanmin(scalar_loss(problem)(np.concatenate([-far, [0], far]))))
    one_versus_rest = problem.classes is not None and len(problem.classes) > 2
    return least * len(problem.classes) if one_versus_rest else least  # type: ignore[arg-type]


def block_losses(terms: Terms, X: Matrix, y: Array, W: Array, b: Intercept) -> tuple[Array, Array]:
    """The losses of some rows, and how far rounding can move them."""
    f, error = X @ W.T + b, _score_error(X, W, b)
    losses, loss = _aorr_losses(terms, y, f), scalar_loss(terms)
    if terms.classes is not None:
        at_zero, at_one = loss(np.array([0.0, 1.0]))
        unit = 1 if isinstance(terms.loss, str) else abs(at_zero - at_one)
        return losses, unit * (2 * error + _SOLVED) + _EPSILON * losses
    r = f - y.astype(float)
    return losses, np.maximum(loss(r - error), loss(r + error)) - losses + _EPSILON * losses


def _tkml_losses(problem: TKMLProblem, rows: slice, f: Array) -> tuple[Array, Array | None]:
    """The rows' losses, and for the hinge their largest label losses."""
    Y = problem.labels[rows].toarray()
    if problem.loss == "smooth":
        return smooth_losses(Y, f, problem.k), None
    labels = descending(label_losses(Y, f))[:, : problem.k + 2].copy()
    return labels[:, problem.k], labels


def _block(
    problem: AoRRProblem | TKMLProblem, rows: slice, W: Array, b: Intercept
) -> tuple[Array, Array, Array | None]:
    """`block_losses`, and for TKML's hinge the largest label losses."""
    X = problem.X[rows]
    if isinstance(problem, AoRRProblem):
        return *block_losses(Terms.of(problem), X, problem.y[rows], W, b), None
    losses, labels = _tkml_losses(problem, rows, X @ W.T + b)
    return losses, 2 * _score_error(X, W, b) + _SOLVED, labels


def penalty_of(problem: AoRRProblem | TKMLProblem, W: Array) -> float:
    W = W if problem.unit is None else W * problem.unit
    return problem.alpha * (
        problem.l1_ratio * np.abs(W).sum() + (1 - problem.l1_ratio) / 2 * np.square(W).sum()
    )


@np.errstate(all="ignore")
def terms_at(problem: Problem, coef: Array, intercept: Intercept) -> tuple[Array, float]:
    """The losses and the penalty, which is infinite at a point that is infeasible."""
    if isinstance(problem, CustomProblem):
        return objective_of(problem).terms(coef)  # the user's own expressions
    if isinstance(problem, FunctionProblem):
        return np.array(problem.loss_function(np.array(coef)), dtype=float), 0.0
    assert isinstance(problem, AoRRProblem | TKMLProblem)

    def losses(rows: slice) -> Array:
        f = problem.X[rows] @ coef.T + intercept
        if isinstance(problem, TKMLProblem):
            return _tkml_losses(problem, rows, f)[0]
        return _aorr_losses(Terms.of(problem), problem.y[rows], f)

    blocks = [losses(rows) for rows in row_blocks(problem, np.size(intercept))]
    return np.concatenate(blocks), penalty_of(problem, coef)


def objective_at(problem: Problem, coef: Array, intercept: Intercept) -> float:
    losses, penalty = terms_at(problem, coef, intercept)
    return np.nan if np.isnan(losses).any() else ranked(problem, losses).mean(losses) + penalty


def _median_above(values: Array, noise: float = 0.0) -> float:
    """Of the values that exceed the noise, and 0 if none does."""
    return float(np.median(values[values > noise])) if (values > noise).any() else 0.0


def loss_cap(problem: AoRRProblem, targets: Array, in_range: float, kept: float) -> float:
    """The most that one regression loss adds to F's size, given the median losses `in_range` and of all rows `kept`.

    A target far from all others has a loss that no good model changes much, and it can be most of F, or fill the range.
    Where most rows are fitted exactly, a share of a constant model's loss stands in for the usual one.
    """
    least, targets = least_loss(problem), targets.astype(float)
    of_constant = scalar_loss(problem)(np.median(targets) - targets) - least
    floor = np.quantile(of_constant[of_constant > 0], 1 / 4, method="lower") if (of_constant > 0).any() else 0
    usual = min(in_range - least, _HIGH_RANKS * (kept - least))
    return least + max(_UNUSUAL * usual, float(floor) / _UNUSUAL**2)


def _linear(problem: AoRRProblem | TKMLProblem, W: Array, b: Intercept) -> Reference:
    """A classifier's losses need no cap, since from an F above a constant model's there is always a way down."""
    blocks = [_block(problem, rows, W, b) for rows in row_blocks(problem, np.size(b))]
    losses, rounding, labels = (
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*blocks, strict=True)
    )
    assert losses is not None and rounding is not None
    ranks, penalty = ranked(problem, losses), penalty_of(problem, W)
    F = capped = np.nan if np.isnan(losses).any() else ranks.mean(losses) + penalty
    if isinstance(problem, AoRRProblem) and problem.classes is None:
        top, is_kept = ranks.range, ranks.units.of_rows(ranks.set_aside() < ranks.units.weights)
        targets = problem.y[is_kept & (ranks.units.row_weights > 0)]
        cap = loss_cap(problem, targets, top.median(top.taken), top.median(top.weights))
        capped = ranks.mean(np.minimum(losses, cap)) + penalty
    value = Value(F, max(capped - least_loss(problem), 0), ranks.mean(rounding) + 1e-300)
    return Reference(value, losses, rounding, ranks, labels)


def _custom(problem: CustomProblem, theta: Array) -> Reference:
    """Losses that may be negative have no natural zero. So F's size is the lesser of two medians.

    One is the spread of the losses that are kept. The other is how far the variables, from 0, have moved those in the
    range. What they have added to the penalty counts too.
    The noise is what a conic solver resolves of the losses' response to the variables.
    """
    terms = objective_of(problem).terms
    (losses, penalty), (at_origin, idle_penalty) = terms(theta), terms(0 * theta)
    is_origin = np.allclose(losses, at_origin, rtol=_CONIC_STEP, atol=0)
    step = (
        _CONIC_STEP * (1 if is_origin else np.abs(theta).max()) * np.random.default_rng(0).random(len(theta))
    )
    ranks = ranked(problem, losses)
    top, in_range = ranks.range, ranks.range.rows[ranks.range.taken > 0]
    responses = np.maximum(*(np.abs(terms(theta + sign * step)[0] - losses) for sign in (1, -1)))
    response = min(np.median(responses), _UNUSUAL * _median_above(responses[in_range]) or np.inf)
    rounding = _CONIC_STEP * response + _EPSILON * np.abs(losses)
    distances = np.abs(top.losses - top.median(top.weights)), np.abs(losses - at_origin)[in_range]
    spread, moved = (_median_above(each, response) for each in distances)
    added = np.nan_to_num(abs(penalty - idle_penalty), posinf=0)
    size = min(spread or response, moved or np.inf) + added  # an exact fit has no spread
    value = Value(ranks.mean(losses) + penalty, size, ranks.mean(rounding) + 1e-300)
    return Reference(value, losses, rounding, ranks, None)


def _function(problem: FunctionProblem, theta: Array) -> Reference:
    """Nothing is known of how the losses respond to theta, so F's size is their spread."""
    losses = terms_at(problem, theta, 0.0)[0]
    ranks, rounding = ranked(problem, losses), _EPSILON * np.abs(losses)
    F, top = ranks.mean(losses) if np.isfinite(losses).all() else np.nan, ranks.range
    size = _median_above(np.abs(top.losses - top.median(top.weights)))
    return Reference(Value(F, size, ranks.mean(rounding) + 1e-300), losses, rounding, ranks, None)


def evaluate(problem: Problem, coef: ArrayLike, intercept: Intercept) -> Reference:
    """F is not finite at a point that is infeasible, or whose losses overflow."""
    with np.errstate(all="ignore"):
        if isinstance(problem, CustomProblem):
            return _custom(problem, np.asarray(coef, dtype=float))
        if isinstance(problem, FunctionProblem):
            return _function(problem, np.asarray(coef, dtype=float))
        assert isinstance(problem, AoRRProblem | TKMLProblem)
        return _linear(problem, np.asarray(coef, dtype=float), intercept)


def lemma_form(values: Array, k: float, lam: Array | float, weights: Array | float = 1) -> Array:
    """k lam + the weighted sum of [s - lam]+, along the last axis."""
    return k * lam + (weights * np.maximum(values - np.asarray(lam)[..., None], 0)).sum(axis=-1)


def least_lemma_form(values: Array, k: float, weights: Array | float = 1) -> Array:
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
