"""The L-BFGS backend, for smooth losses with too many variables for a Hessian. The starts use its loop too.

backend       the user's settings
run           one subproblem after another, and when to stop
minimizer     the one L-BFGS loop, for a batch of starts
quasi_newton  its step, compiled
blockwise     a function that it minimises without holding any scores
surrogate     the smoothed subproblem, as such a function
metric        the variables of that function
proof         the dual bound
"""

from .backend import LBFGS

__all__ = ["LBFGS"]
