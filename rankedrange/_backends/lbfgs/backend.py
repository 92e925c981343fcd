"""The L-BFGS backend: its settings, its steps on a subproblem, and their cuts.

The cuts are the loss's own tangents. They prove a gap of about |gradient|^2 / (2 alpha), which is known at every step
for nothing. The bound itself costs passes, so it is offered only once that forecast is low enough.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from ..._data.scores import Scores
from ..._losses.labels import Pairs
from ..._problems.linear import LinearObjective, LinearSubproblem
from ..._problems.objective import Objective
from ..._problems.subproblem import Evaluation
from ..._support import checks, memory
from ..._support.types import Array
from .. import flows
from ..base import BuiltIn, unless_in_memory, unless_linear
from ..bound import Cuts, levelling_factors
from ..driver import NEGLIGIBLE, Goal, Outcome, Progress, Watch, drive
from .minimizer import SHORTEST
from .variables import Variables, losses_and_slopes, values_and_gradients

_PAUSE = 12  # passes, after which the rows and labels are worth ranking again
_FINER = 4  # by which the forecast must fall after a bound that was too weak, and the smoothing when it is to blame


@dataclass(frozen=True)
class LBFGS(BuiltIn):
    """Solve each subproblem by preconditioned L-BFGS, in blocks of rows.

    It takes the smooth losses without an L1 penalty, and holds no scores: it is the backend for
    `TKMLProblem(loss="smooth")` with many labels.

    Parameters
    ----------
    max_passes : int
        The most passes over the rows for one subproblem.

    Examples
    --------
    >>> import rankedrange as rr
    >>> problem = rr.AoRRProblem(*rr.datasets.load("monk"), m=0.1)
    >>> rr.solve(problem, rr.LBFGS(), random_state=0).backend
    'lbfgs'
    """

    name: ClassVar[str] = "lbfgs"
    _finest_gap: ClassVar[float] = 1e-3

    max_passes: int = 1000

    def __post_init__(self) -> None:
        checks.integer("max_passes", self.max_passes, 2)

    def _refusal(self, objective: Objective) -> str | None:
        if not isinstance(objective, LinearObjective):
            return unless_in_memory(self.name, objective) or unless_linear(self.name, objective)
        if objective.loss.has_kinks or objective.penalty.has_lasso:
            return "backend='lbfgs' takes neither a loss with kinks nor an L1 penalty. Use backend='sgd'."
        return None

    def _minimize(
        self, subproblem: LinearSubproblem, goal: Goal, watch: Watch, rng: np.random.Generator
    ) -> Outcome:
        method = subproblem.descent.keep(self, lambda: _Method(subproblem.objective))
        start = subproblem.evaluate(subproblem.first)
        return drive(method.steps(subproblem, start, goal), subproblem, start, goal, self.max_passes, watch)


class _Method:
    """What it has learnt of the curvature lasts from one subproblem to the next."""

    def __init__(self, objective: LinearObjective) -> None:
        self._variables, self._penalty, self._mu = Variables(objective), objective.penalty, np.inf
        self._batch = self._variables.batch(np.zeros((1, self._variables.size)), longest=1.0)

    def _forecast(self) -> float:
        """Of the gap that the gradient leaves. Without a penalty there is no bound to wait for."""
        if not self._penalty.has_ridge:
            return 0.0
        return (
            float(
                (np.square(self._variables.in_weights(self._batch.gradient[0])) / self._penalty.ridge).sum()
            )
            / 2
        )

    def steps(self, subproblem: LinearSubproblem, start: Evaluation, goal: Goal) -> Iterator[Progress]:
        variables, batch, passes, trusted = self._variables, self._batch, 0, np.inf
        # Rounding a ranking over a width mu costs about mu^2.
        self._mu = min(self._mu, np.sqrt(NEGLIGIBLE * goal.gap) * start.value / _FINER)
        surrogate = _Surrogate(subproblem, variables, self._mu)
        batch.x[:] = variables.locate(start.theta)
        batch.restart()
        while batch.lengths[0] >= SHORTEST:
            batch.step(surrogate, np.arange(1))
            passes, theta, value = passes + 1, variables.theta(batch.x[0]), batch.values[0]
            is_slow, allowed = not batch.gains[0] > goal.negligible(value), goal.allowed(value)
            forecast = self._forecast() if is_slow else np.inf
            may_prove = forecast <= min(allowed - surrogate.smoothing_gap, trusted) and is_slow
            cuts = partial(surrogate.cuts, theta)
            yield Progress(
                theta, value + surrogate.sharpening, 1, cuts, may_prove, is_slow or passes >= _PAUSE
            )
            if may_prove and not forecast:
                return
            trusted = forecast / _FINER if may_prove else trusted
            if surrogate.smoothing_gap > max(allowed / 2, forecast):
                self._mu = surrogate.mu = surrogate.mu / _FINER
                batch.restart()


class _Surrogate:
    """A subproblem with its ranking's kinks rounded off over the width `mu`. That also gives shares for a proof."""

    def __init__(self, subproblem: LinearSubproblem, variables: Variables, mu: float) -> None:
        self._subproblem, self._variables, self.mu = subproblem, variables, mu
        self._shares = subproblem.weights  # of the rows, where it was last evaluated
        # There: what the rounding adds to the duality gap, what undoing it adds to the value, and what it adds to the
        # sum of the losses times their shares.
        self.smoothing_gap = self.sharpening = self._added = 0.0

    def _ranked(self, losses: Array) -> Array:
        """Takes and gives a batch of one."""
        rows, divisor = self._subproblem.top.rows, self._subproblem.divisor
        smoothed = self._subproblem.top.smoothing().at_best_lam(losses[0, rows], self.mu)
        self._shares = np.zeros(losses.shape[1])
        self._shares[rows] = smoothed.shares * min(self._subproblem.count / smoothed.shares.sum(), 1)
        self.smoothing_gap = smoothed.gap / divisor
        self.sharpening = (smoothed.sharp - smoothed.value) / divisor
        self._added = smoothed.value - float(self._shares @ losses[0])
        return self._shares[None] / divisor

    def __call__(self, x: Array, which: Array) -> tuple[Array, Array]:
        subproblem, divisor, theta = self._subproblem, self._subproblem.divisor, self._variables.thetas(x)
        shares = self._shares[None] / divisor if subproblem.top.takes_all else self._ranked
        value, gradient = values_and_gradients(subproblem.objective, subproblem.loss, theta, shares)
        if subproblem.has_linear_term:
            gradient -= subproblem.linear_term / divisor
        return value + (self._added - subproblem.tangents_at(theta)) / divisor, self._variables.gradient(
            gradient
        )

    def cuts(self, theta: Array) -> Cuts:
        """From the tangents and the shares at `theta`."""
        subproblem = self._subproblem
        if not subproblem.top.takes_all:
            self._ranked(subproblem.loss.values(subproblem.objective.scores(theta))[None])
        is_paired = isinstance(subproblem.loss, Pairs) and not subproblem.has_linear_term
        return (_cuts_in_blocks if is_paired else _cuts_of_rows)(subproblem, theta, self._shares)


def _cuts_of_rows(subproblem: LinearSubproblem, theta: Array, shares: Array) -> Cuts:
    rows = np.flatnonzero(shares)
    loss = subproblem.loss.subset(rows)
    scores = Scores(subproblem.objective.design, theta)[rows]
    shares = shares[rows]
    slopes = loss.gradient(scores)
    if subproblem.objective.fit_intercept:
        slopes *= levelling_factors(slopes * shares[:, None], subproblem.linear_term[:, -1])[:, None]
    heights, slopes = loss.minorant(scores, slopes, 0.0)  # higher than the scaled tangents, to first order
    return Cuts.of_rows(subproblem, theta, rows, shares, shares * heights, slopes * shares[:, None])


def _thinned_heights(losses: Array, dropped: Array, overlap: Array) -> Array:
    """A cut lies below the loss by the relative entropy of its probabilities to the tangent's.

    That of the pairs is at most -overlap, as log(kept) <= kept - 1. The tangent leaves exp(-loss) on no pair.
    """
    unpaired = np.exp(-losses) + dropped
    gap = unpaired * (np.log(unpaired, where=dropped > 0, out=-losses) + losses)
    return losses - gap + overlap


def _cuts_in_blocks(subproblem: LinearSubproblem, theta: Array, shares: Array) -> Cuts:
    """For the smooth top-k loss, levelled by `flows`. It takes two passes, or without an intercept one."""
    objective, labels, z = subproblem.objective, len(theta), np.zeros(len(theta))
    if objective.fit_intercept and 8 * labels**2 <= memory.usable_bytes() / 2:  # or else they prove nothing
        table = np.zeros((labels, labels))
        for rows, _, slopes in losses_and_slopes(subproblem.loss, Scores(objective.design, theta)):
            true, rivals = flows.sides(slopes[:, 0], shares[rows])
            present = np.flatnonzero(np.diff(true.indptr))
            table[present] += true[present] @ rivals
        z = flows.levelled(table)
        del table
    height, total, gradient = 0.0, 0.0, np.zeros(theta.shape, order="F")
    for rows, (losses,), slopes in losses_and_slopes(subproblem.loss, Scores(objective.design, theta)):
        thinned, dropped, overlap = flows.thinned(slopes[:, 0], z)
        height += float(shares[rows] @ _thinned_heights(losses, dropped, overlap))
        total -= float(shares[rows] @ np.expm1(-losses))
        thinned *= shares[rows, None]
        objective.design.subset(rows).add_to(gradient, thinned)
    return Cuts.merged(subproblem, theta, height, gradient, 2 * total)  # each flow is in two slopes
