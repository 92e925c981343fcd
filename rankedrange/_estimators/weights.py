"""How m, row weights and class weights meet in a classifier.

m always counts rows, or their sample weights, before class weights. Otherwise a few flipped rows with a
rare label would weigh more than all of m, and could never be set aside. So with class weights, m is
shared out among the classes by the rows' own losses, and the weights apply to what is kept.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from .._solver.result import Result
from .._solver.solve import quiet_solve
from .._support import checks
from .._support.types import Array
from .._support.warnings import ClassSetAsideWarning, RankedRangeWarning
from .inputs import Rows

AUTO_SHARE, _OF_RAREST = 0.05, 4  # m="auto" is this share of the rows, and at most the rarest class over this
_NEAR_ZERO = 0.1  # of that share
_ROUNDS = 4  # of sharing m out again under the weighted model; it seldom moves after two

Maker = Callable[[Rows, Any, Any], Any]  # a problem, from rows, k and m


class Fitted(NamedTuple):
    problem: Any  # as the user's k and m define it, without class weights
    result: Result
    notes: list[RankedRangeWarning]


class Census(NamedTuple):
    """The rows' total weight, and that of each class."""

    total: float
    whole: bool
    sizes: dict[Any, float]

    @classmethod
    def of(cls, y: Any, weights: Array | None, classify: bool) -> "Census":
        if hasattr(y, "class_sizes"):  # a table of Dask's blocks has counted already
            labels = y.classes.tolist() if classify else []
            return cls(y.total, y.whole, dict(zip(labels, y.class_sizes.tolist(), strict=False)))
        sizes: dict[Any, float] = {}
        if classify:
            labels, index = checks.class_labels("y", y)
            sizes = dict(zip(labels.tolist(), np.bincount(index, weights).tolist(), strict=True))
        return (
            cls(len(y), True, sizes)
            if weights is None
            else cls(weights.sum(), checks.are_whole(weights), sizes)
        )

    def amount(self, name: str, value: Any) -> float:
        return checks.amount(name, value, self.total, self.whole)

    def of_class(self, label: Any) -> "Census":
        if label not in self.sizes:
            raise ValueError(f"m names the unknown class {label!r}: the classes are {list(self.sizes)}.")
        return Census(self.sizes[label], self.whole, {})

    def amounts(self, name: str, m: Any) -> Any:
        """`amount`, or a dict of them by class."""
        if isinstance(m, Mapping):
            return {c: self.of_class(c).amount(f"{name}[{c!r}]", value) for c, value in m.items()}
        return self.amount(name, m)

    def below(self, amount: float) -> float:
        """The most that m may be, to leave some of `amount`."""
        return max(amount - 1, 0) if self.whole else amount * 0.99

    def of_rarest(self, divisor: int) -> float:
        part = min(filter(None, self.sizes.values()), default=self.total * divisor) / divisor
        return int(part) if self.whole else part

    def argument(self, amount: float) -> float:
        """An amount as a problem takes it: a count, or else a share."""
        return int(amount) if self.whole else min(amount / self.total, 1.0)

    def tiny_class_warning(self, consequence: str) -> list[RankedRangeWarning]:
        if self.of_rarest(_OF_RAREST) >= _NEAR_ZERO * self.amount("m", AUTO_SHARE):
            return []
        label, size = min(self.sizes.items(), key=lambda item: item[1] or np.inf)
        return [
            ClassSetAsideWarning(f"The class {label!r} is tiny ({size:g} of {self.total:g}), {consequence}")
        ]


def auto_m(m: Any, k: Any, census: Census) -> tuple[Any, list[RankedRangeWarning]]:
    """`m`, with "auto" read as 5% of the rows, but at most a quarter of the rarest class, and below k."""
    if not isinstance(m, str):
        return m, []
    checks.choice("m", m, ["auto"], "a count, a share, or a dict of those by class")
    amount = min(
        census.amount("m", AUTO_SHARE), census.of_rarest(_OF_RAREST), census.below(census.amount("k", k))
    )
    advice = f'so m="auto" sets only {amount:g} aside. To trim the other classes, give m={{class: count or share}}.'
    return census.argument(amount), census.tiny_class_warning(advice)


def _factors(class_weight: Any, labels: Array, kept: Array) -> Array:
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
    return compute_class_weight(
        "balanced", classes=labels, y=labels, sample_weight=np.where(kept > 0, kept, kept.max())
    )


def solve_with_class_weights(
    make: Maker, data: Rows, k: Any, m: Any, class_weight: Any, options: dict[str, Any]
) -> Fitted:
    plain = make(data, k, m)
    if class_weight is None:
        return Fitted(plain, *quiet_solve(plain, **options))
    if plain.classes is None:
        raise ValueError("class_weight needs one class for each row. With a label matrix, use sample_weight.")
    rows, labels, sizes = plain.function.ranking, plain.classes, plain.class_sizes
    _factors(class_weight, labels, sizes)  # its faults, before any work

    def shared_out(model: Result) -> Array:
        return plain.function.by_class(plain.function.point(plain.function.given("init", model)))[1]

    limits = np.array([(plain.class_m or {}).get(c, 0) for c in labels.tolist()])
    fixed = plain.class_m is not None or not rows.trims
    if not fixed:  # without class weights, a rare class is the cheapest to give up, so it keeps half at first
        first = quiet_solve(plain, **options)[0]
        limits, options = np.minimum(shared_out(first), sizes / 2), options | {"init": first, "n_starts": 0}
    for _ in range(_ROUNDS):
        factors = _factors(class_weight, labels, sizes - limits)
        # The range keeps its share of the rows that are not set aside.
        share = (
            limits @ factors + rows.range_share / (1 - rows.trimmed_share) * ((sizes - limits) @ factors)
        ) / (sizes @ factors)
        by_class = {
            c: limit / size for c, limit, size in zip(labels.tolist(), limits, sizes, strict=True) if limit
        }
        problem = make(data.reweighted(labels, factors), min(float(share), 1.0), by_class or 0)
        result, notes = quiet_solve(problem, **options | _weighted_validation(options, labels, factors))
        moved = limits if fixed or result.status == "collapsed" else shared_out(result)
        if np.allclose(moved, limits) or (moved >= sizes)[sizes > 0].any():
            break
        limits, options = moved, options | {"init": result}
    return Fitted(plain, result, notes)


def _weighted_validation(options: dict[str, Any], labels: Array, factors: Array) -> dict[str, Any]:
    if options.get("validation") is None:
        return {}
    X, y, weights = options["validation"]
    return {
        "validation": (
            X,
            y,
            (y if y.ndim == 2 else y[:, None] == labels) @ factors * (1 if weights is None else weights),
        )
    }
