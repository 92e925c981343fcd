"""A model's losses in order of rank: the range, the weight of each rank, and each group's loss."""

import numpy as np
from matplotlib.axes import Axes

from .._problems.base import Problem, objective_of
from .._ranking.base import Ranking
from .._ranking.groups import GroupRanking
from .._solver.result import Result
from .._support import checks
from .._support.types import Array
from ._style import BLUE, COLOURS, RED, axes_or_new

_MOST_LABELS = 50  # groups, whose names still fit under the axis


def _ranked_units(problem: Problem, result: Result) -> tuple[Ranking, Array, Array, Array]:
    """The ranking of the rows or groups, their losses, a mask of those set aside, and their order from the worst."""
    checks.in_memory("X", getattr(problem, "X", None))
    objective = objective_of(problem)
    point = objective.point(objective.given("result", result))
    units, losses = point.ranking, point.losses
    if isinstance(units, GroupRanking):
        losses, units = units.grouping.means(losses), units.groups
    aside = units.wholly(units.trimmed(losses))
    order = np.lexsort((-losses, ~aside))  # with an m for each class, those set aside are not the worst
    return units, losses, aside, order[units.weights[order] > 0]


def sorted_losses(problem: Problem, result: Result, ax: Axes | None = None) -> Axes:
    """The rows' or groups' losses from the largest down, with ranks m + 1 to k shaded. Ranks are cumulative weight.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=10, m=1)
    >>> result = rr.solve(problem, "newton", init="average")
    >>> ax = rr.plot.sorted_losses(problem, result)
    """
    units, losses, _, order = _ranked_units(problem, result)
    ax, k, m, losses = axes_or_new(ax), units.k, units.m, losses[order]
    weights = units.weights[order]
    edge = weights.mean() / 2
    if m:
        ax.axvspan(
            edge,
            m + edge,
            facecolor="none",
            edgecolor=RED,
            hatch="//",
            alpha=0.4,
            label=f"set aside (m = {m:.7g})",
        )
    ax.axvspan(m + edge, k + edge, color=BLUE, alpha=0.15, label=f"the range (to k = {k:.7g})")
    ax.plot(weights.cumsum(), losses, color="black", drawstyle="steps-mid")
    ax.set(xlabel="rank", ylabel="loss")
    ax.legend()
    return ax


def rank_weights(problem: Problem, result: Result, ax: Axes | None = None) -> Axes:
    """The losses from the largest down, and on a second scale the weight that F gives each. Their mean weight is 1.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), m=1, spectrum=rr.Spectrum.extremile(2))
    >>> ax = rr.plot.rank_weights(problem, rr.solve(problem, "newton", init="average"))
    """
    units, losses, _, order = _ranked_units(problem, result)
    sizes = units.weights[order]
    edges, weights = np.append(0, sizes.cumsum()), units.shares(losses[None])[0][order] * units.size / sizes
    ax = axes_or_new(ax)
    second = ax.twinx()
    curve = ax.stairs(losses[order], edges, baseline=None, color="black", linewidth=1.5, label="loss")
    area = second.stairs(weights, edges, fill=True, color=BLUE, alpha=0.25, label="weight")
    ax.set(xlabel="rank", ylabel="loss")
    second.set(ylabel="weight in F (1 in a flat range)")
    second.legend(handles=[curve, area], loc="upper center")
    return ax


def group_losses(problem: Problem, result: Result, ax: Axes | None = None) -> Axes:
    """Each group's mean loss from the worst down, marked by whether it is set aside, in the range or past it.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.make_outlier(random_state=0), k=4, m=1, groups=np.arange(200) % 8)
    >>> ax = rr.plot.group_losses(problem, rr.solve(problem, "newton", init="average"))
    """
    if problem.groups is None:
        raise ValueError("This problem has no groups: give it groups=..., or use rr.plot.sorted_losses.")
    units, losses, aside, order = _ranked_units(problem, result)
    ax, counts = axes_or_new(ax), units.shares(losses[None])[0] > 0
    kinds = (
        ("set aside", aside, RED, "//"),
        ("in the range", counts & ~aside, BLUE, ""),
        ("past rank k", ~counts & ~aside, COLOURS[-1], ".."),
    )
    for name, mask, colour, hatch in kinds:
        if len(places := np.flatnonzero(mask[order])):
            ax.bar(places + 1, losses[order[places]], color=colour, hatch=hatch, label=name)
    if len(order) <= _MOST_LABELS:
        ax.set_xticks(
            np.arange(len(order)) + 1, list(map(str, np.unique(problem.groups)[order])), rotation=90
        )
    ax.set(xlabel="group, from the worst", ylabel="mean loss")
    ax.legend()
    return ax
