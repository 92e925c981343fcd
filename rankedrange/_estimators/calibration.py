"""The one calibration: from scores to probabilities that are right as often as they say.

    P(class c | scores) = (1 - sum of floors) softmax(slopes . scores + shifts)_c + floors_c

The parameters maximise the likelihood of the targets, under a weak prior that the scores were right as they came.
The floors are the labels that the scores cannot foresee. They bound the influence of any one row, so that a few
gross ones do not flatten the probabilities of all the rest.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._support.threads import serial_blas
from .._support.types import Array

_PRIOR_SD = 1.0  # of each slope and shift. It decides only where the rows cannot, as when they are separable
_LEAST_SLOPE = 0.02  # scores that say nothing must still keep their order
# Of all floors against the rest: the least, the first that is tried, and the most.
_FLOOR_ODDS = 1e-9, 0.05, 10.0
_MOST_ROWS = 20_000  # they fix a slope to about 1%


class Calibration(NamedTuple):
    """Parameters for (n, L) scores, (models, n, L) for a blend, or (n,) or (n, 1) for two classes."""

    slopes: Array  # (models,)
    shifts: Array  # (L,)
    floors: Array  # (L,)

    def logits(self, scores: Array) -> Array:
        """The (n, L) scores after the slopes and shifts."""
        return np.tensordot(self.slopes, _stacked(scores), 1) + self.shifts

    def log_proba(self, scores: Array) -> Array:
        """The (n, L) logarithms of the probabilities."""
        logs = log_softmax(self.logits(scores), axis=1)
        if not self.floors.any():
            return logs
        return np.logaddexp(logs + np.log1p(-self.floors.sum()), np.log(self.floors))


def _stacked(scores: Array) -> Array:
    """Scores in any of their forms as (models, n, L)."""
    if scores.shape[1:] in ((), (1,)):
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return scores if scores.ndim == 3 else scores[None]


def _sample(classes: Array, weights: Array) -> tuple[Array, Array]:
    """Enough rows, with all of a rare class, and weights with which they stand for the rest."""
    sizes = np.bincount(classes, weights > 0)
    chances = np.minimum(_MOST_ROWS / len(sizes) / sizes.clip(1), 1)[classes]
    rows = np.flatnonzero((np.random.default_rng(0).random(len(classes)) < chances) & (weights > 0))
    return rows, weights[rows] / chances[rows]


def calibrate(
    scores: Array,
    targets: Array,
    weights: Array | None = None,
    *,
    shift: bool = True,
    floor: Literal["none", "even", "by class"] = "none",
) -> Calibration:
    """Fit a calibration to these scores.

    `targets` is each row's class as a position, or its (n, L) probabilities. A weight of 3 is the row three times.
    Unless the `floor` is "by class", the likeliest class has the largest of `logits`. Without `shift` the shifts
    are 0, so that it has the highest score as well.
    """
    classes = targets if targets.ndim == 1 else targets.argmax(axis=1)
    rows, weights = _sample(classes, np.ones(len(targets)) if weights is None else weights)
    stack = _stacked(scores[:, rows] if scores.ndim == 3 else scores[rows]).astype(np.float64)
    models, _, width = stack.shape
    wanted = targets[rows] if targets.ndim == 2 else classes[rows, None] == np.arange(width)
    total = weights.sum()
    # Rows go last, since NumPy is slow along a short last axis.
    shares, stack = np.ascontiguousarray(wanted.T * weights / total), stack.transpose(0, 2, 1).copy()
    prior = np.r_[np.full(models, 1 / models), np.zeros(width)]

    free = len(prior)  # the rest of a point is the floors' log odds
    # For each class, the number of the parameter that gives its floor.
    ties = {"none": np.zeros(width, int), "even": np.zeros(width, int), "by class": np.arange(width)}[floor]

    def unpacked(point: Array) -> Calibration:
        odds = np.exp(point[free:][ties]) * (floor != "none")
        floors = odds / (1 + odds.sum())
        return Calibration(point[:models], point[models:free], floors)

    def cost(point: Array) -> tuple[float, Array]:
        fit, away = unpacked(point), (point[:free] - prior) / _PRIOR_SD
        sharp = np.einsum("m,mln->ln", fit.slopes, stack) + fit.shifts[:, None]
        sharp -= sharp.max(axis=0)
        np.exp(sharp, out=sharp)
        sharp /= sharp.sum(axis=0)
        chances = sharp * (1 - fit.floors.sum()) + np.maximum(fit.floors, 1e-300)[:, None]
        ratios = shares / chances
        foreseen = ratios * sharp * (1 - fit.floors.sum())  # the rest of the shares is the floors' part
        pull = sharp * foreseen.sum(axis=0) - foreseen
        of_scores = (
            np.append(np.einsum("mln,ln->m", stack, pull), pull.sum(axis=1)) + away / _PRIOR_SD / total
        )
        of_floors = np.bincount(ties, fit.floors * (shares.sum() - ratios.sum(axis=1)))
        return away @ away / 2 / total - np.vdot(shares, np.log(chances)), np.append(of_scores, of_floors)

    least, first, most = np.log(np.divide(_FLOOR_ODDS, width))
    lowest = _LEAST_SLOPE if models == 1 else None  # in a blend, one model may cancel the errors of another
    bounds = [(lowest, None)] * models + [(None, None) if shift else (0, 0)] * width
    bounds += [(least, most)] * (ties[-1] + 1)
    start = np.r_[prior, np.full(ties[-1] + 1, first)]
    with serial_blas():
        return unpacked(minimize(cost, start, jac=True, bounds=bounds, tol=1e-10).x)
