"""What a backend is, and what it returns."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._problems.linear import LinearObjective
from .._problems.objective import Evaluation, Objective, Subproblem
from .._support import checks
from .._support.columns import Columnar
from .._support.types import Array, Intercept, Seed

DEFAULT_GAP = 1e-2  # what is proved unless the user sets a tol
MARGIN = 4  # a subproblem that has to decide on a gap is solved this much more finely


class Tolerance(NamedTuple):
    """A built-in backend stops once it has proved `gap`, if that is below `gain` or its steps gain less than that."""

    gain: float
    gap: float

    def is_met(self, value: float, bound: float, last_gain: float) -> bool:
        wanted = self.gain if last_gain > self.gain * value else self.gap
        return value - bound <= wanted * value


@dataclass(frozen=True, eq=False)
class Trace(Columnar):
    """One entry for each SGD epoch.

    Attributes
    ----------
    iteration
        The outer step that the epoch belongs to, from 1.
    epoch
        Its number within that outer step, from 1.
    step
        The step size.
    surrogate
        The subproblem's value at the averaged iterate.
    last
        Its value at the last iterate, without averaging.
    lam
        The kernel's own lam.
    seconds
        Time in the subproblem so far, not counting the tracing.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> rr.SGD(epochs=3, trace=True).solve(problem.subproblem((np.zeros(6), 0))).trace.epoch.tolist()
    [1, 2, 3]
    """

    iteration: Array
    epoch: Array
    step: Array
    surrogate: Array
    last: Array
    lam: Array
    seconds: Array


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


def solution_at(subproblem: Subproblem, found: Evaluation, **report: Any) -> Solution:
    return Solution(*subproblem.objective.unpack(found.theta), found.value, **report)


def _with_zeros(subproblem: Subproblem, found: Solution, share: float) -> Solution:
    at = subproblem.evaluate(subproblem.objective.pack(found.coef, found.intercept))
    at = subproblem.sparsified(at, share * at.value)
    coef, intercept = subproblem.objective.unpack(at.theta)
    return replace(
        found, coef=coef, intercept=intercept, value=at.value, lower_bound=min(found.lower_bound, at.value)
    )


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

    def check_objective(self, objective: Objective) -> None:
        """Raise `ValueError` if this backend cannot take the objective."""
        self.require_memory(objective)

    def default_tol(self, objective: Objective) -> float:
        return 1e-6

    @property
    def self_tuning(self) -> bool:
        """If so a stall is mended, and otherwise it is reported."""
        return False

    @property
    def gives_way(self) -> bool:
        """Whether its failure only means that another backend would be quicker."""
        return False

    def stall_report(self, values: str) -> str:
        return f"{self.name} stalled {values}"

    def require_memory(self, objective: Objective) -> None:
        advice = "Use backend='newton' or 'auto', or call .compute() on data that fit in memory."
        objective.require_rows(f"backend={self.name!r}", advice)

    def require_linear(self, objective: Objective) -> LinearObjective:
        self.require_memory(objective)
        if not isinstance(objective, LinearObjective):
            raise ValueError(
                f"backend={self.name!r} cannot solve a CustomProblem: it takes only linear models, whose loss "
                "may be your own rr.MarginLoss or rr.ResidualLoss. Use backend='exact'."
            )
        return objective


class BuiltIn(Backend):
    """Checks the arguments of `solve`, times it, and turns the weights that an L1 penalty leaves tiny into zeros."""

    _zeros_cost: ClassVar[float] = 0.5  # the share of tol that this may cost

    @property
    def self_tuning(self) -> bool:
        return True

    def solve(self, subproblem: Subproblem, tol: float | None = None, random_state: Seed = None) -> Solution:
        """Minimise a subproblem from `problem.subproblem(at)`, to the relative tolerance `tol`."""
        if not isinstance(subproblem, Subproblem):
            raise ValueError(
                f"subproblem={subproblem!r} is not allowed: make one with problem.subproblem(at)."
            )
        self.check_objective(subproblem.objective)
        gain = self.default_tol(subproblem.objective) if tol is None else checks.number("tol", tol)
        gap = subproblem.descent.gap or (gain if tol else min(max(self.accuracy, gain), DEFAULT_GAP))
        began = time.perf_counter()
        with subproblem.objective.solving():
            found = self._minimize(
                subproblem, Tolerance(gain, max(gain, gap)), checks.generator(random_state)
            )
        if subproblem.objective.makes_zeros and found.failure is None and self._zeros_cost:
            found = _with_zeros(subproblem, found, self._zeros_cost * gain)
        return replace(found, seconds=time.perf_counter() - began)

    @abstractmethod
    def _minimize(self, subproblem: Any, tolerance: Tolerance, rng: np.random.Generator) -> Solution: ...
