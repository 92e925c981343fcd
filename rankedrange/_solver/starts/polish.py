"""Improving many starts at once, by L-BFGS on F itself in whitened variables.

F is neither smooth nor convex, so this proves nothing, and DCA has the last word. But a step costs
one pass, ranks the rows afresh, and shares that pass with every other start.
"""

from dataclasses import dataclass

import numpy as np

from ..._data.whitened import Whitened
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._support.types import Array
from .quasi_newton import QuasiNewton, quasi_newton

_MEMORY = 10  # pairs of a step and its change in the gradient; the usual choice
_PATIENCE = 3  # trials over which the gain is judged, since one may be cut short by a kink


@dataclass(frozen=True, eq=False)
class WhitenedObjective:
    """F of a batch of starts. Each is a row x: the whitened change from `origin`, flattened."""

    objective: LinearObjective
    features: Whitened
    origin: Array
    shares: Array | None = None  # (starts, n): fixed weights on the rows, in place of the range

    def zeros(self, starts: int) -> Array:
        return np.zeros((starts, len(self.origin) * self.features.whitening.size))

    def theta(self, x: Array) -> Array:
        return self.origin + self.features.whitening.theta(x.reshape(len(self.origin), -1))

    def locate(self, theta: Array) -> Array:
        return self.features.whitening.locate(theta - self.origin).ravel()

    def _losses(self, V: Array, which: Array) -> tuple[Array, Array]:
        """The range's mean for each start, and its gradient."""
        scores = self.features.scores(V).reshape(-1, len(which), len(self.origin))
        if self.origin.any():
            scores += self.origin[:, -1]
        losses = self.objective.loss.of_many(scores)  # which leaves the slopes in `scores`
        shares = self.objective.ranking.shares(losses) if self.shares is None else self.shares[which]
        scores *= shares.T[:, :, None]
        return np.einsum("ij,ij->i", shares, losses), self.features.combine(scores.reshape(len(scores), -1))

    def evaluate(self, x: Array, which: Array) -> tuple[Array, Array]:
        """F and its gradient, for the starts numbered `which`."""
        objective, whitening, starts = self.objective, self.features.whitening, len(x)
        V = x.reshape(starts * len(self.origin), -1)
        W, (values, gradients) = whitening.weights(V), self._losses(V, which)
        values += objective.penalty.values(W.reshape(starts, -1))
        gradients[:, : whitening.rank] += whitening.whiten(objective.penalty.gradient(W))
        if objective.makes_zeros:  # at 0, the least of the subgradients, as in OWL-QN
            part, pull = gradients[:, : whitening.rank], objective.penalty.l1 * whitening.root
            part -= (W == 0) * part.clip(-pull, pull)
        return values, gradients.reshape(starts, -1)

    def stop_at_zeros(self, x: Array, gradient: Array, trial: Array) -> None:
        """Under an L1 penalty no weight crosses 0 in one step, and one leaves it only downhill."""
        if self.objective.makes_zeros:
            whitening = self.features.whitening
            penalised = np.tile(np.arange(whitening.size) < whitening.rank, len(self.origin))
            trial[(trial * np.where(x == 0, -gradient, x) <= 0) & penalised] = 0


class Batch:
    """Starts on their way down. They keep what they have learnt of the curvature when moved to more rows."""

    def __init__(self, state: QuasiNewton) -> None:
        self._state = state

    @classmethod
    def at(cls, x: Array) -> "Batch":
        starts, size = x.shape
        steps, changes = np.zeros((2, starts, _MEMORY, size))
        pairs, length = np.zeros(starts, dtype=np.int64), np.ones(starts)
        return cls(QuasiNewton(x.copy(), np.zeros(starts), 0 * x, x.copy(), steps, changes, pairs, length))

    @property
    def x(self) -> Array:
        return self._state.x

    @property
    def values(self) -> Array:
        return self._state.value

    def select(self, which: Array) -> "Batch":
        return Batch(QuasiNewton(*(array[which] for array in self._state)))

    def descend(
        self, whitened: WhitenedObjective, tol: float, trials: int, observe: Observer | None = None
    ) -> "Batch":
        """Each start goes on until its last few trials have gained less than `tol` of F between them."""
        state, active = self._state, np.arange(len(self.x))
        state.value[:], state.trial[:], state.length[:] = np.inf, state.x, 1
        past, scratch = np.full((_PATIENCE, len(active)), np.inf), np.empty(_MEMORY)
        for turn in range(trials + 1):
            quasi_newton(state, active, *whitened.evaluate(state.trial[active], active), scratch)
            whitened.stop_at_zeros(state.x, state.gradient, state.trial)
            if observe is not None:
                for x in state.x[active]:
                    observe(whitened.theta(x))
            gaining = past[turn % _PATIENCE] - state.value > tol * state.value
            past[turn % _PATIENCE] = state.value
            active = active[(gaining & (state.value > whitened.objective.floor))[active]]
            if len(active) == 0:
                break
        return self
