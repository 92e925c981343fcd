"""Top-k measures as `scoring` arguments, for any classifier."""

from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from ..._losses.leaders import are_right, best_labels, looked_up
from ..._problems.tkml import is_label_matrix
from ..._support import checks, reading
from ..._support.types import Array, MatrixLike
from ..inputs import innermost

Measure = Callable[[sp.csr_array, Array], Array]  # of the labels and each row's top k: a figure for each row


def _fitted_names(fitted: BaseEstimator) -> list[object]:
    """The columns of the frame of tags that a model was fitted to, also through a pipeline or a search."""
    return list(getattr(innermost(fitted), "label_names_in_", ()))


def indicators(y: MatrixLike, fitted: BaseEstimator) -> sp.csr_array:
    """A label matrix of 0 and 1, or of -1 and 1, as a CSR mask whose columns are those of the fit."""
    array = checks.tags("y", reading.matched("y", y, _fitted_names(fitted), "the fit"))
    signed = not sp.issparse(array) and array.dtype.kind in "if" and (np.abs(array) == 1).all()
    return checks.sparse_labels("y", array > 0 if signed else array)


def top_labels(blocks: Iterable[Array], k: int) -> Array:
    """The places of each row's k highest scores, the best first, from blocks of rows."""
    return np.concatenate([best_labels(f, checks.label_count(k, f.shape[1], f.shape[1]))[0] for f in blocks])


def measured(
    measure: Measure,
    fitted: BaseEstimator,
    X: MatrixLike,
    y: MatrixLike,
    top: Array,
    labels: int,
    sample_weight: ArrayLike | None,
) -> float:
    """The weighted mean of the `measure` of each row's `top` labels against y. The model has so many `labels`."""
    if is_label_matrix(checks.tags("y", y)):
        truth = indicators(y, fitted)
        if truth.shape != (len(top), labels):
            raise ValueError(
                f"y has shape {truth.shape}: it must have the shape of the scores, {(len(top), labels)}."
            )
    else:  # a class that training never saw is one more label, which is never predicted
        index = checks.class_indices("y", y, np.asarray(fitted.classes_), allow_unseen=True)
        checks.same_rows("y", len(index), len(top))
        truth = checks.one_hot(index, labels + 1)
    weights = checks.row_weights("sample_weight", sample_weight, reading.RowKeys.of(len(top), X, y))
    return float(np.average(measure(truth, top), weights=weights))


def _label_scores(estimator: BaseEstimator, X: MatrixLike) -> Array:
    """The (n, L) scores, from whichever form the estimator gives them in."""
    method = (
        estimator.decision_function if hasattr(estimator, "decision_function") else estimator.predict_proba
    )
    scores = method(X)
    if isinstance(scores, list):  # for each label, the probability of each value that it took in training
        pairs = zip(scores, estimator.classes_, strict=True)
        return np.column_stack([chances[:, np.asarray(values) == 1].sum(axis=1) for chances, values in pairs])
    return np.column_stack([-scores, scores]) if np.ndim(scores) == 1 else np.asarray(scores)


class _Scorer:
    _weights_request: bool | str | None = None

    def __init__(self, k: int) -> None:
        self.k = checks.integer("k", k, 1)

    def _measure(self, truth: sp.csr_array, top: Array) -> Array:
        raise NotImplementedError

    def __call__(
        self, estimator: BaseEstimator, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None
    ) -> float:
        if hasattr(estimator, "top_labels"):
            top, labels = estimator.top_labels(X, self.k), len(estimator.classes_)
        else:
            scores = _label_scores(estimator, X)
            top, labels = top_labels([scores], self.k), scores.shape[1]
        return measured(self._measure, estimator, X, y, top, labels, sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Ask for weights under scikit-learn's metadata routing, as its own scorers do."""
        self._weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """The request that `set_score_request` has made, for scikit-learn to read."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weights_request)
        return request

    def __getattr__(self, name: str) -> object:
        """A search with several scorers takes them all for scikit-learn's own, so one of those answers for us."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(make_scorer(self.__call__), name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.k})"


class top_k_scorer(_Scorer):
    """A `scoring` argument for model selection: top-k multi-label accuracy at this k, of any classifier.

    Use it when searching over `TKMLClassifier`'s own k, since `score` always favours a larger one.

    Examples
    --------
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.load("monk")
    >>> rr.top_k_scorer(2)(rr.AoRRClassifier().fit(X, y), X, y)
    1.0
    """

    def _measure(self, truth: sp.csr_array, top: Array) -> Array:
        return are_right(truth, top)


class precision_at_k_scorer(_Scorer):
    """A `scoring` argument for model selection: `precision_at_k`, of any classifier.

    Examples
    --------
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.load("monk")
    >>> rr.precision_at_k_scorer(2)(rr.AoRRClassifier().fit(X, y), X, y)
    0.5
    """

    def _measure(self, truth: sp.csr_array, top: Array) -> Array:
        return looked_up(truth, top).mean(axis=1)
