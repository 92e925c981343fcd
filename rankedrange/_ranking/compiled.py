"""A plain range's shares, compiled, for kernels that rank few rows many times."""

from numba import int64, uint64

from .._support.compiling import shared
from .._support.types import Array
from .._support.vectors import assign
from .plain import PlainRanks
from .weights import RankWeights

Ranks = tuple[int, int]


def compiled_ranks(ranking: RankWeights) -> Ranks | None:
    """What `range_shares` needs of a ranking, if it can stand for it."""
    return (int(ranking.k), int(ranking.m)) if type(ranking) is PlainRanks else None


@shared
def range_shares(losses: Array, ranks: Ranks, shares: Array, scratch: Array) -> None:
    """`RankWeights.shares` of one model: the k largest losses, less the m largest. `scratch` is (2, n).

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
