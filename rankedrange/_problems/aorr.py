"""AoRR: a convex individual loss with a range over rows."""

from typing import Any

import numpy as np

from .._base import checks
from .._base.design import Design, read_only
from .._base.types import Array
from .._losses.base import Loss
from .._losses.classification import Hinge, Logistic, RivalHinge, Softmax
from .._losses.regression import Absolute, Huber
from .linear import LinearProblem

CLASSIFICATION_LOSSES = ("logistic", "hinge")
REGRESSION_LOSSES = ("squared", "absolute", "huber")


class AoRRProblem(LinearProblem):
    """Minimise the average of the losses ranked m + 1 to k, plus (alpha / 2) |W|^2.

    k = 1.0 with m = 0 is the average loss, k = 1 the maximum, and m = 0 the average top-k.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
        C-ordered and CSR data in float32 or float64 are used in place, so leave them unchanged.
    y : array_like of shape (n,)
        Class labels, or numbers for a regression loss. With two classes, a positive score means
        the larger label. With more, there is one score for each, in the order of `classes`.
    k, m : int or float
        Counts when integers, shares of n when floats. 0 <= m < k <= n.
    loss : {"logistic", "hinge", "squared", "absolute", "huber"}
        With more than two classes, "logistic" is softmax and "hinge" is Crammer-Singer.
    alpha : float
    fit_intercept : bool
    delta : float
        Where "huber" turns from r^2 to linear, in the units of y.

    Attributes
    ----------
    n, d, k, m : int
        k and m as counts.
    classes : ndarray or None
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        k: float = 1.0,
        m: float = 0,
        loss: str = "logistic",
        alpha: float = 1e-4,
        fit_intercept: bool = True,
        *,
        delta: float = 1.0,
    ) -> None:
        self.loss = checks.choice("loss", loss, CLASSIFICATION_LOSSES + REGRESSION_LOSSES)
        self.delta = checks.number("delta", delta, positive=True)
        design = Design(X)
        self.y = read_only(checks.vector("y", y).copy())
        checks.same_rows("y", len(self.y), design.n)
        if loss in REGRESSION_LOSSES:
            individual = self._held_out(self.y, "y")
        else:
            self.classes, index = checks.class_labels("y", self.y)
            individual = self._class_loss(index, len(self.classes))
        super().__init__(design, individual, *checks.rank_range(k, m, design.n), alpha, fit_intercept)

    @property
    def k(self) -> int:
        return self._k

    @property
    def m(self) -> int:
        return self._m

    def _class_loss(self, index: Array, classes: int) -> Loss:
        if classes == 2:
            return (Hinge if self.loss == "hinge" else Logistic)(2.0 * index - 1)
        Y = index[:, None] == np.arange(classes)
        return RivalHinge(Y, Y) if self.loss == "hinge" else Softmax(Y)

    def _held_out(self, y: Any, name: str) -> Loss:
        if self.classes is not None:
            return self._class_loss(self._class_indices(y, name), len(self.classes))
        target = checks.finite(name, checks.vector(name, y)).copy()
        if self.loss == "absolute":
            return Absolute(target)
        return Huber(target, self.delta if self.loss == "huber" else np.inf)

    def __repr__(self) -> str:
        sizes = f"n={self.n}, d={self.d}, k={self.k}, m={self.m}"
        return f"AoRRProblem({sizes}, loss={self.loss!r}, alpha={self.alpha:g})"
