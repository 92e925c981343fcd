"""Exact weighted order statistics of values that stay in their blocks.

Non-negative floats are ordered as their bits are. So a histogram of the leading bits narrows the search
65,536-fold in one round, whatever the values' scale. Once few rows are left, or all that are left tie,
their distinct values come back. Ties go to the lower block, and within it to the lower row, as in memory.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._ranking.selection import SLIVER, taken_at, top_amounts
from .._support.types import Array
from . import cluster

_BITS = 16  # told apart in a round: so four rounds are the most, and a histogram stays under a megabyte
_FEW = 50_000  # rows whose values may come back, under a megabyte. Narrowing to one value doubles the rounds

Groups = Callable[..., Sequence[tuple[Array, Array]]]  # from a block to the values and weights of each group


class Threshold(NamedTuple):
    """The top of a group: all of the weight above `edge`, and in each block this much of that which ties with it."""

    edge: float
    rooms: Array

    def taken(self, values: Array, weights: Array, number: int) -> Array:
        return taken_at(values, weights, self.edge, self.rooms[number])


class _Bracket(NamedTuple):
    low: int  # the bits of its least value
    width: int  # it holds 2**width floats
    rows: int
    amount: float  # what is wanted from within it

    def inside(self, values: Array, weights: Array) -> tuple[Array, Array]:
        offsets = (values + 0.0).view(np.uint64) - np.uint64(self.low)  # adding 0 turns -0.0 into 0.0
        rows = np.flatnonzero((offsets >> np.uint64(self.width) == 0) & (weights > 0))
        return offsets[rows], weights[rows]

    @property
    def shift(self) -> int:
        return max(self.width - _BITS, 0)

    @property
    def is_narrow(self) -> bool:
        return self.rows <= _FEW or self.width == 0


def _tally(keys: Array, *amounts: Array) -> tuple[Array, ...]:
    distinct, which = np.unique(keys, return_inverse=True)
    return distinct, *(np.bincount(which, each, len(distinct)) for each in amounts)


def _histograms(*block: object, groups: Groups, brackets: list[_Bracket]) -> list[tuple[Array, ...]]:
    found: list[tuple[Array, ...]] = []
    for bracket, group in zip(brackets, groups(*block), strict=True):
        offsets, weights = bracket.inside(*group)
        bins = (offsets >> np.uint64(bracket.shift)).view(np.int64)
        counts = np.bincount(bins)
        used = np.flatnonzero(counts)
        found.append((used, np.bincount(bins, weights)[used], counts[used]))
    return found


def _merged(*parts: list[tuple[Array, ...]]) -> list[tuple[Array, ...]]:
    return [_tally(*map(np.concatenate, zip(*group, strict=True))) for group in zip(*parts, strict=True)]


def _narrowed(bracket: _Bracket, histogram: tuple[Array, ...], sliver: float) -> _Bracket:
    bins, weights, counts = histogram
    if bracket.is_narrow:
        return bracket
    reached = weights[::-1].cumsum()
    place = min(int(np.searchsorted(reached, bracket.amount - sliver)), len(bins) - 1)
    low, above = bracket.low + (int(bins[-1 - place]) << bracket.shift), reached[place - 1] if place else 0
    return _Bracket(low, bracket.shift, int(counts[-1 - place]), bracket.amount - above)


def _candidates(*block: object, groups: Groups, brackets: list[_Bracket]) -> list[tuple[Array, ...]]:
    return [_tally(*bracket.inside(*group)) for bracket, group in zip(brackets, groups(*block), strict=True)]


def _threshold(bracket: _Bracket, candidates: Sequence[tuple[Array, ...]]) -> Threshold:
    offsets, weights = map(np.concatenate, zip(*candidates, strict=True))
    values = (offsets + np.uint64(bracket.low)).view(float)
    numbers = np.repeat(np.arange(len(candidates)), [len(c[0]) for c in candidates])
    taken = top_amounts(values, weights, bracket.amount)
    edge = float(values[taken > 0].min(initial=np.inf) if taken.any() else values.max())
    tied = values == edge
    return Threshold(
        edge, np.bincount(numbers[tied], np.where(taken == weights, np.inf, taken)[tied], len(candidates))
    )


def thresholds(
    groups: Groups, columns: Sequence[cluster.Blocks], amounts: Sequence[float], n: int, total: float
) -> list[Threshold]:
    """The threshold that takes each amount from its group. No value may be negative, and no amount 0."""
    brackets = [_Bracket(0, 63, n, amount) for amount in amounts]
    while not all(bracket.is_narrow for bracket in brackets):
        found = cluster.map_reduce(_histograms, *columns, combine=_merged, groups=groups, brackets=brackets)
        brackets = [
            _narrowed(b, histogram, SLIVER * total) for b, histogram in zip(brackets, found, strict=True)
        ]
    found = (
        cluster.gathered(cluster.each(_candidates, *columns, groups=groups, brackets=brackets))
        if brackets
        else []
    )
    return [_threshold(bracket, [block[group] for block in found]) for group, bracket in enumerate(brackets)]
