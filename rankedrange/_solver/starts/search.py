"""Choosing among starts, cheaply: rounds of them on few rows, whose winner moves on to ever more.

A round's outcome depends only on the rounds before it, and every start that has led after a round is
a finalist. So more rounds can only add finalists, and never raise F.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._backends.sgd import batches
from ..._data.whitened import Whitened
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._problems.samples import growing_samples, resolution
from ..._support.threads import serial_blas
from ..._support.types import Array
from . import centrality, concentration, draws, guard
from .base import Plan, Start
from .polish import Batch, WhitenedObjective

_SMALL = 250_000  # the work of a pass, up to which `auto` tries random starts too
_COSTLY = 10 * _SMALL  # and from which it tries only two, and less finely
_ROUND = 8  # subset starts in a round, and as many restarts for each round so far
# Survivors of each kind in the first round. Each later one seeks rarer minima, and has as many more.
_SURVIVORS = 2
_TRIMMED_PER_ROUND = 0.06  # of the range: the more is set aside, the more local minima there are to try
_GLANCE, _TRIALS = 6, 60  # for each start of the first round, and up to thrice that later; and for a survivor
_ROUGH, _COARSE = 1e-2, 3e-3  # tolerances: for a plain fit, and where passes are costly
_CLOSE, _CLOSER = 1e-3, 1e-4  # for the first round, and for later ones
_LOOSEST = 3e-2  # on a subsample
_LEVEL_ROWS = 1_000_000  # scored in all the trials on one subsample; DCA spends more better, on all rows
_LEAST_TRIALS = 3  # on one subsample
_REMOTE = 3  # times the median squared distance
_BETTER = 1e-4  # of F, for a start to take the lead


class _Entry(NamedTuple):
    name: str
    whitened: WhitenedObjective
    batch: Batch  # of one
    sort_key: tuple[bool, float]

    @property
    def theta(self) -> Array:
        return self.whitened.theta(self.batch.x[0])


class Search:
    def __init__(
        self, objective: LinearObjective, rng: np.random.Generator, observe: Observer | None
    ) -> None:
        self._rng, self._observe, self._levels = rng, observe, [*growing_samples(objective, rng), objective]
        self._first, self._gross = self._levels[0], np.empty(0, dtype=int)
        # Scoring finds a NaN before the algebra does.
        self._origin = self._first.point(self._first.origin()).theta

    def auto(self, plan: Plan) -> list[Start]:
        """The best of the average, central, known and random starts."""
        with serial_blas(), np.errstate(all="ignore"):
            if self._first.convex:
                return [Start("zeros", self._convex())]
            exact = self._round(None, 1) if self._exact_fits_suffice and not plan.known else None
            leader = exact or self._seeded(plan)
            if plan.n_starts is None:
                finalists = [leader, *self._leaders(leader, min(self._default_starts, plan.screened))][-1:]
            else:
                finalists = [leader, *self._leaders(leader, plan.n_starts)]
            return [Start(entry.name, self._carried(entry, self._levels[1:-1])) for entry in finalists]

    def random(self, n_starts: int) -> list[Start]:
        with serial_blas(), np.errstate(all="ignore"):
            return [
                Start(entry.name, self._carried(entry, self._levels[1:-1]))
                for entry in self._leaders(None, n_starts)
            ]

    @cached_property
    def _whitened(self) -> WhitenedObjective:
        return WhitenedObjective(self._first, self._first.whitened, self._origin)

    def _convex(self) -> Array:
        if len(self._levels) == 1:
            return self._origin
        entry = _Entry("", self._whitened, Batch.at(self._whitened.zeros(1)), (False, np.inf))
        return self._carried(entry, self._levels[:-1])

    def _carried(self, entry: _Entry, levels: list[LinearObjective]) -> Array:
        """Through the subsamples, each solved no more finely than it represents the whole."""
        if batches.suit(self._levels[-1]):
            return batches.on_samples(levels, entry.theta, self._rng)
        batch, whitening = entry.batch.select(np.arange(1)), entry.whitened.features.whitening
        for level in levels:
            trials = _LEVEL_ROWS // level.design.n
            whitened = WhitenedObjective(level, Whitened(level.design.rough(), whitening), self._origin)
            tol = min(resolution(level), _LOOSEST)
            batch.descend(whitened, tol, int(np.clip(trials, _LEAST_TRIALS, _TRIALS)), self._observe)
        return entry.whitened.theta(batch.x[0])

    def _best(self, names: list[str], whitened: WhitenedObjective, batch: Batch) -> _Entry | None:
        """Leaving out the starts that outliers have captured."""
        best = None
        for i in np.argsort(batch.values, kind="stable"):
            point = self._first.point(whitened.theta(batch.x[i]))
            if np.isfinite(point.objective) and not guard.is_captured(point, self._gross):
                entry = _Entry(names[i], whitened, batch.select(np.array([i])), self._first.sort_key(point))
                if self._first.class_aside(point) is None:
                    return entry
                best = best or entry
        return best

    def _seeded(self, plan: Plan) -> _Entry:
        """The best of the known models and the plain fits: to all rows, and to the most central."""
        objective, kept = self._first, 1 - self._first.ranking.trimmed_share
        costly = objective.pass_work > _COSTLY
        wide = costly and objective.variables > objective.ranking.size  # DCA then swaps a row or so a step
        names = ["average"]
        masks = [np.ones(objective.design.n, dtype=bool)]
        distances = np.ones(objective.design.n)
        if objective.ranking.trims:
            distances = centrality.squared_distances(objective, self._rng)
            # A few outliers left among the n - m can still capture the fit, so half is tried too.
            for share in (kept, 0.5) if kept > 0.6 and not costly else (kept,):
                names.append("central")
                masks.append(centrality.nearest(objective, distances, share))
        bulk = WhitenedObjective(objective, centrality.whitened_by_bulk(objective, distances), self._origin)
        plain = WhitenedObjective(
            objective.averaged(), bulk.features, bulk.origin, objective.ranking.normalised(np.array(masks))
        )
        x = (
            Batch.at(plain.zeros(len(names)))
            .descend(plain, _ROUGH, 2 * _GLANCE if costly else _TRIALS, self._observe)
            .x
        )
        names += [start.name for start in plan.known]
        x = np.vstack([x, *(bulk.locate(start.theta) for start in plan.known)])
        batch = Batch.at(x).descend(
            bulk, _CLOSER if wide else _COARSE if costly else _CLOSE, _TRIALS, self._observe
        )
        if plan.guard and objective.ranking.trims:
            central, far = np.array(names) == "central", centrality.farthest(objective, distances)
            # A start can be captured on its way down, so of remote rows the central fits testify from before it too.
            for fits, rows in ((batch.x, far), (x, far[distances[far] > _REMOTE * np.median(distances)])):
                if len(self._gross) == 0:
                    points = (objective.point(bulk.theta(row)) for row in fits[central])
                    self._gross = guard.gross_rows(objective, points, rows)
        found = self._best(names, bulk, batch) or self._best(names, bulk, Batch.at(x))
        return found or _Entry(names[0], bulk, Batch.at(x[:1]), (True, np.inf))

    @cached_property
    def _exact_fits_suffice(self) -> bool:
        size, kept = self._first.variables, 1 - self._first.ranking.trimmed_share
        return draws.has_exact_fits(self._first) and concentration.is_reliable(size, kept)

    @property
    def _default_starts(self) -> int:
        rows = self._first.ranking
        if not rows.trims or self._exact_fits_suffice:
            return 0
        if draws.has_exact_fits(self._first):
            return 2 * _ROUND  # each is already the best of many
        return (
            _ROUND
            * math.ceil(rows.trimmed_share / rows.range_share / _TRIMMED_PER_ROUND)
            * (self._levels[-1].pass_work <= _SMALL)
        )

    def _leaders(self, leader: _Entry | None, n_starts: int) -> Iterator[_Entry]:
        """Each start that takes the lead in a round."""
        for number in range(1, math.ceil(n_starts / _ROUND) + 1):
            best = self._round(leader, number)
            if best and (
                leader is None or best.sort_key < (leader.sort_key[0], leader.sort_key[1] * (1 - _BETTER))
            ):
                yield (leader := best)

    def _round(self, leader: _Entry | None, number: int) -> _Entry | None:
        whitened, rng = self._whitened, self._rng
        if draws.has_exact_fits(self._first):
            batch = Batch.at(draws.exact_fits(whitened, _ROUND, rng))
            names = ["subset"] * len(batch.x)
        else:
            near = None if leader is None else whitened.locate(leader.theta)
            x = draws.subset_fits(whitened, _ROUND, rng, near)
            x = x if near is None else np.vstack([x, draws.restarts(near, _ROUND * number, rng)])
            batch = Batch.at(x).descend(whitened, _CLOSE, _GLANCE * min(number, 3), self._observe)
            order, survivors = np.argsort(batch.values, kind="stable"), _SURVIVORS * number
            # Restarts have a head start, so they compete apart.
            best = np.append(order[order < _ROUND][:survivors], order[order >= _ROUND][:survivors])
            batch = batch.select(best)
            names = ["subset" if leader is None or i < _ROUND else leader.name for i in best]
        return self._best(
            names,
            whitened,
            batch.descend(whitened, _CLOSE if number == 1 else _CLOSER, _TRIALS, self._observe),
        )
