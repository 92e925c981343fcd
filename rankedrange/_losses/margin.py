"""Losses of the margin t = y f, with y = -1 or +1. With several classes, the sum over one-versus-rest margins."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize

from .._ranking.base import Ranking
from .._support.types import Array, Expression
from . import kernels
from .base import ConvexLoss, kept_by_class
from .labels import log_shares


def signs(index: Array, classes: int) -> Array:
    """(n, 1) for two classes, else (n, classes)."""
    return np.where(index[:, None] == np.arange(int(classes == 2), classes), 1.0, -1.0)


class Margin(ConvexLoss):
    code: ClassVar[int]
    kinks = np.empty((0, 2))
    has_hessian = True

    def __init__(self, y: Array) -> None:
        self.y = y

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(self.code, y=self.y, kinks=self.kinks)

    @abstractmethod
    def of(self, margins: Expression) -> Expression:
        """The loss of each entry of a cvxpy vector."""

    def expression(self, scores: Expression) -> Expression:
        import cvxpy as cp

        return sum(self.of(cp.multiply(self.y[:, j], scores[:, j])) for j in range(self.width))

    def classes(self) -> Array:
        return (self.y[:, 0] > 0).view(np.int8) if self.width == 1 else self.y.argmax(axis=1)

    def correct(self, scores: Array) -> Array:
        return ((scores > 0) == (self.y > 0))[:, 0] if self.width == 1 else super().correct(scores)

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        """A constant gives each class one loss, so the search needs only one row of each."""
        present, firsts = np.unique(self.classes(), return_index=True)
        one_each = self.subset(firsts)
        sizes = kept_by_class(ranking, self.classes(), max(self.width, 2))[present]

        def top_sum(b: Array) -> float:
            losses = one_each.values(np.tile(b, (len(firsts), 1)))
            order = np.argsort(-losses)
            return float(np.diff(np.minimum(sizes[order].cumsum(), ranking.size), prepend=0) @ losses[order])

        return [minimize(top_sum, self.neutral(), method="Powell", tol=1e-10).x]


class Hinge(Margin):
    """For two classes only."""

    code = kernels.HINGE
    kinks = np.array([[1.0, 1.0]])

    def of(self, margins: Expression) -> Expression:
        import cvxpy as cp

        return cp.pos(1 - margins)

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        return [np.array([1.0 if kept_by_class(ranking, self.classes(), 2).argmax() else -1.0])]


class SquaredHinge(Margin):
    code = kernels.SQUARED_HINGE

    def of(self, margins: Expression) -> Expression:
        import cvxpy as cp

        return cp.square(cp.pos(1 - margins))


class Logistic(Margin):
    """For two classes only."""

    code = kernels.LOGISTIC

    def of(self, margins: Expression) -> Expression:
        import cvxpy as cp

        return cp.logistic(-margins)

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        return [np.diff(log_shares(kept_by_class(ranking, self.classes(), 2), ranking.size))]
