"""The record of SGD's epochs."""

from dataclasses import dataclass

from .._support.columns import Columnar
from .._support.types import Array


@dataclass(frozen=True, eq=False)
class Trace(Columnar):
    """One entry for each SGD epoch.

    Attributes
    ----------
    iteration
        The outer step that the epoch belongs to, from 1.
    epoch
        Its number within that outer step, from 1.
    step
        The step size.
    surrogate
        The subproblem's value at the averaged iterate.
    last
        Its value at the last iterate, without averaging.
    lam
        The kernel's own lam.
    seconds
        Time in the subproblem so far, not counting the tracing.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.SGD(epochs=3, trace=True).solve(problem.subproblem((np.zeros(6), 0))).trace.epoch.tolist()
    [1, 2, 3]
    """

    iteration: Array
    epoch: Array
    step: Array
    surrogate: Array
    last: Array
    lam: Array
    seconds: Array
