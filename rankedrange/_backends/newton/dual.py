"""The cuts that a Newton step predicts, for the dual bound in `_backends/bound.py`.

A step solves "the gradient is 0" to first order. So the shares and slopes that it predicts at its end give a plane
that cancels the penalty's gradient, even where there is no penalty and nothing less would give a bound.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..._support.types import Array
from ..bound import Plane, least_value, side_factors
from .smoothed import State, Step


class Proof(NamedTuple):
    bound: float
    slopes: Array | None  # of the kept rows' cuts, where those are in memory


class _Lines(NamedTuple):
    """A line under each row's loss, at the end of the step."""

    heights: Array
    slopes: Array


class PredictedCuts:
    """Those of the rows in memory. Each method gives sums over them, so that blocks of rows can be added up."""

    def __init__(self, state: State, step: Step, accuracy: float) -> None:
        self._state, self._step, self._accuracy = state, step, accuracy
        share_change, slope_change = state.response(step)
        self._shares = state.function.smoothing.nearest_shares(state.top.shares + share_change)
        self._weighted_slopes = state.slopes + slope_change
        self._scale = 1.0

    @cached_property
    def _lines(self) -> _Lines:
        state, shares = self._state, self._scale * self._shares[:, None]
        wanted = np.divide(self._weighted_slopes, shares, out=state.rows.slope.copy(), where=shares > 0)
        return _Lines(*state.function.loss.minorant(state.scores + self._step.scores, wanted, self._accuracy))

    def total_share(self) -> float:
        return self._shares.sum()

    def sides(self, scale: float) -> Array:
        """With the shares times `scale`: the sums of the positive slopes and of the negative ones."""
        self._scale = scale
        slopes = self._lines.slopes[:, 0]
        return scale * np.array([self._shares @ slopes.clip(0), self._shares @ slopes.clip(None, 0)])

    def plane(self, scale: float, factors: Array) -> tuple[float, Array, Array]:
        """With each side's shares also times its factor: the sum of the cuts, as the fields of a `Plane`."""
        self._scale = scale
        function, (heights, slopes) = self._state.function, self._lines
        positive, negative = slopes[:, 0] > 0, slopes[:, 0] < 0
        shares = scale * self._shares * np.where(positive, factors[0], np.where(negative, factors[1], 1))
        self.slopes = slopes = slopes * shares[:, None]
        terms = (np.abs(self._state.slopes) + np.abs(slopes)).sum(
            axis=1
        ) + shares * function.loss.slope_rounding
        return float(shares @ heights), function.features.combine(slopes), function.features.magnitudes(terms)


def proof_from(state: State, step: Step, accuracy: float) -> Proof:
    """Each cut may lie `accuracy` lower than it need."""
    function, cuts = state.function, state.over_rows(partial(PredictedCuts, accuracy=accuracy), step)
    scale = min(function.count / cuts.total_share(), 1) if function.smoothing.has_kinks else 1.0
    # The step has levelled the plane in the intercepts, unless a share or a slope had to be clipped.
    one_intercept = function.whitening.fit_intercept and function.shape[0] == 1
    factors = side_factors(cuts.sides(scale), function.linear[0, -1]) if one_intercept else np.ones(2)
    height, gradient, sizes = cuts.plane(scale, factors)

    V, divisor = function.split(state.x + step.x)[0], function.divisor
    plane = Plane(
        (height - function.linear_at(V)) / divisor,
        (gradient - function.linear) / divisor,
        (sizes + np.abs(function.linear)) / divisor,
    )
    scalable = not (function.linear.any() or function.linear_at_base)
    bound = least_value(plane, function.weights(V), function.penalty, function.whitening, scalable)
    return Proof(bound, cuts.slopes if isinstance(cuts, PredictedCuts) else None)
