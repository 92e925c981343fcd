"""Figures of problems and results. Each function draws on `ax`, or on a new figure, and returns the axes.

Colours are Okabe and Ito's, and series also differ in line style or marker.
"""

try:
    import matplotlib as _matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("rankedrange.plot needs matplotlib, which comes with the 'plot' extra.") from error

from ._descent import convergence, thresholds
from ._models import boundary, clipped_loss
from ._ranks import group_losses, rank_weights, sorted_losses
from ._rows import set_aside
from ._settings import path, validation_map
from ._suspects import flips, residuals

__all__ = [
    "boundary",
    "clipped_loss",
    "convergence",
    "flips",
    "group_losses",
    "path",
    "rank_weights",
    "residuals",
    "set_aside",
    "sorted_losses",
    "thresholds",
    "validation_map",
]
