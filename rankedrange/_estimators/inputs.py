"""What scikit-learn's contract adds to `reading`: the columns of the fit, and the checks of X and y."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from .._support import checks, reading
from .._support.types import Array, Matrix, MatrixLike

_LEAST_SAMPLE = 500  # rows; they fix a standard deviation to about 3%


class Rows(NamedTuple):
    """Checked data. If X is Dask's, y is the table that holds the targets and the weights."""

    X: Any  # dense, CSR or Dask's
    y: Any
    weights: Array | None = None
    groups: Array | None = None  # each row's label, if groups are what is ranked

    @property
    def size(self) -> float:
        """How many rows these stand for. Weights count as copies, but small ones do not make the rows fewer."""
        if reading.is_dask(self.X):
            return max(self.y.total, self.y.counted)
        if self.weights is None:
            return self.X.shape[0]
        return max(float(self.weights.sum()), int(np.count_nonzero(self.weights)))

    @property
    def used(self) -> Array:
        """The positions of the rows that have any weight."""
        return np.arange(self.y.shape[0]) if self.weights is None else np.flatnonzero(self.weights)

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(self.y.shape[0]) if self.weights is None else self.weights

    def reweighted(self, classes: Array, factors: Array) -> "Rows":
        """With a factor on each class's weights. In a label matrix, a row has the sum of its labels' factors."""
        if reading.is_dask(self.X):
            return self._replace(y=self.y.reweighted(factors))
        is_matrix = self.y.ndim == 2
        weights = self.y @ factors if is_matrix else factors[checks.class_indices("y", self.y, classes)]
        return self._replace(weights=weights if self.weights is None else weights * self.weights)

    def take(self, rows: Array) -> "Rows":
        """The rows at these positions."""
        return Rows(*(None if part is None else part[rows] for part in self))

    def sample(self, entries: float) -> "Rows":
        """Rows that have weight, in memory: all of them, or about so many entries' worth, always the same."""
        if reading.is_dask(self.X):
            X, (y, weights), _ = self.y.sample
            return Rows(X, y if self.y.classes is None else self.y.classes[y], weights).sample(entries)
        n, rows = self.X.shape[0], self.used
        if len(rows) > (size := max(int(entries * n / max(self.X.size, 1)), _LEAST_SAMPLE)):
            rows = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
        return self if len(rows) == n else self.take(rows)


def row_count(X: Any) -> int:
    """The rows of a matrix, a frame or a sequence."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def innermost(fitted: BaseEstimator) -> BaseEstimator:
    """The model inside any nest of pipelines and searches."""
    if isinstance(fitted, Pipeline):
        return innermost(fitted[-1])
    return innermost(fitted.best_estimator_) if hasattr(fitted, "best_estimator_") else fitted


def note_columns(estimator: BaseEstimator, X: object, count: int | None) -> None:
    """Set `n_features_in_` to the `count` of X's columns, if it has any, and `feature_names_in_` if they are text."""
    names = reading.column_names(X)
    for stale in ("n_features_in_", "feature_names_in_", "_column_labels"):
        vars(estimator).pop(stale, None)
    if count is not None:
        estimator.n_features_in_ = count
    if names and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)
    elif names:  # such as numbers, which scikit-learn does not count as names
        vars(estimator)["_column_labels"] = names


def check_columns(estimator: BaseEstimator, X: object, count: int | None) -> None:
    """Refuse an X whose columns, `count` in number, are not those of the fit."""
    given = reading.column_names(X)
    if not given or reading.is_pandas(X):  # every version of scikit-learn reads these, and has its own words
        validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
    names = list(getattr(estimator, "feature_names_in_", ()))
    are_others = names and given != names and any(isinstance(name, str) for name in given)
    fitted = names or getattr(estimator, "_column_labels", [])
    if are_others or reading.column_order("X", given, fitted, "the fit") is not None:
        raise ValueError(
            f"X has the columns {given}: they must be those of the fit, {fitted}, in that order."
        )
    if count != (expected := getattr(estimator, "n_features_in_", count)):
        raise ValueError(
            f"X has {count} features, but {type(estimator).__name__} is expecting {expected} features as input."
        )


def _check_finite(X: Matrix, names: list[object]) -> None:
    with np.errstate(all="ignore"):  # half the mean of finite numbers cannot overflow
        suspects = np.flatnonzero(~np.isfinite(X @ np.full(X.shape[1], 0.5 / X.shape[1], X.dtype)))
    if len(suspects):
        entries = sp.coo_array(X[suspects[:1]])
        first = np.isfinite(entries.data).argmin()
        column, row = int(entries.col[first]), suspects[0]
        fault = (
            f"has a missing value (NaN) in row {row}: impute it or drop the row"
            if np.isnan(entries.data[first])
            else f"holds infinity in row {row}: all values must be finite"
        )
        raise ValueError(f"Column {names[column] if names else column!r} of X {fault}.")


def features(estimator: BaseEstimator, X: MatrixLike, reset: bool) -> Matrix:
    """X as finite floats, dense or CSR. With `reset` its columns become those of the fit; else they must be."""
    matrix = check_array(reading.matrix("X", X), "csr", ensure_all_finite=False, estimator=estimator)
    (note_columns if reset else check_columns)(estimator, X, matrix.shape[1])
    _check_finite(matrix, reading.column_names(X))
    return matrix


def target(estimator: BaseEstimator, y: MatrixLike | None, name: str = "y") -> Array:
    """A 1-D target with nothing missing."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    values = reading.vector(name, y) if sp.issparse(y) else column_or_1d(reading.array(name, y), warn=True)
    return checks.complete(name, values)


def labels(estimator: BaseEstimator, y: MatrixLike | None, name: str = "y") -> Array:
    """A `target` of class labels."""
    values = target(estimator, y, name)
    if values.dtype.kind not in "biu":  # those are labels whatever they hold
        check_classification_targets(
            checks.present_labels(name, values)[:1] if values.dtype.kind in "OU" else values
        )
    return values
