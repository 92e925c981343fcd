"""Scores that are never held whole. With many labels, n x L numbers outgrow the data and the coefficients."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._support.types import Array
from .design import Design

_BLOCK = 2_000_000  # scores at a time: enough rows that each coefficient is used several times once fetched


class Scores:
    """Stands for `design.scores(theta)`, and computes the rows that are asked for."""

    def __init__(self, design: Design, theta: Array) -> None:
        self.design, self.theta, self.shape = design, theta, (design.n, len(theta))
        self.memo: dict[int, Any] = {}  # what a loss has drawn from them, to spare a second pass

    def __len__(self) -> int:
        return self.design.n

    def __getitem__(self, rows: Array | slice) -> Array:
        return self.design.subset(rows).scores(self.theta)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self.design.scores(self.theta)


def block_rows(labels: int) -> int:
    return max(_BLOCK // labels, 1)


def row_blocks(n: int, labels: int) -> list[slice]:
    step = block_rows(labels)
    return [slice(first, first + step) for first in range(0, n, step)]


def score_blocks(scores: Array | Scores) -> Iterator[tuple[slice, Array]]:
    """Consecutive rows and their scores. An array is one block."""
    if not isinstance(scores, Scores):
        yield slice(None), scores
    elif len(parts := row_blocks(*scores.shape)) == 1:
        yield slice(None), np.asarray(scores)
    else:
        by_feature = Scores(scores.design, np.asfortranarray(scores.theta))  # once, and not for each block
        yield from ((rows, by_feature[rows]) for rows in parts)


def spread(scores: Array | Scores) -> float:
    """The most that any label's score varies over the rows."""
    ends = np.array([(f.min(axis=0), f.max(axis=0)) for _, f in score_blocks(scores)])
    return float((ends[:, 1].max(axis=0) - ends[:, 0].min(axis=0)).max())
