"""Choosing among starts, cheaply: rounds of them on a sample of the rows, whose winner moves on to ever more.

A round's outcome depends only on the rounds before it, and every start that has led after a round is
a finalist. So more rounds can only add finalists, and never raise F.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._backends.lbfgs.minimizer import Batch
from ..._backends.sgd import batches
from ..._data.whitened import Whitened
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer, Point
from ..._problems.samples import growing_samples
from ..._support.threads import serial_blas
from ..._support.types import Array
from . import centrality, concentration, draws, guard
from .base import Plan, Start
from .polish import PLAIN_TRIALS, ROUGH, SMALL, Polisher, Together
from .tagging import OneAtATime

_COSTLY = 10 * SMALL  # the work of a pass from which fewer plain fits are tried, and less finely
_ROUND = 8  # subset starts in a round, and as many restarts for each round so far
_SURVIVORS = 2  # of each kind in the first round. Each later one seeks rarer minima, and has as many more
_TRIMMED_PER_ROUND = 0.06  # of the range: the more is set aside, the more local minima there are to try
_GLANCE = 6  # trials for each start of the first round, and up to thrice that later
_TRIALS = 60  # for a survivor
# Tolerances: where passes are costly, in the first round, and in later ones.
_COARSE, _CLOSE, _CLOSER = 3e-3, 1e-3, 1e-4
_REMOTE = 3  # times the median squared distance. A plain fit can be confidently wrong on nearer, honest rows


class _Entry(NamedTuple):
    name: str
    theta: Array
    sort_key: tuple[bool, float]


class Search:
    def __init__(
        self, objective: LinearObjective, rng: np.random.Generator, observe: Observer | None
    ) -> None:
        self._objective, self._rng, self._observe = objective, rng, observe
        self._samples = [] if objective.loss.in_blocks else growing_samples(objective, rng)
        self._first, self._gross = [*self._samples, objective][0], np.empty(0, dtype=int)

    def auto(self, plan: Plan) -> list[Start]:
        """The best of the average, central, known and random starts."""
        with serial_blas(), np.errstate(all="ignore"):
            if self._first.convex:
                return [Start("zeros", self._carried(self._origin, self._samples))]
            exact = self._round(None, 1) if self._exact_fits_suffice and not plan.known else None
            leader = exact or self._seeded(plan)
            if plan.n_starts is None:
                finalists = [leader, *self._leaders(leader, min(self._default_starts, plan.screened))][-1:]
            else:
                finalists = [leader, *self._leaders(leader, plan.n_starts)]
            return [self._finished(entry) for entry in finalists]

    def random(self, n_starts: int) -> list[Start]:
        with serial_blas(), np.errstate(all="ignore"):
            return [self._finished(entry) for entry in self._leaders(None, n_starts)]

    def _finished(self, entry: _Entry) -> Start:
        return Start(entry.name, self._carried(entry.theta, self._samples[1:]))

    @property
    def _has_rounds(self) -> bool:
        """Of L-BFGS from random starts, by default."""
        is_small = self._objective.pass_work <= SMALL and not self._objective.loss.in_blocks
        return is_small and self._first.ranking.ignored_share > 0 and not draws.has_exact_fits(self._first)

    @cached_property
    def _origin(self) -> Array:
        """Scoring finds a NaN before the algebra does."""
        return self._first.point(self._first.origin()).theta

    def _polisher(self, distances: Array | None = None) -> Polisher:
        """Given the rows' distances, the far ones do not shape its whitening."""
        objective = self._first
        if objective.loss.in_blocks:
            return OneAtATime(objective, self._observe)
        origin = self._origin
        features = (
            objective.whitened if distances is None else centrality.whitened_by_bulk(objective, distances)
        )
        return Together(objective, features, origin, self._observe)

    @cached_property
    def _for_rounds(self) -> Polisher:
        return self._polisher()

    def _carried(self, theta: Array, samples: list[LinearObjective]) -> Array:
        """Through the samples, each solved no more finely than it represents the whole."""
        if not samples or batches.suit(self._objective):
            return batches.on_samples(samples, theta, self._rng)
        whitening, origin = self._first.whitened.whitening, self._origin
        batch = Batch.at(whitening.locate(theta - origin).reshape(1, -1))
        for place, sample in enumerate(samples):
            together = Together(sample, Whitened(sample.design.rough(), whitening), origin)
            batch.descend(together, ROUGH, max(_TRIALS >> place, _GLANCE), self._observe)
        return together.theta(batch.x[0])

    def _best(self, names: list[str], polisher: Polisher, x: Array, values: Array) -> _Entry | None:
        """Leaving out the starts that outliers have captured."""
        best = None
        for i in np.argsort(values, kind="stable"):
            point = self._first.point(polisher.theta(x[i]))
            if np.isfinite(point.objective) and not guard.is_captured(point, self._gross):
                entry = _Entry(names[i], point.theta, self._first.sort_key(point))
                if self._first.class_aside(point) is None:
                    return entry
                best = best or entry
        return best

    def _seeded(self, plan: Plan) -> _Entry:
        """The best of the known models and the plain fits: to all rows, and to the most central."""
        objective, kept = self._first, 1 - self._first.ranking.ignored_share
        costly = objective.pass_work > _COSTLY
        names, masks, distances = ["average"], [objective.counted], np.ones(objective.design.n)
        if kept < 1:
            distances = centrality.squared_distances(objective, self._rng)
            # A few outliers left among the n - m can still capture the fit, so half is tried too.
            for share in (
                (kept, 0.5) if kept > 0.6 and not costly and not objective.loss.in_blocks else (kept,)
            ):
                names.append("central")
                masks.append(centrality.nearest(objective, distances, share))
        polisher = self._polisher(distances)
        names += [start.name for start in plan.known]
        known = (polisher.locate(start.theta) for start in plan.known)
        # A plain fit that is cut short ranks the rows badly, and outliers capture it on its way down.
        trials = PLAIN_TRIALS if costly or objective.loss.in_blocks else _TRIALS
        plain = np.vstack([polisher.plain_fits(np.array(masks), trials), *known])

        wide = objective.variables > objective.ranking.size  # DCA then swaps only a row or so a step
        tol = ROUGH if self._samples else _CLOSE if not costly else _CLOSER if wide else _COARSE
        x, values, _ = polisher.polished(plain, tol, _TRIALS)
        # The guard holds all scores, so it is not for those made in blocks.
        if plan.guard and objective.ranking.trims and not objective.loss.in_blocks:

            def central(fits: Array) -> Iterator[Point]:
                return (objective.point(polisher.theta(row)) for row in fits[np.array(names) == "central"])

            far = centrality.farthest(objective, distances)
            self._gross = guard.gross_rows(objective, central(x), far)
            if len(self._gross) == 0:  # a start can be captured on its way down, so ask it from before, too
                remote = far[distances[far] > _REMOTE * np.median(distances)]
                self._gross = guard.gross_rows(objective, central(plain), remote)
        found = self._best(names, polisher, x, values) or self._best(names, polisher, plain, np.zeros(len(x)))
        return found or _Entry(names[0], polisher.theta(plain[0]), (True, np.inf))

    @cached_property
    def _exact_fits_suffice(self) -> bool:
        size, kept = self._first.variables, 1 - self._first.ranking.trimmed_share
        is_least_squares = self._first.ranking.is_flat and draws.has_exact_fits(self._first)
        return is_least_squares and concentration.is_reliable(size, kept)

    @property
    def _default_starts(self) -> int:
        ranking = self._first.ranking
        if self._has_rounds:
            return _ROUND * math.ceil(ranking.ignored_share / ranking.range_share / _TRIMMED_PER_ROUND)
        is_regression = (
            ranking.ignored_share > 0 and draws.has_exact_fits(self._first) and not self._exact_fits_suffice
        )
        return 2 * _ROUND * is_regression  # each is already the best of many

    def _leaders(self, leader: _Entry | None, n_starts: int) -> Iterator[_Entry]:
        """Each start that takes the lead in a round, by more than polishing could tell."""
        for number in range(1, math.ceil(n_starts / _ROUND) + 1):
            best = self._round(leader, number)
            if best and (
                leader is None or best.sort_key < (leader.sort_key[0], leader.sort_key[1] * (1 - _CLOSER))
            ):
                yield (leader := best)

    def _round(self, leader: _Entry | None, number: int) -> _Entry | None:
        polisher, rng = self._for_rounds, self._rng
        if isinstance(polisher, Together) and draws.has_exact_fits(self._first):
            x, batch = draws.exact_fits(polisher, _ROUND, rng), None
            names = ["subset"] * len(x)
        else:
            near = None if leader is None else polisher.locate(leader.theta)
            x = polisher.subset_fits(_ROUND, rng, near)
            x = x if near is None else np.vstack([x, draws.restarts(near, _ROUND * number, rng)])
            glanced = polisher.polished(x, _CLOSE, _GLANCE * min(number, 3))
            order, survivors = np.argsort(glanced.values, kind="stable"), _SURVIVORS * number
            # Restarts have a head start, so they compete apart.
            best = np.append(order[order < _ROUND][:survivors], order[order >= _ROUND][:survivors])
            x, _, batch = glanced.select(best)
            names = ["subset" if leader is None or i < _ROUND else leader.name for i in best]
        x, values, _ = polisher.polished(x, _CLOSE if number == 1 else _CLOSER, _TRIALS, batch)
        return self._best(names, polisher, x, values)
