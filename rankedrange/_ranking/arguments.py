"""From a user's k and m to a `RankWeights`, and from one to the same shares of other rows."""

import math
from collections.abc import Hashable, Mapping

import numpy as np

from .._support import checks
from .._support.types import Array, Limit
from .plain import PlainRanks
from .selection import SLIVER
from .weighted import WeightedRanks, same_shares
from .weights import Amounts, RankWeights


def _class_limits(
    name: str, m: Mapping[Hashable, float], labels: list[Hashable], sizes: Array, whole: bool
) -> Array:
    limits = np.zeros(len(labels))
    for label, given in m.items():
        if label not in labels:
            raise ValueError(f"{name} names the unknown class {label!r}: the classes are {labels}.")
        c = labels.index(label)
        limits[c] = checks.amount(f"{name}[{label!r}]", given, sizes[c], whole)
        if limits[c] >= sizes[c] and limits[c] > 0:
            raise ValueError(
                f"{name}[{label!r}]={given} sets aside all of that class, whose size is {sizes[c]:g}: it must be less."
            )
    return limits


def checked_amounts(
    k: float, m: Limit, total: float, whole: bool, classes: tuple[Array, Array] | None, prefix: str = ""
) -> Amounts:
    """From a user's k and m, for rows of this `total` weight. `classes` is the labels and the weight of each."""
    limits = None
    if isinstance(m, Mapping):
        if classes is None:
            raise ValueError(
                f"{prefix}m={m!r} is not allowed: a limit for each class needs one class for each row."
            )
        limits = _class_limits(prefix + "m", m, classes[0].tolist(), classes[1], whole)
    top = checks.amount(prefix + "k", k, total, whole)
    aside = checks.amount(prefix + "m", m, total, whole) if limits is None else float(limits.sum())
    if not aside < top <= total * (1 + SLIVER):
        raise ValueError(
            f"{prefix}k={k} and {prefix}m={m} are {top:g} and {aside:g} of a total weight of {total:g}: "
            f"the range needs 0 <= {prefix}m < {prefix}k <= that total. "
            "An integer is an amount of weight, and a float a share of it."
        )
    return Amounts(int(top), int(aside), limits) if whole else Amounts(min(top, total), aside, limits)


def checked_ranking(
    n: int, k: float, m: Limit, weights: Array | None, classes: tuple[Array, Array] | None, prefix: str = ""
) -> RankWeights:
    """From a user's k and m, which errors name with `prefix`. `classes` is the labels and each row's index."""
    if weights is None and not isinstance(m, Mapping):
        return PlainRanks(n, *checks.rank_range(k, m, n, prefix))
    weights = np.ones(n) if weights is None else weights
    sizes = None if classes is None else (classes[0], np.bincount(classes[1], weights))
    top, aside, limits = checked_amounts(k, m, float(weights.sum()), checks.are_whole(weights), sizes, prefix)
    return WeightedRanks(
        n, top, aside, weights, None if limits is None or classes is None else classes[1], limits
    )


def for_held_out_rows(ranking: RankWeights, n: int, weights: Array | None) -> RankWeights:
    """The same shares of n other rows, with one m for all classes."""
    if weights is not None:
        return same_shares(ranking, weights)
    m = min(int(ranking.m * n // ranking.total), n - 1)
    return PlainRanks(n, min(max(math.ceil(ranking.k * n / ranking.total), m + 1), n), m)
