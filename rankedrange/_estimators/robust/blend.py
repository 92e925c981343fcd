"""Held-out scores from any scikit-learn classifiers, which get X as the user gave it.

A flexible model memorises wrong labels, and its held-out scores are then too noisy to show how many
there are. So each model is fitted twice: on all rows, and on those whose label the first fits predict.
Its scores are the mean of the two.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public, for all its name: scikit-learn's reference lists it
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from ..._support import checks
from ..._support.types import Array, MatrixLike
from .calibration import calibrated
from .labels import Folds, Labels, largest_of_each_class
from .noise import Evidence, Scores, fit_noise, log_scores

_MOST_LEFT_OUT = 0.5  # of a label's rows, in the second fit: a rare class may never be the likeliest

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


def class_scores(model: BaseEstimator, X: MatrixLike, classes: Array) -> Array:
    """(n, L), with a mean of 0 in each row. A class that the model never saw comes last."""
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


def _seeded(model: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
    """A clone that leaves nothing to chance. Seeds that the user has set stay."""
    unset = [
        name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
    ]
    return clone(model).set_params(**{name: int(rng.integers(2**31)) for name in unset})


def _fit_fold(
    model: BaseEstimator, X: MatrixLike, y: Array, weights: Array, train: Array, test: Array, classes: Array
) -> tuple[BaseEstimator, Array]:
    model = model if len(np.unique(y[train])) > 1 else DummyClassifier()
    weighing = {_weight_argument(model): weights[train]} if np.ptp(weights[train]) else {}
    model.fit(_safe_indexing(X, train), y[train], **weighing)
    return model, class_scores(model, _safe_indexing(X, test), classes) if len(test) else np.zeros(
        (0, len(classes))
    )


class Blend(NamedTuple):
    """Its scores are the sum of the fits' times their slopes, plus the shift."""

    fits: list[BaseEstimator]
    slopes: Array
    shift: Array


class _Member(NamedTuple):
    """One kind of model. It predicts the mean score of its fits."""

    fits: list[BaseEstimator]
    held_out: Array  # (L, n)


def _as_scores(members: list[_Member]) -> Scores:
    return Scores.of_any_scale(np.array([member.held_out for member in members]))


class BlendScorer:
    def __init__(
        self,
        models: Models,
        X: MatrixLike,
        classes: Array,
        labels: Labels,
        draw_folds: Callable[[], Folds] | None,
        rng: np.random.Generator,
        n_jobs: int | None,
        verbose: bool,
    ) -> None:
        self._models, self._X, self._classes, self._labels = models, X, classes, labels
        self._draw_folds, self._rng, self._n_jobs, self._verbose = draw_folds, rng, n_jobs, verbose
        self.members: list[_Member] = []
        self.rounds = 0

    def _fit(self, given: Array, repeats: Array) -> list[_Member]:
        """Each model on new folds. Rows are repeated, not weighted, since every classifier can take that."""
        assert self._draw_folds is not None
        folds, y, weights = self._draw_folds(), self._classes[given], self._labels.weights
        unplaced = np.flatnonzero(folds.held < 0)  # rows of weight 0, which any fold may score
        folds.held[unplaced] = 0
        jobs, places, self.rounds = [], [], self.rounds + 1
        for fold, mask in enumerate(folds.train):
            train, test = np.repeat(np.arange(len(y)), mask * repeats), folds.held_out(fold)
            train = train if len(train) else np.flatnonzero(mask)[:1]  # nothing to learn from: a constant
            for kind, model in enumerate(self._models(len(train))):
                jobs.append(
                    delayed(_fit_fold)(
                        _seeded(model, self._rng), self._X, y, weights, train, test, self._classes
                    )
                )
                places.append((kind, test))
        members = [
            _Member([], np.zeros((len(self._classes), len(y)))) for _ in range(len(jobs) // len(folds.train))
        ]
        done = Parallel(self._n_jobs, return_as="generator")(jobs)
        for (fitted, scores), (kind, test) in zip(
            tqdm(done, "Folds", len(jobs), unit="fit", disable=not self._verbose), places, strict=True
        ):
            members[kind].fits.append(fitted)
            members[kind].held_out[:, test] = scores.T
        return members

    def evidence(self) -> Evidence:
        labels = self._labels
        first = self._fit(labels.given, np.ones(len(labels.given), dtype=int))
        scores = _as_scores(first)
        probabilities = fit_noise(scores, labels).probabilities(scores.values)
        contradicted = probabilities.argmax(axis=0) != labels.given
        left_out = largest_of_each_class(labels.doubt(probabilities), contradicted, labels, _MOST_LEFT_OUT)
        second = self._fit(labels.given, ~left_out * 1)
        self.members = [
            _Member(one.fits + other.fits, (one.held_out + other.held_out) / 2)
            for one, other in zip(first, second, strict=True)
        ]
        scores = _as_scores(self.members)
        noise = fit_noise(scores, labels)
        posterior = noise.posterior(scores.values, labels)
        return Evidence(scores, noise, labels, posterior, posterior)

    def fit(self, given: Array, say: Array) -> Scores:
        """Held-out scores from fits to these labels, in which each row counts by its `say`. They join the blend."""
        members = self._fit(given, say)
        self.members += members
        return _as_scores(members)

    def calibrated_model(self, targets: Array) -> Blend:
        """Every fit so far, with the slopes and shift that suit these held-out targets."""
        slopes, shift = calibrated(_as_scores(self.members), targets)
        counts = [len(member.fits) for member in self.members]
        fits = [fit for member in self.members for fit in member.fits]
        return Blend(fits, np.repeat(slopes / counts, counts), shift)

    def of_all_rows(self) -> Blend:
        """The mean of one fit of each model, for too few rows to hold any out."""
        labels, self.rounds = self._labels, 1
        rows, y = np.flatnonzero(labels.weights), self._classes[labels.corrected]
        fits = [
            _fit_fold(_seeded(model, self._rng), self._X, y, labels.weights, rows, rows[:0], self._classes)[0]
            for model in self._models(len(rows))
        ]
        return Blend(fits, np.full(len(fits), 1 / len(fits)), np.zeros(labels.classes))
