"""Refusing work that cannot fit in memory, before any of it is allocated."""

import math
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_SCORE_COPIES = 10  # of the (n, L) scores, where they are held: with cuts, slopes and curvatures
# Copies of the (L, d) weights, for iterates and L-BFGS's memory, by whether the scores are held.
_WEIGHT_COPIES = {True: 30, False: 16}
_MOST_SCORES = 5e11  # in a pass, at about 1e8 a second


class TooLargeError(MemoryError, ValueError):
    """Either kind of handler catches it."""


@cache
def _container_limits() -> list[int]:
    """The memory limits of this process's control group on Linux, and of those above it."""
    limits = []
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):  # versions 2 and 1
            continue
        name, group = "memory.limit_in_bytes" if controllers else "memory.max", Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # a group may be hidden from us, or say "max"
                limits.append(int((_GROUPS / controllers / folder / name).read_text()))
    return limits


def _process_limits() -> list[int]:
    if sys.platform == "win32":
        return []
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]


def usable_bytes() -> int:
    """The least of the machine's memory, a container's limit and the process's own."""
    return min([psutil.virtual_memory().total, *_container_limits(), *_process_limits()])


def check_fits(n: int, d: int, scores: int, used: int, held: bool = True, advice: str = "") -> None:
    """`used` is at least the number of columns that hold anything."""
    if n * scores > _MOST_SCORES and not held:
        raise TooLargeError(
            f"A fit to {n:,} rows with {scores:,} scores a row would take hours for each pass over them. "
            "Use fewer rows, or merge or drop the rare labels."
        )
    needed = 8 * scores * (_SCORE_COPIES * n * held + _WEIGHT_COPIES[held] * used + 3 * d)
    if needed > (available := usable_bytes()):
        way_out = advice or "Use fewer rows or features" + ", or merge or drop the rare labels" * (scores > 2)
        raise TooLargeError(
            f"A fit to {n:,} rows and {d:,} features with {scores:,} scores a row "
            f"needs about {math.ceil(needed / 1e9):,} GB, "
            f"of which the coefficients take {8 * scores * d / 1e9:,.1f} GB, "
            f"and this process may use {available / 1e9:,.1f} GB. {way_out}."
        )
