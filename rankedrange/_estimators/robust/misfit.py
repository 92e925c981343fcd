"""Signs that the line, and not the rows that miss it, is at fault. Each gives the text of a warning.

A remedy is advised only after it has been tried on the kept rows, and has cut their leave-one-out error by much.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..._data.distance import dense
from ..._support.types import Array
from ..inputs import Rows
from .base import MOSTLY_SPOILT
from .least_squares import least_squares
from .residuals import Verdict
from .sample import Sample, subsample
from .trimming import CUTOFF, least_rows, trimmed_fit, trimmed_scale

_ROWS = 2000  # enough to compare two errors, or two scales
_MOST_FEATURES = 300  # beyond that, trying a term for each costs more than the fit
_MATERIAL = 0.2  # of the root mean square error, which a remedy must save
_FALSE_WARNINGS = 0.001  # the chance that a remedy seems to help when the line is right
_LEAST_AT_BOUND = 0.05  # of the rows, for the lowest or highest y to count as a floor or a cap
_MINORITY = 0.25  # of the rows; a fit to so few finds the good ones when they are outnumbered
_MINORITY_ROWS_EACH = 40  # for each parameter; with fewer, some quarter of any data fits closely by chance
_TIGHTER = 3.0  # times: such a minority's scale against the fit's. Normal noise gives at most about 2


class Remedy(NamedTuple):
    error: float  # the mean squared leave-one-out error once it is applied
    cause: str
    advice: str


class _Trials:
    """Other models of the kept rows. `X` and `y` are in the user's units."""

    def __init__(self, sample: Sample, weights: Array, X: Array, y: Array, groups: int) -> None:
        self.freedom = max(min(sample.distinct() - sample.parameters, groups - 1), 1)
        self.sample, self.weights, self.X, self.y = sample._replace(y=y - np.median(y)), weights, X, y
        self.line = self.error(self.predictions(y, weights))

    def predictions(self, y: Array, weights: Array, terms: Sequence[Array] = ()) -> Array:
        """Each row's prediction from a fit to the others, with these `terms` as further columns."""
        design, rounding = np.column_stack([self.sample.design, *terms]), self.sample.rounding
        rounding = rounding._replace(columns=np.pad(rounding.columns, (0, len(terms))))
        fit = least_squares(self.sample._replace(design=design, y=y, rounding=rounding), weights)
        hats = np.where(weights > 0, fit.variances, 0) * weights * self.sample.copies
        return y - fit.residuals / (1 - hats).clip(1 / len(y))

    def error(self, predictions: Array) -> float:
        return float(np.average(np.square(self.y - predictions), weights=self.weights))

    def is_significant(self, before: float, after: float, tests: int = 1) -> bool:
        """Whether a likelihood-ratio test finds the error lower."""
        return bool(after < before * np.exp(-chdtri(1, _FALSE_WARNINGS / tests) / self.freedom))

    def bounds(self) -> Iterator[Remedy]:
        """A line through the rows that are not at a floor, or not at a cap."""
        for name, bound, clip in (("floor", self.y.min(), np.maximum), ("cap", self.y.max(), np.minimum)):
            free = self.y != bound
            is_heaped = (~free).sum() >= max(_LEAST_AT_BOUND * len(free), 2)
            if is_heaped and free.sum() >= least_rows(self.sample.parameters):
                yield Remedy(
                    self.error(clip(self.predictions(self.y, self.weights * free), bound)),
                    f"{1 - free.mean():.0%} of the targets lie at a {name} of {bound:g}, which flattens the line",
                    f"Fitting the other rows alone, and clipping the predictions at {bound:g},",
                )

    def logarithm(self) -> Iterator[Remedy]:
        if self.y.min() > 0:
            logs = self.predictions(np.log(self.y), np.ones(len(self.y)))
            error = self.error(np.exp(logs.clip(max=np.log(self.y.max()) + 1)))
            yield Remedy(
                error, "The residuals follow a curve in the fitted value", "Fitting the logarithm of y"
            )

    def _useful(self, candidates: Array) -> tuple[list[int], float]:
        """The numbers of the columns that forward selection adds to the design, and the error with them."""
        chosen: list[int] = []
        roots, error = np.sqrt(self.weights), self.line
        axes = least_squares(self.sample, self.weights).basis.axes  # type: ignore[union-attr]
        columns, Q = np.c_[candidates, self.y] * roots[:, None], self.sample.design @ axes * roots[:, None]
        least = 1e-12 * np.square(columns[:, :-1]).sum(axis=0)  # with less left, a column adds only rounding
        while True:
            columns -= Q @ (Q.T @ columns)
            squares = np.square(columns[:, :-1]).sum(axis=0)
            gains = np.square(columns[:, -1] @ columns[:, :-1]) / np.where(squares > least, squares, np.inf)
            best = int(gains.argmax())
            trial = self.error(self.predictions(self.y, self.weights, list(candidates.T[[*chosen, best]])))
            if not gains[best] or not self.is_significant(error, trial, len(gains)):
                return chosen, error
            chosen, error, Q = [*chosen, best], trial, columns[:, [best]] / np.sqrt(squares[best])

    def curves(self, names: Sequence[str]) -> Iterator[Remedy]:
        """All the squares and logarithms of features that help, so that one warning names them all."""
        positive = np.flatnonzero(self.X.min(axis=0) > 0).tolist()
        terms = [("square", name) for name in names] + [("logarithm", names[j]) for j in positive]
        standard = self.sample.design[:, :-1] / np.abs(self.sample.design[:, :-1]).max(axis=0).clip(1)
        chosen, error = self._useful(np.c_[np.square(standard), np.log(self.X[:, positive])])
        if chosen:
            listed = " and ".join("the {} of {!r}".format(*terms[j]) for j in chosen)
            yield Remedy(error, "The residuals follow a curve in the features", f"Adding {listed}")

    def products(self) -> Iterator[Remedy]:
        """Tukey's test for non-additivity: the square of the fitted value is a sum of products of the features."""
        fitted = self.sample.y - least_squares(self.sample, self.weights).residuals
        if self.X.shape[1] > 1:
            yield Remedy(
                self.error(self.predictions(self.y, self.weights, [np.square(fitted)])),
                "The residuals follow a curve in the fitted value",
                "Adding the square of this model's predictions as a feature",
            )


def _wrong_form(trials: _Trials, names: Sequence[str]) -> str | None:
    bounds, products = list(trials.bounds()), list(trials.products())
    # A floor or a cap bends the residuals too, and is then the cause, whichever remedy does best.
    of_bound = bounds and bounds + [remedy._replace(cause=min(bounds).cause) for remedy in products]
    for remedies in of_bound, [*trials.logarithm(), *trials.curves(names), *products]:
        error, cause, advice = min(remedies, default=Remedy(trials.line, "", ""))
        if error < (1 - _MATERIAL) ** 2 * trials.line and trials.is_significant(trials.line, error):
            saving = 1 - np.sqrt(error / trials.line)
            return f"{cause}. {advice} cuts the leave-one-out error by {saving:.0%}."
    return None


def _through_densest(theta: Array, sample: Sample) -> Array:
    """The parallel line with the narrowest band that holds a minority of the rows."""
    residuals, size = np.sort(sample.residuals(theta)), int(_MINORITY * len(sample.y))
    first = np.argmin(residuals[size:] - residuals[:-size])
    return np.append(theta[:-1], theta[-1] + residuals[first + size // 2])


def _looks_mostly_spoilt(sample: Sample, verdict: Verdict, rng: np.random.Generator) -> bool:
    """Whether a minority fits a line far better than the noise allows. Outliers in the majority pass for wide noise."""
    if sample.distinct() < _MINORITY_ROWS_EACH * sample.parameters:
        return False
    rows = subsample(np.ones(len(sample.y), dtype=bool), _ROWS, sample.parameters, rng)
    sample, relative = sample.take(rows), verdict.noise.relative[rows]
    starts = None, _through_densest(verdict.fit.theta, sample)  # random subsets seldom lie in a minority
    fits = (sample.residuals(trimmed_fit(sample, _MINORITY, rng, start)) / relative for start in starts)
    scores = min(fits, key=lambda scores: trimmed_scale(scores, _MINORITY))
    tight = np.abs(scores) <= np.quantile(np.abs(scores), _MINORITY)
    # A floor, a count or a rating does that without being spoilt. So does the peak of skewed noise, the more so
    # the longer its tail is.
    one_value = 2 * np.unique(sample.y[tight], return_counts=True)[1].max() > tight.sum()
    elongation = verdict.cutoff / (CUTOFF * verdict.noise.scale)
    majority = min(verdict.noise.scale, trimmed_scale(scores, 2 / 3))  # a long tail inflates only the first
    return not one_value and _TIGHTER * elongation * trimmed_scale(scores, _MINORITY) <= majority


def misfit(
    sample: Sample,
    verdict: Verdict,
    given: Rows,
    groups: Array,
    names: Sequence[str],
    rng: np.random.Generator,
) -> str | None:
    """The most material fault of the model, if it has one. `given` holds the sample's rows in the user's units."""
    if sample.parameters <= _MOST_FEATURES + 1:
        rows, noise = subsample(verdict.kept, _ROWS, sample.parameters, rng), verdict.noise
        part = sample.take(rows)._replace(design=dense(sample.design[rows]))
        weights, X = (noise.weights / noise.factors**2)[rows], dense(given.X[rows]).astype(float)
        trials = _Trials(part, weights, X, given.y[rows], len(np.unique(groups[rows])))
        if fault := _wrong_form(trials, names):
            return fault
    if _looks_mostly_spoilt(sample, verdict, rng):
        return f"{MOSTLY_SPOILT}: a minority fits a line far more closely than the rest do."
    return None
