"""Held-out scores from the default, linear model.

It chooses the penalty with a few wrong labels allowed for, and then refits through the estimated table
of flips. A line has two weaknesses that the table must not inherit. Far rows can turn it, so they get a
say only if the other rows agree. And it errs with confidence at a curved boundary, so each row's
neighbours give a second opinion.
"""

from typing import NamedTuple

import numpy as np

from ..._data.design import Design
from ..._support.types import Array, Matrix
from .calibration import calibrated
from .geometry import Distance, leverage, weighted
from .labels import FAR, Folds, Labels, one_hot, relative
from .latent import MOST_ROTATED, LatentModel
from .neighbours import second_opinion
from .noise import USUAL_RATE, Evidence, Noise, Scores, fit_noise

_SAMPLE = (10_000, 200_000)  # the fewest and the most rows to estimate from; a rate of flips needs no more
_ROWS_PER_PARAMETER, _PASS_WORK = 20, 2e7  # what a wide model wants, and the multiplications that it may cost
_LEAST_SAMPLED = 500  # rows of a class or a source, so that a rare one has a rate of its own

_FIRST_PENALTY = 4.0  # for up to 30 features, and more in proportion; the search moves on from there
_USUAL_FEATURES = 30
_PENALTY_STEP, _MOST_STEPS = 4.0, 5  # so from a thousandth to a thousand times the first
_WORTHWHILE = 0.5  # nats of held-out likelihood, for a further step of the penalty
_SLOPE_SD = 0.6  # about a mean of 1: the scores come from a fit of the same model, but a penalty shrinks them

# Times the threshold for gross rows. One beyond is drawn in, or its rounding would drown the rest.
_FARTHEST = 30.0
_FEW_ROWS = 0.02  # so small a share of the rows cannot turn the line
_RUINOUS = 0.03  # of accuracy; rows that cost the line so much are best set aside, whoever vouches for them
# Such rows are a second region of their class, or a cluster of bad rows that vouch for each other. Nothing in
# the data tells which, so they stay high on a list to check, but are not accused.
_SECOND_REGION = 0.6
_CORE = 0.6  # of each class, nearest the centre: a far cluster can be the rest of it
_MISLED = 0.02  # nats a row; near rows gain this much without the far ones only if those mislead


def sampled(X: Matrix, labels: Labels, rng: np.random.Generator) -> Labels:
    """On large data, weight 0 for most rows. Rare classes and sources are favoured, and weigh less for it."""
    (n, d), counted = X.shape, labels.weights > 0
    row_size = X.size / n if d > MOST_ROTATED else d  # a sparse matrix's size is its non-zeros
    wanted = min(_ROWS_PER_PARAMETER * d * labels.classes, _PASS_WORK / max(row_size * labels.classes, 1))
    share = np.clip(wanted, *_SAMPLE) / counted.sum()
    if share >= 1:
        return labels
    sizes = np.minimum(*(np.bincount(each, counted)[each] for each in (labels.given, labels.sources)))
    chance = np.where(labels.is_checked, 1, np.clip(_LEAST_SAMPLED / sizes.clip(1), share, 1))
    drawn = np.zeros(n, dtype=bool)
    drawn[counted] = rng.random(counted.sum()) < chance[counted]
    return labels._replace(weights=relative(labels.weights * drawn / chance))


class _Round(NamedTuple):
    theta: Array
    penalty: float
    scores: Scores
    noise: Noise
    log_likelihoods: Array  # of the held-out labels


def _as_scores(values: Array) -> Scores:
    return Scores(values[None], np.ones(1), np.full(1, _SLOPE_SD))


class LinearScorer:
    """X is standardised, and `gross` is in its units. The models see only the sample: the rows with weight."""

    def __init__(
        self, X: Matrix, labels: Labels, folds: Folds, gross: Distance, rng: np.random.Generator
    ) -> None:
        self._X, self._labels, self._folds, self._gross, self._rng = X, labels, folds, gross, rng
        self._rows, self._sources = np.flatnonzero(labels.weights), labels.sources.max() + 1
        self._held, self._train = folds.held[self._rows], folds.train[:, self._rows]
        self._sample = X[self._rows].astype(np.float64, copy=False)
        excess = gross.of(self._sample) / gross.threshold
        self._trust = 1 / excess.clip(1, _FARTHEST)  # so a gross row pulls like one on the threshold
        self._drawn_in = weighted(self._sample, 1 / (excess / _FARTHEST).clip(1))
        self._model = LatentModel(self._drawn_in, self._train, labels.classes)
        self._first_penalty = _FIRST_PENALTY * max(1, self._model.total_variance / _USUAL_FEATURES)
        self._theta, self.penalty, self.misfit = self._model.zero, self._first_penalty, False

    def _sample_scores(self, theta: Array) -> Scores:
        return _as_scores(
            self._model.scores(theta)[self._held, :, np.arange(len(self._held))].T.astype(float, "C")
        )

    def _round(
        self, last: _Round | None, chances: Array, say: Array | float, penalty: float, labels: Labels
    ) -> _Round:
        """Fit with each row's weight times its `say`, and estimate the flips from the held-out scores."""
        start, near = (self._model.zero, None) if last is None else (last.theta, last.noise)
        theta = self._model.fit(start, chances, labels.weights * self._trust * say, penalty)
        scores = self._sample_scores(theta)
        noise = fit_noise(scores, labels, self._sources, near)
        return _Round(theta, penalty, scores, noise, noise.log_likelihoods(scores.values, labels))

    def _first_round(self, labels: Labels, say: Array | float) -> _Round:
        return self._round(None, _usual_chances(labels), say, self._first_penalty, labels)

    def _refined(self, best: _Round, labels: Labels, say: Array | float) -> _Round:
        """Choose the penalty. Rows count by their `say` until there is a table of flips to judge them by."""
        usual = _usual_chances(labels)
        timid = best.noise.slopes[0] > 1
        step = 1 / _PENALTY_STEP if timid else _PENALTY_STEP
        for _ in range(_MOST_STEPS):
            trial = self._round(best, usual, say, best.penalty * step, labels)
            if trial.log_likelihoods.sum() < best.log_likelihoods.sum() + _WORTHWHILE:
                break
            best = trial
        # Once through the estimated table. Further refits let overlap pass for flips.
        return self._round(best, best.noise.chances(labels), 1.0, best.penalty, labels)

    def _estimate_beside_far_rows(self, distance: Distance) -> tuple[_Round, bool]:
        """The estimate, and whether far rows mislead. If so they count as a source of their own, as gross ones do."""
        labels = self._labels.take(self._rows)
        trusting = _with_far(labels, self._gross.exceeded(self._sample))
        first = self._first_round(trusting, 1.0)
        best = self._refined(first, trusting, 1.0)
        distances = distance.of(self._sample)
        far = distances > distance.threshold
        if far.mean() < _FEW_ROWS:
            return best, False
        core = np.zeros(len(far), dtype=bool)
        for label in np.unique(labels.given):
            own = labels.given == label
            core[own] = distances[own] <= np.quantile(distances[own], _CORE) * (1 + 1e-9)  # with every tie

        def gain(central: _Round, other: _Round) -> float:
            return float(np.mean((central.log_likelihoods - other.log_likelihoods) * ~far))

        labels = _with_far(labels, far)
        central = self._first_round(labels, core)
        if gain(central, first) <= 0:
            return best, False
        central = self._refined(central, labels, core)
        return (central, True) if gain(central, best) > _MISLED else (best, False)

    def _held_out(self, theta: Array) -> Scores:
        """Of every row. One that no fold has seen gets the folds' mean."""
        coef, intercept = self._model.coefficients(theta)
        mean = np.column_stack([coef.mean(axis=0), intercept.mean(axis=0)])
        scores = Design(self._X, checked=True).scores(mean).T.copy()
        for fold in range(len(coef)):
            rows = self._folds.held_out(fold)
            scores[:, rows] = (self._X[rows] @ coef[fold].T + intercept[fold]).T
        return _as_scores(scores)

    def _vouched(self, best: _Round, labels: Labels, doubt: Array, near: Array) -> Array:
        """The probability that each row is doubted only because the line misfits. It sets `misfit`."""
        expected, near = (
            best.noise.label_probabilities(best.scores.values, labels),
            near & (labels.sources != FAR),
        )
        folds = Folds(self._train, self._held)
        vouched, self.misfit = second_opinion(self._drawn_in, folds, labels, expected, doubt, near, self._rng)
        return vouched

    def _ruinous(self, best: _Round, labels: Labels, doubt: Array, vouched: Array) -> bool:
        """Whether keeping the rows that are vouched for would ruin the line for the others."""
        if np.mean(doubt * vouched) < _FEW_ROWS:
            return False
        theta = self._plain_fit(self._model.zero, labels.given, doubt * (1 - vouched) < 0.5)
        before, after = (
            np.mean(labels.weights * (scores.values[0].argmax(axis=0) == labels.given))
            for scores in (best.scores, self._sample_scores(theta))
        )
        return bool(before - after >= _RUINOUS)

    def evidence(self) -> Evidence:
        distance = leverage(self._sample, self._gross, self._rng)
        best, misled = self._estimate_beside_far_rows(distance)
        self._theta = best.theta
        self.penalty = best.penalty / max(best.noise.slopes[0], 1)  # later fits have no slope to sharpen them
        labels = _with_far(self._labels, (distance if misled else self._gross).exceeded(self._X))
        scores = self._held_out(best.theta)
        posterior = best.noise.posterior(scores.values, labels)

        vouched = np.zeros(len(labels.given))
        sample, doubt = labels.take(self._rows), labels.doubt(posterior)[self._rows]
        vouched[self._rows] = self._vouched(best, sample, doubt, ~distance.exceeded(self._sample))
        vouched[labels.weights == 0] = doubt @ vouched[self._rows] / max(doubt.sum(), 1)  # outside the sample
        ruinous = self._ruinous(best, sample, doubt, vouched[self._rows])
        spared = vouched * (_SECOND_REGION if ruinous else 1)
        revised = posterior * (1 - spared) + one_hot(labels.given, labels.classes) * spared
        return Evidence(scores, best.noise, labels, revised, posterior if ruinous else revised)

    def _plain_fit(self, start: Array, given: Array, say: Array) -> Array:
        """Ordinary fits to the sample's labels, in which each row counts by its `say`."""
        weights = self._labels.weights[self._rows] * say * self._trust
        return self._model.fit(start, one_hot(given, self._labels.classes), weights, self.penalty)

    def fit(self, given: Array, say: Array) -> Scores:
        """Held-out scores from ordinary fits to these labels, in which each row counts by its `say`."""
        self._theta = self._plain_fit(self._model.zero, given[self._rows], say[self._rows])
        return self._held_out(self._theta)

    def model_without(self, aside: Array) -> tuple[Array, Array]:
        """The mean of the folds' (L, d) weights and (L,) intercepts, after fits that leave these rows out."""
        theta = self._plain_fit(self._theta, self._labels.corrected[self._rows], ~aside[self._rows])
        coef, intercept = self._model.coefficients(theta)
        return coef.mean(axis=0), intercept.mean(axis=0)

    def calibrated_model(self, targets: Array) -> tuple[Array, Array]:
        """The mean of the latest folds' (L, d) weights and (L,) intercepts, scaled to suit these held-out targets."""
        (slope,), shift = calibrated(self._sample_scores(self._theta), targets[:, self._rows])
        coef, intercept = self._model.coefficients(self._theta)
        return slope * coef.mean(axis=0), slope * intercept.mean(axis=0) + shift


def _usual_chances(labels: Labels) -> Array:
    own = one_hot(labels.given, labels.classes)
    return own * (1 - USUAL_RATE) + (1 - own) * USUAL_RATE / (labels.classes - 1)


def _with_far(labels: Labels, far: Array) -> Labels:
    return labels._replace(sources=np.where(far, FAR, labels.sources))
