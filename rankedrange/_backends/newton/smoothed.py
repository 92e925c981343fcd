"""A subproblem with every kink rounded off over a width mu, in whitened variables.

    (count lam + sum over kept rows of P(s_i - lam) - tangents) / divisor + penalty

P is the smoothed [t]+, and s_i the smoothed loss. Where every kept row counts, there is no lam and no
P. Other rankings bring a `Smoothing` of their own. The variables are one vector x: the whitened change V
from a base point, flattened, and then lam.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.penalty import Penalty
from ..._data.whitened import Whitened
from ..._losses.base import ConvexLoss
from ..._problems.linear import LinearSubproblem
from ..._problems.subproblem import Evaluation
from ..._ranking.smoothing import Smoothing
from ..._support.types import Array
from ..bound import Cuts, Rest


class Step(NamedTuple):
    x: Array
    scores: Array  # the change that it makes in them


@dataclass(eq=False)
class Smoothed:
    """Its value, gradient and Hessian are sums over the rows, so blocks of them can be taken apart."""

    features: Whitened  # this and the next three are of the kept rows
    loss: ConvexLoss
    base_scores: Array
    smoothing: Smoothing
    base: Evaluation
    penalty: Penalty
    divisor: float
    kept: int  # the number of rows, in all blocks

    def __post_init__(self) -> None:
        self.count, self.ranked = self.smoothing.count, self.smoothing.has_threshold
        self.whitening, self.base_weights = self.features.whitening, self.base.theta[:, :-1]
        self.loss, self.base_scores = self.loss.relative_to(self.base_scores)
        self.shape = self.loss.width, self.whitening.size
        self.size = self.shape[0] * self.shape[1] + self.ranked
        self.linear, self.linear_at_base = np.zeros(self.shape), 0.0
        self.row_share = 1 / self.kept  # the factor on a usual row's loss

    @classmethod
    def of(cls, subproblem: LinearSubproblem, base: Evaluation) -> "Smoothed":
        objective, rows = subproblem.objective, subproblem.top.rows
        parts = objective.whitened.subset(rows), subproblem.loss.subset(rows), base.scores[rows]
        function = cls(
            *parts, subproblem.top.smoothing(), base, objective.penalty, subproblem.divisor, len(rows)
        )
        function.row_share = subproblem.row_share
        if (tangents := subproblem.tangents) is not None:
            function.linear = objective.whitened.subset(tangents.rows).combine(tangents.slopes)
            function.linear_at_base = tangents.at(base.scores)
        if subproblem.pull is not None:
            function.linear += function.whitening.gradient(subproblem.pull)
            function.linear_at_base += float(np.vdot(subproblem.pull, base.theta))
        return function

    @cached_property
    def ridge_hessian(self) -> Array:
        return self.whitening.hessian(self.penalty.ridge)

    @property
    def has_kinks(self) -> bool:
        return self.smoothing.has_kinks or self.loss.has_kinks or self.penalty.has_lasso

    def start(self, mu: float) -> "State":
        x = np.zeros(self.size)
        x[self.size - self.ranked :] = self.base.lam
        return State(self, x, self.base_scores, mu)

    def split(self, x: Array) -> tuple[Array, float]:
        return x[: self.size - self.ranked].reshape(self.shape), float(x[-1]) if self.ranked else 0.0

    def join(self, V: Array, lam: float) -> Array:
        return np.append(V, lam) if self.ranked else V.ravel()

    def step(self, x: Array) -> Step:
        return Step(x, self.features.scores(self.split(x)[0]))

    def theta(self, x: Array) -> Array:
        return self.base.theta + self.whitening.theta(self.split(x)[0])

    def weights(self, V: Array) -> Array:
        return self.base_weights + self.whitening.weights(V)

    def linear_at(self, V: Array) -> float:
        return self.linear_at_base + float(np.vdot(self.linear, V))

    def rest(self, x: Array) -> Rest:
        """For cuts whose heights are given at x."""
        V = self.split(x)[0]
        return Rest(
            self.whitening,
            self.weights(V),
            self.penalty,
            self.count,
            self.divisor,
            self.linear_at(V),
            self.linear,
        )

    def in_variables(self, in_weights: Array) -> Array:
        """A gradient in the weights alone, as one in V."""
        out = np.zeros(self.shape)
        out[:, : self.whitening.rank] = self.whitening.whiten(in_weights)
        return out


class State:
    """The smoothed subproblem at one x.

    Attributes
    ----------
    value : the smoothed value.
    sharp : the value without smoothing, at this lam; it is at least the subproblem's.
    smoothing : how much of the duality gap is due to the smoothing.
    rows : each loss's derivatives in its scores.
    top : the ranking's derivatives in the losses.
    """

    def __init__(self, function: Smoothed, x: Array, scores: Array, mu: float) -> None:
        self.function, self.x, self.scores, self.mu = function, x, scores, mu
        V, lam = function.split(x)
        losses, self.rows = function.loss.smoothed(scores, mu)
        self.top = function.smoothing.at(losses, lam, mu)
        self.weights = function.weights(V)
        rest = function.penalty.value(self.weights) - function.linear_at(V) / function.divisor
        # Each weight is smoothed like one more row.
        self.penalty = function.penalty.smoothed(self.weights, mu / function.kept)
        self.value = self.top.value / function.divisor + rest + self.penalty.added
        self.sharp = self.top.sharp / function.divisor + rest
        self.smoothing = self.top.gap / function.divisor + self.penalty.gap

    def moved(self, step: Step, t: float) -> "State":
        return State(self.function, self.x + t * step.x, self.scores + t * step.scores, self.mu)

    def with_mu(self, mu: float) -> "State":
        return State(self.function, self.x, self.scores, mu)

    @cached_property
    def slopes(self) -> Array:
        return self.rows.slope * self.top.shares[:, None]

    @cached_property
    def low_rank(self) -> list[tuple[int, Array]]:
        return self.function.loss.low_rank(self.rows)

    @cached_property
    def _without_rows(self) -> Array:
        """The gradient, less what flows through the scores."""
        f = self.function
        V = f.in_variables(self.penalty.gradient) - f.linear / f.divisor
        return f.join(V, (f.count - self.top.shares.sum()) / f.divisor)

    @cached_property
    def gradient(self) -> Array:
        f = self.function
        return self._without_rows + f.join(f.features.combine(self.slopes) / f.divisor, 0.0)

    def slope_along(self, step: Step) -> float:
        """This takes no pass over X."""
        return float(self._without_rows @ step.x + np.vdot(self.slopes, step.scores) / self.function.divisor)

    def response(self, step: Step) -> tuple[Array, Array]:
        """To first order, how a step changes each row's share and its slopes."""
        rows, f = self.rows, self.function
        curved = rows.curvature * step.scores
        for sign, v in self.low_rank:
            curved += v * (sign * np.einsum("ij,ij->i", v, step.scores))[:, None]
        shares = self.top.share_changes(np.einsum("ij,ij->i", rows.slope, step.scores) - f.split(step.x)[1])
        return shares, self.top.shares[:, None] * curved + shares[:, None] * rows.slope

    def hessian_times(self, step: Step) -> Array:
        f, (shares, slopes) = self.function, self.response(step)
        penalty = f.in_variables(self.penalty.curvature * f.whitening.weights(f.split(step.x)[0]))
        return f.join(f.features.combine(slopes) / f.divisor + penalty, -shares.sum() / f.divisor)

    def intercept_column(self, j: int) -> Array:
        """`hessian_times` a unit step in intercept j. That changes only score j, so it takes far less work."""
        f, rows, top = self.function, self.rows, self.top
        shares = top.share_changes(rows.slope[:, j])
        slopes = shares[:, None] * rows.slope
        for sign, v in self.low_rank:
            slopes += v * (sign * top.shares * v[:, j])[:, None]
        slopes[:, j] += top.shares * rows.curvature[:, j]
        return f.join(f.features.combine(slopes), -shares.sum()) / f.divisor

    def own_curvature(self) -> Array:
        """(n, L): the diagonal of each row's Hessian in its scores."""
        curvature = sum((sign * np.square(v) for sign, v in self.low_rank), start=self.rows.curvature)
        return self.top.shares[:, None] * curvature + self.top.rates[:, None] * np.square(self.rows.slope)

    def hessian(self) -> Array:
        f, rows, top, own = self.function, self.rows, self.top, np.sqrt(np.maximum(self.own_curvature(), 0))
        (labels, size), rank = f.shape, f.whitening.rank
        blocks = [slice(j * size, (j + 1) * size) for j in range(labels)]

        def form(Z: Array, part: slice) -> Array:
            total = np.zeros((labels * size, labels * size))
            if labels > 1 and f.smoothing.has_kinks:
                total += _gram(Z, np.sqrt(top.rates[part, None]) * rows.slope[part])
            for sign, v in self.low_rank:
                total += sign * _gram(Z, np.sqrt(top.shares[part, None]) * v[part])
            for j, block in enumerate(blocks):  # formed directly, since a difference would cancel
                total[block, block] = _gram(Z, own[part, j : j + 1])
            return total

        H, weights = np.zeros((f.size, f.size)), slice(labels * size)
        H[weights, weights] = f.features.gram(form, labels) / f.divisor
        for sign, C in top.couplings:
            H[weights, weights] += sign * f.features.combined_gram(C, rows.slope) / f.divisor
        curvatures = np.broadcast_to(self.penalty.curvature, self.weights.shape)
        for block, curvature in zip(blocks, curvatures, strict=True):
            H[block, block][:rank, :rank] += (
                f.whitening.hessian(curvature) if f.penalty.has_lasso else f.ridge_hessian
            )
        if f.ranked:
            rates = top.share_changes(np.ones(len(self.scores)))
            H[-1] = H[:, -1] = (
                f.join(-f.features.combine(rates[:, None] * rows.slope), rates.sum()) / f.divisor
            )
        return H

    def cuts(self, step: Step, accuracy: float) -> Cuts:
        """Those that a Newton step predicts at its end. Each may lie `accuracy` lower than it need.

        The step solves "the gradient is 0" to first order. So its shares and slopes give a plane that cancels the
        penalty's gradient, even where there is no penalty and nothing less would give a bound.
        """
        f, (share_change, slope_change) = self.function, self.response(step)
        shares = f.smoothing.nearest_shares(self.top.shares + share_change)
        if 0 < f.count < shares.sum():
            shares *= f.count / shares.sum()
        each = shares[:, None]
        wanted = np.divide(self.slopes + slope_change, each, out=self.rows.slope.copy(), where=each > 0)
        heights, slopes = f.loss.minorant(self.scores + step.scores, wanted, accuracy)
        slopes *= each
        terms = (np.abs(self.slopes) + np.abs(slopes)).sum(axis=1) + shares * f.loss.slope_rounding

        def combine(factors: Array) -> tuple[Array, Array]:
            return f.features.combine(slopes * factors[:, None]), f.features.magnitudes(terms * (factors > 0))

        return Cuts(shares, shares * heights, slopes, combine, f.rest(self.x + step.x))


def _gram(Z: Array, factors: Array) -> Array:
    """The sum over rows of (u u') kron (z z'), where u is the row's `factors`."""
    spread = (factors[:, :, None] * Z[:, None, :]).reshape(len(Z), factors.shape[1] * Z.shape[1])
    return spread.T @ spread
