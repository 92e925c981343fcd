"""The rows of a regression as every step of its fit takes them, and how finely their numbers were recorded."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._data.distance import robust_units
from ..._support.types import Array, Matrix
from ..copies import records, row_hashes, scrambled

_ROUNDINGS = 10  # a residual gathers a few rounding errors, from the data and from the fit
# Of y's spread: a residual is always rounding below the first, and never above the second.
_EXACT = 1e-11, 1e-4
_ROWS_EACH = 20  # for each parameter, at least, in a subsample


class Rounding(NamedTuple):
    """The errors with which the numbers were recorded, in standard units."""

    columns: Array  # of floating point, in each column of the design
    target: float  # of floating point, in y
    step: float  # between the values of a y that is a count, a rating or a rounded reading; otherwise 0

    @classmethod
    def of(cls, X: Matrix, units: Array, y: Array, unit: float, copies: Array) -> "Rounding":
        """From numbers as the user gave them, and their standard units. X may be some of the rows."""
        medians, spreads = robust_units(X)
        columns = np.finfo(X.dtype).eps * (np.abs(medians) + spreads) / units
        with np.errstate(over="ignore"):  # y has been converted, so only its values show what it was
            kind = np.float32 if np.array_equal(y, y.astype(np.float32)) else np.float64
        target = float(np.finfo(kind).eps) * (1 + float(np.median(np.abs(y))) / unit)
        return cls(np.append(columns, 0), target, _step_between(y, copies) / unit)

    def of_fit(self, theta: Array) -> float:
        """The residual that floating point alone leaves. A column adds to it only as far as the fit uses it."""
        return float(np.clip(_ROUNDINGS * (self.columns @ np.abs(theta) + self.target), *_EXACT))

    def tolerance(self, theta: Array, y: Array) -> Array:
        """The residual that each row may have even if most rows fit exactly."""
        return np.maximum(self.of_fit(theta) * (1 + np.abs(y)), 1.5 * self.step)  # one step, but not two


class Sample(NamedTuple):
    """Rows of positive weight. The features and y are centred on their medians and in standard units."""

    design: Matrix  # the features and a last column of ones, so that theta ends in the intercept
    y: Array
    weights: Array  # the user's, with a mean of 1
    copies: Array  # how many rows equal each, itself included. Together they are one row's worth of evidence
    rounding: Rounding

    @property
    def parameters(self) -> int:
        return int(self.design.shape[1])

    def take(self, rows: Array) -> "Sample":
        return Sample(self.design[rows], self.y[rows], self.weights[rows], self.copies[rows], self.rounding)

    def residuals(self, theta: Array) -> Array:
        return self.y - self.design @ theta

    def distinct(self, rows: Array | slice = slice(None)) -> int:
        """How many of these rows differ."""
        return round(float(np.sum(1 / self.copies[rows])))


def standard_design(X: Matrix, centre: Array, unit: Array) -> Matrix:
    """(X - centre) / unit in double precision, and a last column of ones.

    A sparse X stays sparse, since a column whose median is not 0 is at least half full already.
    """
    ones = np.ones((X.shape[0], 1))
    if not sp.issparse(X):
        return np.hstack([(X - centre) / unit, ones])
    centred = sp.csr_array(X, dtype=float) - sp.csr_array(ones) @ sp.csr_array(centre[None])
    return sp.hstack([centred @ sp.diags_array(1 / unit), ones], format="csr")


def keys_with_target(X: Matrix, y: Array) -> Array:
    """A number for each row, which its copies share. Fitted models store these."""
    return scrambled(row_hashes(X)) + row_hashes(y[:, None])


def count_copies(X: Matrix, y: Array) -> Array:
    """How many rows are copies of each, itself included. Rows that are equal by chance are not."""
    table = sp.hstack([X, y[:, None]], "csr") if sp.issparse(X) else np.c_[X, y]
    record = records(table, np.arange(len(y)), None)
    return np.bincount(record)[record]


def _step_between(y: Array, copies: Array) -> float:
    """The least distance between two values of y, if its values recur from row to row; otherwise 0."""
    values, places = np.unique(y, return_inverse=True)
    rows_each = np.bincount(places, 1 / copies).round()
    is_discrete = rows_each.mean() >= 2 and (rows_each >= 2).sum() >= 2
    return float(np.diff(values).min()) if is_discrete else 0.0


def subsample(rows: Array, enough: int, parameters: int, rng: np.random.Generator) -> Array:
    """The positions of `enough` random rows of this mask, or of more if there are many parameters."""
    rows, size = np.flatnonzero(rows), max(enough, _ROWS_EACH * parameters)
    return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))
