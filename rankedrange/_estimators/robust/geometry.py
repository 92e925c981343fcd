"""Units for the features that outliers do not distort, and the thresholds beyond which a row is far."""

import numpy as np
import scipy.sparse as sp
from scipy.stats import median_abs_deviation

from ..._data.distance import Distance, dense, robust_distance, robust_units, sample_size
from ..._support.types import Array, Matrix

_GROSS = 3.0  # times the upper quartile of the distances; honest heavy tails rarely reach it
_LEAST_UNIT = 0.2  # of a column's usual step: a dummy or a word in under 4% of the rows is not magnified
_CODE = 100.0  # steps; a dummy's spread beyond it comes from a code such as 99999
_FAR = 2.5  # robust standard deviations, the usual cut-off of reweighted estimators


def weighted(X: Matrix, weights: Array) -> Matrix:
    """Each row times its weight."""
    return sp.diags_array(weights) @ X if sp.issparse(X) else X * weights[:, None]


def column_means(X: Matrix) -> Array:
    return np.asarray(X.mean(axis=0, dtype=np.float64)).ravel()


def _deviations(X: Matrix) -> Array:
    if not sp.issparse(X):
        return X.std(axis=0)
    return np.sqrt((column_means(sp.csr_array(X).power(2)) - column_means(X) ** 2).clip(0))


def _mostly_at(X: Matrix, centre: Array) -> Array:
    return (centre == 0) & (column_means(X != 0) < 0.5) if sp.issparse(X) else column_means(centre == X) > 0.5


def gross_distance(X: Matrix) -> Distance:
    """The distance from the medians, in standard deviations of the rows that are not gross. Its threshold marks those.

    These are the units of the fit and its penalty, so they are standard deviations, as scikit-learn's would be.
    """
    X = X.astype(np.float64, copy=False)
    centre, step = robust_units(X)
    varies = step > 0
    step = np.where(varies, step, np.where(centre == 0, 1, np.abs(centre)))
    # A column that mostly sits on its median has no robust scale: its rare values are all that it has.
    unit = np.where(_mostly_at(X, centre), _deviations(X).clip(_LEAST_UNIT * step, _CODE * step), step)
    for last in (False, False, True):
        distances = Distance(centre, 1 / unit).of(X)
        threshold = _GROSS * float(np.quantile(distances, 0.75)) or np.inf
        if not last:
            spread = np.maximum(_deviations(X[distances <= threshold]), _LEAST_UNIT * step)
            unit = np.where(varies, spread, step)
    return Distance(centre, 1 / unit, threshold)


def standardised(X: Matrix, centre: Array, unit: Array) -> Matrix:
    """A copy of X in these units. It stays sparse if `centre` is 0."""
    if sp.issparse(X) and not centre.any():
        return sp.csr_array(X) @ sp.diags_array(1 / unit)
    return (dense(X) - centre) / unit


def leverage(X: Matrix, gross: Distance, rng: np.random.Generator) -> Distance:
    """The robust distance, with a threshold.

    Real features have heavier tails than chi-squared allows, so the rows that are not `gross` set that themselves.
    """
    n = X.shape[0]
    size = sample_size(max(X.size / n, 1))
    sample = X if n <= size else X[np.sort(rng.choice(n, size, replace=False))]
    distance = robust_distance(sample)
    distances = distance.of(sample)[~gross.exceeded(sample)]
    roots = distances ** (2 / 3)  # nearly normal for normal features (Wilson and Hilferty)
    spread = median_abs_deviation(roots, scale="normal")
    tied = spread <= 1e-9 * roots.max()  # most rows are equally far, as with one dummy column
    return distance._replace(threshold=np.inf if tied else float(np.median(roots) + _FAR * spread) ** 1.5)
