"""Refusing work that cannot fit in memory, before any of it is allocated."""

import psutil

_SCORE_COPIES, _WEIGHT_COPIES = (
    10,
    30,
)  # of the (n, L) scores and the (L, d) weights: cuts, iterates, L-BFGS's memory


class TooLargeError(MemoryError, ValueError):
    """Either kind of handler catches it."""


def check_fits(n: int, d: int, scores: int, used: int) -> None:
    """`used` is at least the number of columns that hold anything."""
    needed = 8 * scores * (_SCORE_COPIES * n + _WEIGHT_COPIES * used + 3 * d)
    if needed > (available := psutil.virtual_memory().total):
        way_out = "Use fewer rows or features" + ", or merge or drop the rare labels" * (scores > 2)
        raise TooLargeError(
            f"A fit to {n:,} rows and {d:,} features with {scores:,} scores a row needs about {needed / 1e9:,.0f} GB, "
            f"and this machine has {available / 1e9:,.0f} GB. {way_out}."
        )
