"""L-BFGS in as little memory as it allows: its history is short, and in single precision."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import saxpy, sdot

from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._support.threads import serial_blas
from ..._support.types import Array
from .metric import Metric

Function = Callable[[Array], tuple[float, Array]]  # from theta to a value and its gradient

_HISTORY = (4, 10)  # the fewest and the most pairs kept
_HISTORY_SIZE = 20_000_000  # coefficients in all their steps, beyond which there are only the fewest
_PATIENCE = 3  # steps over which the gain is judged
_SHORTEST = 1e-10  # of a step, below which no way down is left


class Found(NamedTuple):
    theta: Array
    passes: int
    settled: bool


def _dot(a: Array, b: Array) -> float:
    return float(a.ravel("F") @ b.ravel("F"))


def _single(array: Array) -> Array:
    return array.ravel("F").astype(np.float32)


class Minimizer:
    """It keeps what it has learnt of the curvature from one function to the next. Arrays are in Fortran order."""

    def __init__(self, metric: Metric, size: int) -> None:
        self._metric, self._scale = metric, 1.0
        self._pairs: deque[tuple[Array, Array, float]] = deque(
            maxlen=int(np.clip(_HISTORY_SIZE // size, *_HISTORY))
        )

    def _direction(self, gradient: Array) -> Array:
        v, factors = _single(gradient), []
        for step, change, curvature in reversed(self._pairs):
            factors.append(sdot(step, v) / curvature)
            v = saxpy(change, v, a=-factors[-1])
        direction = v.reshape(gradient.shape, order="F").astype(np.float64)  # centring cancels digits
        self._metric.apply(direction)
        direction *= -self._scale
        flat = direction.ravel("F")
        if self._pairs:
            v[:] = flat
            for (step, change, curvature), factor in zip(self._pairs, reversed(factors), strict=True):
                v = saxpy(step, v, a=-factor - sdot(change, v) / curvature)
            flat[:] = v
        return direction

    def _learn(self, step: Array, change: Array) -> None:
        """`change` is overwritten."""
        if (curvature := _dot(step, change)) > 0:
            self._pairs.append((_single(step), _single(change), curvature))
            self._scale = curvature / self._metric.square(change)

    def minimize(
        self,
        function: Function,
        theta: Array,
        tol: float,
        passes: int,
        floor: float,
        observe: Observer | None = None,
    ) -> Found:
        """Until the last few steps have gained less than `tol` of the value between them."""
        with serial_blas(), np.errstate(all="ignore"):
            theta = np.asfortranarray(theta)
            (value, gradient), used, values = function(theta), 1, deque([np.inf], maxlen=_PATIENCE)
            while values[0] - value > tol * value and value > floor:
                step, length = self._direction(gradient), 1.0
                while True:
                    if used >= passes:
                        return Found(theta, used, False)
                    slope, trial = _dot(step, gradient), theta + step
                    if not slope < 0 or length < _SHORTEST:
                        self._pairs.clear()
                        return Found(theta, used, True)
                    (lower, turned), used = function(trial), used + 1
                    if lower <= value + 1e-4 * slope:
                        break
                    # To the minimum of a parabola through both values.
                    factor = np.clip(np.nan_to_num(slope / (2 * (value + slope - lower))), 0.1, 0.5)
                    step *= factor
                    length *= factor
                    del trial, turned
                values.append(value)
                theta, value = trial, lower
                self._learn(step, np.subtract(turned, gradient, out=gradient))
                gradient = turned
                del step
                if observe is not None:
                    observe(theta)
            return Found(theta, used, True)


def minimizer_for(objective: LinearObjective, mass: float = 1.0) -> Minimizer:
    """`mass` is how many labels' worth of slope a row has."""
    with serial_blas():
        return Minimizer(
            Metric(objective, mass * objective.loss.curvatures(objective.ranking)), objective.variables
        )
