"""The estimator that minimises a top-k multi-label objective."""

from typing import ClassVar

from ..._backends.base import Backend
from ..._problems.tkml import TKMLProblem
from ..._support import checks
from ..._support.types import Limit, Seed
from ..._support.warnings import RankedRangeWarning
from ..inputs import Rows
from ..single import WORDS, Init, SingleFit
from ..weights import ClassWeight
from .base import Tagger


class TKMLClassifier(Tagger, SingleFit):
    """A linear model trained so that its k top-scoring labels cover, or lie within, the true ones.

    Parameters
    ----------
    k : int or "auto"
        The labels to predict. "auto" is the mean number of labels in a row that has any, rounded and
        kept within 1 to L - 1.
    alpha : float or "auto"
        The strength of the penalty. "auto" is as for `AoRRClassifier`, and does not depend on the features' units.
    row_k, row_m : int or float
        A range over rows on top: the `row_m` rows with the largest losses are set aside.
    loss : {"auto", "hinge", "smooth"}
        The paper's hinge, or a loss that does not collapse when rows have more than k labels. "auto" is
        the hinge unless it collapses; `loss_` says which was used.

    Notes
    -----
    The other parameters, and the attributes, are those of `AoRRClassifier`. `coef_` always has shape
    (L, d), `k_` is the k used, and for a label matrix `classes_` is 0 to L - 1. After a fit to a frame
    of tags, `label_names_in_` holds its columns. `fit` takes one class for each row, or a dense or sparse
    (n, L) matrix of 0 and 1 (or ±1); `class_weight` needs the first.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> from sklearn.datasets import make_multilabel_classification
    >>> X, Y = make_multilabel_classification(100, n_classes=4, random_state=0)
    >>> rr.TKMLClassifier(k=2, loss="smooth").fit(X, Y).predict_top_k(X).shape
    (100, 2)
    """

    loss: str
    row_k: float
    row_m: Limit
    _words: ClassVar[dict[str, str]] = WORDS | {"k": "row_k", "m": "row_m"}

    def __init__(
        self,
        k: int | str = "auto",
        alpha: float | str = "auto",
        *,
        row_k: float = 1.0,
        row_m: Limit = 0,
        fit_intercept: bool = True,
        backend: str | Backend = "auto",
        surrogate: str = "trim",
        init: Init = "auto",
        n_starts: int | None = None,
        extrapolate: bool = True,
        tol: float | None = None,
        max_iter: int = 500,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        verbose: bool = False,
        random_state: Seed = None,
        guard: bool | None = None,
        l1_ratio: float = 0.0,
        class_weight: ClassWeight = None,
        loss: str = "auto",
    ) -> None:
        self._keep(locals())

    def _fit_rows(self, rows: Rows, **options: object) -> list[RankedRangeWarning]:
        self.k_, loss = self._count(rows), checks.choice("loss", self.loss, ["auto", "hinge", "smooth"])
        for self.loss_ in ("hinge", "smooth") if loss == "auto" else (loss,):
            notes = self._fit_checked(rows, **options)
            if self.result_.status != "collapsed":
                break
        return notes

    def _range(self, rows: Rows) -> tuple[float, Limit]:
        return self.row_k, self.row_m

    def _make_problem(self, rows: Rows, k: float, m: Limit) -> TKMLProblem:
        return TKMLProblem(
            rows.X,
            rows.y,
            getattr(self, "k_", 1),
            fit_intercept=self.fit_intercept,
            row_k=k,
            row_m=m,
            loss=getattr(self, "loss_", "hinge"),
            sample_weight=rows.weights,
            **self._penalty(),
        )
