"""Convex classification losses: hinge and logistic, for two classes and for many."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax

from .._base import kernels
from .._base.ranking import largest
from .._base.threads import map_blocks
from .._base.types import Array
from .base import ConvexLoss, scalar_kernel


def _log_shares(sizes: Array, k: int, m: int) -> Array:
    """The best constant log-probabilities under cross-entropy.

    The m outliers come from the rarest class. By minimax, the answer is then the most even way to
    fill the k - m places of the range, no class giving more rows than it has left.
    """
    left = sizes.astype(float)
    left[left.argmin()] = max(left.min() - m, 1e-9)
    taken, places = np.empty(len(left)), float(k - m)
    for done, c in enumerate(np.argsort(left)):
        taken[c] = min(left[c], places / (len(left) - done))
        places -= taken[c]
    return np.log(taken) - np.log(taken).mean()


class _Binary(ConvexLoss):
    """y is -1 or +1."""

    def __init__(self, y: Array) -> None:
        self.y = y

    def merits(self, scores: Array) -> Array:
        return (scores[:, 0] > 0) == (self.y > 0)

    def classes(self) -> Array:
        return (self.y > 0).view(np.int8)


class Hinge(_Binary):
    def unclipped(self, scores: Array) -> Array:
        return 1 - self.y * scores[:, 0]

    def gradient(self, scores: Array) -> Array:
        return -self.y[:, None]

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        return cp.pos(1 - cp.multiply(self.y, scores[:, 0]))

    def kernel(self) -> tuple[int, float, Array, Array]:
        return scalar_kernel(kernels.HINGE, self.y)

    def constants(self, k: int, m: int) -> list[Array]:
        return [np.array([1.0 if self.y.sum() > 0 else -1.0])]


class Logistic(_Binary):
    def unclipped(self, scores: Array) -> Array:
        losses = np.empty(len(scores))

        def task(rows: slice) -> None:
            # In place and without logaddexp, which NumPy does not vectorise: this is a hot path.
            margin = self.y[rows] * scores[rows, 0]
            out = np.abs(margin, out=losses[rows])
            np.log1p(np.exp(np.negative(out, out=out), out=out), out=out)
            np.subtract(out, np.minimum(margin, 0, out=margin), out=out)

        list(map_blocks(task, len(scores), 60))
        return losses

    values = unclipped

    def gradient(self, scores: Array) -> Array:
        return -self.y[:, None] * expit(-self.y[:, None] * scores)

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(-cp.multiply(self.y, scores[:, 0]))

    def kernel(self) -> tuple[int, float, Array, Array]:
        return scalar_kernel(kernels.LOGISTIC, self.y)

    def constants(self, k: int, m: int) -> list[Array]:
        positive = np.count_nonzero(self.y > 0)
        return [np.diff(_log_shares(np.array([len(self.y) - positive, positive]), k, m))]


class _Labels(ConvexLoss):
    """y is an (n, L) boolean matrix. A row with no true label has loss 0."""

    def __init__(self, y: Array) -> None:
        self.y = np.ascontiguousarray(y)

    def merits(self, scores: Array) -> Array:
        return self.y[np.arange(len(scores)), scores.argmax(axis=1)]

    def classes(self) -> Array:
        return self.y.argmax(axis=1)


class Softmax(_Labels):
    """Cross-entropy, averaged over a row's true labels."""

    def _shares(self) -> Array:
        return self.y / np.maximum(self.y.sum(axis=1, keepdims=True), 1)

    def unclipped(self, scores: Array) -> Array:
        shifted = scores - scores.max(axis=1, keepdims=True)
        total = np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        return (self._shares() * (total - shifted)).sum(axis=1)

    def gradient(self, scores: Array) -> Array:
        return softmax(scores, axis=1) * self.y.any(axis=1, keepdims=True) - self._shares()

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        total = cp.multiply(self.y.any(axis=1).astype(float), cp.log_sum_exp(scores, axis=1))
        return total - cp.sum(cp.multiply(self._shares(), scores), axis=1)

    def kernel(self) -> tuple[int, float, Array, Array]:
        return kernels.SOFTMAX, 0.0, np.empty(0), self.y.view(np.int8)

    def constants(self, k: int, m: int) -> list[Array]:
        return [_log_shares(self.y.sum(axis=0), k, m)]


class RivalHinge(_Labels):
    """Hinges 1 + f_j - min over true y of f_y, for the `count` best-scoring labels not `skipped`.

    The loss is their mean, clipped at 0; or, when `summed`, the sum of each one clipped. Skipping
    the true label gives Crammer-Singer (count 1) and the top-k SVM. TKML's surrogates are the others.
    """

    def __init__(self, y: Array, skipped: Array, count: int = 1, summed: bool = False) -> None:
        super().__init__(y)
        self.skipped, self.count, self.summed = skipped, count, summed

    def subset(self, rows: Array) -> Self:
        part = super().subset(rows)
        part.skipped = self.skipped[rows]
        return part

    def _hinges(self, scores: Array) -> Array:
        worst = np.where(self.y, scores, np.inf).min(axis=1, keepdims=True)
        return np.where(self.skipped, -np.inf, 1 + (scores - worst))

    def unclipped(self, scores: Array) -> Array:
        hinges = self._hinges(scores)
        if self.count == 1 and not self.summed:
            return hinges.max(axis=1)
        top = np.partition(hinges, -self.count, axis=1)[:, -self.count :]
        return np.maximum(top, 0).sum(axis=1) if self.summed else top.mean(axis=1)

    def gradient(self, scores: Array) -> Array:
        hinges = self._hinges(scores)
        rivals = largest(hinges, self.count) & (hinges > (0 if self.summed else -np.inf))
        slopes = rivals / (1 if self.summed else self.count)
        slopes[np.arange(len(scores)), np.where(self.y, scores, np.inf).argmin(axis=1)] -= slopes.sum(axis=1)
        return slopes

    def expression(self, scores: Any) -> Any:
        import cvxpy as cp

        def rows_of(mask: Array) -> Any:
            """Each row's marked scores, the last repeated so that all rows are as long."""
            sizes = np.maximum(mask.sum(axis=1, keepdims=True), 1)
            marked = np.argsort(~mask, axis=1, kind="stable")
            labels = np.take_along_axis(marked, np.minimum(np.arange(sizes.max()), sizes - 1), axis=1)
            flat = (labels + self.width * np.arange(len(mask))[:, None]).ravel()
            return cp.reshape(cp.vec(scores, order="C")[flat], labels.shape, order="C")

        rivals, worst = rows_of(~self.skipped), cp.min(rows_of(self.y), axis=1, keepdims=True)
        labelled = self.y.any(axis=1).astype(float)
        if self.count == 1:
            return cp.multiply(labelled, cp.pos(1 + cp.max(rivals, axis=1) - worst[:, 0]))
        # Lemma 1 in each row. Its variable is minimised along with the rest.
        lam = cp.Variable((len(self.y), 1), nonneg=self.summed)
        top = self.count * lam[:, 0] + cp.sum(cp.pos(1 + rivals - worst - lam), axis=1)
        return cp.multiply(labelled, top if self.summed else cp.pos(top / self.count))

    def kernel(self) -> tuple[int, float, Array, Array]:
        marks = np.ascontiguousarray(self.y * np.int8(kernels.TRUE) + self.skipped * np.int8(kernels.SKIPPED))
        return kernels.TOP_SUM if self.summed else kernels.TOP_MEAN, float(self.count), np.empty(0), marks

    def constants(self, k: int, m: int) -> list[Array]:
        return [largest(self.y.sum(axis=0), 1).astype(float)]
