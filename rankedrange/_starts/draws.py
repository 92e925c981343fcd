"""Random samples of the rows, random points, and fits to random subsets."""

import numpy as np

from .._base.threads import serial_blas
from .._base.types import Array
from .._objective.linear import LinearObjective

_BLOCK = 500_000  # entries of X copied at a time


def sample_order(objective: LinearObjective, rng: np.random.Generator, size: int) -> Array:
    """`size` random rows, a few of each rare class first, so that every long prefix has each class."""
    classes, order = objective.loss.classes(), rng.choice(objective.design.n, size, replace=False)
    if classes is None:
        return order
    sizes = np.bincount(classes)
    first = [
        rng.permutation(np.flatnonzero(classes == c))[:5]
        for c in np.flatnonzero(sizes < objective.design.n / 200)
    ]
    order = np.concatenate([*first, order[~np.isin(order, np.concatenate(first))]]) if first else order
    return order[:size]


def random_point(objective: LinearObjective, rng: np.random.Generator) -> Array:
    """Gaussian weights that give scores of about unit size, whatever the features' units."""
    theta, design = objective.zeros(), objective.design
    mean, square = design.moments(
        np.arange(objective.design.n), np.full(objective.design.n, 1 / objective.design.n)
    )
    centre = mean * objective.fit_intercept
    variance = square - centre**2
    varies = variance > 1e-13 * square
    theta[:, np.flatnonzero(varies)] = rng.normal(size=(len(theta), varies.sum())) / np.sqrt(
        (variance[varies] + objective.penalty.curvature) * varies.sum()
    )
    theta[:, -1] = -(theta[:, :-1] * centre).sum(axis=1)
    return theta


def _least_squares(objective: LinearObjective, rows: Array, response: Array) -> Array:
    """A ridge fit to a few rows, solved on the smaller side of X."""
    design, theta = objective.design, objective.zeros()
    X, target = design.take(rows), response[rows]
    columns = np.unique(X.indices) if design.sparse else np.arange(design.d)
    X = X[:, columns].toarray() if design.sparse else X
    centre, level = X.mean(axis=0) * objective.fit_intercept, target.mean(axis=0) * objective.fit_intercept
    X = X - centre
    X[:, (np.ptp(X, axis=0) == 0) & objective.fit_intercept] = 0
    scale = np.sqrt(np.square(X).mean(axis=0) + objective.penalty.curvature)
    scale[scale == 0] = 1
    X /= scale
    ridge = 1e-9 if objective.loss.numeric_targets() is not None else 1e-2 * len(rows)
    if len(rows) > len(columns):
        W = np.linalg.solve(X.T @ X + ridge * np.eye(len(columns)), X.T @ (target - level))
    else:
        W = X.T @ np.linalg.solve(X @ X.T + ridge * np.eye(len(rows)), target - level)
    theta[:, columns] = W.T / scale
    theta[:, -1] = level - theta[:, columns] @ centre
    return theta


def subset_fits(objective: LinearObjective, count: int, rng: np.random.Generator) -> list[Array]:
    """Least-squares fits to small random subsets, some of which miss the outliers.

    Least squares serves every loss, since all that the first DCA step takes from a start is which
    rows it ranks worst. Regression uses the fewest rows that fix a fit, as FAST-LTS does;
    classification 2 to 10 rows a feature.
    """
    response, features, fits = objective.loss.response(), objective.design.d + 1, []
    most = max(min(objective.design.n // 2, int(np.sqrt(_BLOCK / objective.design.row_size)) * 8), 1)
    for _ in range(count):
        size = (
            features
            if objective.loss.numeric_targets() is not None
            else round(2 * features * 5 ** rng.random())
        )
        rows = rng.choice(objective.design.n, min(size, most), replace=False)
        with serial_blas():
            fits.append(_least_squares(objective, rows, response))
    return fits
