"""What a backend is, what it returns, and what the built-in ones share."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._problems.linear import LinearObjective
from .._problems.objective import Objective
from .._problems.subproblem import BaseSubproblem, Evaluation, Subproblem, unwrapped
from .._support import checks
from .._support.threads import serial_blas
from .._support.types import Array, Intercept, Seed
from .bound import Cuts
from .driver import Goal, Outcome, Watch
from .trace import Trace

LOOSEST_GAP = 1e-2  # what every default solve proves, or else warns
_LOOSEST_CONVEX = 1e-3  # there the gap is the distance to the minimum itself, which few steps close
# On small data. A backend that gives no bound is called until its steps gain a tenth of this.
_USERS_GAP = 1e-5
_ZEROS_GAP = 1e-6  # however loose the gap is, a weight that matters this much is not set to 0
_CHEAP, _COSTLY = 2e5, 1e7  # multiplications in a pass: up to a tenth of a millisecond, and from five


def gap_for(objective: Objective, finest: float) -> float:
    """The default gap. It goes from the `finest` to the loosest, on a log scale, as passes get costly."""
    costliness = np.interp(np.log(objective.pass_cost), np.log([_CHEAP, _COSTLY]), [0, 1])
    loosest = _LOOSEST_CONVEX if objective.convex else LOOSEST_GAP
    return float(finest * (loosest / finest) ** costliness)


@dataclass(frozen=True, eq=False)
class Solution:
    """A backend's answer to one subproblem. A backend of your own needs to give only `coef` and `intercept`.

    Attributes
    ----------
    coef, intercept
        A built-in backend gives the best point that it saw, the start included.
    value
        The surrogate at that point. `solve` recomputes it.
    work
        Solver iterations, or for SGD passes over the rows.
    seconds
        The time that it took.
    failure
        None, or why the backend gave up.
    trace
        `Trace`, with `SGD(trace=True)`.
    settled
        True if more work on this subproblem would gain nothing, False if it might, None if unknown.
    lower_bound
        Proven to be at most the subproblem's minimum; -inf when none is known.
    bound_source
        Whose bound that is.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> found = rr.Newton().solve(problem.subproblem((np.ones(6), 0)))
    >>> bool(found.value - found.lower_bound < 1e-6)
    True
    """

    coef: Array
    intercept: Intercept = 0.0
    value: float = np.nan
    work: float = 0.0
    seconds: float = 0.0
    failure: str | None = None
    trace: Trace | None = None
    settled: bool | None = None
    lower_bound: float = -np.inf
    bound_source: str = ""


class Backend(ABC):
    """Minimises convex subproblems. Subclass it, define `solve`, and pass an instance to `rr.solve`.

    Attributes
    ----------
    name : str
        What `result.backend` says. By default the class's name.
    accuracy : float
        A run that stops further than this share of F above its last subproblem's minimum has stalled.

    Examples
    --------
    >>> import rankedrange as rr
    >>> class Loose(rr.Backend):
    ...     def solve(self, subproblem, tol=None, random_state=None):
    ...         return rr.Newton().solve(subproblem, tol=1e-4)
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.solve(problem, Loose(), random_state=0).backend
    'Loose'
    """

    name: ClassVar[str]
    accuracy: ClassVar[float] = 1e-3

    def __init_subclass__(cls) -> None:
        if getattr(cls, "name", None) in (None, *(base.__name__ for base in cls.__mro__)):
            cls.name = cls.__name__

    @abstractmethod
    def solve(self, subproblem: Subproblem, tol: float | None = None, random_state: Seed = None) -> Solution:
        """Minimise a subproblem, from `subproblem.start`, to the relative tolerance `tol`."""


class BuiltIn(Backend):
    """Checks the arguments of `solve`, times it, and turns the weights that an L1 penalty leaves tiny into zeros."""

    _finest_gap: ClassVar[float]

    @abstractmethod
    def _refusal(self, objective: Objective) -> str | None: ...

    def solve(self, subproblem: Subproblem, tol: float | None = None, random_state: Seed = None) -> Solution:
        """Minimise a subproblem from `problem.subproblem(at)`, to the relative tolerance `tol`."""
        return self._solve_with_cuts(unwrapped(subproblem), tol, random_state)[0]

    def _solve_with_cuts(
        self, subproblem: BaseSubproblem, tol: float | None = None, random_state: Seed = None
    ) -> tuple[Solution, Cuts | None]:
        objective, descent, began = subproblem.objective, subproblem.descent, time.perf_counter()
        if reason := self._refusal(objective):
            raise ValueError(reason)
        gap = gap_for(objective, self._finest_gap) if tol is None else checks.number("tol", tol)
        watch = descent.keep((self, Watch), lambda: Watch(descent.observe, getattr(self, "trace", False)))
        watch.begin()
        # A step that overflows is found out by its value.
        with serial_blas(), objective.solving(), np.errstate(all="ignore"):
            goal = Goal(gap, objective.resolution(subproblem.anchor), objective.floor, descent.partial)
            found = self._minimize(subproblem, goal, watch, checks.generator(random_state))
            end = found.end if found.failure else sparsified(subproblem, found.end, goal)
        coef, intercept = objective.unpack(end.theta)
        answer = Solution(
            coef,
            intercept,
            value=end.value,
            work=found.work,
            seconds=time.perf_counter() - began,
            failure=found.failure,
            trace=watch.trace(),
            settled=found.settled,
            lower_bound=min(found.bound, end.value),
            bound_source=found.source if found.bound > -np.inf else "",
        )
        return answer, found.cuts

    @abstractmethod
    def _minimize(self, subproblem: Any, goal: Goal, watch: Watch, rng: np.random.Generator) -> Outcome: ...


def solve_with_cuts(
    backend: BuiltIn, subproblem: BaseSubproblem, tol: float | None = None, random_state: Seed = None
) -> tuple[Solution, Cuts | None]:
    """The answer, and the cuts behind its bound. They hold vectors of all rows, so it does not keep them."""
    return backend._solve_with_cuts(subproblem, tol, random_state)


def minimize(
    backend: BuiltIn, subproblem: BaseSubproblem, tol: float | None = None, random_state: Seed = None
) -> Solution:
    """`backend.solve`, for a subproblem in the solver's own form."""
    return solve_with_cuts(backend, subproblem, tol, random_state)[0]


def finest_gap(backend: Backend) -> float:
    """The gap that a run asks of it by default, on small data."""
    return backend._finest_gap if isinstance(backend, BuiltIn) else _USERS_GAP


def refusal(backend: Backend, objective: Objective) -> str | None:
    """Why it cannot take this objective, if it cannot."""
    if isinstance(backend, BuiltIn):
        return backend._refusal(objective)
    return unless_in_memory(backend.name, objective)


def unless_in_memory(name: str, objective: Objective) -> str | None:
    """The refusal of Dask data, by the backend of this name."""
    if objective.in_memory is objective:
        return None
    return (
        f"backend={name!r} cannot take Dask data. "
        "Use backend='newton' or 'auto', or call .compute() on data that fit in memory."
    )


def unless_linear(name: str, objective: Objective) -> str | None:
    """The refusal of a `CustomProblem`, by the backend of this name."""
    if isinstance(objective.in_memory, LinearObjective):
        return None
    return (
        f"backend={name!r} cannot solve a CustomProblem: it takes only linear models, whose loss "
        "may be your own rr.MarginLoss or rr.ResidualLoss. Use backend='exact'."
    )


def sparsified(subproblem: BaseSubproblem, best: Evaluation, goal: Goal) -> Evaluation:
    """Under an L1 penalty, with as many weights set to 0 as costs next to nothing.

    The weights that move the scores least go first. Smoothing and averaging leave only those short of 0.
    """
    rows = subproblem.objective.in_memory
    if not (isinstance(rows, LinearObjective) and rows.penalty.has_lasso):
        return best
    theta, W, whitening = best.theta, best.theta[:, :-1], rows.whitened.whitening
    order = np.argsort(np.abs(whitening.unwhiten(W)), axis=None)
    order = order[W.ravel()[order] != 0]
    limit = best.value + goal._replace(gap=min(goal.gap, _ZEROS_GAP)).negligible(best.value) / 2
    possible, impossible, count = 0, len(order) + 1, 1
    while possible + 1 < impossible:
        removed = np.zeros(W.shape)
        removed.flat[order[:count]] = W.ravel()[order[:count]]
        found = subproblem.evaluate(theta - np.column_stack([removed, -removed @ whitening.centre]))
        if found.value <= limit:
            best, possible = found, count
        else:
            impossible = count
        count = (possible + impossible) // 2
    return best
