"""From one block of X to checked numbers, and between Dask's collections and their blocks."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias, Union

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._data.design import Design
from .._support import checks, reading
from .._support.types import Array, Matrix, MatrixLike
from . import cluster
from .cluster import Blocks

if TYPE_CHECKING:  # frames need pandas and pyarrow, which a user of arrays may lack
    import dask.dataframe as dd

Collection: TypeAlias = Union[da.Array, "dd.DataFrame", "dd.Series"]

_FINGERPRINT_ROWS = 256  # of a block: a run of rows that moves unseen is under half a percent of it


def numbers(block: MatrixLike) -> Matrix:
    """A frame's missing values become NaN."""
    if hasattr(block, "to_numpy"):
        return block.to_numpy(dtype=np.float64, na_value=np.nan)
    if sp.issparse(block):
        return sp.csr_array(block)
    if hasattr(block, "asformat"):  # pydata's sparse
        return sp.csr_array(block.asformat("coo").to_scipy_sparse())
    return reading.numbers("X", block)


def design(X: Matrix, number: int, names: list[object] | None = None) -> Design | None:
    """None if the block is empty."""
    try:
        return Design(X) if X.shape[0] else None
    except checks.NotFinite:
        entries = sp.coo_array(X)
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        column = int(entries.col[bad]) if names is None else names[entries.col[bad]]
        raise ValueError(
            f"Column {column!r} of X is {entries.data[bad]} in block {number}, row {entries.row[bad]}: "
            "X must hold no NaN or infinity."
        ) from None


def trusted(X: Matrix) -> Design | None:
    """`design`, for a block that has been checked."""
    return Design(X, checked=True) if X.shape[0] else None


def fingerprint(X: Matrix) -> int:
    """Of evenly spaced rows, to six digits."""
    few = checks.dense(X[:: X.shape[0] // _FINGERPRINT_ROWS + 1])
    return zlib.crc32(np.ascontiguousarray(few, dtype=np.float32).tobytes(), X.shape[0])


def unchanged(block: MatrixLike, number: int, expected: int) -> Matrix:
    """`numbers`, of a block that must be as it was when y was read."""
    X = numbers(block)
    if fingerprint(X) != expected:
        raise ValueError(
            f"Block {number} of X has changed since it was first read, so it no longer lines up with y. A shuffle or "
            "a merge can order its rows differently each time: persist the frame, or write it to disk, first."
        )
    return X


def scores(X: Matrix, number: int, theta: Array) -> Array:
    try:
        return np.empty((0, len(theta))) if (rows := trusted(X)) is None else rows.scores(theta)
    except checks.NotFinite:
        design(X, number)  # names the block
        raise


def joined(*pieces: Array) -> Array:
    """Empty pieces are left out, since their type may be anything."""
    return np.concatenate([piece for piece in pieces if len(piece)] or pieces[:1])


def row_blocks(values: Collection, optimise: bool = True) -> Blocks:
    if not isinstance(values, da.Array):
        return values.to_delayed(optimize_graph=optimise)
    whole_rows = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return whole_rows.to_delayed(optimize_graph=optimise).ravel().tolist()


def vector_blocks(name: str, values: Collection | ArrayLike, parts: Blocks | None = None) -> Blocks:
    """`parts` are its blocks, if those are known already."""
    if not checks.is_dask(values):
        return [dask.delayed(checks.vector(name, values), pure=False)]
    if (columns := np.shape(values)[1:]) not in ((), (1,)):
        raise ValueError(f"{name} has {columns[0]} columns: it must be 1-D, with one value for each row.")
    return cluster.each(_vector, parts or row_blocks(values), name=name)


def _vector(block: ArrayLike, name: str) -> Array:
    return checks.vector(name, block)


def aligned(name: str, held: Blocks, sizes: list[int], wanted: list[int]) -> Blocks:
    """A vector's rows, in blocks of the `wanted` sizes."""
    checks.same_rows(name, sum(sizes), sum(wanted))
    if sizes == wanted:
        return held
    firsts, join, result = np.cumsum([0, *sizes]).tolist(), dask.delayed(joined), []
    for start, stop in pairwise(np.cumsum([0, *wanted]).tolist()):
        low = min(int(np.searchsorted(firsts, start, "right")) - 1, len(held) - 1)
        high = max(int(np.searchsorted(firsts, stop)), low + 1)
        pieces = (held[b][max(start - firsts[b], 0) : stop - firsts[b]] for b in range(low, high))
        result.append(join(*pieces))
    return result


def as_array(
    blocks: Blocks, sizes: Sequence[float], dtype: np.dtype, width: tuple[int, ...] = ()
) -> da.Array:
    return da.concatenate(
        [da.from_delayed(b, (size, *width), dtype) for b, size in zip(blocks, sizes, strict=True)]
    )
