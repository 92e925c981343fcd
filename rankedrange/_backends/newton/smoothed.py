"""A subproblem with every kink rounded off over a width mu, in whitened variables.

    (count lam + sum over kept rows of P(s_i - lam) - tangents) / divisor + penalty

P is the smoothed [t]+, and s_i the smoothed loss. Where every kept row counts, there is no lam and no
P. Other rankings bring a `Smoothing` of their own. The variables are one vector x: the whitened change V
from a base point, flattened, and then lam.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np

from ..._data.whitened import Whitened
from ..._losses.base import ConvexLoss
from ..._losses.penalty import Penalty
from ..._problems.objective import Evaluation
from ..._ranking.smoothing import Smoothing
from ..._support.types import Array
from ..costs import Plan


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
    plan: Plan = field(default_factory=Plan)

    def __post_init__(self) -> None:
        self.count, self.ranked = self.smoothing.count, self.smoothing.has_threshold
        self.whitening, self.base_weights = self.features.whitening, self.base.theta[:, :-1]
        self.loss, self.base_scores = self.loss.relative_to(self.base_scores)
        self.shape = self.loss.width, self.whitening.size
        self.size = self.shape[0] * self.shape[1] + self.ranked
        self.linear, self.linear_at_base = np.zeros(self.shape), 0.0

    def state(self, x: Array, scores: Array, mu: float) -> "State":
        return State(self, x, scores, mu)

    @property
    def has_kinks(self) -> bool:
        return self.smoothing.has_kinks or self.loss.has_kinks or self.penalty.l1 > 0

    def start(self, mu: float) -> "State":
        x = np.zeros(self.size)
        x[self.size - self.ranked :] = self.base.lam
        return self.state(x, self.base_scores, mu)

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

    def in_variables(self, in_weights: Array) -> Array:
        """A gradient in the weights alone, as one in V."""
        out = np.zeros(self.shape)
        out[:, : self.whitening.rank] = self.whitening.whiten(in_weights)
        return out


@singledispatch
def smoothed(subproblem: Any, base: Evaluation) -> Smoothed:
    """Rows that are not in memory register a form of their own."""
    objective, top = subproblem.objective, subproblem.top
    function = Smoothed(
        objective.whitened.subset(top.rows),
        subproblem.loss.subset(top.rows),
        base.scores[top.rows],
        top.smoothing(),
        base,
        objective.penalty,
        subproblem.divisor,
        len(top.rows),
        subproblem.descent.state(Plan, lambda: Plan.cheapest(objective), objective.variables),
    )
    if subproblem.tangents is not None:
        rows, slopes, offset = subproblem.tangents
        function.linear = objective.whitened.subset(rows).combine(slopes)
        function.linear_at_base = offset + float((slopes * base.scores[rows]).sum())
    if subproblem.pull is not None:
        function.linear += function.whitening.gradient(subproblem.pull)
        function.linear_at_base += float(np.vdot(subproblem.pull, base.theta))
    return function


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

    remote_hessian: Array | float = 0.0  # the part from rows that lie elsewhere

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

    def over_rows(self, kind: Callable[["State", Step], Any], step: Step) -> Any:
        """`kind` of this state, whose methods return sums over the rows."""
        return kind(self, step)

    def moved(self, step: Step, t: float) -> "State":
        return self.function.state(self.x + t * step.x, self.scores + t * step.scores, self.mu)

    def with_mu(self, mu: float) -> "State":
        return self.function.state(self.x, self.scores, mu)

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
            curved += sign * v * np.einsum("ij,ij->i", v, step.scores)[:, None]
        shares = self.top.share_changes(np.einsum("ij,ij->i", rows.slope, step.scores) - f.split(step.x)[1])
        return shares, self.top.shares[:, None] * curved + shares[:, None] * rows.slope

    def hessian_times(self, step: Step) -> Array:
        f, (shares, slopes) = self.function, self.response(step)
        penalty = f.in_variables(self.penalty.curvature * f.whitening.weights(f.split(step.x)[0]))
        return f.join(f.features.combine(slopes) / f.divisor + penalty, -shares.sum() / f.divisor)
