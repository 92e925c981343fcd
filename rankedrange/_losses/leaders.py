"""All that a top-k loss needs of a row's scores: its few highest, and those of its true labels."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._data.scores import Scores, score_blocks
from .._support.compiling import compiled
from .._support.threads import map_blocks
from .._support.types import Array
from .marked import entry_rows

_MOST_INSERTED = 100  # labels, beyond which sorting them all is faster


class Leaders(NamedTuple):
    labels: Array  # (n, count), the best first. Ties go to the lower index
    scores: Array  # (n, count)
    true: Array  # the score of each stored entry of the labels
    worst: Array  # (n,): the least of those in each row, or infinity


@compiled
def _insert_best(scores: Array, labels: Array, best: Array) -> None:
    """Each row's highest scores, in order, and their labels. Ties go to the lower index."""
    count = best.shape[1]
    for r in range(len(scores)):
        bar = -math.inf
        for j in range(scores.shape[1]):
            if j < count or scores[r, j] > bar:
                place = min(j, count - 1)
                while place and best[r, place - 1] < scores[r, j]:
                    labels[r, place], best[r, place] = labels[r, place - 1], best[r, place - 1]
                    place -= 1
                labels[r, place], best[r, place] = j, scores[r, j]
                bar = best[r, min(j, count - 1)]


def best_labels(scores: Array, count: int) -> tuple[Array, Array]:
    """The labels of each row's `count` highest scores, and those scores."""
    scores = np.ascontiguousarray(scores, dtype=np.float64)
    if count > _MOST_INSERTED:
        order = np.argsort(-scores, axis=1, kind="stable")[:, :count].astype(np.int32)
        return order, np.take_along_axis(scores, order, axis=1)
    labels, best = np.empty((len(scores), count), dtype=np.int32), np.empty((len(scores), count))

    def task(rows: slice) -> None:
        _insert_best(scores[rows], labels[rows], best[rows])

    list(map_blocks(task, len(scores), 4 * scores.shape[1] + 10 * count**2))
    return labels, best


def leaders(true: sp.csr_array, scores: Array | Scores, count: int) -> Leaders:
    """`true` is a CSR mask. Scores made in blocks are passed over only once."""
    memo, count = getattr(scores, "memo", {}), min(count, true.shape[1])
    if count not in memo:
        parts, rows = [], entry_rows(true)
        for block, f in score_blocks(scores):
            first, stop, _ = block.indices(true.shape[0])
            entries = slice(true.indptr[first], true.indptr[stop])
            parts.append((*best_labels(f, count), f[rows[entries] - first, true.indices[entries]]))
        labels, best, own = map(np.concatenate, zip(*parts, strict=True))
        worst = np.full(true.shape[0], np.inf)
        np.minimum.at(worst, rows, own)
        memo[count] = Leaders(labels, best, own, worst)
    return memo[count]


def mask_of(labels: Array, chosen: Array | bool, width: int) -> sp.csr_array:
    """The `chosen` entries of an (n, count) array of labels, as a CSR mask."""
    chosen = np.broadcast_to(chosen, labels.shape)
    indptr = np.append(0, chosen.sum(axis=1).cumsum())
    mask = sp.csr_array((np.ones(indptr[-1], dtype=np.int8), labels[chosen], indptr), (len(labels), width))
    mask.sort_indices()
    return mask


def looked_up(matrix: sp.csr_array, labels: Array) -> Array:
    """The entries of a CSR matrix at each row's (n, count) labels."""
    return matrix[np.repeat(np.arange(len(labels)), labels.shape[1]), labels.ravel()].reshape(labels.shape)


def are_right(true: sp.csr_array, top: Array) -> Array:
    """Mask of the rows whose `top` labels are all true, or include all the true ones."""
    return np.count_nonzero(looked_up(true, top), axis=1) == np.minimum(np.diff(true.indptr), top.shape[1])
