"""The rate at which a run nears its own limit."""

import numpy as np

from .._base.types import Array

_NOISE = 1e-9  # a gap below this share of F shows the inner solver's accuracy, and no longer DCA's progress


def linear_rate(objective: Array) -> float:
    """The factor by which F - (its lowest value) shrinks in a step, by least squares on the logarithms.

    NaN if fewer than two gaps are above the noise, as when one step does it all.
    """
    lowest = int(np.argmin(objective))
    gaps = objective[:lowest] - objective[lowest]
    steps = np.flatnonzero(gaps > _NOISE * abs(objective[lowest]))
    if len(steps) < 2:
        return np.nan
    return float(np.exp(np.polyfit(steps, np.log(gaps[steps]), 1)[0]))
