"""Regression with nothing to tune: least trimmed squares, then as many rows back as the noise explains."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..._data.whitening import robust_units
from ..._problems.aorr import AoRRProblem
from ..._solver.solve import quiet_solve
from ..._support import checks
from ..._support.threads import serial_blas
from ..._support.types import Array
from ..._support.warnings import ConvergenceWarning, RankedRangeWarning
from .. import inputs
from ..inputs import Rows
from ..weights import Census
from .base import MOSTLY_SPOILT, RobustEstimator, counted, suspects, too_few_rows
from .geometry import Distance, leverage
from .residuals import CUTOFF, Inliers, Line, find_inliers, least_squares, trimmed_scale

_ALPHA = 1e-12  # in standard units; it only makes the minimiser unique when columns are collinear
_EXACT, _ROUNDINGS = 1e-10, 10  # a fit is exact below this scale, or so many rounding errors of the data
_SPARE_ROWS = 4  # beyond twice the parameters; with fewer, the best half is all but interpolated
_START_ROWS, _START_ROWS_EACH = 10_000, 50  # enough for a start, in all and for each parameter
_PLAIN_STEPS = 10  # of DCA, from a line that is all but a critical point already
_MINORITY = 0.25  # of the rows; a fit to so few finds the good ones when they are outnumbered
_MINORITY_ROWS_EACH = 40  # for each parameter; with fewer, some quarter of any data fits closely by chance
_TIGHTER = 3.0  # times: such a minority's scale against the fit's. Normal noise gives at most about 2


def _trimmed_fit(rows: Rows, share: float, rng: np.random.Generator, *known: Line) -> Line:
    """Least trimmed squares on the best `share` of the rows. The search also tries the `known` lines."""
    problem = AoRRProblem(rows.X, rows.y, 1.0, 1 - share, "squared", _ALPHA, sample_weight=rows.weights)
    result = quiet_solve(problem, "fastest", known=[tuple(line) for line in known], random_state=rng)[0]
    return Line(result.coef, float(result.intercept))


def _weights(rows: Rows) -> Array:
    return np.ones(len(rows.y)) if rows.weights is None else rows.weights / rows.weights.mean()


def _through_densest(line: Line, rows: Rows) -> Line:
    """The parallel line with the narrowest band that holds a minority of the rows."""
    residuals, size = np.sort(line.residuals(rows.X, rows.y)), int(_MINORITY * len(rows.y))
    first = np.argmin(residuals[size:] - residuals[:-size])
    return Line(line.coef, line.intercept + residuals[first + size // 2])


def _spoilt_warnings(sample: Rows, fit: Inliers, resolution: float, rng: Any) -> list[RankedRangeWarning]:
    """Outliers in the majority pass for wide noise, but the good rows then fit far better than it allows."""
    n, d = sample.X.shape
    if n < _MINORITY_ROWS_EACH * (d + 1) or fit.scale <= resolution:
        return []
    line = _trimmed_fit(sample, _MINORITY, rng, _through_densest(fit.line, sample))
    residuals = line.residuals(sample.X, sample.y)
    tight = np.abs(residuals) <= np.quantile(np.abs(residuals), _MINORITY)
    one_value = np.ptp(sample.y[tight]) == 0  # a count or a rating does that without being spoilt
    if one_value or _TIGHTER * trimmed_scale(residuals, _weights(sample), _MINORITY) > fit.scale:
        return []
    return [RankedRangeWarning(f"{MOSTLY_SPOILT}: a minority fits a line far more closely than the rest do.")]


class RobustRegressor(RegressorMixin, RobustEstimator):
    """Least squares on the rows that a line explains. Up to half of the rows may be anything.

    It starts from least trimmed squares on half of the rows, estimates the scale of the noise, counts
    the rows beyond 3 times that, and ends in an AoRR fit with that m. Units do not matter.

    Parameters
    ----------
    random_state : int, Generator or RandomState, optional
        For the random starts.

    Attributes
    ----------
    coef_, intercept_ : (d,) and float
        In the data's own units.
    n_features_in_, feature_names_in_, n_iter_
        As in scikit-learn.
    scale_ : float
        The standard deviation of the good rows' noise; consistent if that is normal. 0 for an exact fit.
    m_ : int
        The rows set aside; with `sample_weight`, their weight.
    outlier_mask_ : ndarray of bool, shape (n,)
        The training rows set aside.
    residual_cutoff_, leverage_cutoff_ : float
        The absolute residual from which `review` lists a row, and the `leverage` beyond which it is far.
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
    >>> np.flatnonzero(rr.RobustRegressor(random_state=0).fit(X, y).outlier_mask_)
    array([7])
    """

    def __init__(self, *, random_state: Any = None) -> None:
        self._keep(locals())

    def _targets(self, y: Any, name: str) -> Array:
        return checks.finite(name, super()._targets(y, name))

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        rows, rng = self._training_rows(X, y, arguments["weights"]), checks.generator(self.random_state)
        used, parameters = counted(rows), X.shape[1] + 1
        size = max(_START_ROWS, _START_ROWS_EACH * parameters)
        sample = used if len(used) <= size else np.sort(rng.choice(used, size, replace=False))
        gross = self._choose_units(X[sample])
        centre, unit = robust_units(rows.y[sample, None])
        self._target_units = float(centre[0]), float(unit[0]) or abs(float(centre[0])) or 1.0
        rows = self._standard_rows(rows)
        part, whole = rows.take(sample), rows if len(used) == len(rows.y) else rows.take(used)
        with serial_blas():
            distance = leverage(part.X, gross, rng)
        self._leverage, self.leverage_cutoff_ = distance[:2], distance.threshold
        sizes = np.append(self.offset_ / self.unit_, self._target_units[0] / self._target_units[1])
        resolution = max(_EXACT, _ROUNDINGS * float(np.finfo(X.dtype).eps * (1 + np.abs(sizes).max())))

        if len(used) < (least := 2 * parameters + _SPARE_ROWS):
            line = least_squares(whole.X, whole.y, _weights(whole))[0]
            squares = _weights(whole) @ np.square(line.residuals(whole.X, whole.y))
            inliers = Inliers(
                line, np.ones(len(used), bool), np.sqrt(squares / max(len(used) - parameters, 1))
            )
            notes = [too_few_rows(len(used), f"{least} for {X.shape[1]} features")]
        else:
            share = (len(sample) + parameters + 1) // 2 / len(sample)  # the highest breakdown point
            start = _trimmed_fit(part, share, rng)
            with serial_blas():
                inliers = find_inliers(
                    whole.X, whole.y, _weights(whole), start, share, gross.centre, resolution
                )
            notes = _spoilt_warnings(part, inliers, resolution, rng)
        return notes + self._finish(rows, used, inliers, resolution, rng)

    def _standard_rows(self, rows: Rows) -> Rows:
        centre, unit = self._target_units
        return Rows(self._standardised(rows.X), (rows.y - centre) / unit, rows.weights)

    def _problem(self, rows: Rows) -> AoRRProblem:
        return AoRRProblem(rows.X, rows.y, 1.0, self._m, "squared", self.alpha_, sample_weight=rows.weights)

    def _finish(
        self, rows: Rows, used: Array, inliers: Inliers, resolution: float, rng: np.random.Generator
    ) -> list[RankedRangeWarning]:
        """The AoRR fit, which sets aside as much as the inliers leave."""
        census, out = Census.of(rows.y, rows.weights, False), used[~inliers.kept]
        self._m = census.argument(len(out) if rows.weights is None else rows.weights[out].sum())
        self.alpha_ = _ALPHA
        problem = self._problem(rows)
        options: dict[str, Any] = {"init": tuple(inliers.line), "random_state": rng}
        result, notes = quiet_solve(problem, "fastest", **options)
        if result.status == "collapsed" and len(out):
            # A large m lets a constant trim the tails of y and reach a lower F. It is the line that is wanted.
            result, notes = quiet_solve(problem, "fastest", monotone=False, max_iter=_PLAIN_STEPS, **options)
        self._store(result)
        centre, unit = self._target_units
        self.coef_, self.intercept_ = self.coef_ * unit, float(self.intercept_ * unit + centre)
        self.m_, self.scale_ = problem.m, float(inliers.scale * unit) if inliers.scale > resolution else 0.0

        sizes, aside = np.sqrt(self.losses_[used]), self.outlier_mask_[used]
        lowest, highest = sizes[~aside].max() * (1 + 1e-4), sizes[aside].min(initial=np.inf) * (1 - 1e-9)
        self.residual_cutoff_ = unit * float(
            min(max(CUTOFF * max(inliers.scale, resolution), lowest), highest)
        )
        # The solver's other warnings name settings that this estimator lacks.
        return [note for note in notes if isinstance(note, ConvergenceWarning)]

    def problem(self, X: Any, y: Any, sample_weight: Any = None) -> AoRRProblem:
        """The problem that `result_` solves, rebuilt from the arguments of `fit`; for `rr.verify`."""
        return self._problem(self._standard_rows(self._later_rows(X, y, sample_weight)))

    def predict(self, X: Any) -> Array:
        """The fitted values."""
        return self._scores(X)

    def leverage(self, X: Any) -> Array:
        """Each row's robust Mahalanobis distance from the bulk of the training features."""
        check_is_fitted(self)
        return Distance(*self._leverage).of(self._standardised(inputs.features(self, X, reset=False)))

    def review(self, X: Any, y: Any) -> Any:
        """The rows with a residual beyond `residual_cutoff_`, worst first. They may be new, or those of the fit.

        Returns
        -------
        DataFrame
            `row` is its label in a pandas index, or else its position; `given` its y; `suggested` the
            fitted value; and `score` their distance in units of `scale_`, infinite for an exact fit.
        """
        rows = self._later_rows(X, y)
        fitted = rows.X @ self.coef_ + self.intercept_
        sizes = np.abs(rows.y - fitted)
        order = np.argsort(-sizes, kind="stable")[: (sizes >= self.residual_cutoff_).sum()]
        score = sizes / self.scale_ if self.scale_ else np.full(len(sizes), np.inf)
        return suspects(X, y, order, rows.y, fitted, score)
