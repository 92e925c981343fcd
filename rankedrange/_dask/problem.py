"""From a table and a user's arguments to the objective."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._backends.newton.smoothed import MOST_VARIABLES
from .._data.design import Design
from .._losses.base import ConvexLoss
from .._losses.penalty import Penalty
from .._problems.linear import LinearObjective
from .._ranking.arguments import checked_amounts
from .._ranking.plain import PlainRanks
from .._ranking.weighted import same_shares
from .._ranking.weights import Amounts, RankWeights
from .._support import checks
from .._support.types import Array
from . import newton as newton  # which registers itself with the backend
from .objective import BlockRanks, TableObjective
from .rows import Layout
from .table import Table, weights_of


def _sample_range(table: Table, ranks: BlockRanks) -> RankWeights:
    """The same shares of the sample."""
    y, weights = table.sample.targets.y, weights_of(table.sample.targets, table.factors).copy()
    if not table.weighted and ranks.limits is None:
        return PlainRanks(table.n, int(ranks.k), int(ranks.m)).subset(np.arange(len(y)))
    return same_shares(ranks, weights, y, table.class_sizes)


def table_objective(
    table: Table, loss: Callable[[Array], ConvexLoss], k: Any, m: Any, penalty: Penalty, fit_intercept: bool
) -> TableObjective:
    if table.weighted or isinstance(m, Mapping):
        classes = None if table.classes is None else (table.classes, table.class_sizes)
        top, aside, limits = checked_amounts(k, m, table.total, table.whole, classes)
    else:
        top, aside, limits = Amounts(*checks.rank_range(k, m, table.n), None)
    ranks = BlockRanks(table.n, top, aside, table.total, limits)
    sample = LinearObjective(
        Design(table.sample.X),
        loss(table.sample.targets.y),
        _sample_range(table, ranks),
        penalty,
        fit_intercept,
    )
    if not sample.has_hessian:
        raise ValueError(
            "Dask data need the Newton backend, which cannot take 'hinge' with more than two classes. "
            "Use loss='logistic' or 'squared_hinge'."
        )
    if sample.variables > MOST_VARIABLES:
        raise ValueError(
            f"Dask data need a Hessian of all {sample.variables:,} coefficients, and at most {MOST_VARIABLES:,} are "
            "allowed. Use fewer features or classes, or fit a part of the rows in memory."
        )
    groups = (None,) * ranks.trims if limits is None else tuple(np.flatnonzero(limits).tolist())
    return TableObjective(table, Layout(loss, table.factors, groups), ranks, sample)
