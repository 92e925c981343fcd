"""What the top-k estimators share: labels that stay sparse, and predictions made in blocks of rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._data.scores import row_blocks
from ..._losses.leaders import are_right
from ..._problems.base import LinearProblem, objective_of
from ..._problems.tkml import TKMLProblem, is_label_matrix
from ..._support import checks, reading
from ..._support.types import Array, Matrix, MatrixLike
from .. import inputs
from ..base import LinearEstimator, amount_set_aside
from ..inputs import Rows
from . import scorers


class Tagger(ClassifierMixin, LinearEstimator):
    k: int | str
    _label_type: np.dtype | None  # of a label matrix, or None after a fit to classes
    _unseen: Array = np.empty(0, dtype=int)  # the labels that no training row has

    def _targets(self, y: MatrixLike, name: str) -> Matrix:
        if y is None:
            return super()._targets(y, name)
        targets = checks.tags(name, y)
        is_matrix = is_label_matrix(targets)
        if name == "y":
            plain_type = np.dtype(int) if targets.dtype.kind == "O" else targets.dtype
            self._label_type = plain_type if is_matrix else None
            self.__dict__.pop("label_names_in_", None)
            if is_matrix and (names := reading.column_names(y)):
                self.label_names_in_ = np.fromiter(names, dtype="O")
        return scorers.indicators(y, self) if is_matrix else super()._targets(targets, name)

    def _count(self, rows: Rows) -> int:
        """k, with "auto" resolved."""
        if not isinstance(self.k, str):
            return self.k
        checks.choice("k", self.k, ["auto"], "an integer")
        if rows.y.ndim == 1:
            return 1
        sizes = rows.y.sum(axis=1)
        weights = (sizes > 0) * (1 if rows.weights is None else rows.weights)
        return int(np.clip(np.floor(weights @ sizes / (weights.sum() or 1) + 0.5), 1, rows.y.shape[1] - 1))

    def _describe(self, problem: LinearProblem) -> None:
        assert isinstance(problem, TKMLProblem)
        self.classes_ = np.arange(problem.labels.shape[1]) if problem.classes is None else problem.classes
        self.k_, self.m_, objective = problem.k, amount_set_aside(problem), objective_of(problem)
        self._unseen = np.flatnonzero(objective.loss.frequencies(objective.ranking) == 0)

    def _blocks(self, X: MatrixLike) -> Iterator[Array]:
        check_is_fitted(self)
        features, weights = inputs.features(self, X, reset=False), np.ascontiguousarray(self.coef_.T)
        for rows in row_blocks(features.shape[0], len(self.coef_)):
            scores = features[rows] @ weights + self.intercept_
            if 0 < len(self._unseen) < len(self.coef_):
                least = np.delete(scores, self._unseen, axis=1).min(axis=1, keepdims=True)
                scores[:, self._unseen] = np.minimum(
                    scores[:, self._unseen], np.nextafter(least - 1, -np.inf)
                )
            yield scores

    def top_labels(self, X: MatrixLike, k: int | None = None) -> Array:
        """`predict_top_k`, as positions in `classes_`."""
        check_is_fitted(self)
        return scorers.top_labels(self._blocks(X), self.k_ if k is None else k)

    def decision_function(self, X: MatrixLike) -> Array:
        """(n, L) scores; or (n,), positive for `classes_[1]`, after a fit to a 1-D target of two classes.

        A label that no training row had is held below all the others.
        """
        scores = np.concatenate(list(self._blocks(X)))
        return scores[:, 1] - scores[:, 0] if self._label_type is None and scores.shape[1] == 2 else scores

    def predict(self, X: MatrixLike) -> Array:
        """The top class after a fit to a 1-D target; else the top k labels, as a dense 0/1 matrix."""
        check_is_fitted(self)
        if self._label_type is None:
            return self.predict_top_k(X, 1)[:, 0]
        top = self.top_labels(X)
        chosen = np.zeros((len(top), len(self.classes_)), dtype=self._label_type)
        np.put_along_axis(chosen, top, 1, axis=1)
        return chosen

    def predict_top_k(self, X: MatrixLike, k: int | None = None) -> Array:
        """(n, k) entries of `classes_`, the best first. By default k is the fitted `k_`."""
        top = self.top_labels(X, k)
        return self.classes_[top]

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Top-k accuracy, at the fitted k."""
        return scorers.measured(are_right, self, X, y, self.top_labels(X), len(self.classes_), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
