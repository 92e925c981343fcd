"""The compiled loops that read rows of X.

A matrix is `(data, indices, indptr)`: CSR, or the flattened dense rows with `indices` and `indptr`
None, in which case Numba drops the sparse branches. `theta` is (L, d + 1), the intercept last.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic, overload

from .._support.compiling import INLINED, compiled, inner
from .._support.types import Array, Indices


def prefetch(array: Array, position: int) -> None:
    """A hint, so with NUMBA_DISABLE_JIT it does nothing."""


@intrinsic
def _native_prefetch(
    context: object, array: types.Type, position: types.Type
) -> tuple[object, Callable[..., object]]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Sequence[ir.Value]) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, word(0), word(3), word(1)])

    return types.void(array, position), emit


overload(prefetch, INLINED, strict=False)(
    lambda array, position: lambda array, position: _native_prefetch(array, position)
)


@inner
def fetch_row(data: Array, indices: Indices, indptr: Indices, d: int, i: int) -> None:
    if indptr is None:
        start, stop = i * d, (i + 1) * d
    else:
        start, stop = indptr[i], indptr[i + 1]
    for p in range(start, min(stop, start + 256), 8):
        prefetch(data, p)
        if indices is not None:
            prefetch(indices, p)


@inner
def score_row(
    data: Array, indices: Indices, indptr: Indices, i: int, theta: Array, out: Array, at: int
) -> None:
    d = theta.shape[1] - 1
    for label in range(uint64(theta.shape[0])):
        total = 0.0
        if indptr is None:
            start = uint64(i * d)
            for j in range(uint64(d)):
                total += data[start + j] * theta[label, j]
        else:
            for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                total += data[p] * theta[label, uint64(indices[p])]  # type: ignore[index]
        out[at, label] = total + theta[label, d]


@inner
def add_row(
    data: Array, indices: Indices, indptr: Indices, i: int, weight: float, out: Array, label: int
) -> None:
    d, row = out.shape[1] - 1, uint64(label)
    if indptr is None:
        start = uint64(i * d)
        for j in range(uint64(d)):
            out[row, j] += weight * data[start + j]
    else:
        for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            out[row, uint64(indices[p])] += weight * data[p]  # type: ignore[index]
    out[row, d] += weight


@inner
def _four(rows: Array, first: int, d: int) -> tuple[int, int, int, int]:
    """Where four dense rows start. Past the end, the last row is repeated."""
    last = len(rows) - 1
    return (
        uint64(rows[first] * d),
        uint64(rows[min(first + 1, last)] * d),
        uint64(rows[min(first + 2, last)] * d),
        uint64(rows[min(first + 3, last)] * d),
    )


@compiled
def score_rows(data: Array, indices: Indices, indptr: Indices, rows: Array, theta: Array, out: Array) -> None:
    """out[r] = the scores of row rows[r]. Dense rows go four at a time, which reads theta a quarter as often."""
    d, last = theta.shape[1] - 1, len(rows) - 1
    for r in range(len(rows)):
        fetch_row(data, indices, indptr, d, rows[min(r + 4, last)])
        if indptr is not None:
            score_row(data, indices, indptr, rows[r], theta, out, r)
        if indptr is None:
            a, b, c, e = _four(rows, r, d)
            for label in range(len(theta) if r % 4 == 0 else 0):
                weights, s, t, u, v = theta[label], 0.0, 0.0, 0.0, 0.0
                for j in range(uint64(d)):
                    s, t = s + data[a + j] * weights[j], t + data[b + j] * weights[j]
                    u, v = u + data[c + j] * weights[j], v + data[e + j] * weights[j]
                out[min(r + 3, last), label], out[min(r + 2, last), label] = v + weights[d], u + weights[d]
                out[min(r + 1, last), label], out[r, label] = t + weights[d], s + weights[d]


@compiled
def add_rows(data: Array, indices: Indices, indptr: Indices, rows: Array, weights: Array, out: Array) -> None:
    """out += the sum over r of the outer product of weights[r] and (row rows[r], 1).

    Dense rows go four at a time, which writes `out` a quarter as often.
    """
    d, last = out.shape[1] - 1, len(rows) - 1
    whole = len(rows) - len(rows) % 4 if indptr is None else 0
    for r in range(len(rows)):
        fetch_row(data, indices, indptr, d, rows[min(r + 4, last)])
        for label in range(len(out) if r >= whole else 0):
            if weights[r, label] != 0:
                add_row(data, indices, indptr, rows[r], weights[r, label], out, label)
        if indptr is None:
            a, b, c, e = _four(rows, r, d)
            for label in range(len(out) if r < whole and r % 4 == 0 else 0):
                s, t = weights[r, label], weights[r + 1, label]
                u, v, total = weights[r + 2, label], weights[r + 3, label], out[label]
                for j in range(uint64(d if s or t or u or v else 0)):
                    total[j] += s * data[a + j] + t * data[b + j] + u * data[c + j] + v * data[e + j]
                total[d] += s + t + u + v


@compiled
def add_entries(
    data: Array, indices: Indices, indptr: Indices, rows: Array, labels: Array, weights: Array, out: Array
) -> None:
    """`add_rows`, for weights given one by one with their rows and labels."""
    for r in range(len(rows)):
        if weights[r] != 0:
            add_row(data, indices, indptr, rows[r], weights[r], out, labels[r])


@compiled
def add_product(data: Array, indices: Array, indptr: Array, rows: Array, dense: Array, out: Array) -> None:
    """out += these rows of a CSR matrix, times a dense one. Four entries at a time spare most writes."""
    for first in range(0, dense.shape[1], 512):  # so that the part of `dense` in use stays in cache
        stop = min(first + 512, dense.shape[1])
        for r in range(len(rows)):
            total, p, end = out[r, first:stop], indptr[rows[r]], indptr[rows[r] + 1]
            while p + 4 <= end:
                a, b = dense[indices[p], first:stop], dense[indices[p + 1], first:stop]
                c, e = dense[indices[p + 2], first:stop], dense[indices[p + 3], first:stop]
                w, x, y, z = data[p], data[p + 1], data[p + 2], data[p + 3]
                for j in range(uint64(len(total))):
                    total[j] += w * a[j] + x * b[j] + y * c[j] + z * e[j]
                p += 4
            for q in range(p, end):
                a, w = dense[indices[q], first:stop], data[q]
                for j in range(uint64(len(total))):
                    total[j] += w * a[j]


@compiled
def add_moments(
    data: Array, indices: Indices, indptr: Indices, rows: Array, weights: Array, out: Array
) -> None:
    """out[0] += the weighted column sums of the rows, and out[1] += those of their squares."""
    d = out.shape[1]
    for r in range(len(rows)):
        if indptr is None:
            start, stop = rows[r] * d, (rows[r] + 1) * d
        else:
            start, stop = indptr[rows[r]], indptr[rows[r] + 1]
        for p in range(uint64(start), uint64(stop)):
            j = p - uint64(start) if indices is None else uint64(indices[p])
            out[0, j] += weights[r] * data[p]
            out[1, j] += weights[r] * data[p] * data[p]


@compiled
def row_lengths(
    data: Array, indices: Indices, indptr: Indices, rows: Array, centre: Array, scale: Array, out: Array
) -> None:
    """out[r] = |(row rows[r] - centre) scale|^2. For a sparse row, it is what that adds to a row of zeros."""
    d = len(centre)
    for r in range(len(rows)):
        if indptr is None:
            start, stop = rows[r] * d, (rows[r] + 1) * d
        else:
            start, stop = indptr[rows[r]], indptr[rows[r] + 1]
        total = 0.0
        for p in range(uint64(start), uint64(stop)):
            j = p - uint64(start) if indices is None else uint64(indices[p])
            total += ((data[p] - centre[j]) * scale[j]) ** 2
            if indices is not None:
                total -= (centre[j] * scale[j]) ** 2
        out[r] = total
