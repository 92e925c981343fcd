"""One step of L-BFGS for each of many starts, compiled."""

import math
from typing import NamedTuple

from numba import uint64

from ..._support.compiling import compiled, inner
from ..._support.types import Array


class QuasiNewton(NamedTuple):
    """L-BFGS for several starts, one along the first axis of each array."""

    x: Array
    value: Array  # infinite until x has been evaluated
    gradient: Array
    trial: Array
    steps: Array  # the latest steps, in a ring
    changes: Array  # what each did to the gradient
    pairs: Array  # how many there have been
    length: Array  # of the next trial, as a share of the L-BFGS step


@inner
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(uint64(len(a))):
        total += a[j] * b[j]
    return total


@inner
def _add(a: Array, factor: float, b: Array) -> None:
    for j in range(uint64(len(a))):
        a[j] += factor * b[j]


@compiled
def quasi_newton(state: QuasiNewton, which: Array, values: Array, gradients: Array, scratch: Array) -> None:
    """Learn from the trial of each start in `which`, move there if it is lower, and set the next trial."""
    memory = state.steps.shape[1]
    for r in range(len(which)):
        s = which[r]
        x = state.x[s]
        g = state.gradient[s]
        trial = state.trial[s]
        steps = state.steps[s]
        changes = state.changes[s]
        rise, curved = 0.0, False
        for j in range(len(x)):
            rise += (trial[j] - x[j]) * (gradients[r, j] - g[j])
        # Far up a wall, the curvature says nothing of here.
        if 0 < rise < math.inf and values[r] < 4 * state.value[s]:
            slot, curved = state.pairs[s] % memory, True
            for j in range(len(x)):
                steps[slot, j], changes[slot, j] = trial[j] - x[j], gradients[r, j] - g[j]
            state.pairs[s] += 1
        if values[r] < state.value[s]:
            state.length[s] = 1.0 if curved or state.value[s] == math.inf else 3 * state.length[s]
            state.value[s] = values[r]
            for j in range(len(x)):
                x[j], g[j] = trial[j], gradients[r, j]
        else:
            state.length[s] *= 0.5 if curved else 0.2

        newest, oldest = state.pairs[s] - 1, max(state.pairs[s] - memory, 0)
        for j in range(len(x)):
            trial[j] = g[j]
        for age in range(newest, oldest - 1, -1):
            slot = age % memory
            scratch[slot] = _dot(steps[slot], trial) / _dot(steps[slot], changes[slot])
            _add(trial, -scratch[slot], changes[slot])
        if newest < 0:  # the step that would take a third off F, if F were linear
            scale = state.value[s] / 3 / (_dot(g, g) + 1e-300)
        else:
            slot = newest % memory
            scale = _dot(steps[slot], changes[slot]) / _dot(changes[slot], changes[slot])
        for j in range(len(x)):
            trial[j] *= scale
        for age in range(oldest, newest + 1):
            slot = age % memory
            _add(
                trial,
                scratch[slot] - _dot(changes[slot], trial) / _dot(steps[slot], changes[slot]),
                steps[slot],
            )
        for j in range(len(x)):
            trial[j] = x[j] - state.length[s] * trial[j]
