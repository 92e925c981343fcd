"""A first box that provably holds every point better than the best so far.

The penalty says nothing of the intercept, nor of anything when alpha = 0. So the space outside a cube
is ruled out piece by piece: each patch of the cube's surface, together with all that lies behind it.
"""

from collections.abc import Generator

import numpy as np

from ..._problems.linear import LinearObjective
from ..._support.types import Array
from .bounds import Bounds, Boxes, variables
from .incumbent import Incumbent

_MARGIN = 1.5  # a patch is worth cutting once the bound along its middle ray is this many times the cutoff
_MOST_DOUBLINGS = 40  # at 2^40 times the residuals, the rounding of scores starts to rival them
_MOST_PATCHES = 200_000  # more survive only if F stays low along some direction, so that cutting never ends
_MANY_PATCHES = 1_000  # with more, a larger cube is the cheaper way on: 40 times so with 7 coefficients


class UnboundedSearchError(ValueError):
    """F could not be shown to grow in every direction."""


def _has_flat_direction(objective: LinearObjective) -> bool:
    """Whether some change of the coefficients moves no score, and costs no penalty."""
    if objective.penalty.value(np.ones((1, objective.design.d))):
        return False
    X = objective.design.dense(slice(None))
    columns = np.column_stack([X, np.ones((len(X), int(objective.fit_intercept)))])
    sizes = np.linalg.norm(columns, axis=0)
    return not sizes.all() or np.linalg.matrix_rank(columns / sizes) < len(sizes)


def _beyond(bounds: Bounds, patches: Boxes, radius: float) -> Generator[float, None, Array]:
    found = [np.empty(0)]
    for first in range(0, len(patches.centre), bounds.batch):
        yield 0.0
        centre, half = patches.take(slice(first, first + bounds.batch))
        found.append(bounds.beyond(Boxes(radius * centre, radius * half)))
    return np.concatenate(found)


def _offer_far_points(best: Incumbent, theta: Array) -> None:
    """F can fall to 0 far away: if the kept rows are separable, or if a whole class can be set aside."""
    best.offer(theta)
    if best.objective.fit_intercept:
        for intercept in (theta[:, -1], -theta[:, -1]):
            best.offer(best.objective.flat(intercept).theta)


def first_box(bounds: Bounds, best: Incumbent) -> Generator[float, None, Boxes]:
    """Returns the box. Until then it yields 0, the only lower bound that is known."""
    if _has_flat_direction(best.objective):
        raise UnboundedSearchError(
            "global_minimum cannot bound the coefficients: the columns of X, with the intercept, are linearly "
            "dependent, and alpha=0. Drop the redundant columns, or use alpha > 0."
        )
    size = variables(best.objective)
    axes = np.vstack([np.eye(size), -np.eye(size)])
    patches = Boxes(axes, 1 - np.abs(axes))
    radius = (
        float(np.abs(best.objective.loss.response() - best.point.scores)[~best.point.aside].mean()) or 1.0
    )
    largest = radius * 2.0**_MOST_DOUBLINGS
    while radius < largest and len(patches.centre) <= _MOST_PATCHES:
        best.work["boxes"] += len(patches.centre)
        patches = patches.take((yield from _beyond(bounds, patches, radius)) < best.cutoff)
        if not len(patches.centre):
            return Boxes(np.zeros((1, size)), np.full((1, size), radius))
        rays = yield from _beyond(bounds, Boxes(patches.centre, 0 * patches.half), radius)
        too_near = rays.min() < _MARGIN * best.cutoff
        if too_near:
            _offer_far_points(best, bounds.theta(radius * patches.centre[rays.argmin()]))
        else:
            patches = patches.halved()
        if too_near or len(rays) > _MANY_PATCHES:
            radius *= 2
    raise UnboundedSearchError(
        "global_minimum cannot bound the coefficients, because F could not be shown to grow in every direction. "
        "With alpha=0 that happens when the kept rows are all but separable: use "
        "alpha > 0. Otherwise lower m to below the size of each class."
    )
