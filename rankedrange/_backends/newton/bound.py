"""A lower bound on a subproblem's minimum, from the dual point that a Newton step predicts.

Take shares q, each from 0 to its row's weight, that sum to at most `count`, and under each row's loss
a line. The top sum is at least the q-weighted sum of those lines, so putting that in its place gives a
function below the subproblem, whose minimum has a closed form. Nothing here relies on the step being
right: a poor one only gives a poor bound, or none.
"""

import numpy as np

from ..._base.types import Array
from .smoothed import State, Step

_ROUNDING = 1e-12  # of the sizes of its terms: a sum this small counts as 0


def _balanced(shares: Array, slopes: Array, target: float) -> Array:
    """The intercept has no penalty, so the slopes must sum to `target`. The heavier side shrinks until they do."""
    excess = shares @ slopes - target
    heavier = slopes * excess > 0
    weight = abs(shares @ (slopes * heavier))
    return shares * (1 - heavier * abs(excess) / weight) if weight > abs(excess) else shares


def lower_bound(state: State, step: Step, accuracy: float) -> float:
    """Each line may lie `accuracy` lower than it need."""
    f, (share_change, slope_change) = state.function, state.response(step)
    shares = (state.rows.share + share_change).clip(0, f.row_weights if len(f.row_weights) else 1)
    shares *= min(f.count / shares.sum(), 1)
    wanted = np.divide(
        state.slopes + slope_change, shares[:, None], out=state.rows.slope.copy(), where=shares[:, None] > 0
    )
    heights, slopes = f.loss.minorant(state.scores + step.scores, wanted, accuracy)
    if f.whitening.fit_intercept and f.shape[0] == 1:
        shares = _balanced(shares, slopes[:, 0], f.tilt[0, -1])
    slopes *= shares[:, None]

    # The lower function's value and gradient, at the end of the step.
    V = f.split(state.x + step.x)[0]
    W = f.weights(V)
    gradient = (f.features.combine(slopes) - f.tilt) / f.divisor
    wanted = -f.whitening.unwhiten(gradient[:, : f.whitening.rank]) if f.penalty.l1 else W
    penalty, pull = f.penalty.minorant(W, wanted)
    value, pull = (shares @ heights - f.tilt_at(V)) / f.divisor + penalty, f.in_variables(pull)
    gradient += pull
    terms = (np.abs(state.slopes) + np.abs(slopes)).sum(axis=1) + shares * f.loss.slope_rounding
    sizes = f.features.magnitudes(terms) / f.divisor
    gradient[np.abs(gradient) <= _ROUNDING * (sizes + np.abs(pull) + np.abs(f.tilt) / f.divisor)] = 0
    if not gradient.any():
        return float(value)
    if not f.penalty.curvature or gradient[:, f.whitening.rank :].any():
        return -np.inf  # it falls without end in a direction that has no penalty
    in_weights = f.whitening.unwhiten(gradient[:, : f.whitening.rank])
    return float(value - np.square(in_weights).sum() / (2 * f.penalty.curvature))
