"""Gaps on a log axis, which can show neither 0 nor less."""

import warnings

from matplotlib.axes import Axes

from .._support.warnings import RankedRangeWarning

FLOOR = 1e-12  # smaller differences of F are rounding


def mark_floor(ax: Axes, least: dict[str, float], floor: float) -> None:
    """Label the floor if anything drawn lies on it, and warn of each series whose `least` gap is negative."""
    if least and ax.dataLim.y0 <= floor:
        ax.axhspan(floor / 3, floor, color="0.88", linewidth=0, label=f"gap of {floor:g} or less")
    if below := [f"{name!r} by {-gap:.2g}" for name, gap in least.items() if gap < -FLOOR]:
        warnings.warn(
            f"optimum is not the least value: it is undercut by {', '.join(below)}. These negative gaps are "
            f"drawn at {floor:g}. Pass a lower optimum, such as a lower_bound.",
            RankedRangeWarning,
            stacklevel=3,
        )
