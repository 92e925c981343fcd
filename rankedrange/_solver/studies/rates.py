"""The limit that a run's F nears, and the rate at which it does."""

import numpy as np

from ..._support.types import Array
from ..result import Result

_NOISE = 1e-9  # a gap below this share of F shows the inner solver's accuracy, and no longer DCA's progress


def is_finished(run: Result) -> bool:
    """Whether it reached its limit. One that stalled, was stopped or ran out of steps did not."""
    return run.status in ("converged", "collapsed")


def _shrinkage(values: Array, lowest: float) -> float:
    """The median ratio of neighbours. A fitted slope would be ruled by the last few steps, in which the gap plunges."""
    values = values[values > _NOISE * abs(lowest)]
    return float(np.median(values[1:] / values[:-1])) if len(values) > 1 else np.nan


def linear_rate(run: Result) -> float:
    """The median factor by which a step shrinks the gap between F and its limit.

    An unfinished run's limit is unknown, but its gains shrink by the same factor as its gaps. It is NaN for a run that
    has stalled, and if fewer than two gaps are above the noise, as when one step does it all.
    """
    F = run.history.objective
    lowest, gains = int(np.argmin(F)), -np.diff(F)
    if is_finished(run):
        return _shrinkage(F[:lowest] - F[lowest], F[lowest])
    has_stalled = run.status == "solver_failed" or (gains[len(gains) // 2 :] <= 0).any()
    return np.nan if has_stalled else _shrinkage(gains, F[lowest])


def limit(run: Result) -> float:
    """A finished run's lowest F. For any other it is an estimate, since the gap to its last F would plunge to 0.

    One that is still falling is taken to go on at its rate, and one that has stalled to lie one late step above it.
    """
    F, rate = run.history.objective, linear_rate(run)
    changes = np.abs(np.diff(F))
    if is_finished(run) or not changes.any():
        return float(F.min())
    if rate < 1:
        return float(F.min() - changes[-1] * rate / (1 - rate))
    changes = changes[changes > 0]
    return float(F.min() - np.median(changes[len(changes) // 2 :]))
