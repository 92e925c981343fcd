"""Classification with nothing to tune: estimate each class's wrong labels, and set that many rows aside."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin

from ..._problems.aorr import AoRRProblem
from ..._support import checks
from ..._support.threads import serial_blas
from ..._support.types import Array
from ..._support.warnings import ClassSetAsideWarning, ConvergenceWarning, RankedRangeWarning
from ..inputs import Rows
from ..weights import Census, solve_with_class_weights
from .base import MOSTLY_SPOILT, RobustEstimator, counted, suspects, too_few_rows
from .flips import TINY_CLASS, doubts, possible_pairs
from .latent import affordable_rows
from .noise import Noise, estimate_noise

_LEAST_ROWS = 30  # below that, the priors decide the rates of flips
_PLAIN_PENALTY = 1.0  # scikit-learn's default, for too few rows to choose one
_LEAST_SAMPLED = 500  # rows of a class, so that a rare one has a rate of its own
_MOST_ASIDE = 0.9  # of a class; a rare label can be mostly wrong, but its class must not vanish
_SPOILT = 0.45  # beyond this share, estimates lean low, since the wrong labels begin to lead the fit
_UNRESOLVED = 2.0  # standard errors of the share of wrong labels; a smaller probability cannot be told from 0
_UNLIKELY = 0.05  # in a class that looked clean, a new label is suspect below this probability
_LEAST_RATE = 0.01  # of wrong labels, assumed of any rows under review


def _sample(rows: Rows, index: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows to estimate from, and weights of mean 1 that undo the favour shown to rare classes."""
    chosen, (n, d) = counted(rows), rows.X.shape
    weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
    sizes = np.bincount(index[chosen])
    share = affordable_rows(d, rows.X.nnz / n if sp.issparse(rows.X) else d, len(sizes)) / len(chosen)
    if share < 1:
        chance = np.clip(_LEAST_SAMPLED / sizes.clip(1), share, 1)[index[chosen]]
        drawn = rng.random(len(chosen)) < chance
        chosen, weights = chosen[drawn], (weights / chance)[drawn]
    return chosen, weights / weights.mean()


def _temperature(scores: Array, targets: Array) -> float:
    """The divisor of the (n, L) scores that brings their softmax nearest to these probabilities."""

    def cross_entropy(log: float) -> float:
        return -float(np.vdot(targets, log_softmax(scores / np.exp(log), axis=1)))

    return float(np.exp(minimize_scalar(cross_entropy, bounds=(-2, 4), options={"xatol": 0.01}).x))


def _cutoff(losses: Array, aside: Array) -> float:
    """The loss from which a row of this class is suspect."""
    highest = losses[~aside].max(initial=0)
    if aside.any():
        return (highest + losses[aside].min()) / 2 * (1 - 1e-9)  # a row that ties with one set aside is in
    return max(highest * (1 + 1e-4), -np.log(_UNLIKELY))  # clear of float32's rounding


def _full(scores: Array) -> Array:
    """One score for each class, with two classes too."""
    return np.column_stack([-scores / 2, scores / 2]) if scores.ndim == 1 or scores.shape[1] == 1 else scores


class RobustClassifier(ClassifierMixin, RobustEstimator):
    """Logistic regression that finds out how many labels of each class are wrong, and sets them aside.

    It chooses each class's m and the penalty from the data, and ends in an AoRR fit on standardised
    features. The features' units do not matter.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        A factor on each class's losses in the final fit. "balanced" evens out the rows that are
        kept. It has no say in how many rows are set aside.
    random_state : int, Generator or RandomState, optional
        Only large or wide data use it, for samples, folds and SGD.

    Attributes
    ----------
    coef_, intercept_ : (1, d) and (1,) for two classes, else (L, d) and (L,)
        In the features' own units.
    classes_, n_features_in_, feature_names_in_, n_iter_
        As in scikit-learn.
    m_ : dict
        The rows set aside in each class; with `sample_weight`, their weight.
    outlier_mask_ : ndarray of bool, shape (n,)
        The training rows set aside.
    wrong_share_ : ndarray of shape (L,)
        The estimated share of each label's rows that belong to another class. It is more than
        `m_` accounts for, since a wrong label near a boundary cannot be singled out.
    flips_ : ndarray of shape (L, L)
        The estimated rows of true class i that were given label j.
    alpha_, offset_, unit_
        The final fit's penalty, on the features (X - offset_) / unit_.
    result_, losses_
        That fit's `Result`, and its losses. `problem` rebuilds what it solved.

    Examples
    --------
    >>> import rankedrange as rr
    >>> X, y = rr.datasets.make_outlier(random_state=0)  # the last row is the outlier
    >>> rr.RobustClassifier(random_state=0).fit(X, y).review(X, y).row[0].item()
    199
    """

    def __init__(self, *, class_weight: Any = None, random_state: Any = None) -> None:
        self._keep(locals())

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        rows, rng = self._training_rows(X, y, arguments["weights"]), checks.generator(self.random_state)
        self.classes_, index = checks.class_labels("y", rows.y)
        sample, weights = _sample(rows, index, rng)
        gross = self._choose_units(X[sample])
        rows = rows._replace(X=self._standardised(X))
        present, given = np.unique(index[sample], return_inverse=True)
        self._temperature, self._hedge = 1.0, 0.0

        if len(sample) < _LEAST_ROWS or not possible_pairs(np.bincount(given)).any():
            self.flips_ = np.diag(np.bincount(index, rows.weights).astype(float))
            notes = self._finish(
                rows, index, np.zeros(len(index), dtype=bool), _PLAIN_PENALTY, "average", rng
            )
            needs = f"{_LEAST_ROWS}, and {TINY_CLASS} in each of two classes"
            return [too_few_rows(len(sample), needs), *notes]

        part = rows.X[sample].astype(np.float64, copy=False)
        with serial_blas():
            noise = estimate_noise(part, given, weights, gross, rng)
        doubted = self._count_flips(noise, rows, index, sample, present)
        notes = self._finish(rows, index, doubted, noise.penalty, self._start(noise, present), rng)

        # Trimming sharpens the scores, so they are tempered to match the held-out probabilities.
        targets = noise.probabilities.T * self._factors[present] * (weights * ~gross.exceeded(part))[:, None]
        scores = _full(part @ self.result_.coef.T + self.result_.intercept)
        self._temperature = _temperature(scores[:, present], targets)
        wrong = 1 - np.trace(self.flips_) / self.flips_.sum()
        self._hedge = _UNRESOLVED * float(np.sqrt(max(wrong, 0) / len(counted(rows))))
        return self._spoilt_warnings(wrong, noise.informative) + notes

    def _count_flips(self, noise: Noise, rows: Rows, index: Array, sample: Array, present: Array) -> Array:
        """Set `flips_`, and return a mask of the rows whose label is more likely wrong than right."""
        given = np.searchsorted(present, index).clip(max=len(present) - 1)  # any other class has no weight
        probabilities = noise.predicted(rows.X)
        probabilities[:, sample] = noise.probabilities
        posterior = probabilities * noise.chances(rows.X, given)
        posterior[given, np.arange(len(given))] += 1e-300  # a label that nothing explains stands
        posterior /= posterior.sum(axis=0)
        weights = np.ones(len(given)) if rows.weights is None else rows.weights
        self.flips_ = np.zeros((len(self.classes_),) * 2)
        self.flips_[present] = [np.bincount(index, shares * weights) for shares in posterior]
        return posterior[given, np.arange(len(given))] < 0.5

    def _start(self, noise: Noise, present: Array) -> tuple[Array, Any]:
        if len(self.classes_) == 2:
            return noise.coef[1] - noise.coef[0], noise.intercept[1] - noise.intercept[0]
        coef, intercept = np.zeros((len(self.classes_), len(self.unit_))), np.zeros(len(self.classes_))
        coef[present], intercept[present] = noise.coef, noise.intercept
        return coef, intercept

    def _finish(
        self, rows: Rows, index: Array, doubted: Array, penalty: float, init: Any, rng: np.random.Generator
    ) -> list[RankedRangeWarning]:
        """The AoRR fit, in which each class sets aside as much as is `doubted` of it."""
        census, labels = Census.of(rows.y, rows.weights, True), self.classes_.tolist()
        sizes = np.bincount(index, rows.weights).astype(float)
        amounts = np.bincount(index, doubted * (1 if rows.weights is None else rows.weights))
        amounts = np.minimum(amounts, np.floor(_MOST_ASIDE * sizes) if census.whole else _MOST_ASIDE * sizes)
        self.m_ = dict(zip(labels, amounts.astype(int if census.whole else float).tolist(), strict=True))
        self.wrong_share_ = np.divide(sizes - self.flips_.diagonal(), sizes, out=0 * sizes, where=sizes > 0)
        self.alpha_ = penalty / (len(counted(rows)) * (1 - amounts.sum() / sizes.sum()))

        def make(weighted: Rows, k: Any, m: Any) -> AoRRProblem:
            weights = weighted.weights
            self._range = k, m  # the last problem made is the one solved
            self._factors = np.divide(np.bincount(index, weights), sizes, out=1 + 0 * sizes, where=sizes > 0)
            return AoRRProblem(rows.X, rows.y, k, m, alpha=self.alpha_, sample_weight=weights)

        m = {c: census.of_class(c).argument(amount) for c, amount in self.m_.items() if amount}
        options = {"backend": "fastest", "init": init, "random_state": rng}
        fitted = solve_with_class_weights(make, rows, 1.0, m or 0, self.class_weight, options)
        self._store(fitted.result)
        members = (
            np.flatnonzero((index == c) & (rows.weights is None or rows.weights > 0))
            for c in range(len(sizes))
        )
        self._cutoffs = np.array([_cutoff(self.losses_[own], self.outlier_mask_[own]) for own in members])
        # The solver's other warnings name settings that this estimator lacks, and have counterparts here.
        return [note for note in fitted.notes if isinstance(note, ConvergenceWarning)] + [
            ClassSetAsideWarning(
                f"Most rows labelled {c!r} look wrong: {amount:g} of {size:g} are set aside. Check them with review."
            )
            for c, amount, size in zip(labels, amounts, sizes, strict=True)
            if amount > size / 2
        ]

    def _spoilt_warnings(self, wrong: float, informative: bool) -> list[RankedRangeWarning]:
        if wrong > _SPOILT:
            return [RankedRangeWarning(f"{MOSTLY_SPOILT}: about {wrong:.0%} of the labels seem wrong.")]
        if not informative:
            reason = "the labels look random. Or else the features say nothing about them that a line can use"
            return [RankedRangeWarning(f"{MOSTLY_SPOILT}: {reason}.")]
        return []

    def problem(self, X: Any, y: Any, sample_weight: Any = None) -> AoRRProblem:
        """The problem that `result_` solves, rebuilt from the arguments of `fit`; for `rr.verify`."""
        rows = self._later_rows(X, y, sample_weight)
        weights = rows.weights
        if (self._factors != 1).any():
            weights = self._factors[self._positions(rows.y)] * (1 if weights is None else weights)
        k, m = self._range
        return AoRRProblem(self._standardised(rows.X), rows.y, k, m, alpha=self.alpha_, sample_weight=weights)

    def _positions(self, y: Array) -> Array:
        labels, index = np.unique(y, return_inverse=True)
        return checks.class_indices("y", labels, self.classes_)[index]

    def decision_function(self, X: Any) -> Array:
        """(n,) scores for two classes, positive for `classes_[1]`; else (n, L)."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        best = _full(self._scores(X)).argmax(axis=1)
        return self.classes_[best]

    def _log_probabilities(self, scores: Array) -> Array:
        logs = log_softmax(scores / self._temperature, axis=1)
        if not self._hedge:
            return logs
        return np.logaddexp(logs + np.log1p(-self._hedge), np.log(self._hedge / scores.shape[1]))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return self._log_probabilities(_full(self._scores(X)))

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities of the true class, not of the label that a row would be given.

        `class_weight` tilts them towards the heavier classes, as in scikit-learn.
        """
        return np.exp(self.predict_log_proba(X))

    def review(self, X: Any, y: Any) -> Any:
        """The rows whose labels look wrong, worst first. They may be new, or those of the fit.

        A row is listed if its loss is as high as those that its class set aside.

        Returns
        -------
        DataFrame
            `row` is its label in a pandas index, or else its position; `given` its label; `suggested`
            the likeliest other class; and `score` the probability that the given label is wrong.
        """
        rows = self._later_rows(X, y)
        given, scores = self._positions(rows.y), _full(rows.X @ self.coef_.T + self.intercept_)
        own = np.arange(len(given)), given
        losses = -log_softmax(scores, axis=1)[own]
        table = self.flips_ / self.flips_.sum(axis=1, keepdims=True).clip(1e-300) + _LEAST_RATE / len(
            self.flips_
        )
        unweighted = np.exp(self._log_probabilities(scores)) / np.where(self._factors > 0, self._factors, 1)
        score = doubts(unweighted.T, table[:, given], given)
        scores[own] = -np.inf
        order = np.lexsort((-losses, -score))
        order = order[(losses >= self._cutoffs[given])[order]]
        return suspects(X, y, order, rows.y, self.classes_[scores.argmax(axis=1)], score)
