"""From `init` and `n_starts` to the starts of a linear model. They are the same for every backend."""

import numpy as np

from ..._backends.choice import fastest
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._support.types import Array
from ..loop import Rules, descend
from . import centrality, draws
from .base import Plan, Start
from .search import Search
from .tagging import plain_fit

_PLAIN_TOL, _PLAIN_PASSES = 1e-5, 300


def _plain_model(objective: LinearObjective, plan: Plan, rng: np.random.Generator) -> Array:
    if objective.loss.in_blocks:
        return plain_fit(objective).advance(_PLAIN_TOL, _PLAIN_PASSES)
    plain = objective.averaged()
    backend, near = fastest(plain), plain.point(Search(plain, rng, None).auto(plan)[0].theta)
    return descend(plain, near, backend, Rules(backend.default_tol(plain), 1), rng).point.theta


def _named(objective: LinearObjective, init: str, plan: Plan, rng: np.random.Generator) -> Array:
    if init == "zeros":
        return objective.zeros()
    if init == "random":
        return draws.random_point(objective, rng)
    if init == "central":
        distances, kept = centrality.squared_distances(objective, rng), 1 - objective.ranking.trimmed_share
        objective = objective.on_rows(np.flatnonzero(centrality.nearest(objective, distances, kept)))
    return _plain_model(objective, plan, rng)


def linear_starts(
    objective: LinearObjective, plan: Plan, rng: np.random.Generator, observe: Observer | None
) -> list[Start]:
    if not objective.counted.all():
        objective = objective.on_rows(np.flatnonzero(objective.counted))
    if plan.init == "auto":
        return Search(objective, rng, observe).auto(plan)
    first = (
        plan.init
        if isinstance(plan.init, Start)
        else Start(plan.init, _named(objective, plan.init, plan, rng))
    )
    if not plan.n_starts or objective.convex:
        return [first]
    return [first, *Search(objective, rng, observe).random(plan.n_starts)]
