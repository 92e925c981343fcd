"""Random starts."""

import numpy as np

from ..._data.whitening import standardise
from ..._problems.linear import LinearObjective
from ..._support.types import Array
from . import concentration
from .polish import Together

_REPRESENTATIVES = 200  # at least, for weights to show in how often a row appears
_NOISE = 0.35  # of the weights' root mean square: enough to change which rows are set aside, and no more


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


def exact_fits(polisher: Together, count: int, rng: np.random.Generator) -> Array:
    objective, Z = polisher.objective, polisher.features.dense()
    y = objective.loss.response()[:, 0] - polisher.origin[0, -1]
    rows = objective.ranking.representatives(
        len(y) if objective.ranking.weights is None else max(len(y), _REPRESENTATIVES)
    )
    return concentration.trimmed_fits(Z[rows], y[rows], 1 - objective.ranking.ignored_share, count, rng)


def restarts(x: Array, count: int, rng: np.random.Generator) -> Array:
    """Points near x."""
    return x + _NOISE * np.sqrt(np.square(x).mean()) * rng.normal(size=(count, len(x)))
