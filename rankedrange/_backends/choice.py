"""Which backend a name means for an objective."""

from .._objective.base import Objective
from .._objective.linear import LinearObjective
from .base import Backend
from .exact import Exact
from .newton import Newton
from .sgd import SGD

_EXACT_SIZE = 40_000  # at which an exact solve takes about a second
_NEWTON_WORK = 1e8  # n times the square of the variables: a Hessian of a few milliseconds
_NEWTON_ROWS = 30_000  # beyond that, SGD's looser tolerance and short stages win


def newton_is_cheap(objective: Objective) -> bool:
    if not (isinstance(objective, LinearObjective) and objective.loss.has_hessian):
        return False
    n = objective.design.n
    return n <= _NEWTON_ROWS and max(n, objective.variables) * objective.variables**2 <= _NEWTON_WORK


def exact_or_sgd(objective: Objective) -> Backend:
    """What "auto" means to `solve`."""
    return Exact() if objective.has_conic_form and objective.conic_size <= _EXACT_SIZE else SGD()


def fastest(objective: Objective) -> Backend:
    """What "auto" means to the estimators."""
    if not isinstance(objective, LinearObjective):
        return Exact()
    return Newton() if newton_is_cheap(objective) else SGD()
