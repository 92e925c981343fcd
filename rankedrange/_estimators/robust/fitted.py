"""What a fitted `RobustClassifier` answers: its predictions, and the rows to review."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from ..._support import checks, reading
from ..._support.types import Array, MatrixLike
from .. import inputs
from ..base import Classifier
from ..calibration import Calibration, calibrate
from ..inputs import Rows
from .auto import column_count, encoded
from .base import RobustEstimator
from .blend import both_classes, class_scores
from .judgement import UNSEEN_RATE
from .labels import Labels
from .noise import bayes
from .review import Verdicts, likeliest_other
from .seen import training_rows

if TYPE_CHECKING:
    import pandas as pd


def shares(parts: Array, wholes: Array) -> Array:
    """Each part over its whole, or 0 where that is 0."""
    return np.divide(parts, wholes, out=np.zeros(np.shape(parts)), where=wholes > 0)


def smoothed(posterior: Array, weights: Array) -> Array:
    """The (n, L) posterior with Laplace's one more row of each class, since no sample can show a floor of 0."""
    present = weights @ posterior > 0
    return (posterior * len(weights) + present) / (len(weights) + present.sum())


class FittedClassifier(Classifier, RobustEstimator):
    """Its scores are linear, or with `estimators_` the sum of theirs times `_slopes`, plus `_shift`."""

    _factors: Array  # of `class_weight`
    _seen: dict[str, Array] | None = None  # how `review` knows the training rows, and what it says of them
    _cutoffs: Array | None = None  # each class's least suspect loss, if the fit set rows aside by their loss
    _link: tuple[Array, ...] | None = None  # the scores' `Calibration`, unless they are log odds already
    _categories: Array | None = None  # the mask of such columns, if "auto" has read a table

    def _estimators_features(self, X: MatrixLike, reset: bool) -> MatrixLike:
        """X as the fits of `estimator` take it: untouched, unless "auto" reads it."""
        reading.in_memory("X", X)
        X = indexable(X)[0]
        count = column_count(X)
        if count is None and not reset and hasattr(self, "n_features_in_"):
            raise ValueError("X must be 2-D, as it was in the fit. Reshape your data if it is one row.")
        (inputs.note_columns if reset else inputs.check_columns)(self, X, count)
        return X if self._categories is None else encoded(X, self._categories)[0]

    def _tilted(self, scores: Array, targets: Array, weights: Array) -> Calibration:
        """The calibration of the scores to these (n, L) probabilities, as `class_weight` tilts them."""
        tilted = targets * self._factors
        totals = tilted.sum(axis=1)
        return calibrate(scores, shares(tilted, totals[:, None]), weights * totals, floor="by class")

    def _amounts(self, aside: Array, rows: Rows, labels: Labels) -> dict[Hashable, float]:
        amounts = np.bincount(labels.given, aside * rows.weights_or_ones)
        amounts = amounts.astype(int if checks.are_whole(rows.weights_or_ones) else float)
        return dict(zip(self.classes_.tolist(), amounts.tolist(), strict=True))

    def _later_features(self, X: MatrixLike) -> MatrixLike:
        check_is_fitted(self)
        if hasattr(self, "estimators_"):
            return self._estimators_features(X, reset=False)
        return inputs.features(self, X, reset=False)

    def _class_scores(self, features: MatrixLike) -> Array:
        """The (n, L) scores before any calibration."""
        if not hasattr(self, "estimators_"):
            return both_classes(features @ self.coef_.T + self.intercept_)
        pairs = zip(self._slopes, self.estimators_, strict=True)
        return self._shift + sum(slope * class_scores(fit, features, self.classes_) for slope, fit in pairs)

    def _log_probabilities(self, scores: Array) -> Array:
        return (
            log_softmax(scores, axis=1) if self._link is None else Calibration(*self._link).log_proba(scores)
        )

    def _deciding_scores(self, X: MatrixLike) -> Array:
        """The model's own scores, or its log probabilities if the calibration can put another class first."""
        scores = self._class_scores(self._later_features(X))
        keeps_order = self._link is None or not np.ptp(self._link[1:], axis=1).any()
        return scores if keeps_order else self._log_probabilities(scores)

    def decision_function(self, X: MatrixLike) -> Array:
        """(n,) scores for two classes, positive for `classes_[1]`; else (n, L). They agree with `predict_proba`."""
        scores = self._deciding_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: MatrixLike) -> Array:
        """The likeliest class."""
        best = self._deciding_scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`."""
        return self._log_probabilities(self._class_scores(self._later_features(X)))

    def predict_proba(self, X: MatrixLike) -> Array:
        """Calibrated probabilities of the true class, not of the label that a row would be given.

        `class_weight` tilts them towards the heavier classes, as in scikit-learn.
        """
        return np.exp(self.predict_log_proba(X))

    def review(self, X: MatrixLike, y: ArrayLike, n: int | None = None) -> "pd.DataFrame":
        """The rows whose labels look wrong, worst first. They may be new, or any of those of the fit.

        A row of the fit is known by its features and label. Its score is its `doubt_`, and if it has been
        checked it is not listed again.

        Parameters
        ----------
        n : int, optional
            List the n most doubted rows, set aside or not. By default, list the rows that were set aside,
            and new ones that would have been.

        Returns
        -------
        DataFrame
            `row` is its label in a pandas index, or else its position; `given` its label; `suggested`
            the likeliest other class; and `score` the probability that the given label is wrong.
        """
        features = self._later_features(X)
        scores = self._class_scores(features)
        given = checks.class_indices("y", self._rows(scores, y, None).y, self.classes_)
        table = shares(self.flips_, self.flips_.sum(axis=1, keepdims=True)) + UNSEEN_RATE / len(self.flips_)
        unweighted = np.exp(self._log_probabilities(scores)) / np.where(self._factors > 0, self._factors, 1)
        labels = Labels.plain(given, len(self.classes_))
        doubt = labels.doubt(bayes(unweighted.T, table[:, given], given))
        losses = -log_softmax(scores, axis=1)[np.arange(len(given)), given]
        suspect = doubt > 0.5 if self._cutoffs is None else losses >= self._cutoffs[given]
        verdicts = Verdicts(
            doubt, likeliest_other(scores.T, given), suspect, losses, np.zeros(len(given), dtype=bool)
        )
        if self._seen is not None:
            rows, twins = training_rows(self._seen, features, given, doubt, self.doubt_)
            verdicts.doubt[rows], verdicts.checked[rows] = self.doubt_[twins], self._seen["checked"][twins]
            verdicts.suggested[rows] = self._seen["suggested"][twins]
            verdicts.suspect[rows] = self.outlier_mask_[twins] | (suspect[rows] & (self._cutoffs is not None))
        return verdicts.listed(X, y, self.classes_, given, n)
