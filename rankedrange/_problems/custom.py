"""A ranked range of any convex cvxpy losses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from .._ranking.rows import RowRanking
from .._ranking.spectrum import Spectrum, checked_spectrum
from .._support import checks
from .._support.types import Expression
from .base import Problem
from .expressions import CustomObjective

if TYPE_CHECKING:
    from cvxpy import Constraint, Variable


def _next_id() -> int:
    import cvxpy as cp

    return cp.lin_ops.lin_utils.get_id()


class CustomProblem(Problem):
    """Minimise the average of the losses ranked m + 1 to k, plus a penalty, under constraints.

    `solve` leaves the answer in the variables, and never reads their values: to go on from a point, pass
    it as `init`. A result's `coef` is the variables, each flattened in C order, joined in the order of
    `variables`; its intercept is 0. Only the exact backend applies.

    Parameters
    ----------
    losses : cvxpy expression of shape (n,)
        Convex. The losses may be negative.
    k, m : int or float
        Counts when integers, shares of n when floats.
    penalty : cvxpy scalar expression or number
        Convex.
    constraints : sequence of cvxpy constraints
        Each must be convex.
    spectrum : Spectrum, optional
        Weights on the ranks m + 1 to k. cvxpy needs a term for each row and each distinct weight.

    Attributes
    ----------
    n, k, m : int
        The number of losses, and k and m as counts.
    groups : None
        It ranks single losses.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> import cvxpy as cp
    >>> centre = cp.Variable()
    >>> problem = rr.CustomProblem(cp.square(centre - np.array([1.0, 2, 3, 50])), k=1.0, m=1)
    >>> rr.solve(problem).coef.round(3)
    array([2.])
    """

    k: int
    m: int
    penalty: Expression
    constraints: "list[Constraint]"
    variables: "list[Variable]"

    def __init__(
        self,
        losses: Expression,
        k: float,
        m: float = 0,
        penalty: "Expression | float" = 0,
        constraints: "Sequence[Constraint]" = (),
        *,
        spectrum: Spectrum | None = None,
    ) -> None:
        import cvxpy as cp

        if not isinstance(losses, cp.Expression) or losses.size != max(losses.shape, default=0):
            given = (
                f"has shape {losses.shape}"
                if isinstance(losses, cp.Expression)
                else f"is a {type(losses).__name__}"
            )
            raise ValueError(
                f"losses {given}: it must be a cvxpy vector expression, with one entry for each row."
            )
        if not isinstance(penalty, cp.Expression):
            penalty = cp.Constant(checks.finite("penalty", penalty))
        if penalty.size != 1:
            raise ValueError(f"penalty has shape {penalty.shape}: it must be a scalar.")
        for name, expression in (("losses", losses), ("penalty", penalty)):
            if not expression.is_convex() or expression.is_complex():
                raise ValueError(
                    f"{name} has curvature {expression.curvature}: it must be real, and convex by cvxpy's rules."
                )
        constraints = [constraints] if isinstance(constraints, cp.Constraint) else list(constraints)
        for i, constraint in enumerate(constraints):
            if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
                raise ValueError(f"constraints[{i}] is {constraint}: it must be a convex cvxpy constraint.")
        losses, penalty = cp.vec(losses, order="C") if losses.ndim > 1 else losses, cp.sum(penalty)
        whole = cp.Problem(cp.Minimize(cp.sum(losses) + penalty), constraints)
        variables = whole.variables()
        if not losses.variables():
            raise ValueError("losses is constant: it must depend on a cvxpy Variable.")
        if whole.is_mixed_integer() or any(variable.is_complex() for variable in variables):
            raise ValueError("The problem has integer or complex variables: all must be real and continuous.")
        for constant in whole.constants():
            value = constant.value
            if np.isnan(value.data if sp.issparse(value) else value).any():
                raise ValueError(
                    "The problem's data hold NaN: losses, penalty and constraints must hold none."
                )
        k, m = checks.rank_range(k, m, losses.size)
        rows = RowRanking.plain(losses.size, k, m, checked_spectrum(spectrum))
        objective = CustomObjective(losses, rows, penalty, constraints, variables, whole.parameters())
        self._freeze(
            objective,
            k=k,
            m=m,
            penalty=penalty,
            constraints=constraints,
            variables=variables,
            spectrum=spectrum,
        )

    def __getstate__(self) -> tuple[dict[str, object], int]:
        return vars(self), _next_id()

    def __setstate__(self, state: tuple[dict[str, object], int]) -> None:
        """cvxpy numbers its objects afresh in each process. Those made from now on must not clash with these."""
        attributes, used = state
        vars(self).update(attributes)
        while _next_id() < used:
            pass

    def __repr__(self) -> str:
        sizes = f"n={self.n}, k={self.k}, m={self.m}, constraints={len(self.constraints)}"
        return f"CustomProblem({sizes}{self._spectrum_text()})"
