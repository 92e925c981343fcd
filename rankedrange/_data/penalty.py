"""The penalty on the weights W, scaled as scikit-learn's elastic net. The intercept is never penalised."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._support.types import Array, Expression


class SmoothedPenalty(NamedTuple):
    added: float  # to the value
    gap: float  # what that adds to the duality gap
    gradient: Array
    curvature: Array | float  # of each weight, or of each column, or one number for all


@dataclass(frozen=True, eq=False)
class Penalty:
    """The sum over the weights w of (ridge / 2) w^2 + lasso |w|. Each factor is a number, or one for each column."""

    ridge: Array | float
    lasso: Array | float = 0.0

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float, unit: Array | float = 1.0) -> "Penalty":
        """Of the weights times each column's `unit`."""
        return cls(alpha * (1 - l1_ratio) * unit**2, alpha * l1_ratio * unit)

    @cached_property
    def has_ridge(self) -> bool:
        return bool(np.any(self.ridge))

    @cached_property
    def has_lasso(self) -> bool:
        return bool(np.any(self.lasso))

    def __bool__(self) -> bool:
        return self.has_ridge or self.has_lasso

    def on_columns(self, columns: Array) -> "Penalty":
        return Penalty(*(f[columns] if isinstance(f, np.ndarray) else f for f in (self.ridge, self.lasso)))

    def rescaled(self, unit: float, size: float) -> "Penalty":
        """For weights measured in `unit`s and values measured in `size`s."""
        return Penalty(self.ridge * unit**2 / size, self.lasso * unit / size)

    def value(self, W: Array) -> float:
        return float(self.values(W).sum())

    def values(self, W: Array) -> Array:
        """Of each row of W."""
        squares = np.einsum("ij,ij->i", W, self.ridge * W) / 2
        return squares + (self.lasso * np.abs(W)).sum(axis=1) if self.has_lasso else squares

    def gradient(self, W: Array) -> Array:
        return self.ridge * W + self.lasso * np.sign(W) if self.has_lasso else self.ridge * W

    def smoothed(self, W: Array, mu: float) -> SmoothedPenalty:
        """With each lasso |w| replaced by sqrt((lasso w)^2 + mu^2)."""
        if not self.has_lasso:
            return SmoothedPenalty(0.0, 0.0, self.ridge * W, self.ridge)
        size = self.lasso * np.abs(W)
        root = np.hypot(size, mu)
        added = mu * (mu / (root + size))
        gradient, curvature = self.lasso**2 * W / root, (self.lasso * mu / root) ** 2 / root
        return SmoothedPenalty(
            added.sum(), (added * size / root).sum(), gradient + self.ridge * W, curvature + self.ridge
        )

    def minorant(self, W: Array, wanted: Array) -> tuple[float, Array]:
        """The value and gradient at W of a quadratic below this function, with a gradient there near `wanted`."""
        line = (wanted - self.ridge * W).clip(-self.lasso, self.lasso)
        return float(np.vdot(line + self.ridge / 2 * W, W)), line + self.ridge * W

    def expression(self, W: Expression) -> Expression:
        """Of a cvxpy matrix with a row for each column of X."""
        import cvxpy as cp

        def times(factors: Array | float) -> Expression:
            return cp.multiply(np.broadcast_to(np.reshape(factors, (-1, 1)), W.shape), W)

        squares = cp.sum_squares(times(np.sqrt(self.ridge / 2))) if self.has_ridge else 0
        return squares + cp.sum(cp.abs(times(self.lasso))) if self.has_lasso else squares
