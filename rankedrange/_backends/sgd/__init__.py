"""The SGD backend. docs/backends.md derives its steps.

backend         the user's settings, and the choice of method
stages          the loop over stages, which stops on the dual bound. Each of the next four is a method for it
batches         tall data: growing batches, with a preconditioner that knows the ranking's curvature
coordinate      sparse or wide data: dual coordinate steps
labels          the same for TKML's hinge, where a row's step touches only a few labels; `sweep` is its kernel
adaptive        any data: variance-reduced mini-batches that tune themselves
shares          spectra and groups: `coordinate` or `adaptive`, with the ranking's shares held fixed in each stage
scheduled       mini-batches with the user's step, schedule and epochs
published       the paper's inner loop, to the letter
run, steps      the mini-batches' state over a descent, and over one stage; `kernel` is their loop
preconditioner  their metric
cuts            each row's linear lower bound
tracing         showing the inner iterates
"""

from .backend import SGD

__all__ = ["SGD"]
