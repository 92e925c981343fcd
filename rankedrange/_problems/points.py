"""A value of the variables, with everything that F computes from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from .._ranking.base import Ranking
from .._support.types import Array


class Point(Protocol):
    """What the outer loop knows of a point. Its vectors have an entry for each row, and are lazy for Dask data."""

    @property
    def theta(self) -> Array: ...

    @property
    def scores(self) -> Any: ...

    @property
    def losses(self) -> Any: ...

    @property
    def aside(self) -> Any:
        """Mask of the rows set aside whole."""

    @property
    def objective(self) -> float: ...

    @property
    def lam(self) -> float: ...

    @property
    def lam_hat(self) -> float: ...


@dataclass(frozen=True, eq=False)
class RowPoint:
    """A `Point` whose rows are in memory."""

    theta: Array
    scores: Array
    losses: Array
    objective: float
    lam: float
    lam_hat: float
    ranking: Ranking

    @cached_property
    def trimmed(self) -> Array:
        """How much of each row is set aside."""
        return self.ranking.trimmed(self.losses, self.lam_hat)

    @cached_property
    def aside(self) -> Array:
        return self.ranking.wholly(self.trimmed)

    def setting_aside(self, trimmed: Array) -> "RowPoint":
        """The same point, with its ties at rank m broken another way."""
        point = replace(self)
        vars(point)["trimmed"] = trimmed
        return point


class Resolution(NamedTuple):
    """What a change in F is measured against, near one point."""

    scale: float  # the part of F that a model can change. Tolerances are shares of this
    noise: float  # how far rounding can move F. A change below this means nothing

    def of(self, share: float) -> float:
        """The change in F that a tolerance stands for."""
        return share * self.scale + self.noise
