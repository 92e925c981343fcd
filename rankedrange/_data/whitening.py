"""Coordinates in which the features have zero mean and unit covariance, so that no solver sees their units.

A covariance squares the condition number, and so loses nearly collinear columns: two timestamps, or
powers of a year. Where that would happen, the whitening comes from a QR factor of the rows instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._support.sizes import BLAS_SPEED, BLOCK_ENTRIES
from .._support.threads import map_blocks
from .._support.types import Array
from .design import Design
from .penalty import Penalty

MOST_COLUMNS = 1024  # for a full whitening; wider data are only centred and scaled
_FEW_COLUMNS = 200  # whose whitening takes a few milliseconds
_FILLING = 5000  # passes over sparse rows: a whitening that costs more than a whole fit cannot repay itself
_MOST_WORK = 3e10  # n d^2: a second or so
_STABLE = 1e-6  # the least share of a column's variance left unexplained, for a covariance to keep ten digits
# A fit to less variation than this share of a column's size loses all but two digits in its scores.
_ROUNDING = 2e-14


class Root(NamedTuple):
    """`matrix` whitens centred rows. It has a column for each direction in which they vary by more than rounding."""

    matrix: Array
    stable: bool  # the covariance was good enough, and the matrix is triangular


def _cholesky_root(covariance: Array, centre: Array, ridge: Array | float) -> Root | None:
    variance = covariance.diagonal() + ridge
    if not (variance > np.square(_ROUNDING / _STABLE * centre)).all():
        return None
    scale = 1 / np.sqrt(variance)
    correlation = covariance * scale * scale[:, None]
    np.fill_diagonal(correlation, 1)
    factor, failed = lapack.dpotrf(correlation)
    root = None if failed else lapack.dtrtri(factor)[0]
    if root is None or not np.square(root).sum(axis=1).max() < 1 / _STABLE:
        return None
    return Root(root * scale[:, None], True)


def _qr_root(blocks: Iterator[Array], centre: Array, ridge: Array | float) -> Root:
    factor = np.diag(np.broadcast_to(np.sqrt(ridge), len(centre)))
    for block in blocks:
        factor = np.asarray(np.linalg.qr(np.vstack([block, factor]), mode="r"))
    size = np.hypot(np.linalg.norm(factor, axis=0), centre)
    scale = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
    _, values, directions = np.linalg.svd(factor * scale)
    real = values > _ROUNDING * np.sqrt(len(centre))
    return Root(directions[real].T * scale[:, None] / values[real], False)


def _in_blocks(design: Design, task: Callable[[slice], Array], width: int) -> Iterator[Array]:
    return map_blocks(task, design.n, size=max(BLOCK_ENTRIES // max(width, 1), width, 1))


def _decorrelate(design: Design, weights: Array, ridge: Array | float, centred: bool) -> tuple[Array, Root]:
    """The weighted mean of the columns, and the inverse root of their covariance plus `ridge`."""
    shares = weights / weights.sum()
    centre = design.dense(shares.argmax(keepdims=True))[0] * centred  # near enough to subtract exactly

    def block(rows: slice) -> Array:
        return (design.dense(rows) - centre) * np.sqrt(shares[rows])[:, None]

    def gram(rows: slice) -> Array:
        part = block(rows)
        return part.T @ part

    if centred:
        centre = centre + sum(
            _in_blocks(design, lambda rows: np.sqrt(shares[rows]) @ block(rows), len(centre))
        )
    root = _cholesky_root(reduce(np.add, _in_blocks(design, gram, len(centre))), centre, ridge)
    step = max(BLOCK_ENTRIES // len(centre), 2 * len(centre))
    blocks = (block(slice(first, first + step)) for first in range(0, design.n, step))
    return centre, root or _qr_root(blocks, centre, ridge)


def variances_about(centre: Array, square: Array) -> Array:
    """From the mean squares, and the means or 0. Below 1e-14 of the first, the difference is rounding."""
    return np.maximum(square - centre**2, 1e-14 * square)


def _standardise(
    design: Design, rows: Array, weights: Array, ridge: Array | float, centred: bool
) -> tuple[Array, Array]:
    """The weighted mean of the columns, and a factor for each that gives it unit variance."""
    mean, square = design.moments(rows, weights / weights.sum())
    centre = mean * centred
    variance = variances_about(centre, square)
    if not square.all():  # a column that these rows lack: as if one had it, at the size that it has elsewhere
        everywhere = design.moments(np.arange(design.n), np.full(design.n, 1 / design.n))[1]
        variance = np.where(square > 0, variance, everywhere)
    variance += ridge
    return centre, np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)


class ColumnUnits(NamedTuple):
    centre: Array
    variances: Array  # about the centre, over the share of rows below: about 1 for words, however rare
    densities: Array  # the share of the rows in which the column is not 0


def column_units(design: Design, centred: bool, keep_sparse: bool = False) -> ColumnUnits:
    """Each column's size where it is not 0. To `keep_sparse`, only a column that every row stores once is centred."""
    mean, square = design.moments(np.arange(design.n), np.full(design.n, 1 / design.n))
    densities, centre = design.densities(), mean * centred
    if keep_sparse and design.sparse:
        centre *= (densities == 1) & design.matrix.has_canonical_format
    variances = np.divide(
        variances_about(centre, square), densities, out=np.zeros(design.d), where=densities > 0
    )
    return ColumnUnits(centre, variances, densities)


def is_diagonal(design: Design, penalty: Penalty, scores: int) -> bool:
    """Whether a full whitening costs more than it can save, for a model with so many `scores` in a row.

    An L1 penalty needs a diagonal one too, for a weight of 0 to be a variable of 0.
    """
    n, d = design.n, design.d
    if penalty.has_lasso or design.uncorrelated or d > MOST_COLUMNS or n * d**2 > _MOST_WORK:
        return True
    in_row_space = penalty.has_ridge and d > max(n, _FEW_COLUMNS)
    # For sparse rows, finding it must cost less than a fit does, and applying it less than a pass.
    passes = min(_FILLING * scores, BLAS_SPEED * n)
    fills_in = design.sparse and n * d**2 > passes * n * design.row_size + _FEW_COLUMNS**3
    return in_row_space or fills_in


@dataclass(frozen=True, eq=False)
class Whitening:
    """Variables V, of shape (L, size), that stand for theta: whitened weights, then the intercept if it is fitted."""

    centre: Array
    root: Array  # a matrix, or a vector for a diagonal one
    fit_intercept: bool
    stable: bool = True  # whether a Gram matrix may be formed first and whitened afterwards

    @classmethod
    def of(
        cls,
        design: Design,
        rows: Array,
        weights: Array,
        ridge: Array | float,
        fit_intercept: bool,
        diagonal: bool,
    ) -> "Whitening":
        """For the covariance of these rows under these `weights`, plus `ridge`."""
        if diagonal:
            return cls(*_standardise(design, rows, weights, ridge, fit_intercept), fit_intercept)
        centre, root = _decorrelate(design.subset(rows), weights, ridge, fit_intercept)
        return cls(centre, root.matrix, fit_intercept, root.stable)

    @classmethod
    def identity(cls, d: int, fit_intercept: bool) -> "Whitening":
        return cls(np.zeros(d), np.ones(d), fit_intercept)

    @cached_property
    def is_diagonal(self) -> bool:
        return self.root.ndim == 1

    @cached_property
    def rank(self) -> int:
        return self.root.shape[-1]

    @cached_property
    def size(self) -> int:
        return self.rank + self.fit_intercept

    def hessian(self, curvature: Array | float) -> Array:
        """In the whitened weights, given the curvature in each weight of one score."""
        if self.is_diagonal:
            return np.diag(self.hessian_diagonal(curvature))
        return (self.root.T * curvature) @ self.root

    def hessian_diagonal(self, curvature: Array | float) -> Array:
        if self.is_diagonal:
            return curvature * np.square(self.root)
        return np.einsum("ij,ij,i->j", self.root, self.root, np.atleast_1d(curvature))

    def turned(self, curvature: Array | float) -> "Whitening":
        """One that whitens the same, and in which this `hessian` is diagonal."""
        if self.is_diagonal:
            return self
        return replace(self, root=self.root @ np.linalg.eigh(self.hessian(curvature))[1], stable=False)

    def unwhiten(self, gradient: Array) -> Array:
        """A gradient in the weights that `whiten` turns into this one."""
        if self.is_diagonal:
            return np.divide(gradient, self.root, out=np.zeros_like(gradient), where=self.root > 0)
        return gradient @ self._inverse_root

    @cached_property
    def _inverse_root(self) -> Array:
        if self.stable:
            return lapack.dtrtri(self.root)[0]
        size = np.linalg.norm(self.root, axis=1)  # with equal rows, the small ones are not lost to rounding
        scale = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
        even = self.root * scale[:, None]
        return (np.linalg.inv(even) if self.rank == len(even) else np.linalg.pinv(even, rtol=0)) * scale

    def whiten(self, centred: Array) -> Array:
        """Centred rows, or gradients in the weights, in the new coordinates. The intercept is left out."""
        return centred * self.root if self.is_diagonal else centred @ self.root

    def weights(self, V: Array) -> Array:
        return V[:, : self.rank] * self.root if self.is_diagonal else V[:, : self.rank] @ self.root.T

    def theta(self, V: Array) -> Array:
        theta = np.empty_like(V, shape=(len(V), len(self.centre) + 1))
        W = theta[:, :-1] = self.weights(V)
        theta[:, -1] = V[:, -1] - W @ self.centre if self.fit_intercept else 0
        return theta

    def locate(self, theta: Array) -> Array:
        """The V that `theta` maps back to this one, as far as the scores can tell."""
        W, b = theta[:, :-1], theta[:, -1:]
        V = self.unwhiten(W) if self.is_diagonal else W @ self._inverse_root.T
        return np.hstack([V, (b + W @ self.centre[:, None])[:, : self.fit_intercept]])

    def gradient(self, in_theta: Array) -> Array:
        """A gradient in theta, as one in V."""
        out, level = np.empty_like(in_theta, shape=(len(in_theta), self.size)), in_theta[:, -1:]
        out[:, : self.rank] = self.whiten(in_theta[:, :-1] - level * self.centre)
        out[:, self.rank :] = level
        return out

    def features(self, design: Design, rows: Array | slice) -> Array:
        """The dense matrix Z for which the scores of `rows` are Z V'."""
        Z = self.whiten(design.dense(rows) - self.centre)
        return np.hstack([Z, np.ones((len(Z), int(self.fit_intercept)))])
