"""The backend of a `FunctionProblem`: the user's own weighted fit, or L-BFGS on their gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._problems.functions import FunctionError, FunctionObjective, FunctionSubproblem, returned
from .._problems.objective import Objective
from .._problems.subproblem import Evaluation
from .._support.types import Array
from .base import BuiltIn
from .driver import NEGLIGIBLE, Goal, Outcome, Progress, Watch, drive
from .lbfgs.minimizer import SHORTEST, Batch

_PAUSE = 20  # trials, after which the rows are worth ranking again
_MOST_TRIALS = 1000  # on one subproblem
_PATIENCE = 30  # trials over which a gain is judged, since nothing has scaled the variables
_FINER = 4  # the factor by which the smoothing shrinks
_PROBES = 10.0 ** -np.arange(1, 11)  # lengths of a difference. The right one depends on units and precision
_AGREE = 0.01  # how far the gradient may be from the best of them


@dataclass(frozen=True)
class ByGradient(BuiltIn):
    """What "lbfgs" means for a `FunctionProblem`."""

    name: ClassVar[str] = "lbfgs"
    _finest_gap: ClassVar[float] = 1e-6
    most_trials: int = _MOST_TRIALS

    def _refusal(self, objective: Objective) -> str | None:
        assert isinstance(objective, FunctionObjective)
        return (
            None
            if objective.gradient
            else "backend='lbfgs' needs a gradient: give one, or use backend='auto'."
        )

    def _minimize(
        self, subproblem: FunctionSubproblem, goal: Goal, watch: Watch, rng: np.random.Generator
    ) -> Outcome:
        try:
            return self._lowered(subproblem, subproblem.evaluate(subproblem.first), goal, watch)
        except FunctionError as error:
            return Outcome(subproblem.evaluate(subproblem.anchor.theta), failure=str(error))

    def _lowered(
        self, subproblem: FunctionSubproblem, start: Evaluation, goal: Goal, watch: Watch
    ) -> Outcome:
        method = subproblem.descent.keep(self, lambda: _Method(subproblem.objective, start.theta))
        return drive(method.steps(subproblem, start, goal), subproblem, start, goal, self.most_trials, watch)


@dataclass(frozen=True)
class Refit(ByGradient):
    """One call of the user's `refit`. Only a subproblem that it cannot take, such as a proximal one, goes to L-BFGS."""

    name: ClassVar[str] = "refit"

    def _refusal(self, objective: Objective) -> str | None:
        return None

    def _lowered(
        self, subproblem: FunctionSubproblem, start: Evaluation, goal: Goal, watch: Watch
    ) -> Outcome:
        refit = subproblem.objective.refit
        if refit is None or subproblem.surrogate != "trim":
            return super()._lowered(subproblem, start, goal, watch)
        end = subproblem.evaluate(
            returned("refit", refit(np.array(start.theta), subproblem.weights), start.theta.shape)
        )
        if end.value == np.inf:
            raise FunctionError("losses returned NaN or an infinity at the point that refit returned")
        # An iterative fit may end a little above a start that is its minimum already.
        if end.value - start.value > goal.resolution.of(max(self.accuracy, goal.gap)):
            values = f"from {start.value:.6g} to {end.value:.6g}"
            raise FunctionError(
                f"refit raised the weighted mean of the losses {values}. Does it fit the same losses?"
            )
        return Outcome(end if end.value < start.value else start, work=1)


def _check_gradient(objective: FunctionObjective, theta: Array) -> None:
    """Against differences of the losses, along itself and a random direction. A random point lies at no kink."""
    rng, size = np.random.default_rng(0), np.abs(theta).max() or 1.0
    weights, theta = rng.random(objective.ranking.n), theta * (1 + 1e-3 * rng.normal(size=theta.shape))
    theta = np.where(theta == 0, 1e-9 * size * rng.random(theta.shape), theta)
    if not np.isfinite(objective.losses_at(theta)).all():
        return
    gradient = objective.gradient_at(theta, weights)
    for direction in (gradient, rng.normal(size=theta.shape)):
        direction = direction * size / (np.abs(direction).max() or 1)
        said, found = float(np.vdot(gradient, direction)), []
        for h in _PROBES:
            ahead, behind = (objective.losses_at(theta + sign * h * direction) for sign in (1, -1))
            found.append(weights @ (ahead - behind) / (2 * h))
            if abs(found[-1] - said) <= _AGREE * abs(said) and (said or h == _PROBES[0]):
                break
        else:
            raise FunctionError(
                f"gradient disagrees with losses: it gives weights @ losses(theta) a slope of {said:.4g} along a line, "
                f"where differences give {np.nanmedian(found):.4g}"
            )


class _Method:
    """L-BFGS on the subproblem, with the ranking's kinks rounded off over a width that shrinks.

    What it has learnt of the curvature lasts from one subproblem to the next.
    """

    def __init__(self, objective: FunctionObjective, theta: Array) -> None:
        _check_gradient(objective, theta)
        self._batch, self._mu = Batch.at(theta.reshape(1, -1)), np.inf

    def steps(self, subproblem: FunctionSubproblem, start: Evaluation, goal: Goal) -> Iterator[Progress]:
        top, shape, divisor, batch = subproblem.top, start.theta.shape, subproblem.divisor, self._batch
        scale = goal.resolution.scale or abs(start.value) or 1.0
        smoothing, self._mu = top.smoothing(), min(self._mu, np.sqrt(NEGLIGIBLE * goal.gap) * scale)
        sharp = hidden = 0.0  # at the last trial: the subproblem's value, and what the smoothing may hide

        def function(x: Array, _: Array) -> tuple[Array, Array]:
            """Shifted, since the minimiser measures its steps against a positive value."""
            nonlocal sharp, hidden
            at, shares = subproblem.evaluate(x[0].reshape(shape).copy()), np.zeros(len(top.weights))
            if (sharp := at.value) == np.inf:
                return np.full(1, np.inf), np.zeros(x.shape)
            smoothed = smoothing.at_best_lam(at.scores[top.rows], self._mu)
            shares[top.rows], hidden = smoothed.shares, smoothed.gap / divisor
            value = (smoothed.value - subproblem.subtracted(at.theta, at.scores)) / divisor
            return np.full(1, value - start.value + scale), subproblem.gradient_for(at.theta, shares).reshape(
                1, -1
            )

        batch.x[:], trials = start.theta.ravel(), 0
        while True:
            batch.restart()
            values: list[float] = []
            while batch.lengths[0] >= SHORTEST and not _is_slow(values, NEGLIGIBLE * goal.negligible(scale)):
                theta, trials = batch.trial[0].reshape(shape).copy(), trials + 1
                batch.step(function, np.arange(1))
                values.append(batch.values[0])
                yield Progress(theta, sharp, 1, may_pause=trials >= _PAUSE)
            if not hidden > goal.negligible(scale):
                return
            self._mu /= _FINER


def _is_slow(values: list[float], negligible: float) -> bool:
    return len(values) > _PATIENCE and values[-_PATIENCE] - values[-1] <= negligible
