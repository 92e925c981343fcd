"""Descending by L-BFGS on F itself.

F is neither smooth nor convex, so this proves nothing, and DCA has the last word. But a trial costs one pass, and
ranks the rows and labels afresh.
"""

import numpy as np

from ..._backends.lbfgs.minimizer import Batch
from ..._backends.lbfgs.variables import Variables, values_and_gradients
from ..._losses.base import Loss
from ..._problems.linear import LinearObjective
from ..._problems.subproblem import Observer
from ..._support.types import Array


class Landscape:
    """F of several models at once, each a row of whitened variables.

    Another `loss` may take the place of the objective's. Given (models, n) `masks`, each model has the plain mean over
    its own rows in place of the range.
    """

    def __init__(
        self,
        objective: LinearObjective,
        variables: Variables | None = None,
        loss: Loss | None = None,
        masks: Array | None = None,
    ) -> None:
        self.objective = objective
        self.variables = variables or Variables(objective)
        self._loss = loss or objective.loss
        if masks is None and objective.ranking.is_average:
            masks = objective.counted[None]
        weights = None if masks is None else masks * objective.ranking.weights
        self._shares = None if weights is None else weights / weights.sum(axis=1, keepdims=True)

    @np.errstate(all="ignore")  # a trial that overflows is not taken
    def __call__(self, x: Array, which: Array, scores: Array | None = None) -> tuple[Array, Array]:
        objective, variables, fixed = self.objective, self.variables, self._shares
        shares = objective.ranking.shares if fixed is None else fixed[which % len(fixed)]
        thetas = variables.thetas(x)
        values, gradients = values_and_gradients(objective, self._loss, thetas, shares, scores)
        if objective.penalty.has_lasso:  # at 0, the least of the subgradients
            slopes = gradients[:, :-1] - gradients[:, -1:] * variables.whitening.centre
            gradients[:, :-1] -= (thetas[:, :-1] == 0) * slopes.clip(
                -objective.penalty.lasso, objective.penalty.lasso
            )
        return values, variables.gradient(gradients)

    def descend(self, batch: Batch, tol: float, trials: int, observe: Observer | None = None) -> Batch:
        """While the last few trials gain a share `tol` of F."""
        shown = None if observe is None else lambda x: observe(self.variables.theta(x))
        return batch.descend(self, tol, trials, self.objective.floor, shown)
