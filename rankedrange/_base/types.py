"""Type aliases, and the warnings that `solve` issues."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


class RankedRangeWarning(UserWarning):
    """Base class of this package's warnings."""


class CollapseWarning(RankedRangeWarning):
    """No model was found that beats a constant, so the constant was returned."""


class ConvergenceWarning(RankedRangeWarning):
    """The solve hit `max_iter`, a backend failed, or the objective has no unique minimiser."""


class ClassSetAsideWarning(RankedRangeWarning):
    """More than half of a class is set aside as outliers, or a tiny class has limited the trimming."""
