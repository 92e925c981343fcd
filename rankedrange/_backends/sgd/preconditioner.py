"""The preconditioner: the metric in which SGD takes its steps. The objective and X are left as they are.

It is the inverse covariance of the working rows, plus the penalty's curvature, kept as a triangular
root: the inverse itself would lose nearly collinear columns to rounding. Applying it costs
d^2, so a batch holds about d rows, which loses nothing: with whitened features, that many rows are
nearly orthogonal. Wide data get the diagonal only, and batches with as many non-zeros as there are
columns. Either way a row costs, on average, a small multiple of its non-zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import rq

from ..._data.design import Design
from ..._data.whitening import MOST_COLUMNS, Root, decorrelate, standardise
from ..._support.sizes import BLOCK_ROWS, COVARIANCE_ROWS
from ..._support.threads import serial_blas
from ..._support.types import Array

_PROBES = 4  # random directions that estimate a row's leverage, to within about a half
_LEAST_BATCH = 16  # enough dense rows to hide the cost of a step
_UNSEEN = 4  # times the sample's size: no row in it can have a leverage above that size, and probes are noisy
# Times the usual confidence, beyond which a row's loss counts as straight. At 1, fine proofs stall.
_EXTREME = 4


@dataclass
class Preconditioner:
    """Over the c columns, the inverse is root @ root.T. `root` is upper triangular, or (1, c) if diagonal."""

    design: Design
    centre: Array
    root: Array
    signs: Array  # random, for estimating leverages
    batch: int

    def __post_init__(self) -> None:
        self._known = np.full(self.design.n, np.nan, dtype=np.float32)

    @cached_property
    def longest(self) -> float:
        """The most that it stretches any direction, to within about a half, by power iteration."""
        if len(self.root) == 1:
            return float(np.square(self.root).max())
        direction = self.signs[0]
        with serial_blas():
            for _ in range(_PROBES):
                direction = self.root @ (direction / np.linalg.norm(direction) @ self.root)
        return float(np.linalg.norm(direction))

    def leverage(self, rows: Array) -> Array:
        """An estimate of |root' x|^2 for each of these rows: their mean square along random directions."""
        known = self._known[rows]
        if (missing := np.isnan(known)).any():
            new = np.flatnonzero(missing)
            with serial_blas():
                directions = self.signs * self.root if len(self.root) == 1 else self.signs @ self.root.T
            theta = np.column_stack([directions, -(directions * self.centre).sum(axis=1)])
            for part in np.array_split(new, len(new) // BLOCK_ROWS + 1):
                scores = self.design.subset(rows[part]).scores(theta)
                known[part] = np.minimum(np.einsum("ij,ij->i", scores, scores) / _PROBES, 1e30)
            self._known[rows] = known
        return known


def _signs(c: int, rng: np.random.Generator) -> Array:
    return rng.integers(2, size=(_PROBES, c)) * 2.0 - 1


def identity(design: Design, rng: np.random.Generator) -> Preconditioner:
    c = design.d
    return Preconditioner(
        design, np.zeros(c), np.ones((1, c)), _signs(c, rng), max(int(c / design.row_size), 1)
    )


def _triangular(root: Root) -> Array:
    if root.stable:
        return np.ascontiguousarray(root.matrix)
    square = np.pad(root.matrix, [(0, 0), (len(root.matrix) - root.matrix.shape[1], 0)])
    with serial_blas():
        return np.ascontiguousarray(rq(square, mode="r"))


def usual_confidence(sample: Array) -> float:
    """Sizes below 1 count as 1, unless a few gross rows are holding all the others near 0."""
    sample = np.sort(sample)
    return max(sample[len(sample) // 2], min(10 * sample[len(sample) * 9 // 10], 1)) or 1


def extremeness(confidence: Array, usual: float) -> Array:
    """How many times too confident each row is to shape the steps, and at least 1.

    Where a classifier's score is extreme its loss is straight, so the row should not shorten them.
    """
    return np.clip(confidence / (_EXTREME * usual), 1, 1e100)


def fit(
    design: Design,
    rows: Array,
    weights: Callable[[Array], Array],
    ridge: float,
    centred: bool,
    diagonal: bool,
    rng: np.random.Generator,
) -> Preconditioner:
    """The inverse of the weighted covariance of `rows`, plus `ridge`. A proximal step needs it `diagonal`."""
    c, signs = design.d, _signs(design.d, rng)
    batch = max(int(c * c / design.row_size), _LEAST_BATCH)
    if diagonal or c > MOST_COLUMNS or (design.sparse and batch > max(len(rows) / 4, 4 * c)):
        centre, scale = standardise(design, rows, weights(rows), ridge, centred)
        batch = max(int(c / design.row_size), min(int(design.row_size), _LEAST_BATCH))
        return Preconditioner(design, centre, scale[None], signs, batch)

    def on(chosen: Array, shares: Array) -> tuple[Preconditioner, bool]:
        centre, root = decorrelate(design.subset(rows[chosen]), shares, ridge, centred)
        full_rank = root.matrix.shape[1] == c
        return Preconditioner(design, centre, _triangular(root), signs, batch), full_rank

    size = COVARIANCE_ROWS
    if size < len(rows):
        sample = np.sort(rng.choice(len(rows), size, replace=False))
        fitted, full_rank = on(sample, weights(rows[sample]))
        if full_rank:
            # Some rows may point where the sample has nothing, as rare categories do. Add them, each as one row.
            leverage = fitted.leverage(rows)
            unseen = np.flatnonzero(leverage > _UNSEEN * size)
            unseen = unseen[np.argsort(-leverage[unseen], kind="stable")[: max(size // 4, c)]]
            shares = np.append(weights(rows[sample]), weights(rows[unseen]) * size / len(rows))
            return on(np.append(sample, unseen), shares)[0] if len(unseen) else fitted
    return on(np.arange(len(rows)), weights(rows))[0]
