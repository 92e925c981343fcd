"""The one loop of the iterative backends. A method takes steps and gives cuts, and everything else is decided here.

A *method* is a generator that yields its `Progress` after each step.
The driver keeps the best point and the best bound, counts the work, and shows the iterates to whoever watches. It
stops in one of three ways:

- *settled*: the bound proves the gap, and the last step gained next to nothing;
- *paused*: the point has gained enough to be worth ranking the rows again, which the outer loop allows;
- *spent*: the budget has run out, or the method can go no further. The outer loop then asks another backend.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._data import passes
from .._problems.points import Resolution
from .._problems.subproblem import BaseSubproblem, Evaluation, Observer
from .._support.columns import from_rows
from .._support.types import Array
from .bound import Cuts, lower_bound
from .trace import Trace

# Of the gap: a step that gains less has gained nothing. A few such steps still fit within the gap.
NEGLIGIBLE = 0.1
_THINNING = 16  # epochs so far, for each that validation may skip. It costs more than an epoch of few rows


class Goal(NamedTuple):
    """How well a subproblem is to be solved."""

    gap: float  # to prove, as a share
    resolution: Resolution  # at the subproblem's anchor
    floor: float  # a value this low needs no proof
    partial: bool = False  # whether the driver may pause

    def change(self, share: float, value: float) -> float:
        """What this share of the gap amounts to, once the subproblem has fallen to `value`."""
        return share * self.gap * min(abs(value), self.resolution.scale) + self.resolution.noise

    def negligible(self, value: float) -> float:
        return self.change(NEGLIGIBLE, value)

    def allowed(self, value: float) -> float:
        """How far a bound may lie below `value`. It leaves room for the outer loop to give up a negligible gain."""
        return self.change(1 - NEGLIGIBLE, value)


class Progress(NamedTuple):
    """What a method reports after a step."""

    theta: Array
    value: float  # of the subproblem, as the method has it. The driver recomputes the last
    work: float  # in the backend's own unit
    cuts: Cuts | Callable[[], Cuts] | None = None  # a function, where making them costs something
    may_prove: bool = True  # whether the cuts are likely to prove the gap, and so to repay their cost
    may_pause: bool = True  # false where a few more cheap steps would gain much more
    bound: float = -np.inf  # one that it has from solving a lower subproblem


class Outcome(NamedTuple):
    end: Evaluation
    bound: float = -np.inf
    work: float = 0.0
    settled: bool | None = None  # as in `Solution`: False if paused, and None if spent
    cuts: Cuts | None = None  # those that gave the bound
    source: str = "our own dual point"
    failure: str | None = None


class Watch:
    """Shows a descent's inner iterates to validation, and keeps SGD's trace. Watching changes no step."""

    def __init__(self, observe: Observer | None = None, records: bool = False) -> None:
        self._observe, self._records = observe, records
        self._epochs, self._next_shown = 0, 0
        self.begin()

    def begin(self) -> None:
        """Start a new subproblem's trace."""
        self._began = time.perf_counter()
        self._rows: list[tuple[float, ...]] = []

    @property
    def is_on(self) -> bool:
        return self._records or self._observe is not None

    def show(self, theta: Array) -> None:
        if self._observe is not None and np.isfinite(theta).all():
            self._observe(theta)

    def epoch(self, subproblem: BaseSubproblem, step: float, average: Array, last: Array, lam: float) -> None:
        """Validation sees each of a descent's first epochs, and ever fewer of the rest."""
        paused, self._epochs = time.perf_counter(), self._epochs + 1
        if self._epochs > self._next_shown:
            self._next_shown = self._epochs + self._epochs // _THINNING
            self.show(average)
        if self._records:
            with passes.unmetered():
                values = [subproblem.evaluate(theta, remember=False).value for theta in (average, last)]
            self._rows.append((1, len(self._rows) + 1, step, *values, lam, paused - self._began))
        self._began += time.perf_counter() - paused

    def trace(self) -> Trace | None:
        return from_rows(Trace, self._rows) if self._rows else None


def follow(
    steps: Iterator[Progress], start: Evaluation, goal: Goal, budget: float, watch: Watch | None = None
) -> tuple[Array, Outcome]:
    """The best theta of some steps, and how they ended. The outcome's `end` is still the start."""
    theta, best = start.theta, start.value
    outcome = Outcome(start, min(goal.floor, 0.0))  # where F has a floor, no loss is negative

    def proved(given: Cuts | Callable[[], Cuts]) -> Outcome:
        cuts = given if isinstance(given, Cuts) else given()
        bound = lower_bound(cuts)
        is_better = bound > outcome.bound or outcome.cuts is None
        return outcome._replace(bound=max(bound, outcome.bound), cuts=cuts) if is_better else outcome

    unused = None
    while best > goal.floor + goal.resolution.noise:
        if outcome.work >= budget or (step := next(steps, None)) is None:
            outcome = outcome if unused is None else proved(unused)
            is_proved = best - outcome.bound <= goal.allowed(best)
            return theta, outcome._replace(settled=True if is_proved else None)
        gain = best - step.value
        outcome = outcome._replace(work=outcome.work + step.work, bound=max(outcome.bound, step.bound))
        theta, best = (step.theta, step.value) if gain > 0 else (theta, best)
        if watch is not None:
            watch.show(step.theta)
        if goal.partial and step.may_pause and start.value - best > goal.negligible(start.value):
            return theta, outcome._replace(settled=False)
        unused = step.cuts
        if step.cuts is not None and step.may_prove:
            outcome, unused = proved(step.cuts), None
        is_gaining = gain > goal.negligible(best)
        if best - outcome.bound <= (goal.negligible(best) if is_gaining else goal.allowed(best)):
            break
    return theta, outcome._replace(settled=True)


def drive(
    steps: Iterator[Progress],
    subproblem: BaseSubproblem,
    start: Evaluation,
    goal: Goal,
    budget: float,
    watch: Watch | None = None,
) -> Outcome:
    """`follow`, with the value recomputed. Nothing that a method believes is trusted."""
    theta, outcome = follow(steps, start, goal, budget, watch)
    end = start if theta is start.theta else subproblem.evaluate(theta)
    return outcome._replace(end=end if end.value < start.value else start)
