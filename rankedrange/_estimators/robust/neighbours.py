"""A second opinion on the linear model, from each row's nearest rows in other folds.

At a curved boundary a line errs with confidence, which looks like wrong labels. But those rows lie
among rows with their label, and flipped rows do not. Irrelevant features would hide that, so nearness is
measured mostly along those in which the doubted rows stand out.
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
_MISFIT = 0.02, 10.0  # the nats that neighbours must add, for each row and in all; chance adds a few
_SHARES = np.linspace(0.25, 0.95, 8)  # of its neighbours, that a misfitted row's label may have
_CHANCE, _DOUBLING = 4.0, 10.0  # of a squared z-score: what chance gives, and what doubles a feature's weight
_STEPS = 20  # of EM, on one parameter


class Opinion(NamedTuple):
    vouched: Array  # (n,): the probability that a row contradicts the line only because the line misfits
    misfit: bool  # whether neighbours predict the labels much better than the line alone does


def _stretch(X: Matrix, predicted: Array, doubted: Array) -> Array:
    """A factor for each feature. It grows with the z-score of the doubted rows among those predicted alike."""
    members = one_hot(predicted, predicted.max() + 1)
    averaging = members / members.sum(axis=1, keepdims=True).clip(1)
    means, contrasts = averaging @ X, members * (doubted - (averaging @ doubted)[predicted])
    squares = contrasts**2
    variances = squares @ (X * X) - 2 * means * (squares @ X) + means**2 * squares.sum(axis=1, keepdims=True)
    excess = ((contrasts @ X) ** 2 / (variances.clip(0) + 1e-6) - _CHANCE).clip(0)
    return np.sqrt(1 + excess.sum(axis=0) / _DOUBLING)


def _nearest(X: Matrix, folds: Folds, voters: Array, predicted: Array, doubted: Array) -> Array | None:
    """(n, neighbours) positions, or None if a fold has too few voters."""
    nearest = np.empty((X.shape[0], _NEIGHBOURS), dtype=int)
    for fold, train in enumerate(folds.train):
        candidates, rows = np.flatnonzero(train & voters), folds.held_out(fold)
        if len(candidates) < 2 * _NEIGHBOURS:
            return None
        known = X[candidates]
        stretch = _stretch(known, predicted[candidates], doubted[candidates])
        search = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute").fit(_scaled(known, stretch))
        nearest[rows] = candidates[search.kneighbors(_scaled(X[rows], stretch), return_distance=False)]
    return nearest


def _scaled(X: Matrix, factors: Array) -> Matrix:
    return X @ sp.diags_array(factors) if sp.issparse(X) else X * factors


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


def _vouched(agreeing: Array, expected_share: Array, doubt: Array) -> Array:
    """Doubted rows are a mixture of flipped and misfitted ones, which differ in how many neighbours agree."""
    flipped = binom.pmf(agreeing, _NEIGHBOURS, expected_share.clip(1e-3, 0.5))
    misfitted = binom.pmf(np.arange(_NEIGHBOURS + 1)[:, None], _NEIGHBOURS, _SHARES).mean(axis=1)[agreeing]
    share, weights = 0.5, doubt * (doubt > 0.5)
    for _ in range(_STEPS):
        vouched = share * misfitted / (share * misfitted + (1 - share) * flipped)
        share = max(weights @ vouched - 1, 0) / max(weights.sum(), 1)  # one row alone makes no region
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
    voters = near & (rng.random(n) * X.size * n < _WORK)
    nearest = _nearest(X, folds, voters, expected.argmax(axis=0), doubt > 0.5)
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
    vouched = _vouched(agreeing.astype(int), usual / _NEIGHBOURS, doubt * near)
    return Opinion(vouched * near, misfit)
