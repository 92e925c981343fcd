"""The objective of any convex cvxpy losses. theta is the variables' values, flattened and joined."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.design import Design
from .._ranking.base import Ranking
from .._support import checks
from .._support.types import Array, Expression
from .objective import UserObjective
from .points import Resolution, RowPoint
from .resolution import spread_of
from .subproblem import Descent, Evaluation, Model, RowSubproblem

if TYPE_CHECKING:
    from cvxpy import Constraint, Parameter, Variable

_FEASIBLE = 1e-6  # the violation that a solver's answer may have, relative to the variables' size
_RESOLVED = 1e-9  # of the median loss at the origin: what a conic solver can tell apart
_TIED = 1e-6  # of their size: losses that differ by less may do so by a solver's error alone
_FAR = 1000  # times the answer: if that is no worse, the answer has no size of its own
_LONG = 2.0**100  # a step beside which any constant in a loss is lost. Dividing by a power of 2 is exact
_STRICTLY_FEASIBLE = 1e-10  # for extrapolation, which would otherwise buy its gains with violations


def _joined(values: Iterable[Any]) -> Array:
    return np.concatenate([checks.dense(value).ravel() for value in values]).astype(float)


@dataclass(frozen=True, eq=False)
class CustomObjective(UserObjective):
    losses: Expression
    ranking: Ranking
    penalty: Expression
    constraints: "list[Constraint]"
    variables: "list[Variable]"
    parameters: "list[Parameter]"
    problem: Any = None

    @cached_property
    def _limits(self) -> "list[Constraint]":
        domains = [self.losses, self.penalty, *self.variables]
        return [*self.constraints, *(limit for expression in domains for limit in expression.domain)]

    @property
    def dimension(self) -> int:
        return sum(variable.size for variable in self.variables)

    @property
    def conic_size(self) -> int:
        return self.ranking.conic_size

    @property
    def pass_cost(self) -> float:
        return self.ranking.n * self.dimension

    def _by_variable(self, theta: Array) -> "Iterator[tuple[Variable, Array]]":
        ends = np.cumsum([variable.size for variable in self.variables])
        for variable, part in zip(self.variables, np.split(theta, ends[:-1]), strict=True):
            yield variable, part.reshape(variable.shape).copy()

    def publish(self, theta: Array) -> None:
        for variable, value in self._by_variable(theta):
            variable.save_value(value)

    @cached_property
    def _declarations(self) -> "list[list[Variable]]":
        """For each variable, some that have one of its attributes each. cvxpy can project on only one at a time."""
        import cvxpy as cp

        return [
            [cp.Variable(v.shape, **{name: how}) for name, how in v.attributes.items() if how]
            if sum(bool(how) for how in v.attributes.values()) > 1
            else [v]
            for v in self.variables
        ]

    def projected(self, theta: Array) -> Array:
        """A near point at which each variable is as it was declared: symmetric, diagonal and so on."""
        pairs = zip(self._declarations, self._by_variable(theta), strict=True)
        return _joined(
            reduce(lambda x, each: each.project(checks.dense(x)), parts, value) for parts, (_, value) in pairs
        )

    @contextmanager
    def solving(self, bar: Any = None) -> Iterator[None]:
        if any(parameter.value is None for parameter in self.parameters):
            raise ValueError("A cvxpy Parameter of this problem has no value: set each before solving.")
        saved = [variable.value for variable in self.variables]
        try:
            yield
        finally:
            for variable, value in zip(self.variables, saved, strict=True):
                variable.save_value(value)

    def terms(self, theta: Array, slack: float = _FEASIBLE) -> tuple[Array, float]:
        """The losses and the penalty, which is infinite where theta is infeasible."""
        with self.solving(), np.errstate(all="ignore"):
            self.publish(theta)
            losses, penalty = np.array(self.losses.value, dtype=float), float(self.penalty.value)
            allowed = slack * max(np.abs(theta).max(), 1)
            feasible = all(np.max(limit.violation()) <= allowed for limit in self._limits)
            feasible &= np.abs(self.projected(theta) - theta).max() <= allowed
        if feasible and np.isfinite(losses).all() and np.isfinite(penalty):
            return losses, penalty
        return np.nan_to_num(losses, posinf=0, neginf=0), np.inf

    def gradient(self, expression: Expression, theta: Array) -> Array | None:
        """A subgradient of a scalar expression of the variables, if cvxpy knows one."""
        with self.solving():
            self.publish(theta)
            try:
                gradients = expression.grad
            except (NotImplementedError, TypeError):  # the second from cvxpy 1.6, on atoms along axis 1
                return None
        parts = [gradients.get(variable, np.zeros(variable.size)) for variable in self.variables]
        if any(part is None for part in parts):
            return None
        pairs = zip(self.variables, parts, strict=True)
        return _joined(checks.dense(part).reshape(variable.shape, order="F") for variable, part in pairs)

    def pack(self, coef: ArrayLike, intercept: ArrayLike) -> Array:
        theta = checks.finite("coef", coef)
        if theta.size != self.dimension or np.any(intercept):
            raise ValueError(
                f"coef has {theta.size} entries: it must have {self.dimension}, with intercept 0."
            )
        return theta.flatten()

    def point(self, theta: Array, scores: Array | None = None, slack: float = _FEASIBLE) -> RowPoint:
        losses, penalty = self.terms(theta, slack)
        mean, lam, lam_hat = self.ranking.rank(losses)
        return RowPoint(theta, np.empty(0), losses, mean + penalty, lam, lam_hat, self.ranking)

    def along(self, start: RowPoint, end: RowPoint, t: float) -> RowPoint:
        return self.point(start.theta + t * (end.theta - start.theta), slack=_STRICTLY_FEASIBLE)

    def resolution(self, point: RowPoint) -> Resolution:
        """Any loss may hold a constant, so their spread is the scale. The noise is what a conic solver can resolve."""
        kept, penalty = point.losses[~point.aside], point.objective - self.ranking.rank(point.losses).mean
        at_origin = np.abs(self.terms(0 * point.theta)[0])
        return Resolution(
            min(abs(point.objective), spread_of(kept) + abs(penalty)), _RESOLVED * float(np.median(at_origin))
        )

    def is_separated(self, point: RowPoint) -> bool:
        origin, grown = (self.point(point.theta * t, slack=_STRICTLY_FEASIBLE).objective for t in (0, _FAR))
        return np.isfinite(origin) and grown <= point.objective < origin - _FEASIBLE * abs(origin)

    def flattened(self) -> Expression:
        """theta, as a cvxpy expression."""
        import cvxpy as cp

        return cp.hstack([cp.vec(variable, order="C") for variable in self.variables])

    @cached_property
    def affine(self) -> tuple[Design, Array]:
        """Affine losses as a matrix and a vector. Steps so long that the vector's rounding is lost find the matrix."""
        constants = self.terms(np.zeros(self.dimension))[0]
        slopes = np.empty((self.ranking.n, self.dimension))
        for j, step in enumerate(_LONG * np.eye(self.dimension)):
            slopes[:, j] = (self.terms(step)[0] - constants) / _LONG
        return Design(slopes, checked=True), constants

    def weighted_sum(self, weights: Array) -> Expression:
        """Of the losses. If they are affine and many, cvxpy never sees a row."""
        rows = np.flatnonzero(weights)
        if not (self.losses.is_affine() and self.ranking.n > self.dimension**2):
            return weights[rows] @ self.losses[rows]
        slopes, constants = self.affine
        return weights @ slopes.matrix @ self.flattened() + weights @ constants

    def pulled_to(self, centre: Array, strength: float) -> "CustomObjective":
        """With a proximal term in its penalty."""
        import cvxpy as cp

        return replace(self, penalty=self.penalty + strength / 2 * cp.sum_squares(self.flattened() - centre))

    def model(self, cost: Expression, unit: float, offset: float = 0.0) -> Model:
        """Minimise a cvxpy `cost` under the constraints. The solver sees it in `unit`s."""
        import cvxpy as cp

        def theta() -> Array:
            for variable in self.variables:
                if variable.value is None:  # it occurs in no kept loss
                    variable.save_value(np.zeros(variable.shape))
            return _joined(variable.value for variable in self.variables)

        return Model(cp.Problem(cp.Minimize(cost / unit), self.constraints), theta, unit, offset)

    def subproblem(
        self, anchor: RowPoint, surrogate: str = "trim", descent: Descent | None = None
    ) -> "CustomSubproblem":
        return CustomSubproblem(self, anchor, surrogate, descent)


class CustomSubproblem(RowSubproblem):
    objective: CustomObjective

    def __init__(
        self, objective: CustomObjective, anchor: RowPoint, surrogate: str, descent: Descent | None
    ) -> None:
        super().__init__(objective, anchor, surrogate, descent)
        self._linearized = self.majorant.linearized.astype(float)
        self.offset = self._linearized @ anchor.losses - self.linear_term @ anchor.theta

    @cached_property
    def linear_term(self) -> Array:
        if not self._linearized.any():
            return np.zeros(len(self.anchor.theta))
        slope = self.objective.gradient(self.objective.weighted_sum(self._linearized), self.anchor.theta)
        if slope is None:
            raise ValueError(
                "surrogate='linearize', or a spectrum that rises, needs a gradient that cvxpy cannot give here: "
                "use 'trim', and a spectrum that falls. "
                "Broadcasts and atoms along an axis need cvxpy 1.9.3 or later."
            )
        return slope

    def _evaluate(self, theta: Array) -> Evaluation:
        losses, penalty = self.objective.terms(theta)
        total, lam = self.top.of(losses)
        value = float(total - self.linear_term @ theta - self.offset) / self.divisor + penalty
        return Evaluation(theta, np.empty(0), value, lam, np.where(self.top.kept, losses, -np.inf))

    def subgradient(self, theta: Array) -> Array:
        objective, shares = self.objective, self.top.shares(self.evaluate(theta).unclipped)
        slope = objective.gradient(shares @ objective.losses / self.divisor + objective.penalty, theta)
        if slope is None:
            raise ValueError("cvxpy cannot give a gradient of these losses at this point.")
        return slope - self.linear_term / self.divisor

    def model(self) -> Model:
        objective, divisor = self.objective, self.divisor
        # The solvers' tolerances are absolute below 1. So the least loss is taken off, and small ones are scaled up.
        kept = self.anchor.losses[~self.anchor.aside]
        noise = objective.resolution(self.anchor).noise
        least, size = kept.min(), np.abs(kept).mean()
        spread = (kept - least).mean()
        unit = float(min(max(spread if spread > _TIED * size else size, 10 * noise), 1)) or 1.0
        total = unit * self.top.expression((objective.losses[self.top.rows] - least) / unit)
        if self.linear_term.any():
            total -= self.linear_term @ objective.flattened()
        offset = (self.count * least - self.offset) / divisor
        return objective.model(total / divisor + objective.penalty, unit / divisor, offset)
