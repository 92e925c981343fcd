"""What all figures share: axes, colours, the names in a legend, and measures of effort."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from .._backends.base import Solution
from .._solver.result import Result

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, RED = COLOURS[:2]
Item = TypeVar("Item")
Several: TypeAlias = Item | Sequence[Item] | Mapping[str, Item]  # a mapping's keys are the legend


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(6, 4), layout="constrained")[1] if ax is None else ax


def styles() -> Iterator[dict[str, Any]]:
    lines = itertools.cycle(("-", "--", "-.", ":", (0, (4, 1, 1, 1, 1, 1))))
    return ({"color": colour, "linestyle": next(lines)} for colour in itertools.cycle(COLOURS))


def _name(item: object) -> str:
    if isinstance(item, Result):
        return f"{item.backend}, {item.surrogate}"
    return "subproblem" if isinstance(item, Solution) else "values"


def named(items: Several[Item]) -> list[tuple[str, Item]]:
    """A sequence of numbers is one item."""
    if isinstance(items, Mapping):
        return [(str(name), item) for name, item in items.items()]
    are_several = isinstance(items, Sequence) and not any(isinstance(item, Real) for item in items)
    return [(_name(item), item) for item in (items if are_several else [items])]  # type: ignore[misc,union-attr]
