"""How a model is made: plain fits, each from the last, and then perhaps a few passes on a top-k loss."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from ..._backends.lbfgs.variables import Variables
from ..._data.axes import principal_axes
from ..._data.penalty import Penalty
from ..._losses.base import Loss
from ..._losses.labels import Binary, Softmax
from ..._losses.tkml import LOSSES, as_top_k
from ..._problems.linear import LinearObjective
from ..._solver.starts.descent import Landscape
from ..._support.threads import serial_blas
from ..._support.types import Array

STOPS = (5, 14, 30, 60)  # the passes on a top-k loss after which it may stop
_PLAIN_PASSES = 24
_TOL = 2e-3


class Recipe(NamedTuple):
    loss: str
    ridge: float  # alpha times the rows' total weight, so that more rows overrule it
    start: "Recipe | None" = None  # few passes go with a model's start, so the refit takes the same way
    passes: int = _PLAIN_PASSES

    @property
    def is_plain(self) -> bool:
        return self.loss not in LOSSES


def _legs(
    objective: LinearObjective, loss: Loss, mass: float, start: Array, tol: float, legs: list[int]
) -> Iterator[Array]:
    """The model after each leg of L-BFGS, of at most so many passes. A top-k loss ranks the labels afresh in each."""
    with serial_blas():
        variables = Variables(objective, mass)
        batch = variables.batch(variables.locate(start), longest=1.0)
    for passes in legs:
        with serial_blas():
            theta = variables.theta(
                Landscape(objective, variables, loss).descend(batch, tol, passes - 1).x[0]
            )
        yield theta


class Trainer:
    """Follows recipes on one set of rows. Its models are in coordinates of its own, until `restored`."""

    def __init__(self, objective: LinearObjective) -> None:
        self._axes = principal_axes(objective.design)
        self._objective = objective if self._axes is None else objective.replace(design=self._axes.design)

    def restored(self, theta: Array) -> Array:
        return theta if self._axes is None else self._axes.theta(theta)

    def _penalised(self, recipe: Recipe) -> LinearObjective:
        return self._objective.replace(penalty=Penalty(recipe.ridge / self._objective.ranking.total))

    def plain(self, recipe: Recipe, start: Array | None) -> Array:
        """Softmax regression, or a logistic regression for each label."""
        objective = self._penalised(recipe)
        is_binary = recipe.loss == "logistic"
        own = as_top_k(self._objective.loss)
        mass = own.frequencies(objective.ranking).sum() if is_binary else 1.0
        start = objective.plain_origin(is_binary) if start is None else start
        loss = (Binary if is_binary else Softmax)(own.marks)
        return next(_legs(objective, loss, mass, start, _TOL, [recipe.passes]))

    def stops(self, recipe: Recipe, start: Array) -> Iterator[Array]:
        """The model at each of the `STOPS`."""
        own = as_top_k(self._objective.loss)
        legs = [passes - before for before, passes in pairwise((0, *STOPS))]
        return _legs(
            self._penalised(recipe), LOSSES[recipe.loss](own.marks, own.k), 1.0, start, _TOL / 2, legs
        )

    def plain_model(self, recipe: Recipe) -> Array:
        """The last plain fit on the recipe's way."""
        start = None if recipe.start is None else self.plain_model(recipe.start)
        return self.plain(recipe, start) if start is None or recipe.is_plain else start

    def stopped_model(self, recipe: Recipe, start: Array) -> Array:
        """The model at the recipe's stopping point, reached in the legs that the folds took."""
        return next(islice(self.stops(recipe, start), STOPS.index(recipe.passes), None))
