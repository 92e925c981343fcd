"""Random samples of the rows, and random starts."""

import numpy as np

from ..._data.whitening import standardise
from ..._problems.linear import LinearObjective
from ..._support.types import Array
from . import concentration
from .polish import WhitenedObjective

_REPRESENTATIVES = 200  # at least, for weights to show in how often a row appears

_ROWS_PER_VARIABLE = 2, 10  # in a classifier's subset: few enough that the fits differ
_NOISE = 0.15, 0.6  # of the weights' root mean square: enough to change which rows are set aside, and no more


def random_point(objective: LinearObjective, rng: np.random.Generator) -> Array:
    """Gaussian weights that give scores of about unit size, whatever the features' units."""
    design, penalty = objective.design, objective.penalty.curvature
    centre, scale = standardise(
        design, np.arange(design.n), np.ones(design.n), penalty, objective.fit_intercept
    )
    W = rng.normal(size=(objective.loss.width, design.d)) * scale / np.sqrt(design.d)
    return np.column_stack([W, -(W * centre).sum(axis=1)])


def has_exact_fits(objective: LinearObjective) -> bool:
    """Whether this is regression on few enough features for a random handful of rows to miss every outlier."""
    few = objective.variables <= min(concentration.MOST_VARIABLES, objective.design.n - 1)
    return few and objective.loss.numeric_targets() is not None and objective.whitened.whitening.size > 0


def exact_fits(whitened: WhitenedObjective, count: int, rng: np.random.Generator) -> Array:
    objective, features = whitened.objective, whitened.features
    Z = features.whitening.features(features.design, slice(None))
    y = objective.loss.response()[:, 0] - whitened.origin[0, -1]
    rows = objective.ranking.representatives(
        len(y) if objective.ranking.weights is None else max(len(y), _REPRESENTATIVES)
    )
    return concentration.trimmed_fits(Z[rows], y[rows], 1 - objective.ranking.trimmed_share, count, rng)


def subset_fits(
    whitened: WhitenedObjective, count: int, rng: np.random.Generator, leader: Array | None
) -> Array:
    """Least-squares fits to random subsets. That serves every loss, since a start only has to rank the rows.

    A classifier's are made as long as the `leader`, because least squares knows nothing of confidence.
    """
    objective, features = whitened.objective, whitened.features
    n, size = objective.design.n, features.whitening.size
    response = objective.loss.response() - whitened.origin[:, -1]
    low, high = _ROWS_PER_VARIABLE
    # In whitened variables, a subset's covariance is near the identity and need not be solved for.
    rows = np.minimum(size * low * (high / low) ** rng.random(count), n / 2)
    chances = (
        1 / n
        if objective.ranking.weights is None
        else objective.ranking.weights[:, None] / objective.ranking.total
    )
    shares = (rng.random((n, count)) < rows * chances) / rows
    x = features.combine((shares[:, :, None] * response[:, None, :]).reshape(n, -1)).reshape(count, -1)
    if leader is not None and objective.loss.numeric_targets() is None:
        x *= max(np.linalg.norm(leader), 1) / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)
    return x


def restarts(x: Array, count: int, rng: np.random.Generator) -> Array:
    """Points near x."""
    return x + rng.normal(size=(count, len(x))) * np.linspace(*_NOISE, count)[:, None] * np.sqrt(
        np.square(x).mean()
    )
