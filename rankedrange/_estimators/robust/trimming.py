"""The search for the rows that a line explains: where it starts, and when its answer cannot be trusted."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import fdtrc

from ..._problems.aorr import AoRRProblem
from ..._solver.solve import quiet_solve
from ..._support.threads import serial_blas
from ..._support.types import Array, Coefficients
from ..inputs import Rows
from .least_squares import least_squares
from .residuals import (
    FALSE_ALARMS,
    Inliers,
    Sample,
    Units,
    find_inliers,
    first_inliers,
    fit_scale,
    trimmed_scale,
)
from .scale import Shape

ALPHA = 1e-12  # in standard units; it only makes the minimiser unique when columns are collinear
_SPARE_ROWS = 4  # beyond twice the parameters; with fewer, the best half is all but interpolated
_START_ROWS, _START_ROWS_EACH = 10_000, 50  # enough for a start, in all and for each parameter
_START_STEPS = 5  # of DCA from the best start; later ones swap a few rows, and all are judged again anyway
_FEW_COPIES = 1.2  # of a row, on average; more cost what weights do
_MINORITY = 0.25  # of the rows; a fit to so few finds the good ones when they are outnumbered
_MINORITY_ROWS_EACH = 40  # for each parameter; with fewer, some quarter of any data fits closely by chance
_MINORITY_ROWS = 2000  # enough to compare two scales
_TIGHTER = 3.0  # times: such a minority's scale against the fit's. Normal noise gives at most about 2


class Tie(NamedTuple):
    """A value of y that so many rows share that a constant fits the best half."""

    rows: Array  # a mask
    won: bool


def least_rows(parameters: int) -> int:
    return 2 * parameters + _SPARE_ROWS


def subsample(rows: int, parameters: int, rng: np.random.Generator, enough: int = _START_ROWS) -> Array:
    size = max(enough, _START_ROWS_EACH * parameters)
    return np.arange(rows) if rows <= size else np.sort(rng.choice(rows, size, replace=False))


def distinct(sample: Sample) -> tuple[Sample, Array]:
    """Each row once, with the weight of all its copies; and each given row's place among those.

    Copies would vouch for each other, so that a line through a few rows seemed to fit many.
    """
    design, y, weights = sample
    if len(np.unique(y)) == len(y):
        return sample, np.arange(len(y))
    mix = np.random.default_rng(0).normal(size=design.shape[1])
    keys = design @ mix if sp.issparse(design) else (design * mix).sum(axis=1)  # BLAS may round copies apart
    _, first, places = np.unique(keys + 1j * y, return_index=True, return_inverse=True)
    order = np.argsort(first)
    places = np.argsort(order)[places]
    totals = np.bincount(places, weights)
    return sample.take(first[order])._replace(weights=totals / totals.mean()), places


def plain_fit(sample: Sample) -> Inliers:
    ones = np.ones(len(sample.y))
    fit = least_squares(*sample, ones)
    return Inliers(
        fit.theta, ones > 0, fit_scale(fit, sample.weights, ones), ones, Shape.constant(len(fit.theta))
    )


def _repeated(sample: Sample) -> Rows:
    """Without weights, if they only count a few copies: the solver's starts then take a fifth less time."""
    X, counts = sample.design[:, :-1], sample.weights / sample.weights.min()
    if counts.mean() > _FEW_COPIES or not np.allclose(counts, counts.round(), rtol=1e-12, atol=0):
        return Rows(X, sample.y, sample.weights)
    return Rows(X, sample.y).take(np.repeat(np.arange(len(counts)), counts.round().astype(int)))


def _trimmed_fit(sample: Sample, share: float, rng: np.random.Generator, **search: Any) -> Array:
    """Least trimmed squares on the best `share` of the rows. `search` holds more options for the solver."""
    X, y, weights = _repeated(sample)
    problem = AoRRProblem(X, y, 1.0, 1 - share, "squared", ALPHA, sample_weight=weights)
    result = quiet_solve(problem, "fastest", max_iter=_START_STEPS, random_state=rng, **search)[0]
    return np.append(result.coef, result.intercept)


def _from_best_half(
    sample: Sample, eligible: Array, units: Units, rng: np.random.Generator, verbose: bool
) -> Inliers:
    """All rows are judged, but only the `eligible` ones shape the start."""
    parameters, rows = sample.design.shape[1], np.flatnonzero(eligible)
    rows = rows[subsample(len(rows), parameters, rng)]
    share = (len(rows) + parameters + 1) // 2 / len(rows)  # the highest breakdown point
    start = _trimmed_fit(sample.take(rows), share, rng, verbose=verbose)
    with serial_blas():
        return find_inliers(sample, first_inliers(sample, start, share, units), units, rng)


def _beats_a_constant(sample: Sample, inliers: Inliers) -> bool:
    """The F-test of the kept rows' slopes."""
    kept = sample.take(inliers.kept)
    slopes, freedom = len(inliers.theta) - 1, max(len(kept.y) - len(inliers.theta), 1)
    total = kept.weights @ np.square(kept.y - np.average(kept.y, weights=kept.weights))
    left = kept.weights @ np.square(kept.residuals(inliers.theta))
    if np.ptp(kept.y) == 0 or left == 0:
        return bool(np.ptp(kept.y))
    return bool(fdtrc(slopes, freedom, max(total / left - 1, 0) * freedom / slopes) < FALSE_ALARMS)


def search(
    sample: Sample, units: Units, rng: np.random.Generator, verbose: bool
) -> tuple[Inliers, Tie | None]:
    """The rows that a line explains.

    Rows that share one y lie exactly on a flat line whatever their features, as at a floor, a cap or a common
    rating. If that line wins, the search starts again without them. It stands only if they are the majority
    and the features explain nothing.
    """
    inliers = _from_best_half(sample, np.ones(len(sample.y), dtype=bool), units, rng, verbose)
    if inliers.kept.all() or np.ptp(sample.y[inliers.kept]) > 0:
        return inliers, None
    tied = sample.y == sample.y[inliers.kept][0]
    if (~tied).sum() < least_rows(len(inliers.theta)):
        return inliers, Tie(tied, True)
    sloped = _from_best_half(sample, ~tied, units, rng, verbose)
    won = np.average(tied, weights=sample.weights) > 0.5 and not _beats_a_constant(sample, sloped)
    return inliers if won else sloped, Tie(tied, bool(won))


def _through_densest(theta: Array, sample: Sample) -> Coefficients:
    """The parallel line with the narrowest band that holds a minority of the rows."""
    residuals, size = np.sort(sample.residuals(theta)), int(_MINORITY * len(sample.y))
    first = np.argmin(residuals[size:] - residuals[:-size])
    return theta[:-1], theta[-1] + residuals[first + size // 2]


def looks_mostly_spoilt(sample: Sample, inliers: Inliers, rng: np.random.Generator) -> bool:
    """Outliers in the majority pass for wide noise, but the good rows then fit far better than it allows."""
    effective_rows = sample.weights.sum() ** 2 / np.square(sample.weights).sum()  # Kish's
    if effective_rows < _MINORITY_ROWS_EACH * len(inliers.theta):
        return False
    rows = subsample(len(sample.y), len(inliers.theta), rng, _MINORITY_ROWS)
    sample, inliers = sample.take(rows), inliers.take(rows)
    known = [_through_densest(inliers.theta, sample)]
    # None is screened, since random sets seldom lie in a minority.
    theta = _trimmed_fit(sample, _MINORITY, rng, known=known, screened=0)
    scores = sample.residuals(theta) / inliers.relative
    tight = np.abs(scores) <= np.quantile(np.abs(scores), _MINORITY)
    # A floor, a count or a rating does that without being spoilt.
    one_value = 2 * np.unique(sample.y[tight], return_counts=True)[1].max() > tight.sum()
    return not one_value and _TIGHTER * trimmed_scale(scores, sample.weights, _MINORITY) <= inliers.scale
