"""The rate at which a run nears its own limit."""

import numpy as np

from ..._support.types import Array

_NOISE = 1e-9  # a gap below this share of F shows the inner solver's accuracy, and no longer DCA's progress


def linear_rate(objective: Array) -> float:
    """The median factor by which a step shrinks F - (its lowest value).

    A fitted slope would be ruled by the last few steps, in which the rows set aside have settled and
    the gap plunges. NaN if fewer than two gaps are above the noise, as when one step does it all.
    """
    lowest = int(np.argmin(objective))
    gaps = objective[:lowest] - objective[lowest]
    gaps = gaps[gaps > _NOISE * abs(objective[lowest])]
    return float(np.median(gaps[1:] / gaps[:-1])) if len(gaps) > 1 else np.nan
