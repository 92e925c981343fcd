"""The verifier's own arithmetic on Dask data, block by block. It shares no selection with the solver.

Each block sorts its losses. Thresholds come from bisection on the weight above a trial value, and a range's
sum is found twice: from the sorted losses between its thresholds, and from Lemma 1's form at them.
"""

from typing import NamedTuple

import numpy as np

from .._dask import blocks, cluster
from .._dask.table import Targets, weights_of
from .._problems.aorr import AoRRProblem
from .._problems.base import objective_of
from .._solver.result import Result
from .._support.types import Array, Coefficients, Intercept, Matrix
from . import _figures as figures
from ._ranks import SLIVER, Range, Ranked, Thresholds
from ._reference import Terms, Value, block_losses, least_loss, loss_cap, penalty_of
from ._report import RECOMPUTED, Check

_WAYS = 1024  # the parts that a bracket is split into, in each round


class _Block(NamedTuple):
    losses: Array
    rounding: Array
    weights: Array
    members: list[Array]  # the rows of each group that has its own m, the least loss first


def _block(X: Matrix, targets: Targets, terms: Terms, W: Array, b: Intercept, classes: int) -> _Block:
    y = targets.y if terms.classes is None else terms.classes[targets.y]
    losses, rounding = block_losses(terms, blocks.numbers(X), y, W, b) if len(y) else np.empty((2, 0))
    order = np.argsort(losses)
    groups = [order[targets.y[order] == c] for c in range(classes)] if classes else [order]
    return _Block(losses, rounding, weights_of(targets), groups)


def _above(block: _Block, trials: Array) -> Array:
    """For each group and each trial value, the weight of the larger losses."""
    tails = (np.append(block.weights[rows][::-1].cumsum()[::-1], 0) for rows in block.members)
    places = (np.searchsorted(block.losses[rows], trials, "right") for rows in block.members)
    return np.array([tail[place] for tail, place in zip(tails, places, strict=True)])


def _sums(block: _Block, lam: float, hats: Array) -> Array:
    """Five figures for each group.

    They are the sum and the weight of the losses strictly between the thresholds, the weight from the upper one on,
    the sum of the losses clipped to them less lam, and the rounding in the range.
    """
    found = []
    for rows, hat in zip(block.members, hats, strict=True):
        s, w = block.losses[rows], block.weights[rows]
        inside = (lam < s) & (s < hat)
        noise = (w * block.rounding[rows])[(lam <= s) & (s <= hat)].sum()
        found.append(
            [
                (w * s)[inside].sum(),
                w[inside].sum(),
                w[s >= hat].sum(),
                (w * (s.clip(lam, hat) - lam)).sum(),
                noise,
            ]
        )
    return np.array(found)


def _agreement(block: _Block, losses: Array, aside: Array, hats: Array, slack: float) -> Array:
    """The rows whose reported loss or mark is wrong; and for each group, the weight marked and the most in one row."""
    room = block.rounding + RECOMPUTED * block.losses + slack
    wrong, weights = np.count_nonzero(~(np.abs(losses - block.losses) <= room)), []
    for rows, hat in zip(block.members, hats, strict=True):
        s, w, marked = block.losses[rows], block.weights[rows], aside[rows]
        wrong += np.count_nonzero(np.where(marked, s + room[rows] < hat, (s - room[rows] > hat) & (w > 0)))
        weights.append([w[marked].sum(), w.max(initial=0)])
    return np.column_stack([np.full(len(weights), wrong), weights])


def _responses(block: _Block, nudged: _Block, hats: Array, window: float) -> Array:
    """For each group: the least change, and minus the greatest, among the losses that tie with its lam_hat."""
    found = []
    for rows, hat in zip(block.members, hats, strict=True):
        tied = rows[(np.abs(block.losses[rows] - hat) <= window) & (block.weights[rows] > 0)]
        change = nudged.losses[tied] - block.losses[tied]
        found.append([change.min(initial=np.inf), -change.max(initial=-np.inf)])
    return np.array(found)


class InBlocks:
    """The verifier's own view of a model, on Dask data. Ties are found there, but can only be searched."""

    ranks: Ranked | None = None

    def __init__(self, problem: AoRRProblem, coef: Array, intercept: Intercept) -> None:
        self._problem, self._table, ranks = problem, objective_of(problem).table, Range.of(problem)
        self._limits, size = np.array(list(ranks.limits.values())), ranks.size
        self._blocks = cluster.held(self._lazy_blocks(coef, intercept))
        *hats, lams = self._minimisers(size, SLIVER * self._table.total)
        self._hats = np.where(self._limits[:, None] > 0, hats, np.inf)
        named = zip(ranks.limits.items(), self._hats, strict=True)
        self.thresholds = Thresholds(tuple(lams), {name: tuple(hat) for (name, m), hat in named if m})

        lam, tops = lams[1], np.maximum(self._hats[:, 1], lams[1])
        between, inside, upper, clipped, noise = cluster.map_reduce(_sums, self._blocks, lam=lam, hats=tops).T
        heights = np.where(np.isfinite(tops), tops - lam, 0)
        tied = (upper - self._limits) * (heights > 0)
        direct = between.sum() + tied @ (heights + lam) + (size - inside.sum() - tied.sum()) * lam
        lemma = size * lam + clipped.sum() - self._limits @ heights
        self._lemma_gap = abs(direct - lemma) / (abs(direct) + 1e-4 * (self._limits @ heights) + 1e-300)
        F = float(direct / size + penalty_of(problem, coef))
        capped = F
        if problem.classes is None and (cap := self._cap(size)) < tops[0]:
            rising = cluster.map_reduce(_sums, self._blocks, lam=min(lam, cap), hats=np.array([cap]))[0, 3]
            capped = min(lam, cap) + (rising - ranks.m * max(cap - lam, 0)) / size + penalty_of(problem, coef)
        self.value = Value(F, max(capped - least_loss(problem), 0), noise.sum() / size + 1e-300)

    def _cap(self, size: float) -> float:
        """`loss_cap`, with the constant model's loss taken from a sample of the rows."""
        kept, sample = self._table.total - self._limits.sum(), objective_of(self._problem).in_memory
        medians = (self._minimisers(amount / 2, 0.0)[-1, 0] for amount in (size, kept))
        return loss_cap(self._problem, sample.loss.y[:, 0], *medians)

    def _lazy_blocks(self, W: Array, b: Intercept) -> cluster.Blocks:
        terms, classes = Terms.of(self._problem), len(self._problem.class_m or ())
        return cluster.each(
            _block, self._table.X, self._table.targets, terms=terms, W=W, b=b, classes=classes
        )

    def _minimisers(self, size: float, sliver: float) -> Array:
        """For each limit, then the range: the least values with at most, and with less than, that weight above."""
        amounts = np.append(self._limits, size)[:, None] + [sliver, -sliver]
        low, high = np.full(amounts.shape, -1), np.full(amounts.shape, np.array(np.inf).view(np.int64))
        while (high - low > 1).any():
            bits = np.minimum(
                low[..., None] + ((high - low - 1) // _WAYS + 1)[..., None] * np.arange(1, _WAYS + 1),
                high[..., None],
            )
            above = cluster.map_reduce(_above, self._blocks, trials=bits.view(float))
            rest = np.maximum(above[:, -1] - self._limits[:, None, None], 0).sum(axis=0)
            enough = np.array([*(above[g, g] for g in range(len(above))), rest]) <= amounts[..., None]
            low = np.where(enough, low[..., None], bits).max(axis=-1)
            high = np.where(enough, bits, high[..., None]).min(axis=-1)
            low = np.minimum(low, high - 1)
        return high.view(float)

    def objective_at(self, coef: Array, intercept: Intercept) -> float:
        return InBlocks(self._problem, coef, intercept).value.objective

    def figures(self, result: Result) -> list[Check]:
        agrees = result.lacks_rows or self._agrees(result.losses, result.set_aside)
        return [
            figures.lemma1(self._lemma_gap),
            figures.thresholds(result, self.thresholds, self.value),
            figures.objective(result, self.value, agrees),
        ]

    def has_ties(self, nudged: list[Coefficients], window: float) -> bool:
        """Whether rows tie at rank m that are not equal, as their losses at these nearby points show."""
        close = self._hats[:, 0] >= self._hats[:, 1] - window
        if not (close & (self._limits > 0)).any():
            return False
        for coefficients in nudged:
            pairs = self._blocks, self._lazy_blocks(*coefficients)
            ends = cluster.gathered(cluster.each(_responses, *pairs, hats=self._hats[:, 1], window=window))
            if (-np.min(ends, axis=0).sum(axis=1)[close] > RECOMPUTED * window).any():
                return True
        return False

    def _agrees(self, losses: Array, aside: Array) -> bool:
        """Whether these lazy vectors are the losses, and mark the rows that fit in m whole."""
        lined_up = (
            blocks.aligned(name, *cluster.measured(blocks.vector_blocks(name, v)), self._table.sizes)
            for name, v in (("losses", losses), ("set_aside", aside))
        )
        slack = RECOMPUTED * self.value.size
        found = np.array(
            cluster.gathered(
                cluster.each(_agreement, self._blocks, *lined_up, hats=self._hats[:, 1], slack=slack)
            )
        )
        short = self._limits - found[..., 1].sum(axis=0)
        return not found[..., 0].any() and bool(
            ((-1e-9 * self._limits <= short) & (short < found[..., 2].max(axis=0) + 1e-300)).all()
        )
