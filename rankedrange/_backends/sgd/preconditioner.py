"""The preconditioner: the metric in which SGD takes its steps. The objective and X are left as they are.

It is the inverse covariance of the working rows, plus the penalty's curvature, kept as a triangular
root: the inverse itself would lose nearly collinear columns to rounding. Applying it costs
d^2, so a batch holds about d rows, which loses nothing: with whitened features, that many rows are
nearly orthogonal. Wide data get the diagonal only, and batches with as many non-zeros as there are
columns. Either way a row costs, on average, a small multiple of its non-zeros.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import rq

from ..._data.design import Design
from ..._data.whitening import Whitening, is_diagonal
from ..._problems.linear import LinearObjective
from ..._support.sizes import COVARIANCE_ROWS
from ..._support.threads import map_blocks
from ..._support.types import Array

_PROBES = 4  # random directions that estimate a row's leverage, to within about a half
_LEAST_BATCH = 16  # enough dense rows to hide the cost of a step
_UNSEEN = 4  # times the sample's size: no row in it can have a leverage above that size, and probes are noisy


class Preconditioner:
    """A whitening, as the kernel applies it. A row's *leverage* is its squared length once whitened."""

    def __init__(self, design: Design, whitening: Whitening, batch: int, rng: np.random.Generator) -> None:
        self._design, self.whitening, self.batch = design, whitening, batch
        self._signs = rng.integers(2, size=(_PROBES, whitening.size)) * 2.0 - 1
        self._signs[:, whitening.rank :] = 0
        self._known = np.full(design.n, np.nan, dtype=np.float32)

    @classmethod
    def identity(cls, design: Design, rng: np.random.Generator) -> "Preconditioner":
        return cls(design, Whitening.identity(design.d, False), max(int(design.d / design.row_size), 1), rng)

    @classmethod
    def of(
        cls,
        objective: LinearObjective,
        rows: Array,
        weights: Callable[[Array], Array],
        ridge: Array | float,
        rng: np.random.Generator,
    ) -> "Preconditioner":
        """For the covariance of these rows, with their `weights`, plus `ridge`. A full one comes from a sample."""
        design, d, size = objective.design, objective.design.d, min(COVARIANCE_ROWS, len(rows))
        sample = np.sort(rng.choice(len(rows), size, replace=False))
        diagonal = is_diagonal(design.subset(rows[sample]), objective.penalty, 1)
        batch = max(int(d * d / design.row_size), _LEAST_BATCH)
        if diagonal:
            batch = max(int(d / design.row_size), min(int(design.row_size), _LEAST_BATCH))

        def fitted(chosen: Array, stands_for: Array | float = 1.0) -> Preconditioner:
            shares = weights(rows[chosen]) * stands_for
            whitening = Whitening.of(design, rows[chosen], shares, ridge, objective.fit_intercept, diagonal)
            return cls(design, whitening, batch, rng)

        if not diagonal and size < len(rows) and (first := fitted(sample)).whitening.rank == d:
            # Some rows may point where the sample has nothing, as rare categories do. Add them, each as one row.
            leverage = first.leverage(rows)
            unseen = np.flatnonzero(leverage > _UNSEEN * size)
            unseen = unseen[np.argsort(-leverage[unseen], kind="stable")[: max(size // 4, d)]]
            stands_for = np.repeat([len(rows) / size, 1], [size, len(unseen)])
            return fitted(np.append(sample, unseen), stands_for) if len(unseen) else first
        return fitted(np.arange(len(rows)))

    @cached_property
    def root(self) -> Array:
        """The inverse covariance is root @ root.T. It is upper triangular, or (1, d) if diagonal."""
        root = self.whitening.root
        if self.whitening.is_diagonal:
            return root[None]
        if not self.whitening.stable:
            root = rq(np.pad(root, [(0, 0), (len(root) - root.shape[1], 0)]), mode="r")
        return np.ascontiguousarray(root)

    def stretch(self, ridge: Array | float) -> float:
        """The most curvature that `ridge` has in any whitened direction, to within about a half."""
        whitening = self.whitening
        if whitening.is_diagonal:
            return float(whitening.hessian_diagonal(ridge).max())
        direction = self._signs[:1, : whitening.rank]
        for _ in range(_PROBES):  # power iteration
            direction = whitening.whiten(
                ridge * whitening.weights(direction / (np.linalg.norm(direction) or 1))
            )
        return float(np.linalg.norm(direction))

    def leverage(self, rows: Array) -> Array:
        """An estimate for each of these rows: its mean square along random directions."""
        known = self._known[rows]
        if len(new := np.flatnonzero(np.isnan(known))):
            probes = self.whitening.theta(self._signs)

            def task(part: slice) -> None:
                scores = self._design.subset(rows[new[part]]).scores(probes)
                known[new[part]] = np.minimum(np.einsum("ij,ij->i", scores, scores) / _PROBES, 1e30)

            list(map_blocks(task, len(new), self._design.row_size * _PROBES))
            self._known[rows] = known
        return known
