"""What lets an estimator take Dask arrays and frames. It leaves everything else to the classes after it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from .._support import checks, reading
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
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = np.shape(X)[-1]
        if (names := reading.column_names(X)) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        return X

    def _rows(self, X: Matrix, y: MatrixLike, weights: ArrayLike | None, suffix: str = "") -> Rows:
        if not checks.is_dask(X):
            return super()._rows(X, y, weights, suffix)
        from .._dask.table import Table

        return Rows(X, Table(X, y, weights, is_classifier(self)))

    def _theta_for(self, X: MatrixLike) -> Array:
        """The coefficients, with the intercepts last, once X's columns have been checked."""
        check_is_fitted(self)
        names, given = list(getattr(self, "feature_names_in_", ())), reading.column_names(X)
        if names and given and given != names:
            raise ValueError(f"X has the columns {given}: they must be those of the fit, {names}.")
        return np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)])

    def _predicted(self, X: MatrixLike, finish: Callable[[Array], Array]) -> Array:
        if not checks.is_dask(X):
            return super()._predicted(X, finish)
        from .._dask.predictions import lazy

        return lazy(X, self._theta_for(X), finish)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """A classifier's accuracy, or a regressor's coefficient of determination."""
        if not checks.is_dask(X):
            checks.in_memory("y", y)
            return super().score(X, y, sample_weight)
        from .._dask.predictions import moments

        theta = self._theta_for(X)
        if is_classifier(self):
            found = moments(X, y, sample_weight, theta, partial(best_classes, self.classes_), _mistakes)
            return float((found.weight - found.error) / found.weight)
        found = moments(X, y, sample_weight, theta, np.ravel, _squared_errors)
        return float(1 - found.error / found.spread) if found.spread else float(found.error == 0)

    def __getstate__(self) -> dict[str, object]:
        """Lazy vectors are left out, as they are from `result_`, which says so."""
        state = super().__getstate__()
        lazy = [name for name in ("losses_", "outlier_mask_") if checks.is_dask(state.get(name))]
        return state | {name: np.empty(0, dtype=state[name].dtype) for name in lazy}
