"""Which backend a name means for an objective."""

import numpy as np

from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._support.threads import serial_blas
from .base import Backend
from .exact import Exact
from .lbfgs import LBFGS
from .newton import Newton
from .sgd import SGD

BY_NAME: dict[str, type[Backend]] = {kind.name: kind for kind in (Exact, Newton, SGD, LBFGS)}
_EXACT_SIZE = 40_000  # at which an exact solve takes about a second
_NEWTON_WORK = 1e8  # n times the square of the variables: a Hessian of a few milliseconds
_NEWTON_ROWS = 30_000  # beyond that, SGD's looser tolerance and short stages win
_NARROW = 300  # variables, up to which looking for correlation is affordable
_BEARABLE = 1e10  # and the work up to which Newton then is
_SAMPLE, _CORRELATED = 10, 0.1  # rows for each column, and the singular value below which SGD crawls


def _is_correlated(objective: LinearObjective) -> bool:
    """Judged on a sample. Columns that do not vary in it are passed over."""
    sample = objective.design.dense(
        slice(None, None, objective.design.n // (_SAMPLE * objective.design.d) + 1)
    )
    sample = sample - sample.mean(axis=0) * objective.fit_intercept
    sizes = np.linalg.norm(sample, axis=0)
    with serial_blas():
        return bool(
            np.linalg.svd(sample[:, sizes > 0] / sizes[sizes > 0], compute_uv=False).min(initial=1)
            < _CORRELATED
        )


def newton_is_cheap(objective: Objective) -> bool:
    """Or cheaper than SGD, which under an L1 penalty has only a diagonal preconditioner against correlated columns."""
    if not (isinstance(objective, LinearObjective) and objective.loss.has_hessian):
        return False
    n, work = objective.design.n, max(objective.design.n, objective.variables) * objective.variables**2
    if n <= _NEWTON_ROWS and work <= _NEWTON_WORK:
        return True
    return (
        objective.makes_zeros
        and objective.variables <= _NARROW
        and work <= _BEARABLE
        and _is_correlated(objective)
    )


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
    return Newton() if newton_is_cheap(objective) else SGD()


def prover_for(objective: Objective, backend: Backend) -> Backend | None:
    """The backend that is surest to prove a subproblem that `backend` has left unproved."""
    if objective.default_backend:
        prover = BY_NAME[objective.default_backend]()
    elif Newton.takes(objective):
        prover = Newton()
    else:
        prover = Exact() if objective.conic_size <= 200_000 else SGD()
    return None if backend.self_tuning and prover.name == backend.name else prover
