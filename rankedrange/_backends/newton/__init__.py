"""The Newton backend. docs/backends.md explains the smoothing and the proof.

backend   the user's settings, and the method: which of the next three takes the steps
path      damped steps on all rows, while the smoothing is taken away
sampled   on tall data, steps whose Hessian comes from a sample of the rows
columns   under an L1 penalty, a working set of columns
smoothed  the smoothed subproblem, and its derivatives at a point
blocks    the same for Dask data, as a sum over blocks
system    solving for a step
"""

from .backend import Newton

__all__ = ["Newton"]
