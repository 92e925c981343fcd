"""A convex ranking with its kinks rounded off over a width mu, and the shares that it allows.

By Lemma 1 a top sum is the least over lam of  count lam + sum_i w_i [s_i - lam]+.  Smoothing replaces [t]+ by
(t + sqrt(t^2 + 4 mu^2)) / 2, and leaves lam as one more variable for Newton's method.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._support.compiling import compiled, inner
from .._support.sizes import SCORE_WORK
from .._support.threads import map_blocks
from .._support.types import Array


class SmoothedLosses(NamedTuple):
    """One entry for each row. Losses may have kinks of their own."""

    values: Array  # without smoothing
    added: Array  # by smoothing
    gaps: Array  # what that adds to the duality gap


class SmoothedSum(NamedTuple):
    """The ranking at some losses and some lam.

    Its Hessian in the losses is diag(rates), plus sign * C'C for each of the `couplings`. Raising lam acts like
    lowering every loss.
    """

    value: float
    sharp: float  # the value with no smoothing at all, which is at least the ranking's own
    gap: float  # what all smoothing adds to the duality gap
    shares: Array  # the value's derivative in each loss
    rates: Array
    couplings: tuple[tuple[int, sp.csr_array], ...] = ()

    def share_changes(self, changes: Array) -> Array:
        """To first order, for these changes in the losses."""
        return sum((sign * ((C @ changes) @ C) for sign, C in self.couplings), start=self.rates * changes)


@dataclass(frozen=True, eq=False)
class Smoothing(ABC):
    count: float
    has_threshold: bool  # whether lam is a variable

    @property
    def has_kinks(self) -> bool:
        return self.has_threshold

    @abstractmethod
    def at(self, losses: SmoothedLosses, lam: float, mu: float) -> SmoothedSum: ...

    @abstractmethod
    def nearest_shares(self, guess: Array) -> Array:
        """Shares that the ranking allows, once they are scaled down to a sum of at most `count`.

        Rows may lie in blocks, so that sum is left to the caller. Less than `count` will do, as no loss is negative.
        """


@inner
def rounded(t: float, mu: float) -> tuple[float, float, float]:
    """[t]+ is smoothed to (t + sqrt(t^2 + 4 mu^2)) / 2: what that adds, its change of slope, its curvature."""
    root = math.sqrt(t * t + 4 * mu * mu)
    near = 2 * mu * mu / (root + abs(t))
    return near, near / root, 2 * mu * mu / (root * root * root)


@compiled
def _smoothed_top(
    losses: SmoothedLosses, weights: Array, lam: float, ranked: bool, mu: float, shares: Array, rates: Array
) -> tuple[float, float, float]:
    """The sums of the smoothed [s - lam]+, of the sharp one, and of the gaps. Unless `ranked`, of s itself."""
    smooth, sharp, gaps = 0.0, 0.0, 0.0
    for i in range(len(shares)):
        value, gap = losses.values[i], losses.gaps[i]
        excess, share, rate = value + losses.added[i] - lam, 1.0, 0.0
        if ranked:
            height, tail, rate = rounded(excess, mu)
            share = 1 - tail if excess > 0 else tail
            gap = share * gap + tail * abs(excess)
            excess, value = max(excess, 0.0) + height, max(value - lam, 0.0)
        weight = weights[i]
        shares[i], rates[i] = weight * share, weight * rate
        smooth, sharp, gaps = smooth + weight * excess, sharp + weight * value, gaps + weight * gap
    return smooth, sharp, gaps


@dataclass(frozen=True, eq=False)
class TopSumSmoothing(Smoothing):
    weights: Array

    def at(self, losses: SmoothedLosses, lam: float, mu: float) -> SmoothedSum:
        shares, rates = np.empty((2, len(losses.values)))

        def task(rows: slice) -> Array:
            part = SmoothedLosses(*(column[rows] for column in losses))
            return np.array(
                _smoothed_top(
                    part, self.weights[rows], lam, self.has_threshold, mu, shares[rows], rates[rows]
                )
            )

        smooth, sharp, gap = sum(map_blocks(task, len(shares), SCORE_WORK), np.zeros(3))
        return SmoothedSum(smooth + self.count * lam, sharp + self.count * lam, gap, shares, rates)

    def nearest_shares(self, guess: Array) -> Array:
        return guess.clip(0, self.weights)
