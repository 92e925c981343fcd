"""Rough costs of the methods, in multiplications of a plain pass over X. They choose the time, never the answer."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from .._data.whitening import MOST_COLUMNS, is_diagonal
from .._problems.linear import LinearObjective
from .._support.sizes import BLAS_SPEED, SCORE_WORK

CALL_WORK = 1e6  # the Python around one step or stage
_PRODUCTS = 40  # passes in which conjugate gradients solve one system, on text
_SMOOTH_STEPS, _KINKED_STEPS = 6, 30  # of Newton's method on one subproblem
_PASSES, _STAGES = (20, 300), 100  # of SGD on one subproblem: on the tallest data, and on square
_PRECONDITIONERS = 10  # that its mini-batches need
_TEXT_STAGES = 20  # of its coordinate steps, where rows share few columns
_SQUARE = 10  # rows in the range for each variable, below which SGD takes its most passes
_WORKING_SET = 64  # columns, as a guess
_CONIC_WORK = 3e4  # for each unit of `conic_size`
LONG = 2e10  # ten seconds or so
MOST_FACTORED = 4000  # the order of a matrix that is factored: 128 MB, and a second or so


class Systems(NamedTuple):
    """The ways to solve Newton's equations once."""

    variables: float  # factoring the Hessian
    rows: float  # factoring a matrix with an entry for each pair of rows
    products: float  # conjugate gradients, with the Hessian's diagonal alone


def one_pass(objective: LinearObjective) -> float:
    return objective.pass_work + SCORE_WORK * objective.design.n * objective.loss.width


def _newton_pass(objective: LinearObjective) -> tuple[int, float]:
    """Newton's variables, and the cost of its pass. Under an L1 penalty it has only a working set of the columns."""
    share = min(_WORKING_SET / objective.design.d, 1) if objective.makes_zeros else 1
    return round(share * objective.variables), one_pass(objective) - (1 - share) * objective.pass_work


def systems(objective: LinearObjective, variables: int, pass_cost: float) -> Systems:
    def factoring(order: int, forming: float) -> float:
        return (order**3 / 6 + forming) / BLAS_SPEED if order <= MOST_FACTORED else inf

    design, penalty, labels = objective.design, objective.penalty, objective.loss.width
    n, by_rows = design.n, inf
    # The rows' factor needs the penalty's Hessian to be invertible, diagonal and the same for every score.
    if penalty.curvature > 0 and is_diagonal(design, penalty) and not (penalty.l1 and labels > 1):
        by_rows = factoring(n * labels, n * n * design.row_size / 2 if penalty.l1 else 0)
    return Systems(factoring(variables, n * variables**2 / 2), by_rows, _PRODUCTS * pass_cost)


@dataclass
class Plan:
    """How Newton's equations are solved: a field of `Systems`."""

    way: str = "variables"
    factoring: str | None = None  # the cheaper way with a factor, if either fits
    products_per_factor: float = inf

    @classmethod
    def cheapest(cls, objective: LinearObjective) -> "Plan":
        ways = systems(objective, objective.variables, one_pass(objective))
        # A factor in the rows' space squares the features' units, so it has to save something.
        factoring = "rows" if ways.rows + CALL_WORK < ways.variables else "variables"
        cost = getattr(ways, factoring)
        way = factoring if cost <= ways.products + CALL_WORK else "products"
        return cls(way, factoring if cost < inf else None, _PRODUCTS * cost / ways.products)

    def start_factoring(self) -> bool:
        self.way = self.factoring or self.way
        return self.factoring is not None


def has_kinks(objective: LinearObjective) -> bool:
    return objective.loss.has_kinks or objective.makes_zeros or not objective.ranking.fixes_shares


def newton(objective: LinearObjective) -> float:
    """Of one subproblem."""
    steps = _KINKED_STEPS if has_kinks(objective) else _SMOOTH_STEPS
    variables, pass_cost = _newton_pass(objective)
    return steps * (min(systems(objective, variables, pass_cost)) + 4 * pass_cost + CALL_WORK)


def exact(objective: LinearObjective) -> float:
    """Of one subproblem. A conic solver factors a Hessian too."""
    return (
        _CONIC_WORK * objective.conic_size
        + _KINKED_STEPS * objective.variables**2 * objective.design.n / BLAS_SPEED
    )


def proof(objective: LinearObjective) -> float:
    """Of solving one subproblem by a method that conditioning cannot stop."""
    return newton(objective) if objective.has_hessian else exact(objective)


def sgd(objective: LinearObjective) -> float:
    """Of one subproblem, unless the columns' correlation defeats its preconditioner."""
    design, penalty = objective.design, objective.penalty
    is_like_text = design.sparse and design.d > MOST_COLUMNS and not objective.makes_zeros
    passes = float(np.interp(_SQUARE / rows_per_variable(objective), (0, 1), _PASSES))
    stages = _TEXT_STAGES if is_like_text else _STAGES
    rows = 0 if is_diagonal(design, penalty) else min(design.n, _SQUARE * design.d)
    preconditioners = _PRECONDITIONERS * rows * design.d**2 / BLAS_SPEED
    return passes * one_pass(objective) + stages * CALL_WORK + preconditioners


def rows_per_variable(objective: LinearObjective) -> float:
    """In the range. Where they are many, a small part of the rows already fixes the weights roughly."""
    return objective.ranking.range_share * objective.design.n / objective.variables
