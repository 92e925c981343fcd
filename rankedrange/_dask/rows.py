"""What a task does with one block, with the same losses and compiled passes as in memory."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from .._losses.base import ConvexLoss, Tangents
from .._problems.blocks import KeptRows
from .._support.types import Array, Matrix
from . import blocks
from .selection import Threshold
from .table import Targets, weights_of

T = TypeVar("T")


class Layout(NamedTuple):
    """How a block's targets become a loss and weights, and which of its rows are set aside together."""

    loss: Callable[[Array], ConvexLoss]
    factors: Array | None
    groups: tuple[int | None, ...]  # the classes that have an m, or None for all rows


class Scored(NamedTuple):
    """What is held of a block at a point."""

    scores: Array
    losses: Array  # one that has diverged is infinite, and so ranks first


def _with_losses(f: Array, targets: Targets, layout: Layout) -> Scored:
    losses = layout.loss(targets.y).values(f)
    return Scored(f, np.fmin(losses, np.inf, out=losses))


def scored(X: Matrix, number: int, targets: Targets, theta: Array, layout: Layout) -> Scored:
    return _with_losses(blocks.scores(X, number, theta), targets, layout)


def along(start: Scored, end: Scored, targets: Targets, t: float, layout: Layout) -> Scored:
    return _with_losses(start.scores + t * (end.scores - start.scores), targets, layout)


class Block:
    """One block at one point. There is a threshold for each group."""

    def __init__(
        self, number: int, targets: Targets, at: Scored, layout: Layout, thresholds: list[Threshold]
    ) -> None:
        self.number, self.y, self._layout, self._thresholds = number, targets.y, layout, thresholds
        (self.scores, self.losses), self.weights = at, weights_of(targets, layout.factors)

    @cached_property
    def loss(self) -> ConvexLoss:
        return self._layout.loss(self.y)

    def groups(self) -> list[tuple[Array, Array]]:
        return [
            (self.losses, self.weights if c is None else self.weights * (self.y == c))
            for c in self._layout.groups
        ]

    @cached_property
    def trimmed(self) -> Array:
        pairs = zip(self._thresholds, self.groups(), strict=True)
        return sum(
            (threshold.taken(*group, self.number) for threshold, group in pairs), np.zeros(len(self.y))
        )

    def set_aside(self) -> Array:
        return (self.trimmed == self.weights) & (self.trimmed > 0)

    def rest(self) -> list[tuple[Array, Array]]:
        return [(self.losses, self.weights - self.trimmed)]

    def summary(self, top: Threshold | None, classes: int) -> tuple[float, Array, Array]:
        """The range's sum, its least loss, and what is set aside of each class."""
        taken = top_of(*self.rest()[0], top, self.number)
        aside = np.bincount(self.y, self.trimmed, classes) if classes else np.empty(0)
        return (
            weighted_sum(self.losses, taken),
            np.where(taken > 0, self.losses, np.inf).min(initial=np.inf),
            aside,
        )

    def surrogate(self, lam: float | None) -> tuple[Array, Tangents | None]:
        """The weight kept of each row, and the tangents. What is set aside above `lam` is linearized."""
        if lam is None:
            return self.weights - self.trimmed, None
        linearized = self.trimmed * (self.losses >= lam)
        tangents = self.loss.tangent(self.scores, np.flatnonzero(linearized), linearized)
        return np.where(linearized > 0, self.weights, self.weights - self.trimmed), tangents

    def kept_weights(self, lam: float | None) -> Array:
        return self.surrogate(lam)[0]

    def kept_weight(self, lam: float | None) -> float:
        return float(self.kept_weights(lam).sum())

    def on_kept(self, X: Matrix, at: Scored, lam: float | None, task: Callable[[KeptRows], T]) -> T | None:
        """`task` of the kept rows with their scores at another point, if there are any."""
        amounts, design = self.kept_weights(lam), blocks.trusted(X)
        if design is None or len(kept := np.flatnonzero(amounts)) == 0:
            return None
        return task(KeptRows(design.subset(kept), self.loss.subset(kept), amounts[kept], at.scores[kept]))

    def linear_term(self, X: Matrix, lam: float) -> Array | None:
        tangents, design = self.surrogate(lam)[1], blocks.trusted(X)
        return None if design is None or tangents is None else design.combine(tangents.rows, tangents.slopes)

    def tangents_at(self, at: Scored, lam: float | None) -> float:
        tangents = self.surrogate(lam)[1]
        return 0.0 if tangents is None else tangents.at(at.scores)

    def top_gradient(self, X: Matrix, at: Scored, lam: float | None, top: Threshold | None) -> Array | None:
        """A subgradient of the surrogate's top sum at another point."""
        shares, design = top_of(at.losses, self.kept_weights(lam), top, self.number), blocks.trusted(X)
        tangents = self.loss.tangent(at.scores, np.flatnonzero(shares), shares)
        return None if design is None else design.combine(tangents.rows, tangents.slopes)

    def moved(self, at: Scored, lam: float | None) -> list[tuple[Array, Array]]:
        return [(at.losses, self.kept_weights(lam))]

    def top_sum(self, at: Scored, lam: float | None, top: Threshold | None) -> float:
        """The surrogate's top sum at another point, less its tangents."""
        amounts, tangents = self.surrogate(lam)
        total = weighted_sum(at.losses, top_of(at.losses, amounts, top, self.number))
        return total if tangents is None else total - tangents.at(at.scores)

    def entered(self, at: Scored, thresholds: list[Threshold], sliver: float) -> int:
        """The rows of which more is set aside at another point."""
        later = Block(
            self.number, Targets(self.y, self.weights), at, self._layout._replace(factors=None), thresholds
        )
        return int(np.count_nonzero(later.trimmed > self.trimmed + sliver))


def top_of(values: Array, weights: Array, top: Threshold | None, number: int) -> Array:
    return weights if top is None else top.taken(values, weights, number)


def weighted_sum(values: Array, amounts: Array) -> float:
    return float((amounts * np.where(amounts > 0, values, 0)).sum())


def on_block(
    number: int,
    targets: Targets,
    f: Scored,
    *more: object,
    at: tuple[Layout, list[Threshold]],
    run: Callable[..., T],
) -> T:
    """`run` of a block's `Block`, and of its entries in any `more` columns."""
    with np.errstate(all="ignore"):
        return run(Block(number, targets, f, *at), *more)
