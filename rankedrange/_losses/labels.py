"""Convex losses that compare a row's scores with each other: softmax, and true labels against their rivals."""

import numpy as np
from scipy.special import entr

from .._ranking.base import Ranking
from .._ranking.selection import largest
from .._support.types import Array, Expression, Matrix
from . import kernels
from .base import ConvexLoss, kept_by_class
from .marked import Marked
from .smoothing import RowTerms


def log_shares(kept: Array, places: float) -> Array:
    """The best constant log-probabilities under cross-entropy, given what is `kept` of each class.

    By minimax, they are the most even way to fill the range's places, no class giving more than it has.
    """
    taken = np.empty(len(kept))
    for done, c in enumerate(np.argsort(kept)):
        taken[c] = min(max(kept[c], 1e-9), places / (len(kept) - done))
        places -= taken[c]
    return np.log(taken) - np.log(taken).mean()


def _marked(scores: Expression, mask: Array) -> Expression:
    """Each row's marked scores in a cvxpy expression, the last repeated so that all rows are as long."""
    import cvxpy as cp

    sizes = np.maximum(mask.sum(axis=1, keepdims=True), 1)
    marked = np.argsort(~mask, axis=1, kind="stable")
    labels = np.take_along_axis(marked, np.minimum(np.arange(sizes.max()), sizes - 1), axis=1)
    flat = (labels + mask.shape[1] * np.arange(len(mask))[:, None]).ravel()
    return cp.reshape(cp.vec(scores, order="C")[flat], labels.shape, order="C")


def _log_sum_exp(scores: Expression, mask: Array) -> Expression:
    """Over each row's marked scores. Rows that have equally many share one atom."""
    import cvxpy as cp

    sizes = mask.sum(axis=1)
    groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
    sums = [cp.log_sum_exp(_marked(scores[rows], mask[rows]), axis=1) for rows in groups]
    return cp.hstack(sums)[np.argsort(np.concatenate(groups))]


class Softmax(Marked, ConvexLoss):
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
        return kernels.KernelLoss(kernels.SOFTMAX, marks=self.dense_marks)

    def low_rank(self, rows: RowTerms) -> list[tuple[int, Array]]:
        return [(-1, rows.curvature)]

    def expression(self, scores: Expression) -> Expression:
        import cvxpy as cp

        total = cp.multiply(self.y.any(axis=1).astype(float), cp.log_sum_exp(scores, axis=1))
        return total - cp.sum(cp.multiply(self._shares(), scores), axis=1)

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        return [log_shares(kept_by_class(ranking, self.y.argmax(axis=1), self.width), ranking.size)]


class RivalHinge(Marked, ConvexLoss):
    """Hinges 1 + f_j - min over true y of f_y, for the `count` best-scoring labels not `skipped`.

    The loss is their mean, clipped at 0; or, when `summed`, the sum of each one clipped. Skipping
    the true label gives Crammer-Singer (count 1) and the top-k SVM. TKML's surrogates are the others.
    """

    def __init__(self, y: Matrix, skipped: Matrix | None, count: int = 1, summed: bool = False) -> None:
        super().__init__(y, skipped)
        self.count, self.summed = count, summed

    def kernel(self) -> kernels.KernelLoss:
        code = kernels.TOP_SUM if self.summed else kernels.TOP_MEAN
        return kernels.KernelLoss(code, float(self.count), marks=self.dense_marks)

    def expression(self, scores: Expression) -> Expression:
        import cvxpy as cp

        rivals = _marked(scores, self.dense_marks < kernels.SKIPPED)
        worst = cp.min(_marked(scores, self.y), axis=1, keepdims=True)
        labelled = self.y.any(axis=1).astype(float)
        if self.count == 1:
            return cp.multiply(labelled, cp.pos(1 + cp.max(rivals, axis=1) - worst[:, 0]))
        # Lemma 1 in each row. Its variable is minimised along with the rest.
        lam = cp.Variable((len(self.y), 1), nonneg=self.summed)
        top = self.count * lam[:, 0] + cp.sum(cp.pos(1 + rivals - worst - lam), axis=1)
        return cp.multiply(labelled, top if self.summed else cp.pos(top / self.count))

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        return [largest(kept_by_class(ranking, self.y.argmax(axis=1), self.width), 1).astype(float)]


class Pairs(Marked, ConvexLoss):
    """log(1 + the sum of exp(f_j - f_y)), over true labels y and the labels j that are neither true nor skipped."""

    has_hessian = True
    slope_rounding = 1.0

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(kernels.PAIRS, marks=self.dense_marks)

    def low_rank(self, rows: RowTerms) -> list[tuple[int, Array]]:
        total = rows.curvature.sum(axis=1, keepdims=True)
        scale = np.divide(1, np.sqrt(total), out=np.zeros_like(total), where=total > 0)
        return [(-1, rows.curvature * scale), (1, rows.slope * scale), (-1, rows.slope)]

    def minorant(self, scores: Array, slopes: Array, accuracy: float) -> tuple[Array, Array]:
        """As for softmax, with a probability t p_j q_y on each pair, and 1 - t on none."""
        p, q = np.maximum(slopes, 0) * (self.dense_marks == 0), np.maximum(-slopes, 0) * self.y
        sums = np.array([side.sum(axis=1, keepdims=True) for side in (p, q)])
        t, (p, q) = np.minimum(sums.mean(axis=0), 1) * sums.all(axis=0), (p, q) / np.maximum(sums, 1e-300)
        centred = scores - scores.max(axis=1, keepdims=True)
        heights = (
            (t * ((p - q) * centred + entr(p) + entr(q))).sum(axis=1, keepdims=True) + entr(t) + entr(1 - t)
        )
        return heights[:, 0], t * (p - q)

    def expression(self, scores: Expression) -> Expression:
        import cvxpy as cp

        rivals = self.dense_marks == 0
        pairs = _log_sum_exp(scores, rivals) + _log_sum_exp(-scores, self.y)
        return cp.multiply((rivals.any(axis=1) & self.y.any(axis=1)).astype(float), cp.logistic(pairs))


class Binary(Marked, ConvexLoss):
    """One logistic regression for each label."""

    shift_invariant = False

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(kernels.BINARY, marks=self.dense_marks)

    def expression(self, scores: Expression) -> Expression:
        import cvxpy as cp

        return cp.sum(cp.logistic(cp.multiply(1.0 - 2 * self.y, scores)), axis=1)
