"""Telling copies of a data set apart that have the same shape and classes, but code their features differently."""

import numpy as np

from .._support.types import Array

# Of our copies: the mean over the columns of their means, of their deviations, and of their means weighted by position.
_STATISTICS = {
    "australian": (397.187, 814.199, 128.308),
    "australian_uci": (90.0856, 386.553, 85.7931),
    "phoneme": (0.66397, 0.801402, 0.214948),
    "splice": (2.51437, 1.08717, 1.24836),
    "emotions": (2.78835, 0.964985, 3.1943),
    "scene": (0.308269, 0.181127, 0.133068),
    "yeast": (6.17514e-05, 0.0984846, -0.000104076),
    "mnist": (33.386, 49.2554, 17.308),
}
_ALIKE = 1e-3  # of the mean deviation: what rounding the values to a few decimals can do
_CATEGORIES = 15  # a column with more consecutive codes than this holds ranks


def other_than_ours(name: str, X: Array) -> str | None:
    """How X is coded, unless that is as in our copy."""
    means, deviations = X.mean(axis=0), np.array([column.std() for column in X.T])
    found = means.mean(), deviations.mean(), (means * np.linspace(0, 1, len(means))).mean()
    like = [other for other, known in _STATISTICS.items() if np.allclose(found, known, 0, _ALIKE * known[1])]
    if name in like:
        return None
    if like:
        return f"they are coded as {like[0]!r}"
    if np.allclose(means, 0, atol=0.01) and np.allclose(deviations, 1, atol=0.01):
        return "every feature is z-scored"
    levels = map(np.unique, X.T)
    ranks = [
        j + 1
        for j, v in enumerate(levels)
        if len(v) > _CATEGORIES and v[0] in (0, 1) and (np.diff(v) == 1).all()
    ]
    if ranks:
        return f"features {ranks}, counted from 1, hold rank codes and not measurements"
    mean, deviation, _ = _STATISTICS[name]
    return f"their mean is {found[0]:.4g} and their deviation {found[1]:.4g}, against {mean:.4g} and {deviation:.4g}"
