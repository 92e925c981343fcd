"""Where the long tail of a distribution ends, so that only values beyond that stand apart from the others.

The values are taken to follow a gamma distribution with their own mean, variance and skewness (Pearson's type
III). That is the normal distribution if they are not skewed, and about right for counts, times and prices.
"""

import numpy as np
from scipy.special import gammainccinv

from ..._support.types import Array

_RARE = 0.0003  # of the values lie beyond the fence: so few move the mean of exponential noise by 0.2%
_FALSE_DISCOVERIES = 0.02  # of the values outside may belong to the tail, as in Benjamini and Hochberg's rule


def _skewness(values: Array) -> float:
    """The skewness from the L-moments, which a few extreme values sway less than they do the third moment."""
    ordered, ranks = np.sort(values) - values.mean(), (np.arange(len(values)) + 0.5) / len(values)
    second, third = ordered @ (2 * ranks - 1), ordered @ (6 * ranks**2 - 6 * ranks + 1)
    # A gamma distribution's skewness is about 6 times their ratio.
    return float(6 * third / second) if second > 0 else 0.0


def fence(values: Array, share_outside: float) -> float:
    """The absolute value at which the longer tail of the `values` ends: 3.4 standard deviations if they are normal.

    The more values lie outside already, the likelier one near the fence is theirs, so the fence moves in. That
    keeps a cluster from entering by its nearest members, each of which would lengthen the tail.
    """
    beyond = max(_RARE, _FALSE_DISCOVERIES * share_outside)
    shape = 4 / max(_skewness(values) ** 2, 1e-6)  # so large a shape is as good as normal
    return float(abs(values.mean()) + values.std() * (gammainccinv(shape, beyond) - shape) / np.sqrt(shape))


def end_of_tail(sizes: Array, limit: float) -> float:
    """Move `limit` out for as long as the tail of the sizes within it takes in more of them."""
    while True:
        within = sizes <= limit
        limit = max(limit, fence(sizes[within], 1 - within.mean()))
        if np.count_nonzero(sizes <= limit) == within.sum():
            return limit
