"""The one L-BFGS loop. It takes a batch of starts down a function whose variables are already well scaled."""

from abc import ABC, abstractmethod

import numpy as np

from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._support.types import Array
from .quasi_newton import MOST_PAIRS, PROGRESS, State, step_each

_LEAST_PAIRS = 4  # of a step and its change in the gradient
_MEMORY_SIZE = 20_000_000  # numbers in all the steps of one start, beyond which it keeps fewer


class Function(ABC):
    """Of several starts at once. Each is a row x, the change from some origin in whitened variables."""

    objective: LinearObjective

    @abstractmethod
    def theta(self, x: Array) -> Array:
        """The model that one row stands for."""

    @abstractmethod
    def evaluate(self, x: Array, which: Array) -> tuple[Array, Array]:
        """The values and gradients, for the starts numbered `which`."""

    def advance(self, state: State, which: Array, tol: float, trials: int) -> int:
        """Take up to so many `trials` for these starts, while they gain `tol`. It returns how many it offered them."""
        trial = state.trial if len(which) == len(state.trial) else state.trial[which]
        step_each(state, which, *self.evaluate(trial, which))
        return 1


class Batch:
    """Starts on their way down. They keep what they have learnt of the curvature from one function to the next."""

    def __init__(self, state: State) -> None:
        self.state = state

    @classmethod
    def at(cls, x: Array, longest: float = np.inf) -> "Batch":
        """The first step is at most `longest` times the gradient."""
        starts, size = x.shape
        memory = int(np.clip(_MEMORY_SIZE // max(size, 1), _LEAST_PAIRS, MOST_PAIRS))
        pairs, progress = np.zeros((starts, memory, 2, size), dtype=np.float32), np.zeros(starts, PROGRESS)
        progress["value"], progress["longest"] = np.inf, longest
        return cls(State(x.copy(), np.zeros(x.shape), np.empty(x.shape), pairs, progress))

    @property
    def x(self) -> Array:
        return self.state.x

    @property
    def values(self) -> Array:
        return self.state.progress["value"].copy()

    def select(self, which: Array) -> "Batch":
        return Batch(State(*(array[which] for array in self.state)))

    def restart(self) -> None:
        """The next trials are the points themselves, as the function may be a new one."""
        progress = self.state.progress
        self.state.trial[:] = self.x
        progress["length"], progress["value"], progress["past"] = 1, np.inf, np.inf

    def descend(
        self, function: Function, tol: float, trials: int, observe: Observer | None = None
    ) -> "Batch":
        """Each start goes on until its last few trials have gained less than `tol` of F, or it has had all `trials`."""
        state, active, left = self.state, np.arange(len(self.x)), trials + 1  # the first is the start itself
        self.restart()
        while left and len(active):
            left -= function.advance(state, active, tol, left if observe is None else 1)
            if observe is not None:
                for start in active:
                    observe(function.theta(state.x[start]))
            values = state.progress["value"]
            going = (state.progress["gain"] > tol * values) & (values > function.objective.floor)
            active = active[going[active]]
        return self
