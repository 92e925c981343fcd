"""The feature matrix, dense or CSR, read in place and in blocks."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._support import checks, memory, reading
from .._support.sizes import BLAS_SPEED, BLOCK_ENTRIES
from .._support.threads import map_blocks, serial_blas
from .._support.types import Array, Matrix, MatrixLike
from . import kernels, passes

_MANY_SCORES = 16  # in a row, from which a product of matrices makes them faster
_LARGEST = 1e150  # entry, so that sums of squares stay finite
_LARGE_SCORE = 1e100  # from which a row is searched for such an entry


def read_only(array: Array) -> Array:
    """A view that cannot be written. Kernels always get one, so they compile once for both kinds."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def _matrix(name: str, X: MatrixLike) -> Any:
    matrix: Any = X if sp.issparse(X) else reading.numbers(name, X)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(
            f"{name} has shape {matrix.shape}: it must be 2-D, with at least one row and one feature."
        )
    if not sp.issparse(matrix):
        return read_only(np.require(matrix, requirements=["C", "A"]))
    matrix = matrix.tocsr()
    data = np.ascontiguousarray(reading.numbers(name, matrix.data))
    view = sp.csr_array(matrix.shape, dtype=data.dtype)  # the constructor would copy 64-bit indices
    view.data = read_only(data)
    view.indices = read_only(np.ascontiguousarray(matrix.indices))
    view.indptr = read_only(np.ascontiguousarray(matrix.indptr, dtype=matrix.indices.dtype))
    if view.nnz and not 0 <= view.indices.min() <= view.indices.max() < view.shape[1]:
        raise ValueError(f"{name} has column indices outside 0..{view.shape[1] - 1}: the matrix is damaged.")
    return view


class Design:
    """Some or all rows of a matrix. `places` holds each row's position in `matrix`."""

    def __init__(
        self,
        X: MatrixLike,
        name: str = "X",
        checked: bool = False,
        uncorrelated: bool = False,
    ) -> None:
        self.matrix = _matrix(name, X)
        self.n, self.d = self.matrix.shape
        self.sparse = sp.issparse(self.matrix)
        self.row_size = max(self.matrix.nnz / self.n, 1.0) if self.sparse else float(self.d)
        self.uncorrelated = uncorrelated  # whether the columns are known to be
        self._places: Array | None = None
        self._name = name
        self._columns: Array | None = None  # the user's number for each column, if some were left out
        if not checked:
            self.check()

    def check(self) -> None:
        """Raise for an entry that is not finite, or whose square is not. Either makes these scores overflow."""
        probe = np.full((1, self.d + 1), np.finfo(float).max / _LARGEST)
        suspects = np.flatnonzero(~np.isfinite(self._scores(probe)[:, 0]))
        for row in suspects:
            entries = sp.coo_array(self.take(np.array([row])))
            for j, value in zip(entries.col, entries.data, strict=True):
                if not abs(value) < _LARGEST:
                    self._refuse(int(row), j, value)

    def _refuse(self, row: int, j: int, value: float) -> None:
        column, name = j if self._columns is None else self._columns[j], self._name
        where = f"{name}[{self.places(np.array([row]))[0]}, {column}]"
        if not np.isfinite(value):
            raise checks.NotFinite(f"{where} is {value}: {name} must hold no NaN or infinity.")
        raise ValueError(
            f"Column {column} of {name} is too large to fit: {where} is {value:g}, and its square would overflow. "
            "Rescale the column, or correct that entry."
        )

    @cached_property
    def arrays(self) -> tuple[Array, Array | None, Array | None]:
        if self.sparse:
            return read_only(self.matrix.data), read_only(self.matrix.indices), read_only(self.matrix.indptr)
        return read_only(self.matrix.reshape(-1)), None, None

    def places(self, rows: Array | slice) -> Array:
        if self._places is not None:
            return self._places[rows]
        return np.arange(*rows.indices(self.n)) if isinstance(rows, slice) else rows

    def subset(self, rows: Array | slice) -> "Design":
        if isinstance(rows, slice) and rows == slice(None):
            return self
        part = self._copy()
        part._places = self.places(rows)
        part.n = len(part._places)
        return part

    def check_fits(self, scores: int, held: bool = True) -> None:
        """Unless the scores are `held`, they are made in blocks."""
        used = min(self.matrix.nnz, self.d) if self.sparse else self.d
        memory.check_fits(self.n, self.d, scores, used, held)

    def take(self, rows: Array | slice) -> Any:
        """A few rows in float64, sparse if the matrix is. They may be a view."""
        return self.matrix[rows if self._places is None and not self.sparse else self.places(rows)].astype(
            np.float64, copy=False
        )

    def dense(self, rows: Array | slice) -> Array:
        """A few rows, dense and in float64."""
        return self.take(rows).toarray() if self.sparse else self.take(rows)

    def _suits_blas(self, scores: int) -> bool:
        return scores >= _MANY_SCORES and not self.sparse

    def _suits_products(self, scores: int) -> bool:
        return scores >= _MANY_SCORES and self.sparse

    @cached_property
    def _transposed(self) -> "Design":
        return Design(self.take(slice(None)).T)

    def add_product(self, dense: Array, out: Array) -> None:
        """out += these sparse rows times `dense`, which has many columns."""

        def task(block: slice) -> None:
            kernels.add_product(*self.arrays, self.places(block), dense, out[block])

        list(map_blocks(task, self.n, self.row_size * dense.shape[1] / BLAS_SPEED))

    def _copy(self) -> "Design":
        part = copy.copy(self)
        part.__dict__.pop("_transposed", None)
        return part

    def _cached(self, block: slice, n: int) -> Iterator[slice]:
        """Parts of a block that stay in cache once copied."""
        step, stop = max(BLOCK_ENTRIES // self.d, 16), min(block.stop, n)
        return (slice(first, min(first + step, stop)) for first in range(block.start, stop, step))

    def scores(self, theta: Array) -> Array:
        """(n, L) scores in float64, whatever the matrix's precision."""
        out = self._scores(theta)
        # Among many scores, a bad entry in the row shows in all. The user can change the matrix at any time.
        some = out[:, :1] if self._suits_products(len(theta)) else out
        if not -_LARGE_SCORE < some.min(initial=0) <= some.max(initial=0) < _LARGE_SCORE:
            self.subset(np.flatnonzero(~(np.abs(some) < _LARGE_SCORE).all(axis=1))).check()
        return out

    def _scores(self, theta: Array) -> Array:
        passes.read(self.n)
        out, arrays = np.empty((self.n, len(theta))), self.arrays

        def task(block: slice) -> None:
            kernels.score_rows(*arrays, self.places(block), np.ascontiguousarray(theta), out[block])

        def product(block: slice) -> None:
            for part in self._cached(block, self.n):
                np.add(self.take(part) @ weights, theta[:, -1], out=out[part])

        if self._suits_products(len(theta)):
            out[:] = theta[:, -1]
            self.add_product(np.ascontiguousarray(theta.T), out)
        elif self._suits_blas(len(theta)):
            weights = np.ascontiguousarray(theta[:, :-1].T)
            with serial_blas(), np.errstate(all="ignore"):
                list(map_blocks(product, self.n, self.row_size * len(theta) / BLAS_SPEED))
        else:
            list(map_blocks(task, self.n, self.row_size * len(theta)))
        return out

    def _accumulate(
        self, kernel: Callable[..., None], rows: Array, weights: Array, shape: tuple[int, int]
    ) -> Array:
        passes.read(len(rows))
        arrays = self.arrays

        def task(block: slice) -> Array:
            out = np.zeros(shape)
            kernel(*arrays, self.places(rows[block]), np.ascontiguousarray(weights[block]), out)
            return out

        parts = map_blocks(task, len(rows), self.row_size * shape[0], 20 * shape[0] * shape[1])
        return sum(parts, start=next(parts))

    def combine(self, rows: Array, weights: Matrix) -> Array:
        """The (L, d + 1) gradient in theta, given the gradient in the scores of `rows`."""
        if not isinstance(weights, np.ndarray):
            entries = weights.tocoo()
            return self.combine_entries(
                rows[entries.row], entries.col.astype(np.int64), entries.data, weights.shape[1]
            )
        filled = int(np.count_nonzero(weights))  # a zero costs the kernel nothing
        if self._suits_blas(filled // max(len(rows), 1)):
            return np.column_stack([self._product(rows, weights), weights.sum(axis=0)])
        if 2 * filled < weights.size:  # many rows need not even be fetched
            live = np.flatnonzero(weights[:, 0] if weights.shape[1] == 1 else weights.any(axis=1))
            rows, weights = rows[live], weights[live]
        return self._accumulate(kernels.add_rows, rows, weights, (weights.shape[1], self.d + 1))

    def add_to(self, gradient: Array, weights: Array) -> None:
        """`combine` of all rows, added to a Fortran-ordered array. It suits weights that are seldom 0."""
        if self._suits_products(len(gradient)):
            passes.read(self.n)
            self._transposed.add_product(weights, gradient.T[:-1])
            gradient[:, -1] += weights.sum(axis=0)
        else:
            gradient += self.combine(np.arange(self.n), weights)

    def combine_entries(self, rows: Array, labels: Array, weights: Array, width: int) -> Array:
        """`combine`, for weights that are given one by one with their rows and labels."""
        passes.read(min(len(rows), self.n))
        out = np.zeros((width, self.d + 1))
        kernels.add_entries(*self.arrays, self.places(rows), labels, weights, out)
        return out

    def _product(self, rows: Array, weights: Array) -> Array:
        passes.read(len(rows))
        in_order = np.array_equal(rows, np.arange(len(rows)))  # so that slices will do, which copy nothing

        def task(block: slice) -> Array:
            total = np.zeros((weights.shape[1], self.d))
            for part in self._cached(block, len(rows)):
                total += weights[part].T @ self.take(part if in_order else rows[part])
            return total

        with serial_blas():
            return reduce(np.add, map_blocks(task, len(rows), self.row_size * weights.shape[1] / BLAS_SPEED))

    def moments(self, rows: Array, weights: Array) -> Array:
        """The weighted column sums of `rows`, and those of their squares."""
        return self._accumulate(kernels.add_moments, rows, weights, (2, self.d))

    def squared_lengths(self, centre: Array, scale: Array | None = None) -> Array:
        """Of each row less `centre`, times `scale`."""
        passes.read(self.n)
        out, factors = np.empty(self.n), np.ones(self.d) if scale is None else scale
        may_repeat = self.sparse and not self.matrix.has_canonical_format  # a column, within one row

        def task(block: slice) -> None:
            part = self.subset(block)
            if may_repeat:
                rows = sp.csr_array(self.take(block), copy=True)
                rows.sum_duplicates()
                part = Design(rows, checked=True)
            kernels.row_lengths(*part.arrays, part.places(slice(None)), centre, factors, out[block])

        list(map_blocks(task, self.n, self.row_size))
        return (out + np.square(centre * factors).sum()).clip(0) if self.sparse else out

    def densities(self) -> Array:
        """The share of the rows in which each column is not 0."""
        if self.sparse and self._places is None:
            return np.bincount(self.matrix.indices, self.matrix.data != 0, self.d) / self.n
        parts = np.array_split(np.arange(self.n), int(self.n * self.row_size / BLOCK_ENTRIES) + 1)
        return sum((self.take(part) != 0).sum(axis=0) for part in parts) / self.n

    def used_columns(self) -> Array | None:
        """The columns that hold anything, if most are empty: fewer are not worth a copy of the matrix."""
        if not self.sparse:
            return None
        used = np.zeros(self.d, dtype=bool)
        for first in range(0, self.matrix.nnz, BLOCK_ENTRIES):
            used[self.matrix.indices[first : first + BLOCK_ENTRIES]] = True
            if 2 * np.count_nonzero(used) >= self.d:
                return None
        return np.flatnonzero(used) if used.any() else np.arange(1)

    def on_columns(self, columns: Array) -> "Design":
        part = self._copy()
        part.matrix = _matrix(
            self._name, self.matrix[:, columns] if self.sparse else self.matrix.take(columns, axis=1)
        )
        part.d = len(columns)
        vars(part).pop("arrays", None)
        part._columns = columns
        part.row_size = max(part.matrix.nnz / part.matrix.shape[0], 1.0) if self.sparse else float(part.d)
        return part
