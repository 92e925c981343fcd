"""How far each row lies from the bulk of the data, whatever the features' units."""

import numpy as np

from ..._data.design import Design
from ..._data.whitened import Whitened
from ..._data.whitening import Whitening, is_diagonal, robust_units
from ..._problems.linear import LinearObjective
from ..._ranking.weights import RankWeights
from ..._support.threads import serial_blas
from ..._support.types import Array

_BLOCK = 500_000  # entries of X copied at a time
_MEDIAN_ROWS = 3000  # fix a median to about 2% of the spread
_MOST_DECORRELATED = 256  # features; beyond that, a covariance costs more than the fit
_BULK = 2  # times the median squared distance: no row shapes a whitening more than one that far out
_SHRINKAGE = 0.05  # added to each variance, so that a rare category is not infinitely far


def _whitener(sample: Array) -> tuple[Array, Array]:
    """The mean, and a matrix that whitens the central half of a sample that is in robust units.

    A row can look ordinary in each feature and yet be far from the data in a direction that
    correlated features rule out. Two concentration steps, as in the MCD estimator, find those.
    """
    whitened = sample
    for _ in range(2):
        half = sample[np.argsort(np.square(whitened).sum(axis=1), kind="stable")[: (len(sample) + 1) // 2]]
        mean = half.mean(axis=0)
        with serial_blas():
            variances, axes = np.linalg.eigh((half - mean).T @ (half - mean) / len(half))
            matrix = axes / np.sqrt(variances.clip(0) + _SHRINKAGE)
            whitened = (sample - mean) @ matrix
    return mean, matrix


def _sample_size(row_size: float) -> int:
    """More rows where they are cheap, and fewer where they are so long that the medians' errors average out."""
    return int(np.clip(_MEDIAN_ROWS, _BLOCK / 2 / row_size, max(2 * _BLOCK / row_size, _MEDIAN_ROWS / 10)))


def _squared_distances(design: Design, ranking: RankWeights, rng: np.random.Generator) -> Array:
    """From the feature-wise median, each feature in its own robust unit; decorrelated if they are few."""
    size = min(design.n, _sample_size(design.row_size))
    sample = (
        np.sort(rng.choice(design.n, size, replace=False))
        if ranking.weights is None
        else ranking.representatives(size)
    )
    narrow = design.d <= min(_MOST_DECORRELATED, size / 4)
    read = design.dense if narrow else design.take
    centre, unit = robust_units(read(sample))
    scale = np.divide(1, unit, out=np.zeros_like(unit), where=unit > 0)
    if narrow:
        mean, matrix = _whitener((read(sample) - centre) * scale)
    out, step = np.empty(design.n), max(int(_BLOCK / (design.d if narrow else design.row_size)), 1)
    for start in range(0, design.n, step):
        block, distances = read(slice(start, start + step)), out[start : start + step]
        if isinstance(block, np.ndarray):
            block = (block - centre) * scale
            if narrow:
                with serial_blas():
                    block = (block - mean) @ matrix
            distances[:] = np.einsum("ij,ij->i", block, block)
        else:
            block.sum_duplicates()
            j = block.indices
            block.data = (block.data - 2 * centre[j]) * block.data * scale[j] ** 2
            distances[:] = block.sum(axis=1) + np.square(centre * scale).sum()
    return out


def squared_distances(objective: LinearObjective, rng: np.random.Generator) -> Array:
    """Of each row from the median. A regression target counts as one more feature."""
    distances = _squared_distances(objective.design, objective.ranking, rng)
    targets = objective.loss.numeric_targets()
    if targets is not None:
        distances += _squared_distances(Design(targets), objective.ranking, rng)
    return distances


def _count(ranking: RankWeights, order: Array, share: float) -> int:
    """How many of the rows in this order make up a `share` of the weight."""
    if ranking.weights is None:
        return round(share * len(order))
    return max(int(np.searchsorted(ranking.weights[order].cumsum(), share * ranking.total, side="right")), 1)


def farthest(objective: LinearObjective, distances: Array) -> Array:
    """As many rows as are set aside."""
    order = np.argsort(distances, kind="stable")
    return order[_count(objective.ranking, order, 1 - objective.ranking.trimmed_share) :]


def nearest(objective: LinearObjective, distances: Array, share: float) -> Array:
    """Mask of the nearest `share` of the rows, and the nearest quarter of each class: one can lie far out whole."""
    order = np.argsort(distances, kind="stable")
    mask, classes = np.zeros(len(order), dtype=bool), objective.loss.classes()
    mask[order[: _count(objective.ranking, order, share)]] = True
    if classes is not None:
        for c in np.flatnonzero(np.bincount(classes)):
            members = order[classes[order] == c]
            mask[members[: (len(members) + 3) // 4]] = True
    return mask


def whitened_by_bulk(objective: LinearObjective, distances: Array) -> Whitened:
    """With the far rows drawn in. A far cluster would otherwise flatten the very direction that matters."""
    design, usual = objective.design, np.median(distances[objective.ranking.representatives(len(distances))])
    stride = 1 if is_diagonal(design, objective.penalty) else design.n // max(_MEDIAN_ROWS, 5 * design.d) or 1
    rows = np.arange(0, design.n, stride)
    weights = 1 / np.maximum(distances / (_BULK * usual or 1), 1)
    whitening = Whitening.of(design.subset(rows), weights[rows], objective.penalty, objective.fit_intercept)
    return Whitened(design.rough(), whitening)
