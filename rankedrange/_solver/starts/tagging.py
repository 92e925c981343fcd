"""L-BFGS on one model of many labels. A batch of them, or the scores of even one, would not fit in memory."""

from dataclasses import dataclass

import numpy as np

from ..._backends.lbfgs import LBFGS
from ..._backends.lbfgs.blockwise import Blockwise
from ..._backends.lbfgs.metric import Metric
from ..._backends.lbfgs.minimizer import Batch
from ..._losses.base import Loss
from ..._losses.labels import Binary, Softmax
from ..._losses.tkml import UNSEEN, as_top_k
from ..._problems.linear import LinearObjective
from ..._problems.objective import Observer
from ..._support.threads import serial_blas
from ..._support.types import Array
from .polish import PLAIN_TRIALS, ROUGH, Polished, Polisher


class Minimization:
    """Of a loss of the objective's rows, in legs. A top-k loss ranks the labels afresh in every pass."""

    def __init__(
        self,
        objective: LinearObjective,
        loss: Loss,
        theta: Array,
        mass: float = 1.0,
        mask: Array | None = None,
    ) -> None:
        """`mass` is how many labels' worth of slope a row has. A convex loss is averaged over the rows in `mask`."""
        rows, rough = objective.ranking, objective.replace(design=objective.design.rough())
        fixed = rows.normalised((objective.counted if mask is None else mask)[None])[0]
        shares = fixed if loss.convex or rows.is_average else lambda losses: rows.shares(losses[None])[0]
        with serial_blas():
            metric = Metric(objective, mass * objective.loss.curvatures(rows))
        self._function = Blockwise(objective, metric, theta, lambda at: rough.gradient(loss, at, shares))
        self._batch = metric.batch()

    def advance(self, tol: float, passes: int, observe: Observer | None = None) -> Array:
        with serial_blas(), np.errstate(all="ignore"):
            return self._function.theta(self._batch.descend(self._function, tol, passes - 1, observe).x[0])


def plain_fit(
    objective: LinearObjective, binary: bool = False, mask: Array | None = None, start: Array | None = None
) -> Minimization:
    """Softmax regression, or a logistic regression for each label; by default from the labels' frequencies."""
    shares = as_top_k(objective.loss).frequencies(objective.ranking)
    if start is None:
        start, rare = objective.zeros(), UNSEEN / objective.ranking.n
        start[:, -1] = np.log((shares + rare) / (1 - binary * shares + rare)) * objective.fit_intercept
    loss = (Binary if binary else Softmax)(as_top_k(objective.loss).marks)
    return Minimization(objective, loss, start, shares.sum() if binary else 1, mask)


def top_k_fit(objective: LinearObjective, theta: Array) -> Minimization:
    return Minimization(objective, objective.loss, theta)


@dataclass(frozen=True, eq=False)
class OneAtATime(Polisher):
    """A row x is theta, flattened."""

    objective: LinearObjective
    observe: Observer | None = None

    def theta(self, x: Array) -> Array:
        return x.reshape(self.objective.loss.width, -1, order="F")

    def locate(self, theta: Array) -> Array:
        return theta.ravel("F")

    def plain_fits(self, masks: Array, trials: int = PLAIN_TRIALS) -> Array:
        fits = (plain_fit(self.objective, mask=mask).advance(ROUGH, trials, self.observe) for mask in masks)
        return np.array([self.locate(theta) for theta in fits])

    def subset_fits(self, count: int, rng: np.random.Generator, leader: Array | None) -> Array:
        halves = np.array([rng.permutation(self.objective.design.n) % 2 == 0 for _ in range(count)])
        return self.plain_fits(halves)

    def polished(self, x: Array, tol: float, trials: int, batch: Batch | None = None) -> Polished:
        """The hinge's are left as they are, since its steps on active labels cost far less than a pass."""
        objective, thetas = self.objective, [self.theta(row) for row in x]
        if LBFGS.takes(objective):  # no more roughly than the backend, which ranks the labels less often
            tol = min(tol, LBFGS().default_tol(objective))
            thetas = [top_k_fit(objective, theta).advance(tol, trials, self.observe) for theta in thetas]
        values = [objective.point(theta).objective for theta in thetas]
        return Polished(np.array([self.locate(theta) for theta in thetas]), np.array(values))
