"""Which backend a name means for an objective. The choice changes the time, since each proves the same gap."""

from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from . import costs
from .base import Backend
from .exact import Exact
from .lbfgs import LBFGS
from .newton import Newton
from .sgd import SGD

BY_NAME: dict[str, type[Backend]] = {kind.name: kind for kind in (Exact, Newton, SGD, LBFGS)}
_EXACT_SIZE = 40_000  # at which an exact solve takes about a second


def _is_smooth_tagging(objective: Objective) -> bool:
    return isinstance(objective, LinearObjective) and LBFGS.takes(objective) and not objective.loss.convex


def exact_or_sgd(objective: Objective) -> Backend:
    """What "auto" means to `solve`. SGD would hold a cut for every score of a smooth loss, which can be too many."""
    if objective.default_backend:
        return BY_NAME[objective.default_backend]()
    if objective.has_conic_form and objective.conic_size <= _EXACT_SIZE:
        return Exact()
    many = isinstance(objective, LinearObjective) and objective.loss.in_blocks
    return LBFGS() if many and _is_smooth_tagging(objective) else SGD()


def fastest(objective: Objective) -> Backend:
    """What "auto" means to the estimators."""
    if objective.default_backend:
        return BY_NAME[objective.default_backend]()
    assert isinstance(objective, LinearObjective)
    if _is_smooth_tagging(objective):
        return LBFGS()
    return Newton() if objective.has_hessian and costs.newton(objective) <= costs.sgd(objective) else SGD()


def prover_for(objective: Objective, backend: Backend) -> Backend | None:
    """The backend that is surest to prove a subproblem that `backend` has left unproved, if one is affordable."""
    prover: Backend
    if not isinstance(objective, LinearObjective):
        prover = fastest(objective)
    elif objective.has_hessian and not (objective.loss.in_blocks and costs.newton(objective) > costs.LONG):
        prover = Newton()
    elif not objective.has_hessian and costs.exact(objective) <= costs.LONG:
        prover = Exact()
    else:
        prover = fastest(objective)
    return None if backend.self_tuning and prover.name == backend.name else prover
