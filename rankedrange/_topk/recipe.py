"""How a model is made: a plain fit, and then perhaps a few passes on a top-k loss from there."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from .._base.penalty import Penalty
from .._base.types import Array
from .._losses.tkml import LOSSES, as_top_k
from .._objective.linear import LinearObjective
from .._starts.tagging import own_walk, plain_walk
from .axes import principal_axes

PLAIN_PASSES = 24
STOPS = (5, 14, 30, 60)  # the passes on a top-k loss after which it may stop
_TOL = 2e-3


class Recipe(NamedTuple):
    loss: str
    ridge: float  # alpha times the rows' total weight, so that more rows overrule it
    passes: int = PLAIN_PASSES
    start: "Recipe | None" = None


class Trainer:
    """Follows recipes on one set of rows. Its models are in coordinates of its own, until `restored`."""

    def __init__(self, objective: LinearObjective) -> None:
        self._axes = principal_axes(objective.design)
        self._objective = objective if self._axes is None else objective.replace(design=self._axes.design)

    def restored(self, theta: Array) -> Array:
        return theta if self._axes is None else self._axes.theta(theta)

    def _penalised(self, ridge: float) -> LinearObjective:
        return self._objective.replace(penalty=Penalty(ridge / self._objective.range.total))

    def stops(self, loss: str, ridge: float, start: Array) -> Iterator[Array]:
        """The model at each of the `STOPS`."""
        own = as_top_k(self._objective.loss)
        walk = own_walk(self._penalised(ridge).replace(loss=LOSSES[loss](own.marks, own.k)), start)
        for before, passes in pairwise((0, *STOPS)):
            yield walk.advance(_TOL / 2, passes - before)

    def follow(self, recipe: Recipe) -> Array:
        if recipe.start is None:
            return plain_walk(self._penalised(recipe.ridge), recipe.loss == "logistic").advance(
                _TOL, recipe.passes
            )
        stops = self.stops(recipe.loss, recipe.ridge, self.follow(recipe.start))
        return next(islice(stops, STOPS.index(recipe.passes), None))
