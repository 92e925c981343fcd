"""The penalty on the weights W. The intercept is never penalised."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .types import Array


@dataclass(frozen=True)
class Penalty:
    """(alpha / 2) |W|^2."""

    alpha: float

    @property
    def curvature(self) -> float:
        return self.alpha

    def value(self, W: Array) -> float:
        return self.alpha / 2 * float(np.square(W).sum())

    def values(self, W: Array) -> Array:
        """Of several models, one in each row."""
        return self.alpha / 2 * np.einsum("ij,ij->i", W, W)

    def gradient(self, W: Array) -> Array:
        return self.alpha * W

    def expression(self, W: Any) -> Any:
        import cvxpy as cp

        return cp.sum_squares(math.sqrt(self.alpha / 2) * W) if self.alpha else 0

    def rescaled(self, unit: float, size: float) -> "Penalty":
        """For weights measured in `unit`s and values measured in `size`s."""
        return Penalty(self.alpha * unit**2 / size)
