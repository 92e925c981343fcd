"""Input as people bring it. scikit-learn converts it; this module says which column is at fault."""

import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from .._support import checks
from .._support.types import Array, Matrix, MatrixLike
from .._support.warnings import RankedRangeWarning


class Rows(NamedTuple):
    """Checked data. If X is Dask's, y is the table that holds the targets and the weights."""

    X: Any  # dense, CSR or Dask's
    y: Matrix
    weights: Array | None = None

    @property
    def groups(self) -> Array | None:
        """Each row's label, if groups are what is ranked."""
        return None

    def reweighted(self, classes: Array, factors: Array) -> "Rows":
        """With a factor on each class's weights. In a label matrix, a row has the sum of its labels' factors."""
        if hasattr(self.y, "reweighted"):
            return self._replace(y=self.y.reweighted(factors))
        is_matrix = self.y.ndim == 2
        weights = self.y @ factors if is_matrix else factors[checks.class_indices("y", self.y, classes)]
        return self._replace(weights=weights if self.weights is None else weights * self.weights)

    def take(self, rows: Array) -> "Rows":
        return Rows(self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows])


class GroupedRows(Rows):
    """It still unpacks as (X, y, weights)."""

    labels: Array

    @classmethod
    def of(cls, rows: Rows, groups: Array) -> "GroupedRows":
        grouped = cls(*rows)
        grouped.labels = groups
        return grouped

    @property
    def groups(self) -> Array:
        return self.labels

    def reweighted(self, classes: Array, factors: Array) -> Rows:
        return self.of(super().reweighted(classes, factors), self.groups)

    def take(self, rows: Array) -> Rows:
        return self.of(super().take(rows), self.groups[rows])


def innermost(fitted: BaseEstimator) -> BaseEstimator:
    """The model inside any nest of pipelines and searches."""
    if isinstance(fitted, Pipeline):
        return innermost(fitted[-1])
    return innermost(fitted.best_estimator_) if hasattr(fitted, "best_estimator_") else fitted


def column_names(table: object) -> list[object]:
    """Those of a frame, or none. Arrow alone means the data by `columns`."""
    return list(getattr(table, "column_names" if hasattr(type(table), "column_names") else "columns", ()))


def _refuse_dates(X: MatrixLike) -> None:
    """Some frames would turn them into numbers in silence."""
    if names := column_names(X):
        kinds = X.dtypes if hasattr(X, "dtypes") else getattr(getattr(X, "schema", None), "types", ())
        for name, kind in zip(names, kinds, strict=False):
            if str(kind).lower().startswith(("date", "time", "dur")):
                raise ValueError(f"Column {name!r} of X holds dates or durations: convert it to numbers.")


def is_missing(value: object) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA
        return True


def _fault(values: Array) -> str | None:
    with suppress(TypeError, ValueError):
        if np.isfinite(values.astype(float)).all():
            return None
    for row, value in enumerate(values):
        if is_missing(value):
            return f"has a missing value (NaN) in row {row}: impute it or drop the row"
        try:
            if np.isinf(float(value)):
                return f"holds infinity in row {row}: all values must be finite"
        except (TypeError, ValueError):
            if isinstance(value, str | bytes):
                return f"holds text ({str(value)!r} in row {row}): encode it as numbers, for example with OneHotEncoder"
    return None


def _blame(X: MatrixLike) -> str | None:
    """The first column with text, a missing value or infinity, and what to do about it."""
    if sp.issparse(X):
        entries = sp.coo_array(X)
        bad = np.flatnonzero(~np.isfinite(entries.data))
        if len(bad) == 0:
            return None
        return f"Column {entries.col[bad[0]]} of X holds NaN or infinity in row {entries.row[bad[0]]}."
    table = np.asarray(X, dtype=None if hasattr(X, "shape") else object)
    if table.ndim != 2 or table.dtype.kind == "c":
        return None
    for name, column in zip(column_names(X) or range(table.shape[1]), table.T, strict=True):
        if fault := _fault(column):
            return f"Column {name!r} of X {fault}."
    return None


def features(estimator: BaseEstimator, X: MatrixLike, reset: bool, finite: bool = True) -> Matrix:
    """Unless `finite`, NaN is let through, for a caller that finds it itself and then asks again."""
    checks.in_memory("X", X)
    _refuse_dates(X)
    try:
        checked = validate_data(
            estimator,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=finite,
        )
    except (TypeError, ValueError) as error:
        if blame := _blame(X):
            raise ValueError(blame) from error
        raise
    names = column_names(X) if reset else []
    if names and all(isinstance(name, str) for name in names) and not hasattr(estimator, "feature_names_in_"):
        warnings.warn(
            f"This scikit-learn cannot read the column names of this {type(X).__name__}, so columns are matched "
            "by position. Upgrade to scikit-learn 1.9 to have them checked.",
            RankedRangeWarning,
            stacklevel=2,
        )
    return checked


def target(estimator: BaseEstimator, y: MatrixLike | None, name: str = "y") -> Array:
    """A 1-D target with nothing missing. Numbers held as objects become plain ones."""
    checks.in_memory(name, y)
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if sp.issparse(y) and np.shape(y)[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} is a sparse matrix of shape {np.shape(y)}: it must have one value for each row."
        )
    values = checks.dense(y)
    if values.dtype.kind == "O":
        if missing := [row for row, value in enumerate(values.flat) if is_missing(value)]:
            raise ValueError(
                f"{name} has a missing value (NaN) in row {missing[0]}: each row needs a target."
            )
        if all(isinstance(value, int | float | np.number | np.bool_) for value in values.flat):
            values = np.array(values.tolist())
    if values.dtype.kind == "f":
        checks.finite(name, values.ravel())
    return column_or_1d(values, warn=True)


def labels(estimator: BaseEstimator, y: MatrixLike | None, name: str = "y") -> Array:
    values = target(estimator, y, name)
    if values.dtype.kind not in "biu":  # those are labels whatever they hold, and the check sorts them
        check_classification_targets(values)
    return values
