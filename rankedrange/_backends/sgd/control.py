"""The rules that steer adaptive SGD, one to a function: which rows, how long, and which step."""

from typing import NamedTuple

import numpy as np

from ..._problems.objective import Evaluation
from ..._ranking.convex import ConvexRanking
from ..._ranking.selection import kth_largest
from ..._support.types import Array

DIVERGED = 2  # times the best value, above which a stage is thrown away
LEAST_SPARE = 0.25  # working rows below lam, for each row above it
_RESERVE, _RESERVE_PER_VARIABLE = 400, 16  # more of them, for when few are above it
_MOSTLY = 0.8  # of the kept rows, from which skipping the rest saves less than it risks
_MANY_MISSED = 0.02  # of the working set: skipped rows that rose above lam

# The shortest stage, so that the Python around it and the pass that judges it cost little.
_STAGE_ROWS, _STAGE_EPOCHS, _STAGE_BATCHES, _STAGE_SHARE = 10_000, 40, 30, 1 / 16
_LENGTHEN, _LONGEST = 1.5, 8  # stages grow as their gains fade, so that slow progress is still seen

_STEP_LIMITS = 0.25, 2.0  # on one stage's change in the step, which is estimated from noisy movements
_AFTER_RISE = 0.7  # the most that the step keeps when a stage ends higher


class Outcome(NamedTuple):
    """What a stage did."""

    end: Evaluation
    gain: float  # on the best point before it; negative if it ended higher
    diverged: bool
    missed: float  # the skipped rows that have risen above lam, as a share of the working set
    step_ratio: float  # the step that would have balanced it, over the step that it had


def working_rows(top: ConvexRanking, at: Evaluation, spare: float, pulling: Array | None) -> Array:
    """The rows above lam, those nearest below it, and those whose cuts are still `pulling`."""
    active = np.count_nonzero(at.unclipped >= at.lam)
    # About one row a variable ends up on the threshold.
    reserve = _RESERVE + _RESERVE_PER_VARIABLE * min(at.theta.size, top.size / 10)
    wanted = int(active + spare * (active + reserve))
    if wanted >= _MOSTLY * top.size:
        return top.rows
    chosen = at.unclipped >= kth_largest(at.unclipped, wanted)
    if pulling is not None:
        chosen |= pulling
    return np.flatnonzero(chosen & top.kept)


def next_spare(spare: float, outcome: Outcome) -> float:
    """Widen the working set when the rows that it skipped came to matter."""
    return 2 * spare if outcome.missed > _MANY_MISSED else spare


def stage_batches(working: int, batch: int, n: int, length: float) -> int:
    visits = max(min(_STAGE_ROWS, _STAGE_EPOCHS * working), _STAGE_BATCHES * batch, _STAGE_SHARE * n)
    return int(length * visits / batch)


def next_length(length: float, gained: bool) -> float:
    return length if gained else min(length * _LENGTHEN, _LONGEST)


def shortened(length: float) -> float:
    """For a new subproblem that has much to offer."""
    return max(length / _LENGTHEN, 1)


def balanced_step(score_change: Array, slope_change: Array, updates: float) -> float:
    """The step trades movement of the scores against that of the cuts. This one makes the two equal."""
    moved, turned = np.square(score_change).sum(), np.square(slope_change).sum() * updates
    return float(np.sqrt(moved / turned)) if turned else np.inf if moved else np.nan


def next_step(step: float, outcome: Outcome) -> float:
    """Halfway to the balanced step, on a log scale. A rise that skipped rows explain is not the step's fault."""
    if outcome.diverged:
        return step * _STEP_LIMITS[0]
    factor = float(np.clip(np.sqrt(outcome.step_ratio), *_STEP_LIMITS))
    return step * (factor if outcome.gain > 0 or outcome.missed else min(factor, _AFTER_RISE))
