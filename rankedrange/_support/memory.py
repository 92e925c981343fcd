"""Refusing work that cannot fit in memory, before any of it is allocated."""

import psutil

_SCORE_COPIES = 10  # of the (n, L) scores, where they are held: with cuts, slopes and curvatures
# Copies of the (L, d) weights, for iterates and L-BFGS's memory, by whether the scores are held.
_WEIGHT_COPIES = {True: 30, False: 16}
_MOST_SCORES = 5e11  # in a pass, at about 1e8 a second


class TooLargeError(MemoryError, ValueError):
    """Either kind of handler catches it."""


def check_fits(n: int, d: int, scores: int, used: int, held: bool = True, advice: str = "") -> None:
    """`used` is at least the number of columns that hold anything."""
    if n * scores > _MOST_SCORES and not held:
        raise TooLargeError(
            f"A fit to {n:,} rows with {scores:,} scores a row would take hours for each pass over them. "
            "Use fewer rows, or merge or drop the rare labels."
        )
    needed = 8 * scores * (_SCORE_COPIES * n * held + _WEIGHT_COPIES[held] * used + 3 * d)
    if needed > (available := psutil.virtual_memory().total):
        way_out = advice or "Use fewer rows or features" + ", or merge or drop the rare labels" * (scores > 2)
        raise TooLargeError(
            f"A fit to {n:,} rows and {d:,} features with {scores:,} scores a row needs about {needed / 1e9:,.0f} GB, "
            f"of which the coefficients take {8 * scores * d / 1e9:,.1f} GB, "
            f"and this machine has {available / 1e9:,.0f} GB. {way_out}."
        )
