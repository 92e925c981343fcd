"""Which labels are wrong, by any model's held-out scores and any checked rows."""

from typing import NamedTuple, Protocol

import numpy as np

from ..._support.types import Array
from .calibration import checked_posterior
from .labels import FAR, Labels, largest_of_each_class, one_hot
from .noise import Evidence, Noise, Scores

LEAST_ROWS = 30  # to learn anything from; below that, the priors decide
_CHECKED_SAY = 5  # unchecked rows that one checked row is worth in a fit; from 2 to 10 do about as well
_MOST_ASIDE = 0.9  # of a class; a rare label can be mostly wrong, but its class must not vanish
_CHANCE = 5.0  # nats; a likelihood ratio of e^5 comes from random labels less than once in 100


class Scorer(Protocol):
    def evidence(self) -> Evidence:
        """Held-out scores for the given labels, and the wrong labels that they show."""

    def fit(self, given: Array, say: Array) -> Scores:
        """Held-out scores from fits to these labels, in which each row counts `say` times."""


class Judgement(NamedTuple):
    posterior: Array  # (L, n): the probabilities of each row's true class
    aside: Array  # the unchecked rows that the fit leaves out
    targets: Array  # the posterior times a weight for each row, to calibrate on
    informative: bool  # whether the scores predict the labels better than their frequencies do


def final_say(labels: Labels, aside: Array) -> Array:
    """How many times each row counts in a fit to the corrected labels."""
    return np.where(labels.is_checked, _CHECKED_SAY, ~aside)


def unjudged(labels: Labels) -> Judgement:
    """Every label stands, unless it was corrected."""
    posterior = one_hot(labels.corrected, labels.classes)
    return Judgement(posterior, np.zeros(len(labels.given), dtype=bool), posterior, True)


def judged(scorer: Scorer, labels: Labels) -> Judgement:
    scores, noise, used, posterior, trimming = scorer.evidence()
    checked = labels.is_checked
    if checked.any():
        enough = np.count_nonzero(checked * labels.weights) >= LEAST_ROWS
        further = scorer.fit(labels.corrected, checked * 1) if enough else None
        posterior = checked_posterior(noise, scores, further, used._replace(weights=labels.weights))
        posterior[:, checked] = one_hot(labels.checked[checked], labels.classes)
        trimming = posterior
    doubt = labels.doubt(trimming)
    aside = largest_of_each_class(doubt, (doubt > 0.5) & ~checked, labels, _MOST_ASIDE)
    if checked.any():  # the models have not yet seen what the checks taught
        scorer.fit(labels.corrected, final_say(labels, aside))
    targets = trimming * (used.weights * (used.sources != FAR))
    return Judgement(posterior, aside, targets, _informative(scores, noise, used))


def _informative(scores: Scores, noise: Noise, labels: Labels) -> bool:
    rows = np.flatnonzero(labels.weights)
    labels = labels.take(rows)
    frequencies = np.bincount(labels.given, labels.weights) / labels.weights.sum()
    by_chance = labels.weights @ np.log(frequencies[labels.given])
    return bool(noise.log_likelihoods(scores.values[..., rows], labels).sum() > by_chance + _CHANCE)
