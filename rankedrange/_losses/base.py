"""What the solver needs to know of a loss.

A loss holds the targets of n rows and maps their (n, L) scores to n values, none negative. A convex
one is written twice, as a code for the kernels and for cvxpy; tests hold the two equal.
"""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from .._data.scores import spread
from .._ranking.base import Ranking
from .._ranking.smoothing import SmoothedLosses
from .._support.sizes import SCORE_WORK
from .._support.threads import map_blocks
from .._support.types import Array, Expression
from . import kernels
from .smoothing import RowTerms, lines_below, smoothed_rows

_RUN = 256  # rows whose margins are gathered at a time, and stay in cache


class Tangents(NamedTuple):
    """The linear function offset + <slopes, scores[rows]>, which a surrogate subtracts."""

    rows: Array
    slopes: Array
    offset: float

    def at(self, scores: Array) -> float:
        return self.offset + float((self.slopes * scores[self.rows]).sum())


class Rescaled(NamedTuple):
    """A loss as a conic solver should see it: of (scores - origin) / unit, with values in `size`s."""

    loss: "ConvexLoss"
    relative: bool = False  # whether the origin is the given scores, rather than 0
    unit: float = 1.0
    size: float = 1.0


def kept_by_class(ranking: Ranking, classes: Array, count: int) -> Array:
    """What a constant model keeps of each of `count` classes. One m for all of them comes from the rarest."""
    sizes = np.bincount(classes, ranking.weights, count)
    if ranking.limits is not None:
        return sizes - ranking.limits
    sizes[sizes.argmin()] = max(sizes.min() - ranking.m, 0)
    return sizes


class Loss(ABC):
    """The targets `y` are (n, L). The defaults here are those of a classifier."""

    y: Array
    convex = True
    has_expression = True
    has_hessian = False  # whether the kernel can smooth it, as Newton's method needs
    is_piecewise_linear = False  # whether it is the larger of two straight lines in its one score
    shift_invariant = False  # whether adding one number to all of a row's scores changes nothing
    solved = 1e-9  # without a penalty, a mean loss this low will do; the logistic loss only ever nears 0
    underflow = 1e-100  # a mean loss this low is 0, since its powers are
    least = 0.0  # no score gives a row a lower loss

    @property
    def shape(self) -> tuple[int, ...]:
        return self.y.shape

    @property
    def width(self) -> int:
        """L, the number of scores in a row."""
        return self.shape[1]

    @property
    def in_blocks(self) -> bool:
        """Whether an objective with this loss has too many scores to hold, and gives them as `Scores`."""
        return False

    @property
    def has_kinks(self) -> bool:
        return not self.has_hessian or (not self.shift_invariant and len(self.kernel().kinks) > 0)

    def subset(self, rows: Array | slice) -> Self:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        part = copy.copy(self)
        part.y = self.y[rows]
        return part

    @abstractmethod
    def kernel(self) -> kernels.KernelLoss: ...

    def _evaluate(self, scores: Array, slopes: Array) -> Array:
        loss, scores, values = self.kernel(), np.ascontiguousarray(scores), np.empty(len(scores))

        def task(rows: slice) -> None:
            kernels.row_losses(
                loss, rows.start, scores[rows], values[rows], slopes[rows], np.empty(self.width)
            )

        list(map_blocks(task, len(scores), SCORE_WORK * self.width))
        return values

    def unclipped(self, scores: Array) -> Array:
        """The losses before clipping at 0; how far below 0 tells how safely a row is solved."""
        return self._evaluate(scores, np.empty((0, self.width)))

    def of_many(self, scores: Array) -> Array:
        """The (models, n) losses of (n, models, L) scores, which are overwritten with their slopes."""
        loss, (n, models, labels) = self.kernel(), scores.shape
        values = np.empty((models, n))

        def task(rows: slice) -> None:
            kernels.many_losses(
                loss, rows.start, min(rows.stop, n), scores, values, np.empty(labels), np.empty(_RUN)
            )

        list(map_blocks(task, n, SCORE_WORK * models * labels))
        return values

    def values(self, scores: Array) -> Array:
        losses = self.unclipped(scores)
        return np.maximum(losses, 0, out=losses)

    @abstractmethod
    def majorize(self, scores: Array, surrogate: str, weights: Array) -> tuple["ConvexLoss", Tangents | None]:
        """A convex loss that, less the tangents, lies above this one and touches it at `scores`."""

    @abstractmethod
    def plain(self) -> "ConvexLoss":
        """The loss whose average gives the `average` start."""

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        """Intercepts among which is the best for zero weights. A search may give up once it cannot beat `rival`."""
        return []

    def cap(self, losses: Array, in_range: Array) -> float:
        """Given all losses, and a mask of those in the range: the most that one loss counts for in a tolerance.

        A classifier needs none, since its F ends no higher than a constant model's.
        """
        return np.inf

    def thresholds(self, scores: Array) -> tuple[Array, Array] | None:
        """Each row's lam and lam_hat, where the loss is itself a ranked range."""
        return None

    def regrouped(self, before: Array, after: Array) -> Array | None:
        """Mask of the rows in which other labels are set aside than before, if the loss sets any aside."""
        return None

    def classes(self) -> Array | None:
        """Each row's class index, where rows have one."""
        return None

    def correct(self, scores: Array) -> Array:
        """Mask of the rows that are classified right."""
        return self.y[np.arange(len(scores)), scores.argmax(axis=1)] > 0

    def merit(self, scores: Array, ranking: Ranking) -> float:
        """What validation maximises."""
        return float(np.average(self.correct(scores), weights=ranking.weights))

    def is_constant(self, scores: Array) -> bool:
        """Whether the scores differ by no more than a solver's rounding, so that predictions are noise."""
        return bool(spread(scores) <= 1e-6)

    def confidence(self, scores: Array) -> Array:
        """How sure the model is of each row. Where that is extreme, the loss is straight."""
        return np.abs(scores[:, 0]) if self.width == 1 else np.ptp(scores, axis=1)

    def curvatures(self, ranking: Ranking) -> Array:
        """(L,) rough means of the loss's curvature in each score. Only their ratios to the penalty's matter much."""
        return np.full(self.width, 0.1)

    def neutral(self) -> Array:
        """The intercepts from which a fit sets out."""
        return np.zeros(self.width)

    def response(self) -> Array:
        """(n, L) targets for a least-squares fit that roughly resembles a fit of this loss."""
        return np.where(self.y > 0, 1.0, -1.0)

    def numeric_targets(self) -> Array | None:
        """The targets, if they are measurements: a row can then be far out in them, and d + 1 rows fix a fit."""
        return None


class ConvexLoss(Loss):
    @abstractmethod
    def expression(self, scores: Expression) -> Expression:
        """`values` of an (n, L) cvxpy expression."""

    def gradient(self, scores: Array) -> Array:
        """(n, L) gradient of `unclipped`."""
        slopes = np.empty(scores.shape)
        self._evaluate(scores, slopes)
        return slopes

    def tangent(self, scores: Array, rows: Array, weights: Array) -> Tangents:
        """The weighted sum of the tangents of these rows' losses at `scores`."""
        part, f = self.subset(rows), scores[rows]
        values, amounts = part.values(f), weights[rows]
        slopes = part.gradient(f) * (amounts * (values > 0))[:, None]
        return Tangents(rows, slopes, float((amounts * values).sum() - (slopes * f).sum()))

    @property
    def slope_rounding(self) -> float:
        """The size of the terms that cancel in a slope near 0."""
        return float(self.kernel().kinks[:, 1].sum())

    def smoothed(self, scores: Array, mu: float) -> tuple[SmoothedLosses, RowTerms]:
        """With each kink rounded off, so that it lies at most mu higher."""
        loss, (n, width) = self.kernel(), scores.shape
        losses, terms = SmoothedLosses(*np.empty((3, n))), RowTerms(*np.empty((2, n, width)))

        def task(rows: slice) -> None:
            smoothed_rows(loss, rows.start, min(rows.stop, n), scores, mu, losses, terms, np.empty(width))

        list(map_blocks(task, n, SCORE_WORK * width))
        return losses, terms

    def low_rank(self, rows: RowTerms) -> list[tuple[int, Array]]:
        """A row's Hessian in its scores is diag(curvature), plus sign * v v' for each of these (sign, v)."""
        return []

    def relative_to(self, scores: Array) -> tuple["ConvexLoss", Array]:
        """A loss and scores that give the same values, and to which small changes can be added without rounding."""
        return self, scores

    def minorant(self, scores: Array, slopes: Array, accuracy: float) -> tuple[Array, Array]:
        """A plane below each row's loss, with these slopes if there is one: its height at `scores`, and its slopes.

        It lies within `accuracy` of the highest such plane. This is the form for losses of a margin or a residual.
        """
        loss, heights, slopes = self.kernel(), np.empty(len(scores)), slopes.copy()

        def task(rows: slice) -> None:
            lines_below(loss, rows.start, scores[rows], slopes[rows], accuracy, heights[rows])

        list(map_blocks(task, len(scores), 4 * SCORE_WORK * self.width))
        return heights, slopes

    def majorize(self, scores: Array, surrogate: str, weights: Array) -> tuple["ConvexLoss", Tangents | None]:
        return self, None

    def plain(self) -> "ConvexLoss":
        return self

    def rescaled(self, scores: Array, typical: Array) -> Rescaled:
        """Freed of the targets' units, as judged by the `typical` rows. Margins have none."""
        return Rescaled(self)

    def first_step(self, scores: Array) -> float:
        """A step size for SGD on whitened features, in the units of the scores and the loss."""
        return 0.5 if self.width == 1 else 0.25
