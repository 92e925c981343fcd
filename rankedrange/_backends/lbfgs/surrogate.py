"""A subproblem as L-BFGS needs it: smooth, with a gradient that takes one pass."""

import numpy as np
from scipy.optimize import brentq

from ..._problems.linear import LinearSubproblem
from ..._ranking.smoothing import SmoothedLosses, SmoothedSum
from ..._support.types import Array
from .proof import bound_at


class SmoothSurrogate:
    """A ranking's kinks are rounded off over the width `mu`. That also gives shares that are fit for a proof."""

    def __init__(self, subproblem: LinearSubproblem, mu: float) -> None:
        self._subproblem, self.mu = subproblem, mu
        self._shares = subproblem.weights  # of the rows, where it was last evaluated
        self.smoothing_gap = 0.0  # what the rounding adds to the duality gap there
        self._added = 0.0  # to the sum of the losses times their shares

    def _smoothed(self, losses: Array) -> SmoothedSum:
        """At the best lam, where the shares add up to the ranking's count."""
        smoothing, nothing = self._subproblem.top.smoothing(), np.zeros(len(losses))

        def at(lam: float) -> SmoothedSum:
            return smoothing.at(SmoothedLosses(losses, nothing, nothing), lam, self.mu)

        def surplus(lam: float) -> float:
            return at(lam).shares.sum() - smoothing.count

        if not (smoothing.has_threshold and np.isfinite(losses).all()):
            return at(0.0)
        reach = np.ptp(losses) + self.mu
        while not surplus(losses.min() - reach) >= 0 >= surplus(losses.max() + reach):
            reach *= 2
        return at(
            brentq(surplus, losses.min() - reach, losses.max() + reach, xtol=1e-12 * self.mu, disp=False)
        )

    def _ranked(self, losses: Array) -> Array:
        rows, divisor = self._subproblem.top.rows, self._subproblem.divisor
        smoothed = self._smoothed(losses[rows])
        self._shares = np.zeros(len(losses))
        self._shares[rows] = smoothed.shares * min(self._subproblem.count / smoothed.shares.sum(), 1)
        self.smoothing_gap, self._added = (
            smoothed.gap / divisor,
            smoothed.value - float(self._shares @ losses),
        )
        return self._shares / divisor

    def lower_bound(self, theta: Array) -> float:
        """On the subproblem itself, from the tangents and the shares at `theta`."""
        if not self._subproblem.top.takes_all:
            self._ranked(self._subproblem.loss.values(self._subproblem.objective.scores(theta)))
        return bound_at(self._subproblem, theta, self._shares)

    def __call__(self, theta: Array) -> tuple[float, Array]:
        subproblem, divisor = self._subproblem, self._subproblem.divisor
        shares = self._shares / divisor if subproblem.top.takes_all else self._ranked
        value, gradient = subproblem.objective.gradient(subproblem.loss, theta, shares)
        if subproblem.has_linear_term:
            gradient -= subproblem.linear_term / divisor
        return value + (self._added - subproblem.tangents_at(theta)) / divisor, gradient
