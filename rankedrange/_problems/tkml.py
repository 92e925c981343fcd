"""TKML: a range over each row's labels, and optionally one over rows on top of it."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._data.design import Design, read_only
from .._losses.tkml import LOSSES, MANY_LABELS
from .._support import checks
from .._support.types import Array, Limit, MatrixLike
from .base import Arguments, LinearProblem


def is_label_matrix(Y: MatrixLike) -> bool:
    shape = np.shape(Y)
    return len(shape) == 2 and shape[1] > 1


class TKMLProblem(LinearProblem):
    """Minimise the mean top-k multi-label loss, plus (alpha / 2) |W|^2.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
        As for `AoRRProblem`.
    Y : array_like or sparse matrix
        An (n, L) matrix of 0 and 1, or one class for each row; scores then follow `classes`.
    k : int
        The number of labels to predict, 1 <= k < L.
    alpha : float
        The strength of the penalty.
    fit_intercept : bool
        Whether there is an intercept. It is never penalised.
    row_k, row_m : int or float
        A range over rows, as k and m of `AoRRProblem`: the `row_m` worst rows are set aside.
        Any range but the default needs the "trim" surrogate.
    loss : {"hinge", "smooth"}
        The paper's loss, or one that ranks a row's true and false labels apart. Only the second suits rows
        with more than k labels.
    l1_ratio, sample_weight, unit
        As for `AoRRProblem`.

    Attributes
    ----------
    n, d, k, row_k, row_m : int
        The sizes; the last two as counts.
    labels : CSR matrix of bool, shape (n, L)
        `Y` is the same as a dense array, made on first use.
    classes : ndarray or None
        The sorted class labels, if each row has one.
    class_m : dict or None
        Each class's `row_m`, if they have their own.
    spectrum, groups : None
        It takes neither.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> from sklearn.datasets import make_multilabel_classification
    >>> X, Y = make_multilabel_classification(100, n_classes=4, random_state=0)
    >>> rr.solve(rr.TKMLProblem(X, Y, k=2, alpha=0.1, loss="smooth"), "fastest").coef.shape
    (4, 20)
    """

    labels: sp.csr_array
    loss: str
    k: int
    row_k: int
    row_m: int

    def __init__(
        self,
        X: MatrixLike,
        Y: MatrixLike,
        k: int = 1,
        alpha: float = 1e-4,
        fit_intercept: bool = True,
        *,
        row_k: float = 1.0,
        row_m: Limit = 0,
        loss: str = "hinge",
        l1_ratio: float = 0.0,
        sample_weight: ArrayLike | None = None,
        unit: ArrayLike | None = None,
    ) -> None:
        kind, design, classes = LOSSES[checks.choice("loss", loss, LOSSES)], Design(X), None
        self._note_names(X, Y, sample_weight=sample_weight)
        if is_label_matrix(Y):
            design.check_fits(np.shape(Y)[1], held=np.shape(Y)[1] < MANY_LABELS)
            truth = checks.sparse_labels("Y", Y)
            checks.same_rows("Y", truth.shape[0], design.n)
            if not truth.nnz:
                raise ValueError("Y holds only zeros: at least one row must have a label.")
        else:
            checks.same_rows("Y", len(checks.vector("Y", Y)), design.n)
            classes = checks.class_labels("Y", Y)
            design.check_fits(len(classes[0]), held=len(classes[0]) < MANY_LABELS)
            truth = checks.one_hot(classes[1], len(classes[0]))
        k = checks.label_count(k, truth.shape[1], truth.shape[1] - 1)
        given = Arguments(
            row_k, row_m, alpha, fit_intercept, l1_ratio, sample_weight, prefix="row_", unit=unit
        )
        self._assemble(
            design, kind(truth, k, classes is not None), given, classes, labels=truth, k=k, loss=loss
        )

    @property
    def Y(self) -> Array:
        """`labels`, as a dense array."""
        return read_only(self._function.loss.y)

    def __repr__(self) -> str:
        rows = "" if self._function.ranking.is_average else f", row_k={self.row_k}, row_m={self.row_m}"
        loss = "" if self.loss == "hinge" else f", loss={self.loss!r}"
        sizes = f"n={self.n}, d={self.d}, L={self.labels.shape[1]}, k={self.k}{loss}"
        return f"TKMLProblem({sizes}, alpha={self.alpha:g}{rows}{self._extras()})"
