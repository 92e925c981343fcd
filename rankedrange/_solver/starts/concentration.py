"""Starts for regression, as in FAST-LTS (Rousseeuw and Van Driessen): many at once, by direct least squares.

Each begins as the exact fit to a few random rows, some sets of which miss every outlier. A
concentration step refits it to the rows that it fits best, which lowers their sum of squares.
"""

import math

import numpy as np
from numba import uint64

from ..._problems.linear import LinearObjective
from ..._ranking.selection import are_counts, range_shares
from ..._support.compiling import borrowed, compiled, shared
from ..._support.types import Array
from ..._support.vectors import add, assign, dot

_MOST_VARIABLES = 60  # beyond that no random set is clean, unless outliers are few
_CLEAN = 30  # sets without an outlier that there should be among the first fits
_FITS, _WORK = (64, 1024), 2e8  # the limits on their number, and on the multiplications in one step of all
_REDRAWN = 128  # more fits, from the rows that the best of the first keeps, which are mostly clean
_ROWS, _ROWS_PER_VARIABLE = 200, 10  # the sample on which the many fits are compared
_FIRST_STEPS, _SURVIVORS, _MOST_STEPS = 2, 24, 50
_RIDGE = 1e-12  # of the trace, for sets of rows that do not fix a fit


@shared
def _least_squares(table: Array, shares: Array, gram: Array, weighted: Array, out: Array) -> None:
    """Of the table's last row on its others, by a Cholesky factor of their Gram matrix. The rest is scratch."""
    size, ridge = len(out), 1e-300
    for a in range(size):
        for i in range(uint64(len(shares))):
            weighted[i] = shares[i] * table[a, i]
        for b in range(a, size + 1):
            gram[b, a] = dot(weighted, table[b])
        ridge += _RIDGE / size * gram[a, a]
    for a in range(size):
        gram[a, a] = math.sqrt(max(gram[a, a] - dot(gram[a, :a], gram[a, :a]), 0.0) + ridge)
        for b in range(a + 1, size + 1):
            gram[b, a] = (gram[b, a] - dot(gram[b, :a], gram[a, :a])) / gram[a, a]
    for a in range(size - 1, -1, -1):
        out[a] = gram[size, a] / gram[a, a]
        add(gram[size, :a], -out[a], gram[a, :a])


@compiled
def _concentrate(
    table: Array, sets: Array, kept: int, steps: int, V: Array, sums: Array, gram: Array, vectors: Array
) -> None:
    """Up to so many `steps` for each fit in V, which is first made from its set of rows, if there are `sets`.

    `sums` become their trimmed mean squares.
    """
    table, gram, vectors = borrowed((table, gram, vectors))
    n, shares, squares = table.shape[1], vectors[0], vectors[1]
    for s in range(len(V)):
        if len(sets):
            for i in range(n):
                shares[i] = 0.0
            for i in sets[s]:
                shares[i] = 1.0
        sums[s] = math.inf
        for step in range(steps + 1):
            if step or len(sets):
                _least_squares(table, shares, gram, squares, V[s])
            assign(squares, 1.0, table[-1])
            for a in range(V.shape[1]):
                add(squares, -V[s, a], table[a])
            for i in range(uint64(n)):
                squares[i] *= squares[i]
            range_shares(squares, (n, n - kept), shares, vectors[2:])
            before, sums[s] = sums[s], dot(shares, squares)
            if not sums[s] < before:
                break


def _from_random_sets(
    table: Array, pool: Array, kept: int, fits: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The best few of so many fits, each from a set of rows in the `pool`, and their trimmed mean squares."""
    size = len(table) - 1
    count, scratch = min(size, len(pool)), (np.empty((size + 1, size)), np.empty((4, table.shape[1])))
    sets = pool[rng.random((fits, len(pool))).argpartition(count - 1, axis=1)[:, :count]]
    V, sums = np.empty((fits, size)), np.empty(fits)
    _concentrate(table, np.ascontiguousarray(sets), kept, _FIRST_STEPS, V, sums, *scratch)
    V = V[np.unique(sums, return_index=True)[1][:_SURVIVORS]]
    _concentrate(table, np.empty((0, 0), dtype=sets.dtype), kept, _MOST_STEPS, V, sums, *scratch)
    return V, sums[: len(V)]


def _fits_needed(size: int, kept_share: float) -> float:
    return _CLEAN / max(kept_share**size, 1e-300)


def applies(objective: LinearObjective) -> bool:
    """Whether this is regression on few enough features for a random handful of rows to miss every outlier."""
    are_few = objective.variables <= min(_MOST_VARIABLES, objective.design.n - 1)
    return are_few and objective.loss.numeric_targets() is not None and objective.whitened.whitening.size > 0


def is_reliable(objective: LinearObjective) -> bool:
    """Whether some of the fits are as good as certain to be clean, so that no other candidate is needed."""
    size, kept_share = objective.variables, 1 - objective.ranking.trimmed_share
    affordable = min(_FITS[1], _WORK / (_ROWS_PER_VARIABLE * size**3))
    return objective.ranking.is_flat and applies(objective) and _fits_needed(size, kept_share) <= affordable


def trimmed_fits(objective: LinearObjective, count: int, rng: np.random.Generator) -> Array:
    """The `count` best, one in each row."""
    ranking, origin, features = objective.ranking, objective.origin(), objective.whitened
    rows = ranking.representatives(ranking.n if are_counts(ranking.weights) else max(ranking.n, _ROWS))
    y = objective.loss.response()[rows, 0] - origin[0, -1]
    return origin + features.whitening.theta(
        _best_fits(features.dense()[rows], y, 1 - ranking.ignored_share, count, rng)
    )


def _best_fits(Z: Array, y: Array, kept_share: float, count: int, rng: np.random.Generator) -> Array:
    """The `count` best fits, as rows of coefficients of Z, that keep this share of the rows."""
    size = Z.shape[1]
    if len(Z) > (most := max(_ROWS, _ROWS_PER_VARIABLE * size)):
        rows = rng.choice(len(Z), most, replace=False)
        Z, y = Z[rows], y[rows]
    kept = max(round(kept_share * len(Z)), 1)
    fits = int(np.clip(min(_fits_needed(size, kept_share), _WORK / (len(Z) * size**2)), *_FITS))
    table = np.ascontiguousarray(np.vstack([Z.T, y]))
    V, sums = _from_random_sets(table, np.arange(len(Z)), kept, fits, rng)
    pool = np.argsort(np.abs(Z @ V[sums.argmin()] - y))[: kept + (len(Z) - kept) // 4]
    more, more_sums = _from_random_sets(table, pool, kept, min(fits, _REDRAWN), rng)
    return np.vstack([V, more])[np.unique(np.append(sums, more_sums), return_index=True)[1][:count]]
