"""F and its subproblems, for the one DCA loop. Only a point's scores and losses are held, on the workers."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._data.design import Design
from .._data.whitening import Whitening, grossness
from .._problems.linear import LinearObjective
from .._problems.objective import Descent, Evaluation, Model, Objective, Point, Subproblem
from .._problems.zeros import sparsified
from .._ranking.selection import SLIVER
from .._ranking.weights import Amounts, RankWeights
from .._support.threads import serial_blas
from .._support.types import Array
from . import blocks, cluster, rows, selection
from .cluster import Blocks
from .rows import Layout, Ranked
from .selection import Threshold
from .table import Table

_COSTLY = 5e7  # the work of a pass, from which the default tolerance is loose
_CLEARLY = 1.5  # times the answer's F: a constant that does this badly on the sample is not tried on all rows


@dataclass(frozen=True, eq=False)
class BlockRanks(RankWeights):
    weight: float  # of all rows
    limits: Array | None

    @property
    def total(self) -> float:
        return self.weight

    @property
    def amounts(self) -> Amounts:
        return Amounts(self.k, self.m, self.limits)


@dataclass(frozen=True, eq=False)
class TablePoint:
    """A `Point` whose vectors are lazy."""

    owner: "TableObjective"
    theta: Array
    scores: Blocks
    edges: list[Threshold]
    objective: float
    lam: float
    lam_hat: float
    by_class: Array  # what is set aside of each
    entered: WeakKeyDictionary[Any, int] = field(default_factory=WeakKeyDictionary)  # since other points

    def _lazy(self, run: Callable[[Ranked], Array], dtype: Any) -> Any:
        return blocks.as_array(
            self.owner.each(run, self.owner.lazy_scores(self.theta), self.edges),
            self.owner.table.sizes,
            dtype,
        )

    @property
    def losses(self) -> Any:
        return self._lazy(attrgetter("losses"), float)

    @property
    def aside(self) -> Any:
        return self._lazy(Ranked.set_aside, bool)


def _summaries(*parts: tuple[float, float, Array]) -> tuple[Any, ...]:
    totals, least, aside = zip(*parts, strict=True)
    return sum(totals), min(least), sum(aside)


@dataclass(frozen=True, eq=False)
class TableObjective(Objective):
    table: Table
    layout: Layout
    ranking: BlockRanks
    sample: LinearObjective  # the same objective on the table's sample, in memory
    problem: Any = None

    default_backend = "newton"

    def require_rows(self, user: str, advice: str = "") -> None:
        raise ValueError(f"{user} cannot take Dask data. {advice}")

    def limited_blas(self) -> AbstractContextManager[None]:
        return (
            nullcontext()
        )  # Dask's tasks may run on this process's threads, and would wait for the limit for ever

    @property
    def class_sizes(self) -> Array:
        return self.table.class_sizes

    @property
    def newton_tol(self) -> float | None:
        return 1e-3 if self.has_costly_passes else 1e-8

    @property
    def checked_targets(self) -> dict[str, object]:
        return {"y": self.table}

    @property
    def has_hessian(self) -> bool:
        return True

    @property
    def has_costly_passes(self) -> bool:
        return self.table.n * self.sample.variables > _COSTLY

    @property
    def floor(self) -> float:
        return self.sample.floor

    @property
    def makes_zeros(self) -> bool:
        return self.sample.makes_zeros

    @cached_property
    def whitening(self) -> Whitening:
        """Of the sample, and of each column's extreme rows, so that a column that seldom varies is not lost."""
        design = Design(np.vstack([self.table.sample.X, self.table.sample.extremes]))
        with serial_blas():
            return Whitening.of(design, 1 / grossness(design), self.sample.penalty, self.sample.fit_intercept)

    def pack(self, coef: Any, intercept: Any) -> Array:
        return self.sample.pack(coef, intercept)

    def unpack(self, theta: Array) -> tuple[Array, Any]:
        return self.sample.unpack(theta)

    def canonical(self, theta: Array) -> Array:
        return self.sample.canonical(theta)

    def rounding(self, theta: Array, scores: Any) -> float:
        return self.sample.rounding(theta, self.sample.scores(theta))

    def reporting(self, bar: Any) -> AbstractContextManager[None]:
        return cluster.passes_shown(bar)

    def each(
        self, run: Callable[..., Any], scores: Blocks, edges: list[Threshold], *more: Blocks
    ) -> list[Any]:
        """Lazily, `run` of each block's `Ranked`, and of its entries in `more`."""
        columns = self.table.numbers, self.table.targets, scores, *more
        return cluster.each(rows.on_ranked, *columns, at=(self.layout, edges), run=run)

    def edges(
        self, run: Any, amounts: list[Any], scores: Blocks, aside: list[Threshold], *more: Blocks
    ) -> list[Threshold]:
        """Of the groups that `run` gives for each block."""
        table, groups = self.table, partial(rows.on_ranked, at=(self.layout, aside), run=run)
        return selection.edges(
            groups, (table.numbers, table.targets, scores, *more), amounts, table.n, table.total
        )

    def lazy_scores(self, theta: Array) -> Blocks:
        table = self.table
        return cluster.each(
            rows.scored,
            table.X,
            table.numbers,
            table.fingerprints,
            table.targets,
            theta=theta,
            layout=self.layout,
        )

    def scores(self, theta: Array) -> Blocks:
        cluster.count_pass()
        return cluster.held(self.lazy_scores(theta))

    def point(self, theta: Array, scores: Any = None) -> Any:
        if scores is None:
            scores = self.scores(theta := self.canonical(theta))
        ranks, classes = self.ranking, 0 if self.table.classes is None else len(self.table.classes)
        limits = [ranks.m if ranks.limits is None else ranks.limits[c] for c in self.layout.groups]
        aside = self.edges(Ranked.groups, limits, scores, [])
        top = self.edges(Ranked.rest, [ranks.size], scores, aside)[0] if ranks.k < ranks.total else None
        total, lam, by_class = cluster.reduced(
            self.each(partial(Ranked.summary, top=top, classes=classes), scores, aside), _summaries
        )
        value = total / ranks.size + self.sample.penalty.value(theta[:, :-1])
        lam_hat = min((threshold.edge for threshold in aside), default=np.inf)
        return TablePoint(self, theta, scores, aside, value, float(lam), lam_hat, by_class)

    def along(self, start: Any, end: Any, t: float) -> Point:
        theta = start.theta + t * (end.theta - start.theta)
        if self.makes_zeros:  # a weight that has reached 0 stays there
            return self.point(np.where(end.theta == 0, 0, theta))
        return self.point(
            theta,
            cluster.held(
                cluster.each(
                    rows.along, start.scores, end.scores, self.table.targets, t=t, layout=self.layout
                )
            ),
        )

    def subproblem(
        self, anchor: Any, surrogate: str = "trim", descent: Descent | None = None
    ) -> "TableSubproblem":
        return TableSubproblem(self, anchor, surrogate, descent)

    def entered(self, before: Any, after: Any) -> int:
        if self.ranking.trims and before not in after.entered:
            run = partial(Ranked.entered, aside=after.edges, sliver=SLIVER * self.table.total)
            after.entered[before] = cluster.reduced(self.each(run, before.scores, before.edges, after.scores))
        return after.entered.get(before, 0)

    def by_class(self, point: Any) -> tuple[Array, Array]:
        return self.table.class_sizes[: len(point.by_class)], point.by_class

    def class_aside(self, point: Any) -> int | None:
        sizes, aside = self.by_class(point)
        lost = np.flatnonzero((aside >= sizes * (1 - SLIVER)) & (sizes > 0))
        return int(lost[0]) if len(lost) and point.lam < point.lam_hat else None

    def constants(self, near: Any) -> Iterator[Point]:
        """The sample's best constant, and the answer's own mean scores, which are exact if it has collapsed."""
        sample, on_sample = self.sample, self.sample.point(near.theta)
        means = [on_sample.scores.mean(axis=0)] * sample.fit_intercept
        flats = [
            *sample.constants(dataclasses.replace(on_sample, objective=_CLEARLY * near.objective)),
            *map(sample.flat, means),
        ]
        close = [
            self.point(flat.theta)
            for flat in flats
            if flat.objective <= _CLEARLY * near.objective + self.floor
        ]
        if close:
            yield min(close, key=self.sort_key)

    def is_separated(self, point: Any) -> bool:
        sample = self.sample
        return not sample.penalty and sample.is_separated(sample.point(point.theta))


class TableSubproblem(Subproblem):
    """Each task works out from the anchor's scores which rows of its block are kept."""

    objective: TableObjective
    anchor: Any

    def __init__(
        self, objective: TableObjective, anchor: Any, surrogate: str, descent: Descent | None
    ) -> None:
        super().__init__(objective, anchor, surrogate, descent)
        self.lam = anchor.lam if surrogate == "linearize" and objective.ranking.trims else None
        self.size, weight = cluster.reduced(self.each(partial(Ranked.kept, lam=self.lam)))
        self.takes_all = objective.ranking.k >= objective.ranking.total
        self._count = weight - (objective.ranking.total - objective.ranking.k)

    def each(self, run: Callable[..., Any], *more: Blocks) -> list[Any]:
        return self.objective.each(run, self.anchor.scores, self.anchor.edges, *more)

    @property
    def count(self) -> float:
        return self._count

    @property
    def weights(self) -> Any:
        return blocks.as_array(
            [pair[0] for pair in self.each(partial(Ranked.surrogate, lam=self.lam))],
            self.objective.table.sizes,
            float,
        )

    @property
    def kept(self) -> Any:
        return self.weights > 0

    def _evaluate(self, theta: Array) -> Evaluation:
        objective, anchor, none = self.objective, self.anchor, np.empty(0)
        if theta is anchor.theta:
            return Evaluation(
                theta, anchor.scores, anchor.objective, 0.0 if self.takes_all else anchor.lam, none
            )
        scores: Any = objective.scores(theta)
        moved = partial(Ranked.moved, lam=self.lam), [self.count], anchor.scores, anchor.edges, scores
        top = None if self.takes_all else objective.edges(*moved)[0]
        total = cluster.reduced(self.each(partial(Ranked.top_sum, lam=self.lam, top=top), scores))
        value = total / self.divisor + objective.sample.penalty.value(theta[:, :-1])
        return Evaluation(theta, scores, value, 0.0 if top is None else top.edge, none)

    def sparsified(self, theta: Array, allowance: float) -> Evaluation:
        return sparsified(self, self.objective.whitening, theta, allowance)

    @property
    def linear_term(self) -> Array:
        raise _newton_only("theta_hat")

    def subgradient(self, theta: Array) -> Array:
        raise _newton_only("gradient")

    def model(self) -> Model:
        raise _newton_only("cvxpy model")


def _newton_only(part: str) -> ValueError:
    return ValueError(f"A subproblem on Dask data has no {part}: only rr.Newton() can solve it.")
