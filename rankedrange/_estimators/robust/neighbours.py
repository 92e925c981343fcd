"""A second opinion on the linear model, from each row's nearest rows in other folds.

At a curved boundary a line errs with confidence, which looks like wrong labels. But those rows lie
among rows with their label, and flipped rows do not.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.stats import binom
from sklearn.neighbors import NearestNeighbors

from ..._support.types import Array, Matrix
from .calibration import calibrated
from .labels import Folds, Labels, one_hot
from .noise import Scores, softmax

_NEIGHBOURS = 10
_WORK = 2e9  # multiplications; on large data, that limits the rows among which neighbours are sought
_PRIOR_VOTES = 1.0  # for each class, so that one flipped neighbour says little
_MISFIT = 0.05, 15.0  # the nats that neighbours must add, for each row and in all; chance adds a few
# The shares of its neighbours that a misfitted row's label may have. Flips can cluster too, so it takes a
# majority, unless the line is known to misfit.
_MAJORITIES, _ANY_CLUSTER = np.linspace(0.55, 0.95, 5), np.linspace(0.25, 0.95, 8)
_STEPS = 20  # of EM, on one parameter


class Opinion(NamedTuple):
    vouched: Array  # (n,): the probability that a row contradicts the line only because the line misfits
    misfit: bool  # whether neighbours predict the labels much better than the line alone does


def _nearest(X: Matrix, folds: Folds, voters: Array) -> Array | None:
    """(n, neighbours) positions, or None if a fold has too few voters."""
    nearest = np.empty((X.shape[0], _NEIGHBOURS), dtype=int)
    for fold, train in enumerate(folds.train):
        candidates, rows = np.flatnonzero(train & voters), folds.held_out(fold)
        if len(candidates) < 2 * _NEIGHBOURS:
            return None
        search = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute").fit(X[candidates])
        nearest[rows] = candidates[search.kneighbors(X[rows], return_distance=False)]
    return nearest


def _gain(expected: Array, ratios: Array, labels: Labels) -> float:
    """Of the expected labels times a power of the ratios, over the expected labels alone."""
    scores = Scores(np.log([expected + 1e-9, ratios]), np.array([1.0, 0.0]), np.ones(2))
    own = one_hot(labels.given, labels.classes) * labels.weights

    def log_likelihood(scores: Scores) -> float:
        slopes, shift = calibrated(scores, own)
        return float(
            np.vdot(own, np.log(softmax(np.tensordot(slopes, scores.values, 1) + shift[:, None]) + 1e-9))
        )

    return (log_likelihood(scores) - log_likelihood(Scores(*(each[:1] for each in scores)))) / own.sum()


def _vouched(agreeing: Array, expected_share: Array, doubt: Array, shares: Array) -> Array:
    """Doubted rows are a mixture of flipped and misfitted ones, which differ in how many neighbours agree."""
    flipped = binom.pmf(agreeing, _NEIGHBOURS, expected_share.clip(1e-3, 0.5))
    misfitted = binom.pmf(np.arange(_NEIGHBOURS + 1)[:, None], _NEIGHBOURS, shares).mean(axis=1)[agreeing]
    share, weights = 0.5, doubt * (doubt > 0.5)
    for _ in range(_STEPS):
        vouched = share * misfitted / (share * misfitted + (1 - share) * flipped)
        share = weights @ vouched / (weights.sum() + 1)  # as if one more row were flipped
    return vouched


def second_opinion(
    X: Matrix,
    folds: Folds,
    labels: Labels,
    expected: Array,
    doubt: Array,
    near: Array,
    rng: np.random.Generator,
) -> Opinion:
    """`expected` holds the line's (L, n) held-out probabilities of each given label. Only `near` rows count."""
    n = X.shape[0]
    nearest = _nearest(X, folds, near & (rng.random(n) * X.size * n < _WORK))
    if nearest is None:
        return Opinion(np.zeros(n), False)
    own = one_hot(labels.given, labels.classes)
    links = sp.csr_array(
        (np.ones(nearest.size), nearest.ravel(), _NEIGHBOURS * np.arange(n + 1)), shape=(n, n)
    )
    found, wanted = (each @ links.T for each in (own, expected))
    ratios = (found + _PRIOR_VOTES) / (wanted + _PRIOR_VOTES)
    gain = _gain(expected, ratios, labels._replace(weights=labels.weights * near))
    misfit = bool(gain > max(_MISFIT[0], _MISFIT[1] / near.sum()))
    agreeing, usual = (each[labels.given, np.arange(n)] for each in (found, wanted))
    vouched = _vouched(
        agreeing.astype(int), usual / _NEIGHBOURS, doubt * near, _ANY_CLUSTER if misfit else _MAJORITIES
    )
    return Opinion(vouched * near, misfit)
