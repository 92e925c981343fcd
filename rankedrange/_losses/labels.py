"""Convex losses that compare a row's scores with each other: softmax, and the hinges of rival labels."""

from typing import Any, Self

import numpy as np
from scipy.special import entr

from .._base import kernels
from .._base.range import Range
from .._base.ranking import largest
from .._base.types import Array
from .base import ConvexLoss


def log_shares(kept: Array, places: float) -> Array:
    """The best constant log-probabilities under cross-entropy, given what is `kept` of each class.

    By minimax, they are the most even way to fill the range's places, no class giving more than it has.
    """
    taken = np.empty(len(kept))
    for done, c in enumerate(np.argsort(kept)):
        taken[c] = min(max(kept[c], 1e-9), places / (len(kept) - done))
        places -= taken[c]
    return np.log(taken) - np.log(taken).mean()


class _Labels(ConvexLoss):
    """y is an (n, L) boolean matrix. A row with no true label has loss 0."""

    shift_invariant = True

    def __init__(self, y: Array) -> None:
        self.y = np.ascontiguousarray(y)

    def classes(self) -> Array:
        return self.y.argmax(axis=1)


class Softmax(_Labels):
    """Cross-entropy, averaged over a row's true labels."""

    has_hessian = True
    slope_rounding = 1.0  # a slope is a probability less a label

    def _shares(self) -> Array:
        return self.y / np.maximum(self.y.sum(axis=1, keepdims=True), 1)

    def minorant(self, scores: Array, slopes: Array, accuracy: float) -> tuple[Array, Array]:
        """Log-sum-exp is at least <p, f> plus the entropy of p, for any probabilities p."""
        p = np.maximum(slopes + self._shares(), 0) * self.y.any(axis=1, keepdims=True)
        p /= np.maximum(p.sum(axis=1, keepdims=True), 1e-300)
        slopes = p - self._shares()
        return (slopes * (scores - scores.max(axis=1, keepdims=True)) + entr(p)).sum(axis=1), slopes

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(kernels.SOFTMAX, marks=self.y.view(np.int8))

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        total = cp.multiply(self.y.any(axis=1).astype(float), cp.log_sum_exp(scores, axis=1))
        return total - cp.sum(cp.multiply(self._shares(), scores), axis=1)

    def constants(self, rows: Range, rival: float) -> list[Array]:
        return [log_shares(rows.kept_by_class(self.classes(), self.width), rows.size)]


class RivalHinge(_Labels):
    """Hinges 1 + f_j - min over true y of f_y, for the `count` best-scoring labels not `skipped`.

    The loss is their mean, clipped at 0; or, when `summed`, the sum of each one clipped. Skipping
    the true label gives Crammer-Singer (count 1) and the top-k SVM. TKML's surrogates are the others.
    """

    def __init__(self, y: Array, skipped: Array, count: int = 1, summed: bool = False) -> None:
        super().__init__(y)
        self.count, self.summed = count, summed
        self.marks = np.ascontiguousarray(self.y * np.int8(kernels.TRUE) + skipped * np.int8(kernels.SKIPPED))

    def subset(self, rows: Array) -> Self:
        part = super().subset(rows)
        part.marks = self.marks[rows]
        return part

    def kernel(self) -> kernels.KernelLoss:
        code = kernels.TOP_SUM if self.summed else kernels.TOP_MEAN
        return kernels.KernelLoss(code, float(self.count), marks=self.marks)

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        def rows_of(mask: Array) -> Any:
            """Each row's marked scores, the last repeated so that all rows are as long."""
            sizes = np.maximum(mask.sum(axis=1, keepdims=True), 1)
            marked = np.argsort(~mask, axis=1, kind="stable")
            labels = np.take_along_axis(marked, np.minimum(np.arange(sizes.max()), sizes - 1), axis=1)
            flat = (labels + self.width * np.arange(len(mask))[:, None]).ravel()
            return cp.reshape(cp.vec(scores, order="C")[flat], labels.shape, order="C")

        rivals, worst = rows_of(self.marks < kernels.SKIPPED), cp.min(rows_of(self.y), axis=1, keepdims=True)
        labelled = self.y.any(axis=1).astype(float)
        if self.count == 1:
            return cp.multiply(labelled, cp.pos(1 + cp.max(rivals, axis=1) - worst[:, 0]))
        # Lemma 1 in each row. Its variable is minimised along with the rest.
        lam = cp.Variable((len(self.y), 1), nonneg=self.summed)
        top = self.count * lam[:, 0] + cp.sum(cp.pos(1 + rivals - worst - lam), axis=1)
        return cp.multiply(labelled, top if self.summed else cp.pos(top / self.count))

    def constants(self, rows: Range, rival: float) -> list[Array]:
        return [largest(rows.kept_by_class(self.classes(), self.width), 1).astype(float)]
