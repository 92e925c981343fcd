"""`RankWeights` for losses that stay in their blocks.

It answers the same questions as in memory. Where those take or give a vector with an entry for each row, these
take held blocks and give lazy arrays. That is the one way in which their signatures differ.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np

from .._losses.base import ConvexLoss
from .._ranking.arguments import checked_amounts
from .._ranking.plain import PlainRanks
from .._ranking.selection import SLIVER
from .._ranking.weighted import same_shares
from .._ranking.weights import Amounts, RankWeights
from .._support import checks
from .._support.types import Array, Limit
from . import blocks, cluster, selection
from .cluster import Blocks
from .rows import Layout, Ranked, on_ranked
from .selection import Groups, Threshold
from .table import Table, Targets, weights_of


class Trimmed(NamedTuple):
    """How much of each row is set aside: the blocks of losses, and a threshold for each class that has an m."""

    losses: Blocks
    thresholds: list[Threshold]


class BlockRanking(NamedTuple):
    """A `Ranking`, and the weight set aside of each class, which the same round of tasks finds."""

    mean: float
    lam: float
    lam_hat: float
    by_class: Array


def _summaries(*parts: tuple[float, float, Array]) -> tuple[float, float, Array]:
    totals, least, by_class = zip(*parts, strict=True)
    return sum(totals), min(least), np.sum(by_class, axis=0)


@dataclass(frozen=True, eq=False)
class BlockRanks(RankWeights):
    limits: Array | None  # each class's m, if they have their own
    table: Table
    layout: Layout

    @classmethod
    def checked(cls, table: Table, loss: Callable[[Array], ConvexLoss], k: float, m: Limit) -> "BlockRanks":
        """From a user's k and m."""
        if table.weighted or isinstance(m, Mapping):
            classes = None if table.classes is None else (table.classes, table.class_sizes)
            amounts = checked_amounts(k, m, table.total, table.whole, classes)
        else:
            amounts = Amounts(*checks.rank_range(k, m, table.n))
        groups: tuple[int | None, ...] = (None,) if amounts.m else ()
        if amounts.limits is not None:
            groups = tuple(np.flatnonzero(amounts.limits).tolist())
        return cls(table.n, *amounts, table, Layout(loss, table.factors, groups))

    @property
    def total(self) -> float:
        return self.table.total

    @property
    def amounts(self) -> Amounts:
        return Amounts(self.k, self.m, self.limits)

    def each(self, run: Callable[..., object], trimmed: Trimmed, *more: Blocks) -> Blocks:
        """Lazily, `run` of each block's `Ranked`, and of its entries in `more`."""
        columns = self.table.numbers, self.table.targets, trimmed.losses, *more
        return cluster.each(on_ranked, *columns, at=(self.layout, trimmed.thresholds), run=run)

    def select(self, run: Groups, amounts: list[float], trimmed: Trimmed, *more: Blocks) -> list[Threshold]:
        """The thresholds that take these amounts from the top of the groups that `run` gives for each block."""
        columns = self.table.numbers, self.table.targets, trimmed.losses, *more
        groups = partial(on_ranked, at=(self.layout, trimmed.thresholds), run=run)
        return selection.thresholds(groups, columns, amounts, self.n, self.total)

    def vector(self, run: Callable[..., Array], dtype: type, trimmed: Trimmed, *more: Blocks) -> da.Array:
        """`each`, as one lazy array."""
        return blocks.as_array(self.each(run, trimmed, *more), self.table.sizes, np.dtype(dtype))

    def trimmed(self, losses: Blocks) -> Trimmed:  # type: ignore[override]
        limits = [self.m if self.limits is None else float(self.limits[c]) for c in self.layout.groups]
        return Trimmed(losses, self.select(Ranked.groups, limits, Trimmed(losses, [])))

    def rank(self, trimmed: Trimmed) -> BlockRanking:  # type: ignore[override]
        top = None if self.counts_all_kept else self.select(Ranked.rest, [self.size], trimmed)[0]
        summary = partial(Ranked.summary, top=top, classes=self.table.class_count)
        total, lam, by_class = cluster.reduced(self.each(summary, trimmed), _summaries)
        lam_hat = min((threshold.edge for threshold in trimmed.thresholds), default=np.inf)
        return BlockRanking(total / self.size, float(lam), lam_hat, by_class)

    def wholly(self, trimmed: Trimmed) -> da.Array:  # type: ignore[override]
        return self.vector(Ranked.set_aside, bool, trimmed)

    def entered(self, before: Trimmed, after: Trimmed) -> int:  # type: ignore[override]
        """Counted on the workers."""
        run = partial(Ranked.entered, thresholds=after.thresholds, sliver=SLIVER * self.total)
        return cluster.reduced(self.each(run, before, after.losses)) if self.trims else 0

    def majorize(self, trimmed: Trimmed, lam: float, surrogate: str) -> "BlockTopSum":  # type: ignore[override]
        linearized_from = lam if surrogate == "linearize" and self.trims else None
        rows, weight = cluster.reduced(self.each(partial(Ranked.kept, lam=linearized_from), trimmed))
        return BlockTopSum(self, trimmed, linearized_from, rows, weight - (self.total - self.k))

    def subset(self, rows: Targets) -> RankWeights:  # type: ignore[override]
        """The same shares of some rows that are in memory."""
        if not self.table.weighted and self.limits is None:
            return PlainRanks(self.n, int(self.k), int(self.m)).subset(np.arange(len(rows.y)))
        return same_shares(self, weights_of(rows, self.table.factors).copy(), rows.y, self.table.class_sizes)


class BlockTopSum(NamedTuple):
    """The convex ranking that touches the range at an anchor. Each task works out which of its rows are kept."""

    ranks: BlockRanks
    anchor: Trimmed
    linearized_from: float | None  # what is set aside above this loss is kept, less its tangent
    kept_rows: int
    amount: float  # of the kept weight, that is summed

    def weights(self) -> da.Array:
        return self.ranks.vector(partial(Ranked.kept_weights, lam=self.linearized_from), float, self.anchor)

    def sum_and_least(self, losses: Blocks) -> tuple[float, float]:
        """The top sum of other losses, less the tangents, and the loss at its lower edge."""
        ranks, lam, top = self.ranks, self.linearized_from, None
        if not ranks.counts_all_kept:
            (top,) = ranks.select(partial(Ranked.moved, lam=lam), [self.amount], self.anchor, losses)
        total = cluster.reduced(ranks.each(partial(Ranked.top_sum, lam=lam, top=top), self.anchor, losses))
        return total, 0.0 if top is None else top.edge
