"""Signs that the line, and not the rows that miss it, is at fault. Each gives a sentence for a warning."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri, ndtri

from ..._support.types import Array
from .least_squares import least_squares
from .residuals import FALSE_ALARMS, Inliers, Sample
from .scale import candidate_variables
from .tails import with_tails

_FALSE_WARNINGS = 0.001  # the chance of each warning when the model is right
_LEAST_CURVE = 0.04  # of the residuals' variance: a curve that explains less changes their size by under 2%
_LEAST_SKEWNESS = 0.25  # of the kept rows; with less, the median is within a twentieth of a scale of the mean
# Quantiles, closer at the ends, where a curve leaves a line most.
_BINS = (0.05, 0.15, 0.35, 0.65, 0.85, 0.95)
_POOLED = 20  # rows of the usual variance, added to each bin to steady its own
_MANY = 3 * FALSE_ALARMS  # of the rows, set aside
_ADVICE = "so the model, not the rows, may be wrong"


def _curved(variables: Array, scores: Array) -> int | None:
    """The variable along which the scores' mean moves most, if that is both significant and much.

    It is an analysis of variance between bins of each variable, so a curve may have any form.
    """
    scores, most, found = (scores - scores.mean()) / scores.std(), _LEAST_CURVE * len(scores), None
    for number, (values, edges) in enumerate(
        zip(variables, np.quantile(variables, _BINS, axis=1).T, strict=True)
    ):
        bins = edges.searchsorted(values)
        counts, sums, squares = np.array([np.bincount(bins, scores**power) for power in range(3)])[
            :, np.unique(bins)
        ]
        between = sums**2 / counts
        within = (squares - between + _POOLED) / (counts - 1 + _POOLED)  # the scale may be off in a bin
        beyond_chance, statistic = between.sum() - len(sums), np.sum(between / within)
        if beyond_chance > most and statistic > chdtri(len(sums), _FALSE_WARNINGS / len(variables)):
            most, found = beyond_chance, number
    return found


def _skewed_side(scores: Array, kept: Array) -> int:
    """1 or -1 if most rows set aside lie on that side and the kept rows lean the same way; else 0."""
    if np.mean(~kept) < _MANY:
        return 0
    side, centred = int(np.sign(np.median(scores[~kept]))), scores[kept] - scores[kept].mean()
    skewness = np.mean(centred**3) / np.mean(centred**2) ** 1.5
    least = max(-ndtri(_FALSE_WARNINGS) * np.sqrt(6 / len(centred)), _LEAST_SKEWNESS)
    return side if side * skewness > least else 0


def misfit(sample: Sample, inliers: Inliers, names: Sequence[str]) -> str | None:
    """A curve or a skew in the residuals. Gross outliers have no say, however they lie."""
    scores = sample.residuals(inliers.theta) / inliers.relative
    near = with_tails(scores, sample.weights, inliers.kept)
    (design, y, weights), variances = sample.take(near), inliers.relative[near] ** 2
    # Weighted by precision, since the fit's own error would look like a curve among the least noisy rows.
    fit = least_squares(design, y, weights / variances, variances)
    variable = _curved(candidate_variables(design, inliers.theta)[1], fit.residuals / inliers.relative[near])
    if variable is not None:
        name = f"the feature {names[variable - 1]!r}" if variable else "the fitted value"
        return (
            f"The residuals follow a curve in {name}, {_ADVICE}. Try a transform, such as the logarithm of y "
            "or of a feature, or add squared terms. rr.plot.residuals draws them."
        )
    if side := _skewed_side(scores, inliers.kept):
        where, transform = ("above", "logarithm or the square root") if side > 0 else ("below", "square")
        return (
            f"The noise is skewed, and most rows set aside are its long tail {where} the line, {_ADVICE}. "
            f"Try a transform, such as the {transform} of y. rr.plot.residuals draws them."
        )
    return None
