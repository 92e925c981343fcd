"""Finding a direction in which a classifier without a penalty can go on improving for ever.

It is one that lowers no margin and raises some (Albert and Anderson's separation, complete or not). A
linear program finds it. Only the rows that its answers violate become constraints, so n may be large.
"""

import numpy as np
from scipy.optimize import linprog

from .._data.whitened import Whitened
from .._support.types import Array

MOST_VARIABLES = 300  # beyond that, the program would cost more than the fit
_ROUNDS, _ADDED = 50, 500  # constraints are added this many at a time
_LEVEL = 1e-7  # the solver's own tolerance, for variables and rows of size 1


def separating_direction(features: Whitened, truth: Array) -> Array | None:
    """As a change in theta. `truth` is (n, L), true for each row's class; with one score, for the positive one."""
    labels, own = truth.shape[1], truth.argmax(axis=1)
    # The sum of all margins, to be maximised: each row's own score against every other, or against 0.
    total = features.combine(2.0 * truth - 1 if labels == 1 else labels * truth - 1.0).ravel()
    constraints = np.empty((0, len(total)))
    for _ in range(_ROUNDS):
        found = linprog(-total, A_ub=-constraints, b_ub=np.zeros(len(constraints)), bounds=(-1, 1))
        if not found.success or total @ found.x <= _LEVEL * len(truth):
            return None
        V = found.x.reshape(labels, -1)
        scores = features.scores(V)
        slopes = (
            2.0 * truth - 1 if labels == 1 else np.eye(labels)[own] - np.eye(labels)[scores.argmax(axis=1)]
        )
        margins = (slopes * scores).sum(axis=1)
        worst = np.argsort(margins)[:_ADDED]
        Z = features.whitening.features(features.design, worst)
        sizes = np.linalg.norm(Z, axis=1)
        violated = margins[worst] < -2 * _LEVEL * sizes
        if not violated.any():
            return features.whitening.theta(V)
        rows = slopes[worst][violated, :, None] * (Z[violated] / sizes[violated, None])[:, None, :]
        constraints = np.vstack([constraints, rows.reshape(len(rows), -1)])
    return None
