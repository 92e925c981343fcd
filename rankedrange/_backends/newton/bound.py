"""A lower bound on a subproblem's minimum, from the dual point that a Newton step predicts.

Take shares q, each from 0 to its row's weight, that sum to at most `count`, and under each row's loss
a line. The top sum is at least the q-weighted sum of those lines, so putting that in its place gives a
function below the subproblem, whose minimum has a closed form. Nothing here relies on the step being
right: a poor one only gives a poor bound, or none.
"""

from functools import partial

import numpy as np

from ..._support.types import Array
from .smoothed import State, Step

_ROUNDING = 1e-12  # of the sizes of its terms: a sum this small counts as 0


class Lines:
    """The shares and lines that a step predicts for some rows. Each method gives sums over them."""

    def __init__(self, state: State, step: Step, accuracy: float) -> None:
        self._state, self._step, self._accuracy, f = state, step, accuracy, state.function
        share_change, self._slope_change = state.response(step)
        self._shares = f.smoothing.nearest_shares(state.top.shares + share_change)
        self._found: tuple[Array, Array, Array] | None = None

    def _lines(self, scale: float) -> tuple[Array, Array, Array]:
        """The shares times `scale`, and the lines' heights and slopes."""
        if self._found is None:
            state, shares = self._state, (self._shares * scale)[:, None]
            wanted = np.divide(
                state.slopes + self._slope_change, shares, out=state.rows.slope.copy(), where=shares > 0
            )
            self._found = (
                shares[:, 0],
                *state.function.loss.minorant(state.scores + self._step.scores, wanted, self._accuracy),
            )
        return self._found

    def total_share(self) -> float:
        return self._shares.sum()

    def sides(self, scale: float) -> Array:
        """The sums of the positive slopes and of the negative ones, for one score a row."""
        shares, _, slopes = self._lines(scale)
        return np.array([shares @ slopes[:, 0].clip(0), shares @ slopes[:, 0].clip(None, 0)])

    def sums(self, scale: float, factors: Array) -> tuple[float, Array, Array]:
        """With each side's shares times its factor: the value, the gradient, and the sizes of its terms."""
        (shares, heights, slopes), f = self._lines(scale), self._state.function
        shares = shares * np.where(slopes[:, 0] > 0, *factors) ** (slopes[:, 0] != 0)
        slopes = slopes * shares[:, None]
        terms = (np.abs(self._state.slopes) + np.abs(slopes)).sum(axis=1) + shares * f.loss.slope_rounding
        return shares @ heights, f.features.combine(slopes), f.features.magnitudes(terms)


def _balancing(sides: Array, target: float) -> Array:
    """The intercept has no penalty, so the slopes must sum to `target`. The heavier side shrinks until they do."""
    excess, factors = sides.sum() - target, np.ones(2)
    if abs(heavier := sides[int(excess < 0)]) > abs(excess):
        factors[int(excess < 0)] -= excess / heavier
    return factors


def lower_bound(state: State, step: Step, accuracy: float) -> float:
    """Each line may lie `accuracy` lower than it need."""
    f, lines = state.function, state.over_rows(partial(Lines, accuracy=accuracy), step)
    scale = min(f.count / lines.total_share(), 1) if f.ranked else 1.0
    balanced = f.whitening.fit_intercept and f.shape[0] == 1
    height, slope, sizes = lines.sums(
        scale, _balancing(lines.sides(scale), f.linear[0, -1]) if balanced else np.ones(2)
    )

    # The lower function's value and gradient, at the end of the step.
    V = f.split(state.x + step.x)[0]
    W = f.weights(V)
    gradient = (slope - f.linear) / f.divisor
    wanted = -f.whitening.unwhiten(gradient[:, : f.whitening.rank]) if f.penalty.l1 else W
    penalty, pull = f.penalty.minorant(W, wanted)
    value, pull = (height - f.linear_at(V)) / f.divisor + penalty, f.in_variables(pull)
    gradient += pull
    gradient[np.abs(gradient) <= _ROUNDING * (np.abs(pull) + (sizes + np.abs(f.linear)) / f.divisor)] = 0
    if not gradient.any():
        return float(value)
    if not f.penalty.curvature or gradient[:, f.whitening.rank :].any():
        return -np.inf  # it falls without end in a direction that has no penalty
    in_weights = f.whitening.unwhiten(gradient[:, : f.whitening.rank])
    return float(value - np.square(in_weights).sum() / (2 * f.penalty.curvature))
