"""Starts for regression, as in FAST-LTS (Rousseeuw and Van Driessen): many at once, by direct least squares.

Each begins as the exact fit to a few random rows, some sets of which miss every outlier. A
concentration step refits it to the rows that it fits best, which lowers their sum of squares.
"""

import numpy as np

from ..._support.types import Array

MOST_VARIABLES = 60  # beyond that no random set is clean, unless outliers are few
_CLEAN = 30  # sets without an outlier that there should be among the first fits
_FITS, _WORK = (64, 1024), 2e8  # the limits on their number, and on the multiplications in one step of all
_REDRAWN = 128  # more fits, from the rows that the best of the first keeps, which are mostly clean
_ROWS, _ROWS_PER_VARIABLE = 200, 10  # the sample on which the many fits are compared
_FIRST_STEPS, _SURVIVORS, _MOST_STEPS = 2, 24, 50
_RIDGE = 1e-12  # of the trace, for sets of rows that do not fix a fit


def _solve(grams: Array, moments: Array) -> Array:
    diagonals = np.einsum("sii->si", grams)
    diagonals += _RIDGE * diagonals.mean(axis=1, keepdims=True) + 1e-300
    return np.linalg.solve(grams, moments[:, :, None])[:, :, 0]


def _concentrated(Z: Array, y: Array, V: Array, kept: int, steps: int) -> tuple[Array, Array]:
    """The fits after at most `steps` steps, and their trimmed sums of squares."""
    size, sums = Z.shape[1], np.full(len(V), np.inf)
    products = np.hstack([(Z[:, :, None] * Z[:, None, :]).reshape(len(Z), -1), Z * y[:, None]])
    for step in range(steps + 1):
        squares = np.square(V @ Z.T - y)
        best = np.partition(squares, kept - 1, axis=1)[:, :kept]
        sums, before = best.sum(axis=1), sums
        if step == steps or not (sums < before).any():
            break
        totals = (squares <= best[:, -1:]) @ products
        V = _solve(totals[:, :-size].reshape(-1, size, size), totals[:, -size:])
    return V, sums


def _from_random_sets(
    Z: Array, y: Array, pool: Array, kept: int, fits: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    size = min(Z.shape[1], len(pool))
    sets = pool[rng.random((fits, len(pool))).argpartition(size - 1, axis=1)[:, :size]]
    few = Z[sets].transpose(0, 2, 1)
    V, sums = _concentrated(Z, y, _solve(few @ Z[sets], (few @ y[sets, None])[:, :, 0]), kept, _FIRST_STEPS)
    return _concentrated(Z, y, V[np.unique(sums, return_index=True)[1][:_SURVIVORS]], kept, _MOST_STEPS)


def _fits_needed(size: int, kept_share: float) -> float:
    return _CLEAN / max(kept_share**size, 1e-300)


def is_reliable(size: int, kept_share: float) -> bool:
    """Whether some of the fits are as good as certain to be clean."""
    return _fits_needed(size, kept_share) <= min(_FITS[1], _WORK / (_ROWS_PER_VARIABLE * size**3))


def trimmed_fits(Z: Array, y: Array, kept_share: float, count: int, rng: np.random.Generator) -> Array:
    """The `count` best fits, as rows of coefficients of Z, that keep this share of the rows."""
    size = Z.shape[1]
    if len(Z) > (most := max(_ROWS, _ROWS_PER_VARIABLE * size)):
        rows = rng.choice(len(Z), most, replace=False)
        Z, y = Z[rows], y[rows]
    kept = max(round(kept_share * len(Z)), 1)
    fits = int(np.clip(min(_fits_needed(size, kept_share), _WORK / (len(Z) * size**2)), *_FITS))
    V, sums = _from_random_sets(Z, y, np.arange(len(Z)), kept, fits, rng)
    pool = np.argsort(np.abs(Z @ V[sums.argmin()] - y))[: kept + (len(Z) - kept) // 4]
    more, more_sums = _from_random_sets(Z, y, pool, kept, min(fits, _REDRAWN), rng)
    return np.vstack([V, more])[np.unique(np.append(sums, more_sums), return_index=True)[1][:count]]
