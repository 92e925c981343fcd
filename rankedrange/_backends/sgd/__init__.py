"""The SGD backend. Its steps always come from a compiled stochastic kernel, and docs/backends.md derives them.

backend         the user's settings, and the choice of method
method          what its methods share: each runs in stages, which are judged on all rows
batches         variance-reduced mini-batches that tune themselves; `stage` holds the state of their `kernel`
fixed           the same kernel with the user's step, and the paper's inner loop
preconditioner  the metric of the mini-batches
coordinate      dual coordinate steps, for sparse or wide data and for many labels; `sweep` is their kernel
proximal        the term that lets those steps move the intercept, and weights with a weak penalty
cuts            each row's cut, as both kernels store it
shares          spectra and groups: either method, with the ranking's shares held fixed in each stage
"""

from .backend import SGD

__all__ = ["SGD"]
