"""From a table and a user's arguments to the objective."""

from collections.abc import Callable

from .._data.design import Design
from .._losses.base import ConvexLoss
from .._losses.penalty import Penalty
from .._problems.linear import LinearObjective
from .._support.types import Array, Limit
from . import newton as newton  # which registers itself with the backend
from .objective import TableObjective
from .ranking import BlockRanks
from .table import MOST_VARIABLES, Table


def table_objective(
    table: Table,
    loss: Callable[[Array], ConvexLoss],
    k: float,
    m: Limit,
    penalty: Penalty,
    fit_intercept: bool,
) -> TableObjective:
    ranks, (X, targets, _) = BlockRanks.checked(table, loss, k, m), table.sample
    sample = LinearObjective(Design(X), loss(targets.y), ranks.subset(targets), penalty, fit_intercept)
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
    return TableObjective(ranks, sample)
