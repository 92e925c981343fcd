"""How m, row weights and class weights meet in a classifier.

m always counts rows, or their sample weights, before class weights. Otherwise a few flipped rows with a
rare label would weigh more than all of m, and could never be set aside. So with class weights, m is
shared out among the classes by the rows' own losses, and the weights apply to what is kept.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._problems.base import LinearProblem, objective_of
from .._solver.result import Result
from .._solver.solve import quiet_solve
from .._support import checks
from .._support.types import Array, Limit, Matrix
from .._support.warnings import RankedRangeWarning
from .inputs import Rows

# m="auto", as documented: this share of the rows, but never more than that share of the rarest class.
_AUTO_SHARE, _AUTO_SHARE_OF_RAREST = 0.05, 0.25
_NEAR_ZERO = 0.1  # a class is tiny if sparing it would cut one m to less than this part of the usual share
# The most solves, each of which shares m out again among the classes. That need not settle; the second gains most.
_ROUNDS = 4

# The parameters that decide which problem an estimator poses, besides its range.
_POSING = {"alpha", "l1_ratio", "fit_intercept", "loss", "delta", "quantile", "spectrum", "group_weight"}

ClassWeight: TypeAlias = Mapping[Hashable, float] | str | None
Maker: TypeAlias = Callable[[Rows, float, Limit], LinearProblem]  # from rows, k and m


def posing(state: Mapping[str, object]) -> dict[str, object]:
    """The parameters that pose an estimator's problem, from its `vars`. A fit keeps them, as they may be set anew."""
    return {name: value for name, value in state.items() if name in _POSING}


class RangeSolved(NamedTuple):
    """What turns the arguments of a fit into the problem that it solved. Estimators store it as a plain tuple."""

    k: float
    m: Limit
    is_average: bool  # whether every rank has the same weight
    factors: Array | None = None  # on the classes' weights
    trained: Array | None = None  # a mask of the rows, if `early_stopping` held some out

    @classmethod
    def of(cls, stored: tuple[Any, ...]) -> "RangeSolved":
        if not stored:
            raise ValueError(
                "This model was stored by a release that recorded too little to rebuild its problem: fit it again."
            )
        return cls(*stored)

    def weighted(self, rows: Rows, classes: Array) -> Rows:
        """The rows with their class weights."""
        return rows if self.factors is None else rows.reweighted(classes, self.factors)

    def problem(self, make: Maker, rows: Rows, classes: Array) -> Any:
        """The problem, from all the rows that `fit` was given."""
        rows = rows if self.trained is None else rows.take(np.flatnonzero(self.trained))
        return make(self.weighted(rows, classes), self.k, self.m)


class Fitted(NamedTuple):
    problem: LinearProblem  # as the user's k and m define it, without class weights
    result: Result
    notes: list[RankedRangeWarning]
    solved: RangeSolved


class ClassTotals(NamedTuple):
    """The rows' total weight, and that of each class: enough to choose k and m before there is a problem."""

    total: float
    whole: bool  # whether all weights are, so that k and m are counts
    sizes: dict[Hashable, float]

    @classmethod
    def of(cls, y: Matrix, weights: Array | None, classify: bool) -> "ClassTotals":
        if hasattr(y, "totals"):  # a table of Dask's blocks has counted already
            return cls(*y.totals())
        sizes = {}
        if classify:
            labels, index = checks.class_labels("y", y)
            sizes = dict(zip(labels.tolist(), np.bincount(index, weights).tolist(), strict=True))
        if weights is None:
            return cls(len(y), True, sizes)
        return cls(weights.sum(), checks.are_whole(weights), sizes)

    def of_class(self, label: Hashable) -> "ClassTotals":
        if label not in self.sizes:
            raise ValueError(f"m names the unknown class {label!r}: the classes are {list(self.sizes)}.")
        return ClassTotals(self.sizes[label], self.whole, {})

    def amount(self, name: str, value: float) -> float:
        """A user's count or share, as an amount of weight."""
        return checks.amount(name, value, self.total, self.whole)

    def argument(self, amount: float) -> float:
        """An amount as a problem takes it: a count, or else a share."""
        return int(amount) if self.whole else min(amount / self.total, 1.0)

    def below(self, amount: float) -> float:
        """The most that m may be, to leave some of `amount`."""
        return max(amount - 1, 0) if self.whole else amount * 0.99

    def of_rarest(self, share: float) -> float:
        """That share of the rarest class, rounded down; or all rows, if they have no classes."""
        part = min((share * size for size in self.sizes.values() if size), default=self.total)
        return int(part) if self.whole else part

    def is_near_zero(self, m: float) -> bool:
        """Whether this m is too small to do any good, beside the usual share of the rows."""
        return m < _NEAR_ZERO * self.amount("m", _AUTO_SHARE)


def auto_m(m: Limit | str, k: float, totals: ClassTotals) -> Limit:
    """`m`, with "auto" read as 5% of the rows that there would be if every class were as small as the rarest.

    One m goes wherever the outliers are, but a rare class's hard rows are the first to go, so it is sized to that
    class. Beside a tiny class it would be near 0; then each class gets 5% of its own.
    """
    if not isinstance(m, str):
        return m
    checks.choice("m", m, ["auto"], "a count, a share, or a dict of those by class")
    sizes = {label: size for label, size in totals.sizes.items() if size}
    most, usual = totals.below(totals.amount("k", k)), totals.amount("m", _AUTO_SHARE)
    even = totals._replace(total=len(sizes) * min(sizes.values())) if sizes else totals
    single = min(even.amount("m", _AUTO_SHARE), usual, totals.of_rarest(_AUTO_SHARE_OF_RAREST))
    if not totals.is_near_zero(single) or usual >= most:
        return totals.argument(min(single, most))
    # A class that outnumbers all the others would push the boundary into its own side, so it counts only as they do.
    return {
        label: totals.of_class(label).argument(_AUTO_SHARE * min(size, totals.total - size))
        for label, size in sizes.items()
    }


def class_factors(class_weight: ClassWeight, labels: Array, kept: Array) -> Array:
    """Each class's weight. "balanced" evens out what is `kept` of the classes."""
    if isinstance(class_weight, Mapping):
        given = {
            label: checks.number(f"class_weight[{label!r}]", weight) for label, weight in class_weight.items()
        }
        unknown, unnamed = given.keys() - set(labels.tolist()), set(labels.tolist()) - given.keys()
        if unknown and unnamed:  # otherwise these rows merely lack a class, as a fold may
            raise ValueError(
                f"class_weight names the unknown class {unknown.pop()!r}: the classes are {labels.tolist()}."
            )
        factors = np.array([given.get(label, 1.0) for label in labels.tolist()])
        if np.count_nonzero(factors) < 2:
            raise ValueError(f"class_weight={class_weight!r} leaves fewer than two classes with any weight.")
        return factors
    checks.choice("class_weight", class_weight, ["balanced"], "a dict by class, or None")
    kept = np.where(kept > 0, kept, kept.max())
    return kept.mean() / kept


def _weighted_range(
    plain: LinearProblem, labels: Array, limits: Array, factors: Array
) -> tuple[float, Limit]:
    """k and m under class weights: each class sets aside its `limits`, and the range keeps its share of the rest."""
    ranking, sizes = objective_of(plain).ranking, plain.class_sizes
    if plain.groups is not None:  # a group holds several classes, so the factors act within its mean
        return ranking.k / ranking.total, ranking.trimmed_share
    share_of_kept = ranking.range_share / (1 - ranking.trimmed_share)
    k = (limits + share_of_kept * (sizes - limits)) @ factors / (sizes @ factors)
    m = {c: limit / size for c, limit, size in zip(labels.tolist(), limits, sizes, strict=True) if limit}
    return min(float(k), 1.0), m or 0


def solve_with_class_weights(
    make: Maker, rows: Rows, k: float, m: Limit, class_weight: ClassWeight, options: dict[str, Any]
) -> Fitted:
    """Solve the problem that `make` poses, with the class weights applied to the rows that are kept."""
    plain = make(rows, k, m)
    is_average = objective_of(plain).ranking.is_average
    if class_weight is None:
        return Fitted(plain, *quiet_solve(plain, **options), RangeSolved(k, m, is_average))
    if plain.classes is None:
        raise ValueError("class_weight needs one class for each row. With a label matrix, use sample_weight.")
    objective, labels, sizes = objective_of(plain), plain.classes, plain.class_sizes
    class_factors(class_weight, labels, sizes)  # its faults, before any work

    def shared_out(model: Result) -> Array:
        return objective.by_class(objective.point(objective.given("init", model)))[1]

    limits = np.array([(plain.class_m or {}).get(c, 0) for c in labels.tolist()])
    fixed = plain.class_m is not None or rows.groups is not None or not objective.ranking.trims
    if not fixed:  # without class weights, a rare class is the cheapest to give up, so it keeps half at first
        first = quiet_solve(plain, **options)[0]
        limits, options = np.minimum(shared_out(first), sizes / 2), options | {"init": first, "n_starts": 0}
    held = options.get("validation")
    for _ in range(_ROUNDS):
        factors = class_factors(class_weight, labels, sizes - limits)
        k, m = _weighted_range(plain, labels, limits, factors)
        problem = make(rows.reweighted(labels, factors), k, m)
        options = options | {"validation": held and Rows(*held).reweighted(labels, factors)[:3]}
        result, notes = quiet_solve(problem, **options)
        moved = limits if fixed or result.status == "collapsed" else shared_out(result)
        if np.allclose(moved, limits) or (moved >= sizes)[sizes > 0].any():
            break
        limits, options = moved, options | {"init": result}
    return Fitted(plain, result, notes, RangeSolved(k, m, is_average, factors))
