"""The one L-BFGS loop. It takes a batch of starts down a function whose variables are already well scaled.

There is no line search. Every trial point teaches something of the curvature, and is kept if it is lower. That
costs one evaluation a step, and copes with the kinks of a ranked range.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from ..._support.compiling import compiled, shared
from ..._support.types import Array
from ..._support.vectors import add, assign, dot

# From some starts' variables, one in each row, and those starts' numbers, to their values and gradients.
Function = Callable[[Array, Array], tuple[Array, Array]]

_WALL = 4  # times the value: the curvature that far up says nothing of here
# Numbers in all the pairs of one start, beyond which it keeps fewer.
_MEMORY_SIZE, _LEAST_PAIRS = 20_000_000, 4
_RESCALING = 4  # of the step's length, after a trial that showed no curvature. One that did can only halve it
_MOST_PAIRS = 10  # of a step and its change in the gradient; the usual choice
_PATIENCE = 3  # trials over which the gain is judged, since one may be cut short by a kink

# One start's numbers. They share an array, since each array that a kernel takes costs time to compile and to pass.
_FIELDS = [
    ("value", float),  # infinite until x has been evaluated
    ("length", float),  # of the next trial, as a share of the L-BFGS step
    (
        "first_gain",
        float,
    ),  # the share of the value that the first step would gain, if the function were linear
    ("longest", float),  # the most that the first step may be, as a multiple of the gradient
    ("turns", np.int64),  # how many trials there have been
    ("past", float, _PATIENCE),  # the value after each of the last few, in a ring
    ("gain", float),  # over those
    ("pairs", np.int64),  # how many steps have been learnt from. The latest are kept in rings
    ("cosines", float, _MOST_PAIRS),  # between a step and its change in the gradient
    ("ratios", float, _MOST_PAIRS),  # of their lengths
    ("factors", float, _MOST_PAIRS),  # scratch
]
_PROGRESS = np.dtype((np.record, _FIELDS))


class _State(NamedTuple):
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
        scale = min(
            progress.first_gain * abs(progress.value) / (dot(gradient, gradient) + 1e-300), progress.longest
        )
    else:
        scale = cosines[newest % memory] * ratios[newest % memory]
    assign(direction, scale, direction)
    for age in range(oldest, newest + 1):
        slot = age % memory
        wanted = factors[slot] * ratios[slot]
        add(direction, wanted - dot(pairs[slot, 1], direction) / cosines[slot], pairs[slot, 0])


@shared
def _step(state: _State, s: int, value: float, found: Array) -> None:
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
def _step_each(state: _State, which: Array, values: Array, gradients: Array) -> None:
    for r in range(len(which)):
        _step(state, which[r], values[r], gradients[r])


class Batch:
    """Starts on their way down. They keep what they have learnt of the curvature from one function to the next.

    `penalised` marks the variables under an L1 penalty, if there is one.
    """

    def __init__(self, state: _State, penalised: Array | None) -> None:
        self._state, self._penalised = state, penalised

    @classmethod
    def at(
        cls, x: Array, penalised: Array | None = None, first_gain: float = 1 / 3, longest: float = np.inf
    ) -> "Batch":
        """The first step aims to gain a share `first_gain`, but is at most `longest` times the gradient."""
        starts, size = x.shape
        memory = int(np.clip(_MEMORY_SIZE // max(size, 1), _LEAST_PAIRS, _MOST_PAIRS))
        pairs, progress = np.zeros((starts, memory, 2, size), dtype=np.float32), np.zeros(starts, _PROGRESS)
        progress["first_gain"], progress["longest"] = first_gain, longest
        batch = cls(
            _State(np.array(x, order="C"), np.zeros(x.shape), np.empty(x.shape), pairs, progress), penalised
        )
        batch.restart()
        return batch

    @property
    def x(self) -> Array:
        return self._state.x

    @property
    def trial(self) -> Array:
        """Where each start will be evaluated next."""
        return self._state.trial

    @property
    def gradient(self) -> Array:
        return self._state.gradient

    @property
    def values(self) -> Array:
        return self._state.progress["value"]

    @property
    def gains(self) -> Array:
        """Over each start's last few trials."""
        return self._state.progress["gain"]

    @property
    def lengths(self) -> Array:
        """Of each start's next trial, as a share of its L-BFGS step."""
        return self._state.progress["length"]

    def restart(self) -> None:
        """The next trials are the points themselves, as the function may be a new one."""
        progress = self._state.progress
        self._state.trial[:] = self.x
        progress["length"], progress["value"], progress["past"] = 1, np.inf, np.inf

    def step(self, function: Function, which: Array) -> None:
        """One trial for each of these starts."""
        state = self._state
        _step_each(
            state, which, *function(state.trial if len(which) == len(state.x) else state.trial[which], which)
        )
        if (
            self._penalised is not None
        ):  # as in OWL-QN: no weight crosses 0 in a step, and one leaves it only downhill
            side = np.where(state.x == 0, -state.gradient, state.x)
            state.trial[(state.trial * side <= 0) & self._penalised] = 0

    def descend(
        self,
        function: Function,
        tol: float,
        trials: int,
        floor: float = 0.0,
        observe: Callable[[Array], None] | None = None,
    ) -> "Batch":
        """Each start goes on until its last few trials have gained less than `tol` of F, or it has had all `trials`."""
        active = np.arange(len(self.x))
        self.restart()
        for _ in range(trials + 1):  # the first is the start itself
            self.step(function, active)
            if observe is not None:
                for start in active:
                    observe(self.x[start])
            active = active[((self.gains > tol * self.values) & (self.values > floor))[active]]
            if len(active) == 0:
                break
        return self
