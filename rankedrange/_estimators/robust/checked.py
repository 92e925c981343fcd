"""What checked rows teach about the rest.

Labels from people and from rules go wrong in ways that depend on the features, which a table of flips cannot
express. So the checked rows fit P(true class | scores, given label, source) directly, as a correction to the
posterior without them. That holds however the rows were picked, as long as the pick looked only at those three.
"""

import numpy as np

from ..._support.types import Array
from .labels import NO_SOURCE, Labels, one_hot
from .noise import FAVOUR_SD, SHIFT_SD, SOURCE_SD, spreads
from .priors import Prior, most_probable, softmax

_SLOPE_SD = 1.0
_TRUST_SD = 5.0  # of the given label's bonus: labels that looked 99% right may be right half of the time
_SUREST = 1e-4  # a posterior below this says no more


def revised(posterior: Array, scores: Array, labels: Labels) -> Array:
    """The posterior, as the checked rows revise it. `scores` are any models' held-out ones.

    Answers that are all corrections were picked by their outcome, so they say nothing of the other rows.
    """
    if (labels.checked == labels.given).any():
        posterior = _corrected(posterior, scores, labels)
    return np.where(labels.is_checked, one_hot(labels.checked, labels.classes), posterior)


def _corrected(posterior: Array, scores: Array, labels: Labels) -> Array:
    stack = np.concatenate([np.log(posterior + _SUREST)[None], scores / spreads(scores)[:, None, None]])
    rows, sources = np.flatnonzero(labels.is_checked), labels.sources.max() + 1
    own, known = labels.take(rows), stack[..., rows]
    answers, marks = one_hot(own.checked, own.classes) * own.weights, own.marks

    def probabilities(stack: Array, labels: Labels, *parameters: Array) -> Array:
        slopes, shift, pair, trust, source = parameters
        bonus = trust + source[labels.sources] * (labels.sources != NO_SOURCE)
        return softmax(np.tensordot(slopes, stack, 1) + shift + pair[:, labels.given] + labels.marks * bonus)

    def loss(*parameters: Array) -> tuple[float, list[Array]]:
        fitted = probabilities(known, own, *parameters)
        residuals = fitted * own.weights - answers
        of_bonus = own.of_given(residuals)
        of_sources = np.bincount(own.sources, of_bonus * (own.sources != NO_SOURCE), sources)
        gradients = [np.tensordot(known, residuals, 2), residuals.sum(axis=1), residuals @ marks.T]
        return -np.vdot(answers, np.log(fitted)), [*gradients, of_bonus.sum(), of_sources]

    priors = [
        Prior(np.eye(len(stack))[0], _SLOPE_SD),
        Prior(np.zeros((labels.classes, 1)), SHIFT_SD),
        Prior(np.zeros((labels.classes, labels.classes)), FAVOUR_SD),
        Prior(np.zeros(1), _TRUST_SD),
        Prior(np.zeros(sources), SOURCE_SD),
    ]
    return probabilities(stack, labels, *most_probable(loss, priors)[0])
