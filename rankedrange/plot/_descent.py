"""How a run went, step by step."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from .._base import checks
from .._solver.result import Result
from ._style import BLUE, RED, axes_or_new, named, styles

_X_LABELS = {"steps": "outer step", "seconds": "seconds", "epochs": "epoch"}


def _progress(result: Result, x: str, ax: Any) -> Any:
    ax.set_xlabel(_X_LABELS[x])
    if x == "seconds":
        return result.history.seconds
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return np.arange(len(result.history))


def convergence(results: Any, x: str = "steps", optimum: float | None = None, ax: Any = None) -> Any:
    """The objective of one or several results.

    Parameters
    ----------
    results : Result, or a sequence or a mapping of them
        A mapping's keys are the legend.
    x : {"steps", "seconds", "epochs"}
        "epochs" draws the surrogate in the trace of a `Result` or a `Solution`.
    optimum : float, optional
        Draw the gap to this value, on a log scale, down to 1e-12.
    """
    checks.choice("x", x, _X_LABELS)
    runs, ax = named(results), axes_or_new(ax)
    for (name, result), style in zip(runs, styles(), strict=False):
        if x != "epochs":
            where, values = _progress(result, x, ax), result.history.objective
        elif result.trace is None:
            raise ValueError(
                f"x='epochs' needs a trace, and {name!r} has none: solve with rr.SGD(trace=True)."
            )
        else:
            where, values = np.arange(1, len(result.trace) + 1), result.trace.surrogate
        values = values if optimum is None else np.maximum(values - optimum, 1e-12)
        ax.plot(where, values, label=name, marker="." if len(values) < 40 else None, **style)
    quantity = "surrogate" if x == "epochs" else "objective F"
    ax.set(xlabel=_X_LABELS[x], ylabel=quantity if optimum is None else f"{quantity} − optimum")
    ax.set_yscale("linear" if optimum is None else "log")
    ax.legend()
    return ax


def thresholds(result: Result, x: str = "steps", ax: Any = None) -> Any:
    """λ and λ̂ against "steps" or "seconds"; for TKML, their means over the rows."""
    checks.choice("x", x, ("steps", "seconds"))
    ax, history = axes_or_new(ax), result.history
    where = _progress(result, x, ax)
    if np.isfinite(history.lam_hat).all():
        ax.plot(where, history.lam_hat, ".--", color=RED, label=r"$\hat\lambda$")
        ax.fill_between(where, history.lam, history.lam_hat, color=BLUE, alpha=0.12, label="the range")
    ax.plot(where, history.lam, ".-", color=BLUE, label=r"$\lambda$")
    ax.set_ylabel("threshold (mean over rows)" if np.ndim(result.lam) else "threshold")
    ax.legend()
    return ax
