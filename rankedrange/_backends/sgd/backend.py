"""The SGD backend's settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Objective
from ..._support import checks
from ..base import BuiltIn, Solution, Tolerance
from . import batches, coordinate, labels
from .adaptive import MiniBatches
from .published import published
from .run import Run, Settings
from .scheduled import scheduled
from .shares import FixedShares
from .stages import Method, Stages
from .tracing import Tracer

_SCHEDULES: dict[str, Callable[[int], float]] = {
    "constant": lambda epoch: 1.0,
    "inverse_sqrt": lambda epoch: epoch**-0.5,
    "inverse": lambda epoch: 1 / epoch,
}
_EPOCHS = 100
_TIGHTEST, _LOOSEST_CONVEX = 1e-5, 3e-4
_TIGHTEST_TOP_K = 3e-4  # some row changes its top labels at every step, for gains that do not matter
_LOOSEST_KINKED, _LOOSEST_SMOOTH = 1.2e-3, 5e-3  # each leaves F within about 1% of a long run
# DCA's last steps are many and small, so the default tolerance loosens as passes get costly.
_TOL_PER_WORK = 3e-10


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
    _zeros_cost: ClassVar[float] = 0.01  # its proximal steps find nearly all zeros themselves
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

        if self.steps is not None and (
            self.step is None or self.schedule or self.epochs or self.precondition
        ):
            raise ValueError("steps is for the paper's inner loop alone: use rr.SGD.published(step, steps).")

    @classmethod
    def published(cls, step: float, steps: int) -> Self:
        """The inner loop of the paper's Algorithm 1: `steps` steps on single rows, drawn uniformly.

        It returns the last iterate, with no averaging, preconditioning or safeguard, so use it with
        `monotone=False`. docs/backends.md gives the update.
        """
        step, steps = checks.number("step", step, positive=True), checks.integer("steps", steps, 1)
        return cls(step, batch_size=1, precondition=False, variance_reduction=False, steps=steps)

    @property
    def self_tuning(self) -> bool:
        return self.step is None and self.schedule is None and self.epochs is None

    @property
    def gives_way(self) -> bool:
        return self.self_tuning

    def stall_report(self, values: str) -> str:
        step = "" if self.step is None else f" with step={self.step:g}"
        return f"SGD stalled{step} {values}; change the step or the epochs, or leave them to adapt"

    def check_objective(self, objective: Objective) -> None:
        self.require_linear(objective)
        if not (self.self_tuning or objective.ranking.has_top_sums):
            raise ValueError(
                "SGD with a set step, schedule or epochs cannot take this spectrum or these groups: it needs a term "
                "for each row. Leave those to adapt, with rr.SGD(), or use backend='newton'."
            )

    def default_tol(self, objective: Objective) -> float:
        linear = self.require_linear(objective)
        loosest = _LOOSEST_KINKED if linear.loss.has_kinks else _LOOSEST_SMOOTH
        if linear.convex:
            loosest = _LOOSEST_CONVEX
        tightest = _TIGHTEST if linear.loss.convex else _TIGHTEST_TOP_K
        return float(np.clip(linear.pass_work * _TOL_PER_WORK, tightest, loosest))

    def _minimize(
        self, subproblem: LinearSubproblem, tolerance: Tolerance, rng: np.random.Generator
    ) -> Solution:
        if self.step is not None and self.steps is not None:
            return published(subproblem, self.step, self.steps, rng)
        descent = subproblem.descent
        with np.errstate(all="ignore"):  # a step that diverges is reported through its value
            if self.self_tuning:
                stages = descent.state(Stages, lambda: Stages(self._method(subproblem, rng)), self)
                return stages.minimize(subproblem, tolerance)
            schedule = self.schedule if callable(self.schedule) else _SCHEDULES[self.schedule or "constant"]
            epochs = range(1, (self.epochs or _EPOCHS) + 1)
            factors = (checks.number(f"schedule({epoch})", schedule(epoch)) for epoch in epochs)
            run = descent.state(Run, lambda: self._run(subproblem.objective, rng, Tracer(self.trace)), self)
            return scheduled(run, subproblem, self.step, factors)

    @property
    def _settings(self) -> Settings:
        return Settings(self.batch_size, self.precondition, self.variance_reduction)

    def _run(self, objective: LinearObjective, rng: np.random.Generator, tracer: Tracer) -> Run:
        objective.check_scores_fit(self.name)
        return Run(objective, rng, self._settings, tracer)

    def _method(self, subproblem: LinearSubproblem, rng: np.random.Generator) -> Method:
        """Whoever sets the mini-batches' options gets mini-batches."""
        objective, tracer = subproblem.objective, Tracer(self.trace)
        if self._settings == Settings() and not subproblem.has_linear_term and labels.suit(objective):
            return labels.LabelSweeps(objective, rng, tracer)
        if self._settings == Settings() and batches.suit(objective):
            return batches.GrowingBatches(objective, rng, tracer)
        if objective.ranking.has_top_sums:
            return self._row_method(objective, rng, tracer)
        return FixedShares(self._row_method(objective, rng, Tracer(False)), tracer)

    def _row_method(self, objective: LinearObjective, rng: np.random.Generator, tracer: Tracer) -> Method:
        if self._settings == Settings() and coordinate.suit(objective):
            return coordinate.DualCoordinates(objective, rng, tracer)
        return MiniBatches(self._run(objective, rng, tracer))
