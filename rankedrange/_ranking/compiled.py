"""A plain range's shares, compiled, for kernels that rank few rows many times."""

from numba import int64, uint64

from .._support.compiling import inner
from .._support.types import Array
from .plain import PlainRanks
from .weights import RankWeights

Ranks = tuple[int, int]


def compiled_ranks(ranking: RankWeights) -> Ranks | None:
    """What `range_shares` needs of a ranking, if it can stand for it."""
    return (int(ranking.k), int(ranking.m)) if type(ranking) is PlainRanks else None


@inner
def _add_top(values: Array, k: int, amount: float, shares: Array, scratch: Array) -> None:
    """Add `amount` to the shares of the k largest values. Those that tie at the edge get equal parts of what is left.

    Quickselect finds the edge. Each value is written to both sides, so that there is no branch to mispredict.
    """
    side, size, edge, part = 0, len(values), 0.0, 1.0
    for i in range(uint64(size)):
        scratch[0, i] = values[i]
    while k:
        edge, above, below = scratch[side, size // 2], uint64(0), uint64(0)
        for i in range(4 * k, size, 4 * k):  # for an edge near the top, a pivot that is a little below it
            edge = max(edge, scratch[side, i])
        for i in range(uint64(size)):
            value = scratch[side, i]
            scratch[side, above], scratch[1 - side, below] = value, value
            above, below = above + uint64(value > edge), below + uint64(value < edge)
        if k <= int64(above):
            size = int64(above)
        elif k > size - int64(below):
            side, size, k = 1 - side, int64(below), k - size + int64(below)
        else:
            part, k = (k - int64(above)) / (size - int64(below) - int64(above)), 0
            for i in range(uint64(len(values))):
                shares[i] += amount * (1.0 if values[i] > edge else part if values[i] == edge else 0.0)


@inner
def range_shares(losses: Array, ranks: Ranks, shares: Array, scratch: Array) -> None:
    """`RankWeights.shares` of one model. `scratch` is (2, n)."""
    each = 1 / (ranks[0] - ranks[1])
    takes_all = ranks[0] == len(losses)
    for i in range(uint64(len(losses))):
        shares[i] = each if takes_all else 0.0
    for edge in range(int(takes_all), 2):
        _add_top(losses, ranks[edge], -each if edge else each, shares, scratch)
