"""From a user's Dask collection to blocks of rows, and from one block to checked numbers."""

import zlib
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from .._data.design import Design
from .._support import checks
from .._support.types import Array
from . import cluster
from .cluster import Blocks


def feature_blocks(X: Any) -> tuple[Blocks, int, list[Any] | None]:
    """The blocks, the number of features, and their names if they have any."""
    if getattr(X, "ndim", None) != 2 or not X.shape[1] > 0:
        raise ValueError(
            f"X is a {type(X).__name__} with {getattr(X, 'ndim', 0)} axes: it must be a 2-D Dask array or frame."
        )
    if isinstance(X, da.Array):
        return X.rechunk({1: -1}).to_delayed().ravel().tolist(), X.shape[1], None
    for name, kind in X.dtypes.items():
        if kind.kind not in "biuf":
            raise ValueError(f"Column {name!r} of X holds {kind}: encode it as numbers.")
    return X.to_delayed(), X.shape[1], list(X.columns)


def vector_blocks(name: str, values: Any) -> Blocks:
    if not checks.is_dask(values):
        return [dask.delayed(checks.vector(name, values), pure=False)]
    if values.ndim > 2 or values.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} has {values.shape[1]} columns: it must be 1-D, with one value for each row."
        )
    return cluster.each(
        _vector,
        np.ravel(values.to_delayed()).tolist() if isinstance(values, da.Array) else values.to_delayed(),
        name=name,
    )


def _vector(block: Any, name: str) -> Array:
    return checks.vector(name, block)


def numbers(block: Any) -> Any:
    """A frame's missing values become NaN."""
    if hasattr(block, "to_numpy"):
        return block.to_numpy(dtype=np.float64, na_value=np.nan)
    return block if sp.issparse(block) else checks.numeric("X", block)


def design(block: Any, number: int, names: list[Any] | None = None) -> Design | None:
    """None if the block is empty."""
    X = numbers(block)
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


def trusted(block: Any) -> Design | None:
    """`design`, for a block that has been checked."""
    X = numbers(block)
    return Design(X, checked=True) if X.shape[0] else None


def fingerprint(block: Any) -> int:
    """Of a few evenly spaced rows, to six digits."""
    step = block.shape[0] // 16 + 1
    few = numbers(
        block.iloc[::step]
        if hasattr(block, "iloc")
        else (block.tocsr() if sp.issparse(block) else block)[::step]
    )
    return zlib.crc32(
        np.ascontiguousarray(few.toarray() if sp.issparse(few) else few, dtype=np.float32).tobytes()
    )


def scores(block: Any, number: int, theta: Array) -> Array:
    try:
        return np.empty((0, len(theta))) if (rows := trusted(block)) is None else rows.scores(theta)
    except checks.NotFinite:
        design(block, number)  # names the block
        raise


def joined(*pieces: Array) -> Array:
    return np.concatenate([piece for piece in pieces if len(piece)] or pieces[:1])


def aligned(name: str, blocks: Blocks, sizes: list[int], wanted: list[int]) -> Blocks:
    """A vector's rows, in blocks of the `wanted` sizes."""
    checks.same_rows(name, sum(sizes), sum(wanted))
    if sizes == wanted:
        return blocks
    firsts = np.cumsum([0, *sizes]).tolist()
    ends = np.cumsum([0, *wanted]).tolist()
    join = dask.delayed(joined)
    result = []
    for start, stop in pairwise(ends):
        low = min(int(np.searchsorted(firsts, start, "right")) - 1, len(blocks) - 1)
        high = max(int(np.searchsorted(firsts, stop)), low + 1)
        result.append(
            join(*(blocks[b][max(start - firsts[b], 0) : stop - firsts[b]] for b in range(low, high)))
        )
    return result


def as_array(blocks: Blocks, sizes: Any, dtype: Any, width: tuple[int, ...] = ()) -> Any:
    return da.concatenate(
        [da.from_delayed(b, (size, *width), dtype) for b, size in zip(blocks, sizes, strict=True)]
    )


def dense_rows(block: Any, rows: Array) -> Array:
    return Design(numbers(block)).dense(rows)
