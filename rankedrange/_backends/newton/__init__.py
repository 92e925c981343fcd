"""The Newton backend. docs/backends.md explains the smoothing and the proof.

backend      the user's settings
columns      a working set of columns, under an L1 penalty
path         damped steps, while the smoothing is taken away
smoothed     the smoothed subproblem, and its derivatives at a point
hessian      its Hessian, as a matrix
system       solving for a step
line_search  how far to go along it
dual         the cuts that a step predicts, for the dual bound
"""

from .backend import Newton

__all__ = ["Newton"]
