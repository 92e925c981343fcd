"""Lower bounds on F over many boxes of coefficients at once, for problems with one score a row.

All rest on one fact: F never falls when a row's loss rises. So any lower bounds on the losses may
stand in for them. Arrays have one line for each box.
"""

import itertools
from typing import NamedTuple

import numpy as np

from ..._data.distance import nonzero_medians
from ..._losses.base import ConvexLoss
from ..._problems.linear import LinearObjective
from ..._problems.points import RowPoint
from ..._support.types import Array

_BATCH = 400_000  # numbers in the largest array of one batch: enough to hide Python, and still in cache
_GROSS = 20  # times its column's median deviation, beyond which an entry would flatten the rest
_FLATTEST = 1e-8  # a direction is stretched at most by the inverse of this, so that rounding stays harmless


class Boxes(NamedTuple):
    """Centres and half-widths, each (boxes, variables)."""

    centre: Array
    half: Array

    def take(self, which: Array | slice) -> "Boxes":
        return Boxes(self.centre[which], self.half[which])

    def halved(self) -> "Boxes":
        """Each cut across its longest side: all the lower halves, then all the upper ones."""
        shift = self.half / 2 * np.eye(self.half.shape[1])[self.half.argmax(axis=1)]
        return Boxes(
            np.vstack([self.centre - shift, self.centre + shift]), np.tile(self.half - shift, (2, 1))
        )


def variables(objective: LinearObjective) -> int:
    return objective.design.d + objective.fit_intercept


def _whitening(objective: LinearObjective, typical: Array) -> Array:
    """(variables, d + 1) directions that move the scores of the `typical` rows equally and independently."""
    middle = np.median(typical, axis=0) * objective.fit_intercept
    reach = _GROSS * nonzero_medians(np.abs(typical - middle))
    typical = np.clip(typical, middle - reach, middle + reach)
    d, centre = objective.design.d, typical.mean(axis=0) * objective.fit_intercept
    ridge = np.sqrt(objective.penalty.ridge) * np.eye(d)
    stacked = np.vstack([(typical - centre) / np.sqrt(len(typical)), ridge])
    scale = np.linalg.norm(stacked, axis=0)
    scale[scale == 0] = 1
    _, spread, axes = np.linalg.svd(stacked / scale, full_matrices=False)
    weights = (axes.T / np.maximum(spread, _FLATTEST)) @ axes / scale
    basis = np.block([[weights, -weights @ centre[:, None]], [np.zeros(d), 1]])
    return basis[: variables(objective)]


class Bounds:
    """F in whitened coordinates z around a point, where cubes fit it best: theta = origin + z @ basis."""

    def __init__(self, objective: LinearObjective, around: RowPoint) -> None:
        X = objective.design.dense(slice(None))
        self._objective, self._origin, self._scores = objective, around.theta[0], around.scores[:, 0]
        self._basis = _whitening(objective, X[~around.aside])
        self._moves = self._basis[:, :-1] @ X.T + self._basis[:, -1:]  # of each score, by each coordinate
        self._corners = np.array(list(itertools.product((-1.0, 1.0), repeat=len(self._basis))))
        self.batch = max(_BATCH // (len(self._corners) * len(X)), 1)

    def theta(self, z: Array) -> Array:
        return (self._origin + z @ self._basis)[None]

    # The next three are all that the search knows of the range and the penalty.

    def _range_mean(self, losses: Array) -> Array:
        """Along the last axis, which holds all rows or only the `_leading` ones. Sorts them in place."""
        rows, length = self._objective.ranking, losses.shape[-1]
        losses.sort()
        return losses[..., length - rows.k : length - rows.m].sum(axis=-1) / rows.size

    def _leading(self, losses: Array) -> Array:
        """The rows ranked 1 to k. The range's mean of any values on these rows alone is concave in them."""
        k = int(self._objective.ranking.k)
        return np.argpartition(-losses, k - 1)[:, :k]

    def _penalty(self, weights: Array) -> tuple[Array, Array]:
        """Values and gradients. The bounds need it to be convex, and to grow with each weight's size."""
        return self._objective.penalty.values(weights), self._objective.penalty.gradient(weights)

    def _losses(self, scores: Array) -> tuple[Array, Array]:
        """Values and slopes."""
        loss = self._objective.loss.subset(np.tile(np.arange(scores.shape[1]), len(scores)))
        assert isinstance(loss, ConvexLoss)
        values, slopes = loss.values(scores.reshape(-1, 1)), loss.gradient(scores.reshape(-1, 1))[:, 0]
        return values.reshape(scores.shape), (slopes * (values > 0)).reshape(scores.shape)

    def _least_losses(self, ends: Array, side: Array) -> Array:
        """Bounds on the losses of all scores up to `ends` (side 1), or down to them (side -1).

        A convex loss that still falls at the end is least there. Of any other, only 0 is known.
        """
        values, slopes = self._losses(ends)
        return np.where((side * slopes <= 0) & (values > 0), values, 0)

    def _weights(self, boxes: Boxes) -> tuple[Array, Array]:
        """Each weight's move from the origin to the centre, and how much further it can go in the box."""
        return boxes.centre @ self._basis[:, :-1], boxes.half @ np.abs(self._basis[:, :-1])

    def _by_tangents(self, half: Array, losses: Array, slopes: Array, weights: Array) -> Array:
        """With tangents at the centre for the leading losses and the penalty, F is concave: least at a corner."""
        rows = self._leading(losses)
        losses, slopes = (np.take_along_axis(values, rows, axis=1) for values in (losses, slopes))
        steps = self._corners * half[:, None]
        tangents = steps @ (self._moves.T[rows] * slopes[..., None]).mT
        tangents += losses[:, None]
        penalty, gradients = self._penalty(weights)
        rises = (steps @ (gradients @ self._basis[:, :-1].T)[..., None])[..., 0]
        bounds = (self._range_mean(tangents) + rises).min(axis=1) + penalty
        return np.where(np.isfinite(tangents.sum(axis=(1, 2))), bounds, 0)

    @np.errstate(all="ignore")
    def within(self, boxes: Boxes, cutoff: float) -> tuple[Array, Array]:
        """A lower bound on F in each box, and F at its centre.

        Giving each row its least loss in the box rules out large, far boxes. Tangents cost more, but their
        error shrinks with the square of the width; they are tried on boxes still below the `cutoff`.
        """
        scores, (move, spread) = self._scores + boxes.centre @ self._moves, self._weights(boxes)
        (losses, slopes), weights = self._losses(scores), self._origin[:-1] + move
        downhill, reach = -np.sign(slopes), boxes.half @ np.abs(self._moves)
        least = self._least_losses(scores + downhill * reach, downhill)
        bounds = self._range_mean(least) + self._penalty(np.maximum(np.abs(weights) - spread, 0))[0]
        left = bounds < cutoff
        tighter = self._by_tangents(boxes.half[left], losses[left], slopes[left], weights[left])
        bounds[left] = np.fmax(bounds[left], tighter)
        return bounds, np.nan_to_num(self._range_mean(losses) + self._penalty(weights)[0], nan=np.inf)

    @np.errstate(all="ignore")
    def beyond(self, boxes: Boxes) -> Array:
        """A lower bound on F in each box and its shadow: all t z, with z in the box and t >= 1."""
        move, spread = boxes.centre @ self._moves, boxes.half @ np.abs(self._moves)
        outward = np.sign(move)
        least = self._least_losses(self._scores + move - outward * spread, -outward)
        least[np.abs(move) < spread] = 0  # these scores go off both ways
        move, spread = self._weights(boxes)
        nearest = np.sign(move) * (self._origin[:-1] + move) - spread
        smallest = np.where(np.abs(move) < spread, 0, np.maximum(nearest, 0))
        return self._range_mean(least) + self._penalty(smallest)[0]
