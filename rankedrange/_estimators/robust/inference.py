"""Standard errors and prediction intervals, from what a fit keeps of its rows: a covariance and some quantiles."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..._support.types import Array, Matrix
from .least_squares import BLOCK, MOST_INVERTED, Inverse, gram, least_squares, quadratic_forms
from .residuals import CUTOFF, Sample, fit_weights
from .tails import quantiles, with_tails

_WINDOW = 0.5  # scales on either side of the cutoff, within which the noise's density there is counted
_LEAST_SLOPE = 0.5  # of the estimating equations; a few rows near the cutoff must not make errors unbounded
_UNDEFINED = 1e-7  # of an estimate's length: with more along a free direction, the rows do not determine it
_LEAST_SPREAD = 1e-4  # of a residual, or its inverse: a row that no other predicts says nothing of errors
_TINY = np.finfo(float).tiny
_QUANTILES = 201  # of the errors are stored, evenly spaced in normal scores


class Estimates(NamedTuple):
    """For the intercept and then each coefficient. NaN where the rows do not determine it."""

    std_errors: Array
    freedom: Array

    def columns(self, values: Array, level: float) -> dict[str, Array]:
        reach = stdtrit(self.freedom, (1 + level) / 2) * self.std_errors
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has errors of 0
            p_values = 2 * stdtr(self.freedom, -np.abs(values) / self.std_errors)
        return {
            "coef": values,
            "std_error": self.std_errors,
            "low": values - reach,
            "high": values + reach,
            "p_value": p_values,
        }


class Errors(NamedTuple):
    """What a prediction misses by: the line's own uncertainty, and the distribution of standardised errors."""

    covariance: Array  # of theta, in squared scales: (p, p), or with too many features a mean for all rows
    shares: Array
    quantiles: Array
    freedom: int

    def spreads(self, design: Matrix, relative: Array) -> Array:
        """The standard deviation of each new row's error, in units of a typical row's scale."""
        line = quadratic_forms(design, self.covariance) if self.covariance.ndim else self.covariance
        return np.sqrt(relative**2 + line)

    def central(self, level: float) -> Array:
        """The ends of the central `level` of the errors. Beyond the rows seen, a tail goes on as Student's t."""
        scores, wanted = stdtrit(self.freedom, self.shares), stdtrit(self.freedom, (1 + level) / 2)
        within, median = min(wanted, scores[-1]), np.interp(0, scores, self.quantiles)
        ends = np.interp([-within, within], scores, self.quantiles)
        return median + (ends - median) * (wanted / within if within else 1)


def _error_quantiles(errors: Array, weights: Array, kept: Array) -> tuple[Array, Array]:
    rows = np.flatnonzero(with_tails(errors, weights, kept))
    rows, extreme = rows[np.argsort(errors[rows])], ndtri(1 / (len(rows) + 1))
    shares = ndtr(np.linspace(extreme, -extreme, _QUANTILES))
    return shares, quantiles(errors[rows], weights[rows], shares)


def _sandwich(sample: Sample, pulls: Array, scores: Array, spreads: Array, kept: Array) -> Estimates:
    """For estimates whose errors are `pulls.T @ design.T @ (weights * scores)`, summed over the kept rows.

    Each row's squared residual stands for its own variance, so the noise may be unequal in any way.
    The degrees of freedom are Satterthwaite's: few where few rows decide an estimate, as for a rare category.

    Trimming adds to the error, since rows cross the cutoff c as the line moves, and push it further. With the density
    f of the absolute scores, the estimating equation's slope is 1 - c f(c) / (the share kept): 0.97 for normal noise.
    """
    # The fit absorbs part of a row's noise, and all of it if the row is alone in a category. The scale stands in.
    absorbed = (1 - np.square(spreads)).clip(0)
    squares = np.square(scores * kept) * (1 + absorbed) + absorbed**2 * kept
    borderline = np.abs(np.abs(scores) - CUTOFF) < _WINDOW
    sums, fourth = np.zeros((3, pulls.shape[1])), np.zeros(pulls.shape[1])
    for rows in np.array_split(np.flatnonzero(kept | borderline), len(kept) * len(pulls) // BLOCK + 1):
        shares = np.square(sample.design[rows] @ pulls * sample.weights[rows, None])
        sums += np.stack([squares[rows], kept[rows], borderline[rows]]) @ shares
        fourth += kept[rows] * np.square(1 - absorbed[rows] ** 2) @ np.square(shares)
    variances, totals, at_cutoff = sums
    slopes = 1 - CUTOFF * at_cutoff / (2 * _WINDOW) / totals.clip(_TINY)
    return Estimates(np.sqrt(variances) / slopes.clip(_LEAST_SLOPE), totals**2 / fourth.clip(_TINY))


def infer(
    sample: Sample, kept: Array, scale: float, relative: Array, origin: Array
) -> tuple[Estimates, Errors]:
    """`relative` is each row's scale over `scale`. The intercept is the fitted value at the features `origin`."""
    design, y, given = sample
    weights, parameters = fit_weights(given * kept, relative), design.shape[1]
    fit = least_squares(design, y, weights, relative**2)
    freedom = int(kept.sum()) - fit.rank
    scores = fit.residuals / (scale * relative) if scale else np.zeros(len(y))
    rows = kept if freedom == 0 else (fit.spreads > _LEAST_SPREAD) & (fit.spreads < 1 / _LEAST_SPREAD)
    tails = _error_quantiles((scores / fit.spreads)[rows], given[rows], kept[rows])
    if parameters > MOST_INVERTED + 1 or freedom == 0:
        unknown = np.full(parameters, np.nan)
        return Estimates(unknown, unknown), Errors(np.array(fit.rank / max(freedom, 1)), *tails, freedom)

    inverse, directions = Inverse.of(gram(design, weights)), np.eye(parameters, k=-1)
    directions[0] = np.append(origin, 1)
    lengths = np.linalg.norm(directions, axis=1)
    directions /= lengths[:, None]
    errors, each = _sandwich(sample, inverse.determined @ directions.T, scores, fit.spreads, kept)
    undefined = np.linalg.norm(directions @ inverse.free, axis=1) > _UNDEFINED
    estimates = Estimates(np.where(undefined, np.nan, errors * lengths * scale), each.clip(1, freedom))
    return estimates, Errors(inverse.sandwich(design, weights, relative**2), *tails, freedom)
