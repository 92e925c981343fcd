"""The SGD backend. docs/backends.md derives its step.

backend         the user's settings
adaptive        stages with a step that tunes itself, steered by the rules in `control`
scheduled       one run with the user's step, schedule and epochs
labels          TKML's hinge on sparse rows or many labels, where a row's step touches only a few labels
sweep           its compiled epoch
published       the paper's inner loop, to the letter
run             what lasts from one subproblem to the next: the cuts, and the trace
stage           the kernel's state over one working set
preconditioner  the metric of the steps
"""

from .backend import SGD

__all__ = ["SGD"]
