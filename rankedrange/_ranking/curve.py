"""A spectrum over the weight of one range: H(c) is what the largest losses weigh, up to a cumulative weight of c.

Sorted downwards, with cumulative weights c_i, a row's share is H(c_i) - H(c_(i-1)). H is level after its last
knot. If it is concave, the sum is the most that q . s can be over the shares q in which no set of rows
has more than H of its weight.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from .._support.types import Array
from .selection import SLIVER, are_counts
from .spectrum import Spectrum

_STRAIGHT = 1e-12  # of its height: a curve that lies this near to a concave, convex or straight one is that
_ROUNDING = 16 * np.finfo(float).eps  # of its height: a bend this small is no kink
_MOST_CELLS = 2**22  # for whole weights, which may sum to far more than there are rows


def _height(spectrum: Spectrum, size: float, weight: Array) -> Array:
    """G can be infinitely steep at 1, so a sum of weights that rounding has left short of `size` counts as that."""
    return size * spectrum(np.where(weight < size * (1 - 10 * SLIVER), weight / size, 1))


class Projection(NamedTuple):
    """The allowed shares nearest to some values. The arrays are in `order`, from the largest value down."""

    order: Array
    shares: Array
    edges: Array  # of the blocks of neighbours that pool their shares
    shortfall: float  # of shares . values from the sum itself


@dataclass(frozen=True, eq=False)
class Curve:
    knots: Array
    heights: Array
    # H itself, if ranks can fall between knots. Else lines will do.
    between: Callable[[Array], Array] | None = None

    @classmethod
    def of(cls, spectrum: Spectrum, size: float, has_whole_weights: bool) -> "Curve":
        """Over a range of this `size`."""
        has_whole_ranks = has_whole_weights and size == round(size) <= _MOST_CELLS
        table = spectrum.table(round(size) if has_whole_ranks else None)
        between = None if has_whole_ranks else partial(_height, spectrum, size)
        return cls(np.linspace(0, size, len(table)), size * table, between)

    @classmethod
    def top_sum(cls, count: float) -> "Curve":
        return cls(np.array([0.0, count]), np.array([0.0, count]))

    @property
    def height(self) -> float:
        return float(self.heights[-1])

    def at(self, weight: Array) -> Array:
        return np.interp(weight, self.knots, self.heights) if self.between is None else self.between(weight)

    @cached_property
    def slopes(self) -> Array:
        return np.diff(self.heights) / np.diff(self.knots)

    def _has_slopes(self, slopes: Array) -> bool:
        drift = ((slopes - self.slopes) * np.diff(self.knots)).cumsum()
        return bool(np.abs(drift).max() <= _STRAIGHT * self.height)

    @property
    def is_straight(self) -> bool:
        return bool(np.abs(self.heights - self.knots).max() <= _STRAIGHT * self.height)

    @cached_property
    def is_concave(self) -> bool:
        return self._has_slopes(isotonic_regression(self.slopes, increasing=False).x)

    def concave_part(self, is_cut: bool) -> "Curve | None":
        """The flattest concave curve whose removal leaves a convex one. If `is_cut`, rows lie past the last knot."""
        if self.is_concave:
            return self
        last = self.slopes[-1] * is_cut
        if self._has_slopes(isotonic_regression(self.slopes).x):
            return Curve(self.knots[[0, -1]], self.knots[[0, -1]] * last) if last else None
        drops = np.append(np.maximum(-np.diff(self.slopes), 0), last)
        slopes = drops[::-1].cumsum()[::-1]
        return Curve(self.knots, np.append(0, (slopes * np.diff(self.knots)).cumsum()))

    def after(self, lead: float) -> "Curve":
        """With its first slope for `lead` more weight."""

        def longer(weight: Array) -> Array:
            return np.minimum(weight, lead) * self.slopes[0] + self.at(np.maximum(weight - lead, 0))

        knots = np.append(0, self.knots[1:] + lead)
        return Curve(knots, longer(knots), longer)

    def top_sums(self, most: int) -> tuple[Array, Array]:
        """A concave curve as a weighted sum of top sums: their counts and factors.

        With more than `most` kinks it is drawn through fewer, and so lies a little lower.
        """
        drops = -np.diff(self.slopes, append=0)
        knots = self.knots[1:][drops * np.diff(self.knots).min() > _ROUNDING * self.height]
        knots = np.append(0, knots[:: -(len(knots) // most + 1)][::-1] if len(knots) > most else knots)
        slopes = np.diff(self.at(knots)) / np.diff(knots)
        return knots[1:], np.maximum(-np.diff(slopes, append=0), 0)

    @cached_property
    def _whole_shares(self) -> Array:
        return np.diff(self.at(np.arange(np.ceil(self.knots[-1]) + 1)))

    def in_order(self, weights: Array) -> Array:
        """The shares of rows with these weights, from the largest loss down."""
        n = len(weights)
        if are_counts(weights):
            return np.append(self._whole_shares[:n], np.zeros(max(n - len(self._whole_shares), 0)))
        return np.maximum(np.diff(self.at(weights.cumsum()), prepend=0), 0)

    def sum(self, values: Array, weights: Array) -> tuple[float, float]:
        """And the least value that counts."""
        if are_counts(weights):
            ranked, shares = np.sort(values)[::-1], self.in_order(weights)
        else:
            order = np.argsort(values)[::-1]
            ranked, shares = values[order], self.in_order(weights[order])
        last = len(shares) - int(np.argmax(shares[::-1] > 0))
        return float(np.einsum("i,i->", shares[:last], ranked[:last])), float(ranked[last - 1])

    def shares(self, values: Array, weights: Array) -> Array:
        """Rows that tie split theirs by their weights, none of which may be 0."""
        order, shares = np.argsort(values)[::-1], np.empty(len(values))
        ranked, weights = values[order], weights[order]
        found, is_new = self.in_order(weights), np.append(True, ranked[1:] != ranked[:-1])
        if not is_new.all():
            tie = is_new.cumsum() - 1
            found = weights * (np.bincount(tie, found) / np.bincount(tie, weights))[tie]
        shares[order] = found
        return shares

    def projection(self, values: Array, weights: Array, width: float = 1.0) -> Projection:
        """For a concave curve: the shares q that maximise  q . values - width sum(q^2 / weights) / 2.

        They are the nearest to weights * values / width. In the order of the values that is an isotonic regression.
        """
        order = np.argsort(values)[::-1]
        values, weights = values[order], weights[order]
        sharp = self.in_order(weights)
        edges = isotonic_regression(
            values / width - sharp / weights, weights=weights, increasing=False
        ).blocks
        starts, sizes = edges[:-1], np.diff(edges)
        # Small, so that no digits are lost to a small width.
        below = values - np.repeat(values[starts], sizes)
        level = np.add.reduceat(sharp - weights * below / width, starts) / np.add.reduceat(weights, starts)
        shares = np.maximum(weights * (np.repeat(level, sizes) + below / width), 0)
        return Projection(order, shares, edges, max(float((sharp - shares) @ below), 0.0))

    def nearest(self, guess: Array, weights: Array) -> Array:
        """The shares that a concave curve allows, as near as can be to a `guess`."""
        found, shares = self.projection(guess / weights, weights), np.empty(len(guess))
        shares[found.order] = found.shares
        return shares
