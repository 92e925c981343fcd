"""Losses of the residual r = f - y."""

import copy
from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from .._data.distance import nonzero_medians
from .._ranking.base import Ranking
from .._support.types import Array, Expression
from . import kernels
from .base import ConvexLoss, Rescaled

_UNUSUAL = 10  # times the median loss: normal noise seldom gives more
_QUANTILES = 5000  # beyond this many rows, the best constant is sought on evenly spaced quantiles
# F is not convex in the constant, so a grid is tried, and narrowed twelvefold each time.
_GRID, _ZOOMS = 25, 8
_SPACING = np.linspace(0, 1, _GRID)


class Residual(ConvexLoss):
    """y is (n, 1)."""

    code: ClassVar[int]
    kinks = np.empty((0, 2))
    has_hessian = True
    solved = 0.0  # the targets have units, so no loss is small as such

    def __init__(self, y: Array, parameter: float = 0.0) -> None:
        self.y, self.parameter = y, parameter

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(self.code, self.parameter, self.y, kinks=self.kinks)

    @abstractmethod
    def of(self, residuals: Expression) -> Expression:
        """The loss of each entry of a cvxpy vector."""

    def in_units(self, unit: float) -> tuple[Self, float, float]:
        """A loss g, a unit and a size, such that loss(r) = size * g(r / unit). A loss may decline the unit."""
        return copy.copy(self), unit, unit

    def expression(self, scores: Expression) -> Expression:
        return self.of(scores[:, 0] - self.y[:, 0])

    def rescaled(self, scores: Array, typical: Array) -> Rescaled:
        residuals = self.y - scores
        loss, unit, size = self.in_units(float(np.abs(residuals[typical]).mean()) or 1.0)
        loss.y = residuals / unit
        return Rescaled(loss, True, unit, size)

    def relative_to(self, scores: Array) -> tuple[Self, Array]:
        part = copy.copy(self)
        part.y = self.y - scores
        return part, np.zeros_like(scores)

    def cap(self, losses: Array, in_range: Array) -> float:
        """A target far from all others has a loss that no good model changes much, and such can fill the range.

        Where most rows are fitted exactly the usual loss is 0, and a share of a constant model's stands in for it.
        """
        of_constant = self.values(np.broadcast_to(self.neutral(), self.y.shape)) - self.least
        usual = nonzero_medians(of_constant.clip(0)[:, None])[0]
        counted, of_all = np.median(losses[in_range]) - self.least, np.median(losses) - self.least
        return self.least + max(_UNUSUAL * min(counted, _UNUSUAL**2 * of_all), usual / _UNUSUAL**2)

    def first_step(self, scores: Array) -> float:
        """Half of Polyak's step for a typical row."""
        losses, slopes = self.values(scores).sum(), np.square(self.gradient(scores)).sum()
        return 0.5 * float(losses / slopes) if losses and slopes else 0.5

    def correct(self, scores: Array) -> Array:
        return np.zeros(len(scores), dtype=bool)

    def merit(self, scores: Array, ranking: Ranking) -> float:
        return -ranking.rank(self.values(scores)).mean

    def is_constant(self, scores: Array) -> bool:
        return False  # a constant is a prediction like any other

    def confidence(self, scores: Array) -> Array:
        return np.zeros(len(scores))

    def neutral(self) -> Array:
        return np.median(self.y, axis=0)

    def response(self) -> Array:
        return self.y

    def numeric_targets(self) -> Array:
        return self.y

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        order = np.argsort(self.y[:, 0])
        order = order[ranking.weights[order] > 0]
        size = min(len(order), _QUANTILES)
        chosen = order[np.linspace(0, len(order) - 1, size).round().astype(int)]
        part, ranks = self.subset(chosen), ranking.subset(chosen)

        grid = np.unique(part.y[np.linspace(0, size - 1, _GRID).round().astype(int)])
        found = []
        for zoom in range(_ZOOMS):
            losses = part.of_many(np.tile(grid[:, None], (size, 1, 1)))
            values = np.einsum("ij,ij->i", ranks.shares(losses), losses)
            best = int(values.argmin())
            beside = [max(best - 1, 0), min(best + 1, len(grid) - 1)]
            found.append(grid[[best]])
            # On an even grid, it falls no further.
            if zoom and 2 * values[best] - values[beside].max() > 2 * rival:
                break
            grid = grid[beside[0]] + (grid[beside[1]] - grid[beside[0]]) * _SPACING
        return [found[0], found[-1]]  # the first is one of the targets, and so fits equal ones exactly


class Huber(Residual):
    """r^2 up to |r| = delta, the parameter, then 2 delta |r| - delta^2. An infinite one gives the squared loss."""

    code = kernels.HUBER

    @property
    def has_kinks(self) -> bool:
        return self.parameter < np.inf  # against large residuals, the bend is as sharp as one

    def of(self, residuals: Expression) -> Expression:
        import cvxpy as cp

        # No residual of a rescaled problem comes near 1e6, and so large a bound would only hurt the solver.
        return cp.square(residuals) if self.parameter > 1e6 else cp.huber(residuals, self.parameter)

    def in_units(self, unit: float) -> tuple[Self, float, float]:
        return type(self)(self.y, self.parameter / unit), unit, unit**2


class Absolute(Residual):
    code = kernels.ABSOLUTE
    kinks = np.array([[0.0, 2.0]])
    is_piecewise_linear = True

    def of(self, residuals: Expression) -> Expression:
        import cvxpy as cp

        return cp.abs(residuals)


class Pinball(Residual):
    """The parameter is the quantile q: a prediction too low costs q |r|, and one too high (1 - q) |r|."""

    code = kernels.PINBALL
    kinks = np.array([[0.0, 1.0]])
    is_piecewise_linear = True

    def of(self, residuals: Expression) -> Expression:
        import cvxpy as cp

        return cp.maximum(-self.parameter * residuals, (1 - self.parameter) * residuals)
