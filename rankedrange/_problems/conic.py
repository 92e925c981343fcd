"""A linear model's subproblem for cvxpy, in whitened variables so that the solver sees no units."""

import numpy as np

from .._data.penalty import Penalty
from .._data.whitened import Whitened
from .._losses.base import ConvexLoss, Tangents
from .._ranking.convex import ConvexRanking
from .._support.types import Array
from .points import RowPoint
from .subproblem import Model


def linear_model(
    features: Whitened,
    loss: ConvexLoss,
    top: ConvexRanking,
    tangents: Tangents | None,
    penalty: Penalty,
    anchor: RowPoint,
    divisor: float,
    pull: Array | None,
) -> Model:
    import cvxpy as cp

    whitening, rank = features.whitening, features.whitening.rank
    Z = whitening.features(features.design, top.rows)
    loss, relative, unit, size = loss.subset(top.rows).rescaled(
        anchor.scores[top.rows], ~anchor.aside[top.rows]
    )
    base, penalty = anchor.theta * relative, penalty.rescaled(unit, size)

    V = cp.Variable((max(whitening.size, 1), loss.width))
    scores, constraints = Z @ V if whitening.size else np.zeros((len(Z), 1)) @ V, []
    if loss.width > 1:
        # Several cones use each score; naming the scores keeps X in the program once.
        scores, product = cp.Variable(scores.shape), scores
        constraints = [scores == product]
        if whitening.fit_intercept and loss.shift_invariant:
            constraints.append(cp.sum(V[-1]) == 0)
    total, offset = top.expression(loss.expression(scores)), 0.0
    if tangents is not None:
        if len(tangents.rows):  # cvxpy 1.6 has no empty expressions
            places = np.searchsorted(top.rows, tangents.rows)
            total -= cp.sum(cp.multiply(tangents.slopes * (unit / size), scores[places]))
        offset = tangents.offset + relative * (tangents.slopes * anchor.scores[tangents.rows]).sum()
    if pull is not None:
        total -= cp.sum(cp.multiply(whitening.gradient(pull).T * (unit / size), V))
        offset += np.vdot(pull, base)
    if rank:
        root = whitening.root
        change = cp.multiply(root[:, None], V[:rank]) if whitening.is_diagonal else root @ V[:rank]
        total += divisor * penalty.expression(base[:, :-1].T / unit + change)

    # The solvers' tolerances are absolute. So the unit is a usual row's weight, or the whole sum if that is less.
    typical = top.kept_weights.mean()
    typical = min(typical, divisor * (anchor.objective + loss.underflow) / size or typical)

    def theta() -> Array:
        return base + unit * whitening.theta(V.value.T)

    return Model(
        cp.Problem(cp.Minimize(total / typical), constraints),
        theta,
        typical * size / divisor,
        -offset / divisor,
    )
