"""From a least-trimmed-squares fit to the scale of the noise, and the rows that it does not explain.

A fit to the best half of the rows survives the other half being anything, but it is noisy, and so
is its scale. So rows are let back in for as long as the fit to the others predicts them, each within its own scale.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtr, chdtri, ndtri, stdtrit

from ..._data.distance import Distance, dense
from ..._support.types import Array, Matrix
from .geometry import column_means
from .least_squares import Fit, least_squares
from .scale import Shape, fit_shape

FALSE_ALARMS = 0.003  # of normal rows: 3 standard deviations, which keeps 97% of least squares' efficiency
CUTOFF = -float(ndtri(FALSE_ALARMS / 2))
_ROUNDS = 30  # the kept rows seldom change after ten
_SETTLED = 0.001  # of the rows: so few changes move no estimate
_SHAPE_ROWS = 5000  # fix a curve of the scale to a few percent
# In scales: the most that a residual counts for while rows set aside help to choose the curves.
_HINT = 2 * CUTOFF
_IMBALANCE = 3  # rows on one side for each on the other: chance seldom splits ten rows more unevenly
# A far row's standardised residual in the direction of a pull, and the suspicion that it adds. On average noise
# lowers the sum whatever its scale, and reaches the least suspicion in a few percent of fits at most.
_SUSPICION, _LEAST_SUSPICION = ((-1, 0, 1, 2), (-3, -2, 0, 1)), 6
_OVERFIT = 2.0  # by simulation: clean rows then stay out in about 1% of draws, from 10 x 1 to 120 x 40


class Sample(NamedTuple):
    """Distinct rows in standard units, with a mean weight of 1."""

    design: Matrix
    y: Array
    weights: Array

    def take(self, rows: Array) -> "Sample":
        return Sample(self.design[rows], self.y[rows], self.weights[rows])

    def residuals(self, theta: Array) -> Array:
        return self.y - self.design @ theta


class Inliers(NamedTuple):
    theta: Array
    kept: Array  # a mask of rows
    scale: float  # of a typical row
    relative: Array  # each row's scale over that
    shape: Shape

    def take(self, rows: Array) -> "Inliers":
        return self._replace(kept=self.kept[rows], relative=self.relative[rows])


class Units(NamedTuple):
    """What the features and the rounding of the data fix before any fit."""

    medians: Array
    leverage: Distance
    resolution: float  # a scale below this is the rounding of an exact fit


def _central_variance(share: float) -> float:
    """Of the central `share` of a standard normal variable."""
    return float(chdtr(3, chdtri(1, 1 - share)) / share)


def trimmed_scale(residuals: Array, weights: Array, share: float) -> float:
    """From the smallest `share` of the residuals; consistent if all are normal."""
    squares = np.square(residuals)
    kept = squares <= np.quantile(squares, share, weights=weights, method="inverted_cdf")
    return float(np.sqrt(np.average(squares[kept], weights=weights[kept]) / _central_variance(share)))


def _recentred(X: Matrix, residuals: Array, centre: Array, limit: float) -> Array:
    """The residuals, once each dummy's coefficient suits most of its own rows.

    Half of all rows may hold just one row of a rare category, and least trimmed squares fits that
    one exactly even if it is an outlier. `centre` holds the columns' medians.
    """
    residuals, columns = residuals.copy(), sp.csc_array(X) if sp.issparse(X) else X
    moved = column_means(X != 0) + (centre != 0) if sp.issparse(X) else column_means(centre != X)
    for j in np.flatnonzero((moved > 0) & (moved < 0.5)):
        column = dense(columns[:, [j]])[:, 0] - centre[j]
        rows = np.flatnonzero(column)
        shifted = residuals[rows] - np.median(residuals[rows] / column[rows]) * column[rows]
        if (np.abs(shifted) <= limit).sum() > (np.abs(residuals[rows]) <= limit).sum():
            residuals[rows] = shifted
    return residuals


def first_inliers(sample: Sample, start: Array, share: float, units: Units) -> Array:
    """Mask of the rows near `start`, which fits the best `share` of them."""
    residuals = sample.residuals(start)
    limit = CUTOFF * max(trimmed_scale(residuals, sample.weights, share), units.resolution)
    return np.abs(_recentred(sample.design[:, :-1], residuals, units.medians, limit)) <= limit


def fit_weights(weights: Array, relative: Array) -> Array:
    """Each row counts in inverse proportion to its scale.

    The inverse square is more precise if the line is right. If it is not, the quiet rows then decide alone: on
    diamond prices the held-out absolute error is 12% higher that way, and 13% higher with equal weights.
    """
    return weights / relative


def fit_scale(fit: Fit, weights: Array, relative: Array) -> float:
    """A typical row's scale, from the rows that have weight. Its square is unbiased if none were left out."""
    rows = weights > 0
    squares, expected = np.square(fit.residuals[rows] / relative[rows]), np.square(fit.spreads[rows])
    return float(np.sqrt(weights[rows] @ squares / (weights[rows] @ expected)))


def _cutoffs(kept: Array, rank: int) -> Array:
    """How many of its own standard deviations each row's residual may reach."""
    freedom = max(kept.sum() - rank, 2)
    # The kept rows were picked for fitting well, so their scale is too small: by more, the more rows were
    # passed over and the more parameters there are for each degree of freedom.
    widening = 1 + _OVERFIT * (1 - kept.mean()) * rank / freedom
    outside, inside = -widening * stdtrit([freedom, freedom - 1], FALSE_ALARMS / 2)
    # A kept row is part of the scale. This is the same test against the scale of the others.
    return np.where(kept, inside * np.sqrt(freedom / (freedom - 1 + inside**2)), outside)


def _reach(leverages: Array, threshold: float, scores: Array, fitted: Array) -> float:
    """The leverage up to which rows may have more than a typical row's scale.

    Far rows take their scale from the edge of the data, so it may be large. Noise puts them on both sides of the
    line. Bad leverage points agree on how it should shift or tilt, and letting in a few would draw it to them all.
    They begin where the suspicion, summed from the farthest row inwards, is highest.
    """
    far = np.flatnonzero(leverages > threshold)
    far = far[np.argsort(-leverages[far], kind="stable")]
    tilts = scores[far] * np.sign(fitted[far] - np.median(fitted))
    sums = np.interp([scores[far], -scores[far], tilts, -tilts], *_SUSPICION).cumsum(axis=1).max(axis=0)
    if sums.max(initial=0) < _LEAST_SUSPICION:
        return np.inf
    nearest = leverages[far[sums.argmax()]]
    return float(nearest + leverages[leverages < nearest].max(initial=0)) / 2


def _mirrored(scores: Array, kept: Array) -> Array:
    """Mask of the rows set aside that rows on the other side of the line balance, the nearest first.

    Wide noise lies on both sides of the line, and a cluster of outliers on one.
    """
    sides = [np.flatnonzero(~kept & side) for side in (scores > 0, scores < 0)]
    mask, pairs = np.zeros(len(kept), dtype=bool), min(map(len, sides))
    for rows in sides:
        mask[rows[np.argsort(np.abs(scores[rows]))[: _IMBALANCE * pairs]]] = True
    return mask


def _refitted_shape(
    sample: Sample, fit: Fit, scales: Array, rows: Array, voting: Array, kept: Array
) -> Shape:
    sizes = np.minimum(np.abs(fit.residuals) / fit.spreads, _HINT * scales)[rows]
    weights = np.square(fit.spreads[rows]).clip(max=1)
    return fit_shape(sample.design[rows], fit.theta, sizes, weights, voting[rows], kept[rows])


def find_inliers(sample: Sample, kept: Array, units: Units, rng: np.random.Generator) -> Inliers:
    """Refit and judge the rows in turn, from those `kept`.

    Where the noise is widest, most rows start outside, and those kept hardly show it. So at first the rows set
    aside help to choose the curves of the scale. Once that has settled, the kept rows must support them alone.
    Either time, leverage points have a say only after the other rows have shown that the scale varies.
    """
    design, y, weights = sample
    leverages, threshold = units.leverage.of(design[:, :-1]), units.leverage.threshold
    shuffled, constant = rng.permutation(len(y)), Shape.constant(design.shape[1])
    relative, shape = np.ones(len(y)), constant
    for hinted in (True, False):
        seen: set[bytes] = set()
        for turn in range(_ROUNDS):
            fit = least_squares(design, y, fit_weights(weights * kept, relative), relative**2)
            scale, varied = fit_scale(fit, weights * kept, relative), turn > 0 and shape.varies
            heard = (kept | _mirrored(fit.residuals / relative, kept) & hinted) & (leverages <= shape.reach)
            rows, voting = shuffled[heard[shuffled]][:_SHAPE_ROWS], (leverages <= threshold) | varied
            exact = scale <= units.resolution
            shape = constant if exact else _refitted_shape(sample, fit, scale * relative, rows, voting, kept)
            relative, errors = shape.of(design, leverages), fit.residuals / fit.spreads
            scale = fit_scale(fit, weights * kept, relative) / np.sqrt(_central_variance(1 - FALSE_ALARMS))
            if shape.varies:
                reach = _reach(leverages, threshold, errors / (scale * relative), y - fit.residuals)
                shape = shape._replace(reach=reach)
                relative = shape.of(design, leverages)
            explained = np.abs(errors) <= _cutoffs(kept, fit.rank) * max(scale, units.resolution) * relative
            settled = np.mean(explained != kept) <= _SETTLED and varied == shape.varies
            # Two rows that contradict each other would leave and return in turn. They stay.
            cycles = turn > 1 and explained.tobytes() in seen and explained.sum() >= kept.sum()
            seen.add(kept.tobytes())
            kept = explained
            if settled or cycles:
                break
    return Inliers(fit.theta, kept, scale, relative, shape)
