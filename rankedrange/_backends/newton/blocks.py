"""The smoothed subproblem on rows that lie elsewhere. It is a sum over rows, so each block runs `State` on its own.

The part that is held here has no rows, only the penalty, the tangents and lam's own term. One pass gives a point's
value and gradient. The Hessian costs several times as much, and most trial points never need theirs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._data.penalty import Penalty
from ..._data.whitened import Whitened
from ..._data.whitening import Whitening
from ..._problems.blocks import BlockSubproblem, KeptRows
from ..._problems.subproblem import Evaluation
from ..._ranking.smoothing import TopSumSmoothing
from ..._support.types import Array
from ..bound import Cuts
from .smoothed import Smoothed, State, Step


def _smoothed(
    rows: KeptRows, whitening: Whitening, base: Evaluation, ranked: bool, divisor: float
) -> Smoothed:
    """The rows' own terms."""
    parts = (
        Whitened(rows.design, whitening),
        rows.loss,
        rows.scores,
        TopSumSmoothing(0.0, ranked, rows.weights),
    )
    return Smoothed(*parts, base, Penalty(0.0), divisor, len(rows.weights))


def _on_block(rows: KeptRows, make: Callable[[KeptRows], Smoothed], x: Array, mu: float, task: Any) -> Any:
    function = make(rows)
    moved = function.step(x).scores if function.split(x)[0].any() else 0
    return task(State(function, x, function.base_scores + moved, mu))


def _derivatives(state: State, curved: bool) -> tuple[float, float, float, Array, Array | float]:
    return state.value, state.sharp, state.smoothing, state.gradient, state.hessian() if curved else 0.0


def _cuts_by_side(state: State, x: Array, accuracy: float) -> tuple[Array, ...]:
    """Summed apart for negative, zero and positive slopes, which is all that levelling one intercept needs to know.

    With several intercepts they are summed whole, as the step itself has levelled them.
    """
    cuts = state.cuts(state.function.step(x), accuracy)
    sides = np.sign(cuts.slopes[:, 0]) * (cuts.slopes.shape[1] == 1)
    masks = (sides == np.array([[-1], [0], [1]])).astype(float)
    gradients, sizes = map(np.array, zip(*map(cuts.combine, masks), strict=True))
    return masks @ cuts.shares, masks @ cuts.heights, (masks * np.abs(sides)) @ cuts.slopes, gradients, sizes


class BlockState:
    """What `path` needs of a `State`. If it is `curved`, its Hessian comes from the same pass as the rest."""

    def __init__(self, own: State, over_blocks: Callable[..., Any], curved: bool = False) -> None:
        self.function = own.function
        self.x = own.x
        self.mu = own.mu
        self._own = own
        self._over_blocks = over_blocks
        task = partial(_derivatives, curved=curved)
        pairs = zip(task(own), over_blocks(x=own.x, mu=own.mu, task=task), strict=True)
        self.value, self.sharp, self.smoothing, self.gradient, hessian = (a + b for a, b in pairs)
        self._hessian: Array | None = hessian if curved else None

    @classmethod
    def start(cls, subproblem: BlockSubproblem, base: Evaluation, mu: float) -> "BlockState":
        sample, whitening, none = subproblem.objective.in_memory, subproblem.whitening, np.empty(0, dtype=int)
        ranked, divisor = not subproblem.objective.ranking.counts_all_kept, subproblem.divisor
        parts = Whitened(sample.design.subset(none), whitening), sample.loss.subset(none)
        scores = np.empty((0, sample.loss.width))
        smoothing = TopSumSmoothing(subproblem.count, ranked, np.empty(0))
        function = Smoothed(
            *parts, scores, smoothing, base, sample.penalty, divisor, subproblem.objective.ranking.n
        )
        function.linear = whitening.gradient(subproblem.linear_term)
        function.linear_at_base = subproblem.tangents_at(base)
        make = partial(
            _smoothed, whitening=whitening, base=base._replace(scores=None), ranked=ranked, divisor=divisor
        )

        def over_blocks(**options: Any) -> Any:
            return subproblem.map_reduce(partial(_on_block, make=make, **options), base)

        return cls(function.start(mu * function.has_kinks), over_blocks, curved=True)

    def moved(self, step: Step, t: float) -> "BlockState":
        return BlockState(self._own.moved(step, t), self._over_blocks)

    def with_mu(self, mu: float) -> "BlockState":
        return BlockState(self._own.with_mu(mu), self._over_blocks)

    def slope_along(self, step: Step) -> float:
        return float(self.gradient @ step.x)

    def hessian(self) -> Array:
        if self._hessian is None:
            self._hessian = self._own.hessian() + self._over_blocks(x=self.x, mu=self.mu, task=State.hessian)
        return self._hessian

    def hessian_times(self, step: Step) -> Array:
        return self.hessian() @ step.x

    def intercept_column(self, j: int) -> Array:
        return self.hessian()[(j + 1) * self.function.whitening.size - 1]

    def cuts(self, step: Step, accuracy: float) -> Cuts:
        task = partial(_cuts_by_side, x=step.x, accuracy=accuracy)
        shares, heights, slopes, gradients, sizes = self._over_blocks(x=self.x, mu=self.mu, task=task)
        rest = self.function.rest(self.x + step.x)
        return Cuts(
            shares, heights, slopes, lambda factors: (np.tensordot(factors, gradients, 1), sizes.sum(0)), rest
        )
