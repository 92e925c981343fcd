"""Starts for rows that are not in memory: those of a sample of them."""

import numpy as np

from ..._backends.choice import fastest
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..loop import Rules, descend
from .base import Plan, Start
from .linear import linear_starts

_TOL, _STEPS = 1e-4, 100  # a step on the sample costs nothing beside a pass over all rows


def sampled_starts(
    sample: LinearObjective, plan: Plan, rng: np.random.Generator, observe: Observer | None
) -> list[Start]:
    """A named start alone is left as it is. Otherwise each is taken to the end on the sample, and the best goes on."""
    starts = linear_starts(sample, plan, rng, observe)
    if len(starts) == 1 and plan.init != "auto":
        return starts
    ends = [
        descend(sample, sample.point(theta), fastest(sample), Rules(_TOL, _STEPS), rng).point
        for _, theta in starts
    ]
    best = min(range(len(ends)), key=lambda i: sample.sort_key(ends[i]))
    return [Start(starts[best].name, ends[best].theta)]
