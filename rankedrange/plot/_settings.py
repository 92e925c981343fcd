"""How the answer depends on k, m and alpha."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from ._style import axes_or_new


def validation_map(search: Any, alpha: float | None = None, ax: Any = None) -> Any:
    """Validation error (1 − score) over (k, m), with collapsed cells hatched and the best one starred.

    `search` is a fitted `AoRRClassifierCV` or its `cv_results_`. By default `alpha` is the best cell's.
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
    errors, ax, legend = np.full((len(ms), len(ks)), np.nan), axes_or_new(ax), {}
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
