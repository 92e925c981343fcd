"""Data that need no download: rules, counts and random draws."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from .._support import checks
from .._support.types import Array, Seed

# Dawson (1995), from the British Board of Trade's report, in KEEL's standardised coding.
_CLASS, _AGE, _SEX = (-1.87, -0.923, 0.0214, 0.965), (-0.228, 4.38), (-1.92, 0.521)
_DIED_AND_SURVIVED = (  # adult women, adult men, girls, boys
    ((4, 140), (118, 57), (0, 1), (0, 5)),  # first class
    ((13, 80), (154, 14), (0, 13), (0, 11)),  # second
    ((89, 76), (387, 75), (17, 14), (35, 13)),  # third
    ((3, 20), (670, 192), (0, 0), (0, 0)),  # crew
)


def monk() -> tuple[Array, Array]:
    """Thrun et al.'s third MONK's problem, without noise."""
    X = np.array(list(itertools.product(*(range(1, size + 1) for size in (3, 3, 2, 3, 4, 2)))), dtype=float)
    a2, a4, a5 = X[:, 1], X[:, 3], X[:, 4]
    return X, (((a5 == 3) & (a4 == 1)) | ((a5 != 4) & (a2 != 3))).astype(int)


def titanic() -> tuple[Array, Array]:
    rows = np.repeat(
        list(itertools.product(_CLASS, _AGE, _SEX, (0, 1))), np.ravel(_DIED_AND_SURVIVED), axis=0
    )
    return rows[:, :3].copy(), rows[:, 3].astype(int)


def make_outlier(balanced: bool = True, random_state: Seed = None) -> tuple[Array, Array]:
    """200 points in the plane, separable but for one outlier, which is the last row.

    Balanced: 100 in each class, each made of a large cluster and a small one, which the outlier leads
    the average loss to sacrifice. Otherwise 196 against 4.

    Examples
    --------
    >>> import numpy as np
    >>> import rankedrange as rr
    >>> np.bincount(rr.datasets.make_outlier(balanced=False, random_state=0)[1])
    array([  4, 196])
    """
    rng = checks.generator(random_state)
    if checks.flag("balanced", balanced):
        clusters = [
            (0, 96, -1.0, 0.0, 0.45),
            (0, 3, 0.5, -0.6, 0.08),
            (1, 97, 1.0, 0.0, 0.45),
            (1, 3, -0.5, 0.6, 0.08),
        ]
        outlier = (0.5, 2.5)
    else:
        clusters, outlier = [(1, 196, 0.0, 0.0, 1.0), (0, 3, -1.3, 0.3, 0.15)], (1.5, -0.4)
    points, labels = [], []
    for label, size, u, v, radius in clusters:
        offsets = radius * np.sqrt(rng.random(size)) * np.exp(2j * np.pi * rng.random(size))
        points.append(np.column_stack([u + offsets.real, v + offsets.imag]))
        labels += [label] * size
    return np.vstack([*points, outlier]), np.array([*labels, 0])


def flip_digits(y: ArrayLike, share: float, random_state: Seed = None) -> Array:
    """The paper's asymmetric noise: with probability `share`, 7 becomes 1, 2 7, 3 8, and 5 and 6 swap.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020, Table 3.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.datasets.flip_digits([0, 2, 7], share=1)
    array([0, 7, 1])
    """
    labels = checks.finite("y", checks.vector("y", y))
    if not np.isin(labels, np.arange(10)).all():
        raise ValueError("y holds values other than the digits 0 to 9.")
    if checks.number("share", share) > 1:
        raise ValueError(f"share={share!r} is not allowed: it must be from 0 to 1.")
    digits, confused = labels.astype(int), np.array([0, 1, 7, 8, 4, 6, 5, 1, 8, 9])
    return np.where(checks.generator(random_state).random(len(digits)) < share, confused[digits], digits)
