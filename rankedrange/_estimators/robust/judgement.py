"""Which rows to set aside, and which labels to call wrong. Each step asks held-out scores for evidence.

1. Does the model explain the labels better with flips than without? If not, every row stays.
2. If it does, the rows that look flipped are set aside. They may only be rows that the model cannot fit.
3. Do flips still help once curves are allowed? Only then are labels called wrong.
4. Checked rows revise both answers.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.stats import rankdata

from ..._support.types import Array
from .checked import revised
from .curves import Curves
from .labels import FAR, LEAST_ROWS, Labels, one_hot
from .noise import USUAL_RATE, Noise, bayes, fit_noise
from .priors import softmax

UNSEEN_RATE = 0.01  # of labels that may be wrong although nothing shows it
_EVIDENCE = 1.0, 2.0  # nats of held-out likelihood: in any case, and for each class beyond the first
_MOST_AUC_LOST = 0.05  # a model that loses more has given up a part of some class, and not scattered rows
_MOST_ASIDE = 0.9  # of a class; a rare label can be mostly wrong, but its class must not vanish
_CHECKED_COUNT = 5  # unchecked rows that one checked row is worth in a fit; from 2 to 10 do about as well


class Scorer(Protocol):
    """A model on folds. Its held-out scores are (models, L, n)."""

    labels: Labels  # with the weights that it goes by, and any far rows as a source

    def plain(self) -> Array:
        """The scores of fits that trust every label."""

    def tolerant(self) -> Array:
        """The scores of fits that allow for wrong labels."""

    def refit(self, given: Array, counts: Array, trimmed: bool) -> Array:
        """The scores of fits to these labels, each `counts` times, with the settings of the plain or tolerant fits."""


class Judgement(NamedTuple):
    posterior: Array  # (L, n): the probabilities of each row's true class
    aside: Array  # the unchecked rows that the fit leaves out
    trimmed: bool = False  # whether step 1 found evidence
    curve_gain: float = 0.0  # the nats a row by which curves predict the labels better than the model


def unjudged(labels: Labels) -> Judgement:
    """Every label stands, unless it was corrected."""
    return Judgement(one_hot(labels.corrected, labels.classes), np.zeros(len(labels.given), dtype=bool))


def final_counts(labels: Labels, aside: Array) -> Array:
    """How many times each row counts in a fit to the corrected labels."""
    return np.where(labels.is_checked, _CHECKED_COUNT, ~aside)


def judged(scorer: Scorer, labels: Labels, curves: Callable[[], Curves] | None) -> Judgement:
    """The four steps. `curves` fits the curved models, if X allows any."""
    plain, tolerant = scorer.plain(), scorer.tolerant()
    used, noise = scorer.labels, fit_noise(tolerant, scorer.labels)
    labels = used._replace(weights=labels.weights)
    trimmed, curve_gain = _worth_trimming(plain, tolerant, noise, used), 0.0
    scores = noise.logits(tolerant) if trimmed else plain.mean(axis=0)
    posterior = trimming = unaccused(scores, labels)
    if trimmed:
        trimming = noise.posterior(tolerant, labels)
        if curves is None:
            accusing = trimming if shows_flips(noise, tolerant, used) else None
        else:
            accusing, curve_gain = _beside_curves(curves(), plain, tolerant, trimming, labels)
        posterior = posterior if accusing is None else accusing

    if labels.is_checked.any():
        further = [scores]
        if np.count_nonzero(labels.is_checked * labels.weights) >= LEAST_ROWS:
            further += [*scorer.refit(labels.corrected, labels.is_checked * 1, trimmed)]
        posterior, trimming = (revised(each, np.array(further), labels) for each in (posterior, trimming))
    doubt = np.maximum(labels.doubt(trimming), labels.doubt(posterior))
    aside = labels.most_doubted(doubt, (doubt > 0.5) & ~labels.is_checked, _MOST_ASIDE)
    return Judgement(posterior, aside, trimmed, curve_gain)


def _needed(classes: float) -> float:
    """The evidence for flips that chance rarely gives."""
    return _EVIDENCE[0] + _EVIDENCE[1] * (classes - 1)


def _worth_trimming(plain: Array, tolerant: Array, noise: Noise, labels: Labels) -> bool:
    """Whether the tolerant fits with flips predict the labels clearly better than the plain ones, and rank as well.

    The more of a class would go, the more evidence it takes: a weak signal can be read as a class mostly flipped.
    """
    rival = fit_noise(plain, labels, flips=False)
    if noise.log_likelihood < fit_noise(tolerant, labels, flips=False).log_likelihood + _needed(1):
        return False  # any gain is not from the flips
    sample = labels.take(rows := np.flatnonzero(labels.weights))
    plain, tolerant = plain[..., rows], tolerant[..., rows]
    doubted = sample.doubt(noise.posterior(tolerant, sample)) > 0.5
    going, sizes = (np.bincount(sample.given, sample.weights * each, sample.classes) for each in (doubted, 1))
    kept = 1 - np.minimum(going / sizes.clip(1e-300), _MOST_ASIDE)
    if noise.log_likelihood < rival.log_likelihood + _needed(np.sum(1 / kept)):
        return False
    return _auc(rival, plain, sample) - _auc(noise, tolerant, sample) < _MOST_AUC_LOST


def _auc(noise: Noise, scores: Array, labels: Labels) -> float:
    """The chance that a near row ranks above one with another label, by the probability of its own."""
    rows = np.flatnonzero(labels.sources != FAR)
    labels, sizes = labels.take(rows), np.bincount(labels.given[rows])[labels.given[rows]]
    ranks = labels.of_given(rankdata(noise.label_probabilities(scores[..., rows]), axis=1))
    return float(np.mean((ranks - (sizes + 1) / 2) / (len(rows) - sizes).clip(1)))


def shows_flips(noise: Noise, scores: Array, labels: Labels, margin: float = 0.0) -> bool:
    """Whether these flips explain the labels so much better than none that labels may be called wrong."""
    evidence = noise.log_likelihood - fit_noise(scores, labels, flips=False).log_likelihood
    return evidence > _needed(labels.classes) + margin


def _beside_curves(
    curves: Curves, plain: Array, tolerant: Array, posterior: Array, labels: Labels
) -> tuple[Array | None, float]:
    """The posterior by a blend of the model and the curves, if its flips still help; and the curves' gain a row.

    On large data the curves see a sample. They judge the other doubted rows too only if they add to the model.
    """
    straight, rows = np.vstack([plain, tolerant]), np.flatnonzero(curves.weights)
    sample = labels._replace(weights=curves.weights).take(rows)
    blend = np.vstack([straight[..., rows], curves.scores(rows)])
    noise = fit_noise(blend, sample)
    gain = max(noise.log_likelihood - fit_noise(straight[..., rows], sample).log_likelihood, 0)
    # The more misfit the curves have mended, the more they may have left, and that passes for flips.
    if not shows_flips(noise, blend, sample, margin=gain**0.5):
        return None, gain / len(rows)
    if gain > _needed(labels.classes):
        rows = np.union1d(rows, np.flatnonzero(labels.doubt(posterior) > USUAL_RATE))
        blend = np.vstack([straight[..., rows], curves.scores(rows)])
    posterior = posterior.copy()
    posterior[:, rows] = noise.posterior(blend, labels.take(rows))
    return posterior, gain / len(sample.given)


def unaccused(scores: Array, labels: Labels) -> Array:
    """The posterior without evidence of flips: no doubt exceeds `UNSEEN_RATE`, and the (L, n) scores order them.

    Every class is taken to be mislabelled equally often, and a wrong label to be drawn by the labels' frequencies.
    With two classes, or classes of one size, that is the order of the given label's probability. A table fitted
    without evidence would often spend the whole list on the wrong class.
    """
    frequencies = np.bincount(labels.given, labels.weights, labels.classes) / labels.weights.sum()
    marks = labels.marks
    drawn = (labels.classes - 1) * frequencies[labels.given] / (1 - frequencies[:, None])
    ordering = bayes(softmax(scores), np.where(marks, 1, drawn), labels.given)
    return (1 - UNSEEN_RATE) * marks + UNSEEN_RATE * ordering
