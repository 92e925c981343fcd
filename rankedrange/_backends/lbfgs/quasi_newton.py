"""One step of L-BFGS, compiled, for each of a batch of starts.

There is no line search. Every trial point teaches something of the curvature, and is kept if it is lower. That
costs one evaluation a step, and copes with the kinks of a ranked range.
"""

import math
from typing import NamedTuple

from numba import uint64

from ..._support.compiling import compiled, inner
from ..._support.types import Array

_WALL = 4  # times the value: the curvature that far up says nothing of here
_FIRST_GAIN = 1 / 3  # of the value: what the first step would gain, if the function were linear
_RESCALING = 4  # of the step's length, after a trial that showed no curvature. One that did can only halve it


class State(NamedTuple):
    """One start along the first axis of each array."""

    x: Array
    value: Array  # infinite until x has been evaluated
    gradient: Array
    trial: Array
    length: Array  # of the next trial, as a share of the L-BFGS step
    turns: Array  # how many trials there have been
    past: Array  # the value after each of the last few, in a ring
    gain: Array  # over those
    longest: Array  # the most that the first step may be, as a multiple of the gradient
    pairs: Array  # how many steps have been learnt from. The latest are kept in the rings below
    steps: Array  # unit vectors, so that single precision holds them whatever their size
    changes: Array  # in the gradient, likewise
    cosines: Array  # between the two
    ratios: Array  # of the step's length to the change's
    factors: Array  # scratch


@inner
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(uint64(len(a))):
        total += a[j] * b[j]
    return total


@inner
def _add(a: Array, factor: float, b: Array) -> None:
    for j in range(uint64(len(a))):
        a[j] += factor * b[j]


@inner
def _learn(state: State, s: int, gradient: Array) -> bool:
    """Keep the step to the trial, and the change in the gradient, if the function curves upwards between them."""
    x, old, trial = state.x[s], state.gradient[s], state.trial[s]
    rise, step_size, change_size = 0.0, 0.0, 0.0
    for j in range(uint64(len(x))):
        step, change = trial[j] - x[j], gradient[j] - old[j]
        rise, step_size, change_size = (
            rise + step * change,
            step_size + step * step,
            change_size + change * change,
        )
    step_size, change_size = math.sqrt(step_size), math.sqrt(change_size)
    cosine = rise / (step_size * change_size)
    if not 0 < cosine < math.inf:
        return False
    slot = state.pairs[s] % state.steps.shape[1]
    steps, changes, per_step, per_change = (
        state.steps[s, slot],
        state.changes[s, slot],
        1 / step_size,
        1 / change_size,
    )
    for j in range(uint64(len(x))):
        steps[j], changes[j] = (trial[j] - x[j]) * per_step, (gradient[j] - old[j]) * per_change
    state.cosines[s, slot], state.ratios[s, slot] = cosine, step_size / change_size
    state.pairs[s] += 1
    return True


@inner
def _set_trial(state: State, s: int) -> None:
    """Nocedal's two-loop recursion."""
    x, gradient, direction = state.x[s], state.gradient[s], state.trial[s]
    steps, changes, cosines, factors = state.steps[s], state.changes[s], state.cosines[s], state.factors[s]
    memory = len(cosines)
    newest, oldest, square = state.pairs[s] - 1, max(state.pairs[s] - memory, 0), 1e-300
    for j in range(uint64(len(x))):
        direction[j] = gradient[j]
        square += gradient[j] * gradient[j]
    for age in range(newest, oldest - 1, -1):
        slot = age % memory
        factors[slot] = dot(steps[slot], direction) / cosines[slot]
        _add(direction, -factors[slot], changes[slot])
    if newest < 0:
        scale = min(_FIRST_GAIN * abs(state.value[s]) / square, state.longest[s])
    else:
        scale = cosines[newest % memory] * state.ratios[s, newest % memory]
    for j in range(uint64(len(x))):
        direction[j] *= scale
    for age in range(oldest, newest + 1):
        slot = age % memory
        wanted = factors[slot] * state.ratios[s, slot]
        _add(direction, wanted - dot(changes[slot], direction) / cosines[slot], steps[slot])
    for j in range(uint64(len(x))):
        direction[j] = x[j] - state.length[s] * direction[j]


@inner
def step(state: State, s: int, value: float, gradient: Array) -> None:
    """Given the function at the trial of start `s`: learn, move there if it is lower, and set the next trial."""
    first = state.value[s] == math.inf
    curved = not first and value < _WALL * abs(state.value[s]) and _learn(state, s, gradient)
    if value < state.value[s]:
        state.length[s] = 1.0 if curved or first else _RESCALING * state.length[s]
        state.value[s] = value
        for j in range(uint64(len(gradient))):
            state.x[s, j], state.gradient[s, j] = state.trial[s, j], gradient[j]
    else:
        state.length[s] /= 2 if curved else _RESCALING
    oldest = state.turns[s] % state.past.shape[1]
    state.gain[s], state.past[s, oldest] = state.past[s, oldest] - state.value[s], state.value[s]
    state.turns[s] += 1
    _set_trial(state, s)


@compiled
def step_each(state: State, which: Array, values: Array, gradients: Array) -> None:
    for r in range(len(which)):
        step(state, which[r], values[r], gradients[r])
