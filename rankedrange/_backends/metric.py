"""The preconditioner: the metric in which SGD steps are taken. The objective and X are left as they are.

It is the inverse covariance of the working rows, plus the penalty's curvature. Applying it costs
d^2, so a batch holds about d rows, which loses nothing: with whitened features, that many rows are
nearly orthogonal. Wide data get the diagonal only, and batches with as many non-zeros as there are
columns in use. Either way a row costs, on average, a small multiple of its non-zeros.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._base.design import Design
from .._base.threads import serial_blas
from .._base.types import Array
from .._problems.linear import LinearProblem, LinearSubproblem

_MAX_FULL = 1024  # the most columns for which the whole covariance is used
_PROBES = 4


@dataclass
class Metric:
    """Over the c columns in use, `inverse` is (c, c), or (1, c) for a diagonal."""

    design: Design
    centre: Array
    inverse: Array
    directions: Array  # random, with `inverse` as their covariance
    batch: int
    cost: float  # of making it, in rows' worth of work

    def __post_init__(self) -> None:
        self._known = np.full(self.design.n, np.nan)

    def leverage(self, rows: Array) -> Array:
        """An estimate of x' inverse x for each of these rows: their mean square along `directions`."""
        new = rows[np.isnan(self._known[rows])]
        if len(new):
            theta, columns = np.zeros((len(self.directions), self.design.d + 1)), self.design.columns
            theta[:, slice(-1) if columns is None else columns] = self.directions
            theta[:, -1] = -(self.directions * self.centre).sum(axis=1)
            scores = self.design.subset(new).scores(theta)
            self._known[new] = np.einsum("ij,ij->i", scores, scores) / len(theta)
        return self._known[rows]


def _width(design: Design) -> int:
    return design.d if design.columns is None else len(design.columns)


def _signs(c: int, rng: np.random.Generator) -> Array:
    return rng.integers(2, size=(_PROBES, c)) * 2.0 - 1


def identity(design: Design, rng: np.random.Generator) -> Metric:
    c = _width(design)
    return Metric(
        design, np.zeros(c), np.ones((1, c)), _signs(c, rng), max(int(c / design.row_size), 1), np.inf
    )


def _floor(variance: Array, centre: Array) -> Array:
    """Keeps constant and duplicate columns from making the covariance singular."""
    return 1e-10 * variance + np.where(variance > 1e-24 * centre**2, 0, 1e-6 * centre**2 + 1e-100)


def _diagonal(
    design: Design, rows: Array, weights: Array, ridge: float, centred: bool, signs: Array
) -> Metric:
    used = slice(None) if design.columns is None else design.columns
    mean, square = design.moments(rows, weights / weights.sum())[:, used]
    centre = mean * centred
    variance = np.maximum(square - centre**2, 1e-14 * square)
    # A column that no working row has: as if one had it, at the size it has elsewhere.
    if not square.all():
        ones = np.ones(design.n)
        variance = np.where(
            square > 0, variance, design.moments(np.arange(design.n), ones)[1, used] / design.n
        )
    inverse = 1 / (variance + _floor(variance, centre) + ridge)
    batch = max(int(len(inverse) / design.row_size), min(int(design.row_size), 32))
    return Metric(design, centre, inverse[None], signs * np.sqrt(inverse), batch, 6 * len(rows))


def _factor(covariance: Array, centre: Array, ridge: float, signs: Array) -> tuple[Array, Array]:
    """The inverse, and probe directions. Scaled to a unit diagonal first, so that units cannot hurt."""
    variance = covariance.diagonal()
    scale = 1 / np.sqrt(variance + _floor(variance, centre) + ridge)
    correlation = covariance * scale * scale[:, None]
    np.fill_diagonal(correlation, 1)
    with serial_blas():
        factor, failed = lapack.dpotrf(correlation)
        root = np.eye(len(scale)) if failed else lapack.dtrtri(factor)[0]
        root = root * scale[:, None]
        return root @ root.T, signs @ root.T


def score_sizes(scores: Array) -> Array:
    """How confident a classifier is about each row."""
    return np.abs(scores[:, 0]) if scores.shape[1] == 1 else np.ptp(scores, axis=1)


def extremeness(problem: LinearProblem, scores: Array, rows: Array) -> Array:
    """How many times the usual size each row's scores are, and at least 1.

    Where a classifier's score is extreme its loss is straight, so the row should not shorten the steps.
    """
    if problem._loss.regression:
        return np.ones(len(rows))
    size = score_sizes(scores.take(rows, axis=0))
    sample = np.sort(size[:: len(size) // 2000 + 1])
    # Sizes below 1 count as 1, unless a few gross rows are holding all the others near 0.
    usual = max(sample[len(sample) // 2], min(10 * sample[len(sample) * 9 // 10], 1)) or 1
    return np.clip(size / (4 * usual), 1, 1e100)


def fit(
    subproblem: LinearSubproblem, extreme: Array, rows: Array, step: float, rng: np.random.Generator
) -> Metric:
    """The metric for these working rows, given their `extremeness`.

    The penalty's part is stable for steps up to twice `step`.
    """
    problem = subproblem.problem
    design, centred = problem._design, problem.fit_intercept
    weights = 1 / np.square(extreme)
    ridge = min(step, 1e100) * problem.alpha * subproblem._divisor / len(rows)
    c = _width(design)
    signs = _signs(c, rng)
    batch = max(int(c * c / design.row_size), 8)
    if c > _MAX_FULL or (design.sparse and batch > max(len(rows) / 4, 4 * c)):
        return _diagonal(design, rows, weights, ridge, centred, signs)

    size = min(len(rows), max(2000, min(20 * c, 4000)))
    sample = np.sort(rng.choice(len(rows), size, replace=False)) if size < len(rows) else np.arange(size)
    block, shares = design.dense(rows[sample], design.columns), weights[sample] / weights[sample].sum()
    with serial_blas():
        centre = (block[0] + shares @ (block - block[0])) * centred
        block = (block - centre) * np.sqrt(shares)[:, None]
        covariance = block.T @ block
    cost = 4 * len(rows) + (size + c) * c * c / design.row_size / 8
    fitted = Metric(design, centre, *_factor(covariance, centre, ridge, signs), batch, cost)
    if size == len(rows):
        return fitted

    # No row that the covariance had seen could have a leverage above their number: these rows
    # point where the sample has nothing, as rare categories do. Add them, and factor again.
    leverage = fitted.leverage(rows)
    unseen = np.flatnonzero(leverage > 4 * size)
    if len(unseen) == 0:
        return fitted
    unseen = unseen[np.argsort(-leverage[unseen], kind="stable")[: max(size // 4, c)]]
    block = design.dense(rows[unseen], design.columns) - centre
    block *= np.sqrt(weights[unseen] / weights.sum())[:, None]
    with serial_blas():
        covariance += block.T @ block
    return Metric(design, centre, *_factor(covariance, centre, ridge, signs), batch, cost)
