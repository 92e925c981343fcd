"""The SGD backend's settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Objective
from ..._support import checks
from ..base import BuiltIn, unless_in_memory, unless_linear
from ..driver import Goal, Outcome, Watch, drive
from . import coordinate
from .batches import MiniBatches, Settings
from .fixed import published, scheduled
from .method import Method
from .shares import FixedShares

_SCHEDULES: dict[str, Callable[[int], float]] = {
    "constant": lambda epoch: 1.0,
    "inverse_sqrt": lambda epoch: epoch**-0.5,
    "inverse": lambda epoch: 1 / epoch,
}
_EPOCHS = 100
# The budget of a run. By then Newton's method would have been quicker, but on small data SGD gets a second or so.
_PASSES = 3000, 20_000  # the limits on a number of passes that costs _WORK multiplications
_WORK = 3e8
_SUBPROBLEMS = 10  # one may take this share of it


@dataclass(frozen=True)
class SGD(BuiltIn):
    """Solve each subproblem with averaged, preconditioned, variance-reduced SGD over (theta, lam).

    With no arguments, the step and the amount of work adapt by themselves. Giving any of `step`,
    `schedule` and `epochs` turns that off: each subproblem is then one run over all kept rows.

    Parameters
    ----------
    step : float, optional
        The step on a batch's mean gradient, in preconditioned coordinates; about 0.1 to 1 suits
        classification. If only `schedule` or `epochs` is given, it is estimated from the losses.
    schedule : {"constant", "inverse_sqrt", "inverse"} or callable, optional
        The factor on `step` in each epoch, counted from 1 in each subproblem. Default "constant".
    epochs : int, optional
        Passes over the kept rows in each subproblem. Default 100.
    batch_size : int, optional
        By default about the number of features.
    precondition : bool
        False takes steps in the raw coordinates.
    variance_reduction : bool
        False gives plain stochastic subgradient steps.
    trace : bool
        Record every epoch in `result.trace`. This costs time, and changes no result.
    steps : int, optional
        Set by `published`.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, rr.SGD(batch_size=16), random_state=0).backend
    'sgd'
    """

    name: ClassVar[str] = "sgd"
    _finest_gap: ClassVar[float] = 1e-3
    step: float | None = None
    schedule: str | Callable[[int], float] | None = None
    epochs: int | None = None
    batch_size: int | None = None
    precondition: bool = True
    variance_reduction: bool = True
    trace: bool = False
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.step is not None:
            checks.number("step", self.step, positive=True)
        if self.schedule is not None and not callable(self.schedule):
            checks.choice("schedule", self.schedule, _SCHEDULES, "a function of the epoch")
        for name in ("epochs", "batch_size", "steps"):
            if getattr(self, name) is not None:
                checks.integer(name, getattr(self, name), 1)
        for name in ("precondition", "variance_reduction", "trace"):
            checks.flag(name, getattr(self, name))

        others = self.schedule, self.epochs, self.batch_size, self.precondition, self.variance_reduction
        if self.steps is not None and (self.step is None or others != (None, None, 1, False, False)):
            raise ValueError(
                "steps is for the paper's inner loop alone, which needs a step, and has batch_size=1 and no schedule, "
                "epochs, precondition or variance_reduction: use rr.SGD.published(step, steps)."
            )

    @classmethod
    def published(cls, step: float, steps: int) -> Self:
        """The inner loop of the paper's Algorithm 1: `steps` steps on single rows, drawn uniformly.

        It returns the last iterate, with no averaging, preconditioning or safeguard, so use it with
        `monotone=False`. docs/backends.md gives the update.
        """
        step, steps = checks.number("step", step, positive=True), checks.integer("steps", steps, 1)
        return cls(step, batch_size=1, precondition=False, variance_reduction=False, steps=steps)

    def _refusal(self, objective: Objective) -> str | None:
        if not isinstance(objective, LinearObjective):
            return unless_in_memory(self.name, objective) or unless_linear(self.name, objective)
        if not (adapts(self) or objective.ranking.has_top_sums):
            return (
                "SGD with a set step, schedule or epochs cannot take this spectrum or these groups: it needs a term "
                "for each row. Leave those to adapt, with rr.SGD(), or use backend='newton'."
            )
        return None

    def _minimize(
        self, subproblem: LinearSubproblem, goal: Goal, watch: Watch, rng: np.random.Generator
    ) -> Outcome:
        objective, descent = subproblem.objective, subproblem.descent
        if self.step is not None and self.steps is not None:
            return published(subproblem, self.step, self.steps, watch, rng)
        if not adapts(self):
            schedule = self.schedule if callable(self.schedule) else _SCHEDULES[self.schedule or "constant"]
            epochs = range(1, (self.epochs or _EPOCHS) + 1)
            factors = (checks.number(f"schedule({epoch})", schedule(epoch)) for epoch in epochs)
            batches = descent.keep(self, lambda: MiniBatches(objective, rng, watch, self._settings))
            return scheduled(batches, subproblem, goal, self.step, factors)
        method = descent.keep(self, lambda: self._method(subproblem, rng, watch))
        # No other backend will finish a subproblem that belongs to no run.
        budget = most_passes(objective) / (1 if subproblem.is_alone else _SUBPROBLEMS)
        start = subproblem.evaluate(subproblem.first)
        return drive(method.steps(subproblem, start, goal), subproblem, start, goal, budget)

    @property
    def _settings(self) -> Settings:
        return Settings(self.batch_size, self.precondition, self.variance_reduction)

    def _method(self, subproblem: LinearSubproblem, rng: np.random.Generator, watch: Watch) -> Method:
        """Whoever sets the mini-batches' options gets mini-batches."""
        objective = subproblem.objective
        own = watch if objective.ranking.has_top_sums else Watch()
        method: Method
        if self._settings == Settings() and coordinate.suit(subproblem):
            method = coordinate.DualCoordinates(subproblem, rng, own)
        else:
            method = MiniBatches(objective, rng, own, self._settings)
        return method if own is watch else FixedShares(method, watch)


def adapts(sgd: SGD) -> bool:
    """Whether it chooses its step and its amount of work by itself."""
    return sgd.step is None and sgd.schedule is None and sgd.epochs is None


def most_passes(objective: Objective) -> float:
    """The budget of a run whose SGD `adapts`."""
    return float(np.clip(_WORK / objective.pass_cost, *_PASSES))
