"""Standard errors and prediction intervals, from what a fit keeps of its rows: a covariance and some quantiles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..._support.types import Array, Matrix
from .least_squares import Basis, blocks, squared_lengths
from .residuals import Verdict
from .sample import Sample

_WINDOW = 0.5  # scales on either side of the cutoff, within which the noise's density there is counted
_LEAST_SLOPE = 0.5  # of the estimating equations; a few rows near the cutoff must not make errors unbounded
_LEAST_SPREAD = 1e-4  # of a residual, or its inverse: a row that no other predicts says nothing of errors
_NEAR_MISS = 1.5  # cutoffs, within which a row set aside may be the noise's own: 5 scales if that is normal
_TINY = 1e-100  # stands for a sum of 0 in a denominator
_QUANTILES = 201  # of the errors are stored, evenly spaced in normal scores


class Estimates(NamedTuple):
    """The uncertainty of the intercept and then of each coefficient. NaN where the rows do not determine it."""

    std_errors: Array
    freedom: Array

    def columns(self, values: Array, level: float) -> dict[str, Array]:
        half_width = stdtrit(self.freedom, (1 + level) / 2) * self.std_errors
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has errors of 0
            p_values = 2 * stdtr(self.freedom, -np.abs(values) / self.std_errors)
        return {
            "coef": values,
            "std_error": self.std_errors,
            "low": values - half_width,
            "high": values + half_width,
            "p_value": p_values,
        }


class Errors(NamedTuple):
    """What a prediction misses by: the line's own uncertainty, and the distribution of standardised errors."""

    # Theta's covariance, in squared scales, is root @ root.T. With too many features it is one number, the
    # root of the fitted values' mean variance.
    root: Array
    shares: Array
    quantiles: Array
    freedom: int

    def spreads(self, design: Matrix, relative: Array) -> Array:
        """The standard deviation of each new row's error, in units of a typical row's scale."""
        return np.sqrt(relative**2 + _line_variances(design, self.root))

    def central(self, level: float) -> Array:
        """The ends of the central `level` of the errors. Beyond the rows seen, a tail goes on as Student's t."""
        scores, wanted = stdtrit(self.freedom, self.shares), stdtrit(self.freedom, (1 + level) / 2)
        within, median = min(wanted, scores[-1]), np.interp(0, scores, self.quantiles)
        ends = np.interp([-within, within], scores, self.quantiles)
        return median + (ends - median) * (wanted / within if within else 1)


def _line_variances(design: Matrix, root: Array) -> Array:
    return squared_lengths(design, root) if root.ndim else root**2


def _covariance_root(design: Matrix, basis: Basis, sizes: Array) -> Array:
    """A root of the sandwich covariance, where `sizes` holds each row's weight times its noise's standard deviation."""
    pieces = (design[rows] @ basis.axes * sizes[rows, None] for rows in blocks(*design.shape))
    variances, axes = np.linalg.eigh(sum(piece.T @ piece for piece in pieces))
    return basis.axes @ axes * np.sqrt(variances.clip(0))


def prediction_errors(sample: Sample, verdict: Verdict, weights: Array) -> Errors:
    """The `Errors` that the rows' studentised residuals show, where `verdict.fit` had these `weights` on the kept rows.

    Rows set aside count too if they miss the cutoff narrowly, since new rows will have such errors as well.
    """
    kept, fit, noise = verdict.kept, verdict.fit, verdict.noise
    freedom, weights = int(kept.sum()) - fit.rank, weights * kept
    if fit.basis is None:
        root = np.sqrt(np.array(fit.rank / max(freedom, 1)))
        variances = np.where(kept, freedom / kept.sum(), 1 + root**2)
    else:
        root = _covariance_root(sample.design, fit.basis, weights * noise.relative)
        hats = weights * np.where(kept, fit.variances, 0)
        variances = 1 - 2 * hats + _line_variances(sample.design, root) / noise.relative**2
    spreads = np.sqrt(variances.clip(0))
    rows = (spreads > _LEAST_SPREAD) & (spreads < 1 / _LEAST_SPREAD) & np.isfinite(fit.variances)
    errors = np.zeros(kept.sum())
    if noise.scale and (rows & kept).any():
        errors = fit.residuals[rows] / (noise.scale * noise.curves * spreads)[rows]
        sizes = np.abs(errors) * noise.scale / noise.factors[rows]
        errors = errors[kept[rows] | (sizes <= _NEAR_MISS * verdict.cutoff)]
    extreme = ndtri(1 / (len(errors) + 1))
    shares = ndtr(np.linspace(extreme, -extreme, _QUANTILES))
    # The i-th of n errors lies at i / (n + 1), the chance that a new one falls below it.
    return Errors(root, shares, np.quantile(errors, shares, method="weibull"), freedom)


def _by_size(groups: Array, rows: Array, width: int) -> Iterator[Array]:
    """These rows in arrays of shape (groups, size), each of a few groups of one size."""
    sizes = np.bincount(groups[rows])[groups[rows]]
    order = np.lexsort((groups[rows], sizes))
    distinct, starts = np.unique(sizes[order], return_index=True)
    for size, alike in zip(distinct, np.split(rows[order], starts[1:]), strict=True):
        members = alike.reshape(-1, size)
        yield from (members[block] for block in blocks(len(members), size * width))


def standard_errors(
    sample: Sample, verdict: Verdict, weights: Array, groups: Array, origin: Array
) -> Estimates:
    """Sandwich errors, for independent `groups` of rows. The intercept is the fitted value at the features `origin`.

    Each group's squared sum of residuals stands for its own variance, so the noise may be unequal, and related
    within a group, in any way. The degrees of freedom are Satterthwaite's: few where few groups decide an estimate.
    """
    kept, fit, noise, parameters = verdict.kept, verdict.fit, verdict.noise, sample.parameters
    freedom = min(kept.sum() - fit.rank, np.count_nonzero(np.bincount(groups[kept])) - 1)
    if fit.basis is None or freedom == 0:
        return Estimates(*np.full((2, parameters), np.nan))
    estimates = np.vstack([np.append(origin, 1), np.eye(parameters)[:-1]])
    directions = fit.basis.axes.T @ estimates.T
    lengths = np.linalg.norm(directions, axis=0).clip(_TINY)
    directions /= lengths
    scores = fit.residuals / (noise.scale * noise.relative) if noise.scale else np.zeros(len(kept))
    roots = np.sqrt(weights)

    def influences(rows: Array) -> tuple[Array, Array]:
        """The rows in the orthonormal basis, and what a score of 1 in each adds to each estimate."""
        Q = sample.design[rows] @ fit.basis.axes * roots[rows, None]  # type: ignore[union-attr]
        return Q, Q @ directions * (roots * noise.relative)[rows, None]

    variances, totals, fourth = np.zeros((3, parameters))
    for members in _by_size(groups, np.flatnonzero(kept), parameters):
        Q, influence = (part.reshape(*members.shape, -1) for part in influences(members.ravel()))
        shares = np.square(influence).sum(axis=1)
        # The fit absorbs part of a group's noise, and all of it if the group has a dummy. The scale stands in.
        projected = Q @ Q.mT @ influence if members.shape[1] < parameters else Q @ (Q.mT @ influence)
        absorbed = (influence * projected).sum(axis=1) / shares.clip(_TINY)
        sums = (influence * scores[members, None]).sum(axis=1)
        variances += (sums**2 * (1 + absorbed) + shares * absorbed**2).sum(axis=0)
        totals += shares.sum(axis=0)
        fourth += np.square(shares * (1 - absorbed**2)).sum(axis=0)

    # Trimming adds to the error, since rows cross the cutoff c as the line moves, and push it further. With the
    # density f of the absolute scores, the estimating equation's slope is 1 - c f(c).
    cutoff = verdict.cutoff / noise.scale if noise.scale else 0.0
    borderline = np.flatnonzero(np.abs(np.abs(scores) - cutoff) < min(_WINDOW, cutoff))
    density = np.square(influences(borderline)[1]).sum(axis=0) / (2 * _WINDOW * totals).clip(_TINY)
    errors = noise.scale * lengths * np.sqrt(variances) / (1 - cutoff * density).clip(_LEAST_SLOPE)
    undefined = fit.basis.undetermined(estimates)
    return Estimates(np.where(undefined, np.nan, errors), (totals**2 / fourth.clip(_TINY)).clip(1, freedom))
