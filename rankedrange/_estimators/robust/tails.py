"""Where the tails of a distribution end, beyond which a value is detached from the others."""

import numpy as np

from ..._support.types import Array

_SHOULDER, _TAIL = 0.25, 0.025  # the shares of the values beyond two points on each side
_FENCE = 2.0  # times their distance beyond the outer one, a tail ends: at 4.5 if normal, at 0.2% if lognormal


def quantiles(ordered: Array, weights: Array, shares: Array) -> Array:
    """Of sorted values. The i-th of n lies at i / (n + 1), the chance that a new value falls below it."""
    positions = (weights.cumsum() - weights / 2) / weights.mean() + 0.5
    return np.interp(shares, positions / (len(ordered) + 1), ordered)


def with_tails(errors: Array, weights: Array, kept: Array) -> Array:
    """Mask of the kept rows, and of those set aside that merely continue their tails.

    Skewed or heavy-tailed noise loses several percent of its rows to the cutoff, and new rows will have them too.
    """
    order, shares = np.argsort(errors), np.array([[_SHOULDER, 1 - _SHOULDER], [_TAIL, 1 - _TAIL]])
    while True:
        rows = order[kept[order]]
        shoulders, tails = quantiles(errors[rows], weights[rows], shares)
        lowest, highest = tails + _FENCE * (tails - shoulders)
        kept = kept | ((lowest <= errors) & (errors <= highest))
        if kept.sum() == len(rows):
            return kept
