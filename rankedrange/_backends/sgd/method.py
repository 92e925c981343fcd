"""What SGD's methods share. Each runs in stages, and the subproblem is computed on all rows after each."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.subproblem import Evaluation
from ..bound import Cuts
from ..driver import Goal, Progress, Watch


class Method(ABC):
    """It lasts from one subproblem of a descent to the next, and so do its cuts."""

    def __init__(self, objective: LinearObjective, rng: np.random.Generator, watch: Watch) -> None:
        self.objective, self.rng, self.watch = objective, rng, watch
        self.visits = 0.0  # of rows by its kernel

    def begin(self, subproblem: LinearSubproblem, goal: Goal) -> None:
        self.subproblem, self.goal = subproblem, goal

    @abstractmethod
    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        """Go on from `at`, where the last stage ended. `best` is the lowest point so far."""

    @abstractmethod
    def cuts(self, at: Evaluation) -> Cuts:
        """After a stage that ended at `at`."""

    def steps(self, subproblem: LinearSubproblem, start: Evaluation, goal: Goal) -> Iterator[Progress]:
        self.begin(subproblem, goal)
        at = best = start
        while True:
            visits, at = self.visits, self.stage(at, best)
            # A stage that ends clearly higher was upset by new ranks or too long a step. It must not end the run.
            is_upset = at.value - best.value > goal.allowed(best.value)
            best = at if at.value < best.value else best
            work = (self.visits - visits) / self.objective.design.n
            yield Progress(at.theta, at.value, work, partial(self.cuts, at), may_prove=not is_upset)
