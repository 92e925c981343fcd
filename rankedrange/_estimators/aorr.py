"""Robust linear classification and regression."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._backends.base import Backend
from .._losses import catalogue
from .._losses.user import MarginLoss, ResidualLoss
from .._problems.aorr import AoRRProblem, refuse_on_dask
from .._ranking.arguments import group_weights
from .._ranking.spectrum import Spectrum
from .._support import checks
from .._support.reading import RowKeys
from .._support.types import Array, Limit, Matrix, MatrixLike, Seed
from .._support.warnings import RankedRangeWarning
from . import units
from .base import Classifier, LinearEstimator, best_classes
from .calibration import Calibration, calibrate
from .distributed import TakesDask
from .inputs import Rows
from .single import Init, SingleFit
from .weights import ClassTotals, ClassWeight, RangeSolved, auto_m

_CALIBRATION_ENTRIES = 1e6  # of X: enough rows to fix a slope to a few per cent
# For each coefficient. With fewer, the training rows flatter a model, so calibration may only make it less sure.
_ROWS_TO_SHARPEN = 10


def _is_logistic(estimator: BaseEstimator) -> bool:
    return bool(estimator.loss == "logistic")


def _decisions(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _grouped(rows: Rows, groups: ArrayLike | None, keys: RowKeys) -> Rows:
    if checks.is_dask(rows.X):
        refuse_on_dask(rank_groups=groups)
    if groups is None:
        return rows
    labels, members = checks.numbered("rank_groups", groups, keys)
    return rows._replace(groups=labels[members])


class Predictions(Classifier, LinearEstimator):
    """What a fitted `AoRRClassifier` or `AoRRClassifierCV` answers."""

    classes_: Array
    _range_solved: tuple[Any, ...] = ()
    _calibration: tuple[Any, ...] = ()  # a `Calibration`; without one, the scores are the log odds

    def _calibrate_on(self, rows: Rows) -> None:
        """Fit `predict_proba` to the training rows, those set aside included. No shift is fitted, so no class changes.

        An average of the logistic loss is a likelihood already, and is left as it is.
        """
        solved, self._calibration = RangeSolved.of(self._range_solved), ()
        if not _is_logistic(self) or solved.is_average:
            return
        X, y, weights, _ = solved.weighted(rows.sample(_CALIBRATION_ENTRIES), self.classes_)
        if weights is not None:  # small weights do not make the rows fewer
            weights = weights / min(weights.mean(), 1)
        classes = checks.class_indices("y", y, self.classes_)
        fit = calibrate(self.result_.decision_function(X), classes, weights, shift=False, floor="even")
        if rows.size < _ROWS_TO_SHARPEN * self.coef_.size:
            fit = fit._replace(slopes=fit.slopes.clip(max=1))
        self._calibration = tuple(fit)

    def decision_function(self, X: MatrixLike) -> Array:
        """(n,) scores for two classes, positive for `classes_[1]`; else (n, L)."""
        return self._predicted(X, _decisions)

    def predict(self, X: MatrixLike) -> Array:
        """The class with the highest score."""
        check_is_fitted(self)
        return self._predicted(X, partial(best_classes, self.classes_))

    @available_if(_is_logistic)
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`."""
        check_is_fitted(self)
        plain = np.ones(1), np.zeros(len(self.classes_)), np.zeros(len(self.classes_))
        return self._predicted(X, Calibration(*self._calibration or plain).log_proba)

    @available_if(_is_logistic)
    def predict_proba(self, X: MatrixLike) -> Array:
        """Class probabilities, for the logistic loss. The likeliest class is `predict`'s.

        Trimming alone would make them overconfident, so they are calibrated on the training rows, those set
        aside included.
        """
        return np.exp(self.predict_log_proba(X))


class RanksRowsOrGroups(SingleFit):
    """What the AoRR classifier and regressor share: their problem, which may rank groups in place of rows."""

    loss: str | MarginLoss | ResidualLoss
    spectrum: Spectrum | None
    group_weight: str

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: MatrixLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        rank_groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X of shape (n, d) and y. If it fails, the estimator is left as it was.

        A row of `sample_weight` 3 counts as that row three times over. Given `X_val` and `y_val`, the
        fit keeps the iterate that does best on them, and holds out none of its own rows. Given `rank_groups`,
        a label for each row, the groups' mean losses are ranked in place of the rows' own.
        """
        held_out = X_val, y_val, sample_weight_val
        return self._fit_whole(X, y, weights=sample_weight, held_out=held_out, groups=rank_groups)

    def problem(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        rank_groups: ArrayLike | None = None,
    ) -> AoRRProblem:
        """The problem that `result_` solves, rebuilt from the arguments of `fit`; for `rr.verify`."""
        rows = self._training_rows_again(X, y, sample_weight)
        return self._solved_on(_grouped(rows, rank_groups, RowKeys.of(rows.X.shape[0], X, y)))

    def _given_rows(self, X: Matrix, y: MatrixLike, arguments: Mapping[str, Any]) -> Rows:
        rows = super()._given_rows(X, y, arguments)
        if checks.is_dask(X):
            refuse_on_dask(spectrum=self.spectrum)
        return _grouped(rows, arguments["groups"], arguments["keys"])

    def _range(self, rows: Rows) -> tuple[float, Limit]:
        if rows.groups is None:
            return super()._range(rows)
        labels, members = np.unique(rows.groups, return_inverse=True)
        totals = ClassTotals.of(labels, group_weights(members, rows.weights, self.group_weight), False)
        return self.k, auto_m(self.m, self.k, totals)

    def _aorr_problem(self, rows: Rows, k: float, m: Limit, **of_loss: Any) -> AoRRProblem:
        return AoRRProblem(
            rows.X,
            rows.y,
            k,
            m,
            self.loss,
            fit_intercept=self.fit_intercept,
            sample_weight=rows.weights,
            spectrum=self.spectrum,
            groups=rows.groups,
            group_weight=self.group_weight,
            **self._penalty(),
            **of_loss,
        )


class AoRRClassifier(TakesDask, Predictions, RanksRowsOrGroups):
    """A linear classifier that sets its m worst rows aside and minimises the mean loss up to rank k.

    Parameters
    ----------
    k : int or float
        An integer is a count and a float is a share: `k=1.0` is all rows, but `k=1` is the single
        worst row, the maximum loss.
    m : int, float, dict or "auto"
        Rows to set aside; somewhat more than the outliers expected. "auto" is 5% of the rows, or
        fewer where that spares a rare class, and less than k. With `{class: count or share}`, each class
        sets aside its own worst rows.
    loss : {"logistic", "hinge", "squared_hinge"} or MarginLoss
        With more than two classes, softmax, Crammer-Singer, and for the others one-versus-rest.
    alpha : float or "auto"
        The penalty is (alpha / 2) |W|^2; scikit-learn's C is 1 / (alpha (k - m)). "auto" is about C = 1 on
        standardised features, whatever their units. A multiple of that is written "10*auto".
    fit_intercept : bool
        Whether there is an intercept. It is never penalised.
    backend, surrogate, init, n_starts, extrapolate, tol, max_iter, verbose, random_state, guard
        As for `rr.solve`, except that `backend="auto"` means the fastest backend that takes the problem.
    warm_start : bool
        Start from the previous fit, unless it collapsed.
    early_stopping : bool
        Hold out `validation_fraction` of the rows, and keep the iterate that does best on them.
        k and m then refer to the remaining rows.
    validation_fraction : float
        The share of the rows that `early_stopping` holds out.
    l1_ratio : float
        From 0 to 1: the share of the penalty that is alpha |W|_1, as in scikit-learn's elastic net.
    class_weight : dict or "balanced", optional
        A factor on each class's rows. m still counts rows without it, and "balanced" evens out what is kept.
        With `rank_groups` the factors are plain row weights.
    spectrum : Spectrum, optional
        Weights on the ranks m + 1 to k. Without one they are equal.
    group_weight : {"equal", "size"}
        With `rank_groups` in `fit`: whether k and m count groups, or their rows. `m="auto"` is then 5% of those.

    Attributes
    ----------
    coef_, intercept_ : (1, d) and (1,) for two classes, else (L, d) and (L,)
        The linear model.
    classes_, n_features_in_, feature_names_in_, n_iter_
        As in scikit-learn.
    k_, m_ : int
        The counts used, or with weights the amounts. `m_` is a dict if m is.
    alpha_, unit_
        The penalty used. With "auto" it is on `coef_ * unit_`; with a number, `unit_` is None.
    outlier_mask_ : ndarray of bool, shape (n,)
        The training rows set aside.
    losses_ : ndarray of shape (n,)
        Each training row's loss. The largest mark the most suspect labels.
    result_ : Result
        All that `solve` reported, with `groups_set_aside`. `problem` rebuilds what it solved.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.make_outlier(random_state=0)  # the last row is the outlier
    >>> np.flatnonzero(rr.AoRRClassifier(m=1, random_state=0).fit(X, y).outlier_mask_)
    array([199])
    """

    loss: str | MarginLoss

    def __init__(
        self,
        k: float = 1.0,
        m: Limit | str = "auto",
        loss: str | MarginLoss = "logistic",
        alpha: float | str = "auto",
        *,
        fit_intercept: bool = True,
        backend: str | Backend = "auto",
        surrogate: str = "trim",
        init: Init = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        verbose: bool = False,
        random_state: Seed = None,
        guard: bool | None = None,
        l1_ratio: float = 0.0,
        class_weight: ClassWeight = None,
        spectrum: Spectrum | None = None,
        group_weight: str = "equal",
    ) -> None:
        self._keep(locals())

    def _fit_rows(self, rows: Rows, **options: object) -> list[RankedRangeWarning]:
        notes = self._fit_checked(rows, **options)
        self._calibrate_on(rows)
        return notes

    def _make_problem(self, rows: Rows, k: float, m: Limit) -> AoRRProblem:
        catalogue.on_classes(self.loss)
        return self._aorr_problem(rows, k, m)


class AoRRRegressor(TakesDask, RegressorMixin, RanksRowsOrGroups):
    """Linear regression that sets its m worst rows aside and minimises the mean loss up to rank k.

    With the squared loss, k = 1.0 is least trimmed squares, and k = m + 1 at the middle rank is
    least median of squares. m = 0 with k < 1.0 is CVaR regression.

    Parameters
    ----------
    k, m : int or float
        Counts when integers, shares when floats. `m="auto"` is 5% of the rows, but less than k.
    loss : {"squared", "absolute", "huber", "pinball"} or ResidualLoss
        "huber" is r^2 up to |r| = delta and 2 delta |r| - delta^2 beyond.
    alpha : float or "auto"
        May be 0. "auto" is next to no penalty, whatever the units of the features and of y.
    delta : float
        For "huber", in the units of y.
    quantile : float
        The quantile of y that "pinball" predicts.

    Notes
    -----
    The other parameters, and the attributes, are those of `AoRRClassifier`; `coef_` has shape (d,)
    and `intercept_` is a float.

    References
    ----------
    Rousseeuw and Van Driessen's FAST-LTS, for the starts.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = 2 * X[:, 0] + 0.01 * np.cos(np.arange(40)) + 9 * (np.arange(40) == 7)
    >>> rr.AoRRRegressor(m=2, alpha=0, random_state=0).fit(X, y).coef_.round(1)
    array([2.])
    """

    loss: str | ResidualLoss
    delta: float
    quantile: float

    def __init__(
        self,
        k: float = 1.0,
        m: Limit | str = "auto",
        loss: str | ResidualLoss = "squared",
        alpha: float | str = "auto",
        *,
        delta: float = 1.0,
        fit_intercept: bool = True,
        backend: str | Backend = "auto",
        surrogate: str = "trim",
        init: Init = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        verbose: bool = False,
        random_state: Seed = None,
        guard: bool | None = None,
        quantile: float = 0.5,
        l1_ratio: float = 0.0,
        spectrum: Spectrum | None = None,
        group_weight: str = "equal",
    ) -> None:
        self._keep(locals())

    def predict(self, X: MatrixLike) -> Array:
        """The fitted values."""
        return self._predicted(X, np.ravel)

    def _auto_penalty(self, rows: Rows, l1_ratio: float) -> units.AutoPenalty:
        return units.for_numbers(rows, l1_ratio, power=1 if self.loss in ("absolute", "pinball") else 2)

    def _make_problem(self, rows: Rows, k: float, m: Limit) -> AoRRProblem:
        catalogue.on_numbers(self.loss)
        return self._aorr_problem(rows, k, m, delta=self.delta, quantile=self.quantile)
