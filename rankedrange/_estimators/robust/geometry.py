"""Units for the features that outliers do not distort, and how far rows lie from the bulk.

The start search only needs an order of its own rows. Here distances are fitted objects with a
threshold, since they are also applied to new rows. Nothing depends on the features' own units.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.stats import median_abs_deviation

from ..._data.whitening import robust_units
from ..._support.threads import map_blocks
from ..._support.types import Array

_GROSS = 3.0  # times the upper quartile of the distances; honest heavy tails rarely reach it
_LEAST_UNIT = 0.2  # of a column's usual step: a dummy or a word in under 4% of the rows is not magnified
_CODE = 100.0  # steps; a dummy's spread beyond it comes from a code such as 99999
_MOST_DECORRELATED = 256  # features; beyond that, a covariance costs more than the fit
_SAMPLE = 3000  # rows; they fix a covariance well enough to rank distances
_CORE = 0.6  # the share of rows whose covariance is used
_STEPS = 6  # concentration steps, as in the MCD estimator; later ones change few rows
_SHRINKAGE = 0.01  # added to each variance, so that a rare category is not infinitely far
_FAR = 2.5  # robust standard deviations, the usual cut-off of reweighted estimators


def dense(X: Any) -> Array:
    return X.toarray() if sp.issparse(X) else X


def weighted(X: Any, weights: Array) -> Any:
    """Each row times its weight."""
    return sp.diags_array(weights) @ X if sp.issparse(X) else X * weights[:, None]


def column_means(X: Any) -> Array:
    return np.asarray(X.mean(axis=0, dtype=np.float64)).ravel()


class Distance(NamedTuple):
    """|(x - centre) @ scale|, and the threshold beyond which a row is far."""

    centre: Array
    scale: Array  # (d, d), or (d,) for its diagonal
    threshold: float = np.inf

    def of(self, X: Any) -> Array:
        implicit = sp.issparse(X) and self.scale.ndim == 1

        def task(rows: slice) -> Array:
            if implicit:  # zeros stay unstored
                block, centre = sp.csr_array(X[rows]) @ sp.diags_array(self.scale), self.centre * self.scale
                return (block * block).sum(axis=1) - 2 * (block @ centre) + centre @ centre
            block = dense(X[rows]) - self.centre
            block = block @ self.scale if self.scale.ndim == 2 else block * self.scale
            return np.einsum("ij,ij->i", block, block)

        entries = X.nnz / X.shape[0] if implicit else X.shape[1]
        return np.sqrt(np.concatenate(list(map_blocks(task, X.shape[0], 40 * entries))).clip(0))

    def exceeded(self, X: Any) -> Array:
        return self.of(X) > self.threshold


def _deviations(X: Any) -> Array:
    if not sp.issparse(X):
        return X.std(axis=0)
    return np.sqrt((column_means(X.multiply(X)) - column_means(X) ** 2).clip(0))


def _mostly_at(X: Any, centre: Array) -> Array:
    return (centre == 0) & (column_means(X != 0) < 0.5) if sp.issparse(X) else column_means(centre == X) > 0.5


def gross_distance(X: Any) -> Distance:
    """From the medians, in standard deviations of the rows that are not gross. Its threshold marks those."""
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


def standardised(X: Any, centre: Array, unit: Array) -> Any:
    """A copy of X in these units. Sparse data are not centred, so their `centre` must be 0."""
    if sp.issparse(X):
        scaled = sp.csr_array(X) @ sp.diags_array(1 / unit)
        return scaled.toarray() - centre / unit if centre.any() else scaled
    out = np.empty(X.shape, X.dtype)

    def task(rows: slice) -> None:
        np.divide(np.subtract(X[rows], centre, out=out[rows]), unit, out=out[rows])

    list(map_blocks(task, len(X), 40 * X.shape[1]))
    return out


def leverage(X: Any, gross: Distance, rng: np.random.Generator) -> Distance:
    """Robust Mahalanobis distance. With many features for the rows, their correlations are ignored.

    Real features have heavier tails than chi-squared allows, so the distances set their own threshold.
    """
    n, d = X.shape
    sample, distance = X if n <= _SAMPLE else X[np.sort(rng.choice(n, _SAMPLE, replace=False))], gross
    distances = distance.of(sample)
    if d <= min(_MOST_DECORRELATED, sample.shape[0] / 3):
        sample = dense(sample)
        for _ in range(_STEPS):
            core = sample[distances <= np.quantile(distances, _CORE) * (1 + 1e-9)]  # with every tie
            mean = column_means(core)
            core = (core - mean) * gross.scale
            variances, axes = np.linalg.eigh(core.T @ core / len(core))
            distance = Distance(mean, gross.scale[:, None] * axes / np.sqrt(variances.clip(0) + _SHRINKAGE))
            distances = distance.of(sample)
    roots = distances ** (2 / 3)  # nearly normal for normal features (Wilson and Hilferty)
    spread = median_abs_deviation(roots, scale="normal")
    tied = spread <= 1e-9 * roots.max()  # most rows are equally far, as with one dummy column
    return distance._replace(threshold=np.inf if tied else float(np.median(roots) + _FAR * spread) ** 1.5)
