"""Held-out scores from the default model, a line.

The tolerant fits first allow for the usual share of flips, and then go once through the table that their scores
show. Further rounds would let overlap pass for flips.
"""

import numpy as np
import scipy.sparse as sp

from ..._data.design import Design
from ..._data.distance import Distance
from ..._support.types import Array, Coefficients, Matrix
from ..folds import Partition
from .fold_models import MOST_ROTATED, FoldFit, FoldModels
from .geometry import gross_distance, leverage, standardised, weighted
from .labels import Labels, one_hot
from .noise import USUAL_RATE, Noise, fit_noise

_SAMPLE = (10_000, 200_000)  # the fewest and the most rows to estimate from; a rate of flips needs no more
_ROWS_PER_PARAMETER, _PASS_WORK = 20, 2e7  # what a wide model wants, and the multiplications that it may cost
# Times the distance of a gross row. One beyond that is drawn in, or rounding would drown the rest.
_FARTHEST = 30.0
_FEW_ROWS = 0.02  # so small a share of far rows cannot turn the line
_OUTER = 0.4  # of each class, farthest from the centre: so much of it may be a far cluster
_SIGNIFICANT = 2.0  # standard errors


def sample_size(X: Matrix, classes: int) -> float:
    """How many rows the folds need."""
    n, d = X.shape
    row_size = X.size / n if d > MOST_ROTATED else d  # a sparse matrix's size is its non-zeros
    return np.clip(min(_ROWS_PER_PARAMETER * d * classes, _PASS_WORK / max(row_size * classes, 1)), *_SAMPLE)


def units_of(X: Matrix, gross: Distance) -> tuple[Array, Array]:
    """Each feature's offset and unit. Sparse data are not centred."""
    return np.zeros_like(gross.centre) if sp.issparse(X) else gross.centre, 1 / gross.scale


class LineScorer:
    """A `Scorer`. The fits see only the sample, the rows with weight, as (X - offset) / unit."""

    def __init__(self, X: Matrix, labels: Labels, folds: Partition, rng: np.random.Generator) -> None:
        self._X, self._folds, self._rows = X, folds, np.flatnonzero(labels.weights)
        self._sample = X[self._rows].astype(np.float64, copy=False)
        gross = gross_distance(self._sample)
        self.offset, self.unit = units_of(self._sample, gross)
        self._leverage = leverage(self._sample, gross, rng)
        excess = gross.of(X) / gross.threshold
        self.labels, excess = labels.with_far(excess > 1), excess[self._rows]
        # With these weights, a gross row pulls like one on the threshold.
        self._sampled = self.labels.take(self._rows).weighted(1 / excess.clip(1, _FARTHEST))
        drawn_in = weighted(
            standardised(self._sample, self.offset, self.unit), 1 / (excess / _FARTHEST).clip(1)
        )
        self._models = FoldModels(drawn_in, folds.take(self._rows), labels.classes)
        self._plain = self._tolerant = self._models.logistic(self._sampled)

    def plain(self) -> Array:
        return self._of_every_row(self._plain)

    def tolerant(self) -> Array:
        """The scores of fits that allow for flips. Far rows can turn a line, so it is also fitted without them.

        If the near rows prefer that fit, the far ones count as a source of their own.
        """
        labels, distances = self._sampled, self._leverage.of(self._sample)
        fit, noise = self._allowing_for_flips(labels, labels.weights)
        far = distances > self._leverage.threshold
        if far.mean() > _FEW_ROWS:
            outer, parted = labels.most_doubted(distances, labels.weights > 0, _OUTER), labels.with_far(far)
            central, its_noise = self._allowing_for_flips(parted, labels.weights * ~outer)
            gains = its_noise.log_likelihoods(central.held_out, parted)
            gains -= noise.log_likelihoods(fit.held_out, labels)
            gains *= labels.weights * ~far
            if gains.sum() > _SIGNIFICANT * np.linalg.norm(gains):
                fit, noise, labels = central, its_noise, parted
                self.labels = self.labels.with_far(self._leverage.exceeded(self._X))
        fit = self._models.fit(fit, noise.chances(labels), labels.weights)
        slope = fit_noise(fit.held_out, labels, log_odds=True).slopes[0]
        self._tolerant = fit._replace(penalty=fit.penalty / max(slope, 1))  # later fits have no slope
        return self._of_every_row(fit)

    def refit(self, given: Array, counts: Array, trimmed: bool) -> Array:
        return self._of_every_row(self._refitted(given, counts, trimmed))

    def final(self, counts: Array, trimmed: bool) -> tuple[float, Coefficients, Array]:
        """For a fit to the corrected labels: the penalty, a start, and the sample's (n, L) held-out scores.

        The scores are the tolerant fits' where those know as much, since the `counts` have seen every fold.
        """
        fit = self._refitted(self.labels.corrected, counts, trimmed)
        coef, intercept = (each.mean(axis=0) for each in self._coefficients(fit))
        start = (coef[1] - coef[0], intercept[1] - intercept[0]) if len(coef) == 2 else (coef, intercept)
        return fit.penalty, start, (fit if self.labels.is_checked.any() else self._tolerant).held_out[0].T

    def _allowing_for_flips(self, labels: Labels, weights: Array) -> tuple[FoldFit, Noise]:
        def noise(scores: Array) -> Noise:
            return fit_noise(scores, labels, log_odds=True)

        chances = np.where(labels.marks, 1 - USUAL_RATE, USUAL_RATE / (labels.classes - 1))
        start = self._models.zero._replace(penalty=self._plain.penalty)
        fit = self._models.tuned(start, chances, weights, lambda scores: noise(scores).log_likelihood)
        return fit, noise(fit.held_out)

    def _refitted(self, given: Array, counts: Array, trimmed: bool) -> FoldFit:
        start = self._models.zero._replace(penalty=(self._tolerant if trimmed else self._plain).penalty)
        marks = one_hot(given[self._rows], self.labels.classes)
        return self._models.fit(start, marks, self._sampled.weights * counts[self._rows])

    def _coefficients(self, fit: FoldFit) -> tuple[Array, Array]:
        """The (folds, L, d) coefficients and (folds, L) intercepts, in the features' own units."""
        coef, intercept = self._models.coefficients(fit)
        return coef / self.unit, intercept - coef @ (self.offset / self.unit)

    def _of_every_row(self, fit: FoldFit) -> Array:
        """The held-out scores. A row that no fold has seen gets the folds' mean."""
        coef, intercept = self._coefficients(fit)
        mean = np.column_stack([coef.mean(axis=0), intercept.mean(axis=0)])
        scores = Design(self._X, checked=True).scores(mean).T.copy()
        for fold in range(len(coef)):
            rows = self._folds.held_out(fold)
            scores[:, rows] = (self._X[rows] @ coef[fold].T + intercept[fold]).T
        return scores[None]
