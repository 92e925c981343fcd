"""Figures of problems and results. Each function draws on `ax`, or on a new figure, and returns the axes.

Colours are Okabe and Ito's, and series also differ in line style or marker.
"""

import itertools as _itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._base import checks as _checks
from ._problems.aorr import AoRRProblem
from ._problems.base import Problem as _Problem
from ._solver.result import Result
from .theory import _checks as _theory

try:
    import matplotlib.pyplot as plt
    from matplotlib.patches import Rectangle
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("rankedrange.plot needs matplotlib, which comes with the 'plot' extra.") from error

__all__ = ["boundary", "clipped_loss", "convergence", "sorted_losses", "thresholds", "validation_map"]

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_BLUE, _RED = _COLOURS[:2]
_X_LABELS = {"steps": "outer step", "seconds": "seconds", "epochs": "epoch"}


def _axes(ax: Any) -> Any:
    return plt.subplots(figsize=(6, 4), layout="constrained")[1] if ax is None else ax


def _styles() -> Any:
    lines = _itertools.cycle(("-", "--", "-.", ":"))
    return ({"color": colour, "linestyle": next(lines)} for colour in _itertools.cycle(_COLOURS))


def _named(results: Any) -> list[tuple[str, Any]]:
    if isinstance(results, Mapping):
        return [(str(name), result) for name, result in results.items()]
    listed = results if isinstance(results, Sequence) else [results]
    return [(f"{r.backend}, {r.surrogate}" if isinstance(r, Result) else "subproblem", r) for r in listed]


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
    _checks.choice("x", x, _X_LABELS)
    named, ax = _named(results), _axes(ax)
    for (name, result), style in zip(named, _styles(), strict=False):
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
    _checks.choice("x", x, ("steps", "seconds"))
    ax, history = _axes(ax), result.history
    where = _progress(result, x, ax)
    if np.isfinite(history.lam_hat).all():
        ax.plot(where, history.lam_hat, ".--", color=_RED, label=r"$\hat\lambda$")
        ax.fill_between(where, history.lam, history.lam_hat, color=_BLUE, alpha=0.12, label="the range")
    ax.plot(where, history.lam, ".-", color=_BLUE, label=r"$\lambda$")
    ax.set_ylabel("threshold (mean over rows)" if np.ndim(result.lam) else "threshold")
    ax.legend()
    return ax


def sorted_losses(problem: _Problem, result: Result, ax: Any = None) -> Any:
    """The rows' losses from the largest down, with ranks m + 1 to k shaded."""
    ax, k, m = _axes(ax), problem.parts.range.k, problem.parts.range.m
    losses = np.sort(problem.losses(result.coef, result.intercept))[::-1]
    if m:
        ax.axvspan(
            0.5,
            m + 0.5,
            facecolor="none",
            edgecolor=_RED,
            hatch="//",
            alpha=0.4,
            label=f"set aside (m = {m})",
        )
    ax.axvspan(m + 0.5, k + 0.5, color=_BLUE, alpha=0.15, label=f"the range (to k = {k})")
    ax.plot(np.arange(1, len(losses) + 1), losses, color="black", drawstyle="steps-mid")
    ax.set(xlabel="rank", ylabel="loss")
    ax.legend()
    return ax


def boundary(problem: AoRRProblem, results: Any, ax: Any = None) -> Any:
    """The rows of a two-feature classification problem, with each result's decision boundary.

    `results` is as for `convergence`. Rows that any of them sets aside are ringed, and a collapsed
    result, which has no boundary, is named as such in the legend.
    """
    if not isinstance(problem, AoRRProblem) or problem.classes is None or problem.d != 2:
        raise ValueError(
            f"problem is {problem!r}: boundary needs an AoRRProblem with classes and 2 features."
        )
    ax, X = _axes(ax), problem.parts.design.dense(slice(None))
    shades = _itertools.cycle(("#56B4E9", "#E69F00", "#999999", "#F0E442", "#CC79A7"))
    for label, marker in zip(problem.classes, _itertools.cycle("o^sDv")):
        rows = problem.y == label
        ax.scatter(*X[rows].T, s=16, marker=marker, color=next(shades), linewidths=0, label=f"class {label}")
    low, high = X.min(axis=0) - 0.08 * np.ptp(X, axis=0), X.max(axis=0) + 0.08 * np.ptp(X, axis=0)
    u, v = np.meshgrid(*np.linspace(low, high, 300).T)
    aside = np.zeros(problem.n, dtype=bool)
    for (name, result), style in zip(_named(results), _styles(), strict=False):
        scores = result.decision_function(np.column_stack([u.ravel(), v.ravel()]))
        leads = (
            [scores]
            if scores.ndim == 1
            else [scores[:, c] - np.delete(scores, c, axis=1).max(axis=1) for c in range(scores.shape[1])]
        )
        drawn = [lead.reshape(u.shape) for lead in leads if lead.min() < 0 < lead.max()]
        for lead in drawn:
            ax.contour(u, v, lead, [0], colors=style["color"], linestyles=style["linestyle"], linewidths=1.8)
        note = " (collapsed)" if result.status == "collapsed" else "" if drawn else " (out of view)"
        ax.plot([], [], label=name + note, **style)
        aside |= result.set_aside
    if aside.any():
        ax.scatter(*X[aside].T, s=90, facecolors="none", edgecolors="black", label="set aside")
    ax.set(xlabel="feature 1", ylabel="feature 2", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False)
    return ax


def clipped_loss(loss: Any, lam: float, lam_hat: float, ax: Any = None) -> Any:
    """The loss that AoRR in effect minimises, [ℓ − λ]₊ − [ℓ − λ̂]₊, beside ℓ: a name or a function of the margin."""
    clipped, plain = _theory.clipped_loss(loss, lam, lam_hat), _theory.clipped_loss(loss, 0.0, np.inf)
    reach = max(3.0, 1.5 * lam_hat) if np.isfinite(lam_hat) else 3.0
    ax, t = _axes(ax), np.linspace(-reach, reach, 601)
    ax.plot(t, plain(t), "--", color="grey", label=loss if isinstance(loss, str) else "loss")
    ax.plot(
        t, clipped(t), color=_BLUE, label=rf"clipped at $\lambda$ = {lam:.3g}, $\hat\lambda$ = {lam_hat:.3g}"
    )
    ax.axvline(0, color="black", linewidth=0.5)
    ax.set(xlabel="margin y f(x)", ylabel="loss")
    ax.legend()
    return ax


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
    errors, ax, legend = np.full((len(ms), len(ks)), np.nan), _axes(ax), {}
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
