"""The top-k multi-label losses. Each ranks a row's labels and sets some aside, so neither is convex."""

from abc import abstractmethod

import numpy as np
import scipy.sparse as sp

from .._ranking.base import Ranking
from .._support.types import Array, Matrix
from . import kernels
from .base import ConvexLoss, Loss, Tangents
from .cover import best_cover
from .labels import Pairs, RivalHinge, Softmax
from .leaders import Leaders, are_right, leaders, looked_up, mask_of
from .marked import Marked, entry_rows

MANY_LABELS = 17  # from which labels stay sparse, and scores are made in blocks
UNSEEN = 0.1  # rows that each label is taken to have besides its own, so that no frequency is 0
_RIVALS = 24  # followed in each row, beyond its top k
_UNSURE = 0.3  # the mean of 1 - p, where a label's probability p is not negligible
_HAIR = 1e-10  # by which a constant's scores differ, to order the labels


class TopK(Marked):
    convex = False

    def __init__(self, y: Matrix, k: int, single: bool = False) -> None:
        """y is a mask, dense or CSR. `single` means that each row has a class, rather than a set of labels."""
        super().__init__(
            sp.csr_array(y) if y.shape[1] >= MANY_LABELS else y if isinstance(y, np.ndarray) else y.toarray()
        )
        self.k, self.single = k, single

    @property
    def in_blocks(self) -> bool:
        return sp.issparse(self.marks)

    def leaders(self, scores: Array, rivals: bool = False) -> Leaders:
        """Scores in blocks always give the `rivals` too, so that one pass serves every caller."""
        return leaders(self.true, scores, self.k + 1 + _RIVALS * (rivals or self.in_blocks))

    def classes(self) -> Array | None:
        return super().classes() if self.single else None

    @abstractmethod
    def trimmed(self, scores: Array) -> RivalHinge | Pairs:
        """The convex loss that is left when the labels are ranked as at `scores`."""

    def majorize(self, scores: Array, surrogate: str, weights: Array) -> tuple[ConvexLoss, Tangents | None]:
        return self.trimmed(scores), None

    def regrouped(self, before: Array, after: Array) -> Array:
        return (self.trimmed(before).marks != self.trimmed(after).marks).sum(axis=1) > 0

    def plain(self) -> ConvexLoss:
        # The hinge counterpart often has W = 0 as its minimiser on multi-label data; softmax does not.
        return Softmax(self.marks)

    def correct(self, scores: Array) -> Array:
        return are_right(self.true, self.leaders(scores).labels[:, : self.k])

    def frequencies(self, ranking: Ranking) -> Array:
        """The share of the rows that have each label."""
        return ranking.weights.astype(float) @ self.true / ranking.total

    def curvatures(self, ranking: Ranking) -> Array:
        shares = self.frequencies(ranking) + 1 / ranking.n
        return _UNSURE * (shares / shares.sum() + 1 / self.width) / 2  # a rare label's grows as it is learnt

    def _like_marks(self, mask: sp.csr_array) -> Matrix:
        return mask if self.in_blocks else mask.toarray()


class TrimmedHinge(RivalHinge):
    """TKML's hinge with each row's top labels fixed."""

    def __init__(self, whole: "TKML", skipped: Matrix, top: Array) -> None:
        super().__init__(whole.marks, skipped)
        self._whole, self._top = whole, top

    def unclipped(self, scores: Array) -> Array:
        if isinstance(scores, np.ndarray):
            return super().unclipped(scores)
        found = self._whole.leaders(scores)  # one of the best k + 1 is not skipped
        skipped = (found.labels[:, : self._whole.k + 1, None] == self._top[:, None]).any(axis=2)
        return _hinge(found, skipped.argmin(axis=1))


def _hinge(found: Leaders, places: Array | int) -> Array:
    """Of the label at this place in each row's ranking, before clipping."""
    return np.where(
        found.worst == np.inf, 0, 1 + (found.scores[np.arange(len(found.worst)), places] - found.worst)
    )


class TKML(TopK):
    """The paper's loss: the (k+1)-th largest of [1 + f_j - min over true y of f_y]+."""

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(kernels.TOP_LAST, self.k + 1.0, marks=self.dense_marks)

    def unclipped(self, scores: Array) -> Array:
        return _hinge(self.leaders(scores), self.k) if self.in_blocks else super().unclipped(scores)

    def thresholds(self, scores: Array) -> tuple[Array, Array]:
        """Each row's lam = s[k+1], which is its loss, and lam_hat = s[k]."""
        found = self.leaders(scores)
        return _hinge(found, self.k).clip(0), _hinge(found, self.k - 1).clip(0)

    def trimmed(self, scores: Array) -> TrimmedHinge:
        top = self.leaders(scores).labels[:, : self.k]
        return TrimmedHinge(self, self._like_marks(mask_of(top, True, self.width)), top)

    def majorize(self, scores: Array, surrogate: str, weights: Array) -> tuple[ConvexLoss, Tangents | None]:
        if surrogate == "trim":
            return self.trimmed(scores), None
        rows = np.flatnonzero(weights)
        top = RivalHinge(self.y, None, self.k, summed=True).tangent(scores, rows, weights)
        return RivalHinge(self.y, None, self.k + 1, summed=True), top

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        """Raise k labels by 1. A row costs 0 if they cover its own, and no constant gets it below 1 if not.

        Both groups are then ordered by frequency, by so little that F stays as it is.
        """
        best = best_cover(self.true, ranking.weights.astype(float), self.k)
        rarity = np.argsort(np.argsort(-self.frequencies(ranking), kind="stable")) / self.width
        return [best * (1 + _HAIR) - _HAIR * rarity]


class SmoothTKML(TopK):
    """With r = min(k, |Y|): `Pairs` of the r best true labels, and the false ones below their best k - r."""

    has_hessian = True

    def kernel(self) -> kernels.KernelLoss:
        return kernels.KernelLoss(kernels.PAIRS, float(self.k), marks=self.dense_marks)

    def trimmed(self, scores: Array) -> Pairs:
        found, true, rows = self.leaders(scores), self.true, entry_rows(self.true)
        wanted = true.copy()
        wanted.data[np.lexsort((-found.true, rows))] = np.arange(true.nnz) - true.indptr[rows] < self.k
        top = found.labels[:, : self.k]
        false = looked_up(true, top) == 0
        free = false & (false.cumsum(axis=1) <= self.k - np.diff(true.indptr)[:, None])
        return Pairs(
            self._like_marks(wanted), self._like_marks(true - wanted + mask_of(top, free, self.width))
        )

    def constants(self, ranking: Ranking, rival: float) -> list[Array]:
        return [np.log(self.frequencies(ranking) + UNSEEN / ranking.n)]


LOSSES: dict[str, type[TopK]] = {"hinge": TKML, "smooth": SmoothTKML}


def as_top_k(loss: Loss) -> TopK:
    assert isinstance(loss, TopK)
    return loss
