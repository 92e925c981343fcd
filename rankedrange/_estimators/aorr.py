"""Robust linear classification and regression."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._base.types import Array, RankedRangeWarning
from .._losses import catalogue
from .._problems.aorr import AoRRProblem
from .._solver.result import Result
from . import inputs
from .base import LinearEstimator, SingleFit, auto_m


def _is_logistic(estimator: Any) -> bool:
    return bool(estimator.loss == "logistic")


class Predictions(ClassifierMixin, LinearEstimator):
    classes_: Array

    def adopt(self, problem: Any, result: Result) -> None:
        """Become the fitted model that a `Result` of an `AoRRProblem` describes."""
        self._store(result)
        self.classes_, self.n_features_in_ = problem.classes, problem.d

    def decision_function(self, X: Any) -> Array:
        """(n,) scores for two classes, positive for `classes_[1]`; else (n, L)."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]

    @available_if(_is_logistic)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        scores = self.decision_function(X)
        return log_softmax(np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores, axis=1)

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, for the logistic loss.

        Trimming makes them overconfident: the rows that would temper them were set aside. Where
        their values matter, wrap the estimator in `CalibratedClassifierCV`.
        """
        return np.exp(self.predict_log_proba(X))


def classification_problem(estimator: Any, X: Any, y: Array, k: Any, m: Any, alpha: float) -> AoRRProblem:
    catalogue.on_classes(estimator.loss)
    rarest = int(np.unique(y, return_counts=True)[1].min(initial=len(y))) if isinstance(m, str) else None
    return AoRRProblem(X, y, k, auto_m(m, k, len(y), rarest), estimator.loss, alpha, estimator.fit_intercept)


class AoRRClassifier(Predictions, SingleFit):
    """A linear classifier that sets its m worst rows aside and minimises the mean loss up to rank k.

    Parameters
    ----------
    k : int or float
        An integer is a count and a float is a share: `k=1.0` is all rows, but `k=1` is the single
        worst row, the maximum loss.
    m : int, float or "auto"
        Rows to set aside; somewhat more than the outliers expected. "auto" is 5% of the rows, but
        at most a quarter of the rarest class, and less than k.
    loss : {"logistic", "hinge", "squared_hinge"} or MarginLoss
        With more than two classes, softmax, Crammer-Singer, and for the others one-versus-rest.
    alpha : float
        The penalty is (alpha / 2) |W|^2; scikit-learn's C is 1 / (alpha (k - m)).
    fit_intercept : bool
    backend, surrogate, init, n_starts, extrapolate, tol, max_iter, verbose, random_state, guard
        As for `rr.solve`, except that `backend="auto"` means the fastest backend that takes the problem.
    warm_start : bool
        Start from the previous fit, unless it collapsed.
    early_stopping : bool
        Hold out `validation_fraction` of the rows, and keep the iterate that does best on them.
        k and m then refer to the remaining rows.
    validation_fraction : float

    Attributes
    ----------
    coef_, intercept_ : (1, d) and (1,) for two classes, else (L, d) and (L,)
    classes_, n_features_in_, feature_names_in_, n_iter_
    k_, m_ : int
        The counts used.
    outlier_mask_ : ndarray of bool, shape (n,)
        The training rows set aside.
    losses_ : ndarray of shape (n,)
        Each training row's loss. The largest mark the most suspect labels.
    result_ : Result
    """

    def __init__(
        self,
        k: float = 1.0,
        m: float | str = "auto",
        loss: Any = "logistic",
        alpha: float = 1e-4,
        *,
        fit_intercept: bool = True,
        backend: Any = "auto",
        surrogate: str = "trim",
        init: Any = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        verbose: bool = False,
        random_state: Any = None,
        guard: bool | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (n, d) and labels y. If it fails, the estimator is left as it was."""
        return self._fit_whole(X, y)

    def _problem(self, X: Any, y: Any) -> AoRRProblem:
        return classification_problem(self, X, y, self.k, self.m, self.alpha)

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        problem, notes = self._solve(X, inputs.labels(self, y), classify=True)
        self.classes_, self.k_, self.m_ = problem.classes, problem.k, problem.m
        return notes


class AoRRRegressor(RegressorMixin, SingleFit):
    """Linear regression that sets its m worst rows aside and minimises the mean loss up to rank k.

    With the squared loss, k = 1.0 is least trimmed squares, and k = m + 1 at the middle rank is
    least median of squares. m = 0 with k < 1.0 is CVaR regression.

    Parameters
    ----------
    k, m : int or float
        Counts when integers, shares when floats. `m="auto"` is 5% of the rows, but less than k.
    loss : {"squared", "absolute", "huber", "pinball"} or ResidualLoss
        "huber" is r^2 up to |r| = delta and 2 delta |r| - delta^2 beyond.
    alpha : float
        May be 0.
    delta : float
        For "huber", in the units of y.
    quantile : float
        The quantile of y that "pinball" predicts.

    The other parameters, and the attributes, are those of `AoRRClassifier`; `coef_` has shape (d,)
    and `intercept_` is a float.
    """

    def __init__(
        self,
        k: float = 1.0,
        m: float | str = "auto",
        loss: Any = "squared",
        alpha: float = 1e-4,
        *,
        delta: float = 1.0,
        fit_intercept: bool = True,
        backend: Any = "auto",
        surrogate: str = "trim",
        init: Any = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        verbose: bool = False,
        random_state: Any = None,
        guard: bool | None = None,
        quantile: float = 0.5,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (n, d) and targets y. If it fails, the estimator is left as it was."""
        return self._fit_whole(X, y)

    def predict(self, X: Any) -> Array:
        """The fitted values."""
        return self._scores(X)

    def _problem(self, X: Any, y: Any) -> AoRRProblem:
        catalogue.on_numbers(self.loss)
        m, shape = auto_m(self.m, self.k, len(y)), {"delta": self.delta, "quantile": self.quantile}
        return AoRRProblem(X, y, self.k, m, self.loss, self.alpha, self.fit_intercept, **shape)

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        problem, notes = self._solve(X, inputs.target(self, y), classify=False)
        self.k_, self.m_ = problem.k, problem.m
        return notes
