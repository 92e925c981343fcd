"""How a run or the runs of a study went, step by step."""

import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator
from numpy.typing import ArrayLike

from .._backends.base import Solution
from .._solver.result import Result
from .._solver.studies import Study
from .._solver.studies.rates import is_finished, limit
from .._support import checks
from .._support.types import Array
from .._support.warnings import RankedRangeWarning
from ._style import BLUE, RED, Several, axes_or_new, named, styles

_X_LABELS = {
    "steps": "outer step",
    "passes": "passes over the rows",
    "iterations": "inner iterations, in the backend's own unit",
    "seconds": "seconds",
    "epochs": "epoch",
}
Curve = Result | Solution | ArrayLike
_LEGEND_ROOM = 1.25  # times its height, since a layout may yet shrink the axes
_FEW = 40  # a curve with fewer points shows each of them
_MOST_POINTS = 2000  # of a band: more than a figure can show
_FLOOR = 1e-12  # smaller differences of F are rounding


def _effort(result: Result, x: str) -> Array:
    """The "steps", "passes", "iterations" or "seconds" spent by each entry of the history."""
    history = result.history
    return {
        "steps": np.arange(len(history)),
        "passes": history.passes.cumsum(),
        "iterations": history.inner_work.cumsum(),
        "seconds": history.seconds,
    }[x]


def _label_x(x: str, ax: Axes) -> None:
    ax.set_xlabel(_X_LABELS[x])
    if x in ("steps", "epochs"):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _legend_above_the_curves(ax: Axes) -> None:
    """Inside the axes, so that no layout cuts it off. They are made taller, until it lies above all that is drawn."""
    entries = len(ax.get_legend_handles_labels()[0])
    legend = ax.legend(loc="upper right", fontsize="small", ncols=1 + (entries > 2))
    share = min(_LEGEND_ROOM * legend.get_window_extent().height / ax.get_window_extent().height + 0.04, 0.8)
    scale = ax.yaxis.get_transform()
    bottom, top, highest = scale.transform([*ax.get_ylim(), ax.dataLim.y1])
    if np.isfinite(highest):
        ax.set_ylim(
            top=scale.inverted().transform([max(top, bottom + (highest - bottom) / (1 - share))])[0],
            auto=None,
        )


def _unit_of_work(runs: list[tuple[str, Curve]]) -> str:
    """Passes, unless no run has counted them. Two units never share an axis."""
    counted = {name: np.isfinite(run.history.passes).all() for name, run in runs if isinstance(run, Result)}
    if counted and not any(counted.values()):
        return "iterations"
    if missing := [repr(name) for name, is_counted in counted.items() if not is_counted]:
        warnings.warn(
            f"Passes are not counted for {', '.join(missing)}, as for cvxpy and Dask data, so that is left out. "
            "Use x='seconds' to compare all.",
            RankedRangeWarning,
            stacklevel=3,
        )
    return "passes"


def _curve(name: str, result: Curve, x: str) -> tuple[Array, Array]:
    if not isinstance(result, Result | Solution):
        values = checks.finite(name, checks.vector(name, result))
        if x != "steps" or not len(values):
            raise ValueError(f"{name!r} is a plain sequence of values: it needs at least one, and x='steps'.")
        return np.arange(len(values)), values
    if x != "epochs":
        if isinstance(result, Solution):
            raise ValueError(f"{name!r} is a Solution, which has no outer steps: use x='epochs'.")
        return _effort(result, x), result.history.objective
    if result.trace is None:
        raise ValueError(f"x='epochs' needs a trace, and {name!r} has none: solve with rr.SGD(trace=True).")
    return np.arange(1, len(result.trace) + 1), result.trace.surrogate


def _draw_runs(
    runs: list[tuple[str, Curve]], x: str, optimum: float | str | None, floor: float, ax: Axes
) -> dict[str, float]:
    """Returns each run's least gap, if gaps are drawn."""
    least: dict[str, float] = {}
    for (name, result), style in zip(runs, styles(), strict=False):
        where, values = _curve(name, result, x)
        if np.isnan(where).any():
            continue
        if optimum is not None:
            own = limit(result) if isinstance(result, Result) and x != "epochs" else values.min()
            gaps = values - (own if optimum == "own" else optimum)
            values, least[name] = np.maximum(gaps, floor), min(gaps.min(), least.get(name, np.inf))
        ax.plot(where, values, label=name, marker="." if len(values) < _FEW else None, **style)
    return least


def _held(run: Result, x: str, grid: Array) -> Array:
    """F at each effort in `grid`. A run keeps its last value until the next step, and after it has ended."""
    return run.history.objective[np.maximum(np.searchsorted(_effort(run, x), grid, side="right") - 1, 0)]


def _first_effort(study: Study, x: str) -> float:
    """The least at which any run has moved. Before it, every curve is flat."""
    spent = np.array([_effort(run, x)[1] for run in study.results.values() if run.n_iter])
    return float(spent[spent > 0].min(initial=np.inf))


def _draw_study(
    study: Study, x: str, optimum: float | str | None, band: float, floor: float, ax: Axes
) -> dict[str, float]:
    """Draw one median and one band for each variant, and return each one's least gap."""
    if not study.results:
        raise ValueError("The study has no finished run to draw: its `failures` say why.")
    if optimum is None:
        optimum = min(run.history.objective.min() for run in study.results.values())
    least = {}
    for name, style in zip(study.variants, styles(), strict=False):
        if not (runs := [run for run in study.runs(name) if np.isfinite(_effort(run, x)).all()]):
            continue
        grid = np.unique(np.concatenate([_effort(run, x) for run in runs]))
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


def _mark_floor(ax: Axes, least: dict[str, float], floor: float) -> None:
    """A log axis cannot show 0. Label the floor if anything lies on it, and warn of each negative `least` gap."""
    if least and ax.dataLim.y0 <= floor:
        ax.axhspan(floor / 3, floor, color="0.88", linewidth=0, label=f"gap of {floor:g} or less")
    if below := [f"{name!r} by {-gap:.2g}" for name, gap in least.items() if gap < -_FLOOR]:
        warnings.warn(
            f"optimum is not the least value: it is undercut by {', '.join(below)}. These negative gaps are "
            f"drawn at {floor:g}. Pass a lower optimum, such as a lower_bound.",
            RankedRangeWarning,
            stacklevel=3,
        )


def convergence(
    results: Several[Curve] | Study,
    x: str = "steps",
    optimum: float | str | None = None,
    ax: Axes | None = None,
    *,
    band: float = 0.8,
    floor: float = _FLOOR,
) -> Axes:
    """The objective of one or several results, or the gaps of a study.

    Parameters
    ----------
    results : Result or plain sequence of values, a sequence or a mapping of those, or Study
        A mapping's keys are the legend. A study is drawn as each variant's median gap over the seeds,
        with a band. Its passes and seconds are on a log scale too.
    x : {"steps", "passes", "iterations", "seconds", "epochs"}
        "passes" sums the history's `passes`, and "iterations" its `inner_work`, which stands in if no
        run has counted passes. "epochs" draws the surrogate in the trace of a `Result` or a `Solution`.
    optimum : float or "own", optional
        Draw the gap to this value, or to each run's own limit, on a log scale, down to `floor`. For a
        study the default is the lowest F of any run. A run's limit is its lowest F if it converged, and is
        otherwise estimated from its last steps.
    band : float
        The central share of the seeds that a band spans; 1 is from the best to the worst.
    floor : float
        Smaller gaps are drawn at this one.

    Warns
    -----
    RankedRangeWarning
        If a curve goes below `optimum`, or is left out since it has no passes.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> rr.plot.convergence(result, optimum="own").get_yscale()
    'log'
    """
    is_study = isinstance(results, Study)
    checks.choice("x", x, [name for name in _X_LABELS if not (is_study and name == "epochs")])
    if isinstance(optimum, str):
        checks.choice("optimum", optimum, ["own"], "a number")
    elif optimum is not None and not np.isfinite(optimum):
        raise ValueError(f"optimum={optimum!r} is not allowed: it must be finite.")
    checks.number("floor", floor, positive=True)
    band, ax = 1.0 if band == 1 else checks.fraction("band", band), axes_or_new(ax)
    runs: list[tuple[str, Curve]]
    runs = (
        [(name, run) for (name, _), run in results.results.items()]
        if isinstance(results, Study)
        else named(results)
    )
    x = _unit_of_work(runs) if x == "passes" else x
    least = (
        _draw_study(results, x, optimum, band, floor, ax)
        if isinstance(results, Study)
        else _draw_runs(runs, x, optimum, floor, ax)
    )
    quantity = "surrogate" if x == "epochs" else "objective F"
    is_estimated = x != "epochs" and not all(is_finished(run) for _, run in runs if isinstance(run, Result))
    own = "its estimated limit" if is_estimated else "its own lowest"
    reference = own if optimum == "own" else "the lowest of any run" if optimum is None else "optimum"
    ax.set(ylabel=f"{quantity} − {reference}" if least else quantity, yscale="log" if least else "linear")
    _label_x(x, ax)
    if isinstance(results, Study) and x != "steps" and (first := _first_effort(results, x)) < np.inf:
        ax.set_xscale("log")
        ax.set_xlim(left=first / 2)
        ax.xaxis.set_minor_formatter(LogFormatter())  # "30" has room where "3 x 10^1" has not
    _mark_floor(ax, least, floor)
    _legend_above_the_curves(ax)
    return ax


def thresholds(result: Result, x: str = "steps", ax: Axes | None = None) -> Axes:
    """λ and λ̂ against "steps" or "seconds"; for TKML, their means over the rows.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> ax = rr.plot.thresholds(result)
    """
    checks.choice("x", x, ("steps", "seconds"))
    ax, history = axes_or_new(ax), result.history
    where = _effort(result, x)
    _label_x(x, ax)
    if np.isfinite(history.lam_hat).all():
        ax.plot(where, history.lam_hat, ".--", color=RED, label=r"$\hat\lambda$")
        ax.fill_between(where, history.lam, history.lam_hat, color=BLUE, alpha=0.12, label="the range")
    ax.plot(where, history.lam, ".-", color=BLUE, label=r"$\lambda$")
    ax.set_ylabel("threshold (mean over rows)" if np.ndim(result.lam) else "threshold")
    _legend_above_the_curves(ax)
    return ax
