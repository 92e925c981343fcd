"""How a model is made: a plain fit, and then perhaps a few passes on a top-k loss from there."""

from collections.abc import Iterator
from typing import NamedTuple

from .._base.penalty import Penalty
from .._base.types import Array
from .._losses.tkml import LOSSES, as_top_k
from .._objective.linear import LinearObjective
from .._starts.tagging import own_walk, plain_walk

PLAIN_PASSES = 24
_LEGS = (5, 9, 16, 30)  # passes from one stopping point to the next
_TOL = 2e-3


class Recipe(NamedTuple):
    loss: str
    ridge: float  # alpha times the rows' total weight, so that more rows overrule it
    passes: int = PLAIN_PASSES
    start: "Recipe | None" = None


class Trainer:
    """Follows recipes on one set of rows."""

    def __init__(self, objective: LinearObjective) -> None:
        self._objective = objective

    def _penalised(self, ridge: float) -> LinearObjective:
        return self._objective.replace(penalty=Penalty(ridge / self._objective.range.total))

    def stops(self, loss: str, ridge: float, start: Array) -> Iterator[tuple[int, Array]]:
        """The passes so far, and the model, at each stopping point on a top-k loss."""
        own = as_top_k(self._objective.loss)
        walk = own_walk(self._penalised(ridge).replace(loss=LOSSES[loss](own.marks, own.k)), start)
        for leg, passes in enumerate(_LEGS, 1):
            yield sum(_LEGS[:leg]), walk.advance(_TOL / 2, passes)

    def follow(self, recipe: Recipe) -> Array:
        if recipe.start is None:
            return plain_walk(self._penalised(recipe.ridge), recipe.loss == "logistic").advance(
                _TOL, recipe.passes
            )
        stops = self.stops(recipe.loss, recipe.ridge, self.follow(recipe.start))
        return next(theta for passes, theta in stops if passes == recipe.passes)
