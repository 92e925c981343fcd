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

_MAX_FULL = 1024  # the most columns for which the whole covariance is used
_PROBES = 4


@dataclass(frozen=True)
class Metric:
    centre: Array
    inverse: Array  # (c, c), or (1, c) for a diagonal, over the c columns in use
    leverage: Array  # for each of the n rows, an estimate of x' inverse x
    batch: int
    cost: float  # of making it, in rows' worth of work


def _width(design: Design) -> int:
    return design.d if design.columns is None else len(design.columns)


def identity(design: Design) -> Metric:
    c = _width(design)
    return Metric(np.zeros(c), np.ones((1, c)), np.zeros(design.n), int(np.ceil(c / design.row_size)), np.inf)


def _floor(variance: Array, centre: Array) -> Array:
    """Keeps constant and duplicate columns from making the covariance singular."""
    return 1e-10 * variance + np.where(variance > 1e-24 * centre**2, 0, 1e-6 * centre**2 + 1e-100)


def _leverage(design: Design, centre: Array, directions: Array) -> Array:
    """With `directions` drawn to have the inverse as their covariance, scores^2 estimates x' inverse x."""
    theta = np.zeros((_PROBES, design.d + 1))
    theta[:, slice(-1) if design.columns is None else design.columns] = directions
    theta[:, -1] = -(directions * centre).sum(axis=1)
    scores = design.scores(theta)
    return np.einsum("ij,ij->i", scores, scores) / _PROBES


def _diagonal(design: Design, rows: Array, weights: Array, ridge: float, centred: bool, signs: Array) -> Metric:
    used = slice(None) if design.columns is None else design.columns
    mean, square = design.moments(rows, weights / weights.sum())[:, used]
    centre = mean * centred
    variance = np.maximum(square - centre**2, 1e-14 * square)
    # A column that no working row has: as if one had it, at the size it has elsewhere.
    if not square.all():
        ones = np.ones(design.n)
        variance = np.where(square > 0, variance, design.moments(np.arange(design.n), ones)[1, used] / design.n)
    inverse = 1 / (variance + _floor(variance, centre) + ridge)
    leverage = _leverage(design, centre, signs * np.sqrt(inverse))
    batch = max(int(len(inverse) / design.row_size), min(int(design.row_size), 32))
    return Metric(centre, inverse[None], leverage, batch, 2 * len(rows) + 2 * design.n)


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


def fit(
    design: Design, rows: Array, weights: Array, ridge: float, centred: bool, rng: np.random.Generator
) -> Metric:
    """The metric for these rows. `ridge` is the penalty's curvature, in the covariance's units."""
    c = _width(design)
    signs = rng.integers(2, size=(_PROBES, c)) * 2.0 - 1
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
    inverse, directions = _factor(covariance, centre, ridge, signs)
    leverage = _leverage(design, centre, directions)

    # No row that the covariance had seen could have a leverage above their number: these rows
    # point where the sample has nothing, as rare categories do. Add them, and measure again.
    unseen = np.flatnonzero(leverage > 4 * max(size, 4 * c))
    if len(unseen):
        unseen = unseen[np.argsort(-leverage[unseen], kind="stable")[: max(size // 4, c)]]
        block = (design.dense(unseen, design.columns) - centre) / np.sqrt(design.n)
        block[np.isin(unseen, rows[sample])] = 0  # seen, and given a low weight on purpose
        with serial_blas():
            covariance += block.T @ block
        inverse, directions = _factor(covariance, centre, ridge, signs)
        leverage = _leverage(design, centre, directions)
    return Metric(centre, inverse, leverage, batch, 2 * design.n + (size + c) * c * c / design.row_size / 8)
