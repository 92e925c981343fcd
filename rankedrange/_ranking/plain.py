"""The range over rows that count once each."""

import math
from dataclasses import dataclass

import numpy as np

from .._support.types import Array
from .convex import TopSum
from .selection import largest, select, top_shares
from .weights import Majorant, Ranking, RankWeights


@dataclass(frozen=True, eq=False)
class PlainRanks(RankWeights):
    k: int
    m: int

    @property
    def size(self) -> int:
        return self.k - self.m

    def rank(self, losses: Array) -> Ranking:
        total, lam, lam_hat = select(losses, self.k, self.m)
        return Ranking(float(total) / self.size, float(lam), float(lam_hat))

    def shares(self, losses: Array) -> Array:
        """Rows that tie at an edge of the range share their weight."""
        return (top_shares(losses, self.k) - top_shares(losses, self.m)) / self.size

    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        return largest(losses, self.m, lam_hat)

    def wholly(self, trimmed: Array) -> Array:
        return trimmed

    def entered(self, before: Array, after: Array) -> Array:
        return after & ~before

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> Majorant:
        if surrogate == "trim":
            return Majorant(TopSum(~trimmed, self.size), np.zeros(self.n, dtype=bool))
        return Majorant(TopSum(np.ones(self.n, dtype=bool), self.k), trimmed)

    def averaged(self) -> RankWeights:
        return PlainRanks(self.n, self.n, 0)

    def subset(self, rows: Array) -> RankWeights:
        """Rounded so that no outlier lacks a place."""
        m = min(math.ceil(self.m * len(rows) / self.n), len(rows) - 1)
        return PlainRanks(len(rows), max(math.ceil(self.k * len(rows) / self.n), m + 1), m)
