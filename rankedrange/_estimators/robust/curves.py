"""Held-out scores from curved models, which show whether a model's misfits are honest rows.

Where the log odds bend, a line errs with confidence, and that looks like flips. A curve can follow the bend, but
gains nothing from flips. Splines find smooth bends and a forest finds regions; either alone misses the other's.
"""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from ..._data.distance import dense
from ..._support.threads import map_blocks
from ..._support.types import Array, Matrix
from ..folds import Partition
from .fold_models import FoldModels
from .geometry import column_means, gross_distance
from .labels import Labels

_SAMPLE = 4000  # rows
_COLUMNS, _CROSSED = 30, 8  # the most that are bent, and the most that are multiplied in pairs
_KNOTS = 0.2, 0.5, 0.8  # quantiles
_FOREST = {"n_estimators": 20, "min_samples_leaf": 5, "max_features": 0.5}
_LEAST_VOTE = 0.02  # shared among the classes, so that a class which no tree has met is still possible


def _telling_columns(X: Matrix, labels: Labels) -> Array:
    """The columns whose means differ most between the classes, best first."""
    marks, means = labels.marks, column_means(X)
    sizes = marks.sum(axis=1, keepdims=True)
    between = np.sum((marks @ X - sizes * means) ** 2 / sizes.clip(1), axis=0)
    variances = column_means(X * X) - means**2
    return np.argsort(-between / variances.clip(1e-12), kind="stable")[:_COLUMNS]


class Curves:
    """Splines and a forest for each fold, fitted to a sample of the rows: those that have `weights`."""

    def __init__(self, X: Matrix, labels: Labels, folds: Partition, rng: np.random.Generator) -> None:
        labels = labels.sampled(_SAMPLE, rng)
        self.weights, rows = labels.weights, np.flatnonzero(labels.weights)
        self._X, self._held, self._classes = X, folds.held.clip(0), labels.classes
        sample, labels, folds = X[rows].astype(np.float64), labels.take(rows), folds.take(rows)
        self._columns = _telling_columns(sample, labels)
        self._units = gross_distance(dense(sample[:, self._columns]))
        values = self._values(rows)
        self._knots = np.quantile(values, _KNOTS, axis=0)
        splines = FoldModels(self._splines(values), folds, labels.classes)
        self._coef, self._intercept = splines.coefficients(splines.logistic(labels))
        seeds = [rng.integers(2**31) for _ in folds.train]

        def forest(fold: slice) -> ExtraTreesClassifier:
            train = folds.train[fold.start]
            model = ExtraTreesClassifier(**_FOREST, random_state=seeds[fold.start])
            return model.fit(values[train], labels.given[train], labels.weights[train])

        self._forests = list(map_blocks(forest, len(seeds), size=1))

    def _values(self, rows: Array) -> Array:
        """The chosen columns, standardised, with their tails drawn in."""
        return np.arcsinh((dense(self._X[rows][:, self._columns]) - self._units.centre) * self._units.scale)

    def _splines(self, values: Array) -> Array:
        first, second = np.triu_indices(min(values.shape[1], _CROSSED))
        hinges = [np.abs(values - knots) for knots in self._knots]
        return np.hstack([values, *hinges, values[:, first] * values[:, second]])

    def scores(self, rows: Array) -> Array:
        """These rows' held-out scores from the splines and from the forests: (2, L, len(rows))."""
        scores = np.zeros((2, len(rows), self._classes))
        for fold in np.unique(self._held[rows]):
            own, forest = np.flatnonzero(self._held[rows] == fold), self._forests[fold]
            values = self._values(rows[own])
            scores[0, own] = self._splines(values) @ self._coef[fold].T + self._intercept[fold]
            scores[1, own[:, None], forest.classes_] = forest.predict_proba(values)
        scores[1] = np.log(scores[1] + _LEAST_VOTE / self._classes)
        return scores.transpose(0, 2, 1)
