"""How the answer depends on k, m and alpha."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from .._solver.studies import Path
from ._style import BLUE, RED, axes_or_new, styles

_NAMED = 8  # coefficients in a path's legend: one for each colour


def path(path: Path, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """F and the coefficients along a path, on a pair of axes. Collapsed fits are crossed.

    The eight coefficients that grow largest are coloured and named; any others are grey.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> axes = rr.plot.path(rr.path(problem, ms=[1, 2, 3], backend="newton"))
    """
    if not isinstance(path, Path) or not path.results:
        raise ValueError(f"path is {path!r}: it must come from rr.path, and hold at least one result.")
    if ax is None:
        ax = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")[1]
    elif np.asarray(ax).shape != (2,):
        raise ValueError("ax must be a pair of axes: one for F, and one for the coefficients.")
    left, right = ax
    left.plot(path.values, path.objective, ".-", color=BLUE)
    collapsed = np.array([result.status == "collapsed" for result in path.results])
    if collapsed.any():
        left.plot(path.values[collapsed], path.objective[collapsed], "x", color=RED, label="collapsed")
        left.legend()
    coef = path.coef.reshape(len(path.values), -1)
    largest = np.sort(np.argsort(-np.abs(coef).max(axis=0), kind="stable")[:_NAMED])
    for j, style in zip(largest, styles(), strict=False):
        index = ", ".join(map(str, np.unravel_index(j, path.coef.shape[1:])))
        right.plot(path.values, coef[:, j], label=f"coef[{index}]", **style)
    others = [np.column_stack([path.values, line]) for line in np.delete(coef, largest, axis=1).T]
    right.add_collection(LineCollection(others, colors="0.85", linewidths=0.6, zorder=1))
    right.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for each, quantity in ((left, "objective F"), (right, "coefficient")):
        each.set(xlabel=path.parameter, ylabel=quantity)
        if path.parameter != "alpha":
            each.xaxis.set_major_locator(MaxNLocator(integer=True))
        elif path.values.min() > 0:
            each.set_xscale("log")
    return ax


def validation_map(search: object, alpha: float | None = None, ax: Axes | None = None) -> Axes:
    """Validation error (1 − score) over (k, m), with collapsed cells hatched and the best one starred.

    `search` is a fitted `AoRRClassifierCV` or its `cv_results_`. By default `alpha` is the best cell's.

    Examples
    --------
    >>> import rankedrange as rr
    >>> search = rr.AoRRClassifierCV(ks=[1.0, 0.7], ms=[0, 0.1], alphas=[1e-2], cv=2, random_state=0)
    >>> ax = rr.plot.validation_map(search.fit(*rr.datasets.load("monk")))
    """
    table = search if isinstance(search, Mapping) else getattr(search, "cv_results_", None)
    if table is None:
        raise ValueError("search must be a fitted AoRRClassifierCV, or its cv_results_.")
    alphas, best = table["param_alpha"], int(np.argmin(table["rank_test_score"]))
    cells = np.flatnonzero(alphas == (alphas[best] if alpha is None else alpha))
    if len(cells) == 0:
        raise ValueError(
            f"alpha={alpha!r} is not in the grid: it must be one of {np.unique(alphas).tolist()}."
        )
    ks, columns = np.unique(table["param_k"][cells], return_inverse=True)
    ms, rows = np.unique(table["param_m"][cells], return_inverse=True)
    errors, ax = np.full((len(ms), len(ks)), np.nan), axes_or_new(ax)
    legend: dict[str, Artist] = {}
    for cell, row, column in zip(cells, rows, columns, strict=True):
        if table["collapsed"][cell]:
            patch = Rectangle(
                (column - 0.5, row - 0.5), 1, 1, facecolor="0.9", edgecolor="0.4", hatch="xx", linewidth=0
            )
            legend["collapsed"] = ax.add_patch(patch)
        else:
            errors[row, column] = 1 - table["mean_test_score"][cell]
        if cell == best:
            (legend["chosen"],) = ax.plot(
                column, row, "*", color="white", markeredgecolor="black", markersize=14
            )
    image = ax.imshow(errors, origin="lower", aspect="auto", cmap="cividis")
    ax.figure.colorbar(image, ax=ax, label="validation error")
    ax.set_xticks(range(len(ks)), ks)
    ax.set_yticks(range(len(ms)), ms)
    ax.set(xlabel="k", ylabel="m")
    ax.set_title(f"alpha = {alphas[cells[0]]:g}", loc="left")
    if legend:
        ax.legend(legend.values(), legend, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    return ax
