"""What a task does with one block, with the same losses and compiled passes as in memory."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._base.types import Array
from .._losses.base import ConvexLoss, Tilt
from . import blocks
from .selection import Cut
from .table import Targets, weights_of


class Reading(NamedTuple):
    """How a block's targets become a loss and weights, and which of its rows are set aside together."""

    loss: Callable[[Array], ConvexLoss]
    factors: Array | None
    groups: tuple[int | None, ...]  # the classes that have an m, or None for all rows


def scores(block: Any, number: int, theta: Array) -> Array:
    design = blocks.design(block, number)
    return np.empty((0, len(theta))) if design is None else design.scores(theta)


def along(start: Array, end: Array, t: float) -> Array:
    return start + t * (end - start)


class Ranked:
    """One block at one point. `aside` holds a cut for each group."""

    def __init__(self, number: int, targets: Targets, f: Array, reading: Reading, aside: list[Cut]) -> None:
        self.number, self.y, self.scores, self._reading, self._aside = number, targets.y, f, reading, aside
        self.loss, self.weights = reading.loss(targets.y), weights_of(targets, reading.factors)
        self.losses = self.values(f)

    def values(self, f: Array) -> Array:
        """A loss that has diverged ranks first."""
        return np.nan_to_num(self.loss.values(f), copy=False, nan=np.inf, posinf=np.inf)

    def groups(self) -> list[tuple[Array, Array]]:
        return [
            (self.losses, self.weights if c is None else self.weights * (self.y == c))
            for c in self._reading.groups
        ]

    @cached_property
    def trimmed(self) -> Array:
        pairs = zip(self._aside, self.groups(), strict=True)
        return sum((cut.taken(*group, self.number) for cut, group in pairs), np.zeros(len(self.y)))

    def set_aside(self) -> Array:
        return (self.trimmed == self.weights) & (self.trimmed > 0)

    def rest(self) -> list[tuple[Array, Array]]:
        return [(self.losses, self.weights - self.trimmed)]

    def summary(self, top: Cut | None, classes: int) -> tuple[float, Array, Array]:
        """The range's sum, its least loss, and what is set aside of each class."""
        taken = top_of(*self.rest()[0], top, self.number)
        aside = np.bincount(self.y, self.trimmed, classes) if classes else np.empty(0)
        return weighted_sum(self.losses, taken), self.losses[taken > 0].min(initial=np.inf), aside

    def surrogate(self, lam: float | None) -> tuple[Array, Tilt | None]:
        """The weight kept of each row, and the tangents. Given `lam`, what is set aside above it is linearized."""
        if lam is None:
            return self.weights - self.trimmed, None
        linearized = self.trimmed * (self.losses >= lam)
        tilt = self.loss.tangent(self.scores, np.flatnonzero(linearized), linearized)
        return np.where(linearized > 0, self.weights, self.weights - self.trimmed), tilt

    def kept(self, lam: float | None) -> tuple[int, float]:
        amounts = self.surrogate(lam)[0]
        return int(np.count_nonzero(amounts)), float(amounts.sum())

    def moved(self, f: Array, lam: float | None) -> list[tuple[Array, Array]]:
        return [(self.values(f), self.surrogate(lam)[0])]

    def top_sum(self, f: Array, lam: float | None, top: Cut | None) -> float:
        """The surrogate's top sum at the scores f, less its tangents."""
        (amounts, tilt), values = self.surrogate(lam), self.values(f)
        total = weighted_sum(values, top_of(values, amounts, top, self.number))
        return total if tilt is None else total - tilt.offset - float((tilt.slopes * f[tilt.rows]).sum())

    def entered(self, f: Array, aside: list[Cut], sliver: float) -> int:
        """The rows of which more is set aside at the scores f."""
        later = Ranked(
            self.number, Targets(self.y, self.weights), f, self._reading._replace(factors=None), aside
        )
        return int(np.count_nonzero(later.trimmed > self.trimmed + sliver))


def top_of(values: Array, weights: Array, top: Cut | None, number: int) -> Array:
    return weights if top is None else top.taken(values, weights, number)


def weighted_sum(values: Array, amounts: Array) -> float:
    rows = np.flatnonzero(amounts)
    return float((amounts[rows] * values[rows]).sum())


def on_ranked(
    number: int, targets: Targets, f: Array, *more: Any, at: tuple[Reading, list[Cut]], run: Any
) -> Any:
    """`run` of a block's `Ranked`, and of its entries in any `more` columns."""
    with np.errstate(all="ignore"):
        return run(Ranked(number, targets, f, *at), *more)
