"""The ranking of rows: their weights, perhaps a limit for each class, and perhaps a spectrum.

A row on the edge of the range counts in part. With a limit for each class, each class first sets aside that much of
its own largest losses, and the range is the k - m largest of all that are left. A spectrum then weighs the range's
ranks, by a `Curve`.

Any curve is a concave one plus a convex one. The first gives a convex sum of the losses. The second gives a concave
sum, which lies below its tangent: the sum with each row's share held fixed. Where a fixed share is negative, that much
of the row's loss is replaced by its own tangent, as in the paper.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._support import checks
from .._support.types import Array
from .base import Majorant, Range, Ranked, Ranking
from .convex import TopSum, fixed_sum
from .curve import Curve
from .selection import are_counts, largest, select, shares_of_models, sum_and_least, top_amounts, unit_weights
from .spectral import SpectralSum, top_sums_for
from .spectrum import Spectrum

_TERM_SIZE = 4  # one row in one top sum costs a conic solver about as much as this many entries of X
_NO_SHARE = 1e-9  # of the largest: what rounding leaves of a difference of shares


@dataclass(frozen=True, eq=False)
class RowRanking(Ranking):
    classes: Array | None = None  # each row's class index, if they have `limits`

    @classmethod
    def plain(cls, n: int, k: int, m: int, spectrum: Spectrum | None = None) -> "RowRanking":
        """Of rows that count once each."""
        return cls(n, n, k, m, None, unit_weights(n), spectrum)

    @classmethod
    def mean(cls, weights: Array) -> "RowRanking":
        """The plain mean of rows with these weights."""
        total = weights.sum().item()
        return cls(len(weights), total, total, 0, None, weights, None)

    @classmethod
    def like(
        cls,
        other: Range,
        weights: Array,
        spectrum: Spectrum | None = None,
        classes: tuple[Array, Array] | None = None,
    ) -> "RowRanking":
        """The `other` range's shares of rows with these weights.

        It keeps a limit for each class if it is given `classes`: each new row's, and the weight that each had before.
        """
        n, total = len(weights), weights.sum().item()
        if other.limits is not None and classes is not None:
            index, before = classes
            limits = other.limits * np.bincount(index, weights, len(before)) / np.where(before > 0, before, 1)
            size = other.size / (other.total - other.m) * (total - limits.sum())
            return cls(n, total, limits.sum() + size, limits.sum(), limits, weights, spectrum, index)
        k, m = other.k * total / other.total, other.m * total / other.total
        if not are_counts(weights):
            return cls(n, total, total if other.k >= other.total else k, m, None, weights, spectrum)
        aside = min(math.ceil(m), n - 1)  # rounded up, so that no outlier lacks a place
        return cls.plain(n, min(max(math.ceil(k), aside + 1), n), aside, spectrum)

    def __post_init__(self) -> None:
        _ = self.curve  # a spectrum that is faulty at these ranks is refused at once

    @cached_property
    def curve(self) -> Curve | None:
        """None if the range's ranks weigh the same."""
        if self.spectrum is None:
            return None
        curve = Curve.of(self.spectrum, self.size, checks.are_whole(self.weights))
        return None if curve.is_straight else curve

    @cached_property
    def _concave_part(self) -> Curve | None:
        return None if self.curve is None else self.curve.concave_part(self.k < self.total)

    @property
    def is_flat(self) -> bool:
        return self.curve is None

    @property
    def rises(self) -> bool:
        return self.curve is not None and not self.curve.is_concave

    @property
    def counts_all_kept(self) -> bool:
        return self.is_flat and super().counts_all_kept

    @property
    def fixes_shares(self) -> bool:
        return self.counts_all_kept if self.is_flat else self._concave_part is None

    @cached_property
    def ignored_share(self) -> float:
        """What is set aside, and the most weight that a spectrum takes from the largest losses."""
        curve = self.curve
        lacking = float((curve.knots - curve.heights).max()) if curve is not None and self.rises else 0.0
        return (self.m + lacking) / self.total

    @cached_property
    def conic_size(self) -> int:
        concave = self._concave_part
        return 0 if concave is None else _TERM_SIZE * self.n * len(top_sums_for(concave, self.n)[0])

    @cached_property
    def pools(self) -> list[tuple[Array | slice, float]]:
        """The sets of rows that each set aside their own worst, and how much."""
        if self.classes is None or self.limits is None:
            return [(slice(None), self.m)]
        return [(np.flatnonzero(self.classes == c), self.limits[c]) for c in np.flatnonzero(self.limits)]

    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        if are_counts(self.weights):
            return largest(losses, int(self.m), lam_hat).view(self.weights.dtype)
        amounts = np.zeros(self.n)
        for rows, amount in self.pools:
            amounts[rows] = top_amounts(losses[rows], self.weights[rows], amount)
        return amounts

    def rank(self, losses: Array) -> Ranked:
        trimmed = None
        if are_counts(self.weights):
            total, lam, lam_hat = map(float, select(losses, int(self.k), int(self.m)))
        else:
            trimmed = self.trimmed(losses)
            total, lam = sum_and_least(losses, top_amounts(losses, self.weights - trimmed, self.size))
            total, lam_hat = np.nan if np.isnan(losses).any() else total, sum_and_least(losses, trimmed)[1]
        if self.curve is not None and np.isfinite(total):
            left = self.weights - (self.trimmed(losses, lam_hat) if trimmed is None else trimmed)
            total = SpectralSum(left, self.size, self.curve).of(losses)[0]
        return Ranked(total / self.size, lam, lam_hat)

    def shares(self, losses: Array) -> Array:
        if are_counts(self.weights) and self.curve is None:  # all models at once, and ties share their weight
            return shares_of_models(losses, int(self.k), int(self.m))
        return np.array([self._top(self.weights - self.trimmed(s)).shares(s) for s in losses]) / self.size

    def _top(self, left: Array) -> TopSum | SpectralSum:
        """The range's sum, as one over what is `left` of the rows."""
        return TopSum(left, self.size) if self.curve is None else SpectralSum(left, self.size, self.curve)

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> Majorant:
        left, curve = self.weights - trimmed, self._concave_part
        # A class's outliers can lie below rows that count. They are in no top sum, so they are dropped either way.
        restored = np.zeros_like(trimmed)
        if surrogate == "linearize":
            restored = trimmed * (losses >= (lam if self.is_flat else losses[left > 0].max()))
        amounts = np.where(restored > 0, self.weights, left) if surrogate == "linearize" else left
        if self.is_flat:
            return Majorant(TopSum(amounts, self.size + restored.sum().item()), restored)
        if curve is None:
            return Majorant(fixed_sum(self._top(left).shares(losses)), np.zeros(self.n))
        fixed = np.zeros(self.n)
        if self.rises:
            fixed = self._top(left).shares(losses) - SpectralSum(left, curve.height, curve).shares(losses)
            fixed[np.abs(fixed) < _NO_SHARE * np.abs(fixed).max()] = 0
        linearized, fixed = np.maximum(-fixed, 0) + curve.slopes[0] * restored, np.maximum(fixed, 0)
        curve = curve.after(restored.sum()) if restored.any() else curve
        return Majorant(SpectralSum(amounts, curve.height + fixed.sum(), curve, fixed), linearized)

    def thinned(self, losses: Array, spare: float, stride: int) -> tuple[Array, "RowRanking"] | None:
        if self.limits is not None:
            return None
        weights, more = self.weights.astype(float), spare * self.total
        last = np.clip(np.einsum("i,i->", weights, losses > 0), self.m, self.k)
        above = top_amounts(losses, weights, self.m - more) > 0
        below = top_amounts(losses, weights, last + more) == 0
        for far in (above, below):
            few = np.flatnonzero(far)[::stride]
            standing_in = weights[few] * (np.einsum("i,i->", weights, far) / (weights[few].sum() or 1))
            weights[far], weights[few] = 0, standing_in
        rows = np.flatnonzero(weights > 0)
        return rows, self.like(self, weights[rows], self.spectrum)

    def averaged(self) -> "RowRanking":
        return replace(self, k=self.total, m=0, limits=None, spectrum=None, classes=None)

    def subset(self, rows: Array) -> "RowRanking":
        classes = (
            None if self.classes is None else (self.classes[rows], np.bincount(self.classes, self.weights))
        )
        return self.like(self, self.weights[rows], self.spectrum, classes)
