"""A study's runs as one median and one band for each variant."""

import numpy as np
from matplotlib.axes import Axes

from .._solver.result import Result
from .._solver.studies import Study
from .._solver.studies.rates import limit
from .._support.types import Array
from ._style import effort, styles

_MOST_POINTS = 2000  # more than a figure can show


def _held(run: Result, x: str, grid: Array) -> Array:
    """F at each effort in `grid`. A run keeps its last value until the next step, and after it has ended."""
    return run.history.objective[np.maximum(np.searchsorted(effort(run, x), grid, side="right") - 1, 0)]


def first_effort(study: Study, x: str) -> float:
    """The least at which any run has moved. Before it, every curve is flat."""
    spent = np.array([effort(run, x)[1] for run in study.results.values() if run.n_iter])
    return float(spent[spent > 0].min(initial=np.inf))


def draw_study(
    study: Study, x: str, optimum: float | str | None, band: float, floor: float, ax: Axes
) -> dict[str, float]:
    """Returns each variant's least gap."""
    if not study.results:
        raise ValueError("The study has no finished run to draw: its `failures` say why.")
    if optimum is None:
        optimum = min(run.history.objective.min() for run in study.results.values())
    least = {}
    for name, style in zip(study.variants, styles(), strict=False):
        if not (runs := [run for run in study.runs(name) if np.isfinite(effort(run, x)).all()]):
            continue
        grid = np.unique(np.concatenate([effort(run, x) for run in runs]))
        grid = grid[np.unique(np.geomspace(1, len(grid), _MOST_POINTS).round().astype(int)) - 1]
        gaps = np.array([_held(run, x, grid) - (limit(run) if optimum == "own" else optimum) for run in runs])
        low, median, high = np.quantile(
            np.maximum(gaps, floor), [(1 - band) / 2, 0.5, (1 + band) / 2], axis=0
        )
        least[name] = float(gaps.min())
        ax.plot(grid, median, label=name, drawstyle="default" if x == "steps" else "steps-post", **style)
        ax.fill_between(
            grid,
            low,
            high,
            step=None if x == "steps" else "post",
            color=style["color"],
            alpha=0.15,
            linewidth=0,
        )
    return least
