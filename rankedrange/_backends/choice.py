"""Which backend takes a problem, by its shape alone. Each proves its gap, so a poor choice costs only time."""

from .._problems.functions import FunctionObjective
from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .base import Backend, BuiltIn, finest_gap, gap_for, refusal
from .exact import Exact
from .functions import ByGradient, Refit
from .lbfgs import LBFGS
from .newton import Newton, sampled
from .sgd import SGD
from .sgd.backend import adapts, most_passes

BY_NAME: dict[str, type[Backend]] = {kind.name: kind for kind in (Exact, Newton, SGD, LBFGS)}
NAMES = ["auto", "fastest", *BY_NAME]
_QUICK_EXACT, _SLOW_EXACT = 40_000, 300_000  # sizes at which an exact solve takes about a second, and ten
LAST_RESORT = 1_000_000  # and half a minute, which is better than an answer that no other backend can prove
_SMALL_SYSTEM = 500  # unknowns, up to which Newton's equations cost no more than a few dozen passes
# In multiplications, so that the dozens that a loss's kink needs take under a tenth of a second.
_CHEAP_HESSIAN = 5e7
_TALL = 1000  # rows in the range for each variable, from which a sample of them proves a gap at a loss's kink
# In variables times labels: Newton's proof holds a column of the Hessian for each intercept.
_LARGEST_PROOF = 1e7


def _is_smooth_tagging(objective: LinearObjective) -> bool:
    return not objective.loss.convex and refusal(LBFGS(), objective) is None


def exact_or_sgd(objective: Objective) -> BuiltIn:
    """What "auto" means to `solve`. SGD would hold a cut for every score of a smooth loss, which can be too many."""
    if not isinstance(objective, LinearObjective):
        return fastest(objective)
    if objective.loss.has_expression and objective.conic_size <= _QUICK_EXACT:
        return Exact()
    return LBFGS() if objective.loss.in_blocks and _is_smooth_tagging(objective) else SGD()


def fastest(objective: Objective) -> BuiltIn:
    """Newton, unless the loss has no Hessian, or kinks call for many steps and each has a large system to solve."""
    if isinstance(objective, FunctionObjective):
        return Refit() if objective.refit else ByGradient()
    if not isinstance(objective, LinearObjective):
        return Exact() if objective.in_memory is objective else Newton()
    if _is_smooth_tagging(objective):
        return LBFGS()
    loss, n = objective.loss, objective.design.n
    unknowns = min(objective.variables, n * loss.width)
    if objective.penalty.has_lasso or (not loss.has_kinks and objective.ranking.fixes_shares):
        is_quick = True  # its system holds only the few weights that are not 0, or a few steps will do
    elif loss.has_kinks:
        is_quick = n * unknowns**2 <= _CHEAP_HESSIAN or (
            sampled.suit(objective) and objective.rows_per_variable >= _TALL
        )
    else:
        is_quick = unknowns <= _SMALL_SYSTEM
    return Newton() if loss.has_hessian and is_quick else SGD()


def surest(objective: Objective, max_size: float = _SLOW_EXACT) -> BuiltIn:
    """The affordable backend that conditioning is least likely to stop short of a proof."""
    if isinstance(objective, LinearObjective):
        loss = objective.loss
        if loss.has_hessian and not (loss.in_blocks and objective.variables * loss.width > _LARGEST_PROOF):
            return Newton()
        if loss.has_expression and objective.conic_size <= max_size:
            return Exact(max_size=float("inf"))
    return fastest(objective)


def backend_for(given: str | Backend, objective: Objective) -> Backend:
    """From a name or an instance. It raises `ValueError` if that cannot take the objective."""
    if isinstance(given, str):
        given = (
            BY_NAME[given]()
            if given in BY_NAME
            else (exact_or_sgd if given == "auto" else fastest)(objective)
        )
    if isinstance(objective, FunctionObjective) and isinstance(given, Exact | Newton | SGD):
        raise ValueError(
            f"backend={given.name!r} cannot solve a FunctionProblem: use backend='auto' or 'lbfgs'."
        )
    if isinstance(objective, FunctionObjective) and isinstance(given, LBFGS):
        given = ByGradient(given.max_passes)
    if reason := refusal(given, objective):
        raise ValueError(reason)
    return given


def tunes_itself(backend: Backend) -> bool:
    """If so, another backend finishes what it leaves undone. If not, its stall is the user's to study."""
    return adapts(backend) if isinstance(backend, SGD) else isinstance(backend, BuiltIn)


def budget(backend: Backend, objective: Objective) -> float:
    """The passes over the rows that it may take in one run, before another backend is quicker."""
    return most_passes(objective) if isinstance(backend, SGD) and adapts(backend) else float("inf")


def default_gap(objective: Objective, backend: Backend) -> float:
    """cvxpy solves a convex problem in one step, which no tolerance would make cheaper."""
    if isinstance(backend, Exact) and objective.convex:
        return finest_gap(backend)
    return gap_for(objective, finest_gap(backend))
