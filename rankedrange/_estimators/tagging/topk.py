"""The estimator: check the input, choose a recipe on held-out rows, and follow it on all."""

import time
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from ..._losses.tkml import LOSSES
from ..._problems.base import objective_of
from ..._problems.tkml import TKMLProblem
from ..._solver.record import Recorder
from ..._solver.result import Result
from ..._support import checks
from ..._support.types import Matrix, MatrixLike, Seed
from ..._support.warnings import RankedRangeWarning
from ..inputs import Rows
from .base import Tagger
from .choice import Choice, merged
from .recipe import Recipe, Trainer


class TopKClassifier(Tagger):
    """A linear model that predicts k labels, with nothing to tune.

    It picks the loss, the penalty and the stopping point on held-out rows, and refits on all. It is
    judged on its whole ranking as well as its top k, so the labels past k are in a sensible order too.

    Parameters
    ----------
    k : int or "auto"
        The labels to predict. "auto" is the mean number in a row that has any, rounded.
    random_state : int, Generator or RandomState, optional
        For the rows that are held out.
    verbose : bool
        Show a progress bar of the models that are tried.

    Attributes
    ----------
    coef_, intercept_ : (L, d) and (L,)
        The linear model.
    classes_, n_features_in_, feature_names_in_
        For a label matrix, `classes_` is 0 to L - 1.
    label_names_in_ : ndarray
        The columns of y, after a fit to a frame of tags.
    k_ : int
        The k used.
    m_ : int
        Always 0, since no row is set aside.
    loss_ : {"smooth", "hinge", "logistic", "softmax"}
        One of `TKMLProblem`'s losses; or the plain start, where neither improved on it.
    alpha_ : float
        The strength of the penalty that was chosen.
    n_iter_ : int
        The stopping point: the most passes over the rows in the last fit, on `loss_`.
    result_ : Result
        The last fit, on `problem(X, y)`. Its status is "stopped", since held-out rows chose where it ends:
        `rr.verify` checks its figures and its history, and it claims no critical point and no gap.
    validation_score_ : float
        Top-k accuracy on the held-out rows. They chose the model, so it is a little optimistic.
        NaN with four or fewer distinct rows, of which none are held out.

    Examples
    --------
    >>> import rankedrange as rr
    >>> from sklearn.datasets import make_multilabel_classification
    >>> X, Y = make_multilabel_classification(300, n_classes=6, random_state=0)
    >>> rr.TopKClassifier(k=2, random_state=0).fit(X, Y).predict_top_k(X, 3).shape
    (300, 3)
    """

    random_state: Seed
    verbose: bool

    def __init__(self, k: int | str = "auto", *, random_state: Seed = None, verbose: bool = False) -> None:
        self._keep(locals())

    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to one class for each row, or to a dense or sparse (n, L) matrix of 0 and 1.

        A row of `sample_weight` 3 counts as that row three times over. If the fit fails, the estimator
        is left as it was.
        """
        return self._fit_whole(X, y, weights=sample_weight)

    def problem(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> TKMLProblem:
        """The problem that `result_` belongs to, rebuilt from the arguments of `fit`; for `rr.verify`.

        Its loss is `loss_`, or the smooth one if `loss_` is plain.
        """
        return self._problem(self._training_rows_again(X, y, sample_weight))

    def _problem(self, rows: Rows) -> TKMLProblem:
        loss = self.loss_ if self.loss_ in LOSSES else "smooth"
        return TKMLProblem(rows.X, rows.y, self.k_, self.alpha_, loss=loss, sample_weight=rows.weights)

    def _fit(self, X: Matrix, y: MatrixLike, **arguments: ArrayLike | None) -> list[RankedRangeWarning]:
        rows, rng = self._rows(X, y, arguments["weights"]), checks.generator(self.random_state)
        given = TKMLProblem(X, rows.y, self._count(rows), loss="smooth", sample_weight=rows.weights)
        self._describe(given)
        distinct, keys = merged(objective_of(given).compacted())
        with tqdm(desc="Choosing", unit=" models", disable=not checks.flag("verbose", self.verbose)) as bar:
            choice = Choice(distinct, keys, rng, bar.update)
        recipe, trainer, total = choice.winner, Trainer(distinct), objective_of(given).ranking.total
        result = self._follow(recipe, trainer, rows, total, choice.accuracy(recipe))
        if recipe.start is not None and not recipe.is_plain and result.n_iter == 0:
            result = self._follow(recipe.start, trainer, rows, total, choice.accuracy(recipe.start))
            kept = f"No step lowered F on all rows, so the start is kept, which is {self.loss_} regression."
            result = replace(result, message=kept)
        self.result_ = result
        # In the order in which predictions read it.
        self.coef_, self.intercept_ = np.asfortranarray(result.coef), np.copy(result.intercept)
        return []

    def _follow(self, recipe: Recipe, trainer: Trainer, rows: Rows, total: float, accuracy: float) -> Result:
        """Fit by the recipe, and set the attributes that describe it. `total` is the rows' weight.

        Its plain model is the start, and its passes on a top-k loss are one step, kept if F falls.
        """
        self.loss_, self.alpha_, self.n_iter_ = recipe.loss, recipe.ridge / total, recipe.passes
        self.validation_score_, objective = accuracy, objective_of(self._problem(rows)).compacted()
        record, plain = Recorder(objective, time.perf_counter()), trainer.plain_model(recipe)
        point = record.start(trainer.restored(plain))
        if not recipe.is_plain:
            end = objective.point(trainer.restored(trainer.stopped_model(recipe, plain)))
            if end.objective < point.objective:
                record.add(point, end, end.objective, recipe.passes)
                point = end
        how = {"status": "stopped", "backend": "lbfgs", "surrogate": "trim", "start": "given"}
        return record.result(point, message=_message(recipe, accuracy), validation_score=accuracy, **how)


def _message(recipe: Recipe, accuracy: float) -> str:
    judges = "the training rows, too few to hold any out," if np.isnan(accuracy) else "held-out rows"
    if recipe.is_plain:
        return f"No step was kept: {judges} preferred the start, which is {recipe.loss} regression."
    return f"Stopped within {recipe.passes} passes, which {judges} chose. It need not be a critical point."
