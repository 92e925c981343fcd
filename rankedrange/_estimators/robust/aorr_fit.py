"""The default model: a line, which ends in the AoRR fit that sets each class's m aside."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..._problems.aorr import AoRRProblem
from ..._support import checks
from ..._support.threads import serial_blas
from ..._support.types import Array, Coefficients, Limit, Matrix, MatrixLike
from ..._support.warnings import ConvergenceWarning, RankedRangeWarning
from ..calibration import calibrate
from ..folds import Partition
from ..inputs import Rows
from ..weights import ClassTotals, ClassWeight, solve_with_class_weights
from .blend import both_classes
from .curves import Curves
from .fitted import FittedClassifier, smoothed
from .geometry import gross_distance, standardised
from .judgement import Judgement, final_counts, judged, unjudged
from .labels import FAR, FIRST_SOURCE, Labels
from .line import LineScorer, units_of

_PLAIN_PENALTY = 1.0  # scikit-learn's default, for too few rows to choose one
_UNLIKELY = 0.05  # in a class that looked clean, a new label is suspect below this probability


def _cutoff(losses: Array, aside: Array) -> float:
    """The loss from which a row of this class is suspect."""
    highest = losses[~aside].max(initial=0)
    if aside.any():
        return (highest + losses[aside].min()) / 2 * (1 - 1e-9)  # a row that ties with one set aside is in
    return max(highest * (1 + 1e-4), -np.log(_UNLIKELY))  # clear of float32's rounding


class LinearFit(FittedClassifier):
    """The part of `RobustClassifier` that serves when it has no `estimator`."""

    class_weight: ClassWeight
    verbose: bool

    # Each row's class and count, in a fit that sets rows aside by their doubt and not by their loss.
    _corrections: tuple[Array, Array] | None = None
    # Whether `result_` is of (X - offset_) / unit_, as in an earlier release's pickle.
    _solved_standardised: bool

    def _fit_linear(
        self,
        rows: Rows,
        labels: Labels,
        used: Labels,
        draw_folds: Callable[[], Partition] | None,
        rng: np.random.Generator,
    ) -> tuple[Judgement, list[RankedRangeWarning]]:
        """Judge the labels on folds, and fit the line without the rows set aside.

        `used` gives weight only to the sample that the held-out models see. Without `draw_folds`, every label stands.
        """
        sample = np.flatnonzero(used.weights)
        if draw_folds is None:
            self.offset_, self.unit_ = units_of(rows.X, gross_distance(rows.X[sample]))
            judgement = unjudged(labels)
            return judgement, self._fit_aorr(rows, labels, judgement.aside, _PLAIN_PENALTY, "average", rng)

        with serial_blas():
            folds = draw_folds()
            line = LineScorer(rows.X, used, folds, rng)
            self.offset_, self.unit_ = line.offset, line.unit
            judgement = judged(line, labels, partial(Curves, rows.X, used, folds, rng))
            # A model that has seen a wrong label may fit it, and DCA would keep that row. So the start has not.
            penalty, start, held_out = line.final(final_counts(labels, judgement.aside), judgement.trimmed)
        notes = self._fit_aorr(rows, labels, judgement.aside, penalty, start, rng)
        if judgement.trimmed or labels.is_checked.any():
            # Far rows say nothing of the rest.
            weights = (used.weights * (line.labels.sources != FAR))[sample]
            self._calibrate(rows.X[sample], held_out, judgement.posterior[:, sample].T, weights)
        return judgement, notes

    def _calibrate(self, X: Matrix, held_out: Array, posterior: Array, weights: Array) -> None:
        """Calibrate the line to the held-out scores, since trimming sharpens it and its own rows cannot show that.

        The floors keep what the posterior leaves unexplained: rows that were set aside, but not accused.
        """
        fit = calibrate(held_out, smoothed(posterior, weights), weights, floor="by class")
        forecasts = np.exp(fit.log_proba(held_out))
        scores = both_classes(X @ self.result_.coef.T + self.result_.intercept)
        self._link = tuple(self._tilted(scores, forecasts, weights))

    def _fit_aorr(
        self,
        rows: Rows,
        labels: Labels,
        aside: Array,
        penalty: float,
        init: Coefficients | str,
        rng: np.random.Generator,
    ) -> list[RankedRangeWarning]:
        """Fit the final line. Each class sets aside as much as is `aside` of it, and the losses say which rows.

        Checks and sources know more of a row than its loss does. With them, the rows `aside` get weight 0.
        """
        self._solved_standardised = False
        self.m_, n = self._amounts(aside, rows, labels), len(aside)
        counts = final_counts(labels, aside)
        self.alpha_ = penalty / (labels.weights @ counts)
        if by_doubt := labels.is_checked.any() or (labels.sources >= FIRST_SOURCE).any():
            self._corrections = labels.corrected, counts
        rows, totals = self._corrected(rows), ClassTotals.of(rows.y, rows.weights, True)
        index = checks.class_indices("y", rows.y, self.classes_)
        m = {
            c: totals.of_class(c).argument(amount) for c, amount in self.m_.items() if amount and not by_doubt
        }
        options = {"backend": "fastest", "init": init, "random_state": rng, "verbose": self.verbose}
        # From so near a start, a search along each step or among tied rows costs more than it gains.
        options |= {"extrapolate": False, "leave_ties": False}
        fitted = solve_with_class_weights(self._problem, rows, 1.0, m or 0, self.class_weight, options)
        self._store(fitted.result)
        self._range, factors = (fitted.solved.k, fitted.solved.m), fitted.solved.factors
        self._factors = np.ones(labels.classes) if factors is None else factors
        if by_doubt:
            self.losses_, self.outlier_mask_ = self.losses_[:n], aside
        else:
            members = ((index == c) & (labels.weights > 0) for c in range(labels.classes))
            self._cutoffs = np.array([_cutoff(self.losses_[own], self.outlier_mask_[own]) for own in members])
        # The solver's other warnings name settings that this estimator lacks, and have counterparts here.
        return [note for note in fitted.notes if isinstance(note, ConvergenceWarning)]

    def _problem(self, rows: Rows, k: float, m: Limit) -> AoRRProblem:
        X, unit = rows.X, self.unit_
        if self._solved_standardised:
            X, unit = standardised(X, self.offset_, unit), np.ones_like(unit)
        return AoRRProblem(X, rows.y, k, m, alpha=self.alpha_, sample_weight=rows.weights, unit=unit)

    def _corrected(self, rows: Rows) -> Rows:
        """The rows of the AoRR fit. A class that the checks have emptied keeps its place, by a row of weight 0."""
        if self._corrections is None:
            return rows
        corrected, counts = self._corrections
        checks.same_rows("The fit", len(counts), len(rows.y))
        weights = counts * rows.weights_or_ones
        emptied = np.setdiff1d(np.arange(len(self.classes_)), corrected)
        X = rows.X[np.append(np.arange(len(counts)), 0 * emptied)] if len(emptied) else rows.X
        return Rows(X, self.classes_[np.append(corrected, emptied)], np.append(weights, 0 * emptied))

    def problem(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> AoRRProblem:
        """The problem that `result_` solves, rebuilt from these arguments of `fit`; for `rr.verify`."""
        if hasattr(self, "estimators_"):
            raise ValueError(
                "Only the linear model solves a problem, and this one was fitted with an estimator."
            )
        rows = self._corrected(self._later_rows(X, y, sample_weight))
        rows = rows.reweighted(self.classes_, self._factors) if (self._factors != 1).any() else rows
        return self._problem(rows, *self._range)
