"""What the estimators share: an all-or-nothing `fit`, the call to the solver, and linear scores."""

import copy
import inspect
import warnings
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning as SklearnConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import check_is_fitted

from .._base import checks
from .._base.types import Array, ConvergenceWarning, RankedRangeWarning
from .._solver.options import Options
from .._solver.result import Result
from .._solver.solve import quiet_solve
from . import inputs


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

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments. Each estimator lists its own, because scikit-learn reads the signature."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        raise NotImplementedError

    def _fit_whole(self, X: Any, y: Any, **arguments: Any) -> Self:
        """Fit a copy, and take over its state only if nothing goes wrong."""
        draft = copy.copy(self)
        try:  # a problem reads all of X anyway, so the search for NaN is left to it
            notes = draft._fit(inputs.features(draft, X, reset=True, finite=False), y, **arguments)
        except checks.NotFinite:
            inputs.features(draft, X, reset=True)  # names the column
            raise
        for note in notes:  # before the hand-over: a filter may turn a warning into an error
            warnings.warn(
                _Unconverged(*note.args) if isinstance(note, ConvergenceWarning) else note, stacklevel=3
            )
        self.__dict__ = draft.__dict__
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks the parameters added since. They take their defaults."""
        parameters = inspect.signature(type(self)).parameters.values()
        super().__setstate__({p.name: p.default for p in parameters if p.default is not p.empty} | state)

    def _solver_options(self) -> dict[str, Any]:
        """The parameters that `solve` shares."""
        names = {field.name for field in fields(Options)}
        options = {name: value for name, value in self.get_params(deep=False).items() if name in names}
        return options | ({"backend": "fastest"} if options.get("backend") == "auto" else {})

    def _store(self, result: Result) -> None:
        self.result_, self.n_iter_ = result, result.n_iter
        self.losses_, self.outlier_mask_ = result.losses, result.set_aside
        self.coef_, self.intercept_ = result.coef.copy(), copy.copy(result.intercept)
        if is_classifier(self):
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

    def _problem(self, X: Any, y: Any) -> Any:
        raise NotImplementedError

    def _solve(self, X: Any, y: Array, classify: bool) -> tuple[Any, list[RankedRangeWarning]]:
        options = self._solver_options()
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
            problem.parts.given("warm_start: the earlier fit", options["init"])
        result, notes = quiet_solve(problem, **options)
        self._store(result)
        if problem is not whole:  # so that both line up with the rows that the user passed
            self.losses_ = whole.losses(result.coef, result.intercept)
            self.outlier_mask_ = np.zeros(whole.n, dtype=bool)
            self.outlier_mask_[train] = result.set_aside
        return problem, notes

    def _split(self, y: Array, stratify: bool) -> tuple[Array, Array]:
        share = checks.fraction("validation_fraction", self.validation_fraction)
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
