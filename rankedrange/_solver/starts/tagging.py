"""Starts for top-k losses by L-BFGS, one at a time, for when a batch of them would not fit in memory."""

import math

import numpy as np

from ..._backends.lbfgs import LBFGS
from ..._backends.lbfgs.minimizer import Minimizer, minimizer_for
from ..._losses.base import Loss
from ..._losses.labels import Binary, Softmax
from ..._losses.tkml import UNSEEN, as_top_k
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._support.types import Array
from . import centrality
from .base import Start

_ROUGH, _ROUGH_PASSES = 1e-2, 12  # for a softmax model that only has to rank the labels
_MOST_PASSES = 300


class Minimization:
    """L-BFGS on a loss of the objective's rows, in legs. F itself ranks the labels afresh in every pass."""

    def __init__(
        self,
        objective: LinearObjective,
        loss: Loss,
        theta: Array,
        minimizer: Minimizer,
        mask: Array | None = None,
    ) -> None:
        rows, self.theta = objective.ranking, theta
        self._objective = objective.replace(design=objective.design.rough())
        self._loss = loss
        self._minimizer = minimizer
        fixed = rows.normalised((objective.counted if mask is None else mask)[None])[0]
        self._shares = (
            fixed if loss.convex or rows.is_average else lambda losses: rows.shares(losses[None])[0]
        )

    def advance(self, tol: float, passes: int, observe: Observer | None = None) -> Array:
        self.theta, *_ = self._minimizer.minimize(
            lambda theta: self._objective.gradient(self._loss, theta, self._shares),
            self.theta,
            tol,
            passes,
            self._objective.floor,
            observe,
        )
        return self.theta


def plain_fit(
    objective: LinearObjective, binary: bool = False, mask: Array | None = None, start: Array | None = None
) -> Minimization:
    """Softmax regression, or a logistic regression for each label; by default from the labels' frequencies."""
    shares = as_top_k(objective.loss).frequencies(objective.ranking)
    if start is None:
        start, rare = objective.zeros(), UNSEEN / objective.ranking.n
        start[:, -1] = np.log((shares + rare) / (1 - binary * shares + rare)) * objective.fit_intercept
    loss = (Binary if binary else Softmax)(as_top_k(objective.loss).marks)
    return Minimization(objective, loss, start, minimizer_for(objective, shares.sum() if binary else 1), mask)


def top_k_fit(objective: LinearObjective, theta: Array) -> Minimization:
    return Minimization(objective, objective.loss, theta, minimizer_for(objective))


class TagSearch:
    def __init__(
        self, objective: LinearObjective, rng: np.random.Generator, observe: Observer | None
    ) -> None:
        self._objective, self._rng, self._observe = objective, rng, observe

    def _plain(self, mask: Array | None = None) -> Array:
        return plain_fit(self._objective, mask=mask).advance(_ROUGH, _ROUGH_PASSES, self._observe)

    def _polished(self, theta: Array) -> Array:
        if not LBFGS.takes(self._objective):  # at a kink, SGD does better
            return theta
        return top_k_fit(self._objective, theta).advance(
            LBFGS().default_tol(self._objective), _MOST_PASSES, self._observe
        )

    def auto(self, known: list[Start]) -> Start:
        """The best of the known models and the plain fits: to all rows, and to the most central."""
        objective, field = self._objective, [*known, Start("average", self._plain())]
        if objective.ranking.trims:
            distances = centrality.squared_distances(objective, self._rng)
            kept = 1 - objective.ranking.trimmed_share
            field.append(Start("central", self._plain(centrality.nearest(objective, distances, kept))))
        if len(field) > 1:
            field = [min(field, key=lambda start: objective.sort_key(objective.point(start.theta)))]
        return Start(field[0].name, self._polished(field.pop().theta))

    def random(self, n_starts: int) -> list[Start]:
        """Each fit to a random half of the rows that beats those before it."""
        objective, leaders, best = self._objective, [], (True, math.inf)
        for _ in range(n_starts):
            theta = self._polished(self._plain(self._rng.permutation(objective.design.n) % 2 == 0))
            if (sort_key := objective.sort_key(objective.point(theta))) < best:
                best = sort_key
                leaders.append(Start("subset", theta))
        return leaders
