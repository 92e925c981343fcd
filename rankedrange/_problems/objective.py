"""An objective F, a point of it, and the convex subproblem at a point.

Inside, all variables are one array `theta`. Users see it as `(coef, intercept)`.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._ranking.convex import ConvexRanking
from .._ranking.weights import Majorant, RankWeights
from .._support.types import (
    Array,
    Coefficients,
)

SURROGATES = ("trim", "linearize")
_SUM_ROUNDING = 1e-14  # of F: the error in adding up the losses, or the cuts of a bound
Observer = Callable[[Array], None]
State = TypeVar("State")


@dataclass(frozen=True, eq=False)
class Point:
    """A value of the variables, with everything that F computes from it."""

    theta: Array
    scores: Array
    losses: Array
    objective: float
    lam: float
    lam_hat: float
    ranking: RankWeights

    @cached_property
    def trimmed(self) -> Array:
        """How much of each row is set aside."""
        return self.ranking.trimmed(self.losses, self.lam_hat)

    @cached_property
    def aside(self) -> Array:
        """Mask of the rows set aside whole."""
        return self.ranking.wholly(self.trimmed)


class Evaluation(NamedTuple):
    """A subproblem at one theta. `unclipped` holds the losses before clipping, and -inf for rows dropped."""

    theta: Array
    scores: Array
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

    # A backend may return once it has most of the gain, since the rows will be re-ranked.
    partial: bool = False
    gap: float | None = None  # a proof of this is enough, once a backend's steps gain less than its tol
    observe: Observer | None = None  # wants to see the inner iterates
    memory: dict[str, Any] = field(default_factory=dict)  # for a user's backend
    _states: dict[tuple[type, str], object] = field(default_factory=dict)

    def state(self, kind: type[State], make: Callable[[], State], settings: object = None) -> State:
        """What a built-in backend with these `settings` keeps from one subproblem to the next, made on first use."""
        known = self._states.get((kind, repr(settings)))
        if not isinstance(known, kind):
            known = self._states[kind, repr(settings)] = make()
        return known


class Subproblem(ABC):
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

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> subproblem = problem.subproblem((np.ones(6), 0))
    >>> int(subproblem.kept.sum()), subproblem.count
    (389, 216)
    """

    def __init__(
        self, objective: "Objective", anchor: Point, surrogate: str, descent: Descent | None
    ) -> None:
        self.objective, self.anchor, self.surrogate, self._descent = objective, anchor, surrogate, descent
        self.divisor = objective.ranking.size
        self.first = anchor.theta  # where a backend sets out
        self._lowest: Evaluation | None = None

    @cached_property
    def _majorant(self) -> Majorant:
        anchor = self.anchor
        return self.objective.ranking.majorize(anchor.losses, anchor.trimmed, anchor.lam, self.surrogate)

    @property
    def top(self) -> ConvexRanking:
        return self._majorant.top

    @property
    def linearized(self) -> Array:
        return self._majorant.linearized

    @property
    def descent(self) -> Descent:
        """On its own, a subproblem remembers nothing from one solve to the next."""
        return self._descent or Descent()

    @property
    def is_alone(self) -> bool:
        """Whether it is part of no descent, so that no other backend will take it over."""
        return self._descent is None

    @property
    def problem(self) -> Any:
        return self.objective.problem

    @property
    def start(self) -> Coefficients:
        return self.objective.unpack(self.first)

    @property
    def kept(self) -> Array:
        return self.top.kept.copy()

    @property
    def weights(self) -> Array:
        return self.top.kept * 1.0 if self.top.weights is None else self.top.weights.copy()

    @property
    def count(self) -> float:
        return self.top.count

    @property
    def theta_hat(self) -> Coefficients:
        return self.objective.unpack(self.linear_term)

    def value(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> float:
        """The surrogate's value, penalty included."""
        return self.evaluate(self.objective.pack(coef, intercept)).value

    def gradient(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> Coefficients:
        """A subgradient of `value`, as (coef, intercept). An intercept that is not fitted has 0."""
        return self.objective.unpack(self.subgradient(self.objective.pack(coef, intercept)))

    def sparsified(self, at: Evaluation, allowance: float) -> Evaluation:
        """Under an L1 penalty, with as many weights set to 0 as costs no more than `allowance`."""
        return at

    def is_same_at(self, point: Point) -> bool:
        """Whether this is also the subproblem at another point."""
        if point is self.anchor or self.objective.convex:
            return True
        depends_on_more = self.surrogate != "trim" or self.objective.ranking.rises  # than what is set aside
        return not (depends_on_more or self.objective.entered(self.anchor, point))

    def alone(self) -> Self:
        """A copy that is part of no descent, and so is solved in full."""
        part = copy.copy(self)
        part._descent = None
        return part

    def forget(self) -> None:
        """Free the vectors of the lowest point."""
        self._lowest = None

    def evaluate(self, theta: Array) -> Evaluation:
        """The value is infinite at a point that has diverged.

        The lowest point is remembered, so that checking a backend's answer costs no second pass.
        """
        with np.errstate(all="ignore"):
            theta = self.objective.canonical(theta)
        if self._lowest is not None and np.array_equal(theta, self._lowest.theta):
            return self._lowest
        found = self.peek(theta)
        if self._lowest is None or found.value < self._lowest.value:
            self._lowest = found
        return found

    def peek(self, theta: Array) -> Evaluation:
        """`evaluate`, without remembering."""
        with np.errstate(all="ignore"):
            found = self._evaluate(theta)
        is_finite = np.isfinite(found.value) and np.isfinite(theta).all()
        return found if is_finite else found._replace(value=np.inf)

    @abstractmethod
    def _evaluate(self, theta: Array) -> Evaluation: ...

    @property
    @abstractmethod
    def linear_term(self) -> Array:
        """`theta_hat`, in the shape of theta."""

    @abstractmethod
    def subgradient(self, theta: Array) -> Array: ...

    @abstractmethod
    def model(self) -> Model:
        """The subproblem, written for cvxpy."""


class Objective(ABC):
    """The mean of a range of losses, plus a penalty."""

    ranking: RankWeights
    problem: Any  # what the user made it from; None for the variants that the solver derives

    default_backend: ClassVar[str | None] = None  # what "auto" and "fastest" mean, where there is no choice

    def require_rows(self, user: str, advice: str = "") -> None:  # noqa: B027
        """Raise `ValueError`, on behalf of this `user` of the rows, if they cannot be read in memory."""

    @property
    def in_memory(self) -> "Objective":
        """The same objective on rows that can be read here: all of them, or else a sample."""
        return self

    @property
    def newton_tol(self) -> float | None:
        """Newton's default tolerance, unless that follows from the design."""
        return None

    @property
    def checked_targets(self) -> dict[str, object]:
        """Arguments that spare a new problem on the same rows from checking them again."""
        return {}

    @property
    def has_hessian(self) -> bool:
        """Whether Newton's method applies."""
        return False

    @property
    def convex(self) -> bool:
        return self.ranking.convex

    @property
    def floor(self) -> float:
        """An objective this low counts as solved."""
        return -np.inf

    @property
    def makes_zeros(self) -> bool:
        """Whether the penalty sets weights to exactly 0."""
        return False

    @property
    def has_conic_form(self) -> bool:
        return True

    @property
    def conic_size(self) -> int:
        """What limits the exact backend."""
        return self.ranking.conic_size

    def compacted(self) -> Self:
        """An objective with the same minimisers and no idle variables."""
        return self

    def given(self, name: str, point: object) -> Array:
        """theta, from a user's `Result`, `Solution` or `(coef, intercept)`."""
        if hasattr(point, "coef") and hasattr(point, "intercept"):
            point = point.coef, point.intercept
        if not isinstance(point, tuple | list) or len(point) != 2:
            raise ValueError(f"{name}={point!r} is not a point: it must be a Result or (coef, intercept).")
        try:
            return self.pack(*point)
        except ValueError as error:
            raise ValueError(f"{name} does not fit this problem: {error}") from None

    def rounding(self, theta: Array, scores: Array) -> float:
        """How far rounding can move F at this point. Differences below it mean nothing."""
        return 0.0

    def gap(self, point: Point, bound: float) -> float:
        """The share of F that may lie above the minimum, given a lower bound on that. NaN if there is none.

        It is never below what rounding can do to F, unless F itself is 0 up to rounding.
        """
        value, noise = point.objective, self.rounding(point.theta, point.scores)
        if value <= self.floor + noise or max(abs(value), value - bound) <= noise:
            return 0.0
        noise = max(noise, _SUM_ROUNDING * abs(value))
        return (max(value - bound, 0) + noise) / (abs(value) or 1) if bound > -np.inf else np.nan

    def thresholds(self, point: Point) -> tuple[Array | float, Array | float]:
        """lam and lam_hat, as a result reports them."""
        return point.lam, point.lam_hat

    def entered(self, before: Point, after: Point) -> int:
        """How many rows have newly been set aside."""
        return int(np.count_nonzero(self.ranking.entered(before.trimmed, after.trimmed)))

    def class_aside(self, point: Point) -> int | None:
        """A class whose rows are all set aside however ties are broken, if there is one."""
        return None

    def by_class(self, point: Point) -> tuple[Array, Array]:
        """Each class's weight, and how much of it is set aside. Both are empty unless rows have classes."""
        return np.empty(0), np.empty(0)

    def classes_mostly_aside(self, point: Point) -> dict[int, float]:
        """The classes of which more than half is set aside, and the share."""
        sizes, aside = self.by_class(point) if self.ranking.trims else np.empty((2, 0))
        return {int(c): aside[c] / sizes[c] for c in np.flatnonzero(aside > sizes * (0.5 + 1e-9))}

    def sort_key(self, point: Point) -> tuple[bool, float]:
        """Lower is better. A point that sets a whole class aside comes after all that do not."""
        return self.class_aside(point) is not None, point.objective

    def constants(self, near: Point) -> Iterator[Point]:
        """The models without weights that an answer has to beat."""
        yield from ()

    def is_separated(self, point: Point) -> bool:
        """Whether larger weights would do at least as well, without end."""
        return False

    def solving(self) -> AbstractContextManager[None]:
        """Inside, state shared with the user may change. It is put back on leaving."""
        return nullcontext()

    def reporting(self, bar: Any) -> AbstractContextManager[None]:
        """Inside, slow work between the outer steps shows on this progress bar, if there is one."""
        return nullcontext()

    def publish(self, theta: Array) -> None:  # noqa: B027
        """Put the answer where the user expects it, besides the result."""

    @abstractmethod
    def pack(self, coef: ArrayLike, intercept: ArrayLike) -> Array: ...

    @abstractmethod
    def unpack(self, theta: Array) -> Coefficients: ...

    def canonical(self, theta: Array) -> Array:
        """Of several values that are the same model, always the same one."""
        return theta

    @abstractmethod
    def point(self, theta: Array, scores: Array | None = None) -> Point: ...

    @abstractmethod
    def along(self, start: Point, end: Point, t: float) -> Point:
        """The point start + t (end - start)."""

    @abstractmethod
    def subproblem(
        self, anchor: Point, surrogate: str = "trim", descent: Descent | None = None
    ) -> Subproblem: ...
