"""What the estimators share: an all-or-nothing `fit`, the call to the solver, and linear scores."""

import copy
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning as SklearnConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import check_is_fitted

from .._base import checks
from .._base.types import Array, ConvergenceWarning, RankedRangeWarning
from .._problems.linear import LinearProblem
from .._solver.result import Result
from .._solver.solve import quiet_solve
from . import inputs

SOLVER_OPTIONS = (
    "backend",
    "surrogate",
    "init",
    "n_starts",
    "extrapolate",
    "tol",
    "max_iter",
    "verbose",
    "random_state",
)


class _Unconverged(ConvergenceWarning, SklearnConvergenceWarning):
    """Caught by a filter for either package's `ConvergenceWarning`."""


def auto_m(m: Any, k: Any, n: int, rarest: int | None = None) -> Any:
    """`m`, with "auto" read as 5% of the rows, but at most a quarter of the rarest class, and below k."""
    if not isinstance(m, str):
        return m
    checks.choice("m", m, ["auto"], "a count or a share")
    most = max(checks.count("k", k, n) - 1, 0)
    return min(checks.count("m", 0.05, n), most if rarest is None else min(most, rarest // 4))


class LinearEstimator(BaseEstimator):
    result_: Result

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        raise NotImplementedError

    def _fit_whole(self, X: Any, y: Any, **arguments: Any) -> Self:
        """Fit a copy, and take over its state only if nothing goes wrong."""
        draft = copy.copy(self)
        notes = draft._fit(inputs.features(draft, X, reset=True), y, **arguments)
        for note in notes:  # before the hand-over: a filter may turn a warning into an error
            warnings.warn(
                _Unconverged(*note.args) if isinstance(note, ConvergenceWarning) else note, stacklevel=3
            )
        self.__dict__ = draft.__dict__
        return self

    def _store(self, problem: LinearProblem, result: Result) -> None:
        self.result_, self.n_iter_ = result, result.n_iter
        self.losses_, self.outlier_mask_ = result.losses, result.set_aside
        self.coef_, self.intercept_ = result.coef.copy(), copy.copy(result.intercept)
        if not problem._loss.regression:
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return inputs.features(self, X, reset=False) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SingleFit(LinearEstimator):
    """One problem and one solve, with warm starts and early stopping."""

    warm_start: bool
    early_stopping: bool
    validation_fraction: float
    random_state: Any

    def _problem(self, X: Any, y: Any) -> LinearProblem:
        raise NotImplementedError

    def _solve(self, X: Any, y: Array, classify: bool) -> tuple[LinearProblem, list[RankedRangeWarning]]:
        options = {name: getattr(self, name) for name in SOLVER_OPTIONS}
        whole = problem = self._problem(X, y)
        if checks.flag("early_stopping", self.early_stopping):
            train, held = self._split(y, classify)
            problem, options["validation"] = self._problem(X[train], y[train]), (X[held], y[held])
        earlier = getattr(self, "result_", None) if checks.flag("warm_start", self.warm_start) else None
        if earlier is not None and earlier.status != "collapsed":  # all losses tie there, and DCA would stay
            classes = getattr(self, "classes_", None)
            if (
                problem.classes is not None
                and classes is not None
                and problem.classes.tolist() != classes.tolist()
            ):
                raise ValueError(
                    f"warm_start needs the earlier classes, {classes.tolist()}, but y has others."
                )
            options["init"] = earlier.coef, earlier.intercept * problem.fit_intercept
            problem._given("warm_start: the earlier fit", options["init"])
        result, notes = quiet_solve(problem, **options)
        self._store(problem, result)
        if problem is not whole:  # so that both line up with the rows that the user passed
            point = whole._point(whole._given("result", result))
            self.losses_, self.outlier_mask_ = point.losses, np.zeros(whole.n, dtype=bool)
            self.outlier_mask_[train] = result.set_aside
        return problem, notes

    def _split(self, y: Array, stratify: bool) -> tuple[Array, Array]:
        share = self.validation_fraction
        if not 0 < checks.number("validation_fraction", share) < 1:
            raise ValueError(f"validation_fraction={share!r} is not allowed: it must lie between 0 and 1.")
        seed = int(checks.generator(self.random_state).integers(2**31))
        try:
            parts = train_test_split(
                np.arange(len(y)), test_size=share, stratify=y if stratify else None, random_state=seed
            )
        except ValueError as error:
            raise ValueError(
                f"early_stopping cannot hold out validation_fraction={share} of these rows: {error}"
            ) from None
        return np.sort(parts[0]), np.sort(parts[1])
