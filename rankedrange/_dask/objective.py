"""F and its subproblems, for the one DCA loop. Only a point's scores and losses are held, on the workers."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from .._data.design import Design
from .._data.whitening import Whitening, grossness
from .._problems.linear import LinearObjective
from .._problems.objective import Descent, Evaluation, Model, Objective, Point, Subproblem
from .._problems.zeros import sparsified
from .._ranking.selection import SLIVER
from .._support.threads import serial_blas
from .._support.types import Array, Coefficients
from . import cluster, rows
from .cluster import Blocks
from .ranking import BlockRanks, Trimmed
from .rows import Layout
from .table import Table

# Rows times coefficients, from which the default tolerance is loose. In one trial: 6 passes for 40, F within 0.3%.
_COSTLY = 5e7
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
        return self.owner.ranking.wholly(self._recomputed())


@dataclass(frozen=True, eq=False)
class TableObjective(Objective):
    """The solver knows only `Point`, which a `TablePoint` stands in for. So points come and go untyped."""

    ranking: BlockRanks
    sample: LinearObjective  # the same objective on the table's sample, in memory
    problem: Any = None

    default_backend = "newton"

    def require_rows(self, user: str, advice: str = "") -> None:
        raise ValueError(f"{user} cannot take Dask data. {advice}")

    @property
    def in_memory(self) -> LinearObjective:
        return self.sample

    @property
    def table(self) -> Table:
        return self.ranking.table

    @property
    def layout(self) -> Layout:
        return self.ranking.layout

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

    def pack(self, coef: ArrayLike, intercept: ArrayLike) -> Array:
        return self.sample.pack(coef, intercept)

    def unpack(self, theta: Array) -> Coefficients:
        return self.sample.unpack(theta)

    def canonical(self, theta: Array) -> Array:
        return self.sample.canonical(theta)

    def rounding(self, theta: Array, scores: Array) -> float:
        return self.sample.rounding(theta, self.sample.scores(theta))

    def reporting(self, bar: tqdm | None) -> AbstractContextManager[None]:
        return cluster.passes_shown(bar)

    def lazy_scores(self, theta: Array) -> Blocks:
        table = self.table
        return cluster.each(
            rows.scored, table.X, table.numbers, table.targets, theta=theta, layout=self.layout
        )

    def scores(self, theta: Array) -> Blocks:
        cluster.count_pass()
        return cluster.held(self.lazy_scores(theta))

    def point(self, theta: Array, scores: Any = None) -> Any:
        if scores is None:
            scores = self.scores(theta := self.canonical(theta))
        trimmed = self.ranking.trimmed(scores)
        mean, lam, lam_hat, by_class = self.ranking.rank(trimmed)
        value = mean + self.sample.penalty.value(theta[:, :-1])
        return TablePoint(self, theta, trimmed, value, lam, lam_hat, by_class)

    def along(self, start: Point, end: Point, t: float) -> Point:
        theta = start.theta + t * (end.theta - start.theta)
        if self.makes_zeros:  # a weight that has reached 0 stays there
            return self.point(np.where(end.theta == 0, 0, theta))
        columns = start.scores, end.scores, self.table.targets
        return self.point(theta, cluster.held(cluster.each(rows.along, *columns, t=t, layout=self.layout)))

    def subproblem(
        self, anchor: Point, surrogate: str = "trim", descent: Descent | None = None
    ) -> "TableSubproblem":
        return TableSubproblem(self, anchor, surrogate, descent)

    def entered(self, before: Any, after: Any) -> int:
        if before not in after.entered:
            after.entered[before] = self.ranking.entered(before.trimmed, after.trimmed)
        return after.entered[before]

    def by_class(self, point: Any) -> tuple[Array, Array]:
        return self.table.class_sizes[: len(point.by_class)], point.by_class

    def class_aside(self, point: Point) -> int | None:
        sizes, aside = self.by_class(point)
        lost = np.flatnonzero((aside >= sizes * (1 - SLIVER)) & (sizes > 0))
        return int(lost[0]) if len(lost) and point.lam < point.lam_hat else None

    def constants(self, near: Point) -> Iterator[Point]:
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

    def is_separated(self, point: Point) -> bool:
        sample = self.sample
        return not sample.penalty and sample.is_separated(sample.point(point.theta))


class TableSubproblem(Subproblem):
    objective: TableObjective

    def __init__(
        self, objective: TableObjective, anchor: Any, surrogate: str, descent: Descent | None
    ) -> None:
        super().__init__(objective, anchor, surrogate, descent)
        self._top = objective.ranking.majorize(anchor.trimmed, anchor.lam, surrogate)
        self.lam, self.size = self._top.linearized_from, self._top.kept_rows
        self.takes_all = objective.ranking.counts_all_kept

    def each(self, run: Callable[..., object], *more: Blocks) -> Blocks:
        """Lazily, `run` of each block's `Ranked` at the anchor, and of its entries in `more`."""
        return self.objective.ranking.each(run, self._top.anchor, *more)

    @property
    def count(self) -> float:
        return self._top.amount

    @property
    def weights(self) -> da.Array:
        return self._top.weights()

    @property
    def kept(self) -> da.Array:
        return self.weights > 0

    def _evaluate(self, theta: Array) -> Evaluation:
        objective, anchor, none = self.objective, self.anchor, np.empty(0)
        if theta is anchor.theta:
            return Evaluation(
                theta, anchor.scores, anchor.objective, 0.0 if self.takes_all else anchor.lam, none
            )
        scores: Any = objective.scores(theta)
        total, lam = self._top.sum_and_least(scores)
        value = total / self.divisor + objective.sample.penalty.value(theta[:, :-1])
        return Evaluation(theta, scores, value, lam, none)

    def sparsified(self, at: Evaluation, allowance: float) -> Evaluation:
        return sparsified(self, self.objective.whitening, at, allowance) if self.objective.makes_zeros else at

    @property
    def linear_term(self) -> Array:
        raise _newton_only("theta_hat")

    def subgradient(self, theta: Array) -> Array:
        raise _newton_only("gradient")

    def model(self) -> Model:
        raise _newton_only("cvxpy model")


def _newton_only(part: str) -> ValueError:
    return ValueError(f"A subproblem on Dask data has no {part}: only rr.Newton() can solve it.")
