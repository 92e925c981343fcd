"""From a user's k and m, which are counts or shares, to a `Ranking`. From here on they are amounts of weight."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._support import checks
from .._support.reading import RowKeys
from .._support.types import Array, Limit
from .base import Range
from .groups import Grouping, GroupRanking
from .rows import RowRanking
from .selection import SLIVER
from .spectrum import Spectrum

GROUP_WEIGHTS = ("equal", "size")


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


def checked_range(
    n: int,
    k: float,
    m: Limit,
    total: float,
    whole: bool,
    classes: tuple[Array, Array] | None,
    prefix: str = "",
) -> Range:
    """From a user's k and m, for n rows of this `total` weight. `classes` is the labels and the weight of each."""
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
    return (
        Range(n, total, int(top), int(aside), limits)
        if whole
        else Range(n, total, min(top, total), aside, limits)
    )


def checked_ranking(
    n: int,
    k: float,
    m: Limit,
    weights: Array | None = None,
    classes: tuple[Array, Array] | None = None,
    spectrum: Spectrum | None = None,
    prefix: str = "",
) -> RowRanking:
    """From a user's k and m, which errors name with `prefix`. `classes` is the labels and each row's index."""
    if weights is None and not isinstance(m, Mapping):
        return RowRanking.plain(n, *checks.rank_range(k, m, n, prefix), spectrum)
    weights = np.ones(n) if weights is None else weights
    sizes = None if classes is None else (classes[0], np.bincount(classes[1], weights))
    found = checked_range(n, k, m, float(weights.sum()), checks.are_whole(weights), sizes, prefix)
    index = None if found.limits is None or classes is None else classes[1]
    return RowRanking(**vars(found), weights=weights, spectrum=spectrum, classes=index)


def group_weights(index: Array, weights: Array | None, group_weight: str) -> Array | None:
    """Each group's weight in the ranking, unless they are all 1. One whose rows have no weight has none."""
    sizes = np.bincount(index, weights).astype(float)
    if checks.choice("group_weight", group_weight, GROUP_WEIGHTS) == "size":
        return sizes
    return None if sizes.all() else (sizes > 0) * 1.0


def checked_group_ranking(
    n: int,
    groups: ArrayLike,
    k: float,
    m: Limit,
    weights: Array | None,
    group_weight: str,
    spectrum: Spectrum | None,
) -> GroupRanking:
    """From a user's k and m over groups, given as a label for each of the n rows."""
    labels, members = checks.numbered("groups", groups, RowKeys(n))
    if labels.dtype.kind == "O" and all(map(np.isscalar, labels)):
        labels = np.array(labels.tolist())
    if isinstance(m, Mapping):
        raise ValueError(
            f"m={m!r} is not allowed with groups: a group can hold several classes. Give one m, or no groups."
        )
    count, sizes = len(labels), group_weights(members, weights, group_weight)
    try:
        flat = checked_ranking(count, k, m, sizes)
    except ValueError as error:
        counted = "their rows" if group_weight == "size" else f"the {count} groups"
        raise ValueError(f"{error} With group_weight={group_weight!r}, k and m count {counted}.") from None
    grouping = Grouping.of(members, weights, count)
    return GroupRanking.of(replace(flat, spectrum=spectrum), grouping, labels)
