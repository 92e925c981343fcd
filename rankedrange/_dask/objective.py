"""F and its subproblems, for the one DCA loop. Only a point's scores and losses are held, on the workers."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from .._data.design import Design
from .._data.penalty import Penalty
from .._data.whitening import Whitening, is_diagonal
from .._losses.base import ConvexLoss
from .._problems.blocks import BlockSubproblem, KeptRows, Sum
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.points import Resolution, RowPoint
from .._problems.subproblem import Descent, Evaluation
from .._ranking.selection import SLIVER
from .._support.types import Array, Coefficients, Limit
from . import cluster, rows
from .cluster import Blocks
from .ranking import BlockRange, Trimmed
from .rows import Block
from .selection import Threshold
from .table import MOST_VARIABLES, Table

# A constant whose F on the sample is this many times the answer's is not tried on all rows, which saves two passes.
_CLEARLY = 1.5


@dataclass(frozen=True, eq=False)
class TablePoint:
    """A `Point` whose vectors are lazy. Those that a result keeps hold nothing on the workers."""

    owner: "TableObjective"
    theta: Array
    trimmed: Trimmed
    objective: float
    lam: float
    lam_hat: float
    by_class: Array  # what is set aside of each
    entered: "WeakKeyDictionary[TablePoint, int]" = field(default_factory=WeakKeyDictionary)  # since others

    @property
    def scores(self) -> Blocks:
        return self.trimmed.losses

    def _recomputed(self) -> Trimmed:
        return self.trimmed._replace(losses=self.owner.lazy_scores(self.theta))

    @property
    def losses(self) -> da.Array:
        return self.owner.ranking.vector(attrgetter("losses"), float, self._recomputed())

    @property
    def aside(self) -> da.Array:
        return self.owner.ranking.vector(Block.set_aside, bool, self._recomputed())

    @cached_property
    def on_sample(self) -> RowPoint:
        return self.owner.sample.point(self.theta)


@dataclass(frozen=True, eq=False)
class TableObjective(Objective[TablePoint]):
    ranking: BlockRange
    sample: LinearObjective  # the same objective on the table's sample, in memory
    problem: Any = None

    @property
    def in_memory(self) -> LinearObjective:
        return self.sample

    @property
    def table(self) -> Table:
        return self.ranking.table

    @property
    def class_sizes(self) -> Array:
        return self.table.class_sizes

    @property
    def pass_cost(self) -> float:
        return self.sample.pass_cost * self.ranking.n / self.sample.ranking.n

    @property
    def floor(self) -> float:
        return self.sample.floor

    @cached_property
    def whitening(self) -> Whitening:
        """Of the sample, and of each column's extreme rows, so that a column that seldom varies is not lost."""
        sample, design = self.sample, Design(np.vstack([self.table.sample.X, self.table.sample.extremes]))
        diagonal = is_diagonal(design, sample.penalty, sample.loss.width)
        weights = np.sqrt(sample.nearness(design))
        return Whitening.of(
            design, np.arange(design.n), weights, sample.penalty.ridge, sample.fit_intercept, diagonal
        )

    def pack(self, coef: ArrayLike, intercept: ArrayLike) -> Array:
        return self.sample.pack(coef, intercept)

    def unpack(self, theta: Array) -> Coefficients:
        return self.sample.unpack(theta)

    def canonical(self, theta: Array) -> Array:
        return self.sample.canonical(theta)

    def resolution(self, point: TablePoint) -> Resolution:
        scale, noise = self.sample.resolution(point.on_sample)
        return Resolution(
            point.objective * scale / (point.on_sample.objective or np.inf) or point.objective, noise
        )

    def solving(self, bar: Any = None) -> AbstractContextManager[None]:
        return super().solving() if bar is None else cluster.passes_shown(bar)

    def lazy_scores(self, theta: Array) -> Blocks:
        table = self.table
        return cluster.each(
            rows.scored, table.X, table.numbers, table.targets, theta=theta, layout=self.ranking.layout
        )

    def scores(self, theta: Array) -> Blocks:
        cluster.count_pass()
        return cluster.held(self.lazy_scores(theta))

    def point(self, theta: Array, scores: Blocks | None = None) -> TablePoint:
        if scores is None:
            scores = self.scores(theta := self.canonical(theta))
        trimmed = self.ranking.trimmed(scores)
        mean, lam, lam_hat, by_class = self.ranking.rank(trimmed)
        return TablePoint(
            self, theta, trimmed, mean + self.sample.penalty.value(theta[:, :-1]), lam, lam_hat, by_class
        )

    def along(self, start: TablePoint, end: TablePoint, t: float) -> TablePoint:
        theta = start.theta + t * (end.theta - start.theta)
        if self.sample.penalty.has_lasso:  # a weight that has reached 0 stays there
            return self.point(np.where(end.theta == 0, 0, theta))
        columns = start.scores, end.scores, self.table.targets
        return self.point(theta, cluster.each(rows.along, *columns, t=t, layout=self.ranking.layout))

    def subproblem(
        self, anchor: TablePoint, surrogate: str = "trim", descent: Descent | None = None
    ) -> "TableSubproblem":
        return TableSubproblem(self, anchor, surrogate, descent)

    def entered(self, before: TablePoint, after: TablePoint) -> int:
        if before not in after.entered:
            after.entered[before] = self.ranking.entered(before.trimmed, after.trimmed)
        return after.entered[before]

    def by_class(self, point: TablePoint) -> tuple[Array, Array]:
        return self.table.class_sizes[: len(point.by_class)], point.by_class

    def class_aside(self, point: TablePoint) -> int | None:
        sizes, aside = self.by_class(point)
        lost = np.flatnonzero((aside >= sizes * (1 - SLIVER)) & (sizes > 0))
        return int(lost[0]) if len(lost) and point.lam < point.lam_hat else None

    def constants(self, near: TablePoint) -> Iterator[TablePoint]:
        """The sample's best constant, and the answer's own mean scores, which are exact if it has collapsed."""
        sample, highest = self.sample, _CLEARLY * near.objective
        means = [near.on_sample.scores.mean(axis=0)] * sample.fit_intercept
        flats = [
            *sample.constants(dataclasses.replace(near.on_sample, objective=highest)),
            *map(sample.flat, means),
        ]
        if close := [self.point(flat.theta) for flat in flats if flat.objective <= highest + self.floor]:
            yield min(close, key=self.sort_key)

    def is_separated(self, point: TablePoint) -> bool:
        return self.sample.is_separated(point.on_sample)


class TableSubproblem(BlockSubproblem):
    """Each task works out which of its rows are kept, from the thresholds at the anchor."""

    objective: TableObjective
    anchor: TablePoint

    def __init__(
        self, objective: TableObjective, anchor: TablePoint, surrogate: str, descent: Descent | None
    ) -> None:
        super().__init__(objective, anchor, surrogate, descent)
        # What is set aside above this loss is kept, less its tangent.
        self._lam = anchor.lam if surrogate == "linearize" and objective.ranking.trims else None

    def _summed(self, run: Callable[..., Any], *more: Blocks, **options: Any) -> Any:
        return self.objective.ranking.map_reduce(
            partial(run, lam=self._lam, **options), self.anchor.trimmed, *more
        )

    def _read(self, run: Callable[..., Any], *more: Blocks, **options: Any) -> Any:
        """`_summed`, of a task that takes X first."""
        cluster.count_pass()
        return self._summed(run, self.objective.table.X, *more, **options)

    def map_reduce(self, task: Callable[[KeptRows], Sum], at: Evaluation) -> Sum:
        return self._read(Block.on_kept, at.scores, task=task)

    @property
    def whitening(self) -> Whitening:
        return self.objective.whitening

    @cached_property
    def count(self) -> float:
        ranking = self.objective.ranking
        return (
            ranking.size
            if self._lam is None
            else self._summed(Block.kept_weight) - (ranking.total - ranking.k)
        )

    @property
    def weights(self) -> da.Array:
        return self.objective.ranking.vector(
            partial(Block.kept_weights, lam=self._lam), float, self.anchor.trimmed
        )

    @cached_property
    def linear_term(self) -> Array:
        return self.objective.sample.zeros() if self._lam is None else self._read(Block.linear_term)

    def tangents_at(self, at: Evaluation) -> float:
        return 0.0 if self._lam is None else self._summed(Block.tangents_at, at.scores)

    def _top(self, scores: Blocks) -> Threshold | None:
        """The lower edge of the top sum at another point, unless it takes all kept rows."""
        ranking = self.objective.ranking
        if ranking.counts_all_kept:
            return None
        return ranking.select(partial(Block.moved, lam=self._lam), [self.count], self.anchor.trimmed, scores)[
            0
        ]

    def _evaluate(self, theta: Array) -> Evaluation:
        objective, anchor, none = self.objective, self.anchor, np.empty(0)
        if theta is anchor.theta:
            lam = 0.0 if objective.ranking.counts_all_kept else anchor.lam
            return Evaluation(theta, anchor.scores, anchor.objective, lam, none)
        top = self._top(scores := objective.scores(theta))
        value = self._summed(Block.top_sum, scores, top=top) / self.divisor + objective.sample.penalty.value(
            theta[:, :-1]
        )
        return Evaluation(theta, scores, value, 0.0 if top is None else top.edge, none)

    def subgradient(self, theta: Array) -> Array:
        scores = self.evaluate(theta).scores
        total = self._read(Block.top_gradient, scores, top=self._top(scores)) - self.linear_term
        return self.objective.sample.with_penalty(total / self.divisor, theta)


def table_objective(
    table: Table,
    loss: Callable[[Array], ConvexLoss],
    k: float,
    m: Limit,
    penalty: Penalty,
    fit_intercept: bool,
) -> TableObjective:
    """From a table and a user's arguments."""
    ranking, (X, targets, _) = BlockRange.checked(table, loss, k, m), table.sample
    sample = LinearObjective(Design(X), loss(targets.y), ranking.on_sample(targets), penalty, fit_intercept)
    if not sample.loss.has_hessian:
        raise ValueError(
            "Dask data need the Newton backend, which cannot take 'hinge' with more than two classes. "
            "Use loss='logistic' or 'squared_hinge'."
        )
    if sample.variables > MOST_VARIABLES:
        raise ValueError(
            f"Dask data need a Hessian of all {sample.variables:,} coefficients, and at most {MOST_VARIABLES:,} are "
            "allowed. Use fewer features or classes, or fit a part of the rows in memory."
        )
    return TableObjective(ranking, sample)
