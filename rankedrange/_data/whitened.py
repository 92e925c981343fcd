"""Products with the whitened features Z: from a dense copy where that is small, and otherwise from X in place."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._support.sizes import BLOCK_ENTRIES
from .._support.threads import map_blocks
from .._support.types import Array
from . import passes
from .design import Design
from .whitening import Whitening

_COPIED = 1_000_000  # entries of Z
_LOPSIDED = 1e6  # times the median column's variance


class Whitened:
    def __init__(self, design: Design, whitening: Whitening, copy: Array | None = None) -> None:
        self.design, self.whitening = design, whitening
        if (
            copy is None
            and design.n * whitening.size <= _COPIED
            and not (design.sparse and whitening.is_diagonal)
        ):
            copy = whitening.features(design, slice(None))
        self._copy = copy
        self._whole: tuple[Whitened, Array] | None = None  # what it is a subset of, and its rows there
        self._row_products: tuple[Array, Array] | None = None

    def subset(self, rows: Array) -> "Whitened":
        if len(rows) == self.design.n:
            return self
        part = Whitened(
            self.design.subset(rows), self.whitening, None if self._copy is None else self._copy[rows]
        )
        part._whole = self, rows
        return part

    @cached_property
    def _rows(self) -> Array:
        return np.arange(self.design.n)

    def dense(self) -> Array:
        """Z itself, which the caller must not change."""
        return self.whitening.features(self.design, slice(None)) if self._copy is None else self._copy

    def scores(self, V: Array) -> Array:
        """Z V'."""
        if self._copy is None:
            return self.design.scores(self.whitening.theta(V))
        passes.read(self.design.n)
        return self._copy @ V.T

    def combine(self, slopes: Array) -> Array:
        """slopes' Z."""
        if self._copy is None:
            return self.whitening.gradient(self.design.combine(self._rows, slopes))
        passes.read(self.design.n)
        return slopes.T @ self._copy

    def combined_gram(self, C: sp.csr_array, slopes: Array) -> Array:
        """J'J, where a row of J is `combine` of the slopes times one row of C, flattened."""
        width, size = slopes.shape[1], self.whitening.size
        total, step = np.zeros((width * size, width * size)), max(_COPIED // (width * (self.design.d + 1)), 1)

        def product(part: sp.csr_array, column: Array) -> Array:
            scaled = sp.csr_array((part.data * column[part.indices], part.indices, part.indptr), part.shape)
            if self._copy is None:
                return self.whitening.gradient(self.design.combine(self._rows, scaled.T))
            return scaled @ self._copy

        for first in range(0, C.shape[0], step):
            part = C[first : first + step] if C.shape[0] > step else C
            J = np.hstack([product(part, column) for column in slopes.T])
            total += J.T @ J
        return total

    def squares(self, weights: Array) -> Array:
        """The diagonal of Z' diag(weights) Z, or an estimate."""
        if self._copy is not None:
            return weights @ np.square(self._copy)
        whitening, total = self.whitening, weights.sum()
        if not whitening.is_diagonal:  # the whitened features are about as large everywhere
            return np.full(whitening.size, total)
        first, second = self.design.moments(self._rows, weights)
        spread = np.maximum(
            second - whitening.centre * (2 * first - whitening.centre * total), 1e-14 * second
        )
        return np.append(spread * np.square(whitening.root), [total] * whitening.fit_intercept)

    def magnitudes(self, weights: Array) -> Array:
        """A bound on the sum of the sizes of the terms in `combine`, to which its rounding is proportional."""
        whitening, total = self.whitening, weights.sum()
        if self._copy is not None:
            return np.sqrt(self.squares(weights) * total)
        sizes = np.sqrt(self.design.moments(self._rows, weights)[1] * total)
        sizes += np.abs(whitening.centre) * total
        sizes = sizes * whitening.root if whitening.is_diagonal else sizes @ np.abs(whitening.root)
        return np.append(sizes, [total] * whitening.fit_intercept)

    def row_products(self, curvature: Array | float, ridge: Array | float) -> tuple[Array, Array]:
        """The inverse Q of the diagonal of the penalty's Hessian, 0 for the intercept, and Z Q Z'.

        They are kept if the `curvature` is the `ridge` alone. An L1 penalty's changes at every step.
        """
        if curvature is not ridge:
            return self._products(curvature, ridge)
        if self._row_products is None and self._whole is not None:
            whole, rows = self._whole
            Q, products = whole.row_products(curvature, ridge)
            self._row_products = Q, products[np.ix_(rows, rows)]
        self._row_products = self._row_products or self._products(curvature, ridge)
        return self._row_products

    def _products(self, curvature: Array | float, ridge: Array | float) -> tuple[Array, Array]:
        """One column in far larger units than the others would drown them, so its Q is capped."""
        whitening, design = self.whitening, self.design
        least = np.median(whitening.hessian_diagonal(ridge)) / _LOPSIDED
        Q = np.append(1 / whitening.hessian_diagonal(curvature).clip(least), [0] * whitening.fit_intercept)
        if design.sparse and whitening.is_diagonal:
            scale = np.sqrt(Q[: design.d]) * whitening.root
            X, centre = design.take(slice(None)) * scale, whitening.centre * scale
            shifts = X @ centre - centre @ centre / 2
            return Q, (X @ X.T).toarray() - shifts - shifts[:, None]
        Z = self.dense() * np.sqrt(Q)
        return Q, Z @ Z.T

    def gram(self, form: Callable[[Array, slice], Array], scores: int) -> Array:
        """The sum over blocks of `form(block of Z, its rows)`, which has a block for each pair of scores."""
        passes.read(self.design.n)
        if self._copy is not None:
            return form(self._copy, slice(None))
        design, whitening = self.design, self.whitening

        def task(rows: slice) -> Array:
            if not whitening.stable:
                return form(whitening.features(design, rows), rows)
            X = design.dense(rows)
            centred = np.ones((len(X), whitening.size))
            np.subtract(X, whitening.centre, out=centred[:, : whitening.rank])
            return form(centred, rows)

        parts = map_blocks(
            task, design.n, size=max(BLOCK_ENTRIES // (whitening.size * scores), 4 * whitening.size)
        )
        total = sum(parts, start=next(parts))
        if not whitening.stable:
            return total
        root: Array = np.eye(whitening.size)
        root[: whitening.rank, : whitening.rank] = whitening.whiten(np.eye(whitening.rank))
        root = np.kron(np.eye(scores), root)
        return root.T @ total @ root
