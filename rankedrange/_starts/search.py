"""Choosing among starts, cheaply: rounds of them on few rows, whose winner moves on to ever more.

A round's outcome depends only on the rounds before it, and every start that has led after a round is
a finalist. So more rounds can only add finalists, and never raise F.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.threads import serial_blas
from .._base.types import Array
from .._base.whitened import Whitened
from .._base.whitening import Whitening, is_diagonal
from .._objective.base import Observer
from .._objective.linear import LinearObjective
from . import centrality, concentration, draws, guard
from .base import Plan, Start
from .polish import Batch, Landscape

_SMALL = 250_000  # the work of a pass, up to which `auto` tries random starts too
_GROWTH = 4  # from one subsample to the next
_LEAST_ROWS, _ROWS_PER_FEATURE, _ROWS_PER_VARIABLE = (
    3000,
    15,
    4,
)  # in a subsample that is to stand for all rows
_ROUND = 8  # subset starts in a round, and as many restarts for each round so far
_SURVIVORS = (
    2  # of each kind in the first round, and as many more in each later one, which seeks rarer minima
)
_TRIMMED_PER_ROUND = 0.06  # of the range: the more is set aside, the more local minima there are to try
_GLANCE, _TRIALS = 6, 60  # for each start of a round, and for a survivor
_ROUGH, _CLOSE, _CLOSER = 1e-2, 1e-3, 1e-4  # tolerances: for a plain fit, the first round, and later ones
_BULK = 2  # times the median squared distance: no row shapes the variables more than one that far out
_COARSE = 3e-3  # in place of _CLOSE where passes are dear, and only a few unlike starts are compared
_LOOSEST = 3e-2  # for a subsample
_BETTER = 1e-4  # of F, for a start to take the lead


class _Entry(NamedTuple):
    name: str
    batch: Batch  # of one
    standing: tuple[bool, float]


class Search:
    def __init__(
        self, objective: LinearObjective, rng: np.random.Generator, observe: Observer | None
    ) -> None:
        self._objective, self._rng, self._observe = objective, rng, observe
        self._gross: Array = np.empty(0, dtype=int)
        levels = _subsamples(objective, rng)
        origin = (
            levels[0].point(levels[0].origin()).theta
        )  # scoring it finds a NaN before the linear algebra does
        self._distances = (
            centrality.squared_distances(levels[0], rng) if objective.range.trims else np.empty(0)
        )
        features = _bulk_features(levels[0], self._distances)
        self._first = Landscape(levels[0], features, origin)
        self._later = [
            Landscape(level, Whitened(level.design.rough(), features.whitening), origin)
            for level in levels[1:]
        ]

    def auto(self, plan: Plan) -> list[Start]:
        """The best of the average, central, known and random starts."""
        with serial_blas(), np.errstate(all="ignore"):
            if self._objective.convex:
                return [Start("zeros", self._carried(Batch.at(self._zeros(1)), resume=False))]
            leader = (self._exact_fits_suffice() and not plan.known and self._round(None, 1)) or self._seeded(
                plan
            )
            if plan.n_starts is None:
                finalists = [leader, *self._leaders(leader, min(self._default_starts(), plan.screened))][-1:]
            else:
                finalists = [leader, *self._leaders(leader, plan.n_starts)]
            return [Start(entry.name, self._carried(entry.batch)) for entry in finalists]

    def random(self, n_starts: int) -> list[Start]:
        with serial_blas(), np.errstate(all="ignore"):
            return [Start(entry.name, self._carried(entry.batch)) for entry in self._leaders(None, n_starts)]

    def _zeros(self, starts: int) -> Array:
        return np.zeros((starts, len(self._first.origin) * self._first.features.whitening.size))

    def _carried(self, batch: Batch, resume: bool = True) -> Array:
        """Through the subsamples, each solved no more finely than it represents the whole. All rows are left to DCA."""
        batch = batch.select(np.arange(1))
        for level in [self._first, *self._later][resume:-1]:
            rows = (
                level.objective.design.n * level.objective.range.size / level.objective.range.total
            )  # in the range
            batch.descend(level, min(_GROWTH * batch.x.size / rows, _LOOSEST), _TRIALS, self._observe)
        return self._first.theta(batch.x[0])

    def _best(self, names: list[str], batch: Batch) -> _Entry | None:
        """Leaving out the starts that outliers have captured."""
        objective, best = self._first.objective, None
        for i in np.argsort(batch.values, kind="stable"):
            point = objective.point(self._first.theta(batch.x[i]))
            if np.isfinite(point.objective) and not guard.is_captured(point, self._gross):
                entry = _Entry(names[i], batch.select(np.array([i])), objective.standing(point))
                if objective.class_aside(point) is None:
                    return entry
                best = best or entry
        return best

    def _seeded(self, plan: Plan) -> _Entry:
        """The best of the known models and the plain fits: to all rows, and to the most central."""
        first, objective = self._first, self._first.objective
        n, kept = objective.design.n, 1 - objective.range.trimmed_share
        names, masks = ["average"], [np.ones(n, dtype=bool)]
        if objective.range.trims:
            # A few outliers left among the n - m can still capture the fit, so half is tried too.
            for share in (kept, 0.5) if kept > 0.6 and objective.pass_work <= 10 * _SMALL else (kept,):
                names.append("central")
                masks.append(centrality.nearest(objective, self._distances, share))
        plain = Landscape(
            objective.averaged(), first.features, first.origin, objective.range.normalised(np.array(masks))
        )
        x = Batch.at(self._zeros(len(names))).descend(plain, _ROUGH, _TRIALS, self._observe).x
        names += [start.name for start in plan.known]
        x = np.vstack([x, *(first.locate(start.theta) for start in plan.known)])
        tol = _CLOSE if objective.pass_work <= 10 * _SMALL else _COARSE
        batch = Batch.at(x).descend(first, tol, _TRIALS, self._observe)
        if plan.guard and objective.range.trims:
            # A start can be captured on its way down, so the central fits testify from before it too.
            central = [
                row
                for rows in (batch.x, x)
                for row, name in zip(rows, names, strict=True)
                if name == "central"
            ]
            far = np.argsort(self._distances, kind="stable")[round(kept * n) :]
            self._gross = guard.gross_rows(
                objective, (objective.point(first.theta(row)) for row in central), far
            )
        return (
            self._best(names, batch)
            or self._best(names, Batch.at(x))
            or _Entry(names[0], Batch.at(x[:1]), (True, np.inf))
        )

    def _exact_fits_suffice(self) -> bool:
        kept, size = 1 - self._first.objective.range.trimmed_share, self._first.features.whitening.size
        return draws.has_exact_fits(self._first) and concentration.is_reliable(size, kept)

    def _default_starts(self) -> int:
        objective = self._first.objective
        if not objective.range.trims or self._exact_fits_suffice():
            return 0
        if draws.has_exact_fits(self._first):
            return 2 * _ROUND  # each is already the best of many
        rounds = math.ceil(
            objective.range.trimmed_share * objective.range.total / objective.range.size / _TRIMMED_PER_ROUND
        )
        return _ROUND * rounds * (objective.pass_work <= _SMALL)

    def _leaders(self, leader: _Entry | None, n_starts: int) -> Iterator[_Entry]:
        """Each start that takes the lead in a round."""
        for number in range(1, math.ceil(n_starts / _ROUND) + 1):
            best = self._round(leader, number)
            if best and (
                leader is None or best.standing < (leader.standing[0], leader.standing[1] * (1 - _BETTER))
            ):
                yield (leader := best)

    def _round(self, leader: _Entry | None, number: int) -> _Entry | None:
        first, rng, survivors = self._first, self._rng, _SURVIVORS * number
        if draws.has_exact_fits(first):
            x = draws.exact_fits(first, _ROUND, rng)
            batch, names = Batch.at(x), ["subset"] * len(x)
        else:
            x = draws.subset_fits(first, _ROUND, rng, None if leader is None else leader.batch.x[0])
            if leader is not None:
                x = np.vstack([x, draws.restarts(leader.batch.x[0], _ROUND * number, rng)])
            batch = Batch.at(x).descend(first, _CLOSE, _GLANCE, self._observe)
            order = np.argsort(
                batch.values, kind="stable"
            )  # restarts have a head start, so they compete apart
            best = np.append(order[order < _ROUND][:survivors], order[order >= _ROUND][:survivors])
            batch, names = (
                batch.select(best),
                ["subset" if leader is None or i < _ROUND else leader.name for i in best],
            )
        batch.descend(first, _CLOSE if number == 1 else _CLOSER, _TRIALS, self._observe)
        return self._best(names, batch)


def _bulk_features(objective: LinearObjective, distances: Array) -> Whitened:
    """Whitened with the far rows drawn in. A far cluster would otherwise flatten the very direction that matters."""
    n = objective.design.n
    if len(distances) == 0 and n <= _LEAST_ROWS:
        return objective.whitened
    rows = np.arange(
        0,
        n,
        1
        if is_diagonal(objective.design, objective.penalty)
        else max(n // max(_LEAST_ROWS, 5 * objective.design.d), 1),
    )
    distances = distances if len(distances) else np.ones(n)
    weights = 1 / np.maximum(distances / (_BULK * (np.median(distances) or 1)), 1)
    with serial_blas():
        whitening = Whitening.of(
            objective.design.subset(rows), weights[rows], objective.penalty, objective.fit_intercept
        )
        return Whitened(objective.design.rough(), whitening)


def _subsamples(objective: LinearObjective, rng: np.random.Generator) -> list[LinearObjective]:
    """Nested, each `_GROWTH` times the last, ending with `objective` itself."""
    n, d = objective.design.n, objective.design.d
    least = max(
        _LEAST_ROWS,
        _ROWS_PER_FEATURE * d,
        _ROWS_PER_VARIABLE * objective.variables,
        2 * d * objective.range.total / objective.range.size,
    )
    sizes = [n // _GROWTH**i for i in range(1, 20) if n // _GROWTH**i >= least]
    order = draws.sample_order(objective, rng, sizes[0]) if sizes else np.empty(0)
    return [*(objective.on_rows(np.sort(order[:size])) for size in reversed(sizes)), objective]
