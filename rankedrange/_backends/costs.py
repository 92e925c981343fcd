"""Rough costs of the methods, in multiplications of a plain pass over X. They choose the time, never the answer."""

from typing import NamedTuple

from .._problems.linear import LinearObjective

_SCORE_WORK = 50  # one score's loss, its derivatives and the vectors that hold them
CALL_WORK = 1e6  # the Python around one step or stage
_BLAS_SPEED = 10  # products of matrices, against a pass that waits for memory
_PRODUCTS = 40  # passes in which conjugate gradients solve one system, on text
_SMOOTH_STEPS, _KINKED_STEPS = 6, 30  # of Newton's method on one subproblem
_CONIC_WORK = 3e4  # for each unit of `conic_size`
MOST_FACTORED = 4000  # the order of a matrix that is factored: 128 MB, and a second or so


class Systems(NamedTuple):
    """The ways to solve Newton's equations once."""

    variables: float  # factoring the Hessian
    rows: float  # factoring a matrix with an entry for each pair of rows
    products: float  # conjugate gradients, with the Hessian's diagonal alone


def one_pass(objective: LinearObjective) -> float:
    return objective.pass_work + _SCORE_WORK * objective.design.n * objective.loss.width


def systems(objective: LinearObjective) -> Systems:
    def factoring(order: int, forming: float) -> float:
        return (order**3 / 6 + forming) / _BLAS_SPEED if order <= MOST_FACTORED else float("inf")

    n, variables = objective.design.n, objective.variables
    by_rows = (
        factoring(n * objective.loss.width, 0)
        if objective.penalty.curvature and not objective.makes_zeros
        else float("inf")
    )
    return Systems(factoring(variables, n * variables**2 / 2), by_rows, _PRODUCTS * one_pass(objective))


def has_kinks(objective: LinearObjective) -> bool:
    return objective.loss.has_kinks or objective.makes_zeros or not objective.ranking.counts_all_kept


def newton(objective: LinearObjective) -> float:
    """Of one subproblem."""
    steps = _KINKED_STEPS if has_kinks(objective) else _SMOOTH_STEPS
    return steps * (min(systems(objective)) + 4 * one_pass(objective) + CALL_WORK)


def exact(objective: LinearObjective) -> float:
    """Of one subproblem. A conic solver factors a Hessian too."""
    return (
        _CONIC_WORK * objective.conic_size
        + _KINKED_STEPS * objective.variables**2 * objective.design.n / _BLAS_SPEED
    )


def proof(objective: LinearObjective) -> float:
    """Of solving one subproblem by a method that conditioning cannot stop."""
    return newton(objective) if objective.has_hessian else exact(objective)
