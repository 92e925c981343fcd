"""The smoothed subproblem as a sum over blocks. Each task runs Newton's own code on its rows.

The client's part has no rows: it holds the penalty and lam's own term. One pass gives a point's value,
gradient and Hessian together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._backends.newton.hessian import hessian
from .._backends.newton.smoothed import Smoothed, State, Step, smoothed
from .._data.whitened import Whitened
from .._data.whitening import Whitening
from .._losses.penalty import Penalty
from .._problems.objective import Evaluation
from .._ranking.smoothing import TopSumSmoothing
from .._support.types import Array
from . import blocks, cluster
from .objective import TableSubproblem
from .rows import Ranked, Scored

_HESSIAN_USES = 6  # points that one Hessian serves, where it may serve several


class _Terms(NamedTuple):
    """What every task needs to know of the function."""

    whitening: Whitening
    base: Evaluation  # without its scores
    linearized_from: float | None
    divisor: float
    ranked: bool


def _at(rows: Ranked, block: Any, base: Scored, terms: _Terms, x: Array, mu: float, run: Any) -> Any:
    """`run` of the `State` of this block's kept rows, or None if it has none."""
    amounts = rows.surrogate(terms.linearized_from)[0]
    kept, design = np.flatnonzero(amounts), blocks.trusted(block)
    if design is None or len(kept) == 0:
        return None
    parts = (
        Whitened(design.subset(kept), terms.whitening),
        rows.loss.subset(kept),
        base.scores[kept],
        TopSumSmoothing(0.0, terms.ranked, amounts[kept]),
    )
    function = Smoothed(*parts, terms.base, Penalty(0.0), terms.divisor, len(kept))
    moved = function.step(x).scores if function.split(x)[0].any() else 0
    return run(State(function, x, function.base_scores + moved, mu))


def _derivatives(state: State, curved: bool) -> tuple[Any, ...]:
    return (
        state.value,
        state.sharp,
        state.smoothing,
        state.gradient,
        hessian(state) if curved else None,
    )


def _method(state: State, kind: Any, step: Array, name: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(kind(state, state.function.step(step)), name)(*arguments)


def _tangents(rows: Ranked, block: Any, base: Scored, terms: _Terms) -> tuple[Array, float] | None:
    tangents, design = rows.surrogate(terms.linearized_from)[1], blocks.trusted(block)
    if tangents is None or design is None or len(tangents.rows) == 0:
        return None
    at_base = tangents.at(base.scores)
    return terms.whitening.gradient(design.combine(tangents.rows, tangents.slopes)), at_base


@dataclass
class _LastHessian:
    matrix: Array | float = 0.0
    uses: int = _HESSIAN_USES


@dataclass(eq=False, kw_only=True)
class TableSmoothed(Smoothed):
    subproblem: TableSubproblem
    last: _LastHessian

    def summed(self, task: Callable[..., Any], **options: Any) -> Any:
        """One pass."""
        cluster.count_pass()
        base = self.base._replace(scores=np.empty(0))
        terms = _Terms(self.whitening, base, self.subproblem.lam, self.divisor, self.ranked)
        columns: Any = self.subproblem.objective.table.X, self.base.scores
        return cluster.reduced(self.subproblem.each(partial(task, terms=terms, **options), *columns))

    def state(self, x: Array, scores: Array, mu: float) -> State:
        return TableState(self, x, scores, mu)


class _Summed:
    """Forwards each call of a method to every block, and adds up the answers."""

    def __init__(self, state: "TableState", kind: Any, step: Step) -> None:
        self._run, self._method = state.summed, partial(_method, kind=kind, step=step.x)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments: self._run(partial(self._method, name=name, arguments=arguments))


class TableState(State):
    function: TableSmoothed

    def __init__(self, function: TableSmoothed, x: Array, scores: Array, mu: float) -> None:
        super().__init__(function, x, scores, mu)
        # On very many rows the steps from a sample's answer are short, and a smooth loss's Hessian hardly changes.
        lasting = function.subproblem.objective.has_costly_passes and not function.has_kinks
        last = function.last
        fresh = not lasting or last.uses >= _HESSIAN_USES
        value, sharp, smoothing, gradient, curvature = self.summed(partial(_derivatives, curved=fresh))
        self.value = self.value + value
        self.sharp = self.sharp + sharp
        self.smoothing = self.smoothing + smoothing
        last.matrix, last.uses = (curvature, 1) if fresh else (last.matrix, last.uses + 1)
        self.gradient, self.remote_hessian = self.gradient + gradient, last.matrix

    def summed(self, run: Callable[[State], Any]) -> Any:
        return self.function.summed(_at, x=self.x, mu=self.mu, run=run)

    @cached_property
    def _hessian(self) -> Array:
        return hessian(self)

    def over_rows(self, kind: Any, step: Step) -> Any:
        return _Summed(self, kind, step)

    def slope_along(self, step: Step) -> float:
        return float(self.gradient @ step.x)

    def hessian_times(self, step: Step) -> Array:
        return self._hessian @ step.x


@smoothed.register
def _(subproblem: TableSubproblem, base: Evaluation) -> Smoothed:
    objective, sample, none = subproblem.objective, subproblem.objective.sample, np.empty(0, dtype=int)
    function = TableSmoothed(
        Whitened(sample.design.subset(none), objective.whitening),
        objective.layout.loss(objective.table.sample.targets.y[none]),
        np.empty((0, sample.loss.width)),
        TopSumSmoothing(subproblem.count, not subproblem.takes_all, np.empty(0)),
        base,
        sample.penalty,
        subproblem.divisor,
        subproblem.size,
        subproblem=subproblem,
        last=subproblem.descent.state(_LastHessian, _LastHessian),
    )
    if subproblem.lam is not None and (tangents := function.summed(_tangents)) is not None:
        function.linear, function.linear_at_base = tangents
    return function
