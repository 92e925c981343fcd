"""Losses that compare a row's scores with each other. Each marks a row's labels as true, as skipped, or both."""

import copy
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from .._data.scores import score_blocks
from .._support.types import Array, Matrix
from . import kernels
from .base import Loss


def marks_of(true: Matrix, skipped: Matrix | None = None) -> Matrix:
    """From masks, which are both dense or both CSR."""
    marks = true.astype(np.int8)
    return marks if skipped is None else marks + skipped.astype(np.int8) * np.int8(kernels.SKIPPED)


def entry_rows(matrix: sp.csr_array) -> Array:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


class Marked(Loss):
    """`marks` is (n, L), and stays sparse if it is. A row with no true label has loss 0."""

    shift_invariant = True

    def __init__(self, true: Matrix, skipped: Matrix | None = None) -> None:
        self.marks = marks_of(true, skipped)

    @property
    def shape(self) -> tuple[int, int]:
        return self.marks.shape

    @cached_property
    def dense_marks(self) -> Array:
        return np.ascontiguousarray(
            self.marks if isinstance(self.marks, np.ndarray) else self.marks.toarray()
        )

    @cached_property
    def y(self) -> Array:  # type: ignore[override]
        return (self.dense_marks & kernels.TRUE).view(bool)

    @cached_property
    def true(self) -> sp.csr_array:
        """`y`, as a CSR matrix."""
        true = sp.csr_array(self.marks, copy=True)
        true.data &= kernels.TRUE
        true.eliminate_zeros()
        return true

    def subset(self, rows: Array | slice) -> Self:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        part = copy.copy(self)
        part.__dict__ = {
            name: v for name, v in vars(self).items() if name not in ("dense_marks", "y", "true")
        }
        part.marks = self.marks[rows]
        return part

    def unclipped(self, scores: Array) -> Array:
        return np.concatenate([Loss.unclipped(self.subset(rows), f) for rows, f in score_blocks(scores)])

    def classes(self) -> Array | None:
        """For rows that have one label each."""
        return self.true.indices if sp.issparse(self.marks) else self.y.argmax(axis=1)
