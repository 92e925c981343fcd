"""Classification with wrong labels: score each row without it, doubt its label, and fit without the doubted rows."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags

from ..._support import checks
from ..._support.types import Array, MatrixLike, Seed
from ..._support.warnings import ClassSetAsideWarning, RankedRangeWarning
from ..folds import Folding, row_keys
from ..inputs import Rows
from ..weights import ClassWeight, class_factors
from .aorr_fit import LinearFit
from .auto import auto_models
from .base import MOSTLY_SPOILT, too_few_rows
from .blend import BlendScorer, listed_models
from .fitted import shares
from .judgement import LEAST_ROWS, Judgement, judged, unjudged
from .labels import (
    FIRST_SOURCE,
    TINY_CLASS,
    Folds,
    Labels,
    checked_classes,
    distinct_rows,
    make_folds,
    numbered,
    relative,
)
from .linear import sampled
from .review import remembered

_OPTIONAL = ("_corrections", "_cutoffs", "_temperature", "_hedge")  # attributes that only some fits set
_FOLDS = 5
_SPOILT = 0.45  # beyond this share, estimates lean low, since the wrong labels begin to lead the fit
_UNRESOLVED = 2.0  # standard errors of the share of wrong labels; a smaller probability cannot be told from 0


class RobustClassifier(LinearFit):
    """A classifier that finds out which labels are wrong, and sets them aside.

    It scores each row with models that have not seen it, turns the scores into the probability that the
    label is wrong, and fits without the rows whose label is more likely wrong than right. By default the
    model is logistic regression, whose penalty is chosen from the data, and the last step is an AoRR fit.

    Parameters
    ----------
    estimator : classifier, list of classifiers or "auto", optional
        The model, in place of the linear one. It needs `predict_proba` or `decision_function`, and gets X
        untouched. A list is blended. "auto" blends logistic regression, boosted trees and a kernel.
    class_weight : dict or "balanced", optional
        A factor on each class in the final model. "balanced" evens out the rows that are kept. It has no
        say in how many rows are set aside.
    random_state : int, Generator or RandomState, optional
        For the folds, the sample of large data, and any `random_state` that `estimator` leaves at None.
    cv : int, splitter or iterable of splits, optional
        The folds; five by default. Each row must be held out once. With a number of folds, equal rows and
        the rows of one of `groups` share a fold.
    n_jobs : int, optional
        How many of `estimator`'s fits run at once. The linear model fits all its folds together.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    doubt_ : ndarray of shape (n,)
        The probability that each training label is wrong. For a checked row it is 0 or 1.
    outlier_mask_ : ndarray of bool, shape (n,)
        The training rows set aside.
    m_ : dict
        The rows set aside in each class; with `sample_weight`, their weight.
    wrong_share_ : ndarray of shape (L,)
        The estimated share of each label's rows that belong to another class. It is more than
        `m_` accounts for, since a wrong label near a boundary cannot be singled out.
    flips_ : ndarray of shape (L, L)
        The estimated rows of true class i that were given label j.
    source_error_ : dict
        Each source's estimated share of wrong labels. It is empty without `sources`.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_iter_ : int
        The outer steps of the AoRR fit; with `estimator`, the rounds of fits.
    coef_, intercept_ : (1, d) and (1,) for two classes, else (L, d) and (L,)
        The linear model, in the features' own units.
    alpha_, offset_, unit_
        Its penalty, on the features (X - offset_) / unit_.
    result_, losses_
        Its `Result`, and its losses. `problem` rebuilds what it solved.
    estimators_ : list
        With `estimator`, in place of those three entries: the fitted clones whose scores are blended.

    Examples
    --------
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.make_outlier(random_state=0)  # the last row is the outlier
    >>> rr.RobustClassifier(random_state=0).fit(X, y).review(X, y, n=1).row.item()
    199
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: BaseEstimator | Sequence[BaseEstimator] | str | None = None,
        *,
        class_weight: ClassWeight = None,
        random_state: Seed = None,
        cv: Folding | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        checked: ArrayLike | None = None,
        sources: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to n rows and their labels. If it fails, the estimator is left as it was.

        Parameters
        ----------
        X, y
            The rows, and the labels as they came. Leave corrections to `checked`, which learns from them.
        sample_weight : array_like of shape (n,), optional
            Only the ratios matter, and a row of weight 0 is left out.
        checked : array_like of shape (n,), optional
            The confirmed or corrected label where someone has looked, and None or NaN elsewhere. Those
            rows are never set aside, and they teach how the other labels go wrong.
        sources : array_like of shape (n,), optional
            Who or what gave each label.
        groups : array_like of shape (n,), optional
            The rows of one group share a fold.
        """
        return self._fit_whole(X, y, weights=sample_weight, checked=checked, sources=sources, groups=groups)

    def _training_features(self, X: MatrixLike) -> Any:
        for name in [name for name in vars(self) if name.endswith("_") or name in _OPTIONAL]:
            delattr(self, name)  # an earlier fit may have been of another kind
        return super()._training_features(X) if self.estimator is None else self._untouched(X, reset=True)

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        rng, keys = checks.generator(self.random_state), row_keys(X)
        if self.estimator is None:
            rows = self._training_rows(X, y, arguments["weights"])
        else:
            rows = self._rows(keys, y, arguments["weights"])._replace(X=X)
        labels, sources = self._labels(rows, arguments["checked"], arguments["sources"])
        groups = (
            None if arguments["groups"] is None else numbered("groups", arguments["groups"], len(keys))[1]
        )
        cv = _FOLDS if self.cv is None else self.cv if checks.is_count(self.cv) else check_cv(self.cv)
        used = sampled(X, labels, rng) if self.estimator is None else labels
        distinct = distinct_rows(keys, used)
        enough = distinct >= LEAST_ROWS and used.possible_flips().any()
        draw_folds = partial(make_folds, cv, keys, used, groups, rng) if enough else None

        if self.estimator is None:
            judgement, notes = self._fit_linear(rows, labels, used, draw_folds, rng)
        else:
            judgement, notes = self._fit_blend(rows, labels, draw_folds, rng)
        self._describe(judgement.posterior, rows, labels, sources)
        self._seen = remembered(keys, labels, judgement.posterior)
        if not enough:
            return [too_few_rows(distinct, f"{LEAST_ROWS}, and {TINY_CLASS} in each of two classes"), *notes]
        wrong = 1 - np.trace(self.flips_) / self.flips_.sum()
        self._hedge = _UNRESOLVED * float(np.sqrt(max(wrong, 0) / np.count_nonzero(labels.weights)))
        return self._warnings(wrong, judgement.informative, bool(labels.is_checked.any())) + notes

    def _labels(
        self, rows: Rows, checked: ArrayLike | None, sources: ArrayLike | None
    ) -> tuple[Labels, list[Hashable]]:
        """Set `classes_`, and number the labels and sources. The sources' names come back too."""
        self.classes_, given = checks.class_labels("y", rows.y)
        labels, names = Labels.plain(given, len(self.classes_)), []
        if rows.weights is not None:
            checks.two_classes_weighted(np.bincount(given, rows.weights))
            labels = labels._replace(weights=relative(rows.weights))
        if checked is not None:
            labels = labels._replace(checked=checked_classes(checked, self.classes_, len(given)))
        if sources is not None:
            distinct, index = numbered("sources", sources, len(given))
            labels, names = labels._replace(sources=FIRST_SOURCE + index), distinct.tolist()
        return labels, names

    def _fit_blend(
        self, rows: Rows, labels: Labels, draw_folds: Callable[[], Folds] | None, rng: np.random.Generator
    ) -> tuple[Judgement, list[RankedRangeWarning]]:
        if isinstance(self.estimator, str):
            checks.choice(
                "estimator", self.estimator, ["auto"], "a classifier, a list of classifiers, or None"
            )
        models = auto_models(rows.X) if isinstance(self.estimator, str) else listed_models(self.estimator)
        if self.class_weight is not None:  # its faults, before any work
            class_factors(self.class_weight, self.classes_, np.ones(labels.classes))
        scorer = BlendScorer(
            models,
            rows.X,
            self.classes_,
            labels,
            draw_folds,
            rng,
            self.n_jobs,
            checks.flag("verbose", self.verbose),
        )
        judgement = unjudged(labels) if draw_folds is None else judged(scorer, labels)
        blend = scorer.of_all_rows() if draw_folds is None else scorer.calibrated_model(judgement.targets)
        self.estimators_, self._slopes, self._shift = blend
        self.outlier_mask_, self.n_iter_ = judgement.aside, scorer.rounds
        self._factors = np.ones(labels.classes)
        if self.class_weight is not None:
            kept = np.bincount(labels.corrected, labels.weights * ~judgement.aside, labels.classes)
            self._factors = class_factors(self.class_weight, self.classes_, kept)
            self._shift = self._shift + np.log(self._factors.clip(1e-300))  # by Bayes' rule
        self.m_ = self._amounts(judgement.aside, rows, labels)
        return judgement, []

    def _describe(self, posterior: Array, rows: Rows, labels: Labels, sources: list[Hashable]) -> None:
        weights = np.ones(len(labels.given)) if rows.weights is None else rows.weights
        self.doubt_ = labels.doubt(posterior)
        self.flips_ = np.array([np.bincount(labels.given, part * weights) for part in posterior])
        sizes = self.flips_.sum(axis=0)
        self.wrong_share_ = shares(sizes - self.flips_.diagonal(), sizes)
        errors = shares(*(np.bincount(labels.sources, each) for each in (self.doubt_ * weights, weights)))
        self.source_error_ = dict(zip(sources, errors[FIRST_SOURCE:].tolist(), strict=True))

    def _warnings(self, wrong: float, informative: bool, checked: bool) -> list[RankedRangeWarning]:
        """Checked rows settle what these warn of."""
        if checked:
            return []
        reasons = [f"about {wrong:.0%} of the labels seem wrong"] if wrong > _SPOILT else []
        if not informative:
            reasons.append(
                "the labels look random. Or else the features say nothing about them that the model can use"
            )
        return [RankedRangeWarning(f"{MOSTLY_SPOILT}: {reason}.") for reason in reasons[:1]] + [
            ClassSetAsideWarning(
                f"Most rows labelled {c!r} look wrong: {amount:g} of {size:g} are set aside. Check them with review."
            )
            for (c, amount), size in zip(self.m_.items(), self.flips_.sum(axis=0), strict=True)
            if amount > size / 2 * (1 + 1e-9)
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        models = self.estimator if isinstance(self.estimator, list | tuple) else [self.estimator]
        if all(isinstance(model, BaseEstimator) for model in models):
            tags.input_tags.sparse = all(get_tags(model).input_tags.sparse for model in models)
            tags.input_tags.allow_nan = all(get_tags(model).input_tags.allow_nan for model in models)
        tags.input_tags.allow_nan |= isinstance(self.estimator, str)
        return tags
