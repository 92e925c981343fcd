"""Losses of the residual r = f - y: r^2, |r| and Huber's."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from .._base import kernels
from .._base.ranking import select
from .._base.types import Array
from .base import ConvexLoss, scalar_kernel

_QUANTILES = 20_000  # beyond this many rows, the best constant is sought on evenly spaced quantiles


class Residual(ConvexLoss):
    regression = True

    def __init__(self, y: Array) -> None:
        self.y = y

    @abstractmethod
    def of(self, residuals: Array) -> Array:
        """The loss of each residual."""

    @abstractmethod
    def rescaled(self, y: Array, unit: float) -> tuple["Residual", float]:
        """This loss of targets `y` measured in `unit`s, and the factor that restores its values."""

    def unclipped(self, scores: Array) -> Array:
        return self.of(scores[:, 0] - self.y)

    def merits(self, scores: Array) -> Array:
        return -self.values(scores)

    def constants(self, k: int, m: int) -> list[Array]:
        n = len(self.y)
        size = min(n, _QUANTILES)
        y = np.sort(self.y)[np.linspace(0, n - 1, size).round().astype(int)]
        m = m * size // n
        k = max(k * size // n, m + 1)

        def cost(b: float) -> float:
            return float(select(self.of(y - b), k, m)[0])

        grid = np.unique(y[np.linspace(0, size - 1, 25).round().astype(int)])
        best = int(np.argmin([cost(b) for b in grid]))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        share = minimize_scalar(
            lambda t: cost(low + t * (high - low)), bounds=(0, 1), method="bounded", options={"xatol": 1e-9}
        ).x
        return [np.array([grid[best]]), np.array([low + share * (high - low)])]


class Huber(Residual):
    """r^2 up to |r| = delta, then 2 delta |r| - delta^2. An infinite delta gives the squared loss."""

    def __init__(self, y: Array, delta: float) -> None:
        self.y, self.delta = y, delta

    def of(self, residuals: Array) -> Array:
        clipped = residuals.clip(-self.delta, self.delta)
        return clipped * (2 * residuals - clipped)

    def rescaled(self, y: Array, unit: float) -> tuple[Residual, float]:
        return Huber(y / unit, self.delta / unit), unit**2

    def gradient(self, scores: Array) -> Array:
        return 2 * (scores - self.y[:, None]).clip(-self.delta, self.delta)

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        residuals = scores[:, 0] - self.y
        # No residual of a rescaled problem comes near 1e6, and so large a bound would only hurt the solver.
        return cp.square(residuals) if self.delta > 1e6 else cp.huber(residuals, self.delta)

    def kernel(self) -> tuple[int, float, Array, Array]:
        return scalar_kernel(kernels.HUBER, self.y, self.delta)


class Absolute(Residual):
    def of(self, residuals: Array) -> Array:
        return np.abs(residuals)

    def rescaled(self, y: Array, unit: float) -> tuple[Residual, float]:
        return Absolute(y / unit), unit

    def gradient(self, scores: Array) -> Array:
        return np.where(scores > self.y[:, None], 1.0, -1.0)

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        return cp.abs(scores[:, 0] - self.y)

    def kernel(self) -> tuple[int, float, Array, Array]:
        return scalar_kernel(kernels.ABSOLUTE, self.y)
