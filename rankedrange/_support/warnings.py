"""The package's warnings."""


class RankedRangeWarning(UserWarning):
    """Base class of this package's warnings.

    Examples
    --------
    >>> import rankedrange as rr
    >>> issubclass(rr.CollapseWarning, rr.RankedRangeWarning)
    True
    """


class CollapseWarning(RankedRangeWarning):
    """No model was found that beats a constant, so the constant was returned.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=1)
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     result = rr.solve(problem, "newton")
    >>> result.status, caught[0].category is rr.CollapseWarning
    ('collapsed', True)
    """


class ConvergenceWarning(RankedRangeWarning):
    """The solve hit `max_iter`, a backend failed, or the objective has no unique minimiser.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     result = rr.solve(problem, "newton", init="average", max_iter=1)
    >>> result.status, caught[0].category is rr.ConvergenceWarning
    ('max_iter', True)
    """


class ClassSetAsideWarning(RankedRangeWarning):
    """More than half of a class is set aside as outliers, or a tiny class has limited the trimming.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(np.arange(20.0)[:, None], np.arange(20) % 10 == 5, m=3)
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     result = rr.solve(problem, "newton", random_state=0)
    >>> rr.ClassSetAsideWarning in [each.category for each in caught]
    True
    """
