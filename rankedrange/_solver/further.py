"""Looking further than one subproblem.

Where many rows lie near rank m, a subproblem holds the wrong ones aside after a short step. It then gains little,
although F goes on falling. Near a constant model all losses tie, and the same happens. L-BFGS on F itself ranks the
rows afresh at every trial, and sees that.
"""

from functools import partial

import numpy as np

from .._backends.driver import NEGLIGIBLE
from .._backends.lbfgs.variables import Variables
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.points import Point
from .starts.descent import Landscape

_FIRST_GAIN = 0.02  # of F: what the first trial aims at. Less would not get past the next few rows
# The multiplications that the first trials may cost, and the limits on their number.
_WORK, _FIRST_TRIALS = 1e8, (1, 8)
_TRIALS = 60  # once those have shown a way down
_NUDGE = 1e-6  # in whitened variables, so that a constant model's losses do not tie


def look_further(objective: Objective, point: Point, gap: float) -> Point | None:
    """A point that is clearly lower, if the first few trials lead to one. For Dask data they run on the sample."""
    rows = objective.in_memory
    if objective.convex or not isinstance(rows, LinearObjective):
        return None
    variables = Variables(rows, aside=point.aside if rows is objective else None)
    landscape, resolution = Landscape(rows, variables), objective.resolution(point)
    x, scores = variables.locate(point.theta), point.scores if isinstance(point.scores, np.ndarray) else None
    if not point.theta[:, :-1].any():
        x, scores = x + _NUDGE * np.random.default_rng(0).normal(size=x.shape), None
    share = resolution.scale / point.objective  # L-BFGS measures its gains against F
    batch = variables.batch(x, first_gain=max(_FIRST_GAIN, 3 * gap) * share)
    batch.step(partial(landscape, scores=scores), np.arange(1))
    # The costlier a trial is, the fewer there are, and the more they must show.
    trials = int(np.clip(_WORK / rows.pass_cost, *_FIRST_TRIALS))
    start, enough = batch.values[0], resolution.of(gap / trials)
    for _ in range(trials - 1):
        batch.step(landscape, np.arange(1))
    with np.errstate(all="ignore"):  # the last needs no gradient, unless the descent goes on
        lowest = np.fmin(batch.values[0], rows.point(variables.theta(batch.trial[0])).objective)
    if not start - lowest > enough:
        return None
    landscape.descend(batch, NEGLIGIBLE * gap * share, _TRIALS)
    found = objective.point(variables.theta(batch.x[0]))
    loses_a_class = objective.sort_key(found)[0] > objective.sort_key(point)[0]
    return found if point.objective - found.objective > enough and not loses_a_class else None
