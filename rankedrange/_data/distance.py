"""How far rows lie from the bulk of the data, whatever the features' units.

The starts order rows by this distance, a whitening draws far rows in by it, and the robust estimators call it leverage.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._support.sizes import BLOCK_ENTRIES
from .._support.threads import map_blocks, serial_blas
from .._support.types import Array, Matrix
from .design import Design

_SAMPLE, _LEAST_SAMPLE = 3000, 300  # rows; the first fixes a median to about 2% of the spread
# Entries of a sample: it grows up to the first, and shrinks beyond the second.
_FEW_ENTRIES, _MANY_ENTRIES = 250_000, 1_000_000
_MOST_DECORRELATED = 256  # features; beyond that, a covariance costs more than the fit
_ROWS_EACH = 4  # for each feature, so that half of the rows fix a covariance
_STEPS = 2  # of concentration; later ones change few rows
_SHRINKAGE = 0.05  # added to each variance, so that a small step off collinear features is not infinitely far


def dense(X: Matrix) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


def nonzero_medians(sizes: Array) -> Array:
    """For each column of non-negative values, the median of those that are not 0; 0 if all are."""
    n, d = sizes.shape
    return np.sort(sizes.T, axis=1)[np.arange(d), n - 1 - np.count_nonzero(sizes, axis=0) // 2]


def robust_units(X: Any) -> tuple[Array, Array]:
    """Each column's lower median, and the median of its deviations that are not 0, as a dummy's mostly are."""
    if not sp.issparse(X):
        middle = (len(X) - 1) // 2
        centre = np.partition(X, middle, axis=0)[middle]
        return centre, nonzero_medians(np.abs(X - centre))
    columns = sp.csc_array(X, copy=True)
    columns.sum_duplicates()
    columns.eliminate_zeros()
    filled, sizes = np.diff(columns.indptr), np.abs(columns.data)
    sizes = np.append(sizes[np.lexsort((sizes, np.repeat(np.arange(len(filled)), filled)))], 0)
    centre, unit = np.zeros(len(filled)), sizes[np.where(filled, columns.indptr[:-1] + (filled - 1) // 2, -1)]
    if len(full := np.flatnonzero(filled >= X.shape[0] / 2)):  # the median of any other column is 0
        centre[full], unit[full] = robust_units(columns[:, full].toarray())
    return centre, unit


class Distance(NamedTuple):
    """|(x - centre) @ scale|, and the threshold beyond which a row is far."""

    centre: Array
    scale: Array  # (d, d), or (d,) for its diagonal
    threshold: float = np.inf

    def squares(self, design: Design) -> Array:
        if self.scale.ndim == 1:
            return design.squared_lengths(self.centre, self.scale)

        def task(rows: slice) -> Array:
            block = (design.dense(rows) - self.centre) @ self.scale
            return np.einsum("ij,ij->i", block, block)

        with serial_blas():
            return np.concatenate(list(map_blocks(task, design.n, size=BLOCK_ENTRIES // design.d + 1)))

    def of(self, X: Matrix) -> Array:
        return np.sqrt(self.squares(Design(X, checked=True)))

    def exceeded(self, X: Matrix) -> Array:
        return self.of(X) > self.threshold


def sample_size(row_size: float) -> int:
    """More rows where they are cheap, and fewer where they are so long that the medians' errors average out."""
    return int(np.clip(_SAMPLE, _FEW_ENTRIES / row_size, max(_MANY_ENTRIES / row_size, _LEAST_SAMPLE)))


def robust_distance(sample: Matrix) -> Distance:
    """From the medians, each feature in its own robust unit. If they are few, it is a Mahalanobis distance.

    A row can look ordinary in each feature and yet be far in a direction that correlated features rule out.
    Concentration steps, as in the MCD estimator, find those: the nearest half of the rows gives the covariance.

    A dummy is a feature with one value in half of the rows or more. That half would give it no variance, and every
    row with another value would be far. So its usual step never counts for more than one standard deviation.
    """
    n, d = sample.shape
    narrow = d <= min(_MOST_DECORRELATED, n / _ROWS_EACH)
    sample = (dense(sample) if narrow else sample).astype(np.float64, copy=False)
    centre, unit = robust_units(sample)
    scale = np.divide(1, unit, out=np.zeros_like(unit), where=unit > 0)
    if not narrow:
        return Distance(centre, scale)
    whitened = standard = (sample - centre) * scale
    added = np.diag(np.where(np.mean(standard == 0, axis=0) >= 0.5, 1, _SHRINKAGE))
    for _ in range(_STEPS):
        half = standard[np.argsort(np.square(whitened).sum(axis=1), kind="stable")[: (n + 1) // 2]]
        mean = half.mean(axis=0)
        with serial_blas():
            variances, axes = np.linalg.eigh((half - mean).T @ (half - mean) / len(half) + added)
            matrix = axes / np.sqrt(variances.clip(_SHRINKAGE))
            whitened = (standard - mean) @ matrix
    return Distance(centre + mean * unit, scale[:, None] * matrix)
