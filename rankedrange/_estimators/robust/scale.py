"""How the size of the noise varies from row to row, as far as the data show that it does.

The logarithm of the scale is a sum of curves, each in one variable: the fitted value, or a feature. A variable
enters by its normal score, the standard normal quantile of its rank, so its units and its tails do not matter.
The ranks are those among the rows that are kept, and a curve is flat beyond them. So far rows that were
set aside cannot raise their own scale. With sample weights, the scale may also follow a power of the weight.

The curves come from a gamma regression of the absolute residuals, to which terms are added one at a time for as
long as a likelihood-ratio test supports the best of them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from ..._data.distance import dense
from ..._support.types import Array, Matrix
from .sample import Sample

_FALSE_FINDS = 0.02  # the chance that equal normal noise gets a term, shared among all candidates
_KNOTS = 25  # of a curve, evenly spaced in normal scores
_MOST_TERMS = 8  # on real frames, later ones change few rows' scales by a tenth
_MOST_FEATURES = 300  # beyond that, only the fitted value is tried
_DISPERSION = np.pi / 2 - 1  # the squared coefficient of variation of a normal variable's absolute value
_LEAST_SIZE = 0.01  # of the mean absolute residual: rows that fit exactly must not take all of the weight
_STEPS, _SETTLED = 25, 0.01  # of Fisher scoring, and the change in a log scale at which it stops


class Shape(NamedTuple):
    """The noise's scale at a row, relative to that of a typical row. With no curves it is 1 everywhere."""

    directions: Array  # (p, T): each curve's variable is the design times one of these
    knots: Array  # (T, K)
    heights: Array  # (T, K): the curve at its knots
    # Only models that an earlier release stored have other values of these two.
    leverage_limit: float = np.inf  # the leverage beyond which a row gets no more than a typical row's scale
    floor: float = 1.0  # the relative scale below which a row gains no more weight

    @classmethod
    def constant(cls, parameters: int) -> "Shape":
        return cls(np.empty((parameters, 0)), np.empty((0, _KNOTS)), np.empty((0, _KNOTS)))

    @property
    def varies(self) -> bool:
        return len(self.knots) > 0

    def of(self, design: Matrix, leverages: Array | float = 0.0) -> Array:
        curves = map(np.interp, (design @ self.directions).T, self.knots, self.heights)
        logs = sum(curves, np.zeros(design.shape[0]))
        return np.exp(np.where(leverages > self.leverage_limit, np.minimum(logs, 0), logs))

    def weights(self, curves: Array) -> Array:
        """A noisy row counts in inverse proportion to its scale, and no row for more than a typical one.

        The inverse square is more precise if the line is right. If it is not, the quiet rows then decide alone.
        """
        return 1 / np.maximum(curves, self.floor)


class NoiseScale(NamedTuple):
    """The standard deviation of a row's noise is scale * curves * factors."""

    scale: float  # 0 for an exact fit
    shape: Shape
    curves: Array  # what the shape gives each row, from its features
    factors: Array  # what each row's sample weight gives it

    @classmethod
    def equal(cls, sample: Sample) -> "NoiseScale":
        ones = np.ones(len(sample.y))
        return cls(1.0, Shape.constant(sample.parameters), ones, ones)

    @property
    def relative(self) -> Array:
        return self.curves * self.factors

    @property
    def varies(self) -> bool:
        return self.shape.varies or bool(np.ptp(self.factors))

    @property
    def weights(self) -> Array:
        return self.shape.weights(self.curves)


def _knots_and_scores(variables: Array) -> tuple[Array, Array]:
    """Quantiles of each of the (V, n) variables, and their normal scores. Tied values share their middle rank."""
    ordered, n = np.sort(variables, axis=1), variables.shape[1]
    extreme = ndtri(0.5 / n)
    knots = ordered[:, (n * ndtr(np.linspace(extreme, -extreme, _KNOTS))).astype(int)]
    ranks = [
        row.searchsorted(at, "left") + row.searchsorted(at, "right")
        for row, at in zip(ordered, knots, strict=True)
    ]
    return knots, ndtri(np.array(ranks) / (2 * n))


def _terms(scores: Array) -> Array:
    """The forms that a curve is built from: a trend, a trend that levels off, a V, and a narrow dip."""
    return np.stack([scores, np.tanh(scores), np.abs(scores), np.exp(-2 * np.abs(scores))])


def _gamma_fit(terms: Array, sizes: Array, weights: Array, logs: Array) -> tuple[Array, Array, float]:
    """The coefficients of the (T, n) terms, the log scales that they give, and the deviance but for a constant."""
    projection = np.linalg.pinv(terms * weights @ terms.T, hermitian=True) @ (terms * weights)
    for _ in range(_STEPS):
        steps = sizes * np.exp(-logs) - 1
        coefficients = projection @ (logs + steps / max(np.abs(projection @ steps @ terms).max(), 1))
        logs, before = coefficients @ terms, logs
        if np.abs(logs - before).max() < _SETTLED:
            break
    return coefficients, logs, 2 * float(weights @ (sizes * np.exp(-logs) + logs))


def _select(candidates: Array, sizes: Array, weights: Array, tests: int) -> Array:
    """The numbers of the (C, n) candidates that forward selection takes."""
    chosen: list[int] = []
    terms, roots = np.ones((1, len(sizes))), np.sqrt(weights)
    _, logs, deviance = _gamma_fit(terms, sizes, weights, np.zeros(len(sizes)))
    rooted, newest = candidates * roots, roots
    lengths = np.einsum("ij,ij->i", rooted, rooted)
    novelty, basis = lengths.copy(), np.empty((0, len(sizes)))
    while len(chosen) < _MOST_TERMS:
        newest = newest - basis @ newest @ basis
        basis = np.vstack([basis, newest / np.linalg.norm(newest)])
        novelty -= np.square(rooted @ basis[-1])  # what is left of each candidate beside the terms
        errors = roots * (sizes * np.exp(-logs) - 1)
        errors -= basis @ errors @ basis
        gains = np.square(rooted @ errors) / np.where(novelty > 1e-6 * lengths, novelty, np.inf)
        if not gains.any():
            break
        best = int(gains.argmax())
        terms, newest = np.vstack([terms, candidates[best]]), rooted[best]
        trial = _gamma_fit(terms, sizes, weights, logs)
        dispersion = max(np.average(np.square(sizes * np.exp(-trial[1]) - 1), weights=weights), _DISPERSION)
        if (deviance - trial[2]) / dispersion < chdtri(1, _FALSE_FINDS / tests):
            break
        chosen.append(best)
        _, logs, deviance = trial
    return np.array(chosen, dtype=int)


def _standardised(sizes: Array, evidence: Array) -> Array:
    return np.maximum(sizes / np.average(sizes, weights=evidence), _LEAST_SIZE)


def _coefficients(terms: Array, sizes: Array, evidence: Array) -> Array:
    """The coefficients of the (T, n) terms, fitted beside a constant."""
    return _gamma_fit(np.vstack([terms, np.ones(len(sizes))]), sizes, evidence, np.zeros(len(sizes)))[0][:-1]


def weight_factors(weights: Array, rows: Array, sizes: Array, evidence: Array) -> Array:
    """Each row's scale as a power of its weight, if the absolute residuals of these `rows` follow one.

    The power is -1/2 where the weights are 1 / variance. The factors have a mean square of 1.
    """
    logs, sizes = np.log(weights) - np.log(weights[rows[0]]), _standardised(sizes, evidence)
    if not logs.any() or not len(_select(logs[None, rows], sizes, evidence, 1)):
        return np.ones(len(weights))
    factors = np.exp(_coefficients(logs[None, rows], sizes, evidence) * logs)
    return factors / np.sqrt(np.mean(np.square(factors[rows])))


def directions_of(theta: Array) -> Array:
    """Columns that turn the design into the variables worth trying: the fitted value, and then each feature."""
    parameters = len(theta)
    features = parameters - 1 if 2 < parameters <= _MOST_FEATURES + 1 else 0  # a lone one is the fitted value
    return np.column_stack([theta, np.eye(parameters, features)])


def fit_shape(design: Matrix, theta: Array, sizes: Array, evidence: Array, kept: Array) -> Shape:
    """Fit the curves to absolute residuals. `evidence`, at most 1, says how much of an observation each is.

    All of these rows choose the terms, but only the `kept` ones say how large each is.
    """
    directions, sizes = directions_of(theta), _standardised(sizes, evidence)
    variables = np.vstack([design @ theta, dense(design[:, : directions.shape[1] - 1]).T])
    knots, scores = _knots_and_scores(variables[:, kept])
    candidates = _terms(np.array(list(map(np.interp, variables, knots, scores)))).reshape(-1, len(sizes))
    chosen = _select(candidates, sizes, evidence, 2 * len(knots))
    terms = candidates[chosen][:, kept]
    means = terms.mean(axis=1, keepdims=True)
    coefficients = _coefficients(terms - means, sizes[kept], evidence[kept])
    forms, which = np.divmod(chosen, len(knots))
    heights = coefficients[:, None] * (_terms(scores)[forms, which] - means)
    return Shape(directions[:, which], knots[which], heights)
