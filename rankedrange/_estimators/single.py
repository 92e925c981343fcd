"""The fit of the estimators that pose one problem: choose the penalty and the range, solve, and store."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from .._backends.base import Backend
from .._problems.base import LinearProblem, objective_of
from .._solver.result import Result
from .._support import checks
from .._support.types import Array, Coefficients, Limit, Matrix, MatrixLike, Seed
from .._support.warnings import RankedRangeWarning
from . import folds, units
from .base import LinearEstimator, amount_set_aside
from .inputs import Rows
from .weights import ClassTotals, RangeSolved, auto_m, posing, solve_with_class_weights

Init: TypeAlias = str | Result | Coefficients

# What the warnings call the remedies.
WORDS = {
    "validate": "keep the best model on the way, with early_stopping=True or with X_val and y_val",
    "resume": "set warm_start=True and fit again",
}


class SingleFit(LinearEstimator):
    """One problem and one solve, with warm starts and early stopping."""

    alpha: float | str
    alpha_: float | str
    unit_: Array | None
    l1_ratio: float
    fit_intercept: bool
    warm_start: bool
    early_stopping: bool
    validation_fraction: float
    random_state: Seed
    backend: str | Backend
    tol: float | None
    _range_solved: tuple[Any, ...] = ()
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

    def problem(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Any:
        """The problem that `result_` solves, rebuilt from the arguments of `fit`; for `rr.verify`."""
        return self._solved_on(self._training_rows_again(X, y, sample_weight))

    def _solved_on(self, rows: Rows) -> Any:
        draft = copy.copy(self)
        draft.__dict__.update(self._posed)
        return RangeSolved.of(self._range_solved).problem(
            draft._make_problem, rows, getattr(self, "classes_", np.empty(0))
        )

    def _auto_penalty(self, rows: Rows, l1_ratio: float) -> units.AutoPenalty:
        return units.for_classes(rows, l1_ratio)

    def _choose_penalty(self, rows: Rows) -> None:
        self.alpha_, self._l1_ratio, self.unit_ = self.alpha, self.l1_ratio, None
        if isinstance(self.alpha, str):
            factor = units.multiple("alpha", self.alpha)
            chosen = self._auto_penalty(rows, checks.ratio("l1_ratio", self.l1_ratio))
            self.alpha_, self._l1_ratio, self.unit_ = chosen._replace(alpha=factor * chosen.alpha)

    def _penalty(self) -> dict[str, Any]:
        """A problem's arguments that say what is penalised, and how much."""
        if not isinstance(self.alpha, str):
            return {"alpha": self.alpha, "l1_ratio": self.l1_ratio}
        return {"alpha": self.alpha_, "l1_ratio": self._l1_ratio, "unit": self.unit_}

    def _make_problem(self, rows: Rows, k: float, m: Limit) -> LinearProblem:
        """The problem that this estimator poses on checked rows, with this range over them."""
        raise NotImplementedError

    def _range(self, rows: Rows) -> tuple[float, Limit]:
        """k and m over the rows, with "auto" resolved."""
        if not isinstance(self.m, str):
            return self.k, self.m
        return self.k, auto_m(self.m, self.k, ClassTotals.of(rows.y, rows.weights, is_classifier(self)))

    def _describe(self, problem: LinearProblem) -> None:
        """Set the attributes that come from the problem."""
        ranking = objective_of(problem).ranking
        self.k_, self.m_ = ranking.k, amount_set_aside(problem)
        if isinstance(self.m, str):  # one number, however it was shared out
            self.m_ = ranking.m
        if problem.classes is not None:
            self.classes_ = problem.classes

    def _fit_checked(self, rows: Rows, **options: object) -> list[RankedRangeWarning]:
        """One solve on checked rows, with `options` over the estimator's own. It returns its warnings."""
        options = self._solver_options() | {"words": self._words} | options
        class_weight = getattr(self, "class_weight", None)
        fitted = solve_with_class_weights(self._make_problem, rows, *self._range(rows), class_weight, options)
        self._store(fitted.result)
        self._describe(fitted.problem)
        self.n_features_in_ = fitted.problem.d
        self._range_solved, self._posed = tuple(fitted.solved), posing(vars(self))
        return fitted.notes

    def _fit(self, X: Matrix, y: MatrixLike, **arguments: Any) -> list[RankedRangeWarning]:
        rows = training = self._given_rows(X, y, arguments)
        held, split = self._held_out(*arguments["held_out"]), None
        if checks.flag("early_stopping", self.early_stopping) and held is None:
            split = self._split(rows)
            training, held = map(rows.take, split)
        self._choose_penalty(training)
        notes = self._fit_rows(training, validation=held and held[:3], **self._warm_start(rows))
        if split is not None:  # so that these line up with the rows that the user passed
            trained = np.isin(np.arange(X.shape[0]), split.train)
            self.losses_ = self._make_problem(rows, 1.0, 0).losses(self.result_.coef, self.result_.intercept)
            self.outlier_mask_ = np.zeros_like(trained)
            self._range_solved = (*self._range_solved[:-1], trained)
            self.outlier_mask_[trained] = self.result_.set_aside
        return notes

    def _fit_rows(self, rows: Rows, **options: object) -> list[RankedRangeWarning]:
        """All that `fit` does with its training rows, which may be more than one solve."""
        return self._fit_checked(rows, **options)

    def _given_rows(self, X: Matrix, y: MatrixLike, arguments: Mapping[str, Any]) -> Rows:
        return self._rows(X, y, arguments["weights"])

    def _warm_start(self, rows: Rows) -> dict[str, object]:
        earlier = getattr(self, "result_", None) if checks.flag("warm_start", self.warm_start) else None
        if earlier is None or earlier.status == "collapsed":  # all losses tie there, and DCA would stay
            return {}
        problem = self._make_problem(rows, 1.0, 0)
        if problem.classes is not None and problem.classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"warm_start needs the earlier classes, {self.classes_.tolist()}, but y has others."
            )
        start = earlier.coef, earlier.intercept * problem.fit_intercept
        objective_of(problem).given("warm_start: the earlier fit", start)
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
