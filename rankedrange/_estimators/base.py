"""What the estimators share: an all-or-nothing `fit`, checked rows, and linear scores."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning as SklearnConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._problems.base import LinearProblem, objective_of
from .._solver.options import Options
from .._solver.result import Result
from .._support import checks, reading
from .._support.reading import RowKeys
from .._support.types import Array, Limit, Matrix, MatrixLike
from .._support.warnings import ConvergenceWarning, RankedRangeWarning
from . import inputs
from .inputs import Rows
from .migrations import migrated


class _Unconverged(ConvergenceWarning, SklearnConvergenceWarning):
    """Caught by a filter for either package's `ConvergenceWarning`."""


def amount_set_aside(problem: LinearProblem) -> Limit:
    """An estimator's `m_`: one amount, or one for each class."""
    return problem.class_m or objective_of(problem).ranking.m


def best_classes(classes: Array, scores: Array) -> Array:
    """Each row's class with the highest score, from (n, L) scores or, for two classes, (n, 1)."""
    return classes[(scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)]


class Classifier(ClassifierMixin):
    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy. y may have any form that `fit` takes."""
        labels = inputs.labels(self, checks.vector("y", y))
        return super().score(
            X, labels, checks.row_weights("sample_weight", sample_weight, RowKeys.of(len(labels), X, y))
        )


class LinearEstimator(BaseEstimator):
    result_: Result

    def _keep(self, arguments: dict[str, object]) -> None:
        """Store a constructor's arguments. Each estimator lists its own, because scikit-learn reads the signature."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, X: Matrix, y: MatrixLike, **arguments: Any) -> list[RankedRangeWarning]:
        """Set the fitted attributes, and return the warnings. `arguments` are `_fit_whole`'s, and the rows' `keys`."""
        raise NotImplementedError

    def _training_features(self, X: MatrixLike) -> Matrix:
        return inputs.features(self, X, reset=True)

    def _fit_whole(self, X: MatrixLike, y: MatrixLike, **arguments: object) -> Self:
        """Fit a copy, and take over its state only if nothing goes wrong."""
        draft = copy.copy(self)
        features = draft._training_features(X)
        keys = RowKeys.of(inputs.row_count(features), X, y)
        reading.check_order("sample_weight", arguments.get("weights"), keys.labels)
        notes = draft._fit(features, y, keys=keys, **arguments)
        for note in notes:  # before the hand-over: a filter may turn a warning into an error
            warnings.warn(
                _Unconverged(*note.args) if isinstance(note, ConvergenceWarning) else note, stacklevel=3
            )
        self.__dict__ = draft.__dict__
        return self

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(migrated(type(self), state))

    def _rows(self, X: Matrix, y: MatrixLike, weights: ArrayLike | None, suffix: str = "") -> Rows:
        """Check y and the weights against an X that is checked already. `suffix` ends their names in errors."""
        targets = self._targets(y, "y" + suffix)
        checks.same_rows("y" + suffix, targets.shape[0], X.shape[0])
        return Rows(X, targets, checks.row_weights("sample_weight" + suffix, weights, X.shape[0]))

    def _training_rows_again(self, X: MatrixLike, y: MatrixLike, weights: ArrayLike | None) -> Rows:
        """The arguments of `fit`, checked once more for a fitted estimator, which is left as it is."""
        check_is_fitted(self)
        draft = copy.copy(self)  # reading notes the columns of X and of y
        features = draft._training_features(X)
        inputs.check_columns(self, X, features.shape[1])
        rows = draft._rows(features, y, weights)
        reading.check_order("sample_weight", weights, RowKeys.of(0, X, y).labels)
        return rows

    def _targets(self, y: MatrixLike, name: str) -> Matrix:
        if is_classifier(self):
            return inputs.labels(self, y, name)
        return checks.finite(name, inputs.target(self, y, name))

    def _held_out(
        self, X_val: MatrixLike | None, y_val: MatrixLike | None, sample_weight_val: ArrayLike | None
    ) -> Rows | None:
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("X_val and y_val must be given together, and sample_weight_val only with them.")
        reading.check_order("sample_weight_val", sample_weight_val, RowKeys.of(0, X_val, y_val).labels)
        return self._rows(inputs.features(self, X_val, reset=False), y_val, sample_weight_val, "_val")

    def _solver_options(self) -> dict[str, object]:
        """The parameters that `solve` shares."""
        options = {
            field.name: getattr(self, field.name) for field in fields(Options) if hasattr(self, field.name)
        }
        return options | ({"backend": "fastest"} if options.get("backend") == "auto" else {})

    def _store(self, result: Result) -> None:
        self.result_, self.n_iter_ = result, result.n_iter
        self.losses_, self.outlier_mask_ = result.losses, result.set_aside
        self.coef_, self.intercept_ = result.coef.copy(), copy.copy(result.intercept)
        if is_classifier(self):
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)

    def _scores(self, X: MatrixLike) -> Array:
        check_is_fitted(self)
        return inputs.features(self, X, reset=False) @ self.coef_.T + self.intercept_

    def _predicted(self, X: MatrixLike, finish: Callable[[Array], Array]) -> Array:
        return finish(self._scores(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
