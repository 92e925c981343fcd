"""Ranks over groups: a ranking of rows, applied to the groups' mean losses.

A row then has the part of its group's share that it has of the group's mean. To the rest of the solver it is a row
whose weight is that part of its group's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._support.types import Array, Expression
from .base import Majorant, Ranked, Ranking
from .convex import ConvexRanking, fixed_sum
from .rows import RowRanking
from .smoothing import SmoothedLosses, SmoothedSum, Smoothing

_LEAST_GROUPS = 50  # in the range of a sample. With fewer, it takes a part of the rows of more groups


@dataclass(frozen=True, eq=False)
class Grouping:
    index: Array  # each row's group
    parts: Array  # each row's weight in its group's mean
    count: int

    @classmethod
    def of(cls, index: Array, weights: Array | None, count: int) -> "Grouping":
        sizes = np.bincount(index, weights, count)
        return cls(index, (1 if weights is None else weights) / np.where(sizes > 0, sizes, 1)[index], count)

    @cached_property
    def matrix(self) -> sp.csr_array:
        """(groups, rows). A row without weight has no entry, so its loss may be anything."""
        rows = np.flatnonzero(self.parts)
        return sp.csr_array((self.parts[rows], (self.index[rows], rows)), shape=(self.count, len(self.index)))

    def means(self, values: Array) -> Array:
        return self.matrix @ values

    def sums(self, amounts: Array) -> Array:
        return np.bincount(self.index, amounts, self.count)

    def spread(self, amounts: Array) -> Array:
        """Each row's part of its group's amount."""
        return amounts[self.index] * self.parts


@dataclass(frozen=True, eq=False)
class GroupRanking(Ranking):
    groups: RowRanking
    grouping: Grouping
    labels: Array | None = None  # the user's, of the groups

    @classmethod
    def of(cls, groups: RowRanking, grouping: Grouping, labels: Array | None = None) -> "GroupRanking":
        weights = grouping.spread(groups.weights)
        amounts = len(weights), groups.total, groups.k, groups.m, None
        return cls(*amounts, weights, groups.spectrum, groups, grouping, labels)

    @property
    def is_flat(self) -> bool:
        return False

    @property
    def rises(self) -> bool:
        return self.groups.rises

    @property
    def ignored_share(self) -> float:
        return self.groups.ignored_share

    @property
    def counts_all_kept(self) -> bool:
        return self.groups.counts_all_kept

    @property
    def fixes_shares(self) -> bool:
        return self.groups.fixes_shares

    @property
    def conic_size(self) -> int:
        return self.groups.conic_size

    @cached_property
    def _leaders(self) -> tuple[Array, Array]:
        """The groups that have weight, and one row of each that has."""
        matrix = self.grouping.matrix
        groups = np.flatnonzero(np.diff(matrix.indptr))
        return groups, matrix.indices[matrix.indptr[groups]]

    def of_groups(self, trimmed: Array) -> Array:
        """What is set aside of each group. It is read from one row, since a sum over its rows would not be exact."""
        (groups, rows), amounts = self._leaders, np.zeros_like(self.groups.weights)
        amounts[groups] = trimmed[rows] / self.weights[rows] * self.groups.weights[groups]
        return amounts

    def of_rows(self, trimmed: Array) -> Array:
        """The inverse of `of_groups`."""
        sizes = np.where(self.groups.weights > 0, self.groups.weights, 1)
        return (trimmed / sizes)[self.grouping.index] * self.weights

    def labels_of(self, rows: Array) -> Array | None:
        """Those of the groups to which a mask of rows belongs."""
        return None if self.labels is None else self.labels[self.grouping.sums(rows) > 0]

    def rank(self, losses: Array) -> Ranked:
        return self.groups.rank(self.grouping.means(losses))

    def shares(self, losses: Array) -> Array:
        return (
            self.groups.shares(np.ascontiguousarray(self.grouping.means(losses.T).T)) @ self.grouping.matrix
        )

    def trimmed(self, losses: Array, lam_hat: float | None = None) -> Array:
        return self.of_rows(self.groups.trimmed(self.grouping.means(losses), lam_hat))

    def majorize(self, losses: Array, trimmed: Array, lam: float, surrogate: str) -> Majorant:
        top, linearized = self.groups.majorize(
            self.grouping.means(losses), self.of_groups(trimmed), lam, surrogate
        )
        amounts = self.grouping.spread(top.weights)
        rows = fixed_sum(amounts) if top.takes_all else GroupSum(amounts, top.count, top, self.grouping)
        return Majorant(rows, self.grouping.spread(linearized))

    def averaged(self) -> "GroupRanking":
        return GroupRanking.of(self.groups.averaged(), self.grouping)

    def subset(self, rows: Array) -> "GroupRanking":
        """A group that has any of the rows keeps its weight, and has their mean loss."""
        index, parts = self.grouping.index[rows], self.grouping.parts[rows]
        is_present = np.bincount(index, parts, self.groups.n) > 0
        groups = self.groups if is_present.all() else self.groups.subset(np.flatnonzero(is_present))
        return GroupRanking.of(groups, Grouping.of((is_present.cumsum() - 1).clip(0)[index], parts, groups.n))

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        """Of whole groups where they are small, since the mean of a few of a group's rows is too widely spread."""
        count = self.groups.n
        share = min(max(size / self.n, _LEAST_GROUPS / (count * self.range_share)), 1)
        rows = np.flatnonzero((rng.permutation(count) < share * count)[self.grouping.index])
        return rows[rng.random(len(rows)) < size / (self.n * share)]


@dataclass(frozen=True, eq=False)
class GroupSum(ConvexRanking):
    """A convex ranking of the `groups`' mean losses."""

    groups: ConvexRanking
    grouping: Grouping

    @property
    def takes_all(self) -> bool:
        return False

    @cached_property
    def _of_kept(self) -> Grouping:
        """Of the kept rows, among the kept groups."""
        index = (self.groups.kept.cumsum() - 1)[self.grouping.index[self.rows]]
        return Grouping(index, self.grouping.parts[self.rows], self.groups.size)

    def of(self, losses: Array, least: float = -np.inf) -> tuple[float, float]:
        return self.groups.of(self.grouping.means(np.maximum(losses, least)))

    def shares(self, losses: Array) -> Array:
        """Only linear models have groups, and a loss of theirs that is given as below 0 is 0."""
        return self.grouping.spread(self.groups.shares(self.grouping.means(np.maximum(losses, 0))))

    def ascended(self, shares: Array, change: Array) -> Array:
        grouping = self.grouping
        return grouping.spread(self.groups.ascended(grouping.sums(shares), grouping.means(change)))

    def smoothing(self) -> Smoothing:
        groups = self.groups.smoothing()
        return GroupSmoothing(groups.count, groups.has_threshold, groups, self._of_kept)

    def expression(self, losses: Expression) -> Expression:
        return self.groups.expression(self._of_kept.matrix @ losses)


@dataclass(frozen=True, eq=False)
class GroupSmoothing(Smoothing):
    groups: Smoothing
    grouping: Grouping

    @property
    def has_kinks(self) -> bool:
        return self.groups.has_kinks

    def at(self, losses: SmoothedLosses, lam: float, mu: float) -> SmoothedSum:
        """The Hessian in the rows' losses is M' H M, where M takes the means and H is the groups' own."""
        M = self.grouping.matrix
        top = self.groups.at(SmoothedLosses(*map(self.grouping.means, losses)), lam, mu)
        scaled = sp.csr_array(
            (M.data * np.repeat(np.sqrt(top.rates), np.diff(M.indptr)), M.indices, M.indptr), M.shape
        )
        couplings = ((1, scaled), *((sign, C @ M) for sign, C in top.couplings))
        return top._replace(
            shares=self.grouping.spread(top.shares), rates=np.zeros(M.shape[1]), couplings=couplings
        )

    def nearest_shares(self, guess: Array) -> Array:
        return self.grouping.spread(self.groups.nearest_shares(self.grouping.sums(guess)))
