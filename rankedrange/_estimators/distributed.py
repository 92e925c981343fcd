"""What lets an estimator take Dask arrays and frames. It leaves everything else to the classes after it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._support import checks
from .._support.types import Array, Matrix, MatrixLike
from .base import LinearEstimator
from .inputs import Rows, column_names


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
        if (names := column_names(X)) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        return X

    def _rows(self, X: Matrix, y: MatrixLike, weights: ArrayLike | None, suffix: str = "") -> Rows:
        if not checks.is_dask(X):
            return super()._rows(X, y, weights, suffix)
        from .._dask.table import Table

        return Rows(X, Table(X, y, weights, is_classifier(self)))

    def _predicted(self, X: MatrixLike, finish: Callable[[Array], Array]) -> Array:
        if not checks.is_dask(X):
            return super()._predicted(X, finish)
        from .._dask.predictions import lazy

        check_is_fitted(self)
        names, given = list(getattr(self, "feature_names_in_", ())), column_names(X)
        if names and given and given != names:
            raise ValueError(f"X has the columns {given}: they must be those of the fit, {names}.")
        return lazy(X, np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)]), finish)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """A classifier's accuracy, or a regressor's coefficient of determination."""
        if not checks.is_dask(X):
            checks.in_memory("y", y)
            return super().score(X, y, sample_weight)
        from .._dask.predictions import score

        return score(self.predict(X), y, sample_weight, is_classifier(self))

    def __getstate__(self) -> dict[str, object]:
        """Lazy vectors are left out, as they are from `result_`, which says so."""
        state = super().__getstate__()
        lazy = [name for name in ("losses_", "outlier_mask_") if checks.is_dask(state.get(name))]
        return state | {name: np.empty(0, dtype=state[name].dtype) for name in lazy}
