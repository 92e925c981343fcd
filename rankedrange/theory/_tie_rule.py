"""One linear programme that bounds the subproblem of every choice of tied rows at once.

A bound needs positions on the segments of cuts, at which their gradients cancel the penalty's. A choice a, of how much
to set aside of each kind of tied row, shifts the gradient. In place of positions for each a, the programme seeks one
*rule*, positions = x + V a, that cancels the shift. It must stay within its limits for the worst a, which is a top sum,
and so linear by Lemma 1. Where no one rule does, the choices are split in two, and each half gets its own.

Any rule within the limits will do, so the programme is smoothed and given to L-BFGS, which on large ties is several
times as fast as an interior-point method. Its rule is a proposal: the limits are checked by sorting, and the bound is
then added up.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._problems.aorr import AoRRProblem
from .._problems.base import Problem
from .._problems.points import RowPoint
from .._support.types import Array, Intercept
from ._bound import LEVEL, least_rise, penalty_factors
from ._segments import Segments, segments_at
from ._ties import Ties

_WORK = 3e7  # entries of a rule, times the steps on it: about three seconds
_OVERHEAD = 2500  # what a step costs besides, in entries
_SMOOTHINGS, _STEPS = 0.1 / 3.0 ** np.arange(8), 150  # as shares of a segment, in turn, and the steps on each
_HOPELESS = 10  # times the smoothing: a rule that passes its limits by more will not come within them
_SLACK = 1e-10  # how far a position may pass its limits, by rounding
_WORST = 8  # the choices that are returned for a try, if no rule is found


class Region(NamedTuple):
    """The choices between `low` and `high` whose sum over each of the `pools` of kinds is its amount."""

    low: Array
    high: Array
    pools: list[tuple[Array, float]]

    def worst(self, values: Array) -> Array:
        """For each row of (functions, kinds) values, the choice with the largest sum of them."""
        choices, room = np.tile(self.low, (len(values), 1)), self.high - self.low
        for kinds, amount in self.pools:
            order = kinds[np.argsort(-values[:, kinds], axis=1)]
            reach = np.minimum(room[order].cumsum(axis=1), amount - self.low[kinds].sum())
            choices[np.arange(len(values))[:, None], order] += np.diff(reach, axis=1, prepend=0)
        return choices

    def largest(self, affine: Array) -> Array:
        """Of functions of the choice, each a row with its constant first."""
        return affine[:, 0] + (affine[:, 1:] * self.worst(affine[:, 1:])).sum(axis=1)

    def halves(self, kind: int) -> Iterator["Region"]:
        """Only the corners matter, and with whole weights they are whole."""
        is_whole = not (np.concatenate([self.low, self.high, [amount for _, amount in self.pools]]) % 1).any()
        middle, low, high = (self.low[kind] + self.high[kind]) / 2, self.low.copy(), self.high.copy()
        high[kind], low[kind] = (middle // 1, middle // 1 + 1) if is_whole else (middle, middle)
        for half in self._replace(low=low), self._replace(high=high):
            if all(half.low[kinds].sum() <= amount <= half.high[kinds].sum() for kinds, amount in self.pools):
                yield half


class Programme:
    """An affine function of the choice is a row of its constant and its coefficients. Each segment has one."""

    def __init__(self, problem: AoRRProblem, found: Segments, theta: Array, allowance: float) -> None:
        self._problem, self._theta = problem, theta
        sizes, has_segment = np.concatenate([tie.sizes for tie in found.ties]), found.tied.any(axis=1)
        self._cuts = np.vstack([found.free, (found.tied * sizes[:, None])[has_segment]])
        self._fixed = np.vstack([found.fixed, -found.lost]).T
        # The penalty gives each weight a segment too: the gradients that cost it its part of the allowance.
        (ridge, lasso), each = penalty_factors(problem), allowance / len(theta)
        is_zero = 2 * lasso * np.abs(theta) <= each / 2
        radius = np.sqrt(ridge * each) + lasso * is_zero
        least = ridge * theta + lasso * np.sign(theta) * ~is_zero - radius
        segments = np.vstack(
            [self._cuts, (np.eye(len(theta), len(theta) + 2) * 2 * radius[:, None])[radius > 0]]
        )
        self._ceilings = np.eye(1, len(sizes) + 1).repeat(len(segments), axis=0)
        self._ceilings[len(found.free) : len(self._cuts), 1:] = -np.diag(1 / sizes)[has_segment]
        # The equations: the gradient is 0, and the shares sum to 1. They are made orthonormal, with none repeated.
        wanted, unit = -self._fixed, np.abs(segments).sum(axis=0)
        wanted[:, 0] += np.append(-least, [1, 0])
        used = np.append(np.ones(problem.d, dtype=bool), [problem.fit_intercept, True, False]) & (unit > 0)
        left, singular, right = np.linalg.svd(segments.T[used] / unit[used, None], full_matrices=False)
        rank = np.count_nonzero(singular > LEVEL * singular.max(initial=0))
        self._A = right[:rank]
        self._b = left[:, :rank].T @ (wanted[used] / unit[used, None]) / singular[:rank, None]
        self.is_empty = not len(segments)
        self.stage_cost = (self._ceilings.size + _OVERHEAD) * _STEPS

    def proposals(self, region: Region) -> Iterator[Array]:
        """Rules that meet the equations, and keep ever further within their limits."""
        A, room, count = self._A, region.high - region.low, len(self._ceilings)
        pools = np.array([np.isin(np.arange(len(room)), kinds) * room for kinds, _ in region.pools])
        amounts = np.array([amount - region.low[kinds].sum() for kinds, amount in region.pools])
        # The part of each kind's room that the mean choice takes.
        part = (amounts / pools.sum(axis=1).clip(1e-300)) @ (pools > 0)
        centre = region.low + part * room
        pools = pools / np.linalg.norm(pools, axis=1, keepdims=True).clip(1e-300)
        # The variables are the rule from the mean choice, for each kind's whole room, and Lemma 1's lam in each limit.
        base, ceilings = (
            np.column_stack([each @ np.append(1, centre), each[:, 1:] * room])
            for each in (A.T @ self._b, self._ceilings)
        )
        scale = np.append(1, np.full(len(room), (1 + part @ (1 - part)) ** -0.5))

        def centred(z: Array) -> Array:
            free = z[: base.size].reshape(base.shape) * scale
            return base + free - A.T @ (A @ free)

        def soft_excess(z: Array, smoothing: float) -> tuple[float, Array]:
            rule = centred(z)
            limits = np.vstack([-rule, rule - ceilings])
            u = limits[:, 1:] - z[base.size :].reshape(2 * count, -1) @ pools * scale[1]
            root = np.sqrt(u * u + (2 * smoothing / len(room)) ** 2)  # in place of |u|
            excess = limits[:, 0] + u @ (1 / 2 - part) + root.sum(axis=1) / 2
            weights = np.exp((excess - excess.max()) / smoothing)
            slopes = (
                np.column_stack([weights, (u / root / 2 + (1 / 2 - part)) * weights[:, None]]) / weights.sum()
            )
            net = slopes[count:] - slopes[:count]
            gradient = np.append((net - A.T @ (A @ net)) * scale, -slopes[:, 1:] @ pools.T * scale[1])
            return excess.max() + smoothing * np.log(weights.sum()), gradient

        z = np.append(np.eye(1, len(scale)).repeat(count, axis=0) / 2, np.zeros(2 * count * len(pools)))
        for smoothing in _SMOOTHINGS:
            options = {"maxiter": _STEPS, "maxcor": 5, "ftol": 0, "gtol": 0}
            z = minimize(soft_excess, z, (smoothing,), "L-BFGS-B", jac=True, options=options).x
            slopes = centred(z)[:, 1:] / np.where(room > 0, room, np.inf)
            yield (rule := np.column_stack([centred(z)[:, 0] - slopes @ centre, slopes]))
            if region.largest(self.excesses(rule)).max() > _HOPELESS * smoothing:
                return

    def excesses(self, rule: Array) -> Array:
        """The affine functions that must not be positive."""
        return np.vstack([-rule, rule - self._ceilings])

    def bound(self, rule: Array, region: Region) -> float:
        """What the rule proves of every choice in the region. The penalty's own segments are no part of that."""
        count = len(self._cuts)
        if region.largest(self.excesses(rule)).reshape(2, -1)[:, :count].max(initial=0) > _SLACK:
            return -np.inf
        total = self._fixed + self._cuts.T @ rule[:count]
        low, high = -region.largest(-total), region.largest(total)
        terms = np.abs(self._cuts).sum(axis=0) + np.abs(self._fixed) @ np.append(1, region.high)
        rises = least_rise(self._problem, self._theta, np.array([low[:-2], high[:-2]]), LEVEL * terms[:-2])
        return float((low[-1] + rises.min(axis=0).sum()) / max(high[-2], 1))


class Ruling(NamedTuple):
    bound: float  # on the subproblem of every choice; -inf if no rules were found
    rules: int = 0
    worst: tuple[RowPoint, ...] = ()  # then, the choices that strained the last rule most


def applies(problem: Problem) -> bool:
    if not isinstance(problem, AoRRProblem):
        return False
    has_one_score = problem.classes is None or len(problem.classes) == 2
    return has_one_score and problem.spectrum is None and problem.groups is None


def ruling(
    problem: AoRRProblem,
    ties: Ties,
    near: tuple[Array, Intercept],
    allowance: float,
    target: float,
    effort: float,
) -> Ruling:
    """Rules that prove the `target`, from the cuts `near` one choice's minimiser, which lies the `allowance` above it.

    `effort` multiplies the work that they may take.
    """
    theta, budget = np.append(*near), effort * _WORK
    if (found := segments_at(problem, ties, theta, allowance / 2)) is None:
        return Ruling(-np.inf)
    kinds, segments = len(found.lost), len(found.free) + found.tied.any(axis=1).sum() + problem.d
    if segments * max(kinds, problem.d) * _STEPS > budget:
        return Ruling(-np.inf)
    programme = Programme(problem, found, theta, allowance / 2)
    if programme.is_empty:
        return Ruling(-np.inf)
    ends = np.cumsum([len(tie.sizes) for tie in found.ties])
    pools = [
        (each, tie.amount)
        for each, tie in zip(np.split(np.arange(kinds), ends[:-1]), found.ties, strict=True)
    ]
    regions = [Region(np.zeros(kinds), np.concatenate([tie.sizes for tie in found.ties]), pools)]
    bounds = []
    while regions:
        region = regions.pop()
        for rule in programme.proposals(region):
            bound, budget = programme.bound(rule, region), budget - programme.stage_cost
            if bound >= target or budget < 0:
                break
        if bound >= target:
            bounds.append(bound)
            continue
        excesses = programme.excesses(rule)
        strained = excesses[np.argsort(-region.largest(excesses))][: len(rule) // 2 + 1, 1:]
        choices = region.worst(strained)
        spread = choices.var(axis=0) * np.abs(found.lost + found.tied).sum(axis=1) ** 2
        is_within = region.largest(excesses).max() <= _SLACK  # then no split mends the bound
        if budget < 0 or is_within or not spread.any():
            firsts = np.sort(np.unique(choices, axis=0, return_index=True)[1])[:_WORST]
            refined = ties._replace(rows=found.ties)
            return Ruling(
                -np.inf, 0, tuple(refined.setting_aside(np.split(choices[i], ends[:-1])) for i in firsts)
            )
        regions += region.halves(int(spread.argmax()))
    return Ruling(min(bounds), len(bounds))
