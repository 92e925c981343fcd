"""The dual bound: the one proof of how far a point lies above a subproblem's minimum.

A subproblem is  (R(s) - tangents) / divisor + penalty(W),  where R is a convex ranking of the losses s.

1. Take shares q that the ranking allows. Then R(s) >= sum_i q_i s_i.
2. Under each q_i s_i put a *cut*: a linear function of that row's scores, with slopes u_i.
3. The cuts and the tangents add up to one linear function of (W, b), a *plane*. Its gradient takes one product X'u.
4. The plane plus the penalty lies below the subproblem, and its minimum has a closed form. That is the bound.

The intercept has no penalty, so step 4 needs a plane that is level in it. No loss is negative, so a cut stays one when
it is scaled down, and that is how the plane is levelled. Backends differ only in where their cuts come from. Poor
cuts give a poor bound or none, and never a false one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from .._data.penalty import Penalty
from .._data.whitening import Whitening
from .._problems.linear import LinearSubproblem
from .._support.types import Array, Matrix

_ROUNDING = 1e-12  # of the sizes of its terms: a sum this small counts as 0
_LEVELLING_STEPS = 50  # Newton's method on a piecewise linear equation; it mostly takes under ten


class Rest(NamedTuple):
    """All of a subproblem but its rows' losses, in the variables of some whitening, and at some weights W."""

    whitening: Whitening
    W: Array
    penalty: Penalty
    total_share: float  # what the shares may sum to
    divisor: float
    tangents: float  # their value at W
    linear: Array  # and their (L, size) gradient

    @classmethod
    def of(cls, subproblem: LinearSubproblem, theta: Array) -> "Rest":
        """In the coefficients themselves."""
        objective, has_tangents = subproblem.objective, subproblem.has_linear_term
        whitening = Whitening.identity(objective.design.d, objective.fit_intercept)
        linear = subproblem.linear_term if has_tangents else np.broadcast_to(0.0, theta.shape)
        amounts = subproblem.count, subproblem.divisor, subproblem.tangents_at(theta)
        return cls(whitening, theta[:, :-1], objective.penalty, *amounts, linear[:, : whitening.size])


class DualPoint(NamedTuple):
    """Every row's share, and its cut's slopes times that share. The verifier works out a bound from these alone."""

    shares: Array  # (n,)
    slopes: Matrix  # (n, L)


class Cuts(NamedTuple):
    """One for each of some rows, or sets of rows. The heights and slopes include the shares."""

    shares: Array  # allowed by the ranking, but for their sum
    heights: Array  # at the weights of `rest`
    slopes: Matrix  # (cuts, L)
    # Given a factor on each cut: their summed (L, size) gradient, and the sizes of its terms, which bound its rounding.
    combine: Callable[[Array], tuple[Array, Array]]
    rest: Rest
    rows: Array | None = None  # the row of each cut, unless they are the kept rows. Merged cuts have none
    # The cuts of the rows not listed, which were summed beforehand.
    others: Callable[[], DualPoint] | None = None

    @classmethod
    def of_rows(
        cls,
        subproblem: LinearSubproblem,
        theta: Array,
        rows: Array,
        shares: Array,
        heights: Array,
        slopes: Array,
    ) -> "Cuts":
        """With heights at `theta`. Combining them takes one pass over their rows."""

        def combine(factors: Array) -> tuple[Array, Array]:
            gradient = subproblem.objective.design.combine(rows, slopes * factors[:, None])
            return _in_coefficients(rest, gradient, np.abs(slopes).sum())

        rest = Rest.of(subproblem, theta)
        return cls(shares, heights, slopes, combine, rest, rows)

    @classmethod
    def merged(
        cls, subproblem: LinearSubproblem, theta: Array, height: float, gradient: Array, size: float
    ) -> "Cuts":
        """The sum of cuts that are level already, and whose slopes had this `size` in all."""
        rest, level = Rest.of(subproblem, theta), np.zeros((1, len(theta)))
        return cls(
            np.array([rest.total_share]),
            np.array([height]),
            level,
            lambda _: _in_coefficients(rest, gradient, size),
            rest,
            np.empty(0, dtype=int),
        )

    def factors(self) -> Array:
        """One on each cut, so that the shares sum to no more than they may, and the plane is level."""
        rest = self.rest
        scale = min(rest.total_share / (self.shares.sum() or 1), 1.0)
        factors = np.full(len(self.shares), scale)
        if rest.whitening.fit_intercept:
            factors *= levelling_factors(self.slopes * scale, rest.linear[:, -1])
        return factors

    def dual_point(self, subproblem: LinearSubproblem) -> DualPoint | None:
        """None if the rows' own slopes were not kept."""
        rows, shape = subproblem.top.rows if self.rows is None else self.rows, subproblem.loss.shape
        if len(rows) == 0:
            return self.others() if self.others else None
        shares, slopes = self.others() if self.others else (np.zeros(shape[0]), np.zeros(shape))
        factors = self.factors()
        shares[rows], slopes[rows] = self.shares * factors, self.slopes * factors[:, None]
        return DualPoint(shares, slopes)


def _in_coefficients(rest: Rest, gradient: Array, size: float) -> tuple[Array, Array]:
    """Only the intercept's entry has to vanish, so only its rounding is allowed for."""
    sizes = np.zeros(rest.whitening.size)
    sizes[rest.whitening.rank :] = size
    return gradient[:, : len(sizes)], sizes


def lower_bound(cuts: Cuts) -> float:
    """What these cuts prove of the subproblem's minimum. It may be -inf."""
    rest, factors = cuts.rest, cuts.factors()
    gradient, sizes = cuts.combine(factors)
    if rest.linear.any():
        gradient, sizes = gradient - rest.linear, sizes + np.abs(rest.linear)
    height = factors @ cuts.heights - rest.tangents
    return _least_value(rest, height / rest.divisor, gradient / rest.divisor, sizes / rest.divisor)


def _least_value(rest: Rest, height: float, gradient: Array, sizes: Array) -> float:
    """The minimum of a plane plus the penalty."""
    whitening, penalty, rank = rest.whitening, rest.penalty, rest.whitening.rank
    wanted = -whitening.unwhiten(gradient[:, :rank]) if penalty.has_lasso else rest.W
    # Under the lasso alone no slope may be steeper than the penalty's. Without tangents, any share of a plane will do.
    if penalty.has_lasso and not (penalty.has_ridge or rest.tangents or rest.linear.any()):
        beyond_rounding = (np.abs(gradient) - _ROUNDING * sizes)[:, :rank]
        scale = 1 / (whitening.unwhiten(beyond_rounding) / penalty.lasso).max(initial=1)
        height, gradient, wanted = scale * height, scale * gradient, scale * wanted
    # Under the penalty put a quadratic, which cancels as much of the gradient as it can.
    under_penalty, penalty_gradient = penalty.minorant(rest.W, wanted)
    pull = np.zeros_like(gradient)
    pull[:, :rank] = whitening.whiten(penalty_gradient)
    left = gradient + pull
    # What rounding may have left is taken for 0. The bound pays for that, as if the weights had to move by their size.
    is_rounding = np.abs(left) <= _ROUNDING * (np.abs(pull) + sizes)
    size = (
        np.linalg.norm(whitening.locate(np.pad(rest.W, [(0, 0), (0, 1)]))[:, :rank]) if rest.W.any() else 0.0
    )
    fall = np.linalg.norm(left[is_rounding]) * size
    left[is_rounding] = 0
    if left.any():
        if not penalty.has_ridge or left[:, rank:].any():
            return -np.inf  # it falls without end in a direction that has no penalty
        fall += (np.square(whitening.unwhiten(left[:, :rank])) / penalty.ridge).sum() / 2
    return float(np.nan_to_num(height + under_penalty - fall, nan=-np.inf, neginf=-np.inf))


def levelling_factors(slopes: Matrix, target: Array) -> Array:
    """A factor from 0 to 1 on each row's slopes, as near 1 as can be, so that they sum to `target` if any do.

    By duality the factors are clip(1 - slopes @ z, 0, 1) for some z, which Newton's method finds.
    """
    if slopes.shape[1] == 1:  # the side that is too heavy is scaled down
        column = slopes @ np.ones(1)
        excess = column.sum() - target[0]
        is_heavy = column * np.sign(excess) > 0
        return 1 - is_heavy * min(excess / (column @ is_heavy or np.inf), 1)

    def factors(shrinkage: Array) -> Array:
        return (1 - shrinkage).clip(0, 1)

    shrinkage, enough = np.zeros(slopes.shape[0]), _ROUNDING / 10 * abs(slopes).sum()
    for _ in range(_LEVELLING_STEPS):
        excess = factors(shrinkage) @ slopes - target
        if np.abs(excess).max() <= enough:
            break
        moving = slopes[np.flatnonzero((shrinkage >= 0) & (shrinkage < 1))]
        hessian = moving.T @ moving
        hessian = hessian if isinstance(hessian, np.ndarray) else hessian.toarray()
        # The damping fades with the excess. It covers the labels that no moving row has.
        hessian[np.diag_indices(len(target))] += 1e-9 * hessian.diagonal().max() + 1e-3 * np.abs(excess).max()
        direction = solve(hessian, excess, assume_a="pos", check_finite=False)
        change, wanted = slopes @ direction, target @ direction
        length = 1.0
        while length > _ROUNDING and factors(shrinkage + length / 2 * change) @ change < wanted:
            length /= 2  # until the dual still falls halfway along
        shrinkage += length * change
    return factors(shrinkage)
