"""The penalty on the weights W, scaled as scikit-learn's elastic net. The intercept is never penalised."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._support.types import Array, Expression


class SmoothedPenalty(NamedTuple):
    added: float  # to the value
    gap: float  # what that adds to the duality gap
    gradient: Array
    curvature: Array | float  # of each weight, or one number for all


@dataclass(frozen=True)
class Penalty:
    """(curvature / 2) |W|^2 + l1 |W|_1."""

    curvature: float
    l1: float = 0.0

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float) -> "Penalty":
        return cls(alpha * (1 - l1_ratio), alpha * l1_ratio)

    def __bool__(self) -> bool:
        return bool(self.curvature or self.l1)

    def value(self, W: Array) -> float:
        return float(self.values(W).sum())

    def values(self, W: Array) -> Array:
        """Of each row of W."""
        ridge = self.curvature / 2 * np.einsum("ij,ij->i", W, W)
        return ridge + self.l1 * np.abs(W).sum(axis=1) if self.l1 else ridge

    def gradient(self, W: Array) -> Array:
        return self.curvature * W + self.l1 * np.sign(W) if self.l1 else self.curvature * W

    def smoothed(self, W: Array, mu: float) -> SmoothedPenalty:
        """With each l1 |w| replaced by sqrt((l1 w)^2 + mu^2)."""
        if not self.l1:
            return SmoothedPenalty(0.0, 0.0, self.curvature * W, self.curvature)
        size = self.l1 * np.abs(W)
        root = np.hypot(size, mu)
        added = mu * (mu / (root + size))
        gradient, curvature = self.l1**2 * W / root, (self.l1 * mu / root) ** 2 / root
        return SmoothedPenalty(
            added.sum(),
            (added * size / root).sum(),
            gradient + self.curvature * W,
            curvature + self.curvature,
        )

    def minorant(self, W: Array, wanted: Array) -> tuple[float, Array]:
        """The value and gradient at W of a quadratic below this function, with a gradient there near `wanted`."""
        line = (wanted - self.curvature * W).clip(-self.l1, self.l1)
        return float(np.vdot(line + self.curvature / 2 * W, W)), line + self.curvature * W

    def expression(self, W: Expression) -> Expression:
        import cvxpy as cp

        ridge = cp.sum_squares(math.sqrt(self.curvature / 2) * W) if self.curvature else 0
        return ridge + cp.sum(cp.abs(self.l1 * W)) if self.l1 else ridge

    def rescaled(self, unit: float, size: float) -> "Penalty":
        """For weights measured in `unit`s and values measured in `size`s."""
        return Penalty(self.curvature * unit**2 / size, self.l1 * unit / size)
