"""Gaps on a log axis, which can show neither 0 nor less."""

import warnings

import numpy as np
from matplotlib.axes import Axes

from .._support.types import Array
from .._support.warnings import RankedRangeWarning

FLOOR = 1e-12  # smaller differences of F are rounding


def drawable(gaps: Array) -> Array:
    return np.maximum(gaps, FLOOR)


def mark_floor(ax: Axes, least: dict[str, float]) -> None:
    """Label the floor if anything drawn lies on it, and warn of each series whose `least` gap is negative."""
    if least and ax.dataLim.y0 <= FLOOR:
        ax.axhspan(FLOOR / 3, FLOOR, color="0.88", linewidth=0, label=f"gap of {FLOOR:g} or less")
    if below := [f"{name!r} by {-gap:.2g}" for name, gap in least.items() if gap < -FLOOR]:
        warnings.warn(
            f"optimum is not the least value: it is undercut by {', '.join(below)}. These negative gaps are "
            f"drawn at {FLOOR:g}. Pass a lower optimum, such as a lower_bound.",
            RankedRangeWarning,
            stacklevel=3,
        )
