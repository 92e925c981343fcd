"""The proximal term that dual coordinate steps add to a subproblem, and the weights that then follow from the cuts.

Given the rows' cuts, with gradient g, the weights minimise  <g, theta> + penalty + |theta - anchor|^2 / 2,  the last
in a diagonal metric. So  theta = inertia * anchor - step * g,  less the L1 penalty's shrinkage, and a change in one
row's cut moves them at the cost of that row. The term gives the intercept a curvature, and makes up for a weak
penalty. Its anchor follows the weights after every epoch, so it changes the way and not where that leads.

Here theta belongs to centred features, and the subproblem is a sum in which the mean row has weight 1.
"""

import numpy as np

from ..._data.design import Design
from ..._data.whitening import column_units
from ..._losses.penalty import Penalty
from ..._support.types import Array

# How far the intercept or lam moves a row's score, beside how far its weights do. More makes all scores swing.
UNPENALISED = 0.1
_GROWTH, _SHRINKAGE = 1.5, 0.5  # of the reach, after a stage that ends lower and one that ends higher
_FURTHEST = 1e6  # reach, beyond which the term is as good as absent


class Proximal:
    """`reach` is how far a unit change in a typical row's slope would move its own score, without the penalty."""

    def __init__(self, design: Design, fit_intercept: bool, reach: float) -> None:
        """A feature's unit is its size where it is not 0. Rare words then get no longer steps than common ones."""
        self.centre, variances, densities = column_units(design, fit_intercept, keep_sparse=True)
        scale = np.divide(1, variances * densities.sum(), out=np.zeros(design.d), where=variances > 0)
        self._scale, self.reach = np.append(scale, 0), reach
        self._variances, self._fit_intercept = variances * densities, fit_intercept

    def _shifted(self, theta: Array, way: int) -> Array:
        theta = theta.copy(order="C")
        theta[:, -1] += way * np.einsum("ij,j->i", theta[:, :-1], self.centre)
        return theta

    def move_to(self, theta: Array) -> None:
        """Set the anchor, from a model of the features as they are."""
        self._anchor = self._shifted(theta, 1)

    def uncentred(self, theta: Array) -> Array:
        return self._shifted(theta, -1)

    def begin(self, gradient: Array, penalty: Penalty) -> None:
        """Set `theta`, and each weight's `step` and `shrinkage`. `gradient` is overwritten."""
        free, penalised = self.reach * self._scale, np.append(np.ones(len(self.centre)), 0)
        self._inertia = 1 / (1 + free * penalty.curvature * penalised)
        self.step = free * self._inertia
        self.step[-1] = (
            UNPENALISED * (np.sum(self.step[:-1] * self._variances) or self.reach) * self._fit_intercept
        )
        self.shrinkage = self.step * penalty.l1 * penalised if penalty.l1 else np.empty(0)
        if self.centre.any():
            gradient[:, :-1] -= gradient[:, -1:] * self.centre
        gradient *= -self.step
        gradient += self._inertia * self._anchor
        self.theta = gradient  # before the shrinkage

    def follow(self) -> Array:
        """Move the anchor to the weights, and return it."""
        theta, move = self.theta, self._anchor
        self._anchor = (
            theta - theta.clip(-self.shrinkage, self.shrinkage) if len(self.shrinkage) else theta.copy()
        )
        move -= self._anchor
        move *= self._inertia
        theta -= move
        return self._anchor

    def adapt(self, value: float, last: float, best: float) -> None:
        """To the subproblem's value after a stage, before it, and the lowest before."""
        factor = _GROWTH if value < best else _SHRINKAGE if value >= last else 1
        self.reach = min(self.reach * factor, _FURTHEST)
