"""Samples of an objective's rows, each better than the last. On tall data the start's steps are taken on these."""

import numpy as np

from .._support.types import Array
from .linear import LinearObjective

_GROWTH = 4  # from one sample to the next
_LEAST_ROWS, _LEAST_PER_FEATURE, _LEAST_PER_VARIABLE = 3000, 15, 4  # a smaller one overfits too much to help
_LEAST_IN_RANGE = 250  # rows. Only those shape the fit, and a narrow range of a small sample has a few dozen
_RARE, _OF_EACH = 1 / 200, 5  # a class with less than this share gets this many rows in every sample
# Of the rows, on either side of the range. With half as many, the steps ran beyond them and ended 5% higher.
_SPARE = 0.03
_STRIDE = 50  # rows far from the range, for each that is kept
_OVERFIT = 4  # times its variables per row in the range: how far a sample's minimiser lies above the whole's


def _sample(objective: LinearObjective, rng: np.random.Generator, size: int, rare: list[Array]) -> Array:
    """About `size` random rows, with a few of each `rare` class."""
    rows = objective.ranking.sample(rng, size)
    if not rare:
        return rows
    return np.union1d(rows, np.concatenate([rng.permutation(members)[:_OF_EACH] for members in rare]))


def growing_samples(objective: LinearObjective, rng: np.random.Generator) -> list[LinearObjective]:
    """The first has a size that does not depend on the number of rows. There are none unless rows are many."""
    n, d = objective.design.n, objective.design.d
    least = max(
        _LEAST_ROWS,
        _LEAST_PER_FEATURE * d,
        _LEAST_PER_VARIABLE * objective.variables,
        int(max(2 * d, _LEAST_IN_RANGE) / objective.ranking.range_share),
    )
    sizes = [least * _GROWTH**i for i in range(n.bit_length()) if least * _GROWTH ** (i + 1) <= n]
    classes, rare = objective.loss.classes() if sizes else None, []
    if classes is not None:
        rare = [np.flatnonzero(classes == c) for c in np.flatnonzero(np.bincount(classes) < _RARE * n)]
    return [objective.on_rows(_sample(objective, rng, size, rare)).replace(whole=objective) for size in sizes]


def near_range(objective: LinearObjective, sample: LinearObjective, theta: Array) -> LinearObjective | None:
    """The rows that are in the range at theta or near it, if a `sample` shows that they are few.

    Near theta they give F with no sampling error, so this is the last and best of the samples.
    """

    def few(whole: LinearObjective) -> LinearObjective | None:
        found = whole.ranking.thinned(whole.loss.unclipped(whole.scores(theta)), _SPARE, _STRIDE)
        if found is None or len(found[0]) * _GROWTH > whole.design.n:
            return None
        return whole.on_rows(found[0]).replace(ranking=found[1])

    return few(sample) and few(objective)


def sampling_error(sample: LinearObjective) -> float:
    """The share of F to which a sample is worth solving."""
    return _OVERFIT / sample.rows_per_variable
