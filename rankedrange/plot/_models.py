"""One fitted model: its boundary, and the loss that it in effect minimises."""

import itertools
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._problems.aorr import AoRRProblem
from .._problems.base import objective_of
from .._solver.result import Result
from .._support import checks
from .._support.types import Array
from ..theory import _checks as _theory
from ._style import BLUE, Several, axes_or_new, named, styles

_LEAST_REACH, _MOST_REACH = 3.0, 1e6  # margins: the first shows where any usual loss bends
_MARGIN_TICKS = (-1e6, -1e4, -1000, -100, -30, -10, -3, 0, 3, 10, 30, 100, 1000, 1e4, 1e6)
_FAR_APART = 50  # with lam_hat this many times lam, a linear axis hides the lower clip


def boundary(problem: AoRRProblem, results: Several[Result], ax: Axes | None = None) -> Axes:
    """The rows of a two-feature classification problem, with each result's decision boundary.

    `results` is as for `convergence`. Rows that any of them sets aside are ringed, and a collapsed
    result, which has no boundary, is named as such in the legend.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> ax = rr.plot.boundary(problem, result)
    """
    if not isinstance(problem, AoRRProblem) or problem.classes is None or problem.d != 2:
        raise ValueError(
            f"problem is {problem!r}: boundary needs an AoRRProblem with classes and 2 features."
        )
    checks.in_memory("X", problem.X)
    ax, X = axes_or_new(ax), objective_of(problem).design.dense(slice(None))
    shades = itertools.cycle(("#56B4E9", "#E69F00", "#999999", "#F0E442", "#CC79A7"))
    for label, marker in zip(problem.classes, itertools.cycle("o^sDv")):
        rows = problem.y == label
        ax.scatter(
            X[rows, 0],
            X[rows, 1],
            s=16,
            marker=marker,
            color=next(shades),
            linewidths=0,
            label=f"class {label}",
        )
    low, high = X.min(axis=0) - 0.08 * np.ptp(X, axis=0), X.max(axis=0) + 0.08 * np.ptp(X, axis=0)
    u, v = np.meshgrid(*np.linspace(low, high, 300).T)
    aside = np.zeros(problem.n, dtype=bool)
    for (name, result), style in zip(named(results), styles(), strict=False):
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
        ax.scatter(X[aside, 0], X[aside, 1], s=90, facecolors="none", edgecolors="black", label="set aside")
    ax.set(xlabel="feature 1", ylabel="feature 2", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False)
    return ax


def _reach(is_clipped: Callable[[float], bool]) -> float:
    """How far to draw on one side of 0, so that the clip there shows, if there is one."""
    reaches = np.geomspace(_LEAST_REACH, _MOST_REACH, 100)
    return float(next((reach for reach in reaches if is_clipped(reach / 1.5)), _LEAST_REACH))


def clipped_loss(
    loss: str | Callable[[Array], ArrayLike], lam: float, lam_hat: float, ax: Axes | None = None
) -> Axes:
    """The loss that AoRR in effect minimises, [ℓ − λ]₊ − [ℓ − λ̂]₊, beside ℓ: a name or a function of the margin.

    That is ℓ clipped to [λ, λ̂] and then shifted down by λ, so it runs from 0 to λ̂ − λ. Where λ̂ is
    over 50 times λ > 0, both axes are linear near 0 and logarithmic beyond, so that both clips show.

    Examples
    --------
    >>> import rankedrange as rr
    >>> ax = rr.plot.clipped_loss("logistic", 0.2, 2)
    """
    clipped, plain = _theory.clipped_loss(loss, lam, lam_hat), _theory.clipped_loss(loss, 0.0, np.inf)
    left = _reach(lambda t: plain(np.array([-t]))[0] >= lam_hat) if np.isfinite(lam_hat) else _LEAST_REACH
    right = _reach(lambda t: plain(np.array([t]))[0] <= lam) if lam > 0 else _LEAST_REACH
    ax, t = axes_or_new(ax), np.sinh(np.linspace(-np.arcsinh(left), np.arcsinh(right), 1201))
    ax.plot(t, plain(t), "--", color="grey", label=loss if isinstance(loss, str) else "loss")
    label = (
        rf"clipped at $\lambda$ = {lam:.3g}, $\hat\lambda$ = {lam_hat:.3g},"
        + "\n"
        + r"shifted down by $\lambda$"
    )
    ax.plot(t, clipped(t), color=BLUE, label=label)
    ax.axvline(0, color="black", linewidth=0.5)
    if 0 < _FAR_APART * lam < lam_hat < np.inf:
        ax.set_xscale("asinh", linear_width=_LEAST_REACH)
        ax.set_yscale("asinh", linear_width=lam)
        ax.set_xticks([tick for tick in _MARGIN_TICKS if -left <= tick <= right])
        ax.xaxis.set_major_formatter("{x:g}")
        powers = np.arange(np.ceil(np.log10(lam)), np.log10(lam_hat) + 1)
        ax.set_yticks([0, *10 ** powers[:: len(powers) // 8 + 1]])
        ax.set(xlim=(-left, right), ylim=(-lam / 2, 2 * plain(t).max()))
    ax.set(xlabel="margin y f(x)", ylabel="loss")
    ax.legend(fontsize="small")
    return ax
