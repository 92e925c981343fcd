"""What all figures share: axes, colours, the names in a legend, and measures of effort."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from .._solver.result import Result
from .._support.types import Array

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, RED = COLOURS[:2]


def axes_or_new(ax: Any) -> Any:
    return plt.subplots(figsize=(6, 4), layout="constrained")[1] if ax is None else ax


def styles() -> Any:
    lines = itertools.cycle(("-", "--", "-.", ":", (0, (4, 1, 1, 1, 1, 1))))
    return ({"color": colour, "linestyle": next(lines)} for colour in itertools.cycle(COLOURS))


def named(results: Any) -> list[tuple[str, Any]]:
    if isinstance(results, Mapping):
        return [(str(name), result) for name, result in results.items()]
    listed = results if isinstance(results, Sequence) else [results]
    return [(f"{r.backend}, {r.surrogate}" if isinstance(r, Result) else "subproblem", r) for r in listed]


def effort(result: Result, x: str) -> Array:
    """The "steps", "passes" or "seconds" spent by each entry of the history."""
    history = result.history
    return {
        "steps": np.arange(len(history)),
        "passes": history.inner_work.cumsum(),
        "seconds": history.seconds,
    }[x]
