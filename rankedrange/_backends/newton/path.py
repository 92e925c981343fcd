"""Following the minimiser of the smoothed subproblem, by damped Newton steps, as the smoothing mu goes to 0.

At any point, the gap to the true minimum has two parts. The *decrement* is what Newton steps can still gain at this mu,
and the *smoothing* is what mu itself costs. Steps remove the first, and shrinking mu the second. Once both look small
enough, the step's own prediction is turned into a bound that proves it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._problems.linear import LinearSubproblem
from ..._problems.objective import Evaluation
from ..._support.types import Array
from . import system
from .dual import Proof, proof_from
from .line_search import line_search
from .smoothed import Smoothed, State, smoothed

_FIRST_MU = 0.3  # of what there is to gain: wide enough that the first steps see no kink
_SHRINK = 0.2  # the factor on mu, once its minimiser is near
_NEAR = 0.3  # it is near when the decrement is only this share of the smoothing
_NUDGE = 1e-3  # the relative change in mu from which the path's direction is estimated
_PARTIAL = 0.1  # of the gain so far: what may be left when the rows are about to be ranked again
_REBASE = 1e-4  # of the base's value: scores are sums from the base, so a value this low has lost digits
_FINEST = 1e-8  # of the value: however loose tol is, a proof without a penalty can need such small gains
_MOST_IDLE = 8  # steps in a row that get nowhere, before giving up on a proof


class Goal(NamedTuple):
    tol: float  # the gap to prove, as a share of the value
    noise: float  # and on top of that, for rounding
    floor: float  # a value this low ends the path
    max_steps: int
    partial: bool = False  # whether most of the gain will do


class Path(NamedTuple):
    lowest: State  # by its value without smoothing
    proof: Proof
    steps: int


class Descended(NamedTuple):
    end: Evaluation
    proof: Proof
    steps: int
    settled: bool


def minimize(
    subproblem: LinearSubproblem, best: Evaluation, scale: float, tol: float, max_steps: int
) -> Descended:
    """From a point that is thought to lie about `scale` above the minimum."""
    objective, descent = subproblem.objective, subproblem.descent
    noise, steps = objective.rounding(best.theta, best.scores), 0
    proof = Proof(0.0, None)  # no loss is negative
    while best.value > max(objective.floor, noise) and steps < max_steps:
        function, start = smoothed(subproblem, best), best.value
        if function.size == 0:
            return Descended(best, Proof(best.value, None), steps, True)
        goal = Goal(tol, noise, max(objective.floor, _REBASE * start) / 2, max_steps - steps, descent.partial)
        path = follow(function, scale, goal, descent.observe)
        end = subproblem.evaluate(function.theta(path.lowest.x))
        best, proof = min(best, end, key=lambda at: at.value), path.proof
        steps, scale = steps + path.steps, end.value
        if best.value - proof.bound > tol * best.value:
            noise = objective.rounding(best.theta, best.scores)
        if not end.value < _REBASE * start:
            break
    bound = min(max(proof.bound, 0.0), best.value)
    settled = best.value - bound <= tol * best.value + noise
    return Descended(best, proof._replace(bound=bound), steps, settled)


def follow(
    function: Smoothed, scale: float, goal: Goal, observe: Callable[[Array], None] | None = None
) -> Path:
    state = lowest = function.start(_FIRST_MU * scale * function.has_kinks)
    proof, idle, steps = Proof(-np.inf, None), 0, 0
    while steps < goal.max_steps and idle < _MOST_IDLE and lowest.sharp > goal.floor:
        steps += 1
        allowed = goal.tol * lowest.sharp + goal.noise
        solve = system.solver(state)
        step = solve(-state.gradient, system.ROUGH)
        decrement = -float(state.gradient @ step.x)
        moved = line_search(state, step)
        if state.smoothing + _left_after(state, moved, decrement) <= allowed or idle:
            step = solve(-state.gradient, system.FINE, step)
            proof = max(proof, proof_from(state, step, allowed / 20), key=lambda each: each.bound)
            moved = moved if moved.sharp - proof.bound <= allowed else line_search(state, step)
        progressed = state.value - moved.value > min(allowed / 2, _FINEST * state.value + goal.noise) / 100
        idle = 0 if progressed else idle + 1
        is_near_the_path = idle or decrement <= _NEAR * state.smoothing
        if is_near_the_path and moved.smoothing > allowed / 4:
            moved, idle = _sharpened(moved, solve), 0
        state, lowest = moved, min(lowest, moved, key=lambda at: at.sharp)
        if observe is not None:
            observe(function.theta(state.x))

        negligible = _PARTIAL * (function.base.value - lowest.sharp)
        has_most_of_the_gain = allowed / 2 < negligible and state.smoothing + decrement <= negligible
        if lowest.sharp - proof.bound <= allowed or (goal.partial and has_most_of_the_gain):
            break
    return Path(lowest, proof if proof.bound > -np.inf else Proof(-np.inf, state.slopes), steps)


def _left_after(state: State, moved: State, decrement: float) -> float:
    """What a step leaves to gain, at a guess. If it gained what its model said, the next would gain next to nothing."""
    if state.function.has_kinks or not decrement > 0:
        return decrement
    error = (state.value - moved.value) / decrement - 1 / 2
    return decrement * min(error**2 + (state.function.plan.way == "products") * system.FINE**2, 1)


def _sharpened(state: State, solve: system.Solver) -> State:
    """Shrink mu, and move along the tangent of the path of minimisers."""
    drift = (state.with_mu(state.mu * (1 - _NUDGE)).gradient - state.gradient) * ((1 - _SHRINK) / _NUDGE)
    return line_search(state.with_mu(state.mu * _SHRINK), solve(-drift, system.ROUGH))
