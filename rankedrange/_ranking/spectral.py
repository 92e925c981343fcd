"""The convex ranking of a spectrum whose weights fall, and its smoothed form.

The sum is the most that q . s can be over the allowed shares q. Smoothing subtracts mu sum(q^2 / w) / 2 inside that
maximum. Rows whose losses nearly tie then form blocks, and trade shares within them.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._support.types import Array, Expression
from .convex import ConvexRanking
from .curve import Curve, Projection
from .smoothing import SmoothedLosses, SmoothedSum, Smoothing

_LEAST_TERMS = 100  # top sums that cvxpy may be given, however few the rows


def top_sums_for(curve: Curve, rows: int) -> tuple[Array, Array]:
    """Those that cvxpy is given. They are exact for rows that count once each."""
    return curve.top_sums(max(rows, _LEAST_TERMS))


@dataclass(frozen=True, eq=False)
class SpectralSum(ConvexRanking):
    """The kept rows' sorted losses weighed by a concave `curve`, plus a `fixed` share of each."""

    curve: Curve
    fixed: Array | None = None

    @property
    def takes_all(self) -> bool:
        return False

    def of(self, losses: Array, least: float = -np.inf) -> tuple[float, float]:
        kept = np.maximum(losses[self.kept], least)
        total, lam = self.curve.sum(kept, self.weights[self.kept])
        return total if self.fixed is None else total + float((self.fixed[self.kept] * kept).sum()), lam

    def shares(self, losses: Array) -> Array:
        shares = np.zeros(len(losses))
        shares[self.kept] = self.curve.shares(losses[self.kept], self.weights[self.kept])
        return shares if self.fixed is None else shares + self.fixed

    def ascended(self, shares: Array, change: Array) -> Array:
        fixed = 0.0 if self.fixed is None else self.fixed
        return self._ascended_under(self.curve, shares - fixed, change) + fixed

    def smoothing(self) -> Smoothing:
        fixed = np.zeros(self.size) if self.fixed is None else self.fixed[self.kept]
        return SpectralSmoothing(self.count, False, self.curve, self.kept_weights, fixed)

    def expression(self, losses: Expression) -> Expression:
        """Lemma 1's form for each of its top sums, with a lam of its own."""
        import cvxpy as cp

        weights, (counts, factors) = self.kept_weights, top_sums_for(self.curve, self.size)
        # A top sum of all rows has no threshold, and would leave its lam free.
        whole = counts >= weights.sum() * (1 - 1e-12)
        linear = factors[whole].sum() * weights + (0 if self.fixed is None else self.fixed[self.kept])
        counts, factors, total = counts[~whole], factors[~whole], linear @ losses
        if len(counts) == 0:
            return total
        lam = cp.Variable(len(counts))
        each = cp.reshape(losses, (self.size, 1), order="F") @ np.ones((1, len(counts)))
        excess = cp.pos(each - np.ones((self.size, 1)) @ cp.reshape(lam, (1, len(counts)), order="F"))
        return total + (factors * counts) @ lam + weights @ excess @ factors


@dataclass(frozen=True, eq=False)
class SpectralSmoothing(Smoothing):
    curve: Curve
    weights: Array
    fixed: Array

    @property
    def has_kinks(self) -> bool:
        return True

    def at(self, losses: SmoothedLosses, lam: float, mu: float) -> SmoothedSum:
        values = losses.values + losses.added
        found, shares = self.curve.projection(values, self.weights, mu), np.empty(len(values))
        shares[found.order] = found.shares
        spread = mu / 2 * (shares @ (shares / self.weights))
        shares += self.fixed
        total = shares @ values
        sharp = total + found.shortfall
        if losses.added.any():
            sharp = self.curve.sum(losses.values, self.weights)[0] + self.fixed @ losses.values
        rates, means = self._curvature(found, mu)
        gap = found.shortfall + float(shares @ losses.gaps)
        return SmoothedSum(total - spread, sharp, gap, shares, rates, ((-1, means),))

    def _curvature(self, found: Projection, mu: float) -> tuple[Array, sp.csr_array]:
        """In a block, a share follows its own loss less the block's mean. Alone in one, it stands still."""
        sizes = np.diff(found.edges)
        rows, sizes = found.order[np.repeat(sizes > 1, sizes)], sizes[sizes > 1]
        rates, edges = np.zeros(len(self.weights)), np.append(0, sizes.cumsum())
        rates[rows] = own = self.weights[rows] / mu
        entries = own / np.repeat(np.sqrt(np.add.reduceat(own, edges[:-1])), sizes)
        return rates, sp.csr_array((entries, rows, edges), shape=(len(sizes), len(rates)))

    def nearest_shares(self, guess: Array) -> Array:
        return self.curve.nearest(guess - self.fixed, self.weights) + self.fixed
