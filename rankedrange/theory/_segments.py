"""All the cuts that are nearly tight at a subproblem's minimiser, for every choice of tied rows.

A row at lam can have any share, and a row at a kink any slope between two. So each gives a *segment* of cuts, with a
position from 0 to 1. Every other row has its tangent. A sum of cuts is one vector: its gradient in the weights and the
intercept, its share of F, and its height. This is for a flat range of rows that have one score each.
"""

from typing import NamedTuple

import numpy as np

from .._problems.aorr import AoRRProblem
from .._support import checks
from .._support.types import Array
from ._cuts import arguments, scalar_cuts, scalar_slopes
from ._ranks import Top
from ._reference import scalar_loss
from ._ties import RowTie, Ties

_MOST_ENTRIES = 5e6  # in the vectors of the rows that tie or have a segment


class Segments(NamedTuple):
    fixed: Array  # the sum of all rows' cuts, with each segment at 0 and no tied row set aside
    free: Array  # (segments, d + 3): from one end to the other, for the rows that do not tie
    ties: list[RowTie]  # in which rows are of one kind only if their cuts are equal
    lost: Array  # (kinds, d + 3): what `fixed` loses with each unit of weight that is set aside
    tied: Array  # (kinds, d + 3): the segment of a unit of weight that is kept


def segments_at(problem: AoRRProblem, ties: Ties, theta: Array, allowance: float) -> Segments | None:
    """No positions on them lie more than the `allowance` below the tangents. None if they are too many."""
    ranks, size = ties.ranks, ties.ranks.range.amount
    z, signs = (v[:, 0] for v in arguments(problem, problem.y, (problem.X @ theta[:-1] + theta[-1])[:, None]))
    losses, left = scalar_loss(problem)(z), ranks.units.weights - ranks.set_aside()
    lam, near = Top(np.arange(len(z)), losses, left, size).minimisers[1], allowance * size / left.sum()
    is_tied = np.zeros(len(z), dtype=bool)
    for tie in ties.rows:
        left[tie.rows], is_tied[tie.rows] = tie.weights, True
    counts, slopes = (left > 0) & (losses >= lam - near), scalar_slopes(problem, z)
    step = near / (np.abs(slopes[counts]).max() or 1)
    low, high = (scalar_slopes(problem, z + side * step) for side in (-1, 1))
    at_kink = high - low > (np.abs(high) + np.abs(low)) / 4

    def cuts(slopes: Array) -> Array:
        """Each row's slope in its score, its share and its height. A cut that is 0 everywhere needs no share."""
        heights, slopes = scalar_cuts(problem, z, slopes)
        return np.where(counts, [signs * slopes, (slopes != 0) | (heights != 0), heights], 0) / size

    def vectors(rows: Array, each: Array) -> Array:
        return np.column_stack([checks.dense(problem.X[rows]) * each[0, rows, None], each[:, rows].T])

    first = cuts(np.where(at_kink, high, slopes)) * (at_kink | (losses > lam + near))
    length = cuts(np.where(at_kink, low, slopes)) - first
    moving = np.flatnonzero(length.any(axis=0) & ~is_tied)
    if (len(moving) + is_tied.sum()) * problem.d > _MOST_ENTRIES:
        return None
    distinct, kinds = np.unique(vectors(moving, length), axis=0, return_inverse=True)
    free = distinct * np.bincount(kinds.ravel(), left[moving], len(distinct))[:, None]
    if lam <= near:  # the range holds losses of 0, so its share need not be used up
        free = np.vstack([free, np.eye(free.shape[1])[-2]])
    refined, pairs = [], []
    for tie in ties.rows:
        both = np.hstack([vectors(tie.rows, first), vectors(tie.rows, length)])
        distinct, kinds = np.unique(both, axis=0, return_inverse=True)
        refined.append(tie._replace(kinds=kinds.ravel()))
        pairs.append(distinct)
    fixed = np.append(problem.X.T @ (first[0] * left), first @ left)
    return Segments(fixed, free, refined, *np.hsplit(np.vstack(pairs), 2))
