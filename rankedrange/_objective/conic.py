"""A linear model's subproblem for cvxpy, in centred and scaled variables so that the solver sees no units."""

import numpy as np

from .._base.design import Design
from .._base.penalty import Penalty
from .._base.range import TopSum
from .._base.ranking import nonzero_medians
from .._base.types import Array
from .._losses.base import ConvexLoss, Tilt
from .base import Model, Point

_GROSS = (
    100  # times its column's median size, beyond which an entry does not count towards the column's scale
)


def _bulk_square(X: Array) -> Array:
    """Each column's mean square, with gross entries cut back so that they cannot flatten the rest."""
    squares = np.square(X)
    return np.minimum(squares, _GROSS**2 * nonzero_medians(squares)).mean(axis=0)


def linear_model(
    design: Design,
    loss: ConvexLoss,
    top: TopSum,
    tilt: Tilt | None,
    penalty: Penalty,
    anchor: Point,
    divisor: float,
    fit_intercept: bool,
) -> Model:
    import cvxpy as cp

    X, typical = design.dense(top.rows), ~anchor.aside[top.rows]
    loss, relative, unit, size = loss.subset(top.rows).rescaled(anchor.scores[top.rows], typical)
    base, penalty = anchor.theta * relative, penalty.rescaled(unit, size)
    centre = np.median(X[typical], axis=0) * fit_intercept
    X = X - centre
    scale = np.sqrt(_bulk_square(X[typical]) + penalty.curvature)
    scale[scale == 0] = 1
    X = np.column_stack([X / scale, np.ones((len(X), int(fit_intercept)))])

    V = cp.Variable((X.shape[1], loss.width))
    scores, constraints = X @ V, []
    if loss.width > 1:
        # Several cones use each score; naming the scores keeps X in the program once.
        scores = cp.Variable(scores.shape)
        constraints = [scores == X @ V]
        if fit_intercept and loss.shift_invariant:
            constraints.append(cp.sum(V[-1]) == 0)
    total, offset = top.expression(loss.expression(scores)), 0.0
    if tilt is not None:
        total -= cp.sum(cp.multiply(tilt.slopes * (unit / size), scores[tilt.rows]))
        offset = tilt.offset + relative * (tilt.slopes * anchor.scores[tilt.rows]).sum()
    total += divisor * penalty.expression(
        base[:, :-1].T / unit + cp.multiply(1 / scale[:, None], V[: design.d])
    )

    def theta() -> Array:
        W = V.value[: design.d].T / scale
        b = V.value[-1] - (W * centre).sum(axis=1) if fit_intercept else np.zeros(len(W))
        return np.ascontiguousarray(base + unit * np.column_stack([W, b]))

    return Model(cp.Problem(cp.Minimize(total), constraints), theta, size / divisor, -offset / divisor)
