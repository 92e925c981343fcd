"""L-BFGS in as little memory as it allows: its history is short, and in single precision."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._base.threads import serial_blas
from ..._base.types import Array
from ..._objective.base import Observer
from ..._objective.linear import LinearObjective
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


class Minimizer:
    """It keeps what it has learnt of the curvature from one function to the next. Arrays are in Fortran order."""

    def __init__(self, metric: Metric, size: int) -> None:
        self._metric, self._scale = metric, 1.0
        self._pairs: deque[tuple[Array, Array, float]] = deque(
            maxlen=int(np.clip(_HISTORY_SIZE // size, *_HISTORY))
        )

    def _direction(self, gradient: Array) -> Array:
        v, factors = gradient.astype(np.float32, order="F"), []
        for step, change, curvature in reversed(self._pairs):
            factors.append(_dot(step, v) / curvature)
            v -= factors[-1] * change
        v = v.astype(np.float64)  # centring cancels digits
        self._metric.apply(v)
        v *= -self._scale
        for (step, change, curvature), factor in zip(self._pairs, reversed(factors), strict=True):
            v -= (factor + _dot(change, v) / curvature) * step
        return v

    def _learn(self, step: Array, change: Array) -> None:
        """Both are overwritten."""
        curvature, pair = _dot(step, change), (step.astype(np.float32), change.astype(np.float32))
        if curvature > 0:
            self._pairs.append((*pair, curvature))
            self._metric.apply(change)
            self._scale = curvature / _dot(pair[1], change)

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
            Metric(objective, mass * objective.loss.curvatures(objective.range)), objective.variables
        )
