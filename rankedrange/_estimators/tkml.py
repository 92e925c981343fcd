"""Top-k multi-label and multi-class classification."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils.metadata_routing import MetadataRequest

from .._base import checks, memory
from .._base.ranking import largest, top_k_hits
from .._base.types import Array, RankedRangeWarning
from .._problems.tkml import TKMLProblem, is_label_matrix
from .base import WORDS, SingleFit
from .inputs import Rows


def _indicators(y: Any) -> Array:
    """A label matrix of 0 and 1, or of -1 and 1, as booleans."""
    array = y if sp.issparse(y) else np.asarray(y)
    signed = not sp.issparse(y) and array.dtype.kind in "if" and (np.abs(array) == 1).all()
    return array > 0 if signed else checks.label_matrix("y", array)


def _accuracy(y: Any, scores: Array, classes: Array, k: int, sample_weight: Any = None) -> float:
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    k = checks.label_count(k, scores.shape[1], scores.shape[1])
    if is_label_matrix(y):
        truth = _indicators(y)
        if truth.shape != scores.shape:
            raise ValueError(
                f"y has shape {truth.shape}: it must have the shape of the scores, {scores.shape}."
            )
        hits = top_k_hits(truth, scores, k)
    else:  # a class that training never saw is simply missed
        labels = checks.vector("y", y)
        checks.same_rows("y", len(labels), len(scores))
        hits = (largest(scores, k) & (labels[:, None] == classes)).any(axis=1)
    return float(np.average(hits, weights=sample_weight))


class top_k_scorer:
    """A `scoring` argument for model selection: top-k multi-label accuracy at this k, of any classifier.

    Use it when searching over `TKMLClassifier`'s own k, since `score` always favours a larger one.
    """

    _weights_request: Any = None

    def __init__(self, k: int) -> None:
        self.k = checks.integer("k", k, 1)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        method = (
            estimator.decision_function
            if hasattr(estimator, "decision_function")
            else estimator.predict_proba
        )
        scores = method(X)
        if isinstance(scores, list):  # one (n, 2) array for each label
            scores = np.column_stack([column[:, -1] for column in scores])
        return _accuracy(y, np.asarray(scores), estimator.classes_, self.k, sample_weight)

    def set_score_request(self, *, sample_weight: Any) -> Self:
        """Ask for weights under scikit-learn's metadata routing, as its own scorers do."""
        self._weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weights_request)
        return request

    def _accept_sample_weight(self) -> bool:
        return True  # what a search asks of a scorer when routing is off

    def __repr__(self) -> str:
        return f"top_k_scorer({self.k})"


class TKMLClassifier(ClassifierMixin, SingleFit):
    """A linear model trained so that its k top-scoring labels cover, or lie within, the true ones.

    Parameters
    ----------
    k : int or "auto"
        The labels to predict. "auto" is the mean number of labels in a row, rounded and kept within
        1 to L - 1.
    alpha : float
    row_k, row_m : int or float
        A range over rows on top: the `row_m` rows with the largest losses are set aside.

    The other parameters, and the attributes, are those of `AoRRClassifier`. `coef_` always has shape
    (L, d), `k_` is the k used, and for a label matrix `classes_` is 0 to L - 1. `fit` takes one
    class for each row, or a dense or sparse (n, L) matrix of 0 and 1 (or ±1); `class_weight` needs the first.
    """

    k: Any
    alpha: float
    l1_ratio: float
    row_k: float
    row_m: Any
    fit_intercept: bool
    _words: ClassVar[dict[str, str]] = WORDS | {"k": "row_k", "m": "row_m"}

    def __init__(
        self,
        k: int | str = "auto",
        alpha: float = 1e-4,
        *,
        row_k: float = 1.0,
        row_m: Any = 0,
        fit_intercept: bool = True,
        backend: Any = "auto",
        surrogate: str = "trim",
        init: Any = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        verbose: bool = False,
        random_state: Any = None,
        guard: bool | None = None,
        l1_ratio: float = 0.0,
        class_weight: Any = None,
    ) -> None:
        self._keep(locals())

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        y = y if y is None or sp.issparse(y) else np.asarray(y)
        self._label_type = y.dtype if is_label_matrix(y) else None
        if self._label_type is not None:
            memory.check_fits(X.shape[0], X.shape[1], y.shape[1], 0)  # before a sparse y is made dense
        if self._label_type is not None and self._label_type.kind == "O":
            self._label_type = np.dtype(int)
        return super()._fit(X, y, **arguments)

    def _targets(self, y: Any, name: str) -> Array:
        return _indicators(y) if is_label_matrix(y) else super()._targets(y, name)

    def _range(self, rows: Rows) -> tuple[Any, Any, list[RankedRangeWarning]]:
        self.k_ = self.k
        if isinstance(self.k, str):
            checks.choice("k", self.k, ["auto"], "an integer")
            labels = np.average(rows.y.sum(axis=1), weights=rows.weights) if rows.y.ndim == 2 else 1
            self.k_ = int(np.clip(np.floor(labels + 0.5), 1, rows.y.shape[-1] - 1))
        return self.row_k, self.row_m, []

    def make_problem(self, rows: Rows, k: Any, m: Any) -> TKMLProblem:
        extras = {"row_k": k, "row_m": m, "l1_ratio": self.l1_ratio, "sample_weight": rows.weights}
        return TKMLProblem(rows.X, rows.y, getattr(self, "k_", 1), self.alpha, self.fit_intercept, **extras)

    def _describe(self, problem: Any) -> None:
        self.classes_ = np.arange(problem.Y.shape[1]) if problem.classes is None else problem.classes
        self.k_ = problem.k

    def decision_function(self, X: Any) -> Array:
        """(n, L) scores; or (n,), positive for `classes_[1]`, after a fit to a 1-D target of two classes."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if self._label_type is None and scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """The top class after a fit to a 1-D target; else the top k labels, as a 0/1 matrix."""
        scores = self._scores(X)
        if self._label_type is None:
            return self.classes_[scores.argmax(axis=1)]
        return largest(scores, self.k_).astype(self._label_type)

    def predict_top_k(self, X: Any, k: int | None = None) -> Array:
        """(n, k) entries of `classes_`, the best first. By default k is the fitted `k_`."""
        scores = self._scores(X)
        k = checks.label_count(self.k_ if k is None else k, scores.shape[1], scores.shape[1])
        return self.classes_[np.argsort(-scores, axis=1, kind="stable")[:, :k]]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Top-k accuracy, at the fitted k."""
        return _accuracy(y, self._scores(X), self.classes_, self.k_, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
