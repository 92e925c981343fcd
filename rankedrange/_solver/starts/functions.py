"""Starts for a `FunctionProblem`. Only the user knows what a usable model is, so each comes from their `start`."""

from dataclasses import replace

import numpy as np

from ..._backends.base import minimize
from ..._backends.choice import fastest
from ..._problems.functions import FunctionObjective, returned
from .search import Start


def function_starts(
    objective: FunctionObjective, init: str | Start, n_starts: int | None, rng: np.random.Generator
) -> list[Start]:
    def drawn() -> Start:
        if objective.draw is None:
            raise ValueError(
                "Random starts need a way to draw them: give start as a function (rng) -> array."
            )
        return Start("random", returned("start", objective.draw(rng), objective.first.shape))

    if init == "central":
        raise ValueError(
            "init='central' needs features, which a FunctionProblem lacks: use 'auto' or n_starts."
        )
    if isinstance(init, Start):
        first = init
    elif init == "zeros":
        first = Start(init, np.zeros(objective.first.shape))
    else:
        first = drawn() if objective.draw or init == "random" else Start("given", objective.first)
    if init == "average":
        plain = replace(objective, ranking=objective.ranking.averaged())
        first = Start("average", minimize(fastest(plain), plain.subproblem(plain.point(first.theta))).coef)
    return [first, *(drawn() for _ in range(n_starts or 0))]
