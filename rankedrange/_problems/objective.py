"""An objective F: all that the outer loop knows of a problem.

Inside, all variables are one array `theta`. Users see it as `(coef, intercept)`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._ranking.base import Range, Ranking
from .._support import checks
from .._support.types import Array, Coefficients
from .points import Point, Resolution, RowPoint
from .subproblem import SURROGATES, BaseSubproblem, Descent

_SUM_ROUNDING = 1e-14  # of F: the error in adding up the losses, or the cuts of a bound

P = TypeVar("P", bound=Point)


class Objective(ABC, Generic[P]):
    """The mean of a range of losses, plus a penalty."""

    problem: Any  # what the user made it from; None for the variants that the solver derives

    # Points and subproblems

    @abstractmethod
    def pack(self, coef: ArrayLike, intercept: ArrayLike) -> Array: ...

    @abstractmethod
    def unpack(self, theta: Array) -> Coefficients: ...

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

    def canonical(self, theta: Array) -> Array:
        """Of several values that are the same model, always the same one."""
        return theta

    @abstractmethod
    def point(self, theta: Array, scores: Any = None) -> P: ...

    @abstractmethod
    def along(self, start: P, end: P, t: float) -> P:
        """The point start + t (end - start)."""

    @abstractmethod
    def subproblem(
        self, anchor: P, surrogate: str = "trim", descent: Descent | None = None
    ) -> BaseSubproblem: ...

    def check_surrogate(self, surrogate: str) -> None:
        """Raise `ValueError` unless it has subproblems of this kind."""
        checks.choice("surrogate", surrogate, SURROGATES)

    @abstractmethod
    def entered(self, before: P, after: P) -> int:
        """How many rows have newly been set aside."""

    # Its shape

    ranking: Range
    has_bounds: ClassVar[bool] = True  # whether its subproblems' minima can be bounded from below

    @property
    def convex(self) -> bool:
        return self.ranking.convex

    @property
    def is_free(self) -> bool:
        """Whether F itself says where theta may go. If not, only the backend may move it."""
        return True

    @property
    def pass_cost(self) -> float:
        """About how many multiplications one evaluation of F takes."""
        return self.ranking.n

    @property
    def in_memory(self) -> "Objective":
        """The same objective on rows that can be read here: all of them, or else a sample."""
        return self

    def require_rows(self, user: str, advice: str = "") -> None:
        """Raise `ValueError`, on behalf of this `user` of the rows, if they cannot be read in memory."""
        if self.in_memory is not self:
            raise ValueError(f"{user} cannot take Dask data. {advice}")

    def compacted(self) -> Self:
        """An objective with the same minimisers and no idle variables."""
        return self

    # How finely F can be known

    @property
    def floor(self) -> float:
        """At an F this low, there is nothing left to solve."""
        return -np.inf

    def is_solved(self, point: P) -> bool:
        """Whether F is as low there as is worth seeking."""
        return point.objective <= self.floor

    @abstractmethod
    def resolution(self, point: P) -> Resolution: ...

    def gap(self, point: P, bound: float) -> float:
        """The share of F that may lie above the minimum, given a lower bound on that. NaN if there is none.

        It is never below what rounding can do to F, unless F itself is 0 up to rounding.
        """
        value, noise = point.objective, self.resolution(point).noise
        if value <= self.floor + noise:
            bound = max(bound, 0)  # no loss of a linear model is negative
        if max(abs(value), value - bound) <= noise:
            return 0.0
        noise = max(noise, _SUM_ROUNDING * abs(value))
        return (max(value - bound, 0) + noise) / (abs(value) or 1) if bound > -np.inf else np.nan

    # What a result says of a point

    def thresholds(self, point: P) -> tuple[Array | float, Array | float]:
        """lam and lam_hat, as a result reports them."""
        return point.lam, point.lam_hat

    def class_aside(self, point: P) -> int | None:
        """A class whose rows are all set aside however ties are broken, if there is one."""
        return None

    def by_class(self, point: P) -> tuple[Array, Array]:
        """Each class's weight, and how much of it is set aside. Both are empty unless rows have classes."""
        return np.empty(0), np.empty(0)

    def sort_key(self, point: P) -> tuple[bool, float]:
        """Lower is better. A point that sets a whole class aside comes after all that do not."""
        return self.class_aside(point) is not None, point.objective

    def constants(self, near: P) -> Iterator[P]:
        """The models without weights that an answer has to beat."""
        yield from ()

    @abstractmethod
    def is_separated(self, point: P) -> bool:
        """Whether larger weights would do at least as well, without end."""

    # What a solve does to the user's objects

    def solving(self, bar: Any = None) -> AbstractContextManager[None]:
        """Inside, state shared with the user may change, and slow work may show on the progress `bar`."""
        return nullcontext()

    def publish(self, theta: Array) -> None:
        """Put the answer where the user expects it, besides the result."""


class UserObjective(Objective[RowPoint]):
    """The objective of losses that the user gives, as expressions or functions. All of theta is `coef`."""

    ranking: Ranking

    def unpack(self, theta: Array) -> Coefficients:
        return np.array(theta), 0.0

    def entered(self, before: RowPoint, after: RowPoint) -> int:
        return int(np.count_nonzero(self.ranking.entered(before.trimmed, after.trimmed)))
