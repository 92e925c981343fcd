"""Input as people bring it. scikit-learn converts it; this module says which column is at fault."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from .._support import checks
from .._support.types import Array


class Rows(NamedTuple):
    """Checked data. If X is Dask's, y is the table that holds the targets and the weights."""

    X: Any
    y: Any
    weights: Array | None = None

    def counted(self) -> Array:
        """The rows whose weight is not 0. Only those are worth splitting."""
        return np.arange(self.y.shape[0]) if self.weights is None else np.flatnonzero(self.weights)

    def reweighted(self, classes: Array, factors: Array) -> "Rows":
        if checks.is_dask(self.X):
            return self._replace(y=self.y.reweighted(factors))
        return self._replace(
            weights=factors[checks.class_indices("y", self.y, classes)]
            * (1 if self.weights is None else self.weights)
        )

    def take(self, rows: Array) -> "Rows":
        return Rows(self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows])


def _missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA
        return True


def _fault(values: Array) -> str | None:
    if values.dtype.kind in "biu":
        return None
    for row in np.flatnonzero(~np.isfinite(values))[:1] if values.dtype.kind == "f" else range(len(values)):
        value = values[row]
        if _missing(value):
            return f"has a missing value (NaN) in row {row}: impute it or drop the row"
        try:
            if np.isinf(float(value)):
                return f"holds infinity in row {row}: all values must be finite"
        except (TypeError, ValueError):
            if isinstance(value, str | bytes):
                return f"holds text ({str(value)!r} in row {row}): encode it as numbers, for example with OneHotEncoder"
    return None


def _blame(X: Any) -> str | None:
    """The first column with text, a missing value or infinity, and what to do about it."""
    if sp.issparse(X):
        entries = X.tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))
        return (
            f"Column {entries.col[bad[0]]} of X holds NaN or infinity in row {entries.row[bad[0]]}."
            if len(bad)
            else None
        )
    if hasattr(X, "columns"):
        columns = (
            (name, np.asarray(X.iloc[:, j] if hasattr(X, "iloc") else X[name]))
            for j, name in enumerate(X.columns)
        )
    else:
        table = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
        if table.ndim != 2 or table.dtype.kind == "c":
            return None
        columns = ((j, column) for j, column in enumerate(table.T))
    for name, column in columns:
        if hasattr(X, "columns") and column.dtype.kind in "mM":
            return f"Column {name!r} of X holds dates or durations: convert it to numbers."
        if fault := _fault(column):
            return f"Column {name!r} of X {fault}."
    return None


def features(estimator: Any, X: Any, reset: bool, finite: bool = True) -> Any:
    """Unless `finite`, NaN is let through, for a caller that finds it itself and then asks again."""
    checks.in_memory("X", X)
    try:
        if hasattr(X, "columns") and any(
            str(kind).lower().startswith(("date", "time", "dur")) for kind in X.dtypes
        ):
            raise ValueError("X holds dates or durations: convert them to numbers.")
        return validate_data(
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


def target(estimator: Any, y: Any, name: str = "y") -> Array:
    """A 1-D target with nothing missing."""
    checks.in_memory(name, y)
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = y.toarray() if sp.issparse(y) and y.shape[1:] in ((), (1,)) else y
    if sp.issparse(y):
        raise ValueError(
            f"{name} is a sparse matrix of shape {y.shape}: it must have one value for each row."
        )
    raw = np.asarray(y).ravel()
    if raw.dtype.kind == "f":
        checks.finite(name, raw)
    elif raw.dtype.kind == "O" and any(map(_missing, raw)):
        row = next(row for row, value in enumerate(raw) if _missing(value))
        raise ValueError(f"{name} has a missing value (NaN) in row {row}: each row needs a target.")
    values = np.asarray(y)
    if values.dtype.kind == "O" and all(
        isinstance(value, int | float | np.number | np.bool_) for value in raw
    ):
        values = np.array(values.tolist())
    return column_or_1d(values, warn=True)


def labels(estimator: Any, y: Any, name: str = "y") -> Array:
    values = target(estimator, y, name)
    if values.dtype.kind not in "biu":  # those are labels whatever they hold, and the check sorts them
        check_classification_targets(values)
    return values
