"""From held-out scores to the probability that each label is wrong.

    P(true class j | row)          = softmax(sum_i slope_i scores_i + shift)_j
    P(given label k | j, source s) = table[s, j, k]

A *flip* gives a row of the class j the label k. Its odds, against no flip, are
exp(rate + pair[j, k] + source[s] + favour[s, k]). All of these are fitted to the given labels at once. Overlap
between classes fades as the scores grow and flips do not, which tells them apart. Bayes' rule then gives each
row's posterior over its true class. Scores are (models, L, n), and other arrays over classes and rows are (L, n).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._support.types import Array
from .labels import FAR, NO_SOURCE, TINY_CLASS, Labels
from .priors import Prior, most_probable, softmax

USUAL_RATE = 0.05  # the prior's centre for the share of wrong labels

# Standard deviations of the priors, in log units.
SHIFT_SD = 1.5
SOURCE_SD = 1.5  # one source may be wrong 20 times as often as is usual, and so may all
_PAIR_SD = 2.5  # one pair may hold nearly all flips; with less, the search stops at a table without any
FAVOUR_SD = 1.0  # of a source's liking for one label
_SLOPE_SD = 3.0  # on scores of unit spread; a sharp model needs a slope of about 6
_LINE_SLOPE_SD = 0.6  # on scores from a fit of the same model, which only a penalty has shrunk

_INFORMATION = 0.05  # a row's usual Fisher information on a parameter
_LEAST_LIKELIHOOD = 1e-9  # of a row, so that one row cannot decide the fit
_LOWEST_SCORE = -1e6  # below the best class, so that an absurd row stays finite
_EM_STEPS = 50
_MOST_LOG_ODDS = 10.0  # it only keeps a trial step from overflowing


class Noise(NamedTuple):
    """The odds of the flip from j to k by the source s are pair_odds[j, k] * source_odds[s, k]."""

    slopes: Array  # (models,)
    shift: Array  # (L,)
    pair_odds: Array  # (L, L)
    source_odds: Array  # (sources, L)
    log_likelihood: float = 0.0  # of the labels that it was fitted to, less the priors' penalty

    def totals(self) -> Array:
        """(sources, L): the odds of every label for a true class, its own included."""
        return 1 + self.source_odds @ self.pair_odds.T

    def logits(self, scores: Array) -> Array:
        return np.tensordot(self.slopes, scores, 1) + self.shift[:, None]

    def probabilities(self, scores: Array) -> Array:
        """The probabilities of the true class, before the given label is seen."""
        logits = self.logits(scores)
        return softmax(logits, out=logits)

    def label_probabilities(self, scores: Array) -> Array:
        """The probability of each label that a row without a source might be given."""
        unflipped = self.probabilities(scores) / self.totals()[NO_SOURCE, :, None]
        return unflipped + self.pair_odds.T @ unflipped

    def chances(self, labels: Labels) -> Array:
        """The probability of each row's given label, for each true class."""
        sources = _tables(labels)
        odds = self.pair_odds.take(labels.given, axis=1) * self.source_odds[sources, labels.given]
        odds[labels.given, np.arange(len(labels.given))] = 1
        return odds / self.totals().T.take(sources, axis=1)

    def log_likelihoods(self, scores: Array, labels: Labels) -> Array:
        """The log likelihood of each row's given label."""
        return np.log((self.probabilities(scores) * self.chances(labels)).sum(axis=0) + _LEAST_LIKELIHOOD)

    def posterior(self, scores: Array, labels: Labels) -> Array:
        """The probabilities of the true class, once the given label is seen."""
        probabilities = self.probabilities(scores)
        posterior = bayes(probabilities, self.chances(labels), labels.given)
        if labels.by_rule.any():
            rows, prior = np.flatnonzero(labels.by_rule), probabilities @ labels.weights
            ratios = probabilities[:, rows] / prior[:, None]
            posterior[:, rows] = _posterior_by_rule(ratios, posterior[:, rows], labels.take(rows))
        return posterior


def _tables(labels: Labels) -> Array:
    """The source whose table each row follows. A rule's own table would only say that its label is certain."""
    return np.where(labels.by_rule, NO_SOURCE, labels.sources)


def _posterior_by_rule(ratios: Array, pooled: Array, labels: Labels) -> Array:
    """For sources that each give one label: what matters is the mix of true classes among the rows that each picks.

    EM finds that mix from the `ratios` P(class | row) / P(class), as for a shift in class priors. It starts from
    the `pooled` posterior, which also counts for a few rows, so that a small source is taken to be like the rest.
    """
    sums = _summing(labels.sources, labels.sources.max() + 1)
    usual = (sums @ pooled.T) / sums.sum(axis=1).clip(1)[:, None]
    posterior = pooled
    for _ in range(_EM_STEPS):
        mix = sums @ (posterior * labels.weights).T + TINY_CLASS * usual
        posterior = bayes(ratios, mix[labels.sources].T, labels.given)
    return posterior


def bayes(probabilities: Array, chances: Array, given: Array) -> Array:
    """The probabilities of the true class, once the given label is seen."""
    joint = probabilities * chances
    joint[given, np.arange(len(given))] += 1e-300  # a label that nothing explains stands
    return joint / joint.sum(axis=0)


def spreads(scores: Array) -> Array:
    """The usual size of each model's scores, or 1 if they are constant."""
    deviations = np.median(np.abs(scores - scores.mean(axis=1, keepdims=True)).mean(axis=1), axis=1)
    return np.where(deviations > 0, deviations, 1)


def _slope_prior(scores: Array, weight: float, log_odds: bool) -> Prior:
    """The slopes' prior: never negative, near 1 for scores that are `log_odds`, and else undoing their spread."""
    sizes, models = spreads(scores), len(scores)
    mean, sd = (
        (np.ones(1), _LINE_SLOPE_SD) if log_odds else (1 / sizes / models, _SLOPE_SD / sizes / models**0.5)
    )
    return Prior(mean, sd, _INFORMATION * weight * sizes**2, 0)


def _summing(index: Array, size: int) -> sp.csr_array:
    """The matrix that sums rows with the same index."""
    return sp.csr_array(
        (np.ones(len(index), np.float32), (index, np.arange(len(index)))), shape=(size, len(index))
    )


def fit_noise(scores: Array, labels: Labels, *, flips: bool = True, log_odds: bool = False) -> Noise:
    """The most probable `Noise`, by the rows that have weight. Without `flips`, every label is taken to be right."""
    classes, sources = labels.classes, max(labels.sources.max(), FAR) + 1
    rows, possible = np.flatnonzero(labels.weights), labels.possible_flips() & flips
    scores, labels = scores.take(rows, axis=2), labels._replace(sources=_tables(labels)).take(rows)
    # What must be done for each row is done in float32, which takes half the time.
    scores = (scores - scores.max(axis=1, keepdims=True)).clip(_LOWEST_SCORE).astype(np.float32)
    by_label, by_source = _summing(labels.given, classes), _summing(labels.sources, sources)
    named = (np.arange(sources) != NO_SOURCE)[:, None]

    def noise(slopes: Array, shift: Array, rate: Array, pair: Array, source: Array, favour: Array) -> Noise:
        pair_odds, source_odds = (
            np.exp(np.minimum(logs, _MOST_LOG_ODDS)) for logs in (rate + pair, (source + favour) * named)
        )
        return Noise(slopes, shift, pair_odds * possible, source_odds)

    def loss(*parameters: Array) -> tuple[float, list[Array]]:
        model = Noise._make(np.float32(each) for each in noise(*parameters))
        probabilities = model.probabilities(scores)
        counts = probabilities * model.chances(labels)
        likelihoods = counts.sum(axis=0, dtype=float) + _LEAST_LIKELIHOOD
        counts *= np.float32(labels.weights / likelihoods)
        residuals = probabilities * counts.sum(axis=0) - counts

        # For the odds, the gradient is the flips that the table expects less those that the posterior holds.
        exposure = (by_source @ counts.T) / model.totals()
        counts[labels.given, np.arange(len(rows))] = 0
        pair = model.pair_odds * (exposure.T @ model.source_odds) - (by_label @ counts.T).T
        favour = model.source_odds * (exposure @ model.pair_odds)
        np.subtract.at(favour, (labels.sources, labels.given), counts.sum(axis=0))
        favour *= named
        of_scores = [np.tensordot(scores, residuals, 2), residuals.sum(axis=1)]
        of_odds = [pair.sum(), pair, favour.sum(axis=1), favour]
        return -labels.weights @ np.log(likelihoods), of_scores + of_odds

    each_source = _INFORMATION * (by_source @ labels.weights)[:, None]
    whole = each_source.sum()
    usual = np.log(USUAL_RATE / max(possible.sum(axis=1).max(), 1))
    priors = [
        _slope_prior(scores, labels.weights.sum(), log_odds),
        Prior(np.zeros(classes), SHIFT_SD, 2 * whole / classes),
        Prior(np.full(1, usual), SOURCE_SD, whole),
        Prior(np.zeros((classes, classes)), _PAIR_SD, whole / classes**2),
        Prior(np.zeros((sources, 1)), SOURCE_SD, each_source),
        Prior(np.zeros((sources, classes)), FAVOUR_SD, each_source / classes),
    ]
    parameters, log_likelihood = most_probable(loss, priors)
    return noise(*parameters)._replace(log_likelihood=log_likelihood)
