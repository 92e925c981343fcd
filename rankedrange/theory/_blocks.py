"""The verifier's own arithmetic on Dask data, block by block. It shares no selection with the solver.

Each block sorts its losses. Thresholds come from bisection on the weight above a trial value, and a range's
sum is found twice: from the sorted losses between its thresholds, and from Lemma 1's form at them.
"""

from typing import Any, NamedTuple

import numpy as np

from .._dask import blocks, cluster
from .._dask.table import Targets, weights_of
from .._support.types import Array
from ._reference import Reference, Terms, block_losses, penalty_of
from ._report import RECOMPUTED, TIE, Check, judged, misplaced, outside_minimisers

_WAYS = 1024  # that a bracket is split in each round


class _Block(NamedTuple):
    losses: Array
    rounding: Array
    weights: Array
    members: list[Array]  # the rows of each group, the least loss first


def _block(X: Any, targets: Targets, terms: Terms, W: Array, b: Any, by_class: bool) -> _Block:
    y = targets.y if terms.classes is None else terms.classes[targets.y]
    losses, rounding = block_losses(terms, blocks.numbers(X), y, W, b) if len(y) else np.empty((2, 0))
    order = np.argsort(losses)
    groups = [order[targets.y[order] == c] for c in range(len(terms.classes))] if by_class else [order]
    return _Block(losses, rounding, weights_of(targets), groups)


def _above(block: _Block, trials: Array) -> Array:
    """For each group and each trial value, the weight of the larger losses."""
    tails = (np.append(block.weights[rows][::-1].cumsum()[::-1], 0) for rows in block.members)
    places = (np.searchsorted(block.losses[rows], trials, "right") for rows in block.members)
    return np.array([tail[place] for tail, place in zip(tails, places, strict=True)])


def _sums(block: _Block, lam: float, hats: Array) -> Array:
    """For each group: the sum and weight strictly between the thresholds, that from the upper, and two clipped sums."""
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


class BlockReference:
    """F and the thresholds at given coefficients. `lam` and each of `hats` is the interval of Lemma 1's minimisers."""

    def __init__(self, problem: Any, coef: Array, intercept: Any) -> None:
        table, ranks = problem.function.table, problem.function.ranking
        self._limits = np.array([ranks.m]) if ranks.limits is None else ranks.limits
        options = {
            "terms": Terms.of(problem),
            "W": coef,
            "b": intercept,
            "by_class": ranks.limits is not None,
        }
        self._blocks = cluster.held(cluster.each(_block, table.X, table.targets, **options))
        *hats, self.lam = self._minimisers(ranks.size, 1e-12 * ranks.total)
        self.hats = np.where(self._limits[:, None] > 0, hats, np.inf)
        lam, tops = self.lam[1], np.maximum(self.hats[:, 1], self.lam[1])
        between, inside, upper, clipped, noise = cluster.reduced(
            cluster.each(_sums, self._blocks, lam=lam, hats=tops)
        ).T
        heights = np.where(np.isfinite(tops), tops - lam, 0)
        tied = (upper - self._limits) * (heights > 0)
        direct = between.sum() + tied @ (heights + lam) + (ranks.size - inside.sum() - tied.sum()) * lam
        lemma = ranks.size * lam + clipped.sum() - self._limits @ heights
        self._gap = abs(direct - lemma) / (abs(direct) + 1e-4 * (self._limits @ heights) + 1e-300)
        value = direct / ranks.size + penalty_of(problem, coef)
        self.reference = Reference(
            np.empty(0), float(value), None, np.zeros(1), noise.sum() / ranks.size + 1e-300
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
            above = cluster.reduced(cluster.each(_above, self._blocks, trials=bits.view(float)))
            rest = np.maximum(above[:, -1] - self._limits[:, None, None], 0).sum(axis=0)
            enough = np.array([*(above[g, g] for g in range(len(above))), rest]) <= amounts[..., None]
            low = np.where(enough, low[..., None], bits).max(axis=-1)
            high = np.where(enough, bits, high[..., None]).min(axis=-1)
            low = np.minimum(low, high - 1)
        return high.view(float)

    def lemma1(self) -> Check:
        reason = "The sum of the sorted range against Lemma 1's form, over all blocks."
        return judged("lemma1", self._gap <= 1e-9, self._gap, reason)

    def thresholds(self, lam: float, lam_hat: float) -> Check:
        hat, F = self.hats.min(axis=0), self.reference.objective
        residual = outside_minimisers([(lam, self.lam), (lam_hat, hat)], F, self.reference.noise)
        if not residual <= RECOMPUTED:
            return misplaced(residual)
        if hat[1] - self.lam[1] <= TIE * abs(F):
            reason = (
                f"lam_hat = {hat[1]:.4g} is not above lam = {self.lam[1]:.4g}: the losses between them tie."
            )
            return Check("thresholds", "degenerate", residual, reason)
        return judged(
            "thresholds",
            True,
            residual,
            f"Both are minimisers, and lam_hat = {hat[1]:.4g} > lam = {self.lam[1]:.4g}.",
        )

    def agrees(self, losses: Any, aside: Any, sizes: list[int]) -> bool:
        """Whether these lazy vectors are the losses, and mark the rows that fit in m whole."""
        lined_up = (
            blocks.aligned(name, *cluster.measured(blocks.vector_blocks(name, v)), sizes)
            for name, v in (("losses", losses), ("set_aside", aside))
        )
        slack = RECOMPUTED * abs(self.reference.objective)
        found = np.array(
            cluster.gathered(
                cluster.each(_agreement, self._blocks, *lined_up, hats=self.hats[:, 1], slack=slack)
            )
        )
        short = self._limits - found[..., 1].sum(axis=0)
        return not found[..., 0].any() and bool(
            ((-1e-9 * self._limits <= short) & (short < found[..., 2].max(axis=0) + 1e-300)).all()
        )
