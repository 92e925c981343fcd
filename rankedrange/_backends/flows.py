"""Levelling the dual bound's plane in the intercepts, for losses that set true labels against rivals.

Such a row's cut puts a probability p_j q_y on each pair of a true label y and a rival j, and the rest on no pair. A
pair adds its probability to the slope of j, and takes it from that of y: call that a *flow* from y to j. Any part of
any flow may be dropped, and the cut is still one. The plane is level when as much flows into each label as out of it.

So the flows of all rows are summed into an L x L table, Newton's method finds how much of each entry to keep, and the
rows' slopes are thinned by that. Unlike `bound.levelling_factors`, this never needs all rows' slopes at once, and one
label that is out of balance costs only its own flows.

The share that is kept of the flow from y to j is  clip(1 + z_y - z_j, 0, 1),  with one number z for each label. That
drops the least in a weighted sum of squares. Matrices are dense or CSR, as in `_data/kernels.py`.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numba import uint64
from scipy.sparse.linalg import LinearOperator, cg

from .._support.compiling import compiled, inner
from .._support.types import Array, Matrix

_LEVEL = 1e-13  # of all flows: an imbalance this small is rounding
_STEPS = 50  # of Newton's method on a piecewise linear equation; it mostly takes about ten
_FORCING = 1e-2  # the relative residual to which each step's equations are solved


class Thinned(NamedTuple):
    slopes: Matrix
    dropped: Array  # each row's probability that is not kept
    overlap: Array  # the same, with each flow weighted by the share of it that is kept


def _arrays(matrix: Matrix) -> tuple[Array, Array | None, Array]:
    """A dense matrix has no indices."""
    if isinstance(matrix, np.ndarray):
        return matrix.reshape(-1), None, np.arange(len(matrix) + 1) * matrix.shape[1]
    return (
        matrix.data,
        matrix.indices.astype(np.int64, copy=False),
        matrix.indptr.astype(np.int64, copy=False),
    )


@inner
def _kept(z_true: float, z_rival: float) -> float:
    return min(max(1 + z_true - z_rival, 0.0), 1.0)


@compiled
def _thin(
    slopes: Array, indices: Array | None, indptr: Array, z: Array, out: Array, dropped: Array, overlap: Array
) -> None:
    for i in range(len(dropped)):
        start, size, total = uint64(indptr[i]), uint64(indptr[i + 1] - indptr[i]), 0.0
        for p in range(size):
            total += max(slopes[start + p], 0.0)
        for q in range(size):
            if not slopes[start + q] < 0 < total:
                continue
            part, z_true = -slopes[start + q] / total, z[q if indices is None else uint64(indices[start + q])]
            stays, goes, both = 0.0, 0.0, 0.0
            for p in range(size):
                flow = part * max(slopes[start + p], 0.0)
                kept = _kept(z_true, z[p if indices is None else uint64(indices[start + p])])
                out[start + p] += flow * kept
                stays += flow * kept
                goes += flow * (1 - kept)
                both += flow * (1 - kept) * kept
            out[start + q] -= stays
            dropped[i] += goes
            overlap[i] += both


@compiled
def _imbalance(
    flows: Array, indices: Array | None, indptr: Array, z: Array, excess: Array, moving: Array
) -> None:
    """What flows into each label, less what flows out; and the sum of its flows whose kept share changes with z."""
    for y in range(len(z)):
        start, out, changing, z_true = uint64(indptr[y]), 0.0, 0.0, z[y]
        for p in range(uint64(indptr[y + 1] - indptr[y])):
            j, flow = p if indices is None else uint64(indices[start + p]), flows[start + p]
            kept, live = flow * _kept(z_true, z[j]), flow if 0 <= z[j] - z_true < 1 else 0.0
            excess[j] += kept
            moving[j] += live
            out, changing = out + kept, changing + live
        excess[y] -= out
        moving[y] += changing


@compiled
def _laplacian(flows: Array, indices: Array | None, indptr: Array, z: Array, v: Array, out: Array) -> None:
    """out += how much the imbalance falls when z moves by v."""
    for y in range(len(z)):
        start, total, z_true, v_true = uint64(indptr[y]), 0.0, z[y], v[y]
        for p in range(uint64(indptr[y + 1] - indptr[y])):
            j = p if indices is None else uint64(indices[start + p])
            change = flows[start + p] * (v[j] - v_true) if 0 <= z[j] - z_true < 1 else 0.0
            out[j] += change
            total += change
        out[y] -= total


def sides(slopes: Matrix, shares: Array) -> tuple[sp.csr_array, Matrix]:
    """Two matrices whose product is the table of these rows' flows, times their shares."""
    rivals = slopes.clip(0) if isinstance(slopes, np.ndarray) else slopes.maximum(0)
    totals, (rows, labels) = rivals.sum(axis=1), (slopes < 0).nonzero()
    parts = np.divide(shares, totals, out=np.zeros(len(totals)), where=totals > np.finfo(float).tiny)
    values = -slopes[rows, labels] * parts[rows] if len(rows) else np.empty(0)
    return sp.csr_array((values, (labels, rows)), slopes.shape[::-1]), rivals


def levelled(table: Matrix) -> Array:
    """The z at which the kept flows balance. It minimises a convex function, whose gradient is minus the imbalance."""
    flows, sizes = _arrays(table), table.sum(axis=0) + table.sum(axis=1)
    rounding, labels = _LEVEL * sizes.sum() / 2, len(sizes)

    def imbalance(z: Array) -> Array:
        found = np.zeros((2, labels))
        _imbalance(*flows, z, *found)
        return found

    def product(v: Array) -> Array:
        out = damping * v
        _laplacian(*flows, z, v, out)
        return out

    z = np.zeros(labels)
    excess, moving = imbalance(z)
    for _ in range(_STEPS):
        if not np.abs(excess).max() > rounding:
            break
        # So a label whose flows do not yet answer moves by at most 2.
        damping = (np.abs(excess) + rounding) / 2
        hessian = LinearOperator(table.shape, product, dtype=float)
        jacobi = LinearOperator(table.shape, (1 / (moving + damping)).__mul__, dtype=float)
        direction = cg(hessian, excess, rtol=_FORCING, maxiter=labels + _STEPS, M=jacobi)[0]
        while (found := imbalance(z + direction))[0] @ direction < -abs(excess @ direction) / 2:
            direction /= 2  # it has overshot by too much
        z, (excess, moving) = z + direction, found
    return z


def thinned(slopes: Matrix, z: Array) -> Thinned:
    """With only the kept part of each flow."""
    data, indices, indptr = _arrays(slopes)
    out, (dropped, overlap) = np.zeros(len(data)), np.zeros((2, slopes.shape[0]))
    _thin(data, indices, indptr, z, out, dropped, overlap)
    kept = (
        out.reshape(slopes.shape) if indices is None else sp.csr_array((out, indices, indptr), slopes.shape)
    )
    return Thinned(kept, dropped, overlap)
