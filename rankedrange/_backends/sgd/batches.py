"""Growing batches, for tall data: a few preconditioned steps on each of ever larger samples, and at last on all rows.

A step's gradient comes from the whole batch, and its preconditioner from a small sample's Hessian. Steps of length 1
then work. The rows are ranked afresh for each step, so no work goes into a subproblem that is about to change.
"""

import numpy as np

from ..._data import passes
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation, Point
from ..._problems.samples import growing_samples, resolution
from ..._support.threads import serial_blas
from ..._support.types import Array
from .. import costs
from ..base import Tolerance
from .curvature import HESSIAN_ROWS, LocalModel
from .stages import Method
from .tracing import Tracer

_MOST_VARIABLES = 500  # beyond that, a sample's Hessian costs more than the passes that it saves
# From where these steps are quicker than mini-batches: in rows, and in rows of the range for each variable. A proof
# at a loss's kink takes more rows and more steps.
_LEAST_ROWS, _TALL, _TALL_AT_KINKS = 10_000, 100, 1200
_SAMPLE_STEPS, _TRIALS = 10, 4  # at most: on one sample, and lengths of one step
_GROWTH_NOISE = 16  # times the noise of all rows: about what the largest sample leaves to gain
# A proof that needs more than this share of the rows costs more than a step, which makes the next one easy.
_PROOF_SHARE = 0.04


def suit(objective: LinearObjective) -> bool:
    has_steps = objective.has_hessian and objective.loss.convex and not objective.makes_zeros
    tall = _TALL_AT_KINKS if objective.loss.has_kinks else _TALL
    is_large = objective.design.n >= _LEAST_ROWS and costs.rows_per_variable(objective) >= tall
    return has_steps and is_large and objective.variables <= _MOST_VARIABLES


def _lowest_along(sample: LinearObjective, start: Point, step: Array) -> Point:
    """The step, doubled or halved for as long as that lowers F. Scores are linear, so only the first reads X."""
    best = end = sample.point(start.theta + step)
    factor = 2 if end.objective < start.objective else 0.5
    for power in range(1, _TRIALS):
        if not (trial := sample.along(start, end, factor**power)).objective < best.objective:
            break
        best = trial
    return best if best.objective < start.objective else start


def on_samples(samples: list[LinearObjective], theta: Array, rng: np.random.Generator) -> Array:
    """Steps on F itself on each sample in turn, until what they gain is the sample's own noise."""
    for sample in samples:
        point = sample.point(theta)
        for _ in range(_SAMPLE_STEPS):
            subproblem = sample.subproblem(point)
            step, _ = LocalModel(subproblem, subproblem.evaluate(point.theta), rng).newton_step()
            before, point = point, _lowest_along(sample, point, step)
            if not before.objective - point.objective > resolution(sample) * point.objective:
                break
        theta = point.theta
    return theta


def _stepped(subproblem: LinearSubproblem, at: Evaluation, step: Array, slope: float) -> Evaluation:
    """The whole step, unless that ends higher. It is then cut to the minimum of a parabola."""
    for _ in range(_TRIALS):
        end = subproblem.evaluate(at.theta + step)
        if end.value < at.value:
            return end
        shorter = max(np.nan_to_num(-slope / (2 * (end.value - at.value - slope))), 0.1)
        step, slope = shorter * step, shorter * slope
    return at


class GrowingBatches(Method):
    worth_ranking = 0.1  # fresh ranks cost little beside a step, and extrapolation then gains far more

    def __init__(self, objective: LinearObjective, rng: np.random.Generator, tracer: Tracer) -> None:
        super().__init__(objective, rng, tracer)
        self._is_first_stage, self._is_gaining = True, True
        self._caution = 1.5  # a factor on the rows of a proof, doubled whenever one falls short

    def begin(self, subproblem: LinearSubproblem, tolerance: Tolerance) -> None:
        super().begin(subproblem, tolerance)
        self._bound = -np.inf

    def lower_bound(self, at: Evaluation) -> float:
        return self._bound

    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        with serial_blas():
            end = self._step_or_proof(best)
        self.visits += self.objective.ranking.range_share * self.objective.design.n
        self._is_first_stage, self._is_gaining = False, end.value < best.value
        self.tracer.epoch(self.subproblem, 1.0, end.theta, end.theta, end.lam)
        return end

    def _step_or_proof(self, at: Evaluation) -> Evaluation:
        subproblem, objective, (gain, gap) = self.subproblem, self.objective, self.tolerance
        model = LocalModel(subproblem, at, self.rng)
        step, slope = model.newton_step()
        expected = -slope / 2 / at.value
        if self._is_first_stage and (end := self._from_afar(at, expected)).value < at.value:
            return end

        # Rows that hold a share of the curvature prove a gap as many times wider than the true one.
        size = model.rows_for(min(self._caution * expected / max(gap, 1e-16), 0.9))
        if self._is_gaining and (expected > gain or size > _PROOF_SHARE * objective.design.n):
            del model  # its vectors, before a pass makes more
            return _stepped(subproblem, at, step, slope)
        size = max(size, self._caution * HESSIAN_ROWS * objective.variables)
        while True:  # more rows, for as long as they cost less than a step
            bound, theta = model.proof(size, gap / 2)
            self._bound = max(self._bound, bound)
            if at.value - self._bound <= gap * at.value:
                return at
            self._caution, size = 2 * self._caution, 2 * size
            if size > _PROOF_SHARE * objective.design.n:
                break
        del model
        return min(
            _stepped(subproblem, at, step, slope), subproblem.evaluate(theta), key=lambda end: end.value
        )

    def _from_afar(self, at: Evaluation, expected: float) -> Evaluation:
        """Through the samples that resolve F more finely than the gain `expected`, where ranks may change."""
        subproblem, objective = self.subproblem, self.objective
        may_rank_afresh = subproblem.descent.partial or objective.convex
        if (
            subproblem.has_linear_term
            or not may_rank_afresh
            or expected <= _GROWTH_NOISE * resolution(objective)
        ):
            return at
        samples = [sample for sample in growing_samples(objective, self.rng) if resolution(sample) < expected]
        if not samples:
            return at
        with passes.metered() as meter:
            theta = on_samples(samples, at.theta, self.rng)
        self.visits += meter.rows
        end = subproblem.evaluate(theta)
        # Its value is that of the next subproblem.
        return end._replace(value=objective.point(end.theta, end.scores).objective)
