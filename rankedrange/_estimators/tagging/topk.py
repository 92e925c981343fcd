"""The estimator: check the input, choose a recipe on held-out rows, and follow it on all."""

from typing import Any, Self

import numpy as np

from ..._problems.tkml import TKMLProblem
from ..._support import checks
from ..._support.warnings import RankedRangeWarning
from .base import Tagger
from .choice import Choice
from .folds import distinct_rows, folds
from .recipe import Trainer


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

    Attributes
    ----------
    coef_, intercept_ : (L, d) and (L,)
        The linear model.
    classes_, n_features_in_, feature_names_in_
        For a label matrix, `classes_` is 0 to L - 1.
    k_ : int
        The k used.
    loss_ : {"smooth", "hinge", "logistic", "softmax"}
        One of `TKMLProblem`'s losses; or the plain start, where neither improved on it.
    alpha_ : float
        The strength of the penalty that was chosen.
    n_iter_ : int
        The stopping point: the most passes over the rows in the last fit, on `loss_`.
    validation_score_ : float
        Top-k accuracy on the held-out rows. They chose the model, so it is a little optimistic.

    Examples
    --------
    >>> import rankedrange as rr
    >>> from sklearn.datasets import make_multilabel_classification
    >>> X, Y = make_multilabel_classification(300, n_classes=6, random_state=0)
    >>> rr.TopKClassifier(k=2, random_state=0).fit(X, Y).predict_top_k(X, 3).shape
    (300, 3)
    """

    def __init__(self, k: int | str = "auto", *, random_state: Any = None) -> None:
        self.k, self.random_state = k, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one class for each row, or to a dense or sparse (n, L) matrix of 0 and 1.

        A row of `sample_weight` 3 counts as that row three times over. If the fit fails, the estimator
        is left as it was.
        """
        return self._fit_whole(X, y, weights=sample_weight)

    def _fit(self, X: Any, y: Any, **arguments: Any) -> list[RankedRangeWarning]:
        rows, rng = self._rows(X, y, arguments["weights"]), checks.generator(self.random_state)
        problem = TKMLProblem(X, rows.y, self._count(rows), loss="smooth", sample_weight=rows.weights)
        objective = distinct_rows(problem.function.compacted())
        recipe, self.validation_score_ = Choice(objective, folds(objective, rng)).winner
        trainer = Trainer(objective)
        self.coef_, self.intercept_ = objective.unpack(trainer.restored(trainer.follow(recipe)))
        self.coef_ = np.asfortranarray(self.coef_)  # as predictions read it
        self.loss_ = recipe.loss
        self.alpha_ = recipe.ridge / objective.ranking.total
        self.n_iter_ = recipe.passes
        self._describe(problem)
        return []
