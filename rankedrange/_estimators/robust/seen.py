"""How a fitted model knows its training rows again, without storing their features."""

import numpy as np
from scipy.stats import rankdata

from ..._support.types import Array, MatrixLike
from ..copies import matching_rows, row_keys, scrambled

# Of the hashed features. A transformer such as PCA rounds differently in `fit_transform` and in `transform`.
PRECISION = "float32"
_BEYOND_CHANCE = 4.0  # standard errors of a correlation


def _labelled(keys: Array, given: Array) -> Array:
    return scrambled(keys) + given.astype(np.uint64)


def remembered(keys: Array, given: Array, suggested: Array, checked: Array) -> dict[str, Array]:
    """What a model stores of its rows. `keys` are their `row_keys` at `PRECISION`."""
    known = {"keys": _labelled(keys, given), "precision": np.array(PRECISION), "given": given}
    return known | {"suggested": suggested, "checked": checked}


def _rank_alike(first: Array, second: Array, given: Array) -> bool:
    """Whether two scores order the rows of each label more alike than chance would."""
    sizes = np.bincount(given).clip(1)
    first, second = (
        ranks - (np.bincount(given, ranks) / sizes)[given] for ranks in rankdata([first, second], axis=1)
    )
    return bool(first @ second > _BEYOND_CHANCE * np.linalg.norm(first * second))


def training_rows(
    seen: dict[str, Array], X: MatrixLike, given: Array, doubt: Array, fitted_doubt: Array
) -> tuple[Array, Array]:
    """The positions of the rows of X that the fit saw, and theirs in the fit.

    They are known by their features and label. But some transformers, such as a target encoder, never give a
    training row the same features again. Rows with the fit's labels in the fit's order, which the model also
    doubts in much the same order, are then taken to be the fit's.
    """
    rows, twins = matching_rows(_labelled(row_keys(X, str(seen["precision"])), given), seen["keys"])
    unrecognised = len(rows) < len(given) / 2
    if unrecognised and np.array_equal(given, seen["given"]) and _rank_alike(doubt, fitted_doubt, given):
        return np.arange(len(given)), np.arange(len(given))
    return rows, twins
