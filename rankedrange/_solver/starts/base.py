"""A start, and what a search for one is asked to do."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._support.types import Array

INITS = ("auto", "average", "central", "random", "zeros")


class Start(NamedTuple):
    name: str
    theta: Array


class Plan(NamedTuple):
    init: str | Start
    n_starts: int | None
    guard: bool  # whether to refuse the starts that outliers have captured
    known: Sequence[Start]  # more for "auto" to try
    screened: int  # the subsets that "auto" tries on small data, unless n_starts is given
