"""A ranked range of any convex cvxpy losses. theta is the variables' values, flattened and joined."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base import checks
from .._base.ranking import select
from .._base.types import Array
from .base import Model, Point, Problem, Subproblem, top_sum

_FEASIBLE = 1e-6  # the violation that a solver's answer may have, relative to the variables' size


class CustomProblem(Problem):
    """Minimise the average of the losses ranked m + 1 to k, plus a penalty, under constraints.

    `solve` starts from the variables' values if they are set and feasible, and leaves the answer in
    them. A result's `coef` is the variables, each flattened in C order, joined in the order of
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
    """

    def __init__(
        self, losses: Any, k: float, m: float = 0, penalty: Any = 0, constraints: Sequence[Any] = ()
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
        self.constraints = [constraints] if isinstance(constraints, cp.Constraint) else list(constraints)
        for i, constraint in enumerate(self.constraints):
            if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
                raise ValueError(f"constraints[{i}] is {constraint}: it must be a convex cvxpy constraint.")
        self._losses, self.penalty = cp.vec(losses, order="C") if losses.ndim > 1 else losses, cp.sum(penalty)
        whole = cp.Problem(cp.Minimize(cp.sum(losses) + self.penalty), self.constraints)
        self.variables, self._parameters = whole.variables(), whole.parameters()
        if not losses.variables():
            raise ValueError("losses is constant: it must depend on a cvxpy Variable.")
        if whole.is_mixed_integer() or any(variable.is_complex() for variable in self.variables):
            raise ValueError("The problem has integer or complex variables: all must be real and continuous.")
        for constant in whole.constants():
            value = constant.value
            if np.isnan(value.data if sp.issparse(value) else value).any():
                raise ValueError(
                    "The problem's data hold NaN: losses, penalty and constraints must hold none."
                )
        self.n = self._size = losses.size
        self._k, self._m = checks.rank_range(k, m, self.n)
        self._limits = [*self.constraints, *losses.domain, *penalty.domain]
        self._limits += [limit for variable in self.variables for limit in variable.domain]

    @property
    def k(self) -> int:
        return self._k

    @property
    def m(self) -> int:
        return self._m

    def _read(self) -> Array | None:
        values = [variable.value for variable in self.variables]
        if any(value is None for value in values):
            return None
        return np.concatenate([np.ravel(v.toarray() if sp.issparse(v) else v) for v in values]).astype(float)

    def _leave(self, theta: Array) -> None:
        ends = np.cumsum([variable.size for variable in self.variables])
        for variable, part in zip(self.variables, np.split(theta, ends[:-1]), strict=True):
            variable.save_value(part.reshape(variable.shape).copy())

    @contextmanager
    def _solving(self) -> Iterator[None]:
        if any(parameter.value is None for parameter in self._parameters):
            raise ValueError("A cvxpy Parameter of this problem has no value: set each before solving.")
        saved = [variable.value for variable in self.variables]
        try:
            yield
        finally:
            for variable, value in zip(self.variables, saved, strict=True):
                variable.save_value(value)

    def _evaluate(self, theta: Array, slack: float = _FEASIBLE) -> tuple[Array, float]:
        """The losses and the penalty, which is infinite where theta is infeasible."""
        with self._solving(), np.errstate(all="ignore"):
            self._leave(theta)
            losses, penalty = np.array(self._losses.value, dtype=float), float(self.penalty.value)
            allowed = slack * max(np.abs(theta).max(), 1)
            feasible = all(np.max(limit.violation()) <= allowed for limit in self._limits)
        if feasible and np.isfinite(losses).all() and np.isfinite(penalty):
            return losses, penalty
        return np.nan_to_num(losses, posinf=0, neginf=0), np.inf

    def _pack(self, coef: Any, intercept: Any) -> Array:
        theta, size = checks.finite("coef", coef), sum(variable.size for variable in self.variables)
        if theta.size != size or np.any(intercept):
            raise ValueError(f"coef has {theta.size} entries: it must have {size}, with intercept 0.")
        return theta.flatten()

    def _unpack(self, theta: Array) -> tuple[Array, Any]:
        return theta.copy(), 0.0

    def _point(self, theta: Array, scores: Array | None = None, slack: float = _FEASIBLE) -> Point:
        losses, penalty = self._evaluate(theta, slack)
        total, lam, lam_hat = select(losses, self._k, self._m)
        objective = float(total) / (self._k - self._m) + penalty
        return Point(theta, np.empty(0), losses, objective, float(lam), float(lam_hat), self._m)

    def _along(self, start: Point, end: Point, t: float) -> Point:
        # Stricter than for a solver's answer, or the search would buy its gains with violations.
        return self._point(start.theta + t * (end.theta - start.theta), slack=1e-10)

    def _flattened(self) -> Any:
        """theta, as a cvxpy expression."""
        import cvxpy as cp

        return cp.hstack([cp.vec(variable, order="C") for variable in self.variables])

    def _model(self, objective: Any, unit: float, offset: float = 0.0) -> Model:
        """Minimise a cvxpy `objective` under the constraints. The solver sees it in `unit`s."""
        import cvxpy as cp

        def theta() -> Array:
            for variable in self.variables:
                if variable.value is None:  # it occurs in no kept loss
                    variable.save_value(np.zeros(variable.shape))
            found = self._read()
            assert found is not None
            return found

        return Model(cp.Problem(cp.Minimize(objective / unit), self.constraints), theta, unit, offset)

    def _subproblem(self, anchor: Point, surrogate: str) -> "CustomSubproblem":
        return CustomSubproblem(self, anchor, surrogate)

    def __repr__(self) -> str:
        return f"CustomProblem(n={self.n}, k={self._k}, m={self._m}, constraints={len(self.constraints)})"


class CustomSubproblem(Subproblem):
    problem: CustomProblem

    def __init__(self, problem: CustomProblem, anchor: Point, surrogate: str) -> None:
        super().__init__(problem, anchor, surrogate)
        self._divisor = self._count = problem._k - problem._m
        self._rows = np.flatnonzero(~anchor.aside)
        self._slope, self._offset = np.zeros(len(anchor.theta)), 0.0
        if surrogate == "linearize" and problem._m:
            self._rows, self._count, self._slope = np.arange(problem.n), problem._k, self._gradient()
            self._offset = anchor.losses[anchor.aside].sum() - self._slope @ anchor.theta

    def _gradient(self) -> Array:
        """A subgradient of the summed losses that are set aside."""
        import cvxpy as cp

        with self.problem._solving():
            self.problem._leave(self._anchor.theta)
            try:
                gradients = cp.sum(self.problem._losses[np.flatnonzero(self._anchor.aside)]).grad
            except NotImplementedError:
                gradients = dict.fromkeys(self.problem.variables)
        parts = []
        for variable in self.problem.variables:
            part = gradients.get(variable, np.zeros(variable.size))
            if part is None:
                raise ValueError(
                    "surrogate='linearize' needs a gradient that cvxpy cannot give here: use 'trim'."
                )
            parts.append(
                np.reshape(part.toarray() if sp.issparse(part) else part, variable.shape, order="F").ravel()
            )
        return np.concatenate(parts)

    def _value(self, theta: Array, scores: Array) -> float:
        losses, penalty = self.problem._evaluate(theta)
        total = select(losses[self._rows], self._count, 0)[0] - self._slope @ theta - self._offset
        return float(total) / self._divisor + penalty

    def _model(self) -> Model:
        problem, divisor = self.problem, self._divisor
        total = top_sum(problem._losses[self._rows], self._count)
        if self._slope.any():
            total -= self._slope @ problem._flattened()
        # The solvers' tolerances are absolute below 1, so small losses are scaled up.
        typical = float(np.clip(np.abs(self._anchor.losses[~self._anchor.aside]).mean(), 1e-8, 1))
        return problem._model(total / divisor + problem.penalty, typical / divisor, -self._offset / divisor)
