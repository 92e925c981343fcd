"""The search for the rows that a line explains, in five steps.

1. Find the *far* rows, whose features stand apart from the others'. They could tilt any fit that they are in.
2. Start from least trimmed squares on the near rows (`trimming`).
3. Reweight the near rows until those outside stand apart from the noise (`residuals`).
4. Judge the far rows by that fit, a cluster of them as one, and let in those that agree with it.
5. Set aside the rows that passed for wide noise but all pull the line one way (`tilt`), and reweight again.
"""

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtri
from sklearn.metrics.pairwise import euclidean_distances

from ..._data.distance import Distance
from ..._support.types import Array, Matrix
from .least_squares import blocks
from .residuals import Reweighting, Verdict
from .sample import Sample
from .scale import NoiseScale
from .tails import end_of_tail
from .tilt import tilting_rows
from .trimming import FALSE_ALARMS, first_rows, least_rows

_LANDMARKS = 200  # far rows, among which each seeks its neighbours: a cluster of 2% of them still has a few
# Of a row's cutoff, or 2.5 standard deviations: clusters are few, so 1% of false alarms will do.
_CLUSTER_CUTOFF = 0.8
_TILTED = 1.2  # times the near rows' squared error. The far rows of most real frames raise it by under 5%


def search(sample: Sample, distance: Distance, rng: np.random.Generator, verbose: bool) -> Verdict:
    """The last round's verdict. If the rows are too few to be judged, it keeps them all."""
    every_row, least = np.ones(len(sample.y), dtype=bool), least_rows(sample.parameters)
    if sample.distinct() < least:
        return Reweighting(sample, every_row, every_row, rng).round(every_row, NoiseScale.equal(sample))

    leverages = distance.of(sample.design[:, :-1])
    distance = distance._replace(threshold=end_of_tail(leverages, distance.threshold))
    near = leverages <= distance.threshold
    if sample.distinct(near) < 2 * least:  # too few to judge others by
        near = every_row

    kept, tied = first_rows(sample, near, rng, verbose)

    reweighting = Reweighting(sample, near, tied, rng)
    verdict = reweighting.run(kept, near, NoiseScale.equal(sample), exploring=True)
    verdict = reweighting.run(verdict.kept, near, verdict.noise)
    verdict = _with_far_rows(reweighting, verdict, distance, rng)

    tilting = tilting_rows(reweighting, verdict, rng)
    if not (tilting & verdict.kept).any():
        return verdict
    eligible = (near | verdict.kept) & ~tilting
    return reweighting.run(verdict.kept & eligible, eligible, NoiseScale.equal(sample))


def _with_far_rows(
    reweighting: Reweighting, first: Verdict, distance: Distance, rng: np.random.Generator
) -> Verdict:
    """Go on from the `first` verdict, that of the near rows alone.

    Far rows that join the fit extend it, so that it may explain others farther out. That is right where a line is
    only roughly true, but bad rows can enter so too, one after another. So if the far rows end by tilting the fit,
    it must beat one that has only those which the first fit explains without a wide scale.
    """
    verdict, barred = first, ~reweighting.near
    while barred.any():
        failed = _bad_clusters(reweighting.sample, barred, verdict, distance, rng)
        if failed.sum() == barred.sum():
            break
        verdict, barred = reweighting.run(verdict.explained & ~failed, ~failed, verdict.noise), failed
    if not _is_tilted(first, verdict):
        return verdict

    relative = np.where(reweighting.near, first.noise.relative, first.noise.relative.clip(max=1))
    limits = first.cutoff * np.sqrt(relative**2 + first.hats * first.noise.relative**2)
    eligible = reweighting.near | (~barred & (np.abs(first.fit.residuals) <= limits))
    cautious = reweighting.run(first.explained & eligible, eligible, first.noise)

    def bounded_loss(each: Verdict) -> float:
        """The sum of squares in which an outlier counts as if it lay at the cutoff."""
        return float(np.square(each.fit.residuals / relative).clip(max=first.cutoff**2).sum())

    return min(verdict, cautious, key=bounded_loss)


def _is_tilted(first: Verdict, later: Verdict) -> bool:
    """Whether the rows of the first fit miss the later one by more than chance allows, as in Hausman's test."""
    if not first.noise.scale:
        return False
    scales = (first.noise.scale * first.noise.relative)[first.kept]
    before, after = (np.sum(np.square(each.fit.residuals[first.kept] / scales)) for each in (first, later))
    return bool(after > max(before + chdtri(first.fit.rank, FALSE_ALARMS), _TILTED * before))


def _positions(X: Matrix, scores: Array, distance: Distance) -> Matrix:
    """Coordinates in which the near rows' features and scores all have a spread of about 1."""
    features = X @ (distance.scale if distance.scale.ndim == 2 else sp.diags_array(distance.scale))
    return sp.hstack([features, scores[:, None]], "csr") if sp.issparse(features) else np.c_[features, scores]


def _bad_clusters(
    sample: Sample, far: Array, verdict: Verdict, distance: Distance, rng: np.random.Generator
) -> Array:
    """Mask of the `far` rows that have neighbours, and on average over those miss a fit that none of them is in.

    NoiseScale carries a few rows of a bad cluster within the cutoff, and they would draw the line to the rest.
    Neighbours are no farther from each other, in features and residual, than near rows are from the centre.
    """
    bad = np.zeros(len(far), dtype=bool)
    rows = rng.permutation(np.flatnonzero(far & np.isfinite(verdict.hats)))
    if len(rows) < 2 or not verdict.noise.scale:
        return bad
    relative, residuals = verdict.noise.relative[rows], verdict.fit.residuals[rows]
    points = _positions(sample.design[rows, :-1], residuals / (verdict.noise.scale * relative), distance)
    values = np.c_[np.ones(len(rows)), residuals, relative**2, verdict.hats[rows] * relative**2][:_LANDMARKS]
    apart = (
        euclidean_distances(points[block], points[:_LANDMARKS]) for block in blocks(len(rows), _LANDMARKS)
    )
    members, *sums = np.vstack([(block <= distance.threshold) @ values for block in apart]).T
    offset, of_noise, of_line = sums / members.clip(1)  # the mean residual, and its rows' mean variances
    # No line is quite right, so a cluster may miss it by as much as one typical row may, however many it holds.
    variance = of_line + np.maximum(of_noise / members.clip(1), of_noise.clip(max=1))
    bad[rows] = (members >= 2) & (np.abs(offset) > _CLUSTER_CUTOFF * verdict.cutoff * np.sqrt(variance))
    return bad
