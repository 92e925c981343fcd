"""Start points. F is not convex, so the start decides which critical point DCA finds."""

import numpy as np

from .._base.design import Design
from .._base.ranking import nonzero_medians
from .._base.threads import serial_blas
from .._base.types import Array
from .._problems.linear import LinearProblem

_BLOCK = 500_000  # entries of X copied at a time
_MEDIAN_ROWS = 3000
_MOST_DECORRELATED = 256
_SHRINKAGE = 0.05  # added to each variance, so that a rare category is not infinitely far


def sample_order(problem: LinearProblem, rng: np.random.Generator, size: int) -> Array:
    """`size` random rows, a few of each rare class first, so that every long prefix has each class."""
    classes, order = problem._loss.classes(), rng.choice(problem.n, size, replace=False)
    if classes is None:
        return order
    sizes = np.bincount(classes)
    first = [
        rng.permutation(np.flatnonzero(classes == c))[:5] for c in np.flatnonzero(sizes < problem.n / 200)
    ]
    order = np.concatenate([*first, order[~np.isin(order, np.concatenate(first))]]) if first else order
    return order[:size]


def _column_medians(columns: Array, values: Array, zeros: Array) -> Array:
    """Each column's median, from its stored `values` and its number of further `zeros`."""
    d = len(zeros)
    columns, values = np.append(columns, np.arange(d)), np.append(values, np.zeros(d))
    order = np.lexsort((values, columns))
    counts = np.append(np.ones(len(columns) - d), zeros)
    totals = np.bincount(columns, counts, d)
    middle = np.searchsorted(counts[order].cumsum(), totals.cumsum() - totals / 2)
    return np.where(totals > 0, values[order][np.minimum(middle, len(order) - 1)], 0)


def _robust_units(sample: Array) -> tuple[Array, Array]:
    """Each column's lower median, and the median of its deviations that are not 0.

    The plain median deviation is 0 for dummies and for sparse columns.
    """
    n, d = sample.shape
    if isinstance(sample, np.ndarray):
        centre = np.partition(sample, (n - 1) // 2, axis=0)[(n - 1) // 2]
        return centre, nonzero_medians(np.abs(sample - centre))
    sample.sum_duplicates()
    zeros = n - np.bincount(sample.indices, minlength=d)
    full = (zeros <= n / 2)[sample.indices]  # the median of any other column is 0
    centre = _column_medians(sample.indices[full], sample.data[full], zeros)
    # Deviations are taken relative to that of an implicit zero, so that those stay implicit.
    deviations, at_zero = np.abs(sample.data - centre[sample.indices]), np.abs(centre)
    moved = deviations > 0
    columns = sample.indices[moved]
    return centre, at_zero + _column_medians(
        columns, deviations[moved] - at_zero[columns], zeros * (centre != 0)
    )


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


def _squared_distances(design: Design, rng: np.random.Generator) -> Array:
    """From the feature-wise median, each feature in its own robust unit; decorrelated if they are few."""
    size = min(design.n, max(_MEDIAN_ROWS, int(_BLOCK / 2 / design.row_size)))
    sample = np.sort(rng.choice(design.n, size, replace=False))
    narrow = design.d <= min(_MOST_DECORRELATED, size / 4)
    read = design.dense if narrow else design.take
    centre, unit = _robust_units(read(sample))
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


def by_centrality(problem: LinearProblem, rng: np.random.Generator) -> Array:
    """The rows, nearest the median first. A regression target counts as one more feature."""
    distances = _squared_distances(problem._design, rng)
    if problem._loss.regression:
        distances += _squared_distances(Design(problem._loss.y[:, None]), rng)
    return np.argsort(distances, kind="stable")


def nearest(problem: LinearProblem, order: Array, count: int) -> LinearProblem:
    """The problem on the first `count` rows of `order`."""
    rows, classes = order[:count], problem._loss.classes()
    if classes is not None:
        # A small class can lie far out as a whole. Keep some of it, or the start ignores it.
        for c in np.unique(classes):
            members = order[classes[order] == c]
            rows = np.append(rows, members[: (len(members) + 3) // 4])
    return problem._on_rows(np.unique(rows))


def random_point(problem: LinearProblem, rng: np.random.Generator) -> Array:
    """Gaussian weights that give scores of about unit size, whatever the features' units."""
    theta, design = problem._zeros(), problem._design
    mean, square = design.moments(np.arange(problem.n), np.full(problem.n, 1 / problem.n))
    centre = mean * problem.fit_intercept
    variance = square - centre**2
    varies = variance > 1e-13 * square
    theta[:, np.flatnonzero(varies)] = rng.normal(size=(len(theta), varies.sum())) / np.sqrt(
        (variance[varies] + problem.alpha) * varies.sum()
    )
    theta[:, -1] = -(theta[:, :-1] * centre).sum(axis=1)
    return theta


def _least_squares(problem: LinearProblem, rows: Array, response: Array) -> Array:
    """A ridge fit to a few rows, solved on the smaller side of X."""
    design, theta = problem._design, problem._zeros()
    columns = np.unique(design.take(rows).indices) if design.sparse else np.arange(design.d)
    X, target = design.dense(rows, columns), response[rows]
    centre, level = X.mean(axis=0) * problem.fit_intercept, target.mean(axis=0) * problem.fit_intercept
    X = X - centre
    X[:, (np.ptp(X, axis=0) == 0) & problem.fit_intercept] = 0
    scale = np.sqrt(np.square(X).mean(axis=0) + problem.alpha)
    scale[scale == 0] = 1
    X /= scale
    ridge = 1e-9 if problem._loss.regression else 1e-2 * len(rows)
    if len(rows) > len(columns):
        W = np.linalg.solve(X.T @ X + ridge * np.eye(len(columns)), X.T @ (target - level))
    else:
        W = X.T @ np.linalg.solve(X @ X.T + ridge * np.eye(len(rows)), target - level)
    theta[:, columns] = W.T / scale
    theta[:, -1] = level - theta[:, columns] @ centre
    return theta


def subset_fits(problem: LinearProblem, count: int, rng: np.random.Generator) -> list[Array]:
    """Least-squares fits to small random subsets, some of which miss the outliers.

    Least squares serves every loss, since all that the first DCA step takes from a start is which
    rows it ranks worst. Regression uses the fewest rows that fix a fit, as FAST-LTS does;
    classification 2 to 10 rows a feature.
    """
    response, features, fits = problem._loss.response(), problem.d + 1, []
    most = max(min(problem.n // 2, int(np.sqrt(_BLOCK / problem._design.row_size)) * 8), 1)
    for _ in range(count):
        size = features if problem._loss.regression else round(2 * features * 5 ** rng.random())
        rows = rng.choice(problem.n, min(size, most), replace=False)
        with serial_blas():
            fits.append(_least_squares(problem, rows, response))
    return fits
