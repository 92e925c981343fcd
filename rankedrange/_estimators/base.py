"""What the estimators share: an all-or-nothing `fit`, the call to the solver, and linear scores."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning as SklearnConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._backends.base import Backend
from .._problems.base import LinearProblem
from .._solver.options import Options
from .._solver.result import Result
from .._support import checks, reading
from .._support.reading import RowKeys
from .._support.types import Array, Coefficients, Limit, Matrix, MatrixLike, Seed
from .._support.warnings import ConvergenceWarning, RankedRangeWarning
from . import folds, inputs
from .inputs import Rows
from .migrations import migrated
from .weights import ClassTotals, auto_m, solve_with_class_weights

Init: TypeAlias = str | Result | Coefficients

# The remedies that warnings may name.
WORDS = {
    "validate": "keep the best model on the way, with early_stopping=True or with X_val and y_val",
    "resume": "set warm_start=True and fit again",
}


class _Unconverged(ConvergenceWarning, SklearnConvergenceWarning):
    """Caught by a filter for either package's `ConvergenceWarning`."""


def amount_set_aside(problem: LinearProblem) -> Limit:
    """An estimator's `m_`: one amount, or one for each class."""
    return problem.class_m or problem.function.ranking.m


def best_classes(classes: Array, scores: Array) -> Array:
    """From (n, L) scores, or from (n, 1) for two classes."""
    return classes[(scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)]


class Classifier(ClassifierMixin):
    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy. y may have any form that `fit` takes."""
        return super().score(X, inputs.labels(self, checks.vector("y", y)), sample_weight)


class LinearEstimator(BaseEstimator):
    result_: Result

    def _keep(self, arguments: dict[str, object]) -> None:
        """Store a constructor's arguments. Each estimator lists its own, because scikit-learn reads the signature."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, X: Matrix, y: MatrixLike, **arguments: Any) -> list[RankedRangeWarning]:
        raise NotImplementedError

    def _training_features(self, X: MatrixLike) -> Matrix:
        return inputs.features(self, X, reset=True)

    def _fit_whole(self, X: MatrixLike, y: MatrixLike, **arguments: object) -> Self:
        """Fit a copy, and take over its state only if nothing goes wrong."""
        draft = copy.copy(self)
        features = draft._training_features(X)
        keys = RowKeys.of(features.shape[0] if hasattr(features, "shape") else len(features), X, y)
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
        """X has been checked already."""
        targets = self._targets(y, "y" + suffix)
        checks.same_rows("y" + suffix, targets.shape[0], X.shape[0])
        return Rows(X, targets, checks.row_weights("sample_weight" + suffix, weights, X.shape[0]))

    def _targets(self, y: MatrixLike, name: str) -> Matrix:
        return inputs.labels(self, y, name) if is_classifier(self) else inputs.target(self, y, name)

    def _held_out(
        self, X_val: MatrixLike | None, y_val: MatrixLike | None, sample_weight_val: ArrayLike | None
    ) -> Rows | None:
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("X_val and y_val must be given together, and sample_weight_val only with them.")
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


class SingleFit(LinearEstimator):
    """One problem and one solve, with warm starts and early stopping."""

    warm_start: bool
    early_stopping: bool
    validation_fraction: float
    random_state: Seed
    backend: str | Backend
    tol: float | None
    _words: ClassVar[dict[str, str]] = WORDS

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: MatrixLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit to X of shape (n, d) and y. If it fails, the estimator is left as it was.

        A row of `sample_weight` 3 counts as that row three times over. Given `X_val` and `y_val`, the
        fit keeps the iterate that does best on them, and holds out none of its own rows.
        """
        return self._fit_whole(X, y, weights=sample_weight, held_out=(X_val, y_val, sample_weight_val))

    def make_problem(self, rows: Rows, k: float, m: Limit) -> LinearProblem:
        """The problem that this estimator poses on checked rows, with this range over them."""
        raise NotImplementedError

    def _range(self, rows: Rows) -> tuple[float, Limit, list[RankedRangeWarning]]:
        """k and m over the rows, with "auto" resolved."""
        if not isinstance(self.m, str):
            return self.k, self.m, []
        return self.k, *auto_m(self.m, self.k, ClassTotals.of(rows.y, rows.weights, is_classifier(self)))

    def _describe(self, problem: LinearProblem) -> None:
        """Set the attributes that come from the problem."""
        self.k_, self.m_ = problem.function.ranking.k, amount_set_aside(problem)
        if problem.classes is not None:
            self.classes_ = problem.classes

    def fit_checked(self, rows: Rows, **options: object) -> list[RankedRangeWarning]:
        """One solve on checked rows, with `options` over the estimator's own. It returns its warnings."""
        k, m, notes = self._range(rows)
        options = self._solver_options() | {"words": self._words} | options
        problem, result, said = solve_with_class_weights(
            self.make_problem, rows, k, m, getattr(self, "class_weight", None), options
        )
        self._store(result)
        self._describe(problem)
        self.n_features_in_ = problem.d
        return notes + said

    def _fit(self, X: Matrix, y: MatrixLike, **arguments: Any) -> list[RankedRangeWarning]:
        rows = self._given_rows(X, y, arguments)
        held, options, train = self._held_out(*arguments["held_out"]), self._warm_start(rows), None
        if checks.flag("early_stopping", self.early_stopping) and held is None:
            train, test = self._split(rows)
            held = rows.take(test)
        notes = self.fit_checked(rows if train is None else rows.take(train), validation=held, **options)
        if train is not None:  # so that both line up with the rows that the user passed
            self.losses_ = self.make_problem(rows, 1.0, 0).losses(self.result_.coef, self.result_.intercept)
            self.outlier_mask_ = np.zeros(X.shape[0], dtype=bool)
            self.outlier_mask_[train] = self.result_.set_aside
        return notes

    def _given_rows(self, X: Matrix, y: MatrixLike, arguments: Mapping[str, ArrayLike | None]) -> Rows:
        return self._rows(X, y, arguments["weights"])

    def _warm_start(self, rows: Rows) -> dict[str, object]:
        earlier = getattr(self, "result_", None) if checks.flag("warm_start", self.warm_start) else None
        if earlier is None or earlier.status == "collapsed":  # all losses tie there, and DCA would stay
            return {}
        problem = self.make_problem(rows, 1.0, 0)
        if problem.classes is not None and problem.classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"warm_start needs the earlier classes, {self.classes_.tolist()}, but y has others."
            )
        start = earlier.coef, earlier.intercept * problem.fit_intercept
        problem.function.given("warm_start: the earlier fit", start)
        return {"init": start}

    def _split(self, rows: Rows) -> folds.Split:
        share = checks.fraction("validation_fraction", self.validation_fraction)
        classes = rows.y if is_classifier(self) and rows.y.ndim == 1 else None
        split = folds.hold_out(
            share, rows.X, classes, checks.generator(self.random_state), weights=rows.weights
        )
        if len(split.test) == 0:
            raise ValueError(
                f"early_stopping cannot hold out validation_fraction={share} of these rows: "
                f"with {len(split.train)} sample(s), there are too few."
            )
        return split
