"""The convex subproblem at a point: `BaseSubproblem` as the solver sees it, and `Subproblem` as users do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._ranking.base import Majorant
from .._ranking.convex import ConvexRanking
from .._support.types import Array, Coefficients
from .points import Point, RowPoint

SURROGATES = ("trim", "linearize")

Observer = Callable[[Array], None]
Kept = TypeVar("Kept")


class Evaluation(NamedTuple):
    """A subproblem at one theta. `unclipped` holds the losses before clipping, and -inf for rows dropped."""

    theta: Array
    scores: Any
    value: float
    lam: float
    unclipped: Array


class Model(NamedTuple):
    """A cvxpy problem, and a function that reads theta from its solved variables.

    The surrogate is the program's objective times `unit`, plus `offset`.
    """

    program: Any
    theta: Callable[[], Array]
    unit: float
    offset: float


@dataclass
class Descent:
    """What the subproblems of one run of DCA have in common."""

    partial: bool = False  # whether a backend may pause after a clear gain, as the rows will be ranked again
    observe: Observer | None = None  # wants to see the inner iterates
    memory: dict[str, Any] = field(default_factory=dict)  # for a user's backend
    _kept: dict[str, Any] = field(default_factory=dict)

    def keep(self, owner: object, make: Callable[[], Kept]) -> Kept:
        """What a built-in backend carries from one subproblem to the next. It is made on first use."""
        if repr(owner) not in self._kept:
            self._kept[repr(owner)] = make()
        return self._kept[repr(owner)]


class BaseSubproblem(ABC):
    """A convex function that lies above F and touches it at the `anchor`. Users see it as a `Subproblem`."""

    def __init__(self, objective: Any, anchor: Point, surrogate: str, descent: Descent | None) -> None:
        self.objective, self.anchor, self.surrogate, self._descent = objective, anchor, surrogate, descent
        self.divisor = objective.ranking.size
        self.first = anchor.theta  # where a backend sets out
        self._lowest: Evaluation | None = None

    @property
    def descent(self) -> Descent:
        """On its own, a subproblem remembers nothing from one solve to the next."""
        return self._descent or Descent()

    @property
    def is_alone(self) -> bool:
        return self._descent is None

    @property
    @abstractmethod
    def weights(self) -> Array: ...

    @property
    @abstractmethod
    def count(self) -> float: ...

    def is_same_at(self, point: Point) -> bool:
        """Whether this is also the subproblem at another point."""
        if point is self.anchor or self.objective.convex:
            return True
        depends_on_more = self.surrogate != "trim" or self.objective.ranking.rises  # than what is set aside
        return not (depends_on_more or self.objective.entered(self.anchor, point))

    def forget(self) -> None:
        """Free the vectors of the lowest point."""
        self._lowest = None

    def evaluate(self, theta: Array, remember: bool = True) -> Evaluation:
        """The value is infinite at a point that has diverged.

        The lowest point is remembered, so that checking a backend's answer costs no second pass.
        """
        with np.errstate(all="ignore"):
            theta = self.objective.canonical(theta)
            if self._lowest is not None and np.array_equal(theta, self._lowest.theta):
                return self._lowest
            found = self._evaluate(theta)
        if not (np.isfinite(found.value) and np.isfinite(theta).all()):
            found = found._replace(value=np.inf)
        if remember and (self._lowest is None or found.value < self._lowest.value):
            self._lowest = found
        return found

    @abstractmethod
    def _evaluate(self, theta: Array) -> Evaluation: ...

    @property
    @abstractmethod
    def linear_term(self) -> Array:
        """`Subproblem.theta_hat`, in the shape of theta."""

    @abstractmethod
    def subgradient(self, theta: Array) -> Array: ...


class RowSubproblem(BaseSubproblem):
    """One whose rows are in memory."""

    anchor: RowPoint

    @cached_property
    def majorant(self) -> Majorant:
        anchor = self.anchor
        return anchor.ranking.majorize(anchor.losses, anchor.trimmed, anchor.lam, self.surrogate)

    @property
    def top(self) -> ConvexRanking:
        return self.majorant.top

    @property
    def weights(self) -> Array:
        return self.top.weights.astype(float)

    @property
    def count(self) -> float:
        return self.top.count


@dataclass(frozen=True)
class SharedDescent:
    """The part of a `Descent` that is the user's."""

    memory: dict[str, Any]


class Subproblem:
    """A convex function that lies above F and touches it at one point. Made by `problem.subproblem`.

    It is (the top sum of the kept rows' losses - <theta_hat, theta> + a constant) / (k - m) + the penalty.
    With a spectrum or groups, another convex sum takes the top sum's place: use `value` and `gradient`.

    Attributes
    ----------
    start : (coef, intercept)
        Where it touches F; or, if `inner_tol` asks for more work on it, the last answer.
    kept : ndarray of bool, shape (n,)
        The rows whose losses are ranked: with "trim" all but the m worst, with "linearize" all.
    weights : ndarray of shape (n,)
        How much of each row is kept: 1 or 0, unless the rows have weights.
    count : int or float
        How many of their largest losses are summed, or how much of their weight.
    theta_hat : (coef, intercept)
        The paper's linear term, the sum of the subgradients of what is set aside. With "trim" it is 0.
    surrogate : str
        "trim" or "linearize".
    problem
        The problem that it was made from.
    descent
        Its `memory` is a dict for a backend of your own, which lasts from one subproblem of a run to the next.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> subproblem = problem.subproblem((np.ones(6), 0))
    >>> int(subproblem.kept.sum()), subproblem.count
    (389, 216)
    """

    def __init__(self, inner: BaseSubproblem) -> None:
        self._inner = inner

    @property
    def start(self) -> Coefficients:
        return self._inner.objective.unpack(self._inner.first)

    @property
    def kept(self) -> Array:
        return self.weights > 0

    @property
    def weights(self) -> Array:
        return self._inner.weights

    @property
    def count(self) -> float:
        return self._inner.count

    @property
    def theta_hat(self) -> Coefficients:
        return self._inner.objective.unpack(self._inner.linear_term)

    @property
    def surrogate(self) -> str:
        return self._inner.surrogate

    @property
    def problem(self) -> Any:
        return self._inner.objective.problem

    @property
    def descent(self) -> SharedDescent:
        return SharedDescent(self._inner.descent.memory)

    def value(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> float:
        """The surrogate's value, penalty included."""
        return self._inner.evaluate(self._inner.objective.pack(coef, intercept)).value

    def gradient(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> Coefficients:
        """A subgradient of `value`, as (coef, intercept). An intercept that is not fitted has 0."""
        objective = self._inner.objective
        return objective.unpack(self._inner.subgradient(objective.pack(coef, intercept)))


def unwrapped(subproblem: Subproblem) -> BaseSubproblem:
    """The solver's form of what a user has given to a built-in backend."""
    if not isinstance(subproblem, Subproblem):
        raise ValueError(f"subproblem={subproblem!r} is not allowed: make one with problem.subproblem(at).")
    return subproblem._inner
