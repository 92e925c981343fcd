"""Small softmax regressions on held-out scores, to learn from checked labels and to calibrate a model.

Labels from people and from rules go wrong in ways that depend on the features, which a table of flips
cannot express. So checked rows fit P(true class | scores, given label, source) directly. That holds
however the rows were picked, as long as the pick looked only at those three.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..._support.types import Array
from .labels import NO_SOURCE, Labels, one_hot
from .noise import SHIFT_SD, SOURCE_SD, Noise, Scores, softmax

# Standard deviations of the priors. Their means are the answer without any checks.
_SLOPE_SD = 1.0
_TRUST_SD = 5.0  # on the given label's bonus: labels that looked 99% right may be right half of the time
_TABLE_SD = 1.0  # for each pair of a true class and a given label

_HOTTEST = 50.0  # temperature; scores that say nothing must still keep their order


class Term(NamedTuple):
    """It adds coefficients[cells] * values to the (L, n) logits. Both broadcast to that shape."""

    values: Array | float
    cells: Array | int
    mean: Array | float
    sd: float


def _logits(terms: list[Term], coefficients: list[Array]) -> Array:
    return reduce(
        np.add, (own[term.cells] * term.values for own, term in zip(coefficients, terms, strict=True))
    )


def _sums_by_cell(values: Array, cells: Array | int, size: int) -> Array:
    shared = tuple(axis for axis, length in enumerate(np.shape(cells)) if length == 1)
    return np.bincount(np.ravel(cells), values.sum(axis=shared).ravel(), size)


def _fitted(terms: list[Term], targets: Array) -> list[Array]:
    """The coefficients of each term. A column of `targets` is a row's class probabilities times its weight."""
    rows, sizes = np.flatnonzero(targets.any(axis=0)), [np.max(term.cells) + 1 for term in terms]

    def of_rows(array: Array | float) -> Array:
        array = np.atleast_2d(array)
        return array if array.shape[1] == 1 else array.take(rows, axis=1)

    targets = targets.take(rows, axis=1)
    terms = [term._replace(values=of_rows(term.values), cells=of_rows(term.cells)) for term in terms]

    def coefficients(point: Array) -> list[Array]:
        parts = np.split(point, np.cumsum(sizes[:-1]))
        return [term.mean + term.sd * part for term, part in zip(terms, parts, strict=True)]

    def objective(point: Array) -> tuple[float, Array]:
        probabilities = softmax(_logits(terms, coefficients(point)))
        residuals = probabilities * targets.sum(axis=0) - targets
        gradient = [
            term.sd * _sums_by_cell(residuals * term.values, term.cells, size)
            for term, size in zip(terms, sizes, strict=True)
        ]
        loss = -float(np.vdot(targets, np.log(probabilities + 1e-300)))
        return loss + point @ point / 2, np.concatenate(gradient) + point

    return coefficients(minimize(objective, np.zeros(sum(sizes)), jac=True, method="L-BFGS-B").x)


def _slope_terms(scores: Scores) -> list[Term]:
    return [Term(values, 0, mean, sd) for values, mean, sd in zip(*scores, strict=True)]


def calibrated(scores: Scores, targets: Array) -> tuple[Array, Array]:
    """The slopes and the shift that bring the softmax of these scores nearest to the targets."""
    shift = Term(1.0, np.arange(len(targets))[:, None], 0.0, SHIFT_SD)
    *slopes, shifts = _fitted([*_slope_terms(scores), shift], targets)
    return np.concatenate(slopes), shifts


def temperature(scores: Array, targets: Array) -> float:
    """The divisor of the (L, n) scores that brings their softmax nearest to the targets."""
    ((slope,),) = _fitted([Term(scores, 0, 1.0, _SLOPE_SD)], targets)
    return float(1 / max(slope, 1 / _HOTTEST))


def checked_posterior(noise: Noise, scores: Scores, further: Scores | None, labels: Labels) -> Array:
    """`noise.posterior`, revised by the checked rows. `further` scores come from models of those rows alone."""
    classes, own = np.arange(labels.classes)[:, None], one_hot(labels.given, labels.classes)
    terms = [
        Term(np.tensordot(noise.slopes, scores.values, 1), 0, 1.0, _SLOPE_SD),
        Term(1.0, classes, noise.shift, SHIFT_SD),
        Term(np.log(noise.chances(labels) + 1e-9), 0, 1.0, _SLOPE_SD),
        Term(own, 0, 0.0, _TRUST_SD),
        Term(own * (labels.sources != NO_SOURCE), labels.sources, 0.0, SOURCE_SD),
        Term(1.0, classes * labels.classes + labels.given, 0.0, _TABLE_SD),
    ]
    if further is not None:
        terms += _slope_terms(further._replace(slope_means=0 * further.slope_means))
    coefficients = _fitted(terms, one_hot(labels.checked, labels.classes) * labels.weights)
    return softmax(_logits(terms, coefficients))
