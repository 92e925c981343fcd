"""The L-BFGS backend, for smooth losses with too many variables for a Hessian. The starts use its loop too.

minimizer  the L-BFGS loop, for a batch of starts
variables  the whitened variables in which it works, and a linear model's value and gradient in them
backend    the user's settings, its steps on a subproblem, and their cuts
"""

from .backend import LBFGS

__all__ = ["LBFGS"]
