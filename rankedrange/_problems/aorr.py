"""AoRR: a convex individual loss with a range over rows."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from .._data.design import Design, read_only
from .._losses import catalogue
from .._losses.user import MarginLoss, ResidualLoss
from .._ranking.arguments import GROUP_WEIGHTS
from .._ranking.spectrum import Spectrum, checked_spectrum
from .._support import checks
from .._support.types import Array, Limit, MatrixLike
from .base import Arguments, LinearProblem

NamedLoss = str | MarginLoss | ResidualLoss


class AoRRProblem(LinearProblem):
    """Minimise the average of the losses ranked m + 1 to k, plus (alpha / 2) |W|^2.

    k = 1.0 with m = 0 is the average loss, k = 1 the maximum, and m = 0 the average top-k.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
        C-ordered and CSR data in float32 or float64 are used in place, so leave them unchanged.
        A Dask array or frame stays on its workers; y and `sample_weight` may then be Dask's too.
    y : array_like of shape (n,)
        Class labels, or numbers for a regression loss. With two classes, a positive score means
        the larger label. With more, there is one score for each, in the order of `classes`.
    k, m : int or float
        Counts when integers, shares of n when floats. 0 <= m < k <= n. m may also be a dict from
        classes to counts, or shares of that class: each then sets aside its own worst rows.
    loss : str, MarginLoss or ResidualLoss
        For classes "logistic", "hinge" or "squared_hinge"; with more than two, these are softmax,
        Crammer-Singer and one-versus-rest. For numbers "squared", "absolute", "huber" or "pinball".
    alpha : float
        The strength of the penalty.
    fit_intercept : bool
        Whether there is an intercept. It is never penalised.
    delta : float
        Where "huber" turns from r^2 to linear, in the units of y.
    quantile : float
        The quantile of y that "pinball" predicts, between 0 and 1.
    l1_ratio : float
        From 0 to 1. The penalty is alpha (l1_ratio |W|_1 + (1 - l1_ratio) |W|^2 / 2).
    sample_weight : array_like of shape (n,), optional
        A weight of 3 is the row three times over. k and m are then amounts or shares of the weight.
    spectrum : Spectrum, optional
        Weights on the ranks m + 1 to k. Without one they are equal.
    groups : array_like of shape (n,), optional
        A label for each row. The groups' mean losses are then ranked, in place of the rows' own.
    group_weight : {"equal", "size"}
        Each group counts once, so that k and m count groups; or as its rows do, so that they count rows.
    unit : array_like of shape (d,), optional
        A size for each feature. The penalty is then that of W times `unit`, as if X were divided by it.

    Attributes
    ----------
    n, d, k, m : int
        k and m as counts, or with weights as amounts; m is the total over the classes.
    class_m : dict or None
        Each class's m, if they have their own.
    classes : ndarray or None
        The sorted class labels, if each row has one.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), k=0.6, m=0.1)
    >>> problem.k, problem.m
    (259, 43)
    """

    y: Array
    k: int
    m: int
    loss: NamedLoss
    group_weight: str
    delta: float
    quantile: float

    def __init__(
        self,
        X: MatrixLike,
        y: ArrayLike,
        k: float = 1.0,
        m: Limit = 0,
        loss: NamedLoss = "logistic",
        alpha: float = 1e-4,
        fit_intercept: bool = True,
        *,
        delta: float = 1.0,
        quantile: float = 0.5,
        l1_ratio: float = 0.0,
        sample_weight: ArrayLike | None = None,
        spectrum: Spectrum | None = None,
        groups: ArrayLike | None = None,
        group_weight: str = "equal",
        unit: ArrayLike | None = None,
    ) -> None:
        classifies = catalogue.classifies(loss)
        shape = catalogue.Parameters(
            checks.number("delta", delta, positive=True), checks.fraction("quantile", quantile)
        )
        spectrum = checked_spectrum(spectrum)
        group_weight = checks.choice("group_weight", group_weight, GROUP_WEIGHTS)
        given = Arguments(
            k, m, alpha, fit_intercept, l1_ratio, sample_weight, "", spectrum, groups, group_weight, unit
        )
        self._note_names(X, y, sample_weight=sample_weight, groups=groups)
        if checks.is_dask(X):
            self._on_dask(X, y, loss, shape, given)
            return
        design, y = Design(X), read_only(checks.vector("y", y).copy())
        checks.same_rows("y", len(y), design.n)
        classes = checks.class_labels("y", y) if classifies else None
        design.check_fits(1 if classes is None or len(classes[0]) == 2 else len(classes[0]))
        if classes is None:
            individual = catalogue.on_numbers(loss)(numeric_targets(y, "y"), shape)
        else:
            individual = catalogue.on_classes(loss)(classes[1], len(classes[0]))
        labels = None if groups is None else read_only(checks.vector("groups", groups).copy())
        ranks = {"spectrum": spectrum, "groups": labels, "group_weight": group_weight}
        self._assemble(design, individual, given, classes, y=y, loss=loss, **shape._asdict(), **ranks)

    def _on_dask(
        self, X: Any, y: ArrayLike, loss: NamedLoss, shape: catalogue.Parameters, given: Arguments
    ) -> None:
        """y may be the `Table` of X, y and the weights, if an estimator has made it already."""
        from .._dask.objective import table_objective
        from .._dask.sources import feature_names
        from .._dask.table import Table

        refuse_on_dask(spectrum=given.spectrum, groups=given.groups)
        feature_names(X)  # these two lines raise for bad arguments, before any pass over the data
        penalty, fit_intercept = given.penalty(X.shape[1]), given.intercept()
        table = y if isinstance(y, Table) else Table(X, y, given.sample_weight, catalogue.classifies(loss))
        bound = partial(
            catalogue.on_targets, loss, None if table.classes is None else len(table.classes), shape
        )
        objective = table_objective(table, bound, given.k, given.m, penalty, fit_intercept)
        data = dict(zip(("X", "y", "sample_weight"), table.given, strict=True))
        self._describe(
            objective,
            given,
            table.classes,
            loss=loss,
            group_weight=given.group_weight,
            **shape._asdict(),
            **data,
        )

    def __repr__(self) -> str:
        sizes = f"n={self.n}, d={self.d}, k={self.k:.7g}, m={self.class_m or format(self.m, '.7g')}"
        return f"AoRRProblem({sizes}, loss={self.loss!r}, alpha={self.alpha:g}{self._extras()})"


def refuse_on_dask(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"{name} is not allowed with Dask data, which take only a flat range of rows. "
                "Call .compute() on data that fit in memory."
            )


def numeric_targets(y: MatrixLike, name: str) -> Array:
    return checks.finite(name, checks.vector(name, y))[:, None].copy()
