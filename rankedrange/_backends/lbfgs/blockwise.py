"""L-BFGS on one model, in a few copies of its coefficients. Scores are made in blocks of rows and never held."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._problems.linear import LinearObjective
from ..._support.types import Array
from .metric import Metric
from .minimizer import Function

Differentiable = Callable[[Array], tuple[float, Array]]  # from theta to a value and its gradient


@dataclass(eq=False)
class Blockwise(Function):
    objective: LinearObjective
    metric: Metric
    origin: Array
    function: Differentiable

    def theta(self, x: Array) -> Array:
        theta = self.metric.change(x)
        theta += self.origin
        return theta

    def evaluate(self, x: Array, which: Array) -> tuple[Array, Array]:
        value, gradient = self.function(self.theta(x[0]))
        return np.array([value]), self.metric.gradient(gradient)[None]
