"""Knowing a row by its values: its hash, and which other rows are copies of it.

Equal rows are copies of one *record*, unless they are equal only because the features are coarse.
"""

import sys
from contextlib import suppress
from hashlib import blake2b

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._support.compiling import compiled, inner
from .._support.threads import map_blocks
from .._support.types import Array, Matrix, MatrixLike

_MOST_COPIES = 20  # more equal rows than this, with different labels, are separate cases
_BY_CHANCE = 0.1  # features are coarse if chance explains this share of the pairs of equal rows
_COMPARED = 2000  # rows, which are enough to find that share


def scrambled(bits: Array) -> Array:
    """Mix the 64 bits of each number: multiplying spreads low bits upwards, and shifting spreads high ones down."""
    half, odd = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> half)) * odd
    return bits ^ (bits >> half)


_scrambled = inner(scrambled)


@compiled
def _hash_rows(bits: Array, indices: Array | None, indptr: Array, of_column: Array, out: Array) -> None:
    """Sum the hashes of each row's non-zeros into `out`. The rows are dense if `indices` is None."""
    for row in range(len(out)):
        start, total = np.uint64(indptr[row]), np.uint64(0)
        for p in range(start, np.uint64(indptr[row + 1])):
            if bits[p] << np.uint64(1):  # without the sign, so that -0.0 is a zero too
                total += _scrambled(
                    bits[p] + of_column[p - start if indices is None else np.uint64(indices[p])]
                )
        out[row] = total


def row_hashes(X: Matrix, precision: DTypeLike = np.float64) -> Array:
    """64 bits for each row of a dense or CSR matrix, which depend only on its non-zeros and their columns.

    The values are first rounded to `precision`. Pickles store these hashes, so they must never change.
    """
    n, d = X.shape
    of_column, hashes = scrambled(np.arange(1, d + 1, dtype=np.uint64)), np.empty(n, dtype=np.uint64)

    def fill(rows: slice) -> None:
        if sp.issparse(X):
            block = sp.csr_array(X[rows], dtype=np.float64, copy=True)
            block.sum_duplicates()
            values, indices, indptr = block.data, block.indices, block.indptr
        else:
            values, indices = np.ascontiguousarray(X[rows], dtype=np.float64).ravel(), None
            indptr = d * np.arange(len(hashes[rows]) + 1)
        with np.errstate(over="ignore"):
            values = values.astype(precision, copy=False).astype(np.float64, copy=False)
        _hash_rows(values.view(np.uint64), indices, indptr, of_column, hashes[rows])

    list(map_blocks(fill, n, X.size / max(n, 1)))
    return hashes


def _table(X: MatrixLike) -> Matrix:
    """X as an array or a CSR matrix. Listed texts stay objects: NumPy would pad them all to the longest."""
    if sp.issparse(X):
        return sp.csr_array(X)
    with suppress(ValueError):  # rows of several lengths
        if hasattr(X, "shape") or np.asarray(X[:1]).dtype.kind in "biuf":  # type: ignore[index]
            table = np.asarray(X)
            return table.reshape(len(table), -1) if table.dtype.kind in "biuf" else table
    return np.fromiter(X, dtype="O")  # type: ignore[arg-type]


def row_keys(X: MatrixLike, precision: DTypeLike = np.float64) -> Array:
    """`row_hashes`, for an X that may hold anything, such as text. A row has the same key in every process."""
    table = _table(X)
    if table.dtype.kind in "biuf":
        return row_hashes(table, precision)
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # a row may be an array
        digests = [blake2b(repr(row).encode(), digest_size=8).digest() for row in table.tolist()]
    return np.frombuffer(b"".join(digests), dtype="<u8")


def matching_rows(keys: Array, known: Array) -> tuple[Array, Array]:
    """The positions of the keys that are known, and theirs among those. Copies pair off in order."""
    order, known_order = np.argsort(keys, kind="stable"), np.argsort(known, kind="stable")
    keys, known = keys[order], known[known_order]
    first, end = np.searchsorted(known, keys), np.searchsorted(known, keys, side="right")
    earlier_copies = np.arange(len(keys)) - np.searchsorted(keys, keys)
    found = end > first
    return order[found], known_order[np.minimum(first + earlier_copies, end - 1)[found]]


def renumbered(values: Array) -> Array:
    """Each value's position among the sorted distinct ones."""
    return np.unique(values, return_inverse=True)[1]


def _chance_of_equal_rows(table: Matrix) -> float:
    """The probability that two rows would be equal if the columns were independent."""
    n, d = table.shape
    if table.dtype.kind not in "biuf":
        table = np.column_stack([renumbered(row_keys(column)) for column in table.T])
    entries = sp.coo_array(table, dtype=np.float64)
    (columns, _), counts = np.unique([entries.col, np.nan_to_num(entries.data)], axis=1, return_counts=True)
    zeros = n - np.bincount(entries.col, minlength=d)
    return float(np.prod((np.bincount(columns.astype(int), counts**2, d) + zeros**2) / n**2))


def _is_coarse(table: Matrix, sizes: Array) -> bool:
    """Whether most rows have an equal, and chance explains that. `sizes` counts the rows with each value."""
    n = sizes.sum()
    if table.ndim != 2 or np.count_nonzero(sizes == 1) > n / 2:
        return False
    sample = np.random.default_rng(0).permutation(n)[:_COMPARED]
    return _chance_of_equal_rows(table[sample]) >= _BY_CHANCE * np.sum((sizes / n) ** 2)


def records(X: MatrixLike, rows: Array, classes: Array | None) -> Array:
    """A number for each of these rows, which it shares with its copies. The features' units do not change it."""
    table = _table(X)
    table = table if len(rows) == table.shape[0] else table[rows]
    _, first, value, sizes = np.unique(
        row_keys(table), return_index=True, return_inverse=True, return_counts=True
    )
    label = np.zeros(len(rows), dtype=int) if classes is None else renumbered(classes[rows])
    cases = incidence(label, value)
    disputed = (np.bincount(cases.indices) > 1) & (sizes > _MOST_COPIES)
    whole_class = np.diff(cases.indptr) == 1  # as copies, its rows could never be on both sides of a split
    separate = disputed[value] | whole_class[label] | _is_coarse(table, sizes)
    return renumbered(np.where(separate, np.arange(len(rows)), first[value]))


def incidence(first: Array, second: Array) -> sp.csr_array:
    """How many rows have each pair of numbers."""
    return sp.csr_array((np.ones(len(first), dtype=int), (first, second)))
