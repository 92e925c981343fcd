"""What all problems offer, and what the linear ones share."""

import dataclasses
from collections.abc import Collection
from typing import Any

from .._base import checks
from .._base.design import Design
from .._base.penalty import Penalty
from .._base.range import Range
from .._base.types import Array
from .._losses.base import Loss
from .._objective.base import SURROGATES, Objective, Subproblem
from .._objective.linear import LinearObjective


class Problem:
    """The mean of the losses ranked m + 1 to k among n, plus a penalty."""

    n: int
    _parts: Any
    _frozen: Collection[str] = ()

    def _freeze(self, objective: Objective, **attributes: Any) -> None:
        self.__dict__.update(attributes, n=objective.range.n, _parts=objective, _frozen={*attributes, "n"})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._frozen:  # it would go out of step with the objective
            raise AttributeError(f"{name} cannot be changed: make a new {type(self).__name__} instead.")
        super().__setattr__(name, value)

    @property
    def parts(self) -> Any:
        """The `Objective`, for the solver."""
        return dataclasses.replace(self._parts, problem=self)

    def objective(self, coef: Any, intercept: Any = 0.0) -> float:
        """F at these coefficients."""
        return self._parts.point(self._parts.pack(coef, intercept)).objective

    def losses(self, coef: Any, intercept: Any = 0.0) -> Array:
        """The n individual losses at these coefficients."""
        return self._parts.point(self._parts.pack(coef, intercept)).losses

    def subproblem(self, at: Any, surrogate: str = "trim") -> Subproblem:
        """The convex subproblem at a `Result`, a `Solution` or `(coef, intercept)`, for a backend to solve."""
        self.check_surrogate(surrogate)
        parts = self.parts
        return parts.subproblem(parts.point(parts.given("at", at)), surrogate)

    def check_surrogate(self, surrogate: str) -> None:
        checks.choice("surrogate", surrogate, SURROGATES)

    def held_out(self, X: Any, y: Any) -> LinearObjective:
        """The same objective on validation rows."""
        raise ValueError(f"validation is not allowed with a {type(self).__name__}: it must be None.")


class LinearProblem(Problem):
    d: int
    alpha: float
    fit_intercept: bool
    classes: Array | None

    def _assemble(
        self,
        design: Design,
        rows_loss: Loss,
        rows: Range,
        alpha: float,
        fit_intercept: bool,
        **attributes: Any,
    ) -> None:
        alpha, fit_intercept = checks.number("alpha", alpha), checks.flag("fit_intercept", fit_intercept)
        objective = LinearObjective(design, rows_loss, rows, Penalty(alpha), fit_intercept)
        self._freeze(objective, d=design.d, alpha=alpha, fit_intercept=fit_intercept, **attributes)

    @property
    def X(self) -> Any:
        """The features, as a read-only view."""
        return self._parts.design.matrix

    def _loss_on(self, y: Any, name: str) -> Loss:
        """This problem's loss on other targets."""
        raise NotImplementedError

    def _class_indices(self, y: Any, name: str) -> Array:
        assert self.classes is not None
        labels = checks.vector(name, y)
        matches = labels[:, None] == self.classes
        if not matches.any(axis=1).all():
            stranger = labels[~matches.any(axis=1)].tolist()[0]
            raise ValueError(f"{name} holds {stranger!r}: the classes are {self.classes.tolist()}.")
        return matches.argmax(axis=1)

    def held_out(self, X: Any, y: Any) -> LinearObjective:
        design = Design(X, "validation X")
        if design.d != self.d:
            raise ValueError(f"validation X has {design.d} features: it must have {self.d}, as X does.")
        loss = self._loss_on(y, "validation y")
        checks.same_rows("validation y", len(loss.y), design.n)
        return self._parts.replace(design=design, loss=loss, range=self._parts.range.resized(design.n))

    def collapse_remedy(self) -> str:
        """What to change first when no model beats a constant."""
        rows = self._parts.range
        if rows.is_average:
            return "Check that the features say something about the target"
        return f"The range holds too many rows that no model fits. Raise k or m (now {rows.k} and {rows.m})"
