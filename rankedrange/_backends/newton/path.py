"""Following the minimiser of the smoothed subproblem, by damped Newton steps, as the smoothing mu goes to 0.

At any point, the gap to the true minimum has two parts. The *decrement* is what Newton steps can still gain at this mu,
and the *smoothing* is what mu itself costs. Steps remove the first, and shrinking mu the second. Once both look small
enough, the step's own prediction gives the cuts that prove it.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..driver import Goal, Progress
from . import system
from .smoothed import Step
from .system import Local

FIRST_MU = 0.3  # of what there is to gain: wide enough that the first steps see no kink
_SHRINK = 0.2  # the factor on mu, once its minimiser is near
_NEAR = 0.3  # it is near when the decrement is only this share of the smoothing
_NUDGE = 1e-3  # the relative change in mu from which the path's direction is estimated
_MOST_OF_THE_GAIN = 0.1  # of the gain so far: what may be left when the rows are ranked again
_FINEST = 1e-8  # of the value: however loose the gap is, a proof without a penalty can need such small gains
_MOST_IDLE = 8  # steps in a row that get nowhere, before giving up on a proof
_FLATTENED = 0.5  # of the first slope in a line search: Wolfe's condition on the last
_TRIALS = 40  # enough to shorten a step to the rounding of its start


def steps(state: Local, goal: Goal, plan: system.Plan) -> Iterator[Progress]:
    """They aim at a negligible gap, which costs few steps more than the gap itself."""
    function, idle, lowest = state.function, 0, state.sharp
    while idle < _MOST_IDLE:
        aim, solve = goal.negligible(lowest), system.solver(state, plan)
        step = solve(-state.gradient, system.ROUGH)
        decrement, moved = -float(state.gradient @ step.x), _line_search(state, step)
        if state.smoothing + _left_after(state, moved, decrement, plan) <= aim or idle:
            step = solve(-state.gradient, system.FINE, step)
            yield Progress(function.theta(moved.x), moved.sharp, 1, partial(state.cuts, step, aim / 20))
            moved, work = _line_search(state, step), 0
        else:
            work = 1
        progressed = (
            state.value - moved.value > min(aim / 2, _FINEST * state.value + goal.resolution.noise) / 100
        )
        idle = 0 if progressed else idle + 1
        # The rows at a kink, one for each variable, have to find their places before it is made sharper.
        at_kinks = function.size * function.row_share * state.mu
        is_near_the_path = idle or decrement <= min(_NEAR * state.smoothing, at_kinks)
        if is_near_the_path and moved.smoothing > aim / 4:
            moved, idle = _sharpened(moved, solve), 0
        lowest = min(lowest, moved.sharp)
        has_most = aim / 2 < _MOST_OF_THE_GAIN * (function.base.value - lowest) >= moved.smoothing + decrement
        cuts, state = partial(state.cuts, step, aim / 20), moved
        yield Progress(function.theta(state.x), state.sharp, work, cuts, may_prove=False, may_pause=has_most)


def _left_after(state: Local, moved: Local, decrement: float, plan: system.Plan) -> float:
    """What a step leaves to gain, at a guess. If it gained what its model said, the next would gain next to nothing."""
    if state.function.has_kinks or not decrement > 0:
        return decrement
    error = (state.value - moved.value) / decrement - 1 / 2
    return decrement * min(error**2 + (not plan.is_factoring) * system.FINE**2, 1)


def _sharpened(state: Local, solve: system.Solver) -> Local:
    """Shrink mu, and move along the tangent of the path of minimisers."""
    drift = (state.with_mu(state.mu * (1 - _NUDGE)).gradient - state.gradient) * ((1 - _SHRINK) / _NUDGE)
    return _line_search(state.with_mu(state.mu * _SHRINK), solve(-drift, system.ROUGH))


class _Trial(NamedTuple):
    length: float
    value: float
    slope: float


def _line_search(state: Local, step: Step) -> Local:
    """A lower point on the line at which the slope has flattened, or else the lowest one found.

    Near a kink the function is far from its quadratic model.
    """
    first = _Trial(0.0, state.value, state.slope_along(step))
    if not first.slope < 0:
        return state
    best, length, short, long = state, 1.0, first, None
    for _ in range(_TRIALS):
        moved = state.moved(step, length)
        trial, gain = _Trial(length, moved.value, moved.slope_along(step)), state.value - moved.value
        # A gain too small to measure: Newton's own length is then as good as any.
        if abs(gain) <= 1e-14 * abs(state.value):
            return moved if best is state else best
        if gain > 0 and abs(trial.slope) <= -_FLATTENED * first.slope:
            return moved
        best = moved if moved.value < best.value else best
        if trial.slope < 0 and gain > 0:
            short = trial
        else:
            long = trial
        length = 3 * length if long is None else _between(short, long)
    return best


def _between(short: _Trial, long: _Trial) -> float:
    """Where the two trials' tangents meet, which is right at a kink, kept away from both ends."""
    width, chord = long.length - short.length, (long.value - short.value) / (long.length - short.length or 1)
    share = (long.slope - chord) / (long.slope - short.slope) if long.slope > short.slope else np.nan
    rises_like_a_wall = long.slope > -1e3 * short.slope and short.length == 0 and share > 0.3
    if rises_like_a_wall or not np.isfinite(share):
        share = 0.1
    return short.length + width * min(max(share, 1e-6), 0.9)
