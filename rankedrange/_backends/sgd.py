"""The SGD backend's settings. `control` steers the work, and `stage` does it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._base import checks
from .._problems.base import Problem
from .._problems.linear import LinearProblem
from .base import Backend, Minimizer, Observer
from .control import Adaptive, Scheduled

_SCHEDULES: dict[str, Callable[[int], float]] = {
    "constant": lambda epoch: 1.0,
    "inverse_sqrt": lambda epoch: epoch**-0.5,
    "inverse": lambda epoch: 1 / epoch,
}


@dataclass(frozen=True)
class SGD(Backend):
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
    """

    name: ClassVar[str] = "sgd"
    step: float | None = None
    schedule: str | Callable[[int], float] | None = None
    epochs: int | None = None
    batch_size: int | None = None
    precondition: bool = True
    variance_reduction: bool = True
    trace: bool = False

    def __post_init__(self) -> None:
        if self.step is not None:
            checks.number("step", self.step, positive=True)
        if self.schedule is not None and not callable(self.schedule):
            checks.choice("schedule", self.schedule, _SCHEDULES, "a function of the epoch")
        for name in ("epochs", "batch_size"):
            if getattr(self, name) is not None:
                checks.integer(name, getattr(self, name), 1)
        for name in ("precondition", "variance_reduction", "trace"):
            checks.flag(name, getattr(self, name))

    def _check(self, problem: Problem) -> None:
        if not isinstance(problem, LinearProblem):
            raise ValueError(
                f"backend='sgd' cannot solve a {type(problem).__name__}: its kernel knows only the built-in "
                "losses of linear models. Use backend='exact'."
            )

    def _tolerance(self, problem: Problem) -> float:
        """Tight where passes are cheap, and looser as they get dear: DCA's last steps are many and small."""
        return float(np.clip(problem._size * 6e-11, 1e-5, 3e-4 if problem._convex else 3e-3))

    def _factor(self, epoch: int) -> float:
        schedule = self.schedule if callable(self.schedule) else _SCHEDULES[self.schedule or "constant"]
        return checks.number(f"schedule({epoch})", schedule(epoch))

    def _minimizer(
        self, problem: Problem, rng: np.random.Generator, observe: Observer | None, step: float = 0.0
    ) -> Minimizer:
        assert isinstance(problem, LinearProblem)
        adaptive = self.step is None and self.schedule is None and self.epochs is None
        return (
            Adaptive(self, problem, rng, observe, step=step)
            if adaptive
            else Scheduled(self, problem, rng, observe)
        )
