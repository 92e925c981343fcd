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

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from .._data.whitening import Whitening
from .._losses.penalty import Penalty
from .._problems.linear import LinearSubproblem
from .._support.types import Array, Matrix

SOURCE = "our own dual point"
_ROUNDING = 1e-12  # of the sizes of its terms: a sum this small counts as 0
_LEVELLING_STEPS = 50  # Newton's method on a piecewise linear equation; it mostly takes under ten


class Cuts(NamedTuple):
    """One for each of some rows. The heights and slopes include the row's share."""

    rows: Array
    shares: Array  # allowed by the ranking, but for their sum
    heights: Array  # at the scores of some theta
    slopes: Matrix  # (rows, L)


class Plane(NamedTuple):
    """A linear function of whitened variables, which lies below the subproblem without its penalty."""

    height: float  # at some weights
    gradient: Array  # (L, size)
    sizes: Array | float  # of the terms that each entry of the gradient sums, which bound its rounding


def least_value(plane: Plane, W: Array, penalty: Penalty, whitening: Whitening, scalable: bool) -> float:
    """The minimum of the plane, whose height is given at the weights W, plus the penalty. It may be -inf.

    A plane without tangents is `scalable`: any share of it lies below the subproblem too.
    """
    rank, (height, gradient, sizes) = whitening.rank, plane
    wanted = -whitening.unwhiten(gradient[:, :rank]) if penalty.l1 else W
    if scalable and penalty.l1 and not penalty.curvature:  # no slope may be steeper than the L1 penalty's
        beyond_rounding = (np.abs(gradient) - _ROUNDING * sizes)[:, :rank]
        scale = penalty.l1 / whitening.unwhiten(beyond_rounding).max(initial=penalty.l1)
        height, gradient, wanted = scale * height, scale * gradient, scale * wanted

    # Under the penalty put a quadratic, which cancels as much of the gradient as it can.
    under_penalty, penalty_gradient = penalty.minorant(W, wanted)
    pull = np.zeros_like(gradient)
    pull[:, :rank] = whitening.whiten(penalty_gradient)
    left = gradient + pull
    left[np.abs(left) <= _ROUNDING * (np.abs(pull) + sizes)] = 0
    if not left.any():
        return float(height + under_penalty)
    if not penalty.curvature or left[:, rank:].any():
        return -np.inf  # it falls without end in a direction that has no penalty
    descent = np.square(whitening.unwhiten(left[:, :rank])).sum() / (2 * penalty.curvature)
    return float(np.nan_to_num(height + under_penalty - descent, nan=-np.inf, neginf=-np.inf))


def side_factors(sides: Array, target: float) -> Array:
    """For one score a row: factors on the sums of the positive and negative slopes, so that they add to `target`."""
    excess, factors = sides.sum() - target, np.ones(2)
    heavier = int(excess < 0)
    if abs(sides[heavier]) >= abs(excess) > 0:
        factors[heavier] -= excess / sides[heavier]
    return factors


def levelling_factors(slopes: Matrix, target: Array) -> Array:
    """A factor from 0 to 1 on each row's slopes, as near 1 as can be, so that they sum to `target` if any do.

    By duality the factors are clip(1 - slopes @ z, 0, 1) for some z, which Newton's method finds.
    """
    if slopes.shape[1] == 1:
        column = slopes @ np.ones(1)
        positive, negative = side_factors(
            np.array([column.clip(0).sum(), column.clip(None, 0).sum()]), target[0]
        )
        return np.where(column > 0, positive, np.where(column < 0, negative, 1.0))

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


def lower_bound(subproblem: LinearSubproblem, theta: Array, cuts: Cuts) -> float:
    """What these cuts prove, whose heights are given at `theta`. It takes one pass over their rows."""
    objective, divisor = subproblem.objective, subproblem.divisor
    design, tangents = objective.design, subproblem.linear_term
    factors = np.full(len(cuts.rows), min(subproblem.count / (cuts.shares.sum() or 1), 1.0))
    if objective.fit_intercept:
        factors *= levelling_factors(cuts.slopes * factors.max(initial=0), tangents[:, -1])

    gradient = design.combine(cuts.rows, cuts.slopes * factors[:, None]) - tangents
    height = factors @ cuts.heights - subproblem.tangents_at(theta)
    whitening = Whitening.identity(design.d, objective.fit_intercept)
    sizes = np.zeros(whitening.size)
    sizes[design.d :] = abs(cuts.slopes).sum() / divisor
    plane = Plane(height / divisor, gradient[:, : whitening.size] / divisor, sizes)
    return least_value(plane, theta[:, :-1], objective.penalty, whitening, not subproblem.has_linear_term)
