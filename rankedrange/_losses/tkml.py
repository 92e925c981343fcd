"""The top-k multi-label loss: a ranked range over each row's labels, so not convex."""

import itertools
import math

import numpy as np

from .._base import kernels
from .._base.range import Range
from .._base.ranking import label_losses, largest, select, top_k_hits
from .._base.types import Array
from .base import ConvexLoss, Loss, Tilt
from .labels import RivalHinge, Softmax

_ENUMERATION_WORK = 2e7


class TKML(Loss):
    convex = False
    shift_invariant = True

    def __init__(self, y: Array, k: int, single: bool = False) -> None:
        """`single` means that each row has a class, rather than a set of labels."""
        self.y, self.k, self.single = np.ascontiguousarray(y), k, single

    def thresholds(self, scores: Array) -> tuple[Array, Array]:
        """Each row's lam = s[k+1], which is its loss, and lam_hat = s[k]."""
        return select(label_losses(self.y, scores), self.k + 1, self.k)[1:]

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(kernels.TOP_LAST, self.k + 1.0, marks=self.y.view(np.int8))

    def classes(self) -> Array | None:
        return self.y.argmax(axis=1) if self.single else None

    def ignored(self, scores: Array) -> Array:
        return largest(scores, self.k)

    def majorize(
        self, scores: Array, surrogate: str, weights: Array | None
    ) -> tuple[ConvexLoss, Tilt | None]:
        if surrogate == "trim":
            return RivalHinge(self.y, self.ignored(scores)), None
        none = np.zeros_like(self.y)
        top = RivalHinge(self.y, none, self.k, summed=True).tangent(
            scores, np.arange(len(scores)) if weights is None else np.flatnonzero(weights), weights
        )
        return RivalHinge(self.y, none, self.k + 1, summed=True), top

    def plain(self) -> ConvexLoss:
        # The hinge counterpart often has W = 0 as its minimiser on multi-label data; softmax does not.
        return Softmax(self.y)

    def correct(self, scores: Array) -> Array:
        return top_k_hits(self.y, scores, self.k)

    def constants(self, rows: Range, rival: float) -> list[Array]:
        """Raise k labels by 1. A row costs 0 if they cover its own, and no constant gets it below 1 if not.

        The best k labels are found by enumeration where that is cheap, and by swaps otherwise.
        """
        few = self.y.sum(axis=1) <= self.k
        coverable, weights = self.y[few], (np.ones(rows.n) if rows.weights is None else rows.weights)[few]
        best = largest(weights @ coverable, self.k)
        if coverable.sum(axis=1).max(initial=0) <= 1:
            return [best.astype(float)]
        sets, which = np.unique(coverable, axis=0, return_inverse=True)
        counts = np.bincount(which.ravel(), weights)
        if math.comb(self.width, self.k) * (sets.size + 2000) <= _ENUMERATION_WORK:
            choices = np.eye(self.width, dtype=bool)[list(itertools.combinations(range(self.width), self.k))]
            masks = choices.max(axis=1)
            return [masks[(~(~masks @ sets.T) @ counts).argmax()].astype(float)]
        covered = counts[~sets[:, ~best].any(axis=1)].sum()
        while True:
            before = covered
            for dropped in np.flatnonzero(best):
                rest = best & (np.arange(self.width) != dropped)
                missing = (sets & ~rest).sum(axis=1)
                gains = np.where(rest, -1, counts[missing == 1] @ sets[missing == 1])
                if counts[missing == 0].sum() + gains.max() > covered:
                    covered = counts[missing == 0].sum() + gains.max()
                    best = rest | (np.arange(self.width) == gains.argmax())
            if covered == before:
                return [best.astype(float)]
