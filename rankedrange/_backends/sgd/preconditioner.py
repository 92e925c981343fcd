"""The preconditioner: the metric in which SGD takes its steps. The objective and X are left as they are.

It is the inverse covariance of the working rows, plus the penalty's curvature. Applying it costs
d^2, so a batch holds about d rows, which loses nothing: with whitened features, that many rows are
nearly orthogonal. Wide data get the diagonal only, and batches with as many non-zeros as there are
columns in use. Either way a row costs, on average, a small multiple of its non-zeros.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..._base.design import Design
from ..._base.threads import serial_blas
from ..._base.types import Array

_MAX_FULL = 1024  # the most columns for which the whole covariance is used
_PROBES = 4  # random directions that estimate a row's leverage, to within about a half
_SAMPLE = 2000, 4000  # the fewest and the most rows that estimate the covariance
_ROWS_PER_COLUMN = 20  # between those limits
_LEAST_BATCH = 8
_LEAST_DIAGONAL_BATCH = 32  # enough dense rows to hide the cost of a step
_UNSEEN = 4  # times the sample's size: no row in it can have a leverage above that size, and probes are noisy
_EXTREME = 4  # times the usual confidence, beyond which a row's loss counts as straight


@dataclass
class Preconditioner:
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


def identity(design: Design, rng: np.random.Generator) -> Preconditioner:
    c = _width(design)
    return Preconditioner(
        design, np.zeros(c), np.ones((1, c)), _signs(c, rng), max(int(c / design.row_size), 1), np.inf
    )


def _floor(variance: Array, centre: Array) -> Array:
    """Keeps constant and duplicate columns from making the covariance singular."""
    return 1e-10 * variance + np.where(variance > 1e-24 * centre**2, 0, 1e-6 * centre**2 + 1e-100)


def _diagonal(
    design: Design, rows: Array, weights: Array, ridge: float, centred: bool, signs: Array
) -> Preconditioner:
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
    batch = max(int(len(inverse) / design.row_size), min(int(design.row_size), _LEAST_DIAGONAL_BATCH))
    return Preconditioner(design, centre, inverse[None], signs * np.sqrt(inverse), batch, 6 * len(rows))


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


def extremeness(confidence: Array) -> Array:
    """How many times too confident each row is to shape the steps, and at least 1.

    Where a classifier's score is extreme its loss is straight, so the row should not shorten them.
    """
    sample = np.sort(confidence[:: len(confidence) // _SAMPLE[0] + 1])
    # Sizes below 1 count as 1, unless a few gross rows are holding all the others near 0.
    usual = max(sample[len(sample) // 2], min(10 * sample[len(sample) * 9 // 10], 1)) or 1
    return np.clip(confidence / (_EXTREME * usual), 1, 1e100)


def fit(
    design: Design, rows: Array, weights: Array, ridge: float, centred: bool, rng: np.random.Generator
) -> Preconditioner:
    """The inverse of the weighted covariance of `rows`, plus `ridge`."""
    c = _width(design)
    signs = _signs(c, rng)
    batch = max(int(c * c / design.row_size), _LEAST_BATCH)
    if c > _MAX_FULL or (design.sparse and batch > max(len(rows) / 4, 4 * c)):
        return _diagonal(design, rows, weights, ridge, centred, signs)

    size = min(len(rows), int(np.clip(_ROWS_PER_COLUMN * c, *_SAMPLE)))
    sample = np.sort(rng.choice(len(rows), size, replace=False)) if size < len(rows) else np.arange(size)
    block, shares = design.dense(rows[sample], design.columns), weights[sample] / weights[sample].sum()
    with serial_blas():
        centre = (block[0] + shares @ (block - block[0])) * centred
        block = (block - centre) * np.sqrt(shares)[:, None]
        covariance = block.T @ block
    cost = 4 * len(rows) + (size + c) * c * c / design.row_size / 8
    fitted = Preconditioner(design, centre, *_factor(covariance, centre, ridge, signs), batch, cost)
    if size == len(rows):
        return fitted

    # Some rows point where the sample has nothing, as rare categories do. Add them, and factor again.
    leverage = fitted.leverage(rows)
    unseen = np.flatnonzero(leverage > _UNSEEN * size)
    if len(unseen) == 0:
        return fitted
    unseen = unseen[np.argsort(-leverage[unseen], kind="stable")[: max(size // 4, c)]]
    block = design.dense(rows[unseen], design.columns) - centre
    block *= np.sqrt(weights[unseen] / weights.sum())[:, None]
    with serial_blas():
        covariance += block.T @ block
    return Preconditioner(design, centre, *_factor(covariance, centre, ridge, signs), batch, cost)
