"""The L-BFGS backend, for smooth losses with too many variables for a Hessian.

backend   the user's settings
minimizer the iteration, which holds only a few copies of the coefficients
metric    its first guess at the inverse Hessian
"""

from .backend import LBFGS

__all__ = ["LBFGS"]
