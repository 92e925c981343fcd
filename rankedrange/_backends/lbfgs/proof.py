"""The dual bound from the loss's own tangents. See `bound.py` for why it holds."""

from collections.abc import Iterator

import numpy as np

from ..._data.scores import Scores, score_blocks
from ..._losses.labels import Pairs
from ..._problems.linear import LinearSubproblem
from ..._support import memory
from ..._support.types import Array
from .. import flows
from ..bound import Cuts, levelling_factors, lower_bound


def bound_at(subproblem: LinearSubproblem, theta: Array, shares: Array) -> float:
    """From the tangents at `theta`, with these shares of the rows. The ranking must allow them."""
    is_paired = isinstance(subproblem.loss, Pairs) and not subproblem.has_linear_term
    return (_in_blocks if is_paired else _from_held_scores)(subproblem, theta, shares)


def _from_held_scores(subproblem: LinearSubproblem, theta: Array, shares: Array) -> float:
    rows = np.flatnonzero(shares)
    loss, scores, shares = (
        subproblem.loss.subset(rows),
        Scores(subproblem.objective.design, theta)[rows],
        shares[rows],
    )
    slopes = loss.gradient(scores)
    if subproblem.objective.fit_intercept:
        slopes *= levelling_factors(slopes * shares[:, None], subproblem.linear_term[:, -1])[:, None]
    heights, slopes = loss.minorant(scores, slopes, 0.0)  # higher than the scaled tangents, to first order
    return lower_bound(subproblem, theta, Cuts(rows, shares, shares * heights, slopes * shares[:, None]))


def _thinned_heights(losses: Array, dropped: Array, overlap: Array) -> Array:
    """A cut lies below the loss by the relative entropy of its probabilities to the tangent's.

    That of the pairs is at most -overlap, as log(kept) <= kept - 1. The tangent leaves exp(-loss) on no pair.
    """
    unpaired = np.exp(-losses) + dropped
    gap = unpaired * (np.log(unpaired, where=dropped > 0, out=-losses) + losses)
    return losses - gap + overlap


def _in_blocks(subproblem: LinearSubproblem, theta: Array, shares: Array) -> float:
    """For the smooth top-k loss. It takes two passes, or without an intercept one."""
    objective, shares = subproblem.objective, shares / subproblem.divisor
    design, labels, z = objective.design, len(theta), np.zeros(len(theta))

    def tangents() -> Iterator[tuple[slice, Array, Array]]:
        for rows, f in score_blocks(Scores(design, theta)):
            yield rows, subproblem.loss.subset(rows).of_many(f[:, None])[0], f  # which leaves the slopes in f

    if objective.fit_intercept:
        if 8 * labels**2 > memory.usable_bytes() / 2:
            return -np.inf
        table = np.zeros((labels, labels))
        for rows, _, slopes in tangents():
            true, rivals = flows.sides(slopes, shares[rows])
            present = np.flatnonzero(np.diff(true.indptr))
            table[present] += true[present] @ rivals
        z = flows.levelled(table)
        del table

    height, total, gradient = 0.0, 0.0, np.zeros(theta.shape, order="F")
    for rows, losses, slopes in tangents():
        thinned, dropped, overlap = flows.thinned(slopes, z)
        height += float(shares[rows] @ _thinned_heights(losses, dropped, overlap))
        total -= float(shares[rows] @ np.expm1(-losses))
        thinned *= shares[rows, None]
        design.subset(rows).add_to(gradient, thinned)
    return flows.bound(objective, theta[:, :-1], height, gradient, total)
