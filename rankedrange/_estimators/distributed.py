"""What lets an estimator take Dask arrays and frames. It leaves everything else to the classes after it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from .._support import checks
from .._support.reading import RowKeys
from .._support.types import Array, Matrix, MatrixLike
from . import inputs
from .base import LinearEstimator, best_classes
from .inputs import Rows


def _mistakes(y: Array, predicted: Array) -> tuple[Array, Array]:
    labels = inputs.labels(BaseEstimator(), y)
    unique_labels(labels, predicted)  # refuses words against numbers
    return np.zeros(len(y)), labels != predicted


def _squared_errors(y: Array, predicted: Array) -> tuple[Array, Array]:
    values = checks.finite("y", y)
    return values, np.square(values - predicted)


class TakesDask(LinearEstimator):
    def _training_features(self, X: MatrixLike) -> Matrix:
        if not checks.is_dask(X):
            return super()._training_features(X)
        if self.early_stopping:
            raise ValueError(
                "early_stopping cannot split Dask data. Pass rows in memory as X_val and y_val instead."
            )
        inputs.note_columns(self, X, np.shape(X)[-1])
        return X

    def _rows(self, X: Matrix, y: MatrixLike, weights: ArrayLike | None, suffix: str = "") -> Rows:
        if not checks.is_dask(X):
            return super()._rows(X, y, weights, suffix)
        from .._dask.table import Table

        return Rows(X, Table(X, y, weights, is_classifier(self)))

    def _theta_for(self, X: MatrixLike) -> Array:
        """The coefficients, with the intercepts last, once X's columns have been checked."""
        check_is_fitted(self)
        inputs.check_columns(self, X, np.shape(X)[-1])
        return np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)])

    def _predicted(self, X: MatrixLike, finish: Callable[[Array], Array]) -> Array:
        if not checks.is_dask(X):
            return super()._predicted(X, finish)
        from .._dask.predictions import lazy

        return lazy(X, self._theta_for(X), finish)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """A classifier's accuracy, or a regressor's coefficient of determination."""
        if not checks.is_dask(X):
            targets = self._targets(checks.vector("y", y), "y")
            weights = checks.row_weights("sample_weight", sample_weight, RowKeys.of(len(targets), X, y))
            return super().score(X, targets, weights)
        from .._dask.predictions import moments

        theta = self._theta_for(X)
        if is_classifier(self):
            found = moments(X, y, sample_weight, theta, partial(best_classes, self.classes_), _mistakes)
            return float((found.weight - found.error) / found.weight)
        found = moments(X, y, sample_weight, theta, np.ravel, _squared_errors)
        return float(1 - found.error / found.spread) if found.spread else float(found.error == 0)

    def __getstate__(self) -> dict[str, object]:
        """Lazy vectors are left out, as they are from `result_`."""
        return {name: value for name, value in super().__getstate__().items() if not checks.is_dask(value)}

    def __getattr__(self, name: str) -> Any:
        if name in ("losses_", "outlier_mask_") and "result_" in vars(self):
            raise AttributeError(
                f"{name} was left out when this fit to Dask data was stored: it needs the data."
            )
        return object.__getattribute__(self, name)
