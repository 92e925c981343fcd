"""Held-out scores from any scikit-learn classifiers.

A flexible model memorises wrong labels, and its held-out scores are then too noisy to show how many there are.
So its tolerant scores are the mean of two fits: to all rows, and to those whose label the first fits predict.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public, for all its name: scikit-learn's reference lists it
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from ..._support import checks
from ..._support.types import Array, MatrixLike
from ..folds import Partition
from .labels import Labels
from .noise import fit_noise

_MOST_LEFT_OUT = 0.5  # of a label's rows, in the second fit: a rare class may never be the likeliest
_LEAST_PROBABILITY = 1e-4  # a model's smaller ones, and a forest's zeros, say no more than this

Models = Callable[[int], Sequence[BaseEstimator]]  # unfitted, for so many training rows


def listed_models(estimator: BaseEstimator | Sequence[BaseEstimator]) -> Models:
    models = list(estimator) if isinstance(estimator, list | tuple) else [estimator]
    if not models:
        raise ValueError("estimator is an empty list: it must hold at least one classifier.")
    for model in models:
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise ValueError(
                f"estimator={model!r} is not allowed: it must be a classifier such as LogisticRegression(), "
                'a list of classifiers, "auto" or None.'
            )
        if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
            raise ValueError(
                f"estimator holds a {type(model).__name__}, which gives no scores: "
                "it must be a classifier with predict_proba or decision_function."
            )
    return lambda rows: models


def log_scores(probabilities: Array) -> Array:
    return np.log(probabilities + _LEAST_PROBABILITY)


def class_scores(model: BaseEstimator, X: MatrixLike, classes: Array) -> Array:
    """A fitted model's (n, L) scores, with a mean of 0 in each row. A class that the model never saw comes last."""
    if hasattr(model, "predict_proba"):
        known, unknown = log_scores(np.asarray(model.predict_proba(X))), log_scores(np.zeros(1))
    else:
        known = both_classes(np.asarray(model.decision_function(X)))
        unknown = known.min(axis=1, keepdims=True) - 1
    if known.shape[1:] != (len(model.classes_),) or not np.isfinite(known).all():
        raise ValueError(
            f"estimator's {type(model).__name__} must give one finite score for each class and row."
        )
    scores = np.full((len(known), len(classes)), unknown, dtype=np.float64)
    scores[:, checks.class_indices("estimator", model.classes_, classes)] = known
    return scores - scores.mean(axis=1, keepdims=True)


def both_classes(scores: Array) -> Array:
    """One score for each class, with two classes too."""
    return np.column_stack([-scores / 2, scores / 2]) if scores.ndim == 1 or scores.shape[1] == 1 else scores


def _weight_argument(model: BaseEstimator) -> str:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    if not has_fit_parameter(model, "sample_weight"):
        raise ValueError(
            f"sample_weight cannot reach estimator's {type(model).__name__}: its fit does not take one."
        )
    return "sample_weight"


def _prepared(model: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
    """A clone that scores classes, not pairs of them, and leaves nothing to chance. The user's own seeds stay."""
    changes: dict[str, object] = {}
    for name, value in model.get_params().items():
        if name.endswith("random_state") and value is None:
            changes[name] = int(rng.integers(2**31))
        if name.endswith("decision_function_shape"):
            changes[name] = "ovr"
    return clone(model).set_params(**changes)


def _fit_fold(
    model: BaseEstimator, X: MatrixLike, y: Array, weights: Array, train: Array, test: Array, classes: Array
) -> tuple[BaseEstimator, Array]:
    model = model if len(np.unique(y[train])) > 1 else DummyClassifier()
    weighing = {_weight_argument(model): weights[train]} if np.ptp(weights[train]) else {}
    with config_context(enable_metadata_routing=False):  # the weights are addressed by name
        model.fit(_safe_indexing(X, train), y[train], **weighing)
    if len(test) == 0:
        return model, np.zeros((0, len(classes)))
    return model, class_scores(model, _safe_indexing(X, test), classes)


class Member(NamedTuple):
    """One kind of model. It predicts the mean score of its fits."""

    fits: list[BaseEstimator]
    held_out: Array  # (L, n)


def stacked(members: list[Member]) -> Array:
    return np.array([member.held_out for member in members])


def fits_to_all_rows(
    models: Models, X: MatrixLike, classes: Array, labels: Labels, rng: np.random.Generator
) -> list[BaseEstimator]:
    """One of each model, for too few rows to hold any out."""
    rows, y = np.flatnonzero(labels.weights), classes[labels.corrected]
    return [
        _fit_fold(_prepared(model, rng), X, y, labels.weights, rows, rows[:0], classes)[0]
        for model in models(len(rows))
    ]


@dataclass
class BlendScorer:
    """A `Scorer`, which keeps its fits."""

    models: Models
    X: MatrixLike
    classes: Array
    labels: Labels
    draw_folds: Callable[[], Partition]
    rng: np.random.Generator
    n_jobs: int | None
    verbose: bool
    rounds: list[list[Member]] = field(default_factory=list)  # plain, tolerant, and then any refits

    def plain(self) -> Array:
        return self.refit(self.labels.given, np.ones(len(self.labels.given), dtype=int), trimmed=False)

    def tolerant(self) -> Array:
        labels, first = self.labels, self.rounds[0]
        probabilities = fit_noise(stacked(first), labels).probabilities(stacked(first))
        contradicted = probabilities.argmax(axis=0) != labels.given
        left_out = labels.most_doubted(labels.doubt(probabilities), contradicted, _MOST_LEFT_OUT)
        pairs = zip(first, self._round(labels.given, ~left_out * 1), strict=True)
        self.rounds.append([Member(a.fits + b.fits, (a.held_out + b.held_out) / 2) for a, b in pairs])
        return stacked(self.rounds[-1])

    def refit(self, given: Array, counts: Array, trimmed: bool) -> Array:
        self.rounds.append(self._round(given, counts))
        return stacked(self.rounds[-1])

    def members(self, trimmed: bool) -> list[Member]:
        """The members of the final blend: the plain or the tolerant ones, and any refits."""
        plain, tolerant, *refits = self.rounds
        return [member for members in (tolerant if trimmed else plain, *refits) for member in members]

    def _round(self, given: Array, counts: Array) -> list[Member]:
        """Fit each model on new folds. Rows are repeated, not weighted, since every classifier can take that."""
        folds, y, weights = self.draw_folds(), self.classes[given], self.labels.weights
        folds.held[folds.held < 0] = 0  # rows of weight 0, which any fold may score
        jobs, places = [], []
        for fold, mask in enumerate(folds.train):
            train, test = np.repeat(np.arange(len(y)), mask * counts), folds.held_out(fold)
            train = train if len(train) else np.flatnonzero(mask)[:1]  # nothing to learn from: a constant
            for kind, model in enumerate(self.models(len(train))):
                model = _prepared(model, self.rng)
                jobs.append(delayed(_fit_fold)(model, self.X, y, weights, train, test, self.classes))
                places.append((kind, test))
        done = Parallel(self.n_jobs)(iter(tqdm(jobs, "Folds", unit="fit", disable=not self.verbose)))
        members = [Member([], np.zeros((len(self.classes), len(y)))) for _ in range(kind + 1)]
        for (fitted, scores), (kind, test) in zip(done, places, strict=True):
            members[kind].fits.append(fitted)
            members[kind].held_out[:, test] = scores.T
        return members
