"""The one loop of self-tuning SGD: run a stage of some method, judge it on all rows, and stop on the dual bound.

Nothing that a kernel believes is trusted. Only a point that is really lower is ever returned.
"""

from abc import ABC, abstractmethod

import numpy as np

from ..._data import passes
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Evaluation
from .. import costs
from ..base import Solution, Tolerance, solution_at
from ..bound import SOURCE
from .tracing import Tracer

# SGD gives way to another backend once it has spent what that would cost, so neither choice is ever far wrong.
_LEAST_WORK = 1e9  # about half a second: on small data, someone who asks for SGD wants to see it work
_SUBPROBLEMS = 10  # that the other backend would have to solve
_MOST_PASSES = 3000  # where no other backend is affordable


class Method(ABC):
    """What SGD does in a stage. It lasts from one subproblem of a descent to the next."""

    worth_ranking = 1.0  # the gain after which the rows are ranked again, as a share of the tolerance

    def __init__(self, objective: LinearObjective, rng: np.random.Generator, tracer: Tracer) -> None:
        self.objective, self.rng, self.tracer = objective, rng, tracer
        self.visits = 0.0  # of rows by its steps, in this subproblem

    def begin(self, subproblem: LinearSubproblem, tolerance: Tolerance) -> None:
        self.subproblem, self.tolerance = subproblem, tolerance
        self.visits = 0.0

    @abstractmethod
    def stage(self, at: Evaluation, best: Evaluation) -> Evaluation:
        """Go on from `at`, where the last stage ended. `best` is the lowest point so far."""

    @abstractmethod
    def lower_bound(self, at: Evaluation) -> float:
        """On the subproblem's minimum, after a stage that ended at `at`."""


class Stages:
    def __init__(self, method: Method) -> None:
        self._method, objective = method, method.objective
        self._rival = min(
            costs.proof(objective), max(_MOST_PASSES * costs.one_pass(objective) / _SUBPROBLEMS, _LEAST_WORK)
        )
        self._spent = 0.0

    def minimize(self, subproblem: LinearSubproblem, tolerance: Tolerance) -> Solution:
        method, objective = self._method, subproblem.objective
        method.tracer.begin()
        method.begin(subproblem, tolerance)
        best = at = subproblem.evaluate(subproblem.first)
        start, bound = best.value, -np.inf
        if (
            subproblem.descent.gap is None
        ):  # subproblems with a tolerance of their own each have their own budget
            self._spent = 0.0
        without_gain = 0.0

        def solution(settled: bool | None, failure: str | None = None) -> Solution:
            proof = {"lower_bound": min(bound, best.value), "bound_source": SOURCE}
            return solution_at(
                subproblem,
                best,
                work=method.visits / objective.design.n,
                settled=settled,
                failure=failure,
                trace=method.tracer.trace(),
                **proof,
            )

        while best.value > objective.floor:
            with passes.metered() as meter:
                at = method.stage(at, best)
                gain, enough = best.value - at.value, tolerance.gain * best.value
                best = at if gain > 0 else best
                rank_again = subproblem.descent.partial and start - best.value > method.worth_ranking * enough
                if not rank_again:
                    bound = max(bound, method.lower_bound(at))
            cost = costs.one_pass(objective) * meter.rows / objective.design.n + costs.CALL_WORK
            self._spent += cost
            without_gain = 0.0 if gain > enough else without_gain + cost

            # A gain too small to rank again for is given up, so the proof must hold at the start.
            kept = start if subproblem.descent.partial and not rank_again else best.value
            is_spent = self._spent > max(_SUBPROBLEMS * self._rival, _LEAST_WORK)
            if tolerance.is_met(kept, bound, 0.0 if is_spent else gain):
                return solution(True)
            is_stalled = without_gain > self._rival
            if is_stalled and subproblem.is_alone and bound > 0:  # no other backend will finish its proof
                if is_spent:
                    return solution(None)
            elif is_spent:
                return solution(False, "SGD crawls, as it does on correlated columns or under a weak penalty")
            elif rank_again:
                return solution(False)
            elif is_stalled:
                return solution(None)  # another backend proves it for less
        bound = 0.0  # no loss is negative
        return solution(True)
