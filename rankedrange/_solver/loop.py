"""The one outer loop. It knows no loss, backend or kind of step.

1. Take a step. If F fell, go on.
2. Look further, with the ranks taken afresh. If F falls, go on.
3. Prove the gap, with another backend if need be. If that finds a lower point, go on.
4. Try other choices among tied rows. If one leads down, go on.
5. Stop. `endings.py` says what that means.

It has one tolerance, `Rules.gap`: the share of F that one more subproblem may gain. A step that gains under a tenth of
it counts as no gain. It has one budget too: a backend that has used up its own is relieved by a surer one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backends.base import Backend, Solution, minimize
from .._backends.choice import LAST_RESORT, budget, surest, tunes_itself
from .._backends.driver import NEGLIGIBLE
from .._backends.exact import Exact
from .._backends.sgd import SGD
from .._data import passes
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.points import Point
from .._problems.subproblem import Observer
from .._support.types import Array
from ..updates import Update
from .further import look_further
from .inner import InnerSolver, Rules, highest_allowed
from .state import OuterStep, State
from .ties import other_choices


class Move(NamedTuple):
    """One outer step, as it is recorded."""

    before: Point
    after: Point
    answers: list[Solution]  # to its subproblems
    passes: float


class Failure(NamedTuple):
    culprit: str  # "backend" or "update"
    reason: str


class Ending(NamedTuple):
    point: Point
    status: str  # "converged", "max_iter", "stopped" or "solver_failed"
    backends: list[str]  # the one that was asked for, and any that took over
    proof: Solution | None = None  # the answer to the subproblem at `point`, if it has a lower bound
    failure: Failure | None = None


def passes_read(meter: passes.Meter, objective: Objective, backend: Backend | None = None) -> float:
    """NaN where the rows are read out of the meter's sight: by cvxpy, or on Dask's workers."""
    is_seen = isinstance(objective, LinearObjective) and not isinstance(backend, Exact)
    return meter.rows / objective.ranking.n if is_seen else np.nan


class Run:
    """One descent from one start. `watch` is told of each move, and returns true to stop."""

    def __init__(
        self,
        objective: Objective,
        backend: Backend,
        update: Update,
        rules: Rules,
        rng: np.random.Generator,
        watch: Callable[[Move], bool] | None = None,
        observe: Observer | None = None,
    ) -> None:
        self._objective, self._update, self._rules = objective, update, rules
        self._rng, self._watch = rng, watch
        self._solver, self._backends = InnerSolver(objective, backend, rules, rng, observe), [backend.name]
        self._steps, self._passes = 0, 0.0  # the second, by the present backend
        self._previous: Array | None = None
        self._proof: Solution | None = None
        self._failure: Failure | None = None
        self._is_stopped = False

    def descend(self, start: Point) -> Ending:
        """Each of the four stages returns true unless the run may end as converged. A failure is true too."""
        self._point = start
        del start  # each point holds vectors of all rows, so only the current one is kept
        while self._may_go_on():
            if not (self._take_step() or self._look_further() or self._prove() or self._leave_ties()):
                return self._ending("converged")
            if self._rules.monotone and self._may_go_on():
                self._keep_to_budget()
        return self._ending("max_iter")

    def _may_go_on(self) -> bool:
        return self._steps < self._rules.max_iter and not (self._failure or self._is_stopped)

    def _ending(self, status: str) -> Ending:
        status = "solver_failed" if self._failure else "stopped" if self._is_stopped else status
        return Ending(self._point, status, self._backends, self._proof, self._failure)

    def _change(self, share: float) -> float:
        """What this share of the gap amounts to in F, at the current point."""
        return self._objective.resolution(self._point).of(share * self._rules.gap)

    def _is_proved(self) -> bool:
        bound = -np.inf if self._proof is None else self._proof.lower_bound
        return self._objective.is_solved(self._point) or self._point.objective - bound <= self._change(1)

    def _move(
        self, point: Point, answers: list[Solution], read: float, proof: Solution | None = None
    ) -> None:
        move = Move(self._point, point, answers, read)
        self._point, self._proof, self._steps = point, proof, self._steps + 1
        self._is_stopped = self._watch is not None and self._watch(move)

    # 1

    def _take_step(self) -> bool:
        """Whether to take another at once."""
        step = OuterStep(self._solver, self._steps, self._point, self._previous)
        with passes.metered() as meter:
            point = self._proposed(step)
            has_gained = self._point.objective - point.objective > self._change(NEGLIGIBLE)
            if self._rules.monotone and not (has_gained or self._failure):
                point, has_gained = self._after_no_gain(step, point)
        self._previous, own, proof = self._point.theta, step.own, None
        if own and own.answer.lower_bound > -np.inf and own.subproblem.is_same_at(point):
            proof = own.answer
        self._move(point, step.answers, passes_read(meter, self._objective, self._solver.backend), proof)
        self._passes += meter.rows / self._objective.ranking.n
        if self._failure or self._is_stopped or not self._rules.monotone:
            return True
        # A step that gained can still be the last, if the next subproblem would be the one that it has just solved.
        is_settled = own is not None and bool(own.answer.settled) and point.objective <= own.point.objective
        return has_gained and not (is_settled and self._is_proved()) and not self._objective.is_solved(point)

    def _proposed(self, step: OuterStep) -> Point:
        """Where the update leads, if that can be used."""
        start, proposal = step.start, self._update(State(step))
        try:
            point = step.point_at(self._objective.given("its answer", proposal))
        except ValueError as error:
            self._failure, point = Failure("update", str(error).rstrip(".")), start
        highest = highest_allowed(self._objective, start) if self._rules.monotone else np.inf
        if not (np.isfinite(point.objective) and point.objective <= highest):
            kind = "a higher F" if np.isfinite(point.objective) else "a point that is infeasible or overflows"
            values = f"F is {point.objective:.6g}, and was {start.objective:.6g}"
            self._failure, point = Failure("update", f"it returned {kind}: {values}"), start
        if reason := next((answer.failure for answer in step.answers if answer.failure), None):
            self._failure = Failure("backend", reason)
        return point if point.objective < start.objective or not self._rules.monotone else start

    def _after_no_gain(self, step: OuterStep, point: Point) -> tuple[Point, bool]:
        """The point that stands, and whether to go on. An update may be slower than plain DCA, so that is asked too."""
        start, own = step.start, step.own
        if own is None or own.point.objective < point.objective:
            own = step.own = self._solver.solve(start, tol=self._rules.gap / 2)
            if own.answer.failure:
                self._failure = Failure("backend", own.answer.failure)
            elif point.objective - own.answer.value > self._change(1 / 2) and point is not start:
                # Too much is left for a proof, but the update did move. So it is slow, and has not stalled.
                return point, True
            elif self._has_stalled(own.answer.value):
                values = f"{start.objective:.6g}, where one subproblem can reach {own.answer.value:.6g}"
                self._failure = Failure("update", f"it stalled at {values}")
        # So small a move is not worth the loss of a proof.
        return point if own.subproblem.is_same_at(point) else start, False

    def _has_stalled(self, reachable: float) -> bool:
        share = max(self._solver.backend.accuracy / (self._rules.gap or np.inf), 1)
        return self._point.objective - reachable > self._change(share)

    def _keep_to_budget(self) -> None:
        backend = self._solver.backend
        if self._passes > budget(backend, self._objective):
            if (surer := surest(self._objective, LAST_RESORT)).name == backend.name:
                self._failure = Failure(
                    "backend", "it crawls, as it does on correlated columns or under a weak penalty"
                )
            else:
                self._hand_over(surer)

    def _hand_over(self, backend: Backend) -> None:
        self._solver.backend, self._passes, self._previous = backend, 0.0, None
        self._backends.append(backend.name)

    # 2

    def _look_further(self) -> bool:
        if not self._rules.looks_further or self._objective.is_solved(self._point):
            return False
        with passes.metered() as meter:
            point = look_further(self._objective, self._point, self._rules.gap)
        if point is None:
            return False
        return self._jump(point, [], passes_read(meter, self._objective))

    def _jump(self, point: Point, answers: list[Solution], read: float) -> bool:
        """To a lower point that no step led to. If the steps have run out, it still shows that this is no end."""
        if self._may_go_on():
            self._previous = None
            self._move(point, answers, read)
        return True

    # 3

    def _prove(self) -> bool:
        """A backend that tunes itself hands over to one that finds a lower point. Any other has stalled."""
        backend, prover = self._solver.backend, surest(self._objective, LAST_RESORT)
        if self._is_proved() or (tunes_itself(backend) and prover.name == backend.name):
            return False
        subproblem = self._objective.subproblem(self._point, self._rules.surrogate)
        found = minimize(prover, subproblem, self._rules.gap / 2, self._rng)
        if found.lower_bound > (-np.inf if self._proof is None else self._proof.lower_bound):
            self._proof = replace(found, coef=np.empty(0))
        if not tunes_itself(backend):
            if self._has_stalled(found.value):
                self._failure = Failure("backend", _stall(backend, self._point.objective, found.value))
            return self._failure is not None
        if self._point.objective - found.value <= self._change(1 / 2):
            return False
        if self._may_go_on():
            self._hand_over(prover)
        return True

    # 4

    def _leave_ties(self) -> bool:
        """The surest backend tries each choice. The run's own then takes the step, so that it is the one studied."""
        if not self._rules.leaves_ties:
            return False
        objective, scout = self._objective, surest(self._objective)
        lower = self._point.objective - self._change(1 / 2)
        with passes.metered() as meter:
            for anchor in other_choices(objective, self._point, self._rules.surrogate):
                if minimize(scout, objective.subproblem(anchor), self._rules.gap, self._rng).value >= lower:
                    continue
                solved = self._solver.solve(anchor, tol=self._rules.gap, surrogate="trim")
                if solved.point.objective < lower:
                    break
            else:
                return False
        answer = replace(
            solved.answer, value=float(np.clip(solved.answer.value, solved.point.objective, lower))
        )
        return self._jump(solved.point, [answer], passes_read(meter, objective, self._solver.backend))


def _stall(backend: Backend, F: float, reachable: float) -> str:
    values = f"at {F:.4g}, where the surrogate can reach {reachable:.4g}"
    if not isinstance(backend, SGD):
        return f"{backend.name} stalled {values}"
    step = "" if backend.step is None else f" with step={backend.step:g}"
    return f"SGD stalled{step} {values}; change the step or the epochs, or leave them to adapt"
