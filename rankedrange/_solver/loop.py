"""The one DCA loop. It knows no loss, backend or kind of step.

An update proposes the next point, with the help of subproblems. The loop recomputes F there, and goes on until a step
gains nothing and the plain subproblem at the point agrees that there is nothing to gain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import updates
from .._backends.base import MARGIN, Backend, Solution
from .._backends.exact import Exact
from .._data import passes
from .._problems.linear import LinearObjective
from .._problems.objective import Objective, Observer, Point
from .answers import rounding_slack
from .inner import InnerSolver, Solved
from .inner import Rules as Rules
from .state import OuterStep, State


class Move(NamedTuple):
    """One outer step, as it is recorded."""

    before: Point
    after: Point
    answers: list[Solution]  # to its subproblems
    passes: float


class Ending(NamedTuple):
    point: Point
    status: str
    proof: Solution | None = None  # the answer to the subproblem at `point`, if it has a lower bound
    failure: str | None = None
    culprit: str = "backend"  # whose failure it is


Watcher = Callable[[Move], bool]  # true means stop
_GOING_ON = "max_iter"  # the status after a step that does not end the run, unless it is the last


def passes_read(meter: passes.Meter, objective: Objective, backend: Backend | None = None) -> float:
    """NaN where the rows are read out of the meter's sight: by cvxpy, or on Dask's workers."""
    is_seen = isinstance(objective, LinearObjective) and not isinstance(backend, Exact)
    return meter.rows / objective.ranking.n if is_seen else np.nan


def _bad_update(step: OuterStep, fault: str) -> Ending:
    return Ending(step.start, "solver_failed", failure=fault, culprit="update")


def _proposed(step: OuterStep, update: updates.Update) -> Ending:
    """Where the update leads, if that can be used."""
    objective, start = step.solver.objective, step.start
    proposal = update(State(step))
    try:
        point = step.point_at(objective.given("its answer", proposal))
    except ValueError as error:
        return _bad_update(step, str(error).rstrip("."))
    may_rise = not step.solver.rules.monotone
    highest = np.inf if may_rise else start.objective + rounding_slack(objective, start)
    if not (np.isfinite(point.objective) and point.objective <= highest):
        kind = "a higher F" if np.isfinite(point.objective) else "a point that is infeasible or overflows"
        return _bad_update(
            step, f"it returned {kind}: F is {point.objective:.6g}, and was {start.objective:.6g}"
        )
    return Ending(point if may_rise or point.objective < start.objective else start, _GOING_ON)


def _proof_at(point: Point, solved: Solved | None) -> Solution | None:
    if solved is None or solved.answer.lower_bound == -np.inf:
        return None
    return solved.answer if solved.subproblem.is_same_at(point) else None


def _has_caught_up(point: Point, solved: Solved | None) -> bool:
    return solved is not None and point.objective <= solved.point.objective


def _after_no_gain(step: OuterStep, point: Point) -> Ending:
    """The step to `point` gained next to nothing. That is convergence only if plain DCA would not gain either."""
    solver, start, own = step.solver, step.start, step.own
    aim, size = solver.rules.aim(solver.backend), abs(start.objective)
    if own is None or not _has_caught_up(point, own):
        own = step.solve(start, tol=aim / MARGIN)
        shortfall = point.objective - own.answer.value - solver.objective.rounding(start.theta, start.scores)
        if shortfall > aim / MARGIN * size and point is not start:
            solver.tol *= aim / MARGIN * size / shortfall / 2  # a slow update, whose small gains add up
            return Ending(point, _GOING_ON)
        if shortfall > solver.rules.resolution(solver.backend) * size:
            values = f"{start.objective:.6g}, where one subproblem can reach {own.answer.value:.6g}"
            return _bad_update(step, f"it stalled at {values}")

    # So small a move is not worth the loss of a proof, or a change in the rows set aside.
    has_bound = own.answer.lower_bound > -np.inf
    if not own.subproblem.is_same_at(point) and (has_bound or solver.objective.entered(start, point)):
        if own.answer.value <= own.answer.lower_bound + solver.rules.gap * size < start.objective:
            return Ending(point, _GOING_ON)  # the bound is close enough only with this gain
        point = start
    return Ending(point, "converged", _proof_at(point, own))


def _judged(step: OuterStep, point: Point) -> Ending:
    """Whether the run ends at the `point` that this step has reached."""
    objective, last, proof = step.solver.objective, step.last, _proof_at(point, step.own)
    if not step.solver.rules.monotone:
        return Ending(point, _GOING_ON, proof)
    negligible = step.solver.tol * abs(step.start.objective)

    backend_wants_more = last is not None and last.answer.settled is False and _has_caught_up(point, last)
    if step.start.objective - point.objective <= negligible and not backend_wants_more:
        return _after_no_gain(step, point)

    # A step that gained can still be the last, if the next subproblem would be the one that was just solved.
    is_solved = step.own is not None and step.own.answer.settled and _has_caught_up(point, step.own)
    is_minimum = objective.convex or (proof is not None and point.objective - proof.lower_bound <= negligible)
    is_last = (is_solved and is_minimum) or point.objective <= objective.floor
    return Ending(point, "converged" if is_last else _GOING_ON, proof)


def _take(step: OuterStep, update: updates.Update) -> tuple[Move, Ending]:
    with passes.metered() as meter:
        ending = _proposed(step, update)
        if not (ending.failure or any(answer.failure for answer in step.answers)):
            ending = _judged(step, ending.point)
    if failure := next((answer.failure for answer in step.answers if answer.failure), None):
        ending = Ending(ending.point, "solver_failed", failure=failure)
    read = passes_read(meter, step.solver.objective, step.solver.backend)
    return Move(step.start, ending.point, step.answers, read), ending


def descend(
    objective: Objective,
    point: Point,
    backend: Backend,
    rules: Rules,
    rng: np.random.Generator,
    watch: Watcher | None = None,
    observe: Observer | None = None,
    update: updates.Update | None = None,
    taken: int = 0,
) -> Ending:
    """Take steps until the run ends, or has had `max_iter` with those `taken` before."""
    if update is None:
        extrapolates = rules.extrapolate and rules.monotone and not objective.convex
        update = updates.extrapolated() if extrapolates else updates.plain()
    solver = InnerSolver(objective, backend, rules, rng, observe)
    ending, previous = Ending(point, _GOING_ON), None
    del point  # each point holds vectors of all rows, so only the current one is kept
    for iteration in range(taken, rules.max_iter):
        move, ending = _take(OuterStep(solver, iteration, ending.point, previous), update)
        if watch is not None and watch(move) and ending.failure is None:
            return ending._replace(status="stopped")
        if ending.status != _GOING_ON:
            break
        previous = move.before.theta
        del move
    return ending
