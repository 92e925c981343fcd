"""Regression with nothing to tune: least trimmed squares, then as many rows back as the noise explains."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..._data.design import Design
from ..._data.distance import Distance, robust_units
from ..._problems.aorr import AoRRProblem
from ..._solver.solve import quiet_solve
from ..._support import checks
from ..._support.columns import frame
from ..._support.reading import RowKeys
from ..._support.threads import serial_blas
from ..._support.types import Array, Matrix, MatrixLike, Seed
from ..._support.warnings import RankedRangeWarning
from .. import inputs
from ..copies import matching_rows
from ..inputs import Rows
from ..weights import ClassTotals
from .base import RobustEstimator, suspects, too_few_rows
from .geometry import gross_distance, leverage, weighted
from .inference import Errors, Estimates, prediction_errors, standard_errors
from .least_squares import MOST_INVERTED, least_squares
from .misfit import misfit
from .residuals import Verdict
from .sample import Rounding, Sample, count_copies, keys_with_target, standard_design, subsample
from .scale import Shape
from .search import search
from .trimming import least_rows

if TYPE_CHECKING:
    import pandas as pd

Stored = TypeVar("Stored")
_UNIT_ROWS = 10_000  # fix the medians and the units to about 1%
_MOST_NAMED = 10  # columns in a warning


class _Seen(NamedTuple):
    """What the fit knew of its rows that their X and y do not show."""

    keys: Array
    factors: Array  # on the scale, from the row's weight
    # Set aside although a kept row has a larger residual, as in a far cluster; if any is, so is every far row
    # that was set aside. `problem` gives these no weight.
    excluded: Array


class RobustRegressor(RegressorMixin, RobustEstimator):
    """Least squares on the rows that a line explains, with its uncertainty. Up to half of the rows may be anything.

    It starts from least trimmed squares on half of the rows, and estimates the scale of the noise, which may vary
    from row to row. It sets aside the rows that stand apart from that noise: beyond about 3 times their own scale,
    or farther if the noise is skewed. The result is a critical point of an AoRR problem. Units do not matter.

    Parameters
    ----------
    random_state : int, Generator or RandomState, optional
        For the random starts.
    verbose : bool
        Show progress bars on stderr, for the start and for the final fit.

    Attributes
    ----------
    coef_, intercept_ : (d,) and float
        In the data's own units.
    n_features_in_, feature_names_in_, n_iter_
        As in scikit-learn.
    scale_ : float
        The standard deviation of the good rows' noise; consistent if that is normal. 0 for an exact fit.
        If it varies, this is its geometric mean, and `predict_scale` gives each row's.
    m_ : int
        The rows set aside; with `sample_weight`, their weight.
    outlier_mask_ : ndarray of bool, shape (n,)
        The training rows set aside.
    residual_cutoff_ : float
        The absolute residual from which `review` lists a row whose scale is `scale_`; others' is in proportion.
    leverage_cutoff_ : float
        The `leverage` beyond which a row's features are unusual.
    alpha_, offset_, unit_
        The AoRR problem's penalty, which is 0. Its features are (X - offset_) / unit_, and its y is standardised.
    result_, losses_
        The solver's `Result`, and its losses. `problem` rebuilds what it solved.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = 2 * X[:, 0] + 0.01 * np.cos(np.arange(40)) + 9 * (np.arange(40) == 7)
    >>> model = rr.RobustRegressor(random_state=0).fit(X, y)
    >>> np.flatnonzero(model.outlier_mask_)
    array([7])
    >>> model.summary().loc["x0", ["low", "high"]].to_numpy().round(2)
    array([1.99, 2.01])
    >>> model.predict_interval([[0.5]]).round(2)
    array([[0.99, 1.01]])
    """

    verbose: bool
    # Plain tuples, so that a pickle names no private class. None in a model from before they existed.
    _shape: tuple[Array, Array, Array, float, float] | None  # and also if the scale is constant
    _estimates: tuple[Array, Array] | None
    _errors: tuple[Array, Array, Array, int] | None
    _seen: tuple[Array, Array, Array] | None  # and also if X and y show it all

    def __init__(self, *, random_state: Seed = None, verbose: bool = False) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: ArrayLike | None = None) -> Self:
        """Fit to X of shape (n, d) and y. If it fails, the estimator is left as it was.

        Parameters
        ----------
        sample_weight : array_like of shape (n,), optional
            Each row's weight in the final fit. It does not decide whether the row is an outlier, except that
            the scale follows the weights if the noise does. Only ratios matter, and a row of weight 0 is left out.
        groups : array_like of shape (n,), optional
            A label for each row, such as its site. Rows of one group need not be independent, and `summary`
            allows for that. The fit itself is the same.
        """
        return self._fit_whole(X, y, weights=sample_weight, groups=groups)

    def _fit(self, X: Matrix, y: ArrayLike, **arguments: Any) -> list[RankedRangeWarning]:
        Design(X)  # a design refuses a value whose square overflows
        given, rng = self._rows(X, y, arguments["weights"]), checks.generator(self.random_state)
        Design(given.y[:, None], "y")
        used = given.used
        rows, groups = given if len(used) == len(given.y) else given.take(used), np.arange(len(used))
        if arguments["groups"] is not None:
            groups = checks.numbered("groups", arguments["groups"], arguments["keys"])[1][used]
            if np.ptp(groups) == 0:
                raise ValueError("groups names only one group: standard errors take two or more.")
        with serial_blas():
            sample = self._sample(rows, rng)
            verdict = search(sample, Distance(*self._leverage, self.leverage_cutoff_), rng, self.verbose)
            notes = self._warnings(rows, groups, sample, verdict, rng)
            weights = sample.weights * verdict.noise.weights
            verdict = verdict._replace(fit=least_squares(sample, weights * verdict.kept))
            self._store_line(sample, verdict, weights, groups)
        self._store_outliers(given, used, sample, verdict)
        self._solve(given, verdict.fit.theta, rng)
        return notes

    def _sample(self, rows: Rows, rng: np.random.Generator) -> Sample:
        """Choose the units and the leverage, and put the rows in those units."""
        part = rows.take(subsample(np.ones(len(rows.y), dtype=bool), _UNIT_ROWS, rows.X.shape[1], rng))
        gross, (middle, spread) = gross_distance(part.X), robust_units(part.y[:, None])
        self.offset_, self.unit_ = gross.centre, 1 / gross.scale
        self._target_units = centre, unit = float(middle[0]), float(spread[0]) or abs(float(middle[0])) or 1.0
        standard = Distance(np.zeros_like(self.unit_), np.ones_like(self.unit_), gross.threshold)
        distance = leverage(self._design(part.X)[:, :-1], standard, rng)
        self._leverage, self.leverage_cutoff_ = distance[:2], distance.threshold

        y, weights, copies = (rows.y - centre) / unit, rows.weights_or_ones, count_copies(rows.X, rows.y)
        rounding = Rounding.of(part.X, self.unit_, rows.y, unit, copies)
        return Sample(self._design(rows.X), y, weights / weights.mean(), copies, rounding)

    def _warnings(
        self, rows: Rows, groups: Array, sample: Sample, verdict: Verdict, rng: np.random.Generator
    ) -> list[RankedRangeWarning]:
        if sample.distinct() < (least := least_rows(sample.parameters)):
            return [
                too_few_rows(sample.distinct(), f"{least} distinct rows for {self.n_features_in_} features")
            ]
        fault = verdict.noise.scale and misfit(sample, verdict, rows, groups, self._names(), rng)
        return [RankedRangeWarning(fault)] if fault else []

    def _store_line(self, sample: Sample, verdict: Verdict, weights: Array, groups: Array) -> None:
        """The coefficients, the scale and their uncertainty, in the user's units."""
        (centre, unit), theta, noise = self._target_units, verdict.fit.theta, verdict.noise
        self.coef_ = theta[:-1] * unit / self.unit_
        self.intercept_ = float(centre + theta[-1] * unit - self.coef_ @ self.offset_)
        self.scale_, self._shape = noise.scale * unit, noise.shape[:] if noise.shape.varies else None
        estimates = standard_errors(sample, verdict, weights, groups, -self.offset_ / self.unit_)
        self._estimates = estimates.std_errors * unit / np.append(1, self.unit_), estimates.freedom
        self._errors = prediction_errors(sample, verdict, weights)[:]

    def _store_outliers(self, given: Rows, used: Array, sample: Sample, verdict: Verdict) -> None:
        """The rows set aside, and a cutoff that parts them from the kept ones as far as one can."""
        sizes, aside = np.abs(verdict.fit.residuals) / verdict.noise.relative, ~verdict.kept
        lowest = sizes[~aside].max() * (1 + 1e-4)  # the margins are for the rounding of `review`
        excluded = aside & (sizes <= lowest)
        highest = sizes[aside & ~excluded].min(initial=np.inf) * (1 - 1e-9)
        self.residual_cutoff_ = self._target_units[1] * float(min(max(verdict.cutoff, lowest), highest))
        if excluded.any():  # the rest of such a cluster would draw a solver to another line
            excluded |= aside & (Distance(*self._leverage).of(sample.design[:, :-1]) > self.leverage_cutoff_)
        is_plain = not excluded.any() and np.ptp(verdict.noise.factors) == 0
        self._seen = (
            None if is_plain else (keys_with_target(given.X, given.y)[used], verdict.noise.factors, excluded)
        )
        self.outlier_mask_ = np.zeros(len(given.y), dtype=bool)
        self.outlier_mask_[used] = aside
        weight = float(given.weights_or_ones @ self.outlier_mask_)
        self.m_ = round(weight) if checks.are_whole(given.weights_or_ones) else weight

    def _recall(self, rows: Rows) -> tuple[Array, Array]:
        """Each row's factor, and whether it was excluded. For a new row they are 1 and no."""
        factors, excluded = np.ones(len(rows.y)), np.zeros(len(rows.y), dtype=bool)
        if self._seen is not None:
            seen, used = _Seen(*self._seen), rows.used
            here, there = matching_rows(keys_with_target(rows.X, rows.y)[used], seen.keys)
            factors[used[here]], excluded[used[here]] = seen.factors[there], seen.excluded[there]
        return factors, excluded

    def _scaled_rows(self, rows: Rows) -> Rows:
        """The rows as the problem takes them.

        If the scale varies, each row is divided by its own, so that the losses are ranked as the rows were judged.
        The intercept is then a last column.
        """
        (centre, unit), design = self._target_units, self._design(rows.X)
        y, (factors, excluded) = (rows.y - centre) / unit, self._recall(rows)
        if self._shape is None and self._seen is None:
            return Rows(design[:, :-1], y, rows.weights)
        curves = self._curves(design)
        relative, weights = curves * factors, rows.weights_or_ones * ~excluded
        if self._shape is not None:
            weights *= Shape(*self._shape).weights(curves)
        return Rows(weighted(design, 1 / relative), y / relative, weights * relative**2)

    def _problem(self, scaled: Rows) -> AoRRProblem:
        has_intercept = scaled.X.shape[1] == self.n_features_in_
        return AoRRProblem(
            scaled.X,
            scaled.y,
            1.0,
            self._m,
            "squared",
            self.alpha_,
            has_intercept,
            sample_weight=scaled.weights,
        )

    def _solve(self, given: Rows, theta: Array, rng: np.random.Generator) -> None:
        """Run the solver from the line, which is a critical point of least trimmed squares, for its proof.

        The line does not depend on this, so the solver's warnings are not passed on.
        """
        scaled, self.alpha_ = self._scaled_rows(given), 0.0
        totals = ClassTotals.of(scaled.y, scaled.weights, False)
        self._m = totals.argument(float(scaled.weights_or_ones @ self.outlier_mask_))
        problem = self._problem(scaled)
        init = (theta[:-1], theta[-1]) if problem.fit_intercept else (theta, 0.0)
        solve = partial(quiet_solve, problem, "fastest", init=init, random_state=rng, verbose=self.verbose)
        result = solve()[0]
        if result.status == "collapsed" or (result.set_aside & ~self.outlier_mask_).any():
            # With a large m, a constant or another line may reach a lower F by trimming good rows.
            result = solve(monotone=False, max_iter=1)[0]
        self.result_, self.n_iter_, self.losses_ = result, result.n_iter, result.losses

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))

    def _design(self, X: Matrix) -> Matrix:
        return standard_design(X, self.offset_, self.unit_)

    def _later_design(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        return self._design(inputs.features(self, X, reset=False))

    def _curves(self, design: Matrix) -> Array:
        """Each row's scale over `scale_`, as far as its features tell."""
        if self._shape is None:
            return np.ones(design.shape[0])
        return Shape(*self._shape).of(design, Distance(*self._leverage).of(design[:, :-1]))

    def _stored(self, part: Stored | None, method: str) -> Stored:
        if part is None:
            raise ValueError(
                f"This model was fitted by an earlier release, which did not store what {method} needs: fit it again."
            )
        return part

    def problem(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> AoRRProblem:
        """The problem that `result_` solves, rebuilt from the arguments of `fit`; for `rr.verify`."""
        return self._problem(self._scaled_rows(self._later_rows(X, y, sample_weight)))

    def predict(self, X: MatrixLike) -> Array:
        """The fitted values."""
        return self._scores(X)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination on all these rows, outliers included."""
        targets = self._targets(checks.vector("y", y), "y")
        weights = checks.row_weights("sample_weight", sample_weight, RowKeys.of(len(targets), X, y))
        return super().score(X, targets, weights)

    def predict_scale(self, X: MatrixLike) -> Array:
        """The noise's standard deviation at each row. It is `scale_` unless the data showed that it varies.

        If it follows the sample weights, this is its root mean square over the weights of the fit.
        """
        design = self._later_design(X)
        return self.scale_ * self._curves(design)

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> Array:
        """(n, 2): the lower and upper ends of an interval that holds a new row's y with probability `level`.

        The ends are quantiles of the training rows' leave-one-out errors, so skewed noise gives a lopsided
        interval. It assumes that new rows are like the training rows without their gross outliers, and that
        the noise has one distribution apart from its scale.
        """
        design, level = self._later_design(X), checks.fraction("level", level)
        errors = Errors(*self._stored(self._errors, "predict_interval"))
        if errors.freedom == 0:
            raise ValueError("The fit had no more rows than parameters, so it shows nothing of the noise.")
        spreads = self.scale_ * errors.spreads(design, self._curves(design))
        return self.predict(X)[:, None] + np.outer(spreads, errors.central(level))

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """The intercept and the coefficients by name, with their uncertainty.

        The standard errors allow for unequal noise and for the trimming. They assume that the rows, or the
        `groups` given to `fit`, are independent, and that the line is right for the rows that are kept.

        Returns
        -------
        DataFrame
            `coef`; `std_error`; `low` and `high`, a confidence interval at `level`; and the two-sided
            `p_value` against 0. All but `coef` are NaN, with a warning, where collinear columns leave it undefined.
        """
        check_is_fitted(self)
        level = checks.fraction("level", level)
        estimates = Estimates(*self._stored(self._estimates, "summary"))
        if self.n_features_in_ > MOST_INVERTED:
            raise ValueError(
                f"summary takes up to {MOST_INVERTED} features, but this model has {self.n_features_in_}."
            )
        table = frame(estimates.columns(np.append(self.intercept_, self.coef_), level))
        table.index = ["intercept", *self._names()]
        if undefined := list(table.index[table.std_error.isna()]):
            more = f" and {len(undefined) - _MOST_NAMED} more" * (len(undefined) > _MOST_NAMED)
            warnings.warn(
                f"The standard errors of {undefined[:_MOST_NAMED]}{more} are undefined: among the rows kept, "
                "these columns are constant or collinear, or the rows are too few. Drop a column of each "
                "collinear set, such as one level of a category.",
                RankedRangeWarning,
                stacklevel=2,
            )
        return table

    def leverage(self, X: MatrixLike) -> Array:
        """Each row's robust Mahalanobis distance from the bulk of the training features."""
        features = self._later_design(X)[:, :-1]
        return Distance(*self._leverage).of(features)

    def review(self, X: MatrixLike, y: ArrayLike, n: int | None = None) -> "pd.DataFrame":
        """The rows with a residual beyond their cutoff, worst first. They may be new, or those of the fit.

        With `n`, the n worst rows, whether beyond their cutoff or not. A row of the fit is recognised by its
        values, so it is listed if it was set aside, and its scale allows for its sample weight.

        Returns
        -------
        DataFrame
            `row` is its label in a pandas index, or else its position; `given` its y; `suggested` the
            fitted value; and `score` their distance in units of the row's scale, infinite for an exact fit.
        """
        rows = self._later_rows(X, y)
        fitted, (factors, excluded) = rows.X @ self.coef_ + self.intercept_, self._recall(rows)
        sizes = np.abs(rows.y - fitted) / (self._curves(self._design(rows.X)) * factors)
        beyond = (sizes >= self.residual_cutoff_) | excluded
        order = np.lexsort((-sizes, ~beyond))[: beyond.sum() if n is None else checks.integer("n", n, 0)]
        score = sizes / self.scale_ if self.scale_ else np.where(beyond, np.inf, 0)
        return suspects(X, y, order, rows.y, fitted, score)
