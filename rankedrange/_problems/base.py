"""What the DCA loop and the backends see of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._base import checks
from .._base.ranking import largest
from .._base.types import Array

SURROGATES = ("trim", "linearize")


@dataclass(frozen=True, eq=False)
class Point:
    """A value of the variables, with everything that F computes from it."""

    theta: Array
    scores: Array
    losses: Array
    objective: float
    lam: float
    lam_hat: float
    m: int

    @cached_property
    def aside(self) -> Array:
        """Mask of the m rows set aside."""
        return largest(self.losses, self.m, self.lam_hat)


class Model(NamedTuple):
    """A cvxpy problem, and a function that reads theta from its solved variables.

    The surrogate is the program's objective times `unit`, plus `offset`.
    """

    program: Any
    theta: Callable[[], Array]
    unit: float
    offset: float


def top_sum(losses: Any, count: int) -> Any:
    """The top-`count` sum of a cvxpy vector in Lemma 1's form, lam being a new variable."""
    import cvxpy as cp

    if count == losses.size:
        return cp.sum(losses)
    lam = cp.Variable()
    return count * lam + cp.sum(cp.pos(losses - lam))


class Subproblem(ABC):
    """A convex function that lies above F and touches it at one point. Made by `problem.subproblem`."""

    def __init__(self, problem: "Problem", anchor: Point, surrogate: str) -> None:
        self.problem, self.surrogate, self._anchor = problem, surrogate, anchor

    def value(self, coef: Any, intercept: Any = 0.0) -> float:
        """The surrogate's value, penalty included."""
        theta = self.problem._pack(coef, intercept)
        return self._value(theta, self.problem._scores(theta))

    @abstractmethod
    def _value(self, theta: Array, scores: Array) -> float: ...

    @abstractmethod
    def _model(self) -> Model: ...


class Problem(ABC):
    """The mean of the losses ranked m + 1 to k among n, plus a penalty."""

    n: int
    _k: int
    _m: int
    _size: float  # the work of one pass, in multiplications
    _floor = -np.inf  # an objective this low counts as solved

    def objective(self, coef: Any, intercept: Any = 0.0) -> float:
        """F at these coefficients."""
        return self._point(self._pack(coef, intercept)).objective

    def losses(self, coef: Any, intercept: Any = 0.0) -> Array:
        """The n individual losses at these coefficients."""
        return self._point(self._pack(coef, intercept)).losses

    def subproblem(self, at: Any, surrogate: str = "trim") -> Subproblem:
        """The convex subproblem at a `Result`, a `Solution` or `(coef, intercept)`, for a backend to solve."""
        self._check_surrogate(surrogate)
        return self._subproblem(self._point(self._given("at", at)), surrogate)

    def _given(self, name: str, point: Any) -> Array:
        if hasattr(point, "coef") and hasattr(point, "intercept"):
            point = point.coef, point.intercept
        if not isinstance(point, tuple | list) or len(point) != 2:
            raise ValueError(f"{name}={point!r} is not a point: it must be a Result or (coef, intercept).")
        try:
            return self._pack(*point)
        except ValueError as error:
            raise ValueError(f"{name} does not fit this problem: {error}") from None

    def _check_surrogate(self, surrogate: str) -> None:
        checks.choice("surrogate", surrogate, SURROGATES)

    @property
    def _convex(self) -> bool:
        return self._m == 0

    def _thresholds(self, point: Point) -> tuple[Any, Any]:
        """lam and lam_hat, as a result reports them."""
        return point.lam, point.lam_hat

    def _entered(self, before: Point, after: Point) -> Array:
        """Mask of the rows that have newly been set aside."""
        return after.aside & ~before.aside

    def _along(self, start: Point, end: Point, t: float) -> Point:
        return self._point(start.theta + t * (end.theta - start.theta))

    def _class_aside(self, point: Point) -> int | None:
        """A class whose rows are all set aside however ties are broken, if there is one."""
        return None

    def _solving(self) -> AbstractContextManager[None]:
        """Inside, state shared with the user may change. It is put back on leaving."""
        return nullcontext()

    def _leave(self, theta: Array) -> None:  # noqa: B027
        """Put the answer where the user expects it, besides the result."""

    def _scores(self, theta: Array) -> Array:
        """Whatever part of evaluating theta is worth sharing between F and its surrogate."""
        return np.empty(0)

    @abstractmethod
    def _pack(self, coef: Any, intercept: Any) -> Array: ...

    @abstractmethod
    def _unpack(self, theta: Array) -> tuple[Array, Any]: ...

    @abstractmethod
    def _point(self, theta: Array, scores: Array | None = None) -> Point: ...

    @abstractmethod
    def _subproblem(self, anchor: Point, surrogate: str) -> Subproblem: ...
