"""Bad rows that pass for wide noise, but show themselves by pulling the line one way.

A slipped unit in a feature, or a y from the wrong row, gives residuals of every size, so no gap parts such rows
from the good ones. But they lie above the line at one end of it and below it at the other. Wide noise lies on
both sides at each end, and skewed noise or a bend lies on the same side at both ends.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ..._support.types import Array
from .least_squares import least_squares
from .residuals import IMBALANCE, NEARBY, Reweighting, Verdict
from .sample import Sample, subsample
from .scale import directions_of
from .trimming import FALSE_ALARMS

_ROWS = 5000  # hold enough large residuals to show a pull that matters
_LARGE = 2.5  # robust standard deviations, the usual cutoff of reweighted least trimmed squares
_MEDIAN_SIZE = ndtri(0.75)  # of standard normal noise
_REFITS = 3  # without the large residuals; later ones hardly move the line


def _has_floor_and_cap(sample: Sample) -> bool:
    return all(sample.distinct(sample.y == end) > 1 for end in (sample.y.min(), sample.y.max()))


def _central_line(sample: Sample, factors: Array, theta: Array) -> tuple[Array, float]:
    """Refit the line without its large residuals. Return it, and the robust standard deviation about it."""
    sizes = np.abs(sample.residuals(theta)) / factors
    for _ in range(_REFITS):
        fit = least_squares(sample, (sizes <= _LARGE * np.median(sizes) / _MEDIAN_SIZE) / factors)
        sizes = np.abs(fit.residuals) / factors
    return fit.theta, float(np.median(sizes) / _MEDIAN_SIZE)


def _leaning(places: Array, signs: Array, copies: Array) -> Array:
    """For each column of `places`, a normal score of how the signs rise with it, at the end where they do so less.

    `places` are variables less their medians. The score is 0 unless both ends lean clearly, and the same way.
    """
    pulls = np.stack([places.clip(max=0), places.clip(min=0)]) * signs[:, None]
    up, down = pulls.clip(min=0).sum(axis=1), -pulls.clip(max=0).sum(axis=1)
    is_clear = (up > IMBALANCE * down).all(axis=0) | (down > IMBALANCE * up).all(axis=0)
    scores = (up - down)[:, is_clear] / np.sqrt(copies @ np.square(pulls))[:, is_clear]
    leaning = np.zeros(len(is_clear))
    leaning[is_clear] = np.sign(scores[0]) * np.abs(scores).min(axis=0)
    return leaning


def tilting_rows(reweighting: Reweighting, verdict: Verdict, rng: np.random.Generator) -> Array:
    """Mask of the rows with a large residual that pull the line one way, if a sign test finds such a pull.

    The test tries the fitted value and each feature. It uses one scale for all rows, since a varying scale
    may have grown to fit the bad ones.
    """
    sample, near, factors = reweighting.sample, reweighting.near, verdict.noise.factors
    rows = subsample(verdict.kept, _ROWS, sample.parameters, rng)
    kept, none = sample.take(rows), np.zeros_like(near)
    # Good rows lean too if y is heaped at one value or at both of its ends, as a rating is.
    if not verdict.noise.scale or reweighting.tied.any() or _has_floor_and_cap(kept):
        return none
    theta, scale = _central_line(kept, factors[rows], verdict.fit.theta)
    residuals = sample.residuals(theta)
    limits = np.maximum(_LARGE * scale * factors, sample.rounding.tolerance(theta, sample.y))
    is_gross = ~verdict.kept & (~near | (np.abs(residuals) > NEARBY * scale * factors))
    large = (np.abs(residuals) > limits) & ~is_gross

    directions, tested = directions_of(theta), subsample(large, _ROWS, sample.parameters, rng)
    medians = np.median(kept.design @ directions, axis=0)
    places = sample.design[tested] @ directions - medians
    leaning = _leaning(places, np.sign(residuals[tested]), sample.copies[tested])
    best = np.abs(leaning).argmax()
    # By chance, both ends lean this far with the square of one end's probability, either way, in any variable.
    if 2 * len(leaning) * ndtr(-abs(leaning[best])) ** 2 > FALSE_ALARMS:
        return none
    return large & (leaning[best] * (sample.design @ directions[:, best] - medians[best]) * residuals > 0)
