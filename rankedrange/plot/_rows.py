"""Which rows are set aside, step by step."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from .._solver.result import Result
from ._style import RED, axes_or_new

# By 2 * (aside before) + (aside now). They differ in lightness too.
_STATES = {"kept": "white", "enters": RED, "leaves": "black", "set aside": "#B5DAF0"}
_MOST_NAMED = 25  # rows whose numbers fit beside the axis


def set_aside(result: Result, ax: Axes | None = None) -> Axes:
    """The rows that enter or leave the set-aside group: a line for each, and a column for each outer step.

    It needs a result of `solve(..., keep_iterates=True)`. Rows that end up set aside come first, each
    group by the step of its last change. Up to 25 rows are labelled with their numbers.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> ax = rr.plot.set_aside(rr.solve(problem, "newton", init="average", keep_iterates=True))
    """
    if not isinstance(result, Result) or result.iterates is None:
        raise ValueError("result holds no iterates: it must come from solve(..., keep_iterates=True).")
    aside = result.iterates.set_aside
    rows = np.flatnonzero(aside.any(axis=0) & ~aside.all(axis=0))
    now = aside[:, rows]
    before = np.vstack([now[:1], now[:-1]])
    last_change = len(now) - (now != before)[::-1].argmax(axis=0)
    order, ax = np.lexsort((last_change, ~now[-1])), axes_or_new(ax)
    if len(rows):
        states, colours = (2 * before + now).T[order], ListedColormap(list(_STATES.values()))
        ax.imshow(states, cmap=colours, vmin=0, vmax=3, aspect="auto", interpolation="nearest")
    if len(rows) <= _MOST_NAMED:
        ax.set_yticks(range(len(rows)), rows[order])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    label = "row" if len(rows) <= _MOST_NAMED else "rows that change"
    ax.set(xlabel="outer step", ylabel=label, xlim=(-0.5, len(aside) - 0.5))
    ax.set_title(f"{len(rows)} rows change; {aside.all(axis=0).sum()} stay set aside", loc="left")
    keys = [Patch(facecolor=colour, edgecolor="0.5", label=name) for name, colour in _STATES.items()]
    ax.legend(
        handles=keys,
        fontsize="small",
        loc="upper center",
        bbox_to_anchor=(0.5, -0.15),
        ncols=4,
        frameon=False,
    )
    return ax
