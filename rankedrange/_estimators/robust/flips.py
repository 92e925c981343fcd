"""How often labels are wrong, read from scores that were computed without them.

    P(given label k | x) = sum_j softmax(sharpness * scores(x) + shift)_j * table[stratum(x), j, k]

Overlap between classes fades as the scores grow and wrong labels do not, which tells them apart.
Each stratum of rows has its own table, so that junk far from the data does not discredit the
labels within it. Stratum 0 holds the ordinary rows. Arrays over classes and rows are (L, n).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit

from ..._support.types import Array

STRATA = 3  # ordinary, far and gross rows
TINY_CLASS = 5  # rows; fewer say nothing about their own labels, so they are trusted
USUAL_RATE = 0.1  # the prior's centre for the share of wrong labels

# Standard deviations of the normal priors, in log units.
_SHARPNESS_SD = 0.3  # the scores come from a fit of this same model, so they are about right
_SHIFT_SD = 1.5
_RATE_SD = 1.5  # rates from 0.5% to 50% are plausible
_PAIR_SD = 1.5  # one pair of classes may be confused 20 times as often as is usual
_STRATUM_SD = (0.0, 2.0, 3.0)  # far rows may be quite unlike the ordinary ones

# The odds of one flip against none. A class keeps its own name more often than it gets any other, or
# the names could be permuted; but a far cluster may carry one wrong label throughout.
_MOST_ODDS = np.array([1.0, 10.0, 1.0])[:, None, None]
_FLOOR = 1e-6  # on a row's likelihood, so that one row cannot decide between models
_PAIR_PRICE = 1.2  # nats for each free rate: Akaike's 1, and a little, since overlap can pass for flips
_INFORMATION = 0.05  # a row's usual Fisher information on a parameter; it only scales the search


def softmax(scores: Array) -> Array:
    """Over the first axis. It is called thousands of times on small arrays, where SciPy's is slower."""
    powers = np.exp(scores - scores.max(axis=0))
    return powers / powers.sum(axis=0)


class Labels(NamedTuple):
    given: Array  # (n,) class indices
    strata: Array  # (n,)
    weights: Array  # (n,) with a mean of 1
    pairs: Array  # (L, L) of bool: which flips are possible

    def chances(self, tables: Array) -> Array:
        """(L, n): the probability of each row's given label, for each true class."""
        classes = tables.shape[1]
        return tables.transpose(1, 0, 2).reshape(classes, -1).take(self.strata * classes + self.given, axis=1)

    def uniform_tables(self, rate: float) -> Array:
        off = self.pairs * rate / self.pairs.sum(axis=1, keepdims=True).clip(1)
        return np.array([off + np.diag(1 - off.sum(axis=1))] * STRATA)


def possible_pairs(counts: Array) -> Array:
    large = counts >= TINY_CLASS
    return np.outer(large, large) & ~np.eye(len(counts), dtype=bool)


def doubts(probabilities: Array, chances: Array, given: Array) -> Array:
    """By Bayes' rule, the probability that each given label is wrong."""
    joint = probabilities * chances
    total = joint.sum(axis=0)
    return 1 - np.divide(joint[given, np.arange(len(given))], total, out=np.ones_like(total), where=total > 0)


class Flips(NamedTuple):
    tables: Array  # (STRATA, L, L), from the true class to the given one
    sharpness: float
    shift: Array  # (L,)
    probabilities: Array  # (L, n), of the true class
    evidence: Array  # (n,): each row's weighted log-likelihood
    parameters: Array  # to start the next estimate from
    freedom: float = 0.0  # the effective number of rates beyond the first


class _Posterior:
    """The parameters are log sharpness, L shifts, and for each stratum a rate and L x L deviations from it.

    A flip's odds against no flip are a logistic function of their sum. Strata 1 and 2 add theirs to stratum 0's.
    """

    def __init__(self, scores: Array, labels: Labels, pairs: Array, pair_sd: float) -> None:
        self._scores, self._labels, self._pairs = scores - scores.max(axis=0), labels, pairs
        classes, n = scores.shape
        cells = labels.strata * classes + labels.given
        self._totals = sp.csr_array((np.ones(n), (cells, np.arange(n))), shape=(STRATA * classes, n))
        self._centre = np.log(USUAL_RATE * classes / max(pairs.sum(), 1))
        sizes = np.bincount(labels.strata, labels.weights, STRATA)
        rate_sd = np.array([_RATE_SD, *_STRATUM_SD[1:]]) * (sizes > 0) * pairs.any()
        cell_sd = np.multiply.outer(np.array([pair_sd, *_STRATUM_SD[1:]]) * (sizes > 0), pairs)
        self.sd = np.concatenate([[_SHARPNESS_SD], np.full(classes, _SHIFT_SD), rate_sd, cell_sd.ravel()])
        rows = [
            np.full(1, n),
            np.full(classes, n / classes),
            sizes,
            np.repeat(sizes / max(pairs.sum(), 1), classes**2),
        ]
        self.free = self.sd > 0
        self.steps = (_INFORMATION * np.concatenate(rows)[self.free] + self.sd[self.free] ** -2) ** -0.5

    def _parts(self, x: Array) -> tuple[Array, Array, Array]:
        classes = len(self._pairs)
        rates, cells = x[1 + classes : 1 + classes + STRATA], x[1 + classes + STRATA :]
        logits = rates[:, None, None] + cells.reshape(STRATA, classes, classes)
        logits[1:] += logits[0]
        odds = _MOST_ODDS * expit(logits + self._centre - np.log(_MOST_ODDS)) * self._pairs
        tables = (odds + np.eye(classes)) / (1 + odds.sum(axis=2, keepdims=True))
        return odds, tables, softmax(np.exp(x[0]) * self._scores + x[1 : 1 + classes, None])

    def expanded(self, z: Array) -> Array:
        x = np.zeros(len(self.sd))
        x[self.free] = z * self.steps
        return x

    def __call__(self, z: Array) -> tuple[float, Array]:
        """The negative log posterior and its gradient, in the free parameters divided by `steps`."""
        x, weights, classes = self.expanded(z), self._labels.weights, len(self._pairs)
        odds, tables, probabilities = self._parts(x)
        joint = probabilities * self._labels.chances(tables)
        likelihoods = joint.sum(axis=0) + _FLOOR
        joint *= weights / likelihoods
        slopes = probabilities * joint.sum(axis=0) - joint
        counts = (self._totals @ joint.T).reshape(STRATA, classes, classes).transpose(0, 2, 1)
        cells = (tables * counts.sum(axis=2, keepdims=True) - counts) * (1 - odds / _MOST_ODDS) * self._pairs
        cells[0] = cells.sum(axis=0)
        sharpness = np.exp(x[0]) * np.vdot(slopes, self._scores)
        gradient = np.concatenate([[sharpness], slopes.sum(axis=1), cells.sum(axis=(1, 2)), cells.ravel()])
        standard = x[self.free] / self.sd[self.free]
        value = standard @ standard / 2 - weights @ np.log(likelihoods)
        return value, (gradient[self.free] + standard / self.sd[self.free]) * self.steps

    def mode(self, start: Flips | None) -> Flips:
        z = np.zeros(len(self.steps)) if start is None else start.parameters[self.free] / self.steps
        options = {"maxiter": 30, "gtol": 0.1, "ftol": 1e-6}  # a tenth of a standard error
        bounds = [(-10 / self.steps[0], 10 / self.steps[0])] + [(None, None)] * (len(z) - 1)
        x = self.expanded(minimize(self, z, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)
        _, tables, probabilities = self._parts(x)
        likelihoods = (probabilities * self._labels.chances(tables)).sum(axis=0) + _FLOOR
        shift, evidence = x[1 : 1 + len(self._pairs)], self._labels.weights * np.log(likelihoods)
        return Flips(tables, float(np.exp(x[0])), shift, probabilities, evidence, x)


def no_flips(scores: Array, labels: Labels) -> Flips:
    return _Posterior(scores, labels, np.zeros_like(labels.pairs), 0).mode(None)


def uniform_flips(scores: Array, labels: Labels, start: Flips | None = None) -> Flips:
    """One rate for all pairs of classes, among the ordinary rows."""
    return _Posterior(scores, labels, labels.pairs, 0).mode(start)


def likeliest_flips(scores: Array, labels: Labels, start: Flips | None = None) -> Flips:
    """One rate, unless a rate for each pair of classes explains enough more to pay for its freedom.

    One rate is far better determined: confusions that overlap cannot explain then fix it for all pairs.
    """
    uniform = uniform_flips(scores, labels, start)
    paired = _Posterior(scores, labels, labels.pairs, _PAIR_SD).mode(start or uniform)
    flipped = (paired.probabilities @ labels.weights)[:, None] * paired.tables[0] * labels.pairs
    freedom = max(np.sum(flipped / (flipped + _PAIR_SD**-2)) - 1, 1)  # the prior holds rates with few rows
    pays = paired.evidence.sum() - uniform.evidence.sum() > _PAIR_PRICE * freedom
    return paired._replace(freedom=freedom) if pays else uniform
