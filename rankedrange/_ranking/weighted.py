"""The range over rows that have weights, or whose classes each set aside their own worst.

A row of weight 3 is that row three times over. Ranks are then cumulative weight, and a row on the edge
of the range counts in part. With a limit for each class, each class first sets aside that much of its
own largest losses, and the range is the k - m largest of all that are left.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._support import checks
from .._support.types import Array
from .range import Range, Ranking, TopSum

_SORTED = 2000  # rows, below which sorting is faster than halving
SLIVER = 1e-13  # of the total: what is left of a sum of weights by rounding


def _threshold(values: Array, weights: Array, amount: float) -> float:
    """The value at which the weight from the top reaches `amount`. Halving at the median takes linear time."""
    while len(values) > _SORTED:
        pivot = np.partition(values, len(values) // 2)[len(values) // 2]
        upper, lower = values > pivot, values < pivot
        through = weights.sum(where=~lower)
        if weights.sum(where=upper) >= amount and upper.any():
            values, weights = values[upper], weights[upper]
        elif through >= amount or not lower.any():
            return float(pivot)
        else:
            values, weights, amount = values[lower], weights[lower], amount - through
    order = np.argsort(-values)
    return float(values[order[min(int(np.searchsorted(weights[order].cumsum(), amount)), len(order) - 1)]])


def top_amounts(values: Array, weights: Array, amount: float) -> Array:
    """How much of each row's weight is within the top `amount`. Ties go to the lower index."""
    sliver = SLIVER * weights.sum()
    if amount <= sliver or amount >= weights.sum() - sliver:
        return weights * (amount > sliver)
    edge = _threshold(values, weights, amount - sliver)
    return taken_at(values, weights, edge, amount - (weights * (values > edge)).sum())


def taken_at(values: Array, weights: Array, edge: float, room: float) -> Array:
    """All of the weight above `edge`, and of that which ties with it as much as there is `room` for, in order."""
    taken, tied, sliver = weights * (values > edge), np.flatnonzero(values == edge), SLIVER * weights.sum()
    left = room - (weights[tied].cumsum() - weights[tied])
    taken[tied] = np.where(left >= weights[tied] - sliver, weights[tied], left * (left > sliver))
    return taken


def _sum_and_least(values: Array, amounts: Array) -> tuple[float, float]:
    rows = np.flatnonzero(amounts)
    return float((amounts[rows] * values[rows]).sum()), float(values[rows].min(initial=np.inf))


@dataclass(frozen=True, eq=False)
class WeightedTopSum(TopSum):
    amounts: Array  # each row's weight, less what is set aside

    @property
    def weights(self) -> Array:
        return self.amounts

    @cached_property
    def takes_all(self) -> bool:
        return bool(self.count >= self.amounts.sum() * (1 - 10 * SLIVER))

    def of(self, losses: Array, least: float = -np.inf) -> tuple[float, float]:
        losses = np.maximum(losses, least)
        total, lam = _sum_and_least(losses, self.shares(losses))
        return total, 0.0 if self.takes_all else lam

    def shares(self, losses: Array) -> Array:
        return self.amounts if self.takes_all else top_amounts(losses, self.amounts, self.count)


@dataclass(frozen=True, eq=False)
class WeightedRange(Range):
    row_weights: Array
    classes: Array | None = None  # each row's class index, and
    limits: Array | None = None  # each class's m, if they have their own

    @property
    def weights(self) -> Array:
        return self.row_weights

    @cached_property
    def total(self) -> float:
        return float(self.row_weights.sum())

    @cached_property
    def _groups(self) -> list[tuple[Any, float]]:
        if self.classes is None or self.limits is None:
            return [(slice(None), self.m)]
        return [(np.flatnonzero(self.classes == c), self.limits[c]) for c in np.flatnonzero(self.limits)]

    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        amounts = np.zeros(self.n)
        for rows, amount in self._groups:
            amounts[rows] = top_amounts(losses[rows], self.row_weights[rows], amount)
        return amounts

    def wholly(self, trimmed: Array) -> Array:
        return (trimmed == self.row_weights) & (trimmed > 0)

    def entered(self, before: Array, after: Array) -> Array:
        return after > before + SLIVER * self.total

    def rank(self, losses: Array) -> Ranking:
        trimmed = self.trimmed(losses)
        total, lam = _sum_and_least(losses, top_amounts(losses, self.row_weights - trimmed, self.size))
        return Ranking(
            np.nan if np.isnan(losses).any() else total / self.size, lam, _sum_and_least(losses, trimmed)[1]
        )

    def shares(self, losses: Array) -> Array:
        return (
            np.array([top_amounts(row, self.row_weights - self.trimmed(row), self.size) for row in losses])
            / self.size
        )

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> tuple[TopSum, Array]:
        # A class's outliers can lie below lam. Those are in no top sum, so they are dropped either way.
        linearized = trimmed * (losses >= lam) * (surrogate == "linearize")
        amounts = np.where(linearized > 0, self.row_weights, self.row_weights - trimmed)
        return WeightedTopSum(amounts > 0, self.size + linearized.sum(), amounts), linearized

    def averaged(self) -> Range:
        return WeightedRange(self.n, self.total, 0, self.row_weights)

    def subset(self, rows: Array) -> Range:
        weights = self.row_weights[rows]
        if self.classes is None or self.limits is None:
            return same_shares(self, weights)
        return same_class_shares(
            self,
            self.limits,
            np.bincount(self.classes, self.row_weights, len(self.limits)),
            weights,
            self.classes[rows],
        )

    def kept_by_class(self, classes: Array, count: int) -> Array:
        if self.limits is None:
            return super().kept_by_class(classes, count)
        return np.bincount(classes, self.row_weights, count) - self.limits

    def could_set_aside(self, sizes: Array) -> Array:
        return super().could_set_aside(sizes) & (self.limits is None)


def same_shares(rows: Range, weights: Array) -> Range:
    """The range that takes the same shares of other rows."""
    scale = weights.sum() / rows.total
    return WeightedRange(len(weights), rows.k * scale, rows.m * scale, weights)


def same_class_shares(rows: Range, limits: Array, sizes: Array, weights: Array, classes: Array) -> Range:
    """`same_shares`, where classes of these `sizes` have these `limits`."""
    limits = limits * np.bincount(classes, weights, len(limits)) / np.where(sizes > 0, sizes, 1)
    size = rows.size / (rows.total - rows.m) * (weights.sum() - limits.sum())
    return WeightedRange(len(weights), limits.sum() + size, limits.sum(), weights, classes, limits)


def _class_limits(name: str, m: Mapping[Any, Any], labels: list[Any], sizes: Array, whole: bool) -> Array:
    limits = np.zeros(len(labels))
    for label, given in m.items():
        if label not in labels:
            raise ValueError(f"{name} names the unknown class {label!r}: the classes are {labels}.")
        c = labels.index(label)
        limits[c] = checks.amount(f"{name}[{label!r}]", given, sizes[c], whole)
        if limits[c] >= sizes[c] and limits[c] > 0:
            raise ValueError(
                f"{name}[{label!r}]={given} sets aside all of that class, whose size is {sizes[c]:g}: it must be less."
            )
    return limits


class Amounts(NamedTuple):
    k: Any
    m: Any
    limits: Array | None  # each class's m, if they have their own


def checked_amounts(
    k: Any, m: Any, total: float, whole: bool, classes: tuple[Array, Array] | None, prefix: str = ""
) -> Amounts:
    """From a user's k and m, for rows of this `total` weight. `classes` is the labels and the weight of each."""
    limits = None
    if isinstance(m, Mapping):
        if classes is None:
            raise ValueError(
                f"{prefix}m={m!r} is not allowed: a limit for each class needs one class for each row."
            )
        limits = _class_limits(prefix + "m", m, classes[0].tolist(), classes[1], whole)
    top = checks.amount(prefix + "k", k, total, whole)
    aside = checks.amount(prefix + "m", m, total, whole) if limits is None else float(limits.sum())
    if not aside < top <= total * (1 + SLIVER):
        raise ValueError(
            f"{prefix}k={k} and {prefix}m={m} are {top:g} and {aside:g} of a total weight of {total:g}: "
            f"the range needs 0 <= {prefix}m < {prefix}k <= that total. "
            "An integer is an amount of weight, and a float a share of it."
        )
    return Amounts(int(top), int(aside), limits) if whole else Amounts(min(top, total), aside, limits)


def checked_range(
    n: int, k: Any, m: Any, weights: Array | None, classes: tuple[Array, Array] | None, prefix: str = ""
) -> Range:
    """From a user's k and m, which errors name with `prefix`. `classes` is the labels and each row's index."""
    if weights is None and not isinstance(m, Mapping):
        return Range(n, *checks.rank_range(k, m, n, prefix))
    weights = np.ones(n) if weights is None else weights
    sizes = None if classes is None else (classes[0], np.bincount(classes[1], weights))
    top, aside, limits = checked_amounts(k, m, float(weights.sum()), checks.are_whole(weights), sizes, prefix)
    return WeightedRange(
        n, top, aside, weights, None if limits is None or classes is None else classes[1], limits
    )
