"""From held-out scores to the probability that each label is wrong.

    P(true class j | row)          = softmax(sum_i slope_i scores_i + shift)_j
    P(given label k | j, source s) = table[s, j, k]

The odds of the flip from j to k, against no flip, are exp(rate + pair[j, k] + source[s] + favour[s, k]).
All of these are fitted to the given labels at once, under normal priors. Overlap between classes fades
as the scores grow and wrong labels do not, which tells them apart. Bayes' rule then gives each row's
posterior over its true class. Arrays over classes and rows are (L, n).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from ..._support.types import Array
from .labels import FAR, NO_SOURCE, Labels

USUAL_RATE = 0.05  # the prior's centre for the share of wrong labels

# Standard deviations of the priors, in log units.
SHIFT_SD = 1.5
SOURCE_SD = 1.5  # one source may be wrong 20 times as often as is usual
_RATE_SD = 1.5  # rates from 0.3% to 50% are plausible
_PAIR_SD = 1.0  # some pairs are confused 7 times as often; with more, two classes that overlap pass for flips
_FAVOUR_SD = 1.0  # a source's liking for one label
_FREE_SLOPE_SD = 3.0  # on scores of unit spread; a sharp model needs a slope of about 6

_FLOOR = 1e-9  # on a row's likelihood, so that one row cannot decide the fit
_MOST_LOG_ODDS = 10.0  # it only keeps a trial step from overflowing
_INFORMATION = 0.05  # a row's usual Fisher information on a parameter; it only scales the search
_SEARCH = {"maxiter": 50, "gtol": 0.05, "ftol": 1e-7}  # to a twentieth of a standard error
_LEAST_EXPONENT = -50.0  # smaller powers would lead to subnormal numbers in float32, which are slow
_LEAST_PROBABILITY = 1e-4  # a model's smaller ones, and a forest's zeros, say no more than this


def softmax(scores: Array, out: Array | None = None) -> Array:
    """Over the classes. It is called thousands of times, and SciPy's is slower and cannot work in place."""
    powers = np.subtract(scores, scores.max(axis=-2, keepdims=True), out=out)
    np.exp(powers.clip(_LEAST_EXPONENT, 0, out=powers), out=powers)
    powers /= powers.sum(axis=-2, keepdims=True)
    return powers


def log_scores(probabilities: Array) -> Array:
    return np.log(probabilities + _LEAST_PROBABILITY)


class Scores(NamedTuple):
    """The held-out scores of one or more models, with a prior on the slope of each."""

    values: Array  # (models, L, n)
    slope_means: Array
    slope_sds: Array

    @classmethod
    def of_any_scale(cls, values: Array) -> "Scores":
        """A model's slope is expected to undo the spread of its scores."""
        values = values - values.mean(axis=1, keepdims=True)
        spreads = values.std(axis=(1, 2))
        units = np.divide(1, spreads, out=np.ones_like(spreads), where=spreads > 0)
        return cls(values, units / len(values), units * _FREE_SLOPE_SD / np.sqrt(len(values)))

    def joined(self, other: "Scores") -> "Scores":
        return Scores(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


class Noise(NamedTuple):
    """The odds of the flip from j to k by source s are pair_odds[j, k] * source_odds[s, k]."""

    slopes: Array  # (models,)
    shift: Array  # (L,)
    pair_odds: Array  # (L, L)
    source_odds: Array  # (sources, L)
    mode: Array  # where the search for it ended, and a like one may start

    def totals(self) -> Array:
        """(sources, L): the odds of every label for a true class, its own included."""
        return 1 + self.source_odds @ self.pair_odds.T

    def probabilities(self, scores: Array) -> Array:
        """Of the true class, before the given label is seen."""
        return softmax(np.tensordot(self.slopes, scores, 1) + self.shift[:, None])

    def chances(self, labels: Labels) -> Array:
        """The probability of each row's given label, for each true class."""
        odds = self.pair_odds.take(labels.given, axis=1) * self.source_odds[labels.sources, labels.given]
        odds[labels.given, np.arange(len(labels.given))] = 1
        return odds / self.totals().T.take(labels.sources, axis=1)

    def label_probabilities(self, scores: Array, labels: Labels) -> Array:
        """Of each label that the row's source might have given it."""
        unflipped = self.probabilities(scores) / self.totals().T.take(labels.sources, axis=1)
        return unflipped + (self.pair_odds.T @ unflipped) * self.source_odds.T.take(labels.sources, axis=1)

    def log_likelihoods(self, scores: Array, labels: Labels) -> Array:
        """(n,): of each given label, times the row's weight."""
        return labels.weights * np.log(
            (self.probabilities(scores) * self.chances(labels)).sum(axis=0) + _FLOOR
        )

    def posterior(self, scores: Array, labels: Labels) -> Array:
        return bayes(self.probabilities(scores), self.chances(labels), labels.given)


class Evidence(NamedTuple):
    """What the given labels say of themselves, before any checks."""

    scores: Scores
    noise: Noise
    labels: Labels  # with the weights and sources that the noise was fitted to
    posterior: Array
    # The posterior that the fit goes by. It also doubts honest rows that would ruin the model.
    trimming: Array


def bayes(probabilities: Array, chances: Array, given: Array) -> Array:
    """The probabilities of the true class, once the given label is seen."""
    joint = probabilities * chances
    joint[given, np.arange(len(given))] += 1e-300  # a label that nothing explains stands
    return joint / joint.sum(axis=0)


def _indicator(index: Array, size: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(index)), (index, np.arange(len(index)))), shape=(size, len(index)))


class NoiseFit:
    """The negative log posterior of a `Noise`.

    Its argument holds the slopes, shift, rate, pairs, sources and favours, each as a distance from the
    prior's mean in units of about a standard error. The rows with one source and label form a *cell*, and
    share their chances. What must be done for each row is done in float32, which takes half the time.
    """

    def __init__(self, scores: Scores, labels: Labels, sources: int) -> None:
        self._flips, self._slope_means = labels.possible_flips(), scores.slope_means
        classes, n = labels.classes, labels.weights.sum()
        cells = labels.sources * classes + labels.given
        order = np.argsort(cells, kind="stable")
        _, self._firsts, self._sizes = np.unique(cells[order], return_index=True, return_counts=True)
        self._cells, self._weights = labels.take(order[self._firsts]), labels.weights[order]
        values = scores.values - scores.values.max(axis=1, keepdims=True)
        self._values = values.take(order, axis=2).astype(np.float32)
        self._work = np.empty((2, *values.shape[1:]), np.float32)
        self._by_label = _indicator(self._cells.given, classes)
        self._by_source = _indicator(self._cells.sources, sources)
        self._usual_log_odds = np.log(USUAL_RATE / max(self._flips.sum(axis=1).max(), 1))
        self._deviates = np.arange(sources) != NO_SOURCE
        source_rows = np.bincount(labels.sources, labels.weights, sources)
        blocks: list[tuple[Array, Array]] = [  # each prior's spread, and the rows that bear on the parameter
            (scores.slope_sds, n * scores.values.var(axis=1).mean(axis=1)),
            (np.full(classes, SHIFT_SD), np.full(classes, 2 * n / classes)),
            (np.full(1, _RATE_SD), np.full(1, n)),
            (np.full(classes**2, _PAIR_SD), np.full(classes**2, n / classes**2)),
            (np.full(sources, SOURCE_SD), source_rows),
            (np.full(sources * classes, _FAVOUR_SD), np.repeat(source_rows / classes, classes)),
        ]
        self._ends = np.cumsum([len(sds) for sds, _ in blocks[:-1]])
        self.sds, rows = (np.concatenate(column) for column in zip(*blocks, strict=True))
        self.units = (_INFORMATION * rows + self.sds**-2) ** -0.5

    def noise(self, point: Array) -> Noise:
        classes = self._cells.classes
        slopes, shift, rate, pairs, sources, favours = np.split(point * self.units, self._ends)
        pairs = self._usual_log_odds + rate + pairs.reshape(classes, classes)
        sources = (sources[:, None] + favours.reshape(-1, classes)) * self._deviates[:, None]
        pair_odds, source_odds = (np.exp(np.minimum(logs, _MOST_LOG_ODDS)) for logs in (pairs, sources))
        return Noise(self._slope_means + slopes, shift, pair_odds * self._flips, source_odds, point)

    def _row_sums(self, noise: Noise) -> tuple[float, Array, Array, Array]:
        """The negative log likelihood, its gradients in the slopes and shift, and each cell's true classes."""
        logits, counts = self._work
        np.einsum("i,ijk->jk", noise.slopes.astype(np.float32), self._values, out=logits)
        logits += noise.shift.astype(np.float32)[:, None]
        probabilities = softmax(logits, out=logits)
        chances = noise.chances(self._cells).astype(np.float32)
        np.multiply(chances.repeat(self._sizes, axis=1), probabilities, out=counts)
        likelihoods = counts.sum(axis=0).astype(np.float64) + _FLOOR
        counts *= (self._weights / likelihoods).astype(np.float32)
        probabilities *= counts.sum(axis=0)
        residuals = np.subtract(probabilities, counts, out=probabilities)
        return (
            -self._weights @ np.log(likelihoods),
            self._values.reshape(len(self._values), -1) @ residuals.ravel(),
            residuals.sum(axis=1),
            np.add.reduceat(counts, self._firsts, axis=1).astype(np.float64),
        )

    def __call__(self, point: Array) -> tuple[float, Array]:
        noise, cells = self.noise(point), self._cells
        loss, slopes, shift, counts = self._row_sums(noise)

        # For the odds, the gradient is the flips that the table expects less those that the posterior holds.
        exposure = (self._by_source @ counts.T) / noise.totals()
        counts[cells.given, np.arange(len(cells.given))] = 0
        pairs = noise.pair_odds * (exposure.T @ noise.source_odds) - (self._by_label @ counts.T).T
        favours = noise.source_odds * (exposure @ noise.pair_odds)
        favours[cells.sources, cells.given] -= counts.sum(axis=0)
        favours *= self._deviates[:, None]

        gradient = np.concatenate(
            [slopes, shift, [pairs.sum()], pairs.ravel(), favours.sum(axis=1), favours.ravel()]
        )
        deviations = point * self.units / self.sds
        return loss + deviations @ deviations / 2, (gradient + deviations / self.sds) * self.units

    def best(self, near: Noise | None) -> Noise:
        lowest = -self._slope_means / self.units[: self._ends[0]]  # no slope is negative
        bounds = [(low, None) for low in lowest] + [(None, None)] * (len(self.units) - len(lowest))
        start = np.zeros(len(self.units)) if near is None else near.mode
        return self.noise(
            minimize(self, start, jac=True, method="L-BFGS-B", bounds=bounds, options=_SEARCH).x
        )


def fit_noise(scores: Scores, labels: Labels, sources: int = 0, near: Noise | None = None) -> Noise:
    """From the rows that have weight, for at least so many sources. A fit to like scores saves steps as `near`."""
    rows, sources = np.flatnonzero(labels.weights), max(labels.sources.max() + 1, FAR + 1, sources)
    scores, labels = scores._replace(values=scores.values.take(rows, axis=2)), labels.take(rows)
    return NoiseFit(scores, labels, sources).best(near)
