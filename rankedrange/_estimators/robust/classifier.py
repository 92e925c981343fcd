"""Classification with wrong labels: score each row without it, weigh the evidence, and fit without the doubted rows."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags

from ..._support import checks, memory
from ..._support.reading import RowKeys
from ..._support.types import Array, MatrixLike, Seed
from ..._support.warnings import ClassSetAsideWarning, RankedRangeWarning
from .. import copies, folds
from ..inputs import Rows
from ..weights import ClassWeight, class_factors
from . import auto, seen
from .aorr_fit import LinearFit
from .base import MOSTLY_SPOILT, too_few_rows
from .blend import BlendScorer, fits_to_all_rows, listed_models, stacked
from .curves import Curves
from .fitted import shares, smoothed
from .judgement import Judgement, final_counts, judged, unjudged
from .labels import FIRST_SOURCE, LEAST_ROWS, TINY_CLASS, Labels, checked_classes, relative
from .line import sample_size
from .noise import spreads
from .review import likeliest_other

_OPTIONAL = ("_corrections", "_cutoffs", "_link", "_categories")  # attributes that only some fits set
_SPOILT = 0.45  # beyond this share, estimates lean low, since the wrong labels begin to lead the fit
_MISFIT = 0.01  # nats a row; where curves gain less, another model is hardly worth trying
_COPIES = 20, 60  # of the (L, n) scores and of the (L, L) table, that a fit holds at its peak


def _check_memory(n: int, classes: int) -> None:
    needed, available = 8 * classes * (_COPIES[0] * n + _COPIES[1] * classes), memory.usable_bytes()
    if needed > available:
        raise memory.TooLargeError(
            f"y has {classes:,} classes, and judging {n:,} rows for each needs about {math.ceil(needed / 1e9):,} GB. "
            f"This process may use {available / 1e9:,.1f} GB. Merge or drop the rare labels, or use fewer rows."
        )


class RobustClassifier(LinearFit):
    """A classifier that finds out which labels are wrong, and sets them aside.

    It scores each row with models that have not seen it. If those scores show wrong labels, it fits without
    the rows whose label looks more likely wrong than right. It calls them wrong only if curved models cannot
    explain them either. By default the model is logistic regression, whose penalty is chosen from the data, and
    the last step is an AoRR fit. Without evidence of wrong labels, that is plain logistic regression.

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
        The folds; five by default. Each row must be held out once. With a number of folds, the copies of a
        record and the rows of one of `groups` share a fold.
    n_jobs : int, optional
        How many of `estimator`'s fits run at once. The linear model fits all its folds together.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    doubt_ : ndarray of shape (n,)
        The probability that each training label is wrong. For a checked row it is 0 or 1.
    outlier_mask_ : ndarray of bool, shape (n,)
        The training rows set aside. Those with little doubt are rows that the model cannot fit.
    m_ : dict
        The rows set aside in each class; with `sample_weight`, their weight.
    wrong_share_ : ndarray of shape (L,)
        The estimated share of each label's rows that belong to another class. It is more than
        `m_` accounts for, since a wrong label near a boundary cannot be singled out.
    flips_ : ndarray of shape (L, L)
        The estimated rows of true class i that were given label j.
    source_error_ : dict
        Each source's estimated share of wrong labels. A source without any weight has no entry.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_iter_ : int
        The outer steps of the AoRR fit; with `estimator`, the rounds of fits.
    coef_, intercept_ : (1, d) and (1,) for two classes, else (L, d) and (L,)
        The linear model, in the features' own units. Where rows are set aside or checked, its scores are
        calibrated before they give predictions.
    alpha_, offset_, unit_
        Its penalty, on the weights of the features (X - offset_) / unit_.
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
        cv: folds.Folding = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        checked: ArrayLike | Mapping[Hashable, Hashable] | None = None,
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
        checked : dict, Series or array_like, optional
            The confirmed or corrected label where someone has looked: a dict or a shorter Series keyed by the
            `row` of `review`, or else an entry for each row, with None or NaN for the others. Checked rows are
            never set aside, and they teach how the other labels go wrong.
        sources : array_like of shape (n,), optional
            Who or what gave each label.
        groups : array_like of shape (n,), optional
            The rows of one group share a fold.
        """
        per_row = {"weights": sample_weight, "checked": checked, "sources": sources, "groups": groups}
        return self._fit_whole(X, y, given=X, **per_row)

    def _training_features(self, X: MatrixLike) -> Any:
        for name in [name for name in vars(self) if name.endswith("_") or name in _OPTIONAL]:
            delattr(self, name)  # an earlier fit may have been of another kind
        if self.estimator is None:
            return super()._training_features(X)
        features = self._estimators_features(X, reset=True)
        if isinstance(self.estimator, str):
            checks.choice(
                "estimator", self.estimator, ["auto"], "a classifier, a list of classifiers, or None"
            )
            if not sp.issparse(features) and not auto.is_text(features):
                features, self._categories = auto.encoded(features)
        return features

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        rng, hashes = checks.generator(self.random_state), copies.row_keys(X, seen.PRECISION)
        rows = self._rows(hashes, y, arguments["weights"])._replace(X=X)
        labels, sources = self._labels(rows, arguments["checked"], arguments["sources"], arguments["keys"])
        _check_memory(len(hashes), labels.classes)
        used = labels.sampled(sample_size(X, labels.classes), rng) if self.estimator is None else labels
        records = copies.records(X, np.flatnonzero(used.weights), used.given).max() + 1
        enough = records >= LEAST_ROWS and used.possible_flips().any()
        draw_folds = self._folding(X, used, hashes, arguments, rng)

        if self.estimator is None:
            judgement, notes = self._fit_linear(rows, labels, used, draw_folds if enough else None, rng)
        else:
            judgement, notes = self._fit_blend(rows, labels, draw_folds if enough else None, rng), []
        self._describe(judgement.posterior, rows, labels, sources)
        suggested = likeliest_other(judgement.posterior, labels.given)
        self._seen = seen.remembered(hashes, labels.given, suggested, labels.is_checked)
        if not enough:
            return [too_few_rows(records, f"{LEAST_ROWS}, and {TINY_CLASS} in each of two classes"), *notes]
        return self._warnings(judgement, labels) + notes

    def _labels(
        self, rows: Rows, checked: object, sources: object, keys: RowKeys
    ) -> tuple[Labels, list[Hashable]]:
        """Set `classes_`, and number the labels and sources. The sources' names come back too."""
        self.classes_, given = checks.class_labels("y", rows.y)
        labels, names = Labels.plain(given, len(self.classes_)), []
        if rows.weights is not None:
            checks.two_classes_weighted(np.bincount(given, rows.weights))
            labels = labels._replace(weights=relative(rows.weights))
        if checked is not None:
            labels = labels._replace(checked=checked_classes(checked, self.classes_, keys))
        if sources is not None:
            distinct, index = checks.numbered("sources", sources, keys)
            labels, names = labels.with_sources(index), distinct.tolist()
        return labels, names

    def _folding(
        self, X: Any, used: Labels, hashes: Array, arguments: dict[str, Any], rng: np.random.Generator
    ) -> Callable[[], folds.Partition]:
        """The function that draws folds of the rows with weight."""
        cv, groups, alike = self.cv, arguments["groups"], [hashes]
        if groups is not None:
            names, index = checks.numbered("groups", groups, arguments["keys"])
            groups, alike = names[index], [hashes, index]
        if cv is not None and not checks.is_count(cv):  # a splitter gets the user's X, and may be used again
            cv, X = check_cv(cv), arguments["given"]

        def draw() -> folds.Partition:
            splits = folds.splits(cv, X, used.given, rng, weights=used.weights, groups=groups)
            return folds.partition(splits, used.weights, *alike)

        return draw

    def _fit_blend(
        self,
        rows: Rows,
        labels: Labels,
        draw_folds: Callable[[], folds.Partition] | None,
        rng: np.random.Generator,
    ) -> Judgement:
        X, is_auto = rows.X, isinstance(self.estimator, str)
        models = auto.auto_models(X, self._categories) if is_auto else listed_models(self.estimator)
        self._weigh_classes(labels, unjudged(labels))  # any fault of `class_weight`, before the work
        if draw_folds is None:
            judgement, self.n_iter_ = unjudged(labels), 1
            self.estimators_ = fits_to_all_rows(models, X, self.classes_, labels, rng)
            self._slopes = np.full(len(self.estimators_), 1 / len(self.estimators_))
            self._shift = np.log(self._factors.clip(1e-300))  # by Bayes' rule
        else:

            def curves() -> Curves:
                return Curves(auto.standard_numbers(X), labels, draw_folds(), rng)

            verbose = checks.flag("verbose", self.verbose)
            scorer = BlendScorer(models, X, self.classes_, labels, draw_folds, rng, self.n_jobs, verbose)
            is_readable = sp.issparse(X) or auto.is_text(X) or auto.is_table(X)
            judgement = judged(scorer, labels, curves if is_readable and not is_auto else None)
            self._weigh_classes(labels, judgement)
            self._blend(scorer, labels, judgement)
        self.outlier_mask_, self.m_ = judgement.aside, self._amounts(judgement.aside, rows, labels)
        return judgement

    def _weigh_classes(self, labels: Labels, judgement: Judgement) -> None:
        self._factors = np.ones(labels.classes)
        if self.class_weight is not None:
            kept = np.bincount(labels.corrected, labels.weights * ~judgement.aside, labels.classes)
            self._factors = class_factors(self.class_weight, self.classes_, kept)

    def _blend(self, scorer: BlendScorer, labels: Labels, judgement: Judgement) -> None:
        """Keep the folds' fits, with the slopes, shift and floors that suit their held-out scores."""
        if labels.is_checked.any():  # the models have not yet seen what the checks taught
            scorer.refit(labels.corrected, final_counts(labels, judgement.aside), judgement.trimmed)
        members, used = scorer.members(judgement.trimmed), np.flatnonzero(labels.weights)
        scores, weights = stacked(members)[..., used].transpose(0, 2, 1), labels.weights[used]
        sizes, counts = spreads(scores.transpose(0, 2, 1)), [len(member.fits) for member in members]
        targets = smoothed(judgement.posterior[:, used].T, weights)
        slopes, shift, floors = self._tilted(scores / sizes[:, None, None], targets, weights)
        self.estimators_ = [fit for member in members for fit in member.fits]
        self.n_iter_ = len(scorer.rounds)
        self._slopes = np.repeat(slopes / sizes / counts, counts)
        self._shift = shift + np.log(np.where(self._factors > 0, 1, 1e-300))
        self._link = np.ones(1), 0 * shift, floors

    def _describe(self, posterior: Array, rows: Rows, labels: Labels, sources: list[Hashable]) -> None:
        weights = rows.weights_or_ones
        self.doubt_ = labels.doubt(posterior)
        self.flips_ = np.array([np.bincount(labels.given, part * weights) for part in posterior])
        sizes = self.flips_.sum(axis=0)
        self.wrong_share_ = shares(sizes - self.flips_.diagonal(), sizes)
        wrong, total = (
            np.bincount(labels.sources, each)[FIRST_SOURCE:] for each in (self.doubt_ * weights, weights)
        )
        self.source_error_ = {sources[i]: float(wrong[i] / total[i]) for i in np.flatnonzero(total)}

    def _warnings(self, judgement: Judgement, labels: Labels) -> list[RankedRangeWarning]:
        """The warnings about the labels, each with something to do. With checked rows there are none."""
        if labels.is_checked.any():
            return []
        notes = []
        if (wrong := np.average(self.doubt_, weights=labels.weights)) > _SPOILT:
            advice = "Have some rows checked, and pass the answers as checked"
            notes.append(
                RankedRangeWarning(f"{MOSTLY_SPOILT}: about {wrong:.0%} of the labels seem wrong. {advice}.")
            )
        accused, sizes = (np.bincount(labels.given, labels.weights * each) for each in (self.doubt_ > 0.5, 1))
        if mostly := self.classes_[accused > sizes / 2 * (1 + 1e-9)].tolist():
            names = ", ".join(map(repr, mostly))
            notes.append(
                ClassSetAsideWarning(f"Most rows labelled {names} look wrong. Check them with review.")
            )
        honest_aside = judgement.aside & (self.doubt_ <= 0.5)
        if self.estimator is None and judgement.curve_gain > _MISFIT and honest_aside.any():
            notes.append(
                RankedRangeWarning(
                    "A linear model misfits these data: a curved model explains rows that it had to set aside. "
                    'Try estimator="auto", or a classifier of your own.'
                )
            )
        return notes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        models = self.estimator if isinstance(self.estimator, list | tuple) else [self.estimator]
        if all(isinstance(model, BaseEstimator) for model in models):
            tags.input_tags.sparse = all(get_tags(model).input_tags.sparse for model in models)
            tags.input_tags.allow_nan = all(get_tags(model).input_tags.allow_nan for model in models)
        if isinstance(self.estimator, str):
            tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
