"""One step of L-BFGS, compiled, for each of a batch of starts.

There is no line search. Every trial point teaches something of the curvature, and is kept if it is lower. That
costs one evaluation a step, and copes with the kinks of a ranked range.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from ..._support.compiling import compiled, shared
from ..._support.types import Array
from ..._support.vectors import add, assign, dot

_WALL = 4  # times the value: the curvature that far up says nothing of here
_FIRST_GAIN = 1 / 3  # of the value: what the first step would gain, if the function were linear
_RESCALING = 4  # of the step's length, after a trial that showed no curvature. One that did can only halve it
MOST_PAIRS = 10  # of a step and its change in the gradient; the usual choice
_PATIENCE = 3  # trials over which the gain is judged, since one may be cut short by a kink

# One start's numbers. They share an array, since each array that a kernel takes costs time to compile and to pass.
_FIELDS = [
    ("value", float),  # infinite until x has been evaluated
    ("length", float),  # of the next trial, as a share of the L-BFGS step
    ("longest", float),  # the most that the first step may be, as a multiple of the gradient
    ("turns", np.int64),  # how many trials there have been
    ("past", float, _PATIENCE),  # the value after each of the last few, in a ring
    ("gain", float),  # over those
    ("pairs", np.int64),  # how many steps have been learnt from. The latest are kept in rings
    ("cosines", float, MOST_PAIRS),  # between a step and its change in the gradient
    ("ratios", float, MOST_PAIRS),  # of their lengths
    ("factors", float, MOST_PAIRS),  # scratch
]
PROGRESS = np.dtype((np.record, _FIELDS))


class State(NamedTuple):
    """One start along the first axis of each array."""

    x: Array
    gradient: Array
    trial: Array
    pairs: Array  # (starts, memory, 2, size): unit vectors, so that single precision holds them whatever their size
    progress: Array


@shared
def _difference(out: Array, factor: float, a: Array, b: Array) -> None:
    for j in range(uint64(len(out))):
        out[j] = factor * (a[j] - b[j])


@shared
def _learn(x: Array, trial: Array, old: Array, new: Array, pairs: Array, progress: Any) -> bool:
    """Keep the step to the trial, and the change in the gradient, if the function curves upwards between them."""
    rise, step_size, change_size = 0.0, 0.0, 0.0
    for j in range(uint64(len(x))):
        step, change = trial[j] - x[j], new[j] - old[j]
        rise += step * change
        step_size += step * step
        change_size += change * change
    step_size, change_size = math.sqrt(step_size), math.sqrt(change_size)
    cosine = rise / (step_size * change_size)
    if not 0 < cosine < math.inf:
        return False
    slot = progress.pairs % len(pairs)
    _difference(pairs[slot, 0], 1 / step_size, trial, x)
    _difference(pairs[slot, 1], 1 / change_size, new, old)
    progress.cosines[slot], progress.ratios[slot] = cosine, step_size / change_size
    progress.pairs += 1
    return True


@shared
def _set_direction(direction: Array, gradient: Array, pairs: Array, progress: Any) -> None:
    """Nocedal's two-loop recursion."""
    cosines, ratios, factors, memory = progress.cosines, progress.ratios, progress.factors, len(pairs)
    newest, oldest = progress.pairs - 1, max(progress.pairs - memory, 0)
    assign(direction, 1.0, gradient)
    for age in range(newest, oldest - 1, -1):
        slot = age % memory
        factors[slot] = dot(pairs[slot, 0], direction) / cosines[slot]
        add(direction, -factors[slot], pairs[slot, 1])
    if newest < 0:
        scale = min(_FIRST_GAIN * abs(progress.value) / (dot(gradient, gradient) + 1e-300), progress.longest)
    else:
        scale = cosines[newest % memory] * ratios[newest % memory]
    assign(direction, scale, direction)
    for age in range(oldest, newest + 1):
        slot = age % memory
        wanted = factors[slot] * ratios[slot]
        add(direction, wanted - dot(pairs[slot, 1], direction) / cosines[slot], pairs[slot, 0])


@shared
def step(state: State, s: int, value: float, found: Array) -> None:
    """Given the value and gradient `found` at start s's trial: learn, move if it is lower, and set the next."""
    x, gradient, trial, progress = state.x[s], state.gradient[s], state.trial[s], state.progress[s]
    first, pairs = progress.value == math.inf, state.pairs[s]
    is_near = not first and value < _WALL * abs(progress.value)
    curved = is_near and _learn(x, trial, gradient, found, pairs, progress)
    if value < progress.value:
        progress.length = 1.0 if curved or first else _RESCALING * progress.length
        progress.value = value
        assign(x, 1.0, trial)
        assign(gradient, 1.0, found)
    else:
        progress.length /= 2 if curved else _RESCALING
    oldest = progress.turns % _PATIENCE
    progress.gain, progress.past[oldest] = progress.past[oldest] - progress.value, progress.value
    progress.turns += 1
    _set_direction(trial, gradient, pairs, progress)
    assign(trial, -progress.length, trial)
    add(trial, 1.0, x)


@compiled
def step_each(state: State, which: Array, values: Array, gradients: Array) -> None:
    for r in range(len(which)):
        step(state, which[r], values[r], gradients[r])
