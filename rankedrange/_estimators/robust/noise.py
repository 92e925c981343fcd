"""Which labels are wrong: alternate between the model of the true class and the tables of flips.

Three accounts of the data compete on the likelihood of held-out labels: flips anywhere; flips,
and a far group of rows that must not lead the fit; and no wrong labels at all.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import euclidean_distances

from ..._support.types import Array
from .flips import (
    USUAL_RATE,
    Flips,
    Labels,
    doubts,
    likeliest_flips,
    no_flips,
    possible_pairs,
    softmax,
    uniform_flips,
)
from .geometry import Distance, leverage, weighted
from .latent import Latent, latent_model

_FIRST_PENALTY = 5.0  # heavier than most data want, which keeps the first fit from chasing wrong labels
_ROUNDS = 5
_SETTLED_RATE, _SETTLED_PENALTY = 0.02, 1.4  # changes that no longer alter which rows are doubted
_GROSS_TRUST = 0.1  # at first, a gross row pulls this share as hard as an ordinary row on the threshold
_FARTHEST = 30.0  # thresholds; a row beyond is drawn in, or its rounding errors would drown the rest
_CORE = 0.6  # of each class, nearest the centre: a far cluster can be the rest of it
_CAPTURE = 0.03  # nats a row; ordinary rows gain this much without the far ones only if those mislead
_RECOVERY = 0.03  # nats a row; an account that is this far short after two rounds does not catch up
_SUSPICION = 1.0  # nats by which no flips must win: missing wrong labels costs more than a few rows set aside
_CHANCE = 2.0  # nats; held-out scores seldom gain more than this on random labels
_NEIGHBOURS, _PROBED = 5, (30, 200)  # and the fewest and most doubted rows whose neighbours are asked
_MISLED = 0.03  # of accuracy. Rows that cost a plain fit so much are best set aside, whoever vouches for them


class _Account(NamedTuple):
    labels: Labels
    theta: Array
    penalty: float  # for the next round
    flips: Flips


class Noise(NamedTuple):
    """The softmax model of the true class, and how its labels were spoilt."""

    coef: Array  # (L, d)
    intercept: Array  # (L,)
    penalty: float  # on the sum of the losses, so scikit-learn's 1 / C
    tables: Array  # (STRATA, L, L)
    gross: Distance
    far: Distance | None  # unless far rows are like the others
    probabilities: Array  # (L, n) of the true class, held out, for the rows that were fitted
    informative: bool  # whether the features predict the labels better than their frequencies do

    def chances(self, X: Any, given: Array) -> Array:
        strata = _strata(X, self.gross, self.far)
        return self.tables[strata, :, given].T

    def predicted(self, X: Any) -> Array:
        return softmax(self.coef @ X.T + self.intercept[:, None])


def _strata(X: Any, gross: Distance, far: Distance | None) -> Array:
    return np.where(gross.exceeded(X), 2, 0 if far is None else far.exceeded(X))


def _begin(model: Latent, labels: Labels, trust: Array) -> _Account:
    """One round, in which each row counts by its `trust`. So rough a fit's errors would pass for confused pairs."""
    trusted = labels._replace(weights=labels.weights * trust)
    fit = model.fit(model.zero, trusted, labels.uniform_tables(USUAL_RATE), _FIRST_PENALTY)
    return _Account(labels, fit.theta, fit.next_penalty, uniform_flips(fit.held_out, labels))


def _settle(
    model: Latent,
    account: _Account,
    estimate: Callable[[Array, Labels, Flips], Flips] = likeliest_flips,
    lead: Callable[[_Account], float] | None = None,
) -> _Account:
    """Further rounds, until little changes or the account's `lead` over a rival, in nats a row, is hopeless."""
    for done in range(1, _ROUNDS + 1):
        labels, theta, penalty, flips = account
        fit = model.fit(theta, labels, flips.tables, penalty)
        account = _Account(labels, fit.theta, fit.next_penalty, estimate(fit.held_out, labels, flips))
        change = np.abs(account.flips.tables[0] - flips.tables[0]).max()
        settled = change < _SETTLED_RATE and abs(np.log(account.penalty / penalty)) < np.log(_SETTLED_PENALTY)
        if settled or (lead and done >= 2 and lead(account) < -_RECOVERY):
            break
    return account


def _core(distances: Array, given: Array) -> Array:
    limits = np.array([np.quantile(distances[given == c], _CORE) for c in range(given.max() + 1)])
    return distances <= limits[given] * (1 + 1e-9)  # with every tie


def _wary(model: Latent, rival: _Account, strata: Array, trust: Array) -> _Account | None:
    """The account that starts from the central rows, if the rival was captured by far ones."""

    def lead(account: _Account) -> float:
        return float(np.mean((account.flips.evidence - rival.flips.evidence) * (strata == 0))) - _CAPTURE

    account = _settle(model, _begin(model, rival.labels._replace(strata=strata), trust), lead=lead)
    return account if lead(account) > 0 else None


def _vouched_for(X: Any, account: _Account) -> bool:
    """Whether doubted rows mostly lie among rows with their label, as at a curved boundary. Flips do not."""
    labels, flips = account.labels, account.flips
    doubt = doubts(flips.probabilities, labels.chances(flips.tables), labels.given)
    rows = np.flatnonzero((doubt > 0.5) & (labels.strata == 0))
    if len(rows) < _PROBED[0]:
        return False
    rows = rows[:: -(-len(rows) // _PROBED[1])]
    distances = euclidean_distances(X[rows], X, squared=True)
    distances[np.arange(len(rows)), rows] = np.inf
    reach = np.partition(distances, _NEIGHBOURS - 1, axis=1)[:, _NEIGHBOURS - 1, None]
    near = distances <= reach * (1 + 1e-6) + 1e-9  # with every tie
    return bool(
        np.mean((near & (labels.given == labels.given[rows, None])).sum(axis=1) / near.sum(axis=1)) > 0.5
    )


def _accuracy(account: _Account) -> float:
    labels = account.labels
    return float(np.mean(labels.weights * (account.flips.probabilities.argmax(axis=0) == labels.given)))


def _plain(model: Latent, rival: _Account, X: Any) -> _Account | None:
    """The account without wrong labels, if it is as likely, or the rival's flips are only a line's misfit."""
    vouched = _vouched_for(X, rival)

    def lead(account: _Account) -> float:
        gains = account.flips.evidence - rival.flips.evidence
        # Two rates come free.
        return float(gains.sum() + max(rival.flips.freedom - 1, 0) - _SUSPICION) / len(gains)

    start = rival._replace(flips=rival.flips._replace(tables=rival.labels.uniform_tables(0)))
    account = _settle(
        model, start, lambda scores, labels, _: no_flips(scores, labels), None if vouched else lead
    )
    misfit = vouched and _accuracy(account) > _accuracy(rival) - _MISLED
    return account if misfit or lead(account) >= 0 else None


def estimate_noise(X: Any, given: Array, weights: Array, gross: Distance, rng: np.random.Generator) -> Noise:
    """X is standardised, `gross` is in its units, every class has rows, and the weights have a mean of 1."""
    n, counts = len(given), np.bincount(given)
    excess = gross.of(X) / gross.threshold
    model = latent_model(weighted(X, 1 / (excess / _FARTHEST).clip(1)), given, len(counts), rng)
    labels = Labels(given, _strata(X, gross, None), weights, possible_pairs(counts))
    trust = np.where(excess > 1, _GROSS_TRUST / excess.clip(1, _FARTHEST) ** 2, 1)
    best = _settle(model, _begin(model, labels, trust))
    central = leverage(X, gross, rng)
    wary = _wary(model, best, _strata(X, gross, central), trust * _core(central.of(X), given))
    best, far = wary or _plain(model, best, X) or best, central if wary else None

    flips, (coef, intercept) = best.flips, model.coefficients(best.theta)
    frequencies = np.bincount(given, weights) / n
    informative = flips.evidence.sum() > weights @ np.log(frequencies[given]) + _CHANCE
    coef, intercept = flips.sharpness * coef, flips.sharpness * intercept + flips.shift
    return Noise(coef, intercept, best.penalty, flips.tables, gross, far, flips.probabilities, informative)
