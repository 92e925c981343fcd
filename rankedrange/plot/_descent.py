"""How a run went, step by step."""

from typing import Any

import numpy as np
from matplotlib.ticker import LogFormatter, MaxNLocator

from .._solver.result import Result
from .._solver.studies import Study
from .._support import checks
from .._support.types import Array
from ._bands import draw_study
from ._gaps import drawable, mark_floor
from ._style import BLUE, RED, axes_or_new, effort, named, styles

_X_LABELS = {
    "steps": "outer step",
    "passes": "passes over the rows, or solver iterations",
    "seconds": "seconds",
    "epochs": "epoch",
}
_FEW = 40  # a curve with fewer points shows each of them


def _label_x(x: str, ax: Any) -> None:
    ax.set_xlabel(_X_LABELS[x])
    if x in ("steps", "epochs"):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _curve(name: str, result: Any, x: str) -> tuple[Array, Array]:
    if x != "epochs":
        return effort(result, x), result.history.objective
    if result.trace is None:
        raise ValueError(f"x='epochs' needs a trace, and {name!r} has none: solve with rr.SGD(trace=True).")
    return np.arange(1, len(result.trace) + 1), result.trace.surrogate


def _draw_runs(results: Any, x: str, optimum: Any, ax: Any) -> dict[str, float]:
    """Returns each run's least gap, if gaps are drawn."""
    least: dict[str, float] = {}
    for (name, result), style in zip(named(results), styles(), strict=False):
        where, values = _curve(name, result, x)
        if optimum is not None:
            gaps = values - (values.min() if optimum == "own" else optimum)
            values, least[name] = drawable(gaps), min(gaps.min(), least.get(name, np.inf))
        ax.plot(where, values, label=name, marker="." if len(values) < _FEW else None, **style)
    return least


def convergence(
    results: Any, x: str = "steps", optimum: float | str | None = None, ax: Any = None, *, band: float = 0.8
) -> Any:
    """The objective of one or several results, or the gaps of a study.

    Parameters
    ----------
    results : Result, a sequence or a mapping of them, or Study
        A mapping's keys are the legend. A study is drawn as each variant's median gap over the seeds,
        with a band. Its passes and seconds are on a log scale too.
    x : {"steps", "passes", "seconds", "epochs"}
        "passes" sums the history's `inner_work`. "epochs" draws the surrogate in the trace of a
        `Result` or a `Solution`.
    optimum : float or "own", optional
        Draw the gap to this value, or to each run's own lowest, on a log scale, down to 1e-12. For a
        study the default is the lowest F of any run.
    band : float
        The central share of the seeds that a band spans; 1 is from the best to the worst.

    Warns
    -----
    RankedRangeWarning
        If a curve goes below `optimum`.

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
    band, ax = 1.0 if band == 1 else checks.fraction("band", band), axes_or_new(ax)
    least = draw_study(results, x, optimum, band, ax) if is_study else _draw_runs(results, x, optimum, ax)
    quantity = "surrogate" if x == "epochs" else "objective F"
    reference = (
        "its own lowest" if optimum == "own" else "the lowest of any run" if optimum is None else "optimum"
    )
    ax.set(ylabel=f"{quantity} − {reference}" if least else quantity, yscale="log" if least else "linear")
    _label_x(x, ax)
    if is_study and x != "steps" and ax.dataLim.x1 > 0:  # a user's backend need not count its passes
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(LogFormatter())  # "30" has room where "3 x 10^1" has not
    mark_floor(ax, least)
    ax.legend(fontsize="small" if is_study else None)
    return ax


def thresholds(result: Result, x: str = "steps", ax: Any = None) -> Any:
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
    where = effort(result, x)
    _label_x(x, ax)
    if np.isfinite(history.lam_hat).all():
        ax.plot(where, history.lam_hat, ".--", color=RED, label=r"$\hat\lambda$")
        ax.fill_between(where, history.lam, history.lam_hat, color=BLUE, alpha=0.12, label="the range")
    ax.plot(where, history.lam, ".-", color=BLUE, label=r"$\lambda$")
    ax.set_ylabel("threshold (mean over rows)" if np.ndim(result.lam) else "threshold")
    ax.legend()
    return ax
