"""Does F go on falling, although no one subproblem gains much?

Where many rows lie near rank m, a subproblem holds the wrong ones aside after a short step. So the solver's methods
take some steps with fresh ranks. A point that they reach counts only if the verifier's own F is lower all along the
straight line to it. A lower minimum beyond a ridge says nothing against a local one.
"""

from collections.abc import Iterator

import numpy as np

from .._backends.base import minimize
from .._backends.choice import surest
from .._backends.lbfgs.variables import Variables
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.points import Point
from .._solver.starts.descent import Landscape
from .._support.types import Array
from ._examiner import Examiner
from ._report import Check, judged

_WELL_OVER = 3  # times the tolerance: the gain that fails the check
_FIRST_GAIN = 10  # times the tolerance: the gain that the first trial aims at
_WORK, _TRIALS = 4e8, (3, 40)  # the multiplications that the trials may cost, and the limits on their number
_SUBPROBLEMS = 10  # in their place, for a custom problem
_LINE = np.arange(1, 9) / 8  # where F is checked, on the way to a lower point
_LINES = 3  # the most that are checked


def _by_lbfgs(rows: LinearObjective, point: Point, first_gain: float) -> Iterator[tuple[Array, float]]:
    """Each trial's best theta, and its gain. For Dask data, `rows` is their sample."""
    variables = Variables(rows, aside=point.aside if isinstance(point.aside, np.ndarray) else None)
    landscape = Landscape(rows, variables)
    batch = variables.batch(variables.locate(point.theta), first_gain=first_gain)
    batch.step(landscape, np.arange(1))
    start = batch.values[0]
    for _ in range(int(np.clip(_WORK / rows.pass_cost, *_TRIALS))):
        batch.step(landscape, np.arange(1))
        yield variables.theta(batch.x[0]), start - batch.values[0]


def _by_subproblems(objective: Objective, point: Point) -> Iterator[tuple[Array, float]]:
    """Steps of DCA, which keep to any constraints."""
    start, backend = point.objective, surest(objective)
    for _ in range(_SUBPROBLEMS):
        subproblem = objective.subproblem(point)
        found = minimize(backend, subproblem, None, 0)
        point = objective.point(objective.pack(found.coef, found.intercept))
        yield point.theta, start - point.objective
        if subproblem.is_same_at(point):
            return


def further(examiner: Examiner, point: Point) -> tuple[Check, float]:
    """The check, and the lowest F that it confirmed."""
    objective, own, enough = examiner.objective, examiner.own, _WELL_OVER * examiner.allowed
    F, rows = own.value.objective, objective.in_memory
    if isinstance(rows, LinearObjective):
        trials = _by_lbfgs(rows, point, min(_FIRST_GAIN * examiner.allowed / F, 1 / 2))
    else:
        trials = _by_subproblems(objective, point)
    lowest, wanted, lines, steps = F, enough, 0, 0
    for theta, gain in trials:
        steps += 1
        # `solve` never trades a model for one that sets a whole class aside, so that is no way down.
        if not gain > wanted or objective.sort_key(objective.point(theta))[0] > objective.sort_key(point)[0]:
            continue
        line = (
            own.objective_at(*objective.unpack(point.theta + t * (theta - point.theta))) for t in _LINE[::-1]
        )
        end = next(line)
        lowest, wanted, lines = min(lowest, end), 2 * gain, lines + 1
        if F - end > enough and all(value < F for value in line):
            reason = f"F falls along a straight line by {examiner.amount(F - end)}, to {end:.6g}."
            return judged("further", False, own.value.share(F - end, examiner.tolerance), reason), lowest
        if lines == _LINES:
            break
    reason = f"{steps} steps with fresh ranks found no straight line on which F falls by {examiner.amount(enough)}."
    return judged("further", True, np.nan, reason), lowest
