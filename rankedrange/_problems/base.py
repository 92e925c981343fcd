"""What all problems offer, and what the linear ones share."""

import dataclasses
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.design import Design, read_only
from .._data.penalty import Penalty
from .._losses.base import Loss
from .._ranking.arguments import checked_group_ranking, checked_ranking
from .._ranking.base import Ranking
from .._ranking.spectrum import Spectrum
from .._support import checks, reading
from .._support.types import Array, Limit, MatrixLike
from .linear import LinearObjective
from .objective import Objective
from .subproblem import Subproblem


class Problem:
    """The mean of the losses ranked m + 1 to k among n, plus a penalty."""

    n: int
    spectrum: Spectrum | None = None
    groups: Array | None = None
    _function: Any
    _frozen: Collection[str] = ()

    def _freeze(self, objective: Objective, **attributes: object) -> None:
        self.__dict__.update(
            attributes, n=objective.ranking.n, _function=objective, _frozen={*attributes, "n"}
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name in self._frozen:  # it would go out of step with the objective
            raise AttributeError(f"{name} cannot be changed: make a new {type(self).__name__} instead.")
        super().__setattr__(name, value)

    def objective(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> float:
        """F at these coefficients."""
        return self._function.point(self._function.pack(coef, intercept)).objective

    def losses(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> Array:
        """The n individual losses at these coefficients."""
        return self._function.point(self._function.pack(coef, intercept)).losses

    def subproblem(self, at: object, surrogate: str = "trim") -> Subproblem:
        """The convex subproblem at a `Result`, a `Solution` or `(coef, intercept)`, for a backend to solve."""
        function = objective_of(self)
        function.check_surrogate(surrogate)
        return Subproblem(function.subproblem(function.point(function.given("at", at)), surrogate))

    def _spectrum_text(self) -> str:
        return "" if self.spectrum is None else f", spectrum={self.spectrum!r}"


def objective_of(problem: Problem) -> Any:
    """A problem's F, in the form that the solver works with."""
    return dataclasses.replace(problem._function, problem=problem)


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem is a {type(problem).__name__}: it must be an AoRRProblem, a TKMLProblem, a CustomProblem "
            "or a FunctionProblem."
        )


class Arguments(NamedTuple):
    """Those that all linear problems share, as the user gave them."""

    k: float
    m: Limit
    alpha: float
    fit_intercept: bool = True
    l1_ratio: float = 0.0
    sample_weight: ArrayLike | None = None
    prefix: str = ""  # what the problem puts before the names k and m
    spectrum: Spectrum | None = None
    groups: ArrayLike | None = None
    group_weight: str = "equal"
    unit: ArrayLike | None = None

    def ranking(self, n: int, weights: Array | None, classes: tuple[Array, Array] | None) -> Ranking:
        if self.groups is None:
            return checked_ranking(n, self.k, self.m, weights, classes, self.spectrum, self.prefix)
        return checked_group_ranking(
            n, self.groups, self.k, self.m, weights, self.group_weight, self.spectrum
        )

    def units(self, d: int) -> Array | None:
        if self.unit is None:
            return None
        units = checks.finite("unit", self.unit).copy()
        if units.shape != (d,) or not (units > 0).all():
            raise ValueError(
                f"unit is not allowed: it must hold a number above 0 for each of the {d} features."
            )
        return read_only(units)

    def penalty(self, d: int) -> Penalty:
        alpha, l1_ratio = checks.number("alpha", self.alpha), checks.ratio("l1_ratio", self.l1_ratio)
        units = self.units(d)
        return Penalty.elastic_net(alpha, l1_ratio, 1.0 if units is None else units)

    def intercept(self) -> bool:
        return checks.flag("fit_intercept", self.fit_intercept)


class Names(NamedTuple):
    """Those of the columns of X and of y. Validation rows are matched to them."""

    features: list[Any]
    labels: list[Any]


class LinearProblem(Problem):
    X: Any  # a read-only view, or the Dask collection
    d: int
    alpha: float
    fit_intercept: bool
    classes: Array | None
    l1_ratio: float
    unit: Array | None
    sample_weight: Array | None
    class_m: dict[Hashable, float] | None

    def _note_names(self, X: MatrixLike, y: MatrixLike, **per_row: object) -> None:
        """Keep the column names for validation rows, and refuse arguments whose index contradicts X's."""
        self._names = Names(reading.column_names(X), reading.column_names(y))
        for name, values in per_row.items():
            reading.check_order(name, values, reading.RowKeys.of(0, X, y).labels)

    def _assemble(
        self,
        design: Design,
        individual: Loss,
        given: Arguments,
        classes: tuple[Array, Array] | None,
        **attributes: object,
    ) -> None:
        """`classes` is the labels, and each row's index among them."""
        weights = checks.row_weights("sample_weight", given.sample_weight, design.n)
        if weights is not None and classes is not None:
            checks.two_classes_weighted(np.bincount(classes[1], weights))
        rows = given.ranking(design.n, weights, classes)
        objective = LinearObjective(design, individual, rows, given.penalty(design.d), given.intercept())
        attributes |= {"X": design.matrix, "sample_weight": None if weights is None else read_only(weights)}
        self._describe(objective, given, None if classes is None else classes[0], **attributes)

    def _describe(
        self, objective: Any, given: Arguments, classes: Array | None, **attributes: object
    ) -> None:
        k, m, d = objective.ranking.k, objective.ranking.m, objective.in_memory.design.d
        self._freeze(
            objective,
            d=d,
            alpha=float(given.alpha),
            l1_ratio=float(given.l1_ratio),
            unit=given.units(d),
            fit_intercept=given.intercept(),
            classes=classes,
            class_m=objective.ranking.class_limits(classes),
            **{f"{given.prefix}k": k, f"{given.prefix}m": m},
            **attributes,
        )

    @property
    def class_sizes(self) -> Array:
        """The weight of each class."""
        return self._function.class_sizes

    def _extras(self) -> str:
        l1 = f", l1_ratio={self.l1_ratio:g}" if self.l1_ratio else ""
        weighted = "" if self.sample_weight is None else ", weighted"
        groups = "" if self.groups is None else f", {self._function.ranking.groups.n} groups"
        return l1 + self._spectrum_text() + groups + weighted


def names_of_columns(problem: LinearProblem) -> Names:
    return problem._names


def inherit_names(problem: LinearProblem, source: LinearProblem) -> None:
    """Give a problem that was made from another's arrays the names of that one's columns."""
    problem._names = source._names
