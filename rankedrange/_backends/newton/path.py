"""Following the minimiser of the smoothed subproblem, by damped Newton steps, as the smoothing goes to 0."""

from typing import NamedTuple

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation
from ..base import Solution, solution_at
from ..bound import SOURCE
from . import system
from .dual import lower_bound
from .smoothed import State, Step, smoothed

_FIRST_MU = 0.3  # of the mean loss: wide enough that the first steps see no kink
_SHRINK = 0.2  # the factor on mu, once its minimiser is near
_NEAR = 0.3  # it is near when a step would gain only this share of what the smoothing costs
_NUDGE = 1e-3  # the relative change in mu from which the path's direction is estimated
_PARTIAL = 0.1  # of the gain so far: what may be left when the rows are about to be ranked again
_REBASE = 1e-4  # of the base's value: scores are sums from the base, so a value this low has lost digits
_ARMIJO, _FLATTENED, _TRIALS = 1e-4, 0.5, 40  # the usual conditions on a step's gain and its final slope
_FINEST = 1e-8  # of the value: however loose tol is, a proof can need steps that gain only this much
_MOST_IDLE = 8  # steps in a row that do not get anywhere, before giving up on a proof


class _Leg(NamedTuple):
    end: Evaluation
    bound: float
    steps: int


def minimize(
    subproblem: LinearSubproblem, best: Evaluation, scale: float, tol: float, max_steps: int
) -> Solution:
    steps, noise = 0, subproblem.objective.rounding(best.theta, best.scores)
    while True:
        leg = _follow(subproblem, best, scale, tol, noise, max_steps - steps)
        rebase = subproblem.objective.floor < leg.end.value < _REBASE * best.value
        best, steps, scale = min(best, leg.end, key=lambda at: at.value), steps + leg.steps, leg.end.value
        if rebase or best.value - leg.bound > tol * best.value:
            noise = subproblem.objective.rounding(best.theta, best.scores)
        if not rebase or steps >= max_steps:
            break
    bound = min(max(leg.bound, 0.0), best.value)  # no loss is negative
    proved = best.value - bound <= tol * best.value + noise
    proof = {"lower_bound": bound, "bound_source": SOURCE}
    return solution_at(subproblem, best, work=steps, settled=True if proved else None, **proof)


def _follow(
    subproblem: LinearSubproblem, base: Evaluation, scale: float, tol: float, noise: float, max_steps: int
) -> _Leg:
    function = smoothed(subproblem, base)
    objective, observe = subproblem.objective, subproblem.descent.observe
    if base.value <= max(objective.floor, noise) or function.size == 0:
        return _Leg(base, 0.0 if function.size else base.value, 0)
    state = lowest = function.start(_FIRST_MU * scale * function.has_kinks)
    bound, idle, steps = -np.inf, 0, 0
    while (
        steps < max_steps
        and idle < _MOST_IDLE
        and lowest.sharp > max(objective.floor / 2, _REBASE * base.value / 2)
    ):
        steps, solve = steps + 1, system.solver(state)
        enough = (tol * lowest.sharp + noise) / 2
        step = solve(-state.gradient, system.ROUGH)
        decrement = -float(state.gradient @ step.x)
        if state.smoothing + decrement <= 2 * enough or idle:
            step = solve(-state.gradient, system.FINE)
            bound = max(bound, lower_bound(state, step, enough / 10))
        moved = _line_search(state, step)
        idle = 0 if state.value - moved.value > min(enough, _FINEST * state.value + noise) / 100 else idle + 1
        if moved.smoothing > enough / 2 and (idle or decrement <= _NEAR * state.smoothing):
            moved, idle = _sharpened(moved, solve), 0
        state, lowest = moved, min(lowest, moved, key=lambda at: at.sharp)
        if observe is not None:
            observe(function.theta(state.x))
        if lowest.sharp - bound <= 2 * enough:
            break
        if (
            subproblem.descent.partial
            and state.smoothing + decrement <= _PARTIAL * (base.value - lowest.sharp) > enough
        ):
            break
    return _Leg(subproblem.evaluate(function.theta(lowest.x)), bound, steps)


def _sharpened(state: State, solve: system.Solver) -> State:
    """Shrink mu, and move along the tangent of the path of minimisers."""
    drift = (state.with_mu(state.mu * (1 - _NUDGE)).gradient - state.gradient) * ((1 - _SHRINK) / _NUDGE)
    return _line_search(state.with_mu(state.mu * _SHRINK), solve(-drift, system.ROUGH))


def _line_search(state: State, step: Step) -> State:
    """A lower point on the line at which the slope has flattened, or else the lowest one found."""
    first, t = state.slope_along(step), 1.0
    low, high, best = (0.0, state.value, first), None, state
    for _ in range(_TRIALS if first < 0 else 0):
        trial = state.moved(step, t)
        slope, gain = trial.slope_along(step), state.value - trial.value
        # Too small to measure, so Newton's own length is as good as any.
        if abs(gain) <= 1e-14 * abs(state.value):
            return trial if best is state else best
        best = trial if trial.value < best.value else best
        if gain >= -_ARMIJO * t * first and abs(slope) <= -_FLATTENED * first:
            return trial
        if slope < 0 and gain > 0:
            low = t, trial.value, slope
        else:
            high = t, trial.value, slope
        t = 3 * t if high is None else _between(low, high)
    return best


def _between(low: tuple[float, float, float], high: tuple[float, float, float]) -> float:
    """Where the tangents at two (t, value, slope) meet, which is right at a kink, kept away from both ends."""
    width = high[0] - low[0]
    share = (high[2] - (high[1] - low[1]) / width) / (high[2] - low[2]) if high[2] > low[2] else np.nan
    if not np.isfinite(share) or (high[2] > -1e3 * low[2] and low[0] == 0 and share > 0.3):
        share = 0.1  # the function rises like a wall
    return low[0] + width * min(max(share, 1e-6), 0.9)
