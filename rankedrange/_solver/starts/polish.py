"""Improving starts by L-BFGS on F itself.

F is neither smooth nor convex, so this proves nothing, and DCA has the last word. But a step costs one pass, and ranks
the rows afresh.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._backends.lbfgs.minimizer import Batch, Function
from ..._backends.lbfgs.quasi_newton import State
from ..._data import passes
from ..._data.whitened import Whitened
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._ranking.compiled import compiled_ranks
from ..._support.types import Array
from .screening import Scratch, SmallObjective, descend_each

SMALL = 250_000  # the work of a pass, up to which it stays in cache and costs less than the Python around it
ROUGH, PLAIN_TRIALS = 1e-2, 12  # for a model that only has to rank the rows
_ROWS_PER_VARIABLE = 2, 10  # in a classifier's subset: few enough that the fits differ


class Polished(NamedTuple):
    x: Array
    values: Array  # of F
    batch: Batch | None = None  # what L-BFGS has learnt on the way, where there is room for it

    def select(self, which: Array) -> "Polished":
        return Polished(self.x[which], self.values[which], self.batch and self.batch.select(which))


class Polisher(ABC):
    """What a search does to starts. Each is a row x, in the polisher's own variables."""

    objective: LinearObjective

    @abstractmethod
    def theta(self, x: Array) -> Array: ...

    @abstractmethod
    def locate(self, theta: Array) -> Array: ...

    @abstractmethod
    def plain_fits(self, masks: Array, trials: int = PLAIN_TRIALS) -> Array:
        """The average-loss model of each of these sets of rows."""

    @abstractmethod
    def subset_fits(self, count: int, rng: np.random.Generator, leader: Array | None) -> Array:
        """Rough fits to random subsets of the rows."""

    @abstractmethod
    def polished(self, x: Array, tol: float, trials: int, batch: Batch | None = None) -> Polished:
        """The starts after at most so many trials each. A `batch` that ended at x goes on."""


@dataclass(frozen=True, eq=False)
class Together(Polisher, Function):
    """All starts share each pass. A row x is the whitened change from `origin`, flattened."""

    objective: LinearObjective
    features: Whitened
    origin: Array
    observe: Observer | None = None
    shares: Array | None = None  # (starts, n): fixed weights on the rows, in place of the range

    def theta(self, x: Array) -> Array:
        return self.origin + self.features.whitening.theta(x.reshape(len(self.origin), -1))

    def locate(self, theta: Array) -> Array:
        return self.features.whitening.locate(theta - self.origin).ravel()

    def plain_fits(self, masks: Array, trials: int = PLAIN_TRIALS) -> Array:
        plain = replace(
            self, objective=self.objective.averaged(), shares=self.objective.ranking.normalised(masks)
        )
        zeros = np.zeros((len(masks), len(self.origin) * self.features.whitening.size))
        return plain.polished(zeros, ROUGH, trials).x

    def subset_fits(self, count: int, rng: np.random.Generator, leader: Array | None) -> Array:
        """By least squares, which serves every loss, since a start only has to rank the rows.

        A classifier's are made as long as the `leader`, because least squares knows nothing of confidence.
        """
        objective, (low, high) = self.objective, _ROWS_PER_VARIABLE
        n, response = objective.design.n, objective.loss.response() - self.origin[:, -1]
        # In whitened variables, a subset's covariance is near the identity and need not be solved for.
        rows = np.minimum(self.features.whitening.size * low * (high / low) ** rng.random(count), n / 2)
        chances = objective.ranking.normalised(objective.counted[None]).T
        shares = (rng.random((n, count)) < rows * chances) / rows
        x = self.features.combine((shares[:, :, None] * response[:, None, :]).reshape(n, -1)).reshape(
            count, -1
        )
        if leader is not None and objective.loss.numeric_targets() is None:
            x *= max(np.linalg.norm(leader), 1) / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)
        return x

    def polished(self, x: Array, tol: float, trials: int, batch: Batch | None = None) -> Polished:
        batch = (batch or Batch.at(x)).descend(self, tol, trials, self.observe)
        return Polished(batch.x, batch.values, batch)

    @cached_property
    def _small(self) -> tuple[SmallObjective, Scratch] | None:
        objective, whitening, ranks = (
            self.objective,
            self.features.whitening,
            compiled_ranks(self.objective.ranking),
        )
        n, size, labels = objective.design.n, whitening.size, len(self.origin)
        if ranks is None or objective.makes_zeros or max(n, size) * size * labels > SMALL:
            return None
        ridge = np.zeros((size, size))
        ridge[: whitening.rank, : whitening.rank] = whitening.hessian(objective.penalty.curvature)
        columns = np.ascontiguousarray(self.features.dense().T)
        shares = np.empty((0, n)) if self.shares is None else self.shares
        return (
            SmallObjective(columns, self.origin[:, -1].copy(), ridge, ranks, shares, objective.floor),
            Scratch(np.empty((labels, n)), np.empty((2, labels)), np.empty((4, n)), np.empty(labels * size)),
        )

    def advance(self, state: State, which: Array, tol: float, trials: int) -> int:
        if self._small is None:
            super().advance(state, which, tol, 1)
            self._stop_at_zeros(state)
            return 1
        (objective, scratch), before = self._small, state.progress["turns"].sum()
        descend_each(objective, self.objective.loss.kernel(), state, which, tol, trials, scratch)
        passes.read(self.objective.design.n * int(state.progress["turns"].sum() - before))
        return trials

    def evaluate(self, x: Array, which: Array) -> tuple[Array, Array]:
        objective, whitening, starts = self.objective, self.features.whitening, len(x)
        V = x.reshape(starts * len(self.origin), -1)
        scores = self.features.scores(V).reshape(-1, starts, len(self.origin))
        if self.origin.any():
            scores += self.origin[:, -1]
        losses = objective.loss.of_many(scores)  # which leaves the slopes in `scores`
        shares = objective.ranking.shares(losses) if self.shares is None else self.shares[which]
        scores *= shares.T[:, :, None]
        W, gradients = whitening.weights(V), self.features.combine(scores.reshape(len(scores), -1))
        values = np.einsum("ij,ij->i", shares, losses) + objective.penalty.values(W.reshape(starts, -1))
        gradients[:, : whitening.rank] += whitening.whiten(objective.penalty.gradient(W))
        if objective.makes_zeros:  # at 0, the least of the subgradients, as in OWL-QN
            part, pull = gradients[:, : whitening.rank], objective.penalty.l1 * whitening.root
            part -= (W == 0) * part.clip(-pull, pull)
        return values, np.ascontiguousarray(gradients.reshape(starts, -1))

    def _stop_at_zeros(self, state: State) -> None:
        """Under an L1 penalty no weight crosses 0 in one step, and one leaves it only downhill."""
        if self.objective.makes_zeros:
            whitening = self.features.whitening
            penalised = np.tile(np.arange(whitening.size) < whitening.rank, len(self.origin))
            state.trial[(state.trial * np.where(state.x == 0, -state.gradient, state.x) <= 0) & penalised] = 0
