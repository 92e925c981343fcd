"""Variables in which a guess at the Hessian is the identity, and a linear model's value and gradient in them.

For each score the guess is  curvature * covariance + ridge,  where a rare label has less curvature than a common one.
A whitening makes the covariance diagonal, and turning it makes the ridge so too. Each score then needs only its own
scales. A row x holds one model. A batch of them shares each pass over X, whose scores are made in blocks of rows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..._data.scores import Scores, block_rows, score_blocks
from ..._data.whitening import Whitening, is_diagonal
from ..._losses.base import Loss
from ..._problems.linear import LinearObjective
from ..._support.sizes import COVARIANCE_ROWS
from ..._support.types import Array
from .minimizer import Batch

# Each row's weight for each model, (models, n): fixed, or as a function of their losses.
Shares = Array | Callable[[Array], Array]
_ROWS_PER_COLUMN = 5  # at least, in a sample that fixes a covariance


class Variables:
    """They are 0 at the objective's origin.

    `mass` is how many labels' worth of slope a row has. `aside` marks the rows that are set aside, if they are known.
    """

    def __init__(self, objective: LinearObjective, mass: float = 1.0, aside: Array | None = None) -> None:
        design, penalty, labels = objective.design, objective.penalty, objective.loss.width
        curvatures = mass * objective.loss.curvatures(objective.ranking)
        rows = np.flatnonzero(objective.counted if aside is None else objective.counted & ~aside)
        sample = rows[:: len(rows) // max(COVARIANCE_ROWS, _ROWS_PER_COLUMN * design.d) or 1]
        diagonal = is_diagonal(design.subset(sample), penalty, labels)
        ridge = penalty.ridge / curvatures.mean()
        rows = rows if diagonal else sample
        # Far rows that will be set aside must not flatten the very direction in which they lie.
        may_be_far = objective.ranking.trims and aside is None
        weights = objective.nearness(design.subset(rows)) if may_be_far else np.ones(len(rows))
        whitening = Whitening.of(design, rows, weights, ridge, objective.fit_intercept, diagonal)
        self.whitening = whitening.turned(ridge) if np.ptp(curvatures) and penalty.has_ridge else whitening
        ridges = np.append(self.whitening.hessian_diagonal(ridge), [0] * objective.fit_intercept)
        hessian = np.outer((1 - ridges).clip(0), curvatures) + ridges[:, None] * curvatures.mean()
        self._scales = (hessian**-0.5).astype(np.float32)  # (size, L)
        self._intercept = objective.loss.neutral() * objective.fit_intercept
        is_weight = np.arange(self.whitening.size) < self.whitening.rank
        self._penalised = np.repeat(is_weight, labels) if penalty.has_lasso else None
        self.size = self._scales.size

    def batch(self, x: Array, **first_step: float) -> Batch:
        return Batch.at(x, self._penalised, **first_step)

    def _whitened(self, x: Array) -> Array:
        """The whitening's own variables, with a row for each score of each model. One model's are a view."""
        size, labels = self._scales.shape
        return x.reshape(len(x), size, labels).transpose(0, 2, 1).reshape(len(x) * labels, size)

    def _flattened(self, V: Array) -> Array:
        """The inverse of `_whitened`."""
        size, labels = self._scales.shape
        return (
            V.reshape(len(V) // labels, labels, size).transpose(0, 2, 1).reshape(len(V) // labels, self.size)
        )

    def thetas(self, x: Array) -> Array:
        """The models in the rows of x, one under the other."""
        theta = self.whitening.theta(self._whitened(x * self._scales.ravel()))
        if self._intercept.any():
            theta[:, -1] += np.tile(self._intercept, len(x))
        return theta

    def theta(self, x: Array) -> Array:
        return self.thetas(x[None])

    def locate(self, thetas: Array) -> Array:
        """The inverse of `thetas`."""
        V = self.whitening.locate(thetas)
        if self.whitening.fit_intercept:
            V[:, -1] -= np.tile(self._intercept, len(V) // len(self._intercept))
        return self._flattened(V) / self._scales.ravel()

    def gradient(self, in_thetas: Array) -> Array:
        """Gradients in the models, as rows of gradients in x."""
        return np.ascontiguousarray(
            self._flattened(self.whitening.gradient(in_thetas)) * self._scales.ravel()
        )

    def in_weights(self, gradient: Array) -> Array:
        """One gradient in x, as one in the weights of centred features."""
        whitened = self._whitened(gradient[None] / self._scales.ravel())
        return self.whitening.unwhiten(whitened[:, : self.whitening.rank])


def losses_and_slopes(loss: Loss, all_scores: Array | Scores) -> Iterator[tuple[slice, Array, Array]]:
    """For each block of rows: its (models, rows) losses, and their (rows, models, L) slopes in place of scores."""
    for rows, scores in score_blocks(all_scores):
        slopes = scores.reshape(len(scores), -1, loss.width)
        yield rows, loss.subset(rows).of_many(slopes), slopes


def values_and_gradients(
    objective: LinearObjective, loss: Loss, thetas: Array, shares: Shares, known: Array | None = None
) -> tuple[Array, Array]:
    """Of the rows' losses times their shares, plus the penalty. Scores that are `known` spare a pass.

    Shares that depend on the losses cost one more, unless all scores fit in one block.
    """
    design, scores = objective.design, Scores(objective.design, thetas) if known is None else known.copy()
    if callable(shares) and known is None and design.n > block_rows(len(thetas)):
        shares = shares(np.hstack([losses for _, losses, _ in losses_and_slopes(loss, scores)]))
    values = objective.penalty.values(thetas[:, :-1]).reshape(-1, loss.width).sum(axis=1)
    gradients = np.zeros(thetas.shape, order="F")
    for rows, losses, slopes in losses_and_slopes(loss, scores):
        own = shares(losses) if callable(shares) else shares[:, rows]
        values += np.einsum("ij,ij->i", own, losses)
        slopes *= own.T[:, :, None]
        design.subset(rows).add_to(gradients, slopes.reshape(len(slopes), -1))
    return values, objective.with_penalty(gradients, thetas)
