"""Regression with nothing to tune: least trimmed squares, then as many rows back as the noise explains."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, TypeVar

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
from ..._support.threads import serial_blas
from ..._support.types import Array, Matrix, MatrixLike, Seed
from ..._support.warnings import ConvergenceWarning, RankedRangeWarning
from .. import inputs
from ..inputs import Rows
from ..weights import ClassTotals
from . import trimming
from .base import MOSTLY_SPOILT, RobustEstimator, counted, suspects, too_few_rows
from .geometry import leverage, weighted
from .inference import Errors, Estimates, infer
from .least_squares import MOST_INVERTED, with_ones
from .misfit import misfit
from .residuals import CUTOFF, Inliers, Sample, Units, fit_weights
from .scale import Shape

if TYPE_CHECKING:
    import pandas as pd

Stored = TypeVar("Stored")
_EXACT, _ROUNDINGS = 1e-10, 10  # a fit is exact below this scale, or so many rounding errors of the data
_PLAIN_STEPS = 10  # of DCA, from a line that is all but a critical point already
_MOST_NAMED = 10  # columns in a warning


def _given_weights(rows: Rows) -> Array:
    return np.ones(len(rows.y)) if rows.weights is None else rows.weights


def _tie_warning(value: float, share: float, won: bool) -> str:
    outcome = (
        "The fit is that constant, and all other rows are set aside"
        if won
        else "A constant would fit those rows exactly, but the fit is a line through the others too"
    )
    return (
        f"{share:.0%} of the targets equal {value:g}. {outcome}. If that value is a floor, a cap or a code, "
        "no line suits all rows: model separately whether y has it, and fit the other rows alone."
    )


class RobustRegressor(RegressorMixin, RobustEstimator):
    """Least squares on the rows that a line explains, with its uncertainty. Up to half of the rows may be anything.

    It starts from least trimmed squares on half of the rows, and estimates the scale of the noise, which may vary
    from row to row. It counts the rows beyond 3 times their own scale, and ends in an AoRR fit with that m.
    Units do not matter.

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
        The `leverage` beyond which a row is far.
    alpha_, offset_, unit_
        The final fit's token penalty, on the features (X - offset_) / unit_ and a standardised y.
    result_, losses_
        That fit's `Result`, and its losses. `problem` rebuilds what it solved.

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
    _shape: tuple[Array, Array, Array, float] | None  # and also if the scale is constant
    _estimates: tuple[Array, Array] | None
    _errors: tuple[Array, Array, Array, int] | None

    def __init__(self, *, random_state: Seed = None, verbose: bool = False) -> None:
        self._keep(locals())

    def _targets(self, y: ArrayLike, name: str) -> Array:
        return checks.finite(name, super()._targets(y, name))

    def _fit(self, X: Matrix, y: ArrayLike, **arguments: ArrayLike | None) -> list[RankedRangeWarning]:
        given, rng = self._training_rows(X, y, arguments["weights"]), checks.generator(self.random_state)
        Design(given.y[:, None], "y")  # which refuses a value whose square overflows
        used = counted(given)
        part = given.take(used[trimming.subsample(len(used), X.shape[1] + 1, rng)])
        gross = self._choose_units(part.X)
        centre, unit = robust_units(part.y[:, None])
        self._target_units = float(centre[0]), float(unit[0]) or abs(float(centre[0])) or 1.0
        with serial_blas():
            distance = leverage(self._standardised(part.X), gross, rng)
        self._leverage, self.leverage_cutoff_ = distance[:2], distance.threshold
        sizes = np.append(self.offset_ / self.unit_, self._target_units[0] / self._target_units[1])
        resolution = max(_EXACT, _ROUNDINGS * float(np.finfo(X.dtype).eps * (1 + np.abs(sizes).max())))

        rows = self._standard_rows(given)
        weights = _given_weights(rows)
        sample = Sample(with_ones(rows.X), rows.y, weights / weights[used].mean())
        sample = sample if len(used) == len(rows.y) else sample.take(used)
        inliers, notes = self._search(sample, Units(gross.centre, distance, resolution), rng)
        notes += self._finish(rows, used, inliers, resolution, rng)
        with serial_blas():
            self._infer(sample, ~self.outlier_mask_[used])
        return notes

    def _search(
        self, sample: Sample, units: Units, rng: np.random.Generator
    ) -> tuple[Inliers, list[RankedRangeWarning]]:
        """The rows that a line explains, and any reason to doubt that line."""
        (rows, places), parameters = trimming.distinct(sample), sample.design.shape[1]
        if len(rows.y) < (least := trimming.least_rows(parameters)):
            needs = f"{least} distinct rows for {parameters - 1} features"
            with serial_blas():
                return trimming.plain_fit(sample), [too_few_rows(len(rows.y), needs)]
        inliers, tie = trimming.search(rows, units, rng, self.verbose)
        doubt = None
        if tie:
            value = self._target_units[0] + self._target_units[1] * rows.y[tie.rows][0]
            doubt = _tie_warning(value, np.average(tie.rows, weights=rows.weights), tie.won)
        elif inliers.scale > units.resolution:
            if trimming.looks_mostly_spoilt(rows, inliers, rng):
                doubt = f"{MOSTLY_SPOILT}: a minority fits a line far more closely than the rest do."
            else:
                some = trimming.subsample(len(rows.y), parameters, rng)
                with serial_blas():
                    doubt = misfit(rows.take(some), inliers.take(some), self._names())
        return inliers.take(places), [RankedRangeWarning(doubt)] if doubt else []

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))

    def _standard_rows(self, rows: Rows) -> Rows:
        centre, unit = self._target_units
        return Rows(self._standardised(rows.X), (rows.y - centre) / unit, rows.weights)

    def _relative(self, design: Matrix) -> Array:
        """Each row's scale over `scale_`."""
        if self._shape is None:
            return np.ones(design.shape[0])
        return Shape(*self._shape).of(design, Distance(*self._leverage).of(design[:, :-1]))

    def _scaled_rows(self, rows: Rows) -> Rows:
        """Standard rows as the final fit takes them.

        If the scale varies, each row is divided by its own, so that the losses are ranked as the rows were judged.
        The intercept is then a last column.
        """
        if self._shape is None:
            return rows
        design = with_ones(rows.X)
        relative = self._relative(design)
        weights = fit_weights(_given_weights(rows), relative) * relative**2
        return Rows(weighted(design, 1 / relative), rows.y / relative, weights)

    def _problem(self, scaled: Rows) -> AoRRProblem:
        X, y, weights = scaled
        return AoRRProblem(
            X, y, 1.0, self._m, "squared", self.alpha_, self._shape is None, sample_weight=weights
        )

    def _finish(
        self, rows: Rows, used: Array, inliers: Inliers, resolution: float, rng: np.random.Generator
    ) -> list[RankedRangeWarning]:
        """The AoRR fit, which sets aside as much as the inliers leave."""
        self._shape, self.alpha_ = inliers.shape[:] if inliers.shape.varies else None, trimming.ALPHA
        scaled, out = self._scaled_rows(rows), used[~inliers.kept]
        totals = ClassTotals.of(scaled.y, scaled.weights, False)
        self._m = totals.argument(len(out) if scaled.weights is None else scaled.weights[out].sum())
        problem, theta = self._problem(scaled), inliers.theta
        init = (theta[:-1], theta[-1]) if problem.fit_intercept else (theta, 0.0)
        solve = partial(quiet_solve, problem, "fastest", init=init, random_state=rng, verbose=self.verbose)
        result, notes = solve()
        if result.status == "collapsed" and len(out):
            # A large m lets a constant trim the tails of y and reach a lower F. It is the line that is wanted.
            result, notes = solve(monotone=False, max_iter=_PLAIN_STEPS)
        self.result_, self.n_iter_ = result, result.n_iter
        self.losses_, self.outlier_mask_ = result.losses, result.set_aside
        theta = np.append(result.coef, result.intercept) if problem.fit_intercept else result.coef
        centre, unit = self._target_units
        self.coef_ = theta[:-1] * unit / self.unit_
        self.intercept_ = float(centre + theta[-1] * unit - self.coef_ @ self.offset_)
        weight = float(_given_weights(rows) @ self.outlier_mask_)
        self.m_ = round(weight) if ClassTotals.of(rows.y, rows.weights, False).whole else weight
        self.scale_ = float(inliers.scale * unit) if inliers.scale > resolution else 0.0

        sizes, aside = np.sqrt(self.losses_[used]), self.outlier_mask_[used]
        lowest, highest = sizes[~aside].max() * (1 + 1e-4), sizes[aside].min(initial=np.inf) * (1 - 1e-9)
        self.residual_cutoff_ = unit * float(
            min(max(CUTOFF * max(inliers.scale, resolution), lowest), highest)
        )
        # The solver's other warnings name settings that this estimator lacks.
        return [note for note in notes if isinstance(note, ConvergenceWarning)]

    def _infer(self, sample: Sample, kept: Array) -> None:
        unit, origin = self._target_units[1], -self.offset_ / self.unit_
        estimates, errors = infer(sample, kept, self.scale_ / unit, self._relative(sample.design), origin)
        self._estimates = estimates.std_errors * unit / np.append(1, self.unit_), estimates.freedom
        self._errors = errors[:]

    def _design(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        return with_ones(self._standardised(inputs.features(self, X, reset=False)))

    def _stored(self, part: Stored | None, method: str) -> Stored:
        if part is None:
            raise ValueError(
                f"This model was fitted by an earlier release, which did not store what {method} needs: fit it again."
            )
        return part

    def problem(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> AoRRProblem:
        """The problem that `result_` solves, rebuilt from the arguments of `fit`; for `rr.verify`."""
        return self._problem(self._scaled_rows(self._standard_rows(self._later_rows(X, y, sample_weight))))

    def predict(self, X: MatrixLike) -> Array:
        """The fitted values."""
        return self._scores(X)

    def predict_scale(self, X: MatrixLike) -> Array:
        """The noise's standard deviation at each row. It is `scale_` unless the data showed that it varies."""
        design = self._design(X)
        return self.scale_ * self._relative(design)

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> Array:
        """(n, 2): the lower and upper ends of an interval that holds a new row's y with probability `level`.

        The ends are quantiles of the training rows' leave-one-out errors, so skewed noise gives a lopsided
        interval. It assumes that new rows are like the training rows without their gross outliers, and that
        the noise has one distribution apart from its scale.
        """
        design, level = self._design(X), checks.fraction("level", level)
        errors = Errors(*self._stored(self._errors, "predict_interval"))
        if errors.freedom == 0:
            raise ValueError("The fit had no more rows than parameters, so it shows nothing of the noise.")
        spreads = self.scale_ * errors.spreads(design, self._relative(design))
        return self.predict(X)[:, None] + np.outer(spreads, errors.central(level))

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """The intercept and the coefficients by name, with their uncertainty.

        The standard errors allow for unequal noise and for the trimming. They assume that the rows are
        independent, and that the line is right for the rows that are kept.

        Returns
        -------
        DataFrame
            `coef`; `std_error`; `low` and `high`, a confidence interval at `level`; and the two-sided
            `p_value` against 0. All but `coef` are NaN, with a warning, where collinear columns leave it undefined.
        """
        check_is_fitted(self)
        level, estimates = (
            checks.fraction("level", level),
            Estimates(*self._stored(self._estimates, "summary")),
        )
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
        check_is_fitted(self)
        return Distance(*self._leverage).of(self._standardised(inputs.features(self, X, reset=False)))

    def review(self, X: MatrixLike, y: ArrayLike, n: int | None = None) -> "pd.DataFrame":
        """The rows with a residual beyond their cutoff, worst first. They may be new, or those of the fit.

        With `n`, the n worst rows, whether beyond their cutoff or not.

        Returns
        -------
        DataFrame
            `row` is its label in a pandas index, or else its position; `given` its y; `suggested` the
            fitted value; and `score` their distance in units of `predict_scale`, infinite for an exact fit.
        """
        rows = self._later_rows(X, y)
        fitted = rows.X @ self.coef_ + self.intercept_
        sizes = np.abs(rows.y - fitted) / self._relative(self._design(X))
        beyond = sizes >= self.residual_cutoff_
        order = np.argsort(-sizes, kind="stable")[: beyond.sum() if n is None else checks.integer("n", n, 0)]
        score = sizes / self.scale_ if self.scale_ else np.where(beyond, np.inf, 0)
        return suspects(X, y, order, rows.y, fitted, score)
