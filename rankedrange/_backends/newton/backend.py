"""The Newton backend: its settings, and which rows and columns its steps use."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from ..._problems.blocks import BlockSubproblem
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.merged import usual_cells
from ..._problems.objective import Objective
from ..._problems.samples import sampling_error
from ..._problems.subproblem import Evaluation
from ..._support import checks
from ..base import BuiltIn, sparsified, unless_linear
from ..cells import Cells
from ..driver import Goal, Outcome, Progress, Watch, drive
from . import columns, path, sampled
from .blocks import BlockState
from .smoothed import Smoothed
from .system import Local, Plan

# Rows for each variable: those nearest to a kink, which are not merged; and those within the first smoothing.
_ALONE, _SMOOTHED = 20, 3
_REBASE = 1e-4  # of the base's value: scores are sums from the base, so a value this low has lost digits


@dataclass(frozen=True)
class Newton(BuiltIn):
    """Solve each subproblem by Newton's method on a smoothed form, and prove the answer with a dual point.

    It takes every loss of a linear model but the hinges over several scores: Crammer-Singer's and the paper's TKML.

    Parameters
    ----------
    max_steps : int
        The most Newton steps on one subproblem.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> bool(rr.solve(problem, rr.Newton(), random_state=0).gap < 1e-6)
    True
    """

    name: ClassVar[str] = "newton"
    accuracy: ClassVar[float] = 1e-6
    _finest_gap: ClassVar[float] = 1e-8
    max_steps: int = 300

    def __post_init__(self) -> None:
        checks.integer("max_steps", self.max_steps, 1)

    def _refusal(self, objective: Objective) -> str | None:
        if not isinstance(objective, LinearObjective):
            return unless_linear(self.name, objective)
        if not objective.loss.has_hessian:
            return (
                "backend='newton' cannot solve a hinge over several scores ('hinge' in TKML, or with more than "
                "two classes). Use backend='sgd' or backend='exact'."
            )
        objective.check_scores_fit(self.name)
        return None

    def _minimize(
        self,
        subproblem: LinearSubproblem | BlockSubproblem,
        goal: Goal,
        watch: Watch,
        rng: np.random.Generator,
    ) -> Outcome:
        method = subproblem.descent.keep(self, lambda: _Method(self.max_steps))
        start = subproblem.evaluate(subproblem.first)
        # Each working set has its own.
        budget = np.inf if columns.suit(subproblem.objective) else self.max_steps
        found = drive(method.steps(subproblem, start, goal), subproblem, start, goal, budget, watch)
        method.excess = max(start.value - found.end.value, goal.negligible(found.end.value))
        return found


def refine(subproblem: LinearSubproblem, start: Evaluation, goal: Goal, excess: float) -> Outcome:
    """Take Newton steps from a point that is thought to lie about `excess` above the minimum."""
    steps = _Method(Newton.max_steps, excess).steps(subproblem, start, goal)
    return drive(steps, subproblem, start, goal, Newton.max_steps)


class _Method:
    """`excess` is what the next subproblem is thought to gain, which sets its first smoothing."""

    def __init__(self, max_steps: int, excess: float = np.inf) -> None:
        self._max_steps, self.excess = max_steps, excess
        self._rng = np.random.default_rng(0)  # so that the same start always gives the same answer
        self._plans: dict[int, Plan] = {}  # by the number of variables

    def steps(
        self, subproblem: LinearSubproblem | BlockSubproblem, start: Evaluation, goal: Goal
    ) -> Iterator[Progress]:
        if isinstance(subproblem, LinearSubproblem):
            if columns.suit(subproblem.objective):
                yield from columns.steps(subproblem, start, goal, self._solve_part)
                return
            if sampled.suit(subproblem.objective):
                start = yield from sampled.steps(subproblem, start, goal, self._rng)
                self.excess = sampling_error(subproblem.objective) * start.value
            if usual_cells(subproblem.objective):
                cells = Cells(alone=_ALONE * subproblem.objective.variables)
                for step in cells.steps(subproblem, start, goal, self._solve_merged):
                    yield step._replace(work=1)
                start = min(start, subproblem.evaluate(step.theta), key=lambda at: at.value)
        yield from self._on_all_rows(subproblem, start, goal)

    def _solve_merged(self, part: LinearSubproblem, goal: Goal) -> Outcome:
        """Its first smoothing is wide enough for some rows to feel it. On tall data, what is left to gain is not."""
        start = part.evaluate(part.first)
        distances = np.sort(np.abs(start.unclipped - start.lam))[: _SMOOTHED * part.objective.variables]
        self.excess = max(self.excess, distances[-1] / path.FIRST_MU)
        return drive(self._on_all_rows(part, start, goal), part, start, goal, self._max_steps)

    def _solve_part(self, part: LinearSubproblem, start: Evaluation, goal: Goal) -> Outcome:
        found = drive(self._on_all_rows(part, start, goal), part, start, goal, self._max_steps)
        return found._replace(end=sparsified(part, found.end, goal))

    def _on_all_rows(
        self, subproblem: LinearSubproblem | BlockSubproblem, base: Evaluation, goal: Goal
    ) -> Iterator[Progress]:
        excess, plan = min(self.excess, base.value), Plan()
        state: Local
        while True:
            if isinstance(subproblem, LinearSubproblem):
                objective, function = subproblem.objective, Smoothed.of(subproblem, base)
                plan = self._plans.setdefault(objective.variables, Plan.of(objective))
                state = function.start(path.FIRST_MU * excess * function.has_kinks)
            else:
                state = BlockState.start(subproblem, base, path.FIRST_MU * excess)
            if state.function.size == 0:  # nothing can move, so any tangents prove it
                yield Progress(
                    base.theta, base.value, 0, partial(state.cuts, state.function.step(state.x), 0.0)
                )
                return
            for step in path.steps(state, goal, plan):
                if step.value < _REBASE * base.value:
                    break
                yield step
            else:
                return
            base = subproblem.evaluate(step.theta)
            excess = base.value
            yield Progress(base.theta, base.value, step.work)
