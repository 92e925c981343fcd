"""Ranking losses that stay in their blocks. Where a `Ranking` takes or gives a vector, this takes held blocks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from .._losses.base import ConvexLoss
from .._ranking.arguments import checked_range
from .._ranking.base import Range
from .._ranking.rows import RowRanking
from .._ranking.selection import SLIVER, unit_weights
from .._support import checks
from .._support.types import Array, Limit
from . import blocks, cluster, selection
from .cluster import Blocks
from .rows import Block, Layout, on_block
from .selection import Groups, Threshold
from .table import Table, Targets, weights_of


class Trimmed(NamedTuple):
    """How much of each row is set aside: the blocks of losses, and a threshold for each class that has an m."""

    losses: Blocks
    thresholds: list[Threshold]


def _summaries(*parts: tuple[float, float, Array]) -> tuple[float, float, Array]:
    totals, least, by_class = zip(*parts, strict=True)
    return sum(totals), min(least), np.sum(by_class, axis=0)


@dataclass(frozen=True, eq=False)
class BlockRange(Range):
    table: Table
    layout: Layout

    @classmethod
    def checked(cls, table: Table, loss: Callable[[Array], ConvexLoss], k: float, m: Limit) -> "BlockRange":
        """From a user's k and m."""
        if table.weighted or isinstance(m, Mapping):
            classes = None if table.classes is None else (table.classes, table.class_sizes)
            found = checked_range(table.n, k, m, table.total, table.whole, classes)
        else:
            found = Range(table.n, table.n, *checks.rank_range(k, m, table.n), None)
        pools: tuple[int | None, ...] = (None,) if found.m else ()
        if found.limits is not None:
            pools = tuple(np.flatnonzero(found.limits).tolist())
        return cls(**vars(found), table=table, layout=Layout(loss, table.factors, pools))

    def on_sample(self, rows: Targets) -> RowRanking:
        """The same shares of some rows that are in memory."""
        if not self.table.weighted and self.limits is None:
            return RowRanking.like(self, unit_weights(len(rows.y)))
        weights = weights_of(rows, self.table.factors).copy()
        return RowRanking.like(self, weights, None, (rows.y, self.table.class_sizes))

    def _bound(self, run: Callable[..., Any], trimmed: Trimmed) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A task that gives `run` each `Block`, and the columns that the task takes."""
        task = partial(on_block, at=(self.layout, trimmed.thresholds), run=run)
        return task, (self.table.numbers, self.table.targets, trimmed.losses)

    def map_reduce(
        self, run: Callable[..., Any], trimmed: Trimmed, *more: Blocks, combine: Any = cluster.added
    ) -> Any:
        """The sum of `run` of each `Block`, and of its entries in `more`."""
        task, columns = self._bound(run, trimmed)
        return cluster.map_reduce(task, *columns, *more, combine=combine)

    def vector(self, run: Callable[..., Array], dtype: type, trimmed: Trimmed) -> da.Array:
        """`run` of each `Block`, as one lazy array."""
        task, columns = self._bound(run, trimmed)
        return blocks.as_array(cluster.each(task, *columns), self.table.sizes, np.dtype(dtype))

    def select(self, run: Groups, amounts: list[float], trimmed: Trimmed, *more: Blocks) -> list[Threshold]:
        """The thresholds that take these amounts from the top of the groups that `run` gives for each `Block`."""
        task, columns = self._bound(run, trimmed)
        return selection.thresholds(task, (*columns, *more), amounts, self.n, self.total)

    def trimmed(self, losses: Blocks) -> Trimmed:
        limits = [self.m if self.limits is None else float(self.limits[c]) for c in self.layout.groups]
        return Trimmed(losses, self.select(Block.groups, limits, Trimmed(losses, [])))

    def rank(self, trimmed: Trimmed) -> tuple[float, float, float, Array]:
        """The range's mean, lam and lam_hat, and the weight set aside of each class."""
        top = None if self.counts_all_kept else self.select(Block.rest, [self.size], trimmed)[0]
        summary = partial(Block.summary, top=top, classes=self.table.class_count)
        total, lam, by_class = self.map_reduce(summary, trimmed, combine=_summaries)
        lam_hat = min((threshold.edge for threshold in trimmed.thresholds), default=np.inf)
        return total / self.size, float(lam), lam_hat, by_class

    def entered(self, before: Trimmed, after: Trimmed) -> int:
        """How many rows have newly been set aside."""
        run = partial(Block.entered, thresholds=after.thresholds, sliver=SLIVER * self.total)
        return self.map_reduce(run, before, after.losses) if self.trims else 0
