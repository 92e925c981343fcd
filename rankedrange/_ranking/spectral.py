"""The range with a spectrum: a flat range says what is set aside, and a curve weighs the ranks that follow.

Any curve is a concave one plus a convex one. The first gives a convex sum of the losses. The second gives a concave
sum, which lies below its tangent: the sum with each row's share held fixed. Where a fixed share is negative, that much
of the row's loss is replaced by its own tangent, as in the paper.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._support import checks
from .._support.types import Array
from .convex import fixed_sum
from .curve import Curve
from .selection import SLIVER
from .spectral_sum import SpectralSum, top_sums_for
from .spectrum import Spectrum
from .weights import Amounts, Majorant, Ranking, RankWeights

_MOST_CELLS = 2**22  # for whole weights, which may sum to far more than there are rows
_TERM_SIZE = 4  # one row in one top sum costs a conic solver about as much as this many entries of X
_NO_SHARE = 1e-9  # of the largest: what rounding leaves of a difference of shares


def _height(spectrum: Spectrum, size: float, weight: Array) -> Array:
    """G can be infinitely steep at 1, so a sum of weights that rounding has left short of `size` counts as that."""
    return size * spectrum(np.where(weight < size * (1 - 10 * SLIVER), weight / size, 1))


def shaped(flat: RankWeights, spectrum: Spectrum | None) -> RankWeights:
    """`flat` itself, unless the spectrum weighs its ranks unequally."""
    if spectrum is None:
        return flat
    size = flat.size
    has_whole_ranks = flat.weights is None or (
        size == round(size) <= _MOST_CELLS and checks.are_whole(flat.weights)
    )
    table = spectrum.table(round(size) if has_whole_ranks else None)
    curve = Curve(
        np.linspace(0, size, len(table)),
        size * table,
        None if has_whole_ranks else partial(_height, spectrum, size),
    )
    return flat if curve.is_straight else SpectralRanks(flat.n, flat.k, flat.m, flat, spectrum, curve)


@dataclass(frozen=True, eq=False)
class SpectralRanks(RankWeights):
    flat: RankWeights
    spectrum: Spectrum
    curve: Curve

    @property
    def weights(self) -> Array | None:
        return self.flat.weights

    @property
    def amounts(self) -> Amounts:
        return self.flat.amounts

    @property
    def total(self) -> float:
        return self.flat.total

    @property
    def is_flat(self) -> bool:
        return False

    @property
    def rises(self) -> bool:
        return not self.curve.is_concave

    @cached_property
    def ignored_share(self) -> float:
        """Also the most weight that the largest losses lack."""
        lacking = float((self.curve.knots - self.curve.heights).max()) if self.rises else 0.0
        return self.trimmed_share + lacking / self.total

    @property
    def counts_all_kept(self) -> bool:
        return False

    @cached_property
    def _concave(self) -> Curve | None:
        return self.curve.concave_part(not self.flat.counts_all_kept)

    @property
    def fixes_shares(self) -> bool:
        return self._concave is None

    @property
    def has_top_sums(self) -> bool:
        return self.fixes_shares

    @cached_property
    def conic_size(self) -> int:
        return (
            0 if self._concave is None else _TERM_SIZE * self.n * len(top_sums_for(self._concave, self.n)[0])
        )

    def _kept(self, trimmed: Array) -> tuple[Array, Array | None]:
        """A mask of the rows of which some is left, and how much of each row is, unless rows count once each."""
        if self.weights is None:
            return ~trimmed, None
        left = self.weights - trimmed
        return left > 0, left

    def _shares(self, curve: Curve, losses: Array, trimmed: Array) -> Array:
        kept, left = self._kept(trimmed)
        return SpectralSum(kept, curve.height, curve, left).shares(losses)

    def rank(self, losses: Array) -> Ranking:
        mean, lam, lam_hat = self.flat.rank(losses)
        if np.isfinite(mean):
            kept, left = self._kept(self.trimmed(losses, lam_hat))
            mean = SpectralSum(kept, self.size, self.curve, left).of(losses)[0] / self.size
        return Ranking(mean, lam, lam_hat)

    def shares(self, losses: Array) -> Array:
        return np.array([self._shares(self.curve, row, self.trimmed(row)) for row in losses]) / self.size

    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        return self.flat.trimmed(losses, lam_hat)

    def wholly(self, trimmed: Array) -> Array:
        return self.flat.wholly(trimmed)

    def entered(self, before: Array, after: Array) -> Array:
        return self.flat.entered(before, after)

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> Majorant:
        curve, fixed, linearized = self._concave, None, np.zeros(self.n)
        if curve is None:
            return Majorant(fixed_sum(self._shares(self.curve, losses, trimmed)), linearized)
        if self.rises:
            rest = self._shares(self.curve, losses, trimmed) - self._shares(curve, losses, trimmed)
            rest[np.abs(rest) < _NO_SHARE * np.abs(rest).max()] = 0
            fixed, linearized = np.maximum(rest, 0), np.maximum(-rest, 0)
        kept, left = self._kept(trimmed)
        # A class's outliers can lie below kept rows, and are then dropped either way.
        if surrogate == "linearize":
            leading = trimmed & ~kept if left is None else trimmed * (losses >= losses[kept].max())
            kept, left = self._kept(trimmed ^ leading if left is None else trimmed - leading)
            curve, linearized = curve.after(leading.sum()), linearized + curve.slopes[0] * leading
        count = curve.height + (0 if fixed is None else fixed.sum())
        return Majorant(SpectralSum(kept, count, curve, left, fixed), linearized)

    def rising_pairs(self, losses: Array, trimmed: Array) -> Array:
        kept, left = self._kept(trimmed)
        rows = np.flatnonzero(kept)
        rows = rows[np.argsort(-losses[rows])]
        weights = np.ones(len(rows)) if left is None else left[rows]
        each = self.curve.in_order(len(rows), weights) / weights
        upper = np.flatnonzero(np.diff(each) > SLIVER * self.size)
        return np.column_stack([rows[upper], rows[upper + 1]])

    def averaged(self) -> RankWeights:
        return self.flat.averaged()

    def subset(self, rows: Array) -> RankWeights:
        return self.shaping(self.flat.subset(rows))

    def shaping(self, flat: RankWeights) -> RankWeights:
        return shaped(flat, self.spectrum)
