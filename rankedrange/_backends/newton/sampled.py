"""Newton steps on tall data, where a few rows give the curvature.

Most rows are far from every kink, or have a loss that is nearly straight. So a step takes its gradient from all rows,
and its Hessian from a sample of the most curved. Rows that cross rank k count as curved, often more than the loss is.

The proof keeps a *working set* of the most curved rows, and puts the others' tangents in their place. That lies below
the subproblem, so its cuts are the subproblem's too. The set doubles until they prove the gap, or it holds most rows.
"""

from collections.abc import Generator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..._data.whitened import Whitened
from ..._data.whitening import Whitening
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.merged import usual_cells
from ..._problems.samples import sampling_error
from ..._problems.subproblem import Evaluation
from ..._ranking.selection import kth_largest
from ..._ranking.smoothing import Smoothing
from ..._support.sizes import BLOCK_ROWS
from ..._support.types import Array
from ..bound import Cuts, DualPoint
from ..driver import NEGLIGIBLE, Goal, Progress, follow
from . import path
from .smoothed import Smoothed
from .system import Factor, Plan

_MOST_VARIABLES = 500  # beyond that, a sample's Hessian costs more than the passes that it saves
_LEAST_ROWS = 10_000  # below which the Python around a sample costs more than all rows do
_POOL = 30_000  # rows, at least, whose curvature is looked at
_HESSIAN_ROWS = 40  # for each variable; the Hessian is then right to about a fifth
_NEAR_KINK = 0.1  # of the pool's rows in the range: so many lie within the smoothing of a kink
_NEAR_PER_VARIABLE = 3  # and at least so many
_UNSEEN = 0.1  # of a usual column's curvature: the least for one that the sample hardly has
_PROOF_SMOOTHING = 20  # times the gap to prove: near a minimum, few rows feel the smoothing
_BLUR = 0.02  # of a sample's error
# Of the rows: a proof that needs more costs more than a step, which makes the next one easy.
_PROOF_SHARE = 0.04
_CAUTION = 1.5  # a factor on the rows of a first proof, since a second costs another pass
_TRIALS = 4  # lengths of one step
_MOST_STEPS = 30  # of Newton's method in one proof


def suit(objective: LinearObjective) -> bool:
    """Whether the rows that a Hessian needs are a small part of all."""
    loss = objective.loss
    has_steps = loss.has_hessian and loss.convex and not objective.penalty.has_lasso
    is_tall = objective.design.n >= _LEAST_ROWS and objective.rows_per_variable >= 2 * _HESSIAN_ROWS
    return has_steps and is_tall and objective.variables <= _MOST_VARIABLES


def steps(
    subproblem: LinearSubproblem, at: Evaluation, goal: Goal, rng: np.random.Generator
) -> Generator[Progress, None, Evaluation]:
    """It returns the lowest point, once steps on merged rows, or on all, would be quicker."""
    objective, size, is_gaining = subproblem.objective, 0.0, True
    while True:
        model = LocalModel(subproblem, at, rng)
        step, slope = model.newton_step()
        # Rows that hold a share of the curvature prove a gap as many times wider than the true one.
        expected = -slope / 2
        needed = model.rows_for(min(_CAUTION * expected / goal.allowed(at.value), 0.9))
        # At a kink the gradient jumps, which hides gains below about this.
        blur = _BLUR * sampling_error(objective) * at.value * model.has_kinks
        is_dear = needed > max(_PROOF_SHARE * objective.design.n, model.rows_for(0))
        if is_gaining and expected > blur and (is_dear or expected > goal.negligible(at.value)):
            del model  # its vectors, before a pass makes more
            before, at = at, _stepped(subproblem, at, step, slope)
            is_gaining = before.value - at.value > expected / 4
            yield Progress(at.theta, at.value, 1)
            continue
        size = max(2 * size, needed)
        if size > (usual_cells(objective) or subproblem.top.size * objective.ranking.range_share / 2):
            return at
        theta, cuts = model.relaxed(size, goal)
        del model
        yield Progress(at.theta, at.value, 1, cuts)
        at = min(at, subproblem.evaluate(theta), key=lambda end: end.value)
        yield Progress(at.theta, at.value, 0)


def descend(objective: LinearObjective, theta: Array, tol: float, rng: np.random.Generator) -> Array:
    """For a start: steps on F itself, with fresh ranks for each, while they gain a share `tol` of it."""
    point = objective.point(theta)
    for _ in range(_MOST_STEPS):
        subproblem = objective.subproblem(point)
        step, _ = LocalModel(subproblem, subproblem.evaluate(point.theta), rng).newton_step()
        before, best = point, objective.point(point.theta + step)
        end, factor = best, 2 if best.objective < before.objective else 0.5
        for power in range(1, _TRIALS):  # scores are linear, so these read no row
            if not (trial := objective.along(before, end, factor**power)).objective < best.objective:
                break
            best = trial
        point = best if best.objective < before.objective else before
        if not before.objective - point.objective > tol * point.objective:
            break
    return point.theta


def _stepped(subproblem: LinearSubproblem, at: Evaluation, step: Array, slope: float) -> Evaluation:
    """The whole step, unless that ends higher. It is then cut to the minimum of a parabola."""
    for _ in range(_TRIALS):
        end = subproblem.evaluate(at.theta + step)
        if end.value < at.value:
            return end
        shorter = max(np.nan_to_num(-slope / (2 * (end.value - at.value - slope))), 0.1)
        step, slope = shorter * step, shorter * slope
    return at


class LocalModel:
    """A subproblem near one point. Making it takes one pass over the rows in the range, for the gradient."""

    def __init__(self, subproblem: LinearSubproblem, at: Evaluation, rng: np.random.Generator) -> None:
        self._subproblem, self.at, self._rng = subproblem, at, rng
        objective, top = subproblem.objective, subproblem.top
        self._shares = top.shares(at.unclipped)
        self.has_kinks = subproblem.loss.has_kinks or not top.takes_all
        self._gradient = subproblem.loss_gradient(at, self._shares) - subproblem.linear_term

        wanted = _HESSIAN_ROWS * objective.variables
        n = objective.design.n
        in_range = objective.ranking.range_share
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
        objective, rows = self._subproblem.objective, self._sample
        ridge, weights = objective.penalty.ridge, np.ones(len(rows))
        return Whitening.of(objective.design, rows, weights, ridge, objective.fit_intercept, diagonal=True)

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
        matrix, whitening = function.start(self._mu).hessian(), function.whitening
        diagonal = np.einsum("ii->i", matrix)[: function.size - function.ranked]
        np.maximum(diagonal, _UNSEEN * np.median(diagonal), out=diagonal)
        pull = function.in_variables(function.penalty.gradient(function.base_weights))
        gradient = function.join(whitening.gradient(self._gradient) / function.divisor + pull, 0.0)
        step = -Factor(matrix, function.ranked)(gradient)
        return whitening.theta(function.split(step)[0]), float(gradient @ step)

    def rows_for(self, share: float) -> float:
        """How many rows it takes to hold this share of the curvature, if each is drawn in proportion to its own."""
        parts = self._pool_curvatures / (self._pool_curvatures.sum() * self._stride or 1)
        size = float(_CAUTION * len(self._sample) + 1)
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

    def relaxed(self, size: float, goal: Goal) -> tuple[Array, Cuts | None]:
        """The minimiser on a working set of about `size` rows, and its cuts. No other row is read again."""
        subproblem, at = self._subproblem, self.at
        rows = self._draw(size) if len(self._sample) else self._sample
        if len(rows) == 0:
            return at.theta, None
        function = self._smoothed(rows, subproblem.top.local(rows, self._shares))
        others = self._gradient - subproblem.loss_gradient(at, self._shares, rows)
        whole = subproblem.divisor * (at.value - function.penalty.value(function.base_weights))
        function.linear = -function.whitening.gradient(others)
        function.linear_at_base = self._shares[rows] @ at.unclipped[rows].clip(0) - whole
        # Its own steps aim at half of the gap. If they fall by far more, the tangents have let it fall without end.
        own = Goal(goal.gap / 2 / NEGLIGIBLE, goal.resolution, at.value / 2)
        mu = path.FIRST_MU * min(self._mu, _PROOF_SMOOTHING * goal.allowed(at.value)) * function.has_kinks
        steps = path.steps(function.start(mu), own, Plan())
        theta, found = follow(steps, at, own._replace(gap=goal.gap / 2), _MOST_STEPS)
        return theta, found.cuts and found.cuts._replace(rows=rows, others=partial(_tangents, subproblem, at))


def _tangents(subproblem: LinearSubproblem, at: Evaluation) -> DualPoint:
    shares = subproblem.top.shares(at.unclipped).astype(float)
    return DualPoint(shares, subproblem.loss.gradient(at.scores) * (shares * (at.unclipped > 0))[:, None])
