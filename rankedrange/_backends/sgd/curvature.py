"""The few rows that give a tall subproblem its curvature, and Newton's smoothed form on those alone.

Most rows are far from every kink, or have a loss that is nearly straight, and one linear term can stand for them all.
Rows that cross rank k bend the subproblem too, and often more than the loss does.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.whitened import Whitened
from ..._data.whitening import Whitening, standardise
from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation
from ..._ranking.selection import kth_largest
from ..._ranking.smoothing import Smoothing
from ..._support.sizes import BLOCK_ROWS
from ..._support.types import Array
from ..newton import path
from ..newton.hessian import hessian
from ..newton.smoothed import Smoothed
from ..newton.system import Factor

_POOL = 30_000  # rows, at least, whose curvature is looked at
HESSIAN_ROWS = 40  # for each variable; the Hessian is then right to about a fifth
_NEAR_KINK = 0.1  # of the pool's rows in the range: so many lie within the smoothing of a kink
_NEAR_PER_VARIABLE = 3  # and at least so many
_UNSEEN = 0.1  # of a usual column's curvature: the least for one that the sample hardly has
_PROOF_SMOOTHING = 40  # times the gap to prove: near a minimum, few rows feel the smoothing
_MOST_STEPS = 30  # of Newton's method in one proof


class Proved(NamedTuple):
    bound: float
    theta: Array  # where the function that proves it is least


class LocalModel:
    """A subproblem near one point. Making it takes one pass over the rows in the range, for the gradient."""

    def __init__(self, subproblem: LinearSubproblem, at: Evaluation, rng: np.random.Generator) -> None:
        self._subproblem, self.at, self._rng = subproblem, at, rng
        objective, top = subproblem.objective, subproblem.top
        self._shares = top.shares(at.unclipped)
        self._gradient = subproblem.loss_gradient(at, self._shares) - subproblem.linear_term

        wanted, n, in_range = (
            HESSIAN_ROWS * objective.variables,
            objective.design.n,
            objective.ranking.range_share,
        )
        stride = max(int(n / max(_POOL, 2 * wanted / in_range)), 1)
        pool = np.arange(0, n - stride + 1, stride)
        pool += rng.integers(stride, size=len(pool))
        pool = pool[top.kept[pool]]
        distances = np.abs(at.unclipped[pool] - at.lam)
        near = int(max(_NEAR_KINK * in_range * len(pool), _NEAR_PER_VARIABLE * objective.variables))
        self._mu = -kth_largest(-distances, min(near, len(pool))) / 2 or at.value / 100
        curvatures = self._curvatures(pool)
        self._pool_curvatures, self._stride = curvatures, stride
        chances = np.minimum(wanted * curvatures / (curvatures.sum() or 1), 1)
        drawn = rng.random(len(pool)) < chances
        self._sample, self._stands_for = pool[drawn], stride / chances[drawn]

    def _curvatures(self, rows: Array) -> Array:
        """The trace of each row's Hessian in its scores."""
        losses, terms = self._subproblem.loss.subset(rows).smoothed(self.at.scores[rows], self._mu)
        top = self._subproblem.top.local(rows, self._shares).at(losses, self.at.lam, self._mu)
        own = top.shares * terms.curvature.sum(axis=1)
        return np.nan_to_num(own + top.rates * np.einsum("ij,ij->i", terms.slope, terms.slope), posinf=0)

    @cached_property
    def _whitening(self) -> Whitening:
        """Diagonal, so that no direction is lost that the sample lacks."""
        objective, weights = self._subproblem.objective, np.ones(len(self._sample))
        units = standardise(
            objective.design, self._sample, weights, objective.penalty.curvature, objective.fit_intercept
        )
        return Whitening(*units, objective.fit_intercept)

    def _smoothed(self, rows: Array, smoothing: Smoothing) -> Smoothed:
        subproblem, objective, scores = self._subproblem, self._subproblem.objective, self.at.scores[rows]
        design, penalty = objective.design, objective.penalty
        features = Whitened(design.subset(rows), self._whitening)
        return Smoothed(
            features,
            subproblem.loss.subset(rows),
            scores,
            smoothing,
            self.at,
            penalty,
            subproblem.divisor,
            len(rows),
        )

    def newton_step(self) -> tuple[Array, float]:
        """The change in theta from the whole gradient and the sample's Hessian, and the slope along it."""
        if len(self._sample) == 0:
            return 0 * self.at.theta, 0.0
        smoothing = self._subproblem.top.local(self._sample, self._shares)
        function = self._smoothed(
            self._sample, replace(smoothing, weights=smoothing.weights * self._stands_for)
        )
        matrix, whitening = hessian(function.start(self._mu)), function.whitening
        diagonal = np.einsum("ii->i", matrix)[: function.size - function.ranked]
        np.maximum(diagonal, _UNSEEN * np.median(diagonal), out=diagonal)
        pull = function.in_variables(function.penalty.gradient(function.base_weights))
        gradient = function.join(whitening.gradient(self._gradient) / function.divisor + pull, 0.0)
        step = -Factor(matrix, function.ranked)(gradient)
        return whitening.theta(function.split(step)[0]), float(gradient @ step)

    def rows_for(self, share: float) -> float:
        """How many rows it takes to hold this share of the curvature, if each is drawn in proportion to its own."""
        parts = self._pool_curvatures / (self._pool_curvatures.sum() * self._stride or 1)
        size = float(len(self._sample) + 1)
        while self._stride * (np.minimum(size * parts, 1) @ parts) < share and size < len(self._shares):
            size *= 1.3
        return size

    def _draw(self, size: float) -> Array:
        """About `size` kept rows, each in proportion to its curvature. Most are ruled out before that is found."""
        unit = self._pool_curvatures.sum() * self._stride / size
        bars = self._rng.random(len(self._shares), dtype=np.float32)
        rows = np.flatnonzero((bars < self._pool_curvatures.max() / unit) & self._subproblem.top.kept)
        blocks = np.array_split(rows, len(rows) // BLOCK_ROWS + 1)
        return np.concatenate([block[bars[block] * unit < self._curvatures(block)] for block in blocks])

    def proof(self, size: float, tol: float) -> Proved:
        """Keep about `size` of the most curved rows, put the others' tangents in their place, and solve that.

        It lies below the subproblem, so its dual bound is one for the whole. No other row is read again.
        """
        subproblem, at = self._subproblem, self.at
        rows = self._draw(size) if len(self._sample) else self._sample
        if len(rows) == 0:
            return Proved(-np.inf, at.theta)
        function = self._smoothed(rows, subproblem.top.local(rows, self._shares))
        others = self._gradient - subproblem.loss_gradient(at, self._shares, rows)
        whole = subproblem.divisor * (at.value - function.penalty.value(function.base_weights))
        function.linear = -function.whitening.gradient(others)
        function.linear_at_base = self._shares[rows] @ at.unclipped[rows].clip(0) - whole
        goal = path.Goal(tol, subproblem.objective.rounding(at.theta, at.scores), at.value / 2, _MOST_STEPS)
        found = path.follow(function, min(self._mu, _PROOF_SMOOTHING * tol * at.value), goal)
        return Proved(found.proof.bound, function.theta(found.lowest.x))
