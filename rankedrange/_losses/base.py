"""What the solver needs to know of a loss.

A loss holds the targets of n rows and maps their (n, L) scores to n values, none negative. It is
written three times over, for NumPy, for cvxpy and as a code for the kernel; tests hold them equal.
"""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from .._base.types import Array


class Tilt(NamedTuple):
    """The linear function offset + <slopes, scores[rows]>, which a surrogate subtracts."""

    rows: Array
    slopes: Array
    offset: float


class Loss(ABC):
    """The targets `y`, one entry or one row of entries for each row of the data."""

    y: Array
    convex = True
    regression = False

    @property
    def width(self) -> int:
        """L, the number of scores in a row."""
        return 1 if self.y.ndim == 1 else self.y.shape[1]

    def subset(self, rows: Array) -> Self:
        part = copy.copy(self)
        part.y = self.y[rows]
        return part

    @abstractmethod
    def unclipped(self, scores: Array) -> Array:
        """The losses before clipping at 0; how far below 0 tells how safely a row is solved."""

    def values(self, scores: Array) -> Array:
        return np.maximum(self.unclipped(scores), 0)

    @abstractmethod
    def majorize(self, scores: Array, surrogate: str) -> tuple["ConvexLoss", Tilt | None]:
        """A convex loss that, less the tilt, lies above this one and touches it at `scores`."""

    @abstractmethod
    def plain(self) -> "ConvexLoss":
        """The loss whose average gives the `average` start."""

    @abstractmethod
    def constants(self, k: int, m: int) -> list[Array]:
        """Intercepts among which is the best for zero weights, under the range (k, m) over rows."""

    @abstractmethod
    def merits(self, scores: Array) -> Array:
        """For each row, what validation averages: 1 if it is predicted right, or minus its loss."""

    def response(self) -> Array:
        """(n, L) targets for a least-squares fit that roughly resembles a fit of this loss."""
        return self.y[:, None] if self.y.ndim == 1 else 2.0 * self.y - 1

    def classes(self) -> Array | None:
        """Each row's class index, where rows have one."""
        return None

    def ignored(self, scores: Array) -> Array | None:
        """(n, L) mask of the labels that the loss sets aside within each row, if it does."""
        return None


class ConvexLoss(Loss):
    @abstractmethod
    def gradient(self, scores: Array) -> Array:
        """(n, L) gradient of `unclipped`."""

    @abstractmethod
    def expression(self, scores: Any) -> Any:
        """`values` of an (n, L) cvxpy expression."""

    @abstractmethod
    def kernel(self) -> tuple[int, float, Array, Array]:
        """(code, parameter, targets, label marks), as the kernel reads them."""

    def majorize(self, scores: Array, surrogate: str) -> tuple["ConvexLoss", Tilt | None]:
        return self, None

    def plain(self) -> "ConvexLoss":
        return self

    def tangent(self, scores: Array, rows: Array) -> Tilt:
        """The summed tangents of these rows' losses at `scores`."""
        part, f = self.subset(rows), scores[rows]
        values = part.values(f)
        slopes = part.gradient(f) * (values > 0)[:, None]
        return Tilt(rows, slopes, float(values.sum() - (slopes * f).sum()))


def scalar_kernel(code: int, y: Array, parameter: float = 0.0) -> tuple[int, float, Array, Array]:
    return code, parameter, y, np.empty((0, 0), dtype=np.int8)
