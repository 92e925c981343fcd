"""Subproblems with a proximal term, (strength / 2) |W - the anchor's W|^2.

For a linear model that is more curvature in the penalty, less a linear term. Every backend and its bound take both.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._losses.base import Tangents
from .._support.types import Array
from .expressions import CustomObjective
from .functions import FunctionObjective
from .linear import LinearObjective, LinearSubproblem
from .objective import Objective
from .points import RowPoint
from .subproblem import BaseSubproblem, Descent, Evaluation


class _ProximalSubproblem(LinearSubproblem):
    """Its objective's penalty holds (strength / 2) |W|^2, and its linear term the rest."""

    pull: Array

    def __init__(
        self, objective: LinearObjective, anchor: RowPoint, surrogate: str, descent: Descent, strength: float
    ) -> None:
        super().__init__(objective, anchor, surrogate, descent)
        self.pull = self.divisor * strength * anchor.theta
        self.pull[:, -1] = 0
        tangents = self.tangents or Tangents(np.empty(0, dtype=int), np.empty((0, len(anchor.theta))), 0.0)
        self.tangents = tangents._replace(offset=tangents.offset - np.vdot(self.pull, anchor.theta) / 2)

    def _evaluate(self, theta: Array) -> Evaluation:
        found = super()._evaluate(theta)
        return found._replace(value=self.anchor.objective) if theta is self.anchor.theta else found


class Proximal:
    """Makes those of one strength. They have a `Descent` of their own, since what a backend learns depends on it."""

    def __init__(self, objective: Objective, strength: float, descent: Descent) -> None:
        objective.require_rows("A proximal term", "Use another update, or call .compute() on data that fit.")
        self.strength, self._descent = strength, Descent(observe=descent.observe, memory=descent.memory)
        if isinstance(objective, LinearObjective):
            penalty = replace(objective.penalty, ridge=objective.penalty.ridge + strength)
            objective = replace(objective, penalty=penalty)
        self._objective = objective

    def subproblem(self, anchor: Any, surrogate: str) -> BaseSubproblem:
        objective = self._objective
        if isinstance(objective, LinearObjective):
            return _ProximalSubproblem(objective, anchor, surrogate, self._descent, self.strength)
        assert isinstance(objective, CustomObjective | FunctionObjective)
        return objective.pulled_to(anchor.theta, self.strength).subproblem(anchor, surrogate, self._descent)
