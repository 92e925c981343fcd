"""Reweighting: fit the kept rows, describe their noise, keep the rows that it explains, and repeat.

A fit to half of the rows is safe but noisy, and so is its scale. Each round lets more rows in, until those
still outside stand apart from the noise. The user's weights play no part, except as a clue to a row's scale.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, stdtrit

from ..._support.types import Array
from .least_squares import Fit, least_squares
from .sample import Sample
from .scale import NoiseScale, fit_shape, weight_factors
from .tails import fence
from .trimming import CUTOFF, FALSE_ALARMS, central_variance

_ROUNDS = 30  # the kept rows seldom change after ten
_SETTLED = 0.001  # of the rows: so few changes move no estimate
_SHAPE_ROWS = 5000  # fix a curve of the scale to a few percent
_OVERFIT = 2.0  # by simulation: clean rows then stay out in about 1% of draws, from 10 x 1 to 120 x 40
_LEAST_VARIANCE = 1e-11  # of a residual, over its noise's: a row alone in its category is fitted exactly
IMBALANCE = 3  # rows on one side for each on the other: chance seldom splits ten rows more unevenly
NEARBY = 10  # scales, within which rows set aside could enter the tail, and so draw its fence in
_WINSORISED = 2 * CUTOFF  # scales: the most that a row set aside counts for as evidence of wide noise


class Verdict(NamedTuple):
    """A fit to the kept rows, and what it says of every row."""

    kept: Array  # a mask
    fit: Fit
    hats: Array  # the variance of each fitted value, over that of the row's noise
    noise: NoiseScale
    cutoff: float  # on the studentised residual of a row outside the fit, if its scale is `noise.scale`
    explained: Array  # a mask of the rows within their cutoff


def _normal_cutoffs(rows: int, rank: int, share_outside: float) -> tuple[float, float]:
    """The studentised residual that normal noise seldom passes: for a row inside the fit, and for one outside."""
    freedom = max(rows - rank, 1)
    # The kept rows were picked for fitting well, so their scale is too small: by more, the more rows were
    # passed over and the more parameters there are for each degree of freedom.
    widening = 1 + _OVERFIT * share_outside * rank / freedom
    others, outside = -widening * stdtrit([max(freedom - 1, 1), freedom], FALSE_ALARMS / 2)
    # A kept row is part of the scale. This is the same test against the scale of the others.
    return others * np.sqrt(freedom / (freedom - 1 + others**2)), outside


def _at_a_bound(y: Array, residuals: Array, kept: Array) -> Array:
    """Mask of the rows at a floor or a cap that the line has passed. They are as near to it as they can be."""
    return ((y == y[kept].min()) & (residuals > 0)) | ((y == y[kept].max()) & (residuals < 0))


def _two_sided(scores: Array, rows: Array) -> Array:
    """Mask of those `rows` that others on the opposite side of the line balance, the nearest first.

    Wide noise lies on both sides of the line, and a cluster of outliers on one.
    """
    sides = [np.flatnonzero(rows & side) for side in (scores > 0, scores < 0)]
    mask, pairs = np.zeros(len(rows), dtype=bool), min(map(len, sides))
    for side in sides:
        mask[side[np.argsort(np.abs(scores[side]))[: IMBALANCE * pairs]]] = True
    return mask


def _rms(values: Array, weights: Array) -> float:
    return float(np.sqrt(np.average(np.square(values), weights=weights)))


class Reweighting:
    """The rounds on one sample. Only its `near` rows say what the noise is like, and `tied` ones say little."""

    def __init__(self, sample: Sample, near: Array, tied: Array, rng: np.random.Generator) -> None:
        self.sample, self.near, self.tied = sample, near, tied
        self._shuffled = rng.permutation(len(near))

    def run(self, kept: Array, eligible: Array, noise: NoiseScale, exploring: bool = False) -> Verdict:
        """Take rounds until the kept rows no longer change. Only `eligible` rows may join them.

        Where the noise is widest, most rows start outside, and those kept hardly show it. So while `exploring`,
        rows set aside on both sides of the line count as evidence that the scale varies.
        """
        seen: set[bytes] = set()
        for _ in range(_ROUNDS):
            verdict = self.round(kept, noise, exploring)
            seen.add(kept.tobytes())
            kept, varied, noise = verdict.explained & eligible, noise.varies, verdict.noise
            settled = np.mean(kept != verdict.kept) <= _SETTLED and noise.varies == varied
            # Two rows that contradict each other would leave and return in turn. They stay.
            cycles = len(seen) > 1 and kept.tobytes() in seen and kept.sum() <= verdict.kept.sum()
            if settled or cycles:
                break
        return verdict

    def round(self, kept: Array, before: NoiseScale, exploring: bool = False) -> Verdict:
        """Fit the kept rows, weighted by the noise as it was known `before`, and judge all rows by that fit."""
        sample, weights = self.sample, before.weights / before.factors
        fit = least_squares(sample, weights * kept)
        # A row is judged as if its copies left the fit with it. The variances are its residual's over its noise's.
        hats = fit.variances * weights * sample.copies
        variances = np.where(kept, (1 - hats).clip(_LEAST_VARIANCE), 1 + hats)
        studentised, rounding = fit.residuals / np.sqrt(variances), sample.rounding.of_fit(fit.theta)

        is_exact = _rms(fit.residuals[kept], weights[kept]) <= rounding
        noise = NoiseScale.equal(sample)
        if not is_exact and not self.tied.any():  # the scale would shrink to nothing where tied rows prevail
            noise = self._unequal_noise(fit.theta, studentised, variances, kept, before, exploring)
        scores = studentised / noise.relative

        inside, outside = self._cutoffs(scores, variances, kept, fit.rank)
        explained = np.abs(scores) <= np.where(kept, inside, outside)
        explained |= np.abs(fit.residuals) <= sample.rounding.tolerance(fit.theta, sample.y)
        explained |= self.near & _at_a_bound(sample.y, fit.residuals, kept)

        scale = max(_rms(scores[kept], variances[kept]), rounding)
        share_within = chdtr(1, max(outside / scale, CUTOFF) ** 2)
        scale /= np.sqrt(central_variance(share_within))  # makes up for the normal tail that was cut off
        noise = noise._replace(scale=0.0 if is_exact else scale)
        return Verdict(kept, fit, hats, noise, max(outside, rounding), explained)

    def _unequal_noise(
        self,
        theta: Array,
        studentised: Array,
        variances: Array,
        kept: Array,
        before: NoiseScale,
        exploring: bool,
    ) -> NoiseScale:
        """How the residuals' size varies with the rows' weights, and then with their features."""
        scores = studentised / before.relative
        used = kept & (self.near | before.varies)  # far rows may extend a curve, but not begin one
        if exploring:
            used |= _two_sided(scores, self.near & ~kept)
        rows = self._shuffled[used[self._shuffled]][:_SHAPE_ROWS]
        most = np.where(kept, np.inf, _WINSORISED * _rms(scores[kept], variances[kept]) * before.relative)
        sizes = np.minimum(np.abs(studentised), most)[rows]
        evidence = (variances.clip(max=1) / self.sample.copies)[rows]
        factors = weight_factors(self.sample.weights, rows, sizes, evidence)
        shape = fit_shape(self.sample.design[rows], theta, sizes / factors[rows], evidence, kept[rows])
        return NoiseScale(1.0, shape, shape.of(self.sample.design), factors)

    def _cutoffs(self, scores: Array, variances: Array, kept: Array, rank: int) -> tuple[float, float]:
        """The cutoffs for a row inside the fit and for one outside: where normal noise ends, or else the long tail."""
        # Tied rows show nothing of how far the others may lie, however many they are.
        typical = kept & self.near & ~self.tied
        typical = typical if typical.any() else kept
        scale = _rms(scores[typical], variances[typical]) / np.sqrt(central_variance(1 - FALSE_ALARMS))
        inside, outside = _normal_cutoffs(self.sample.distinct(kept), rank, 1 - kept.mean())
        nearby = kept | (np.abs(scores) < NEARBY * scale)
        tail = fence(scores[typical], 1 - kept[nearby].mean())
        return max(inside * scale, tail), max(outside * scale, tail)
