"""The proximal term that dual coordinate steps add to a subproblem, and the weights that then follow from the cuts.

Given the rows' cuts, with gradient g, the weights minimise  <g, theta> + penalty + |theta - anchor|^2 / 2,  the last
in a diagonal metric. So  theta = inertia * anchor - step * g,  less the L1 penalty's shrinkage, and a change in one
row's cut moves them at the cost of that row. The term gives the intercept a curvature, and makes up for a weak
penalty. Its anchor follows the weights after every sweep, so it changes the way and not where that leads.

Here theta belongs to centred features, and the subproblem is a sum in which the mean row has weight 1.
"""

import numpy as np

from ..._data.design import Design
from ..._data.penalty import Penalty
from ..._data.whitening import column_units
from ..._support.types import Array

# How far the intercept moves a row's score, beside its weights. More makes all scores swing.
_UNPENALISED = 0.1
_GROWTH, _SHRINKAGE = 1.5, 0.5  # of the reach, after a stage that ends lower and one that ends higher


class Proximal:
    """`reach` is how far a unit change in a typical row's slope would move its own score, without the penalty.

    If it is infinite, only the intercept has the term.
    """

    def __init__(self, design: Design, fit_intercept: bool, reach: float) -> None:
        """A feature's unit is its size where it is not 0. Rare words then get no longer steps than common ones."""
        self.centre, variances, densities = column_units(design, fit_intercept, keep_sparse=True)
        self._stiffness, self.reach = variances * densities.sum(), reach
        self._design, self._fit_intercept = design, fit_intercept
        self.step = np.full(design.d + 1, np.nan)
        self.anchor: Array | None = None

    def shifted(self, theta: Array, way: int) -> Array:
        """With `way` 1, from a model of the features as they are to one of the centred features. With -1, back."""
        theta = theta.copy(order="C")
        theta[:, -1] += way * np.einsum("ij,j->i", theta[:, :-1], self.centre)
        return theta

    def begin(self, gradient: Array, penalty: Penalty) -> None:
        """Set `theta`, each weight's `step` and `shrinkage`, and the rows' `lengths`. `gradient` is overwritten."""
        stiffness = self._stiffness / self.reach
        curvature = stiffness + penalty.ridge
        step = np.divide(1, curvature, out=np.zeros_like(curvature), where=curvature > 0)
        if not np.array_equal(step, self.step[:-1]):
            self.lengths = self._design.squared_lengths(
                self.centre, np.sqrt(step)
            )  # as the steps measure them
            self.step = np.append(step, _UNPENALISED * (np.median(self.lengths) or self.lengths.mean() or 1))
            self.unpenalised, self.step[-1] = self.step[-1], self.step[-1] * self._fit_intercept
            self.lengths += self.step[-1]
        self._inertia = np.append(stiffness * step, 1)
        self.shrinkage = np.append(step * penalty.lasso, 0) if penalty.has_lasso else np.empty(0)
        if self.centre.any():
            gradient[:, :-1] -= gradient[:, -1:] * self.centre
        gradient *= -self.step
        gradient += self._inertia * self.anchor
        self.theta = gradient  # before the shrinkage

    def follow(self) -> Array:
        """Move the anchor to the weights, and return it."""
        theta, move = self.theta, self.anchor
        assert move is not None
        self.anchor = (
            theta - theta.clip(-self.shrinkage, self.shrinkage) if len(self.shrinkage) else theta.copy()
        )
        move -= self.anchor
        move *= self._inertia
        theta -= move
        return self.anchor

    def adapt(self, value: float, last: float, best: float) -> None:
        """To the subproblem's value after a stage, before it, and the lowest before."""
        self.reach *= _GROWTH if value < best else _SHRINKAGE if value >= last else 1
