"""Finding the largest values, by count or by weight, in linear time. Ties go to the lower index throughout.

Weights, and amounts of them, are floats. Where rows count once each they are *counts*, 0 or 1 in one byte, which
take an eighth of the memory and can be selected by rank alone.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from .._support.compiling import compiled, shared
from .._support.types import Array
from .._support.vectors import assign

_LONG = 5000  # values, from which bracketing beats a partition
_SORTED = 2000  # rows, below which sorting is faster than narrowing
SLIVER = 1e-13  # of the total: what is left of a sum of weights by rounding


def unit_weights(n: int) -> Array:
    """The weights of n rows that count once each."""
    return np.ones(n, dtype=np.int8)


def are_counts(amounts: Array) -> bool:
    return amounts.dtype == np.int8


def kth_largest(values: Array, k: int) -> float:
    """s[k] of a vector.

    A long one is first narrowed to a bracket read off a sample (Floyd and Rivest). That saves the
    copy, and NumPy's vectorised partition slows twentyfold on the ties that hinge losses have at 0.
    """
    n = len(values)
    if n > _LONG:
        sample = np.sort(values[:: int(2 * n ** (1 / 3)) | 1])
        at, margin = (n - k) * len(sample) // n, 2 * int(len(sample) ** 0.5)
        low = sample[at - margin] if at >= margin else -np.inf
        high = sample[at + margin] if at + margin < len(sample) else np.inf
        under, over = values < high, values > low
        upper = n - int(np.count_nonzero(under))
        if k <= upper:
            if np.count_nonzero(values > high) < k:
                return float(high)
        elif k <= np.count_nonzero(over):
            values, k = values[np.flatnonzero(under & over)], k - upper
        elif k <= np.count_nonzero(values >= low):
            return float(low)
    return float(np.partition(values, -k)[-k])


@compiled
def _sum_between(values: Array, low: float, high: float) -> tuple[float, int, int]:
    """The sum of the values strictly between the two, and how many lie above `low` and reach `high`. NaN spoils it."""
    total, above, reaching = 0.0, 0, 0
    for i in range(uint64(len(values))):
        total += 0.0 if (values[i] <= low) | (values[i] >= high) else values[i]
        above += values[i] > low
        reaching += values[i] >= high
    return total, above, reaching


def _select_long(values: Array, k: int, m: int) -> tuple[float, float, float]:
    lam = kth_largest(values, k) if k < len(values) else float(values.min())
    lam_hat = kth_largest(values, m) if m else np.inf
    if not lam < lam_hat:
        return (k - m) * lam, lam, lam_hat
    total, above, reaching = _sum_between(np.require(values, float, ["C", "W"]), lam, lam_hat)
    return total + (k - above) * lam + ((reaching - m) * lam_hat if reaching > m else 0), lam, lam_hat


def select(values: Array, k: int, m: int) -> tuple[Any, Any, Any]:
    """The sum of ranks m+1..k along the last axis, with lam = s[k] and lam_hat = s[m].

    The range is summed directly: as a difference of two top sums it would drown in huge outliers.
    """
    n = values.shape[-1]
    if values.ndim == 1 and n > _LONG:
        return _select_long(values, k, m)
    top = np.partition(values, n - k, axis=-1)[..., n - k :] if k < n else values.copy()
    lam = top.min(axis=-1)
    if m == 0:
        return top.sum(axis=-1), lam, np.inf
    top.partition(k - m, axis=-1)
    return top[..., : k - m].sum(axis=-1), lam, top[..., k - m].copy()


def largest(values: Array, k: int, kth: Any = None) -> Array:
    """A mask of exactly k largest entries along the last axis. `kth` is s[k], if already known."""
    if k == 0:
        return np.zeros(values.shape, dtype=bool)
    if kth is None:
        kth = np.partition(values, -k, axis=-1)[..., -k]
    kth = np.asarray(kth)[..., None]
    mask = values >= kth
    if np.count_nonzero(mask) == k * kth.size:
        return mask
    above, tied = values > kth, values == kth
    return above | (tied & (tied.cumsum(axis=-1) <= k - above.sum(axis=-1, keepdims=True)))


@shared
def range_shares(losses: Array, ranks: tuple[int, int], shares: Array, scratch: Array) -> None:
    """Each loss's weight in the mean of ranks m + 1 to k, for `ranks` (k, m). `scratch` is (2, n).

    Quickselect finds each edge. It writes each value to both sides, so that there is no branch to mispredict.
    """
    each, takes_all = 1 / (ranks[0] - ranks[1]), ranks[0] == len(losses)
    for i in range(uint64(len(losses))):
        shares[i] = each if takes_all else 0.0
    for which in range(takes_all + 0, 2):
        k, amount, side, size = ranks[which], -each if which else each, 0, len(losses)
        assign(scratch[0], 1.0, losses)
        while k:
            edge, above, below, place = scratch[side, size // 2], uint64(0), uint64(0), 4 * k
            while place < size:  # for an edge near the top, a pivot that is a little below it
                edge, place = max(edge, scratch[side, place]), place + 4 * k
            for i in range(uint64(size)):
                value = scratch[side, i]
                scratch[side, above], scratch[1 - side, below] = value, value
                above, below = above + uint64(value > edge), below + uint64(value < edge)
            if k <= int64(above):
                size = int64(above)
            elif k > size - int64(below):
                side, size, k = 1 - side, int64(below), k - size + int64(below)
            else:  # those that tie at the edge get equal parts of what is left
                part, k = (k - int64(above)) / (size - int64(below) - int64(above)), 0
                for i in range(uint64(len(losses))):
                    shares[i] += amount * (1.0 if losses[i] > edge else part if losses[i] == edge else 0.0)


@compiled
def _each_range_shares(losses: Array, ranks: tuple[int, int], shares: Array, scratch: Array) -> None:
    for model in range(len(losses)):
        range_shares(losses[model], ranks, shares[model], scratch)


def shares_of_models(losses: Array, k: int, m: int) -> Array:
    """`range_shares` of each row of `losses`."""
    shares = np.empty(losses.shape)
    _each_range_shares(np.ascontiguousarray(losses), (k, m), shares, np.empty((2, losses.shape[1])))
    return shares


def _sorted_place(values: Array, weights: Array, amount: float) -> tuple[Array, int]:
    """The values in falling order, and the place at which their weight reaches `amount`."""
    order = np.argsort(-values)
    return values[order], min(int(np.searchsorted(weights[order].cumsum(), amount)), len(order) - 1)


def _threshold(values: Array, weights: Array, amount: float) -> float:
    """The value at which the weight from the top reaches `amount`.

    Each pivot lies just beyond where a sample puts that value, so that the longer side is the one to go.
    """
    while len(values) > _SORTED:
        stride = int(2 * len(values) ** (1 / 3)) | 1
        sample, place = _sorted_place(values[::stride], stride * weights[::stride], amount)
        margin = len(sample) // 20
        pivot = sample[place + margin if 2 * place < len(sample) else place - margin]
        upper = np.flatnonzero(values > pivot)
        above = weights[upper].sum()
        if above >= amount and len(upper):
            values, weights = values[upper], weights[upper]
            continue
        through, lower = above + weights[values == pivot].sum(), np.flatnonzero(values < pivot)
        if through >= amount or not len(lower):
            return float(pivot)
        values, weights, amount = values[lower], weights[lower], amount - through
    ordered, place = _sorted_place(values, weights, amount)
    return float(ordered[place])


def top_amounts(values: Array, weights: Array, amount: float) -> Array:
    """How much of each row's weight is within the top `amount`. Ties go to the lower index."""
    if are_counts(weights):
        values = np.where(weights, values, -np.inf)
        return largest(values, int(amount), kth_largest(values, int(amount))).view(weights.dtype)
    total = weights.sum()
    sliver = SLIVER * total
    if amount <= sliver or amount >= total - sliver:
        return weights * (amount > sliver)
    edge = _threshold(values, weights, amount - sliver)
    return taken_at(values, weights, edge, amount - np.einsum("i,i->", weights, values > edge))


def taken_at(values: Array, weights: Array, edge: float, room: float) -> Array:
    """All of the weight above `edge`, and of that which ties with it as much as there is `room` for, in order."""
    taken, tied, sliver = weights * (values > edge), np.flatnonzero(values == edge), SLIVER * weights.sum()
    left = room - (weights[tied].cumsum() - weights[tied])
    taken[tied] = np.where(left >= weights[tied] - sliver, weights[tied], left * (left > sliver))
    return taken


def sum_and_least(values: Array, amounts: Array) -> tuple[float, float]:
    rows = np.flatnonzero(amounts > 0)  # far quicker on a mask
    values = values.take(rows)
    return float(np.einsum("i,i->", amounts.take(rows), values)), float(values.min(initial=np.inf))
