"""The Newton backend. docs/backends.md explains the smoothing and the proof.

backend    the user's settings
path       damped steps, while the smoothing is taken away
smoothed   the smoothed subproblem, and its derivatives at a point
system     solving for a step
dual       the cuts that a step predicts, for the dual bound
"""

from .backend import Newton

__all__ = ["Newton"]
